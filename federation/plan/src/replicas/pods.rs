//! Counts the replicas that serve in a member, and those for which it has no room.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;

/// How long a Pod may wait for a node, which gives the member's autoscaler its chance.
pub(super) const WAIT_FOR_ROOM_SECONDS: i64 = 60;

/// What scheduling needs to know of a Pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pod {
    Ready,
    NotReady,
    /// No node has fitted since this Unix time.
    Unschedulable(i64),
}

/// The replicas of one workload in one member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    pub ready: u32,
    /// How many replicas fit, if some do not.
    pub capacity: Option<u32>,
    /// The Unix time since which the member has refused to create further Pods.
    pub refused_since: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodFields {
    metadata: Metadata,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    deletion_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
    last_transition_time: Option<Time>,
}

impl Pod {
    /// Decodes a Pod. `None` for one that has finished or is being deleted, which is no replica.
    pub fn decode(json: &[u8]) -> Result<Option<Self>, serde_json::Error> {
        let PodFields { metadata, status: Status { phase, conditions } } = serde_json::from_slice(json)?;
        if metadata.deletion_timestamp.is_some() || phase == "Succeeded" || phase == "Failed" {
            return Ok(None);
        }
        let find =
            |name: &str, status: &str| conditions.iter().find(|each| each.r#type == name && each.status == status);
        Ok(Some(match find("PodScheduled", "False").filter(|found| found.reason == "Unschedulable") {
            Some(found) => Self::Unschedulable(found.last_transition_time.as_ref().map_or(0, |at| at.0.as_second())),
            None if phase == "Running" && find("Ready", "True").is_some() => Self::Ready,
            None => Self::NotReady,
        }))
    }
}

impl Count {
    /// Counts the Pods. `wanted` is what the copy is set to, and `now` is Unix time.
    ///
    /// Capacity is the Pods that did find a place. Going by those that did not would count a Pod that a StatefulSet has
    /// yet to create, or one that has only just been refused, as room.
    pub fn of(pods: &[Pod], wanted: u32, now: i64) -> Self {
        let count = |counts: fn(&&Pod) -> bool| u32::try_from(pods.iter().filter(counts).count()).unwrap_or(u32::MAX);
        let is_stuck =
            |pod: &Pod| matches!(pod, Pod::Unschedulable(since) if now.saturating_sub(*since) > WAIT_FOR_ROOM_SECONDS);
        Self {
            ready: count(|pod| **pod == Pod::Ready),
            capacity: pods.iter().any(is_stuck).then(|| count(|pod| !matches!(pod, Pod::Unschedulable(_))).min(wanted)),
            refused_since: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Pod::*, *};

    #[test]
    fn only_a_running_pod_whose_ready_is_true_is_ready() {
        let time = "1970-01-01T00:01:40Z";
        for (phase, name, status, reason, deleted, expected) in [
            ("Running", "Ready", "True", "", None, Some(Ready)),
            ("Running", "Ready", "False", "", None, Some(NotReady)),
            ("Pending", "Ready", "True", "", None, Some(NotReady)),
            ("Running", "Ready", "True", "", Some(time), None),
            ("Failed", "Ready", "False", "", None, None),
            ("Pending", "PodScheduled", "False", "Unschedulable", None, Some(Unschedulable(100))),
            ("Pending", "PodScheduled", "False", "SchedulingGated", None, Some(NotReady)),
        ] {
            let condition = json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": time});
            let pod = json!({"metadata": {"deletionTimestamp": deleted}, "status": {"phase": phase, "conditions": [condition]}});
            assert_eq!(Pod::decode(pod.to_string().as_bytes()).unwrap(), expected, "{pod}");
        }
    }

    #[test]
    fn a_member_is_full_once_a_pod_has_waited_for_over_a_minute() {
        let pods = [Ready, NotReady, Unschedulable(100), Unschedulable(150)];
        for (wanted, now, capacity) in [(4, 160, None), (4, 161, Some(2)), (9, 161, Some(2)), (1, 161, Some(1))] {
            assert_eq!(
                Count::of(&pods, wanted, now),
                Count { ready: 1, capacity, refused_since: None },
                "{wanted} at {now}"
            );
        }
    }
}
