//! The admission webhook. Every replica answers, and the leader keeps the configuration that leads to them.

mod cache;
mod configuration;
mod host_reader;
mod protocol;
mod review;

use std::sync::Arc;

use federation_crds::core::{FederatedTypeConfig, KubeFedCluster};
use federation_runtime::{
    Failure, Resource,
    controller::{reflector::reflector, watch::Query},
    pki::Certificate,
    server::Address,
};
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use self::review::Reviewer;
use crate::{
    framework::{
        configuration::Configuration,
        controller::{Context, Descriptor, Requirement},
        options::{ADMISSION_PATH, SERVICE_PORT},
        owned::Owned,
        owned_reconciler::{KEEP, OwnedReconciler, ReconcileResult},
        rights::{READ, Right, RightScope},
    },
    host::resource_of,
    shared::type_configs::{decode_type_config, default_namespace_resource},
};

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[
        Requirement::Setting(|configuration| {
            (configuration.options.serving.tls_address() == Address::Off)
                .then(|| "the TLS port (--listen) is off".into())
        }),
        Requirement::Controller("certificates"),
        Requirement::Setting(|configuration| {
            let endpoints = &configuration.options.endpoints;
            let is_reachable = endpoints.webhook_url.is_some() || endpoints.deployment().is_some();
            (!is_reachable).then(|| "outside a pod it needs --webhook-url".into())
        }),
    ],
    settings: |configuration| json!(configuration.options.endpoints.webhook_url),
    apis: || vec![Resource::of::<FederatedTypeConfig>()],
    rights: Some(|| {
        vec![
            OwnedReconciler::right(),
            Right::new(RightScope::Cluster, Owned::webhooks("").collection(), KEEP),
            Right::new(RightScope::System, Resource::of::<FederatedTypeConfig>(), READ),
            Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), &["list"]),
            Right::on_federated_types(&["get"]),
            Right::new(RightScope::System, default_namespace_resource(), &["get"]),
        ]
    }),
    related: |configuration| vec![Owned::webhooks(&configuration.system_namespace).related()],
    owns: |namespace| vec![Owned::webhooks(namespace)],
    ..Descriptor::new("webhook", |context| Box::pin(run(context)))
};

async fn run(context: Context) -> Result<(), Failure> {
    let host = &context.host;
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let (configs, follow_configs) = reflector(host.api.clone(), query, decode_type_config);
    let reviewer = Arc::new(Reviewer::new(host.clone(), configs.clone()));
    *context.process.reviewer.lock() = Some(Arc::downgrade(&reviewer) as _);

    let (reconciler, object) =
        (OwnedReconciler::new(&context, "WebhookNotKept"), Owned::webhooks(&host.system_namespace));
    let keep = async {
        host.leading().await;
        reconciler.await_access(&object.collection()).await;
        tokio::join!(
            reconciler.watch(object.query()),
            reconciler.notice(configs),
            reconciler.notice(context.process.certificates.bundle()),
            reconciler.repeat(|| register(&reconciler, &object, &reviewer)),
        );
    };
    tokio::join!(follow_configs, keep);
    Ok(())
}

async fn register(reconciler: &OwnedReconciler<'_>, object: &Owned, reviewer: &Reviewer) -> ReconcileResult {
    let Context { host, configuration, process, .. } = reconciler.context;
    let bundle = process.certificates.bundle().borrow().clone();
    let Some(types) = reviewer.enabled_types().filter(|_| !bundle.is_empty()) else { return Ok(None) };
    let wanted = configuration::Wanted {
        client: client(configuration, &bundle),
        system_namespace: &host.system_namespace,
        system_namespace_uid: &host.cluster_id,
        scope: configuration.spec.scope,
        federated: types.iter().map(|spec| resource_of(&spec.federated_type)).collect(),
    };
    reconciler.keep(object, Some(wanted.manifest())).await.map(|()| None)
}

fn client(Configuration { options, system_namespace, .. }: &Configuration, bundle: &[Certificate]) -> Value {
    let bundle = ByteString(Certificate::to_pem(bundle).into());
    match &options.endpoints.webhook_url {
        Some(url) => json!({"url": url, "caBundle": bundle}),
        None => {
            let name = Owned::service(system_namespace).name;
            let service =
                json!({"namespace": system_namespace, "name": name, "path": ADMISSION_PATH, "port": SERVICE_PORT});
            json!({"service": service, "caBundle": bundle})
        }
    }
}
