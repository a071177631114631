//! Restores what the manager needs on the host: its CRDs, its admission policy, its Service and its
//! PodDisruptionBudget.

pub(crate) mod definitions;
mod orphan_policy;
mod workload;

use federation_crds::core::{FederatedTypeConfig, KubeFedCluster};
use federation_runtime::{Failure, Resource};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::json;

pub use self::orphan_policy::OrphanPolicy;
use crate::framework::{
    configuration::Configuration,
    controller::{Context, Descriptor},
    owned::Owned,
    owned_reconciler::{KEEP, OwnedReconciler},
    rights::{READ, Right, RightScope},
};

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    settings: |configuration| {
        let options = &configuration.options;
        json!([options.endpoints.deployment(), workload::tls_port(configuration), has_webhook(configuration)])
    },
    rights: Some(rights),
    related: |configuration| {
        let namespace = &configuration.system_namespace;
        let has_service = configuration.options.endpoints.deployment().and(workload::tls_port(configuration));
        has_service.map(|_| Owned::service(namespace).related()).into_iter().collect()
    },
    owns: |namespace| [[Owned::service(namespace), Owned::budget(namespace)], Owned::orphan_policy(namespace)].concat(),
    ..Descriptor::new("static-resources", |context| Box::pin(run(context)))
};

fn has_webhook(configuration: &Configuration) -> bool {
    configuration.runs("webhook")
}

fn rights() -> Vec<Right> {
    const KEEP_OR_REMOVE: &[&str] = &["get", "list", "watch", "create", "update", "delete"];
    let [policies, bindings] = Owned::orphan_policy("").map(|object| object.collection());
    vec![
        OwnedReconciler::right(),
        Right::new(RightScope::Cluster, policies, KEEP),
        Right::new(RightScope::Cluster, bindings, KEEP),
        Right::new(RightScope::Cluster, definitions::resource(), KEEP),
        Right::new(RightScope::System, Resource::of::<FederatedTypeConfig>(), READ),
        // The members are listed to see whether the return of a CRD would remove copies.
        Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), &["list"]),
        Right::on_federated_types(&["list"]),
        Right::new(RightScope::Cluster, Owned::webhooks("").collection(), &["get", "delete"]),
        Right::new(RightScope::System, Resource::of::<Deployment>(), READ),
        Right::new(RightScope::System, Owned::service("").collection(), KEEP_OR_REMOVE),
        Right::new(RightScope::System, Owned::budget("").collection(), KEEP_OR_REMOVE),
    ]
}

async fn run(context: Context) -> Result<(), Failure> {
    // There is no cache worth keeping warm.
    context.host.leading().await;
    tokio::join!(
        definitions::keep(&context),
        orphan_policy::keep(&context),
        workload::keep(&context),
        remove_stale_webhooks(&context)
    );
    Ok(())
}

/// Removes the webhook configuration while the webhook is off. Left in place, it would have the API server call nobody
/// before every write.
async fn remove_stale_webhooks(context: &Context) {
    if !has_webhook(&context.configuration) {
        let (reconciler, stale) =
            (OwnedReconciler::new(context, "StaleWebhook"), Owned::webhooks(&context.host.system_namespace));
        reconciler.repeat(|| async { reconciler.keep(&stale, None).await.map(|()| None) }).await;
    }
}
