//! Keeps ConfigMaps and Secrets of the system namespace copied to other namespaces, on the host and in members.
//!
//! Copies are delivered in the same way as those of federated objects, but no federated object stands for them, which
//! tenants could read. No copy is ever removed.

mod copier;

use std::collections::BTreeSet;

use federation_crds::core::{Feature, KubeFedConfigSpec, SyncedKind};
use federation_runtime::Resource;
use futures::{FutureExt, future::join_all};
use serde_json::json;

use self::copier::Copier;
use crate::framework::{
    controller::{Context, Descriptor, Requirement, related},
    rights::{Right, RightScope},
};

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[Requirement::Setting(|configuration| {
        configuration.spec.resource_sync.is_empty().then(|| "spec.resourceSync is empty".into())
    })],
    settings: |configuration| json!([configuration.spec.resource_sync, reaches_members(&configuration.spec)]),
    rights: Some(|| {
        let right =
            |kind| Right::new(RightScope::Federated, resource_of(kind), &["get", "list", "watch", "create", "patch"]);
        vec![right(SyncedKind::ConfigMap), right(SyncedKind::Secret)]
    }),
    related: |configuration| {
        let sources = configuration.spec.resource_sync.iter();
        sources.map(|entry| related(&resource_of(entry.kind), &configuration.system_namespace, &entry.name)).collect()
    },
    ..Descriptor::new("resource-sync", |context| Box::pin(run(context).map(Ok)))
};

fn resource_of(kind: SyncedKind) -> Resource {
    Resource::new("", "v1", kind.plural())
}

/// Whether copies go to members too. Whoever turns the feature gate off expects no write to any member.
fn reaches_members(spec: &KubeFedConfigSpec) -> bool {
    spec.is_enabled(Feature::PushReconciler)
}

async fn run(context: Context) {
    context.host.leading().await;
    let kinds: BTreeSet<_> = context.host.config.resource_sync.iter().map(|entry| entry.kind).collect();
    join_all(kinds.into_iter().map(|kind| Copier::run(&context, kind))).await;
}
