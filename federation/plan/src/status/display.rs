//! How a stored status reads to a person: well, on its way, or in trouble. It reads KubeFed's statuses too.

use federation_crds::federated::{ClusterStatus, FederatedStatus};
use serde::Serialize;

use super::read::{is_stalled, is_waiting};
use crate::{
    common::Reason,
    inventory::{PROPAGATION, READY, condition, has_reason},
    kinds::Health,
};

/// How much attention an object or a copy needs, the gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    Problem,
    Waiting,
    Ok,
}

/// A status in the one line that the command line and the dashboard show.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DisplayStatus {
    pub level: Level,
    pub reason: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl DisplayStatus {
    pub fn new(level: Level, reason: &str, message: Option<&str>) -> Self {
        Self { level, reason: reason.into(), message: message.unwrap_or_default().into() }
    }

    /// Whether the copy, or some copy of a ready object, is delivered with a health that cannot be read. Its level is
    /// [`Level::Ok`], since nothing waits for it, but it must be named as not judged and never be shown as healthy.
    pub fn is_not_judged(&self) -> bool {
        self.reason == Health::NotJudged.as_str()
    }

    /// The status of the copy that this entry is about.
    pub fn of_copy(entry: &ClusterStatus) -> Self {
        let (level, reason) = match (entry.status.as_deref(), entry.health.as_deref().and_then(Health::parse)) {
            (Some(reason), _) if is_waiting(entry) || has_reason(entry, Reason::WaitingForRemoval) => {
                (Level::Waiting, reason)
            }
            (Some(reason), _) if has_reason(entry, Reason::Removed) => (Level::Ok, reason),
            (Some(reason), _) if !reason.is_empty() => (Level::Problem, reason),
            (_, Some(health @ Health::Failed)) => (Level::Problem, health.as_str()),
            (_, Some(health @ Health::Progressing)) => (Level::Waiting, health.as_str()),
            (_, Some(health)) => (Level::Ok, health.as_str()),
            (_, None) => (Level::Ok, "InSync"),
        };
        Self::new(level, reason, entry.message.as_deref())
    }

    /// As [`Self::of_copy`], for an object that is now at `generation`. A copy that was well at an earlier generation
    /// may not be now.
    pub fn of_copy_at(entry: &ClusterStatus, status: &FederatedStatus, generation: i64) -> Self {
        match Self::of_copy(entry) {
            stored if stored.level > Level::Waiting && status.observed_generation != Some(generation) => {
                Self::new(Level::Waiting, "NotObserved", None)
            }
            stored => stored,
        }
    }

    /// The status of an object that is now at `generation`.
    pub fn of_object(status: &FederatedStatus, generation: i64) -> Self {
        let overall = condition(status, READY).or(condition(status, PROPAGATION));
        let Some(overall) = overall.filter(|_| status.observed_generation == Some(generation)) else {
            return Self::new(Level::Waiting, "NotObserved", Some("no manager has reported on this generation yet"));
        };
        let reason = overall.reason.as_deref().filter(|reason| !reason.is_empty()).unwrap_or("Propagated");
        let gravest = status.clusters.iter().map(|entry| Self::of_copy(entry).level).min().unwrap_or(Level::Ok);
        let is_whole_fault = [
            Reason::NamespaceNotFederated,
            Reason::WaitingForNamespace,
            Reason::EnsureFinalizerError,
            Reason::ComputePlacementFailed,
        ]
        .iter()
        .any(|fault| fault.as_str() == reason);
        let level = match overall.status == "True" {
            true => gravest,
            false if is_stalled(status) || is_whole_fault => Level::Problem,
            false => gravest.min(Level::Waiting),
        };
        Self::new(level, reason, overall.message.as_deref())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_as_its_gravest_copy_unless_it_is_at_fault_or_unseen() {
        for (observed, (type_, truth, reason), entry, expected) in [
            (2, ("Ready", "True", "Healthy"), json!({"health": "Healthy"}), Level::Ok),
            (1, ("Ready", "True", "Healthy"), json!({}), Level::Waiting),
            (2, ("Ready", "False", "Progressing"), json!({"health": "Progressing"}), Level::Waiting),
            (2, ("Ready", "False", "RolloutPending"), json!({}), Level::Waiting),
            (2, ("Ready", "False", "ClusterNotReady"), json!({"status": "ClusterNotReady"}), Level::Problem),
            (2, ("Ready", "False", "NamespaceNotFederated"), json!({}), Level::Problem),
            (2, ("Propagation", "True", ""), json!({}), Level::Ok),
            (2, ("Propagation", "False", "CheckClusters"), json!({"status": "CreationFailed"}), Level::Problem),
        ] {
            let mut status = json!({
                "observedGeneration": observed,
                "conditions": [{"type": type_, "status": truth, "reason": reason}],
                "clusters": [entry],
            });
            status["clusters"][0]["name"] = json!("a");
            let shown = DisplayStatus::of_object(&serde_json::from_value(status.clone()).unwrap(), 2);
            assert_eq!(shown.level, expected, "{status}");
        }
    }
}
