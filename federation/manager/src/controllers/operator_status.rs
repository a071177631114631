//! Writes the state of the installation into the status of its KubeFedConfig.

use std::time::Duration;

use federation_crds::{
    core::{ComponentVersion, ControllerStatus, KubeFedConfig, KubeFedConfigStatus},
    marks::FIELD_MANAGER,
};
use federation_runtime::{
    ApiError, Backoff, Failure, Meta, Request, Resource, Version,
    controller::conditions::{Aspect, Inertia, merge},
};
use k8s_openapi::api::coordination::v1::Lease;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    framework::{
        configuration::{Configuration, StoredConfig},
        controller::{Context, Descriptor, related},
        process::Installation,
        rights::{Right, RightScope},
    },
    host::{namespaces, now},
};

/// How often the findings are read, since they become conditions only with time. This is also the most often that the
/// status is written.
const PERIOD: Duration = Duration::from_millis(500);

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    rights: Some(|| {
        let on_config = |verbs| Right::new(RightScope::System, Resource::of::<KubeFedConfig>(), verbs);
        vec![on_config(&["patch"]), on_config(&["update"]).status()]
    }),
    related: |configuration| {
        let lease = configuration
            .lease_key()
            .map(|key| related(&Resource::of::<Lease>(), key.namespace().unwrap_or_default(), key.name()));
        lease.into_iter().chain([related(&namespaces(), "", &configuration.system_namespace)]).collect()
    },
    ..Descriptor::new("operator-status", |context| Box::pin(run(context)))
};

async fn run(context: Context) -> Result<(), Failure> {
    let Some(installation) = context.process.installation.get() else { return Ok(()) };
    context.host.leading().await;
    installation.stored.clone().wait_for(|stored| stored.synced().is_some()).await?;
    let (began, caches) = (Instant::now(), context.process.findings.reporter("caches"));
    let (mut failures, mut replaced, mut inertia) = (0, None, Inertia::default());
    loop {
        inertia.observed_for = began.elapsed();
        caches.set(Aspect::Progressing, "Syncing", context.process.unsynced());
        let stored = installation.stored.borrow().synced().and_then(|all| all.values().next().cloned());
        // A status that is older than our last write is skipped, or that write would be made again.
        if let Some(stored) = stored.filter(|stored| replaced != Some(stored.meta.resource_version)) {
            match publish(&context, installation, &stored, &mut inertia).await {
                Ok(wrote) => (failures, replaced) = (0, wrote),
                Err(error) if error.is_conflict() => {}
                Err(error) => {
                    failures += 1;
                    tracing::warn!(%error, "cannot write the status of the KubeFedConfig");
                    sleep(Backoff::DEFAULT.after(failures)).await;
                }
            }
        }
        sleep(PERIOD).await;
    }
}

/// Writes the status if it has changed. Returns the version that it replaced, if it wrote.
async fn publish(
    Context { host, process, controllers, .. }: &Context,
    installation: &Installation,
    stored: &StoredConfig,
    inertia: &mut Inertia,
) -> Result<Option<Version>, ApiError> {
    let configuration = installation.configuration.borrow().clone();
    let (resource, key, version) = (Resource::of::<KubeFedConfig>(), stored.meta.key(), stored.meta.resource_version);
    let unchanged = json!({"resourceVersion": version.to_string()});
    if stored.spec.as_ref().is_ok_and(|spec| spec.federation_id.is_none()) {
        let patch = json!({"metadata": unchanged, "spec": {"federationID": configuration.spec.federation_id}});
        return host.patch(resource.path(&key), &patch).await.map(|_| Some(version));
    }

    let previous = stored.status.clone().unwrap_or_default();
    inertia.degraded = *configuration.options.degraded_inertia;
    let mut status = describe(controllers, &configuration, &installation.kubernetes_version.borrow());
    status.observed_generation = Some(stored.meta.generation);
    status.conditions =
        merge(&previous.conditions, &process.findings.current(), inertia, stored.meta.generation, &now());
    if status == previous {
        return Ok(None);
    }
    // The status is replaced whole, because a merge would keep settings that the spec has dropped.
    let mut metadata = unchanged;
    metadata["name"] = key.name().into();
    let object =
        json!({"apiVersion": resource.api_version(), "kind": "KubeFedConfig", "metadata": metadata, "status": status});
    let request = Request::replace(resource.status_path(&key), FIELD_MANAGER, object.to_string().into_bytes());
    let written = <Meta>::of(&host.api.send(request.metadata()).await?)?;
    Ok(Some(version).filter(|_| written.resource_version != version))
}

/// All of the status that follows from the configuration alone, and so is the same under every leader.
fn describe(
    controllers: &[Descriptor],
    configuration: &Configuration,
    kubernetes_version: &str,
) -> KubeFedConfigStatus {
    let mut status = KubeFedConfigStatus::default();
    for controller in controllers {
        let off_because = configuration.why_off(controller.name).map(String::from);
        if off_because.is_none() {
            status.related_objects.extend((controller.related)(configuration));
        }
        status.controllers.push(ControllerStatus::new(controller.name, off_because));
    }
    status.related_objects.sort();
    status.related_objects.dedup();
    status.versions = vec![
        ComponentVersion::new("manager", env!("CARGO_PKG_VERSION")),
        ComponentVersion::new("kubernetes", kubernetes_version),
    ];
    status.effective_configuration = json!(configuration.spec).as_object().cloned().unwrap_or_default();
    status
}
