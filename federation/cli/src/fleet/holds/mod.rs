//! Reads the holds from the statuses of federated objects, and the approvals that answer them.

pub mod approvals;
mod grouping;

use anyhow::{Result, bail};
use federation_crds::{core::ApiResource, federated::FederatedStatus, marks::APPROVE_ANNOTATION};
use federation_plan::{
    Causes,
    guard::{Action, Approvals, HeldObject, approval_key},
    rollout::Tombstone,
    status::holds,
};
use federation_runtime::Key;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};

pub use self::grouping::{HeldCopy, HoldGroup, group_holds};
use super::{
    host::Host,
    types::configs::{self, is_in_use},
};
use crate::client::{ListFilter, ListItem, resource_of};

#[derive(Deserialize)]
struct Federated {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl ListItem for Federated {}

/// All holds on the host.
#[derive(Default)]
pub struct Holds {
    pub waiting: Vec<HeldCopy>,
    /// The approval key of every hold, also of one that is being carried out or whose member is unreachable.
    pub open_keys: Vec<String>,
}

pub async fn read(host: &Host, approvals: &Approvals) -> Result<Holds> {
    let mut found = Holds::default();
    let selector = Tombstone::label_selector();
    let stored: Vec<ConfigMap> = host.client.select_valid(&host.namespace, ListFilter::Labels(&selector)).await?;
    let tombstones: Vec<Tombstone> =
        stored.iter().filter_map(|it| serde_json::from_value(json!(it.data)).ok()).collect();
    for config in configs::configs(&host.client, Some(&host.namespace)).await? {
        let (target, federated) = (&config.spec.target_type, &config.spec.federated_type);
        if !is_in_use(&config.spec, host.scope) {
            continue;
        }
        let deleted = tombstones.iter().filter(|it| it.resource == federated.qualified_name());
        let deleted: Vec<Federated> =
            deleted.filter_map(|it| serde_json::from_slice(&it.to_object("")?).ok()).collect();
        let mut objects: Vec<Federated> = host.client.list(&resource_of(federated), host.confined_to()).await?;
        // A deleted object that another finalizer keeps on the host has an outdated status, so its tombstone counts.
        objects.retain(|object| deleted.iter().all(|it| it.metadata.uid != object.metadata.uid));
        for Federated { metadata, status } in objects.into_iter().chain(deleted) {
            let status: FederatedStatus = serde_json::from_value(status).unwrap_or_default();
            let (uid, generation) =
                (metadata.uid.as_deref().unwrap_or_default(), metadata.generation.unwrap_or_default());
            let open = status
                .clusters
                .iter()
                .filter_map(|it| Some(approval_key(uid, generation, &it.name, it.hold.as_ref()?)));
            found.open_keys.extend(open);
            let key = Key::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default());
            found.waiting.extend(held_copies(
                target,
                federated,
                &key,
                &HeldObject { uid, generation, status: &status, approve: None },
                approvals,
            ));
        }
    }
    Ok(found)
}

/// The copies of one object that wait for an approval, or for the manager to act on one.
pub fn held_copies(
    target: &ApiResource,
    federated: &ApiResource,
    key: &Key,
    object: &HeldObject<'_>,
    approvals: &Approvals,
) -> Vec<HeldCopy> {
    let HeldObject { uid, generation, status, .. } = *object;
    // A hold of an earlier generation says nothing of what would happen now.
    let current = holds(status).filter(|_| status.observed_generation == Some(generation));
    let copies = current.filter_map(|(entry, hold)| {
        let approval_key = approval_key(uid, generation, &entry.name, hold);
        let editor_command = object.is_own(hold).then(|| {
            let namespace = key.namespace().map(|name| format!(" -n {name}")).unwrap_or_default();
            let object = format!("{} {}{namespace}", federated.qualified_name(), key.name());
            format!("kubectl annotate --overwrite {object} {APPROVE_ANNOTATION}={}", hold.id)
        });
        Some(HeldCopy {
            editor_command,
            kind: target.kind.clone(),
            namespace: key.namespace().filter(|_| target.is_namespaced()).map(Into::into),
            name: key.name().into(),
            is_namespace: target.group.is_empty() && target.kind == "Namespace",
            member: entry.name.clone(),
            action: Action::of(hold)?,
            causes: Causes::of(hold),
            message: entry.message.clone().unwrap_or_default(),
            answer: approvals.answer(&approval_key),
            approval_key,
        })
    });
    copies.collect()
}

/// The groups with these ids, or an error if one is not there. An id that `status -n` or `dashboard -n` has shown
/// chooses only that namespace's part of a group.
pub fn choose(all: &[HoldGroup], ids: &[String]) -> Result<Vec<HoldGroup>> {
    let has_id = |group: &HoldGroup, id: &String| group.id.eq_ignore_ascii_case(id);
    let is_named = |group: &HoldGroup| ids.iter().any(|id| has_id(group, id));
    let (mut chosen, mut covered) = (Vec::new(), Vec::new());
    for group in all {
        let parts = group.parts().into_iter().filter(is_named);
        if is_named(group) {
            chosen.push(group.clone());
            covered.extend(parts);
        } else {
            chosen.extend(parts);
        }
    }
    if let Some(unknown) = ids.iter().find(|id| !chosen.iter().chain(&covered).any(|group| has_id(group, id))) {
        bail!(
            "there is no hold {unknown:?}: it has ended, or no longer covers the same copies\nRun `federation holds` \
             for the present ones."
        );
    }
    Ok(chosen)
}
