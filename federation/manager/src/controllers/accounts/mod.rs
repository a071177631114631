//! A service account for each controller, with only the rights that its descriptor names.

mod roles;

use std::time::Duration;

use federation_crds::core::FederatedTypeConfig;
use federation_runtime::{
    Resource,
    controller::{reflector::reflector, watch::Query},
};
use futures::FutureExt;

use crate::{
    framework::{
        controller::{Context, Descriptor, Requirement},
        owned_reconciler::OwnedReconciler,
        rights::EnabledTypes,
    },
    host::resource_of,
    shared::type_configs::decode_type_config,
};

/// How soon a role that somebody changed is put right.
const REPAIR_PERIOD: Duration = Duration::from_secs(60);

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[Requirement::Setting(|configuration| {
        (!configuration.options.use_service_account_credentials)
            .then(|| "--use-service-account-credentials is off".into())
    })],
    settings: |configuration| configuration.controllers.values().map(Option::is_none).collect(),
    ..Descriptor::new("accounts", |context| Box::pin(run(context).map(Ok)))
};

async fn run(context: Context) {
    let Context { host, configuration, .. } = &context;
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let named_types = |meta, json: &[u8]| {
        let spec = decode_type_config(meta, json).spec.ok()?;
        Some((resource_of(&spec.federated_type), spec.status_type.as_ref().map(resource_of)))
    };
    let (configs, watch) = reflector(host.api.clone(), query, named_types);
    let reconciler = OwnedReconciler::new(&context, "AccountsNotKept");
    let reconcile = || async {
        // Before the first list, the rights on every enabled type would be taken away.
        let Ok(known) = configs.borrow().known() else { return Ok(None) };
        let mut types = EnabledTypes::default();
        for (federated, status) in known.values().filter_map(|named| (**named).clone()) {
            types.federated.push(federated);
            types.status.extend(status);
        }
        for controller in context.controllers {
            for (object, wanted) in roles::objects(configuration, controller, &types) {
                reconciler.keep(&object, wanted).await?;
            }
        }
        Ok(Some(REPAIR_PERIOD))
    };
    tokio::join!(watch, reconciler.notice(configs.clone()), reconciler.repeat(reconcile));
}
