//! Heals what the manager needs on the host: its CRDs, its admission policy, its Service and its PodDisruptionBudget.

pub(crate) mod definitions;
mod fields;
mod orphan_policy;
mod owned;
mod quarrel;
mod upkeep;
mod workload;

use federation_crds::core::{FederatedTypeConfig, KubeFedCluster};
use federation_runtime::{Failure, Resource};
use k8s_openapi::api::apps::v1::Deployment;
use serde::Serialize;
use serde_json::json;

pub(crate) use self::upkeep::{KEEP, Pass, Setback, Upkeep};
pub use self::{orphan_policy::OrphanPolicy, owned::Owned};
use crate::{
    accounts::{READ, Reach, Right},
    configuration::Configuration,
    registry::{Context, Descriptor},
    webhook,
};

/// The name in KubeFed's chart.
const DEPLOYMENT: &str = "kubefed-controller-manager";

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "static-resources")]
#[serde(rename_all = "kebab-case")]
pub struct Options {
    /// The Deployment in the system namespace that runs this manager, for which it keeps a Service and a
    /// PodDisruptionBudget [default in a pod: kubefed-controller-manager]
    #[arg(long, value_name = "NAME", help_heading = "Controllers")]
    deployment: Option<String>,
}

impl Options {
    /// `None` outside a pod.
    pub(crate) fn deployment(&self) -> Option<&str> {
        let is_in_pod = || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        self.deployment.as_deref().or_else(|| is_in_pod().then_some(DEPLOYMENT)).filter(|name| !name.is_empty())
    }
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    settings: |configuration| {
        let options = &configuration.options;
        json!([options.static_resources, workload::tls_port(configuration), has_webhook(configuration)])
    },
    rights: Some(rights),
    related: |configuration| {
        let namespace = &configuration.system_namespace;
        let has_service = configuration.options.static_resources.deployment().and(workload::tls_port(configuration));
        has_service.map(|_| Owned::service(namespace).related()).into_iter().collect()
    },
    ..Descriptor::new("static-resources", |context| Box::pin(run(context)))
};

fn has_webhook(configuration: &Configuration) -> bool {
    webhook::CONTROLLER.why_off(configuration).is_none()
}

fn rights() -> Vec<Right> {
    const KEEP_OR_REMOVE: &[&str] = &["get", "list", "watch", "create", "update", "delete"];
    let [policies, bindings] = Owned::orphan_policy("").map(|object| object.collection());
    vec![
        Upkeep::right(),
        Right::new(Reach::Cluster, policies, KEEP),
        Right::new(Reach::Cluster, bindings, KEEP),
        Right::new(Reach::Cluster, definitions::resource(), KEEP),
        Right::new(Reach::System, Resource::of::<FederatedTypeConfig>(), READ),
        // To see whether the return of a CRD would remove copies.
        Right::new(Reach::System, Resource::of::<KubeFedCluster>(), &["list"]),
        Right::on_federated_types(&["list"]),
        Right::new(Reach::Cluster, Owned::webhooks("").collection(), &["get", "delete"]),
        Right::new(Reach::System, Resource::of::<Deployment>(), READ),
        Right::new(Reach::System, Owned::service("").collection(), KEEP_OR_REMOVE),
        Right::new(Reach::System, Owned::budget("").collection(), KEEP_OR_REMOVE),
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

/// Left in place, they would have the API server call nobody before every write.
async fn remove_stale_webhooks(context: &Context) {
    if !has_webhook(&context.configuration) {
        let (upkeep, stale) = (Upkeep::new(context, "StaleWebhook"), Owned::webhooks(&context.host.system_namespace));
        upkeep.repeat(|| async { upkeep.keep(&stale, None).await.map(|()| None) }).await;
    }
}
