//! A service account for each controller, with only the rights that its descriptor names.

mod rights;
mod sign_in;

use std::time::Duration;

use federation_crds::core::FederatedTypeConfig;
use federation_runtime::{Failure, Resource, store::mirror, watch::Query};
use tokio::time::timeout;

use self::rights::EnabledTypes;
pub(crate) use self::{
    rights::{READ, Reach, Right},
    sign_in::Account,
};
use crate::{
    registry::{CONTROLLERS, Context, Descriptor},
    seats::resource_of,
    types::decode_type_config,
};

/// How soon a role that somebody changed is put right.
const REPAIR_PERIOD: Duration = Duration::from_secs(60);

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    off_because: |configuration| {
        (!configuration.options.use_service_account_credentials)
            .then(|| "--use-service-account-credentials is off".into())
    },
    is_essential: true,
    ..Descriptor::new("accounts", |context| Box::pin(run(context)))
};

async fn run(Context { host, configuration, .. }: Context) -> Result<(), Failure> {
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let named_types = |meta, json: &[u8]| {
        let spec = decode_type_config(meta, json).spec.ok()?;
        Some((resource_of(&spec.federated_type), spec.status_type.as_ref().map(resource_of)))
    };
    let (mut configs, watch) = mirror(host.api.clone(), query, named_types);
    let keep = async {
        host.leading().await;
        configs.wait_for(|configs| configs.synced().is_some()).await?;
        loop {
            let mut types = EnabledTypes::default();
            let known = configs.borrow_and_update().known().unwrap_or_default();
            for (federated, status) in known.values().filter_map(|named| (**named).clone()) {
                types.federated.push(federated);
                types.status.extend(status);
            }
            let ensure = async |controller: &Descriptor| -> Result<(), Failure> {
                let Some(rights) = controller.rights else { return Ok(()) };
                let (namespace, is_confined) = (&host.system_namespace, configuration.is_confined());
                for (resource, key, object) in
                    rights::objects(namespace, is_confined, controller.name, &rights(), &types)
                {
                    let ensured = host.ensure(&resource, &key, &object).await;
                    ensured.map_err(|error| format!("cannot keep {} \"{key}\": {error}", resource.plural))?;
                }
                Ok(())
            };
            for controller in CONTROLLERS {
                ensure(controller).await?;
            }
            let _ = timeout(REPAIR_PERIOD, configs.changed()).await;
        }
    };
    tokio::select! {
        outcome = keep => outcome,
        () = watch => Ok(()),
    }
}
