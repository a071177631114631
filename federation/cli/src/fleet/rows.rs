//! The rows of an overview: what `status`, `doctor` and the dashboard show of one object on the host.

use std::collections::BTreeMap;

use federation_crds::{
    core::{ClusterCondition, KubeFedCluster},
    federated::ClusterStatus,
    marks::{PAUSED_ANNOTATION, is_set},
    rollout::RolloutPolicyStatus,
    scheduling::ReplicaSchedulingPreference,
};
use federation_plan::{
    copy::flaws::WARNING_LEAD,
    guard::{Approvals, HeldObject},
    inventory::decode_status,
    status::{DisplayStatus, Level},
};
use federation_runtime::{Key, Meta};
use serde::Serialize;

use super::{
    conditions,
    holds::{self, HeldCopy},
    types::enabled::EnabledType,
};

/// The message for an object whose status is about an earlier generation.
pub const NOT_OBSERVED: &str = "no manager has reported on this generation yet";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberRow {
    pub name: String,
    pub ready: bool,
    #[serde(flatten)]
    pub status: DisplayStatus,
    pub mode: &'static str,
    pub kubernetes_version: Option<String>,
    pub agent_version: Option<String>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRow {
    #[serde(rename = "type")]
    pub type_name: String,
    /// The kind of the object's copies.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub status: DisplayStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<String>,
    pub clusters: Vec<CopyRow>,
    #[serde(skip)]
    pub(super) held: Vec<HeldCopy>,
    /// The labels by which a RolloutPolicy selects the object. They are left out for a type that no policy can select.
    #[serde(skip)]
    pub(super) labels: Option<BTreeMap<String, String>>,
}

#[derive(Serialize)]
pub struct CopyRow {
    pub name: String,
    #[serde(flatten)]
    pub status: DisplayStatus,
}

#[derive(Serialize)]
pub struct RolloutRow {
    pub namespace: Option<String>,
    pub name: String,
    /// The names of the declared stages, in order.
    pub stages: Vec<String>,
    pub generation: i64,
    pub status: RolloutPolicyStatus,
}

#[derive(Serialize)]
pub struct PreferenceRow {
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub status: DisplayStatus,
}

/// Whether a copy's message is worth a line. That of a healthy copy is so only if it has a warning.
pub fn has_notable_message(copy: &DisplayStatus) -> bool {
    let is_healthy = copy.level == Level::Ok && !copy.is_not_judged();
    copy.message.contains(WARNING_LEAD) || (!is_healthy && !copy.message.is_empty())
}

impl RolloutRow {
    /// Whether the status is about the policy's present spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation == Some(self.generation)
    }
}

impl MemberRow {
    pub(super) fn of(meta: Meta, json: &[u8]) -> Self {
        let cluster = serde_json::from_slice::<KubeFedCluster>(json).ok();
        let (status, ready) = (
            cluster.as_ref().and_then(|it| it.status.as_ref()),
            cluster.as_ref().is_some_and(KubeFedCluster::is_ready),
        );

        let from = |level, it: &ClusterCondition| {
            DisplayStatus::new(level, it.reason.as_deref().unwrap_or(&it.type_), it.message.as_deref())
        };
        let shown = match (ready, cluster.as_ref().and_then(conditions::expiring_credentials)) {
            (false, _) => match cluster.as_ref().and_then(conditions::readiness) {
                Some(cause) => from(Level::Problem, cause),
                None => DisplayStatus::new(Level::Waiting, "NotObserved", Some("no manager has reported on it yet")),
            },
            (_, Some(expiring)) => from(Level::Problem, expiring),
            _ if status.and_then(|it| it.observed_generation).is_some_and(|seen| seen != meta.generation) => {
                DisplayStatus::new(Level::Waiting, "NotObserved", Some(NOT_OBSERVED))
            }
            _ if is_set(meta.annotation(PAUSED_ANNOTATION)) => {
                DisplayStatus::new(Level::Waiting, "Paused", Some("nothing is written to it"))
            }
            _ => DisplayStatus::new(Level::Ok, "Ready", None),
        };
        Self {
            ready,
            status: shown,
            mode: if cluster.as_ref().is_some_and(|it| it.spec.is_pull()) { "Pull" } else { "Push" },
            kubernetes_version: status.and_then(|it| it.kubernetes_version.clone()),
            agent_version: status.and_then(|it| it.agent.as_ref()?.version.clone()),
            labels: meta.labels,
            name: meta.name,
        }
    }
}

impl PreferenceRow {
    pub(super) fn of(meta: Meta, json: &[u8]) -> Self {
        let status = serde_json::from_slice::<ReplicaSchedulingPreference>(json).ok().and_then(|it| it.status);
        let conditions =
            status.filter(|it| it.observed_generation == Some(meta.generation)).unwrap_or_default().conditions;
        let levels = [("Stalled", Level::Problem), ("Reconciling", Level::Waiting), ("Ready", Level::Ok)];
        let shown = levels.into_iter().find_map(|(type_, level)| {
            let found = conditions::find(&conditions, type_).filter(|it| it.status == "True")?;
            Some(DisplayStatus::new(level, &found.reason, Some(&found.message)))
        });
        let unseen = || DisplayStatus::new(Level::Waiting, "NotObserved", Some(NOT_OBSERVED));
        Self { status: shown.unwrap_or_else(unseen), namespace: meta.namespace, name: meta.name }
    }

    pub fn title(&self) -> String {
        format!("ReplicaSchedulingPreference {}", Key::new(self.namespace.as_deref(), &self.name))
    }
}

impl ObjectRow {
    pub(super) fn of(type_: &EnabledType, meta: Meta, status: &str) -> Self {
        let status = decode_status(status);
        let copy = |entry: &ClusterStatus| CopyRow {
            name: entry.name.clone(),
            status: DisplayStatus::of_copy_at(entry, &status, meta.generation),
        };
        Self {
            type_name: type_.name.clone(),
            kind: type_.target.kind.clone(),
            status: DisplayStatus::of_object(&status, meta.generation),
            clusters: status.clusters.iter().map(copy).collect(),
            held: holds::held_copies(
                &type_.target,
                &type_.federated,
                &meta.key(),
                &HeldObject { uid: &meta.uid, generation: meta.generation, status: &status, approve: None },
                &Approvals::default(),
            ),
            labels: type_.target.is_namespaced().then_some(meta.labels),
            deletion_timestamp: meta.deletion_timestamp,
            namespace: meta.namespace,
            name: meta.name,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    pub fn title(&self) -> String {
        format!(
            "{} {}",
            self.kind,
            Key::new(self.namespace.as_deref().filter(|_| self.type_name != "namespaces"), &self.name)
        )
    }
}
