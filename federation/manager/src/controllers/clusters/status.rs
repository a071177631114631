//! The status of a KubeFedCluster, in KubeFed's words.

use federation_crds::core::{ClusterCondition, KubeFedClusterStatus};
use federation_deliver::Probe;
use federation_plan::shorten;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::shared::fleet::ConfigError;

#[derive(Clone, Debug)]
pub(super) enum Unready {
    Malformed(ConfigError),
    /// The same cluster is registered under this other name.
    Duplicate(String),
    Unreachable(String),
    /// The agent of the member with this name has called with an expired certificate.
    AwaitingReadmission(String),
    Unhealthy(String),
}

impl Unready {
    /// Whether more probes could not change the result, so that no threshold applies.
    pub fn is_certain(&self) -> bool {
        matches!(self, Self::Malformed(_) | Self::Duplicate(_))
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "ClusterConfigMalformed",
            Self::Duplicate(_) => "DuplicateCluster",
            Self::Unreachable(_) => "ClusterNotReachable",
            Self::AwaitingReadmission(_) => "AwaitingReadmission",
            Self::Unhealthy(_) => "ClusterNotReady",
        }
    }

    pub fn message(&self) -> String {
        let message = match self {
            Self::Malformed(cause) => format!("cluster's configuration may be malformed: {cause}"),
            Self::Duplicate(name) => format!("this cluster is already joined as {name:?}; delete this KubeFedCluster"),
            Self::Unreachable(cause) => format!("cluster is not reachable: {cause}"),
            Self::AwaitingReadmission(name) => {
                format!(
                    "its agent has called with an expired certificate; to let it in, run `federation readmit {name}`"
                )
            }
            Self::Unhealthy(cause) => cause.clone(),
        };
        shorten(&message, 1024)
    }
}

/// Why the status does not call the member ready, or `None` if it does.
pub(super) fn unready_reason(status: &KubeFedClusterStatus) -> Option<&str> {
    let ready = status.conditions.iter().any(|each| each.type_ == ClusterCondition::READY && each.status == "True");
    (!ready).then(|| status.conditions.first().and_then(|first| first.reason.as_deref()).unwrap_or("ClusterNotReady"))
}

pub(super) fn record(
    status: &mut KubeFedClusterStatus,
    outcome: &Result<Probe, Unready>,
    expiry: Option<ClusterCondition>,
    generation: i64,
    now: &Time,
) {
    let make =
        |type_, holds, reason: &str, message: &str| ClusterCondition::new(type_, holds, reason, message, now.clone());
    let mut conditions = match outcome {
        Ok(_) => vec![make(ClusterCondition::READY, true, "ClusterReady", "/healthz responded with ok")],
        Err(unready) => {
            let because = |type_, holds| make(type_, holds, unready.reason(), &unready.message());
            // KubeFed's own condition comes first. It leaves `Ready` out, which shows as a blank column.
            let not_ready = because(ClusterCondition::READY, false);
            match unready {
                Unready::Malformed(_) | Unready::Duplicate(_) => {
                    vec![because(ClusterCondition::CONFIG_MALFORMED, true), not_ready]
                }
                Unready::Unreachable(_) | Unready::AwaitingReadmission(_) => {
                    vec![because(ClusterCondition::OFFLINE, true), not_ready]
                }
                Unready::Unhealthy(_) => {
                    vec![not_ready, make(ClusterCondition::OFFLINE, false, "ClusterReachable", "cluster is reachable")]
                }
            }
        }
    };
    let flipped = unready_reason(status).is_none() != outcome.is_ok();
    let since = status.conditions.first().filter(|_| !flipped).and_then(|first| first.last_transition_time.clone());
    for condition in &mut conditions {
        condition.last_transition_time = since.clone().or(Some(now.clone()));
    }
    conditions.extend(expiry.map(|mut expiry| {
        let same = status.conditions.iter().find(|old| old.type_ == expiry.type_ && old.status == expiry.status);
        expiry.last_transition_time = same.and_then(|old| old.last_transition_time.clone()).or(Some(now.clone()));
        expiry
    }));
    status.conditions = conditions;
    status.observed_generation = Some(generation);
    status.kubernetes_version = outcome.as_ref().ok().map(|probe| probe.kubernetes_version.clone());
    if let Ok(probe) = outcome {
        status.cluster_id.clone_from(&probe.cluster_id);
    }
}

/// How two statuses differ, apart from the times of the last probe and the last contact.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    None,
    /// Only the messages of the conditions differ.
    Wording,
    State,
}

impl Change {
    pub fn between(one: &KubeFedClusterStatus, other: &KubeFedClusterStatus) -> Self {
        let mut both = [one.clone(), other.clone()];
        for status in &mut both {
            status.conditions.iter_mut().for_each(|condition| condition.last_probe_time = None);
            if let Some(agent) = &mut status.agent {
                agent.last_contact_time = None;
            }
        }
        if both[0] == both[1] {
            return Self::None;
        }
        both.iter_mut().flat_map(|status| &mut status.conditions).for_each(|condition| condition.message = None);
        if both[0] == both[1] { Self::Wording } else { Self::State }
    }
}
