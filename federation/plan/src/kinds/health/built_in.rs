//! The health of Kubernetes's own kinds.

use super::{
    assessment::{Assessment, Health},
    input::{HealthInput, UNOBSERVED, items},
};

/// Set on a claim once a node or a provisioner has been chosen for it, so that it waits for no consumer.
const PROVISIONING_MARKS: [&str; 2] =
    ["volume.kubernetes.io/selected-node", "volume.kubernetes.io/storage-provisioner"];

impl HealthInput<'_> {
    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.spec.replicas.as_i64().unwrap_or(1)
    }

    /// `Progressing` until the status is of this generation. A workload's controller always sets `observedGeneration`,
    /// so a status without it is not the controller's.
    fn workload_unobserved(&self) -> Option<Assessment> {
        (self.count("observedGeneration") != self.generation).then(|| Assessment::progressing(UNOBSERVED))
    }

    fn short_of(&self, wanted: i64, field: &str, what: &str) -> Option<Assessment> {
        let count = self.count(field);
        (count < wanted).then(|| Assessment::progressing(format!("{count} of {wanted} {what}")))
    }

    /// Whether just the replicas that the spec asks for are there and available.
    fn replica_counts(&self) -> Assessment {
        if self.count("replicas") > self.replicas() {
            return Assessment::progressing("old replicas are still running");
        }
        self.short_of(self.replicas(), "availableReplicas", "replicas are available").unwrap_or(Assessment::HEALTHY)
    }

    /// For a claim that is pending and may be waiting for its first consumer, the StorageClass that tells whether it
    /// is.
    pub fn deciding_storage_class(&self) -> Option<&str> {
        let is_untouched = self.status["phase"] == "Pending"
            && self.spec.volume_name.as_str().is_none_or(str::is_empty)
            && !PROVISIONING_MARKS.iter().any(|mark| self.annotations.contains_key(*mark));
        self.spec.storage_class_name.as_str().filter(|name| is_untouched && !name.is_empty())
    }
}

pub(crate) fn deployment(it: &HealthInput<'_>) -> Assessment {
    let timed_out = it.condition("Progressing").filter(|condition| condition.reason() == "ProgressDeadlineExceeded");
    let assessment = timed_out
        .map(|condition| condition.means(Health::Failed))
        .or_else(|| it.when("ReplicaFailure", "True", Health::Progressing))
        .or_else(|| it.short_of(it.replicas(), "updatedReplicas", "replicas are updated"))
        .unwrap_or_else(|| it.replica_counts());
    let assessment = if it.is_paused() { assessment.excused("the Deployment is paused") } else { assessment };
    it.workload_unobserved().unwrap_or(assessment)
}

pub(crate) fn replica_set(it: &HealthInput<'_>) -> Assessment {
    it.workload_unobserved()
        .or_else(|| it.when("ReplicaFailure", "True", Health::Progressing))
        .unwrap_or_else(|| it.replica_counts())
}

pub(crate) fn stateful_set(it: &HealthInput<'_>) -> Assessment {
    let strategy = &it.spec.update_strategy;
    let not_updated = match strategy["type"].as_str() {
        Some("OnDelete") => it.replicas(),
        _ => strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    it.workload_unobserved()
        .or_else(|| it.short_of(it.replicas().saturating_sub(not_updated), "updatedReplicas", "replicas are updated"))
        .unwrap_or_else(|| after_updates(it, it.replicas(), "updatedReplicas", it.replica_counts()))
}

pub(crate) fn daemon_set(it: &HealthInput<'_>) -> Assessment {
    let nodes = it.count("desiredNumberScheduled");
    let rolls = it.spec.update_strategy["type"] != "OnDelete";
    it.workload_unobserved()
        .or_else(|| it.short_of(nodes, "updatedNumberScheduled", "pods are updated").filter(|_| rolls))
        .or_else(|| it.short_of(nodes, "numberAvailable", "pods are available"))
        .unwrap_or_else(|| after_updates(it, nodes, "updatedNumberScheduled", Assessment::HEALTHY))
}

/// Turns `Healthy` into `NotJudged` where the update strategy keeps every Pod at an earlier template, since their
/// health says nothing of the present one.
fn after_updates(it: &HealthInput<'_>, wanted: i64, updated: &str, assessment: Assessment) -> Assessment {
    if assessment.health == Health::Healthy && wanted > 0 && it.count(updated) == 0 {
        return Assessment::not_judged("the update strategy keeps every Pod at an earlier template");
    }
    assessment
}

pub(crate) fn job(it: &HealthInput<'_>) -> Assessment {
    it.when("Failed", "True", Health::Failed).unwrap_or_else(|| match it.is_true("Complete") {
        true => Assessment::HEALTHY,
        false if it.is_paused() || it.spec.parallelism == 0 => Assessment::not_judged("the Job is suspended"),
        false => Assessment::progressing("the Job has not finished"),
    })
}

pub(crate) fn pod(it: &HealthInput<'_>) -> Assessment {
    let waits_for = || items(&it.status["containerStatuses"]).find_map(|it| it["state"]["waiting"]["reason"].as_str());
    match it.status["phase"].as_str() {
        Some("Failed") => Assessment::failed("the Pod has failed"),
        Some("Succeeded") => Assessment::HEALTHY,
        _ if it.is_true("Ready") => it.unobserved().unwrap_or(Assessment::HEALTHY),
        _ => Assessment::progressing(match waits_for() {
            Some(reason) => format!("the Pod is not ready: {reason}"),
            None => "the Pod is not ready".into(),
        }),
    }
}

fn has_address(it: &HealthInput<'_>) -> bool {
    !it.status["loadBalancer"]["ingress"][0].is_null()
}

pub(crate) fn service(it: &HealthInput<'_>) -> Assessment {
    match it.spec.type_ == "LoadBalancer" && !has_address(it) {
        true => Assessment::progressing("the load balancer has no address"),
        false => Assessment::HEALTHY,
    }
}

/// An Ingress is healthy once it has an address. Some controllers never publish one, so its absence is no fault.
pub(crate) fn ingress(it: &HealthInput<'_>) -> Assessment {
    if has_address(it) { Assessment::HEALTHY } else { Assessment::not_judged("no controller has given it an address") }
}

/// An autoscaler is healthy while it scales. Its metrics come only from running Pods and lapse with every restart, so
/// their absence is no fault. The message is fixed, since the conditions' own messages change with each attempt.
pub(crate) fn autoscaler(it: &HealthInput<'_>) -> Assessment {
    match it.is_true("AbleToScale") && it.is_true("ScalingActive") {
        true => Assessment::HEALTHY,
        false => Assessment::not_judged("it does not report that it scales, for which it needs a target and metrics"),
    }
}

pub(crate) fn claim(it: &HealthInput<'_>) -> Assessment {
    match it.status["phase"].as_str() {
        Some("Bound") => Assessment::HEALTHY,
        Some("Lost") => Assessment::failed("the claim has lost its volume"),
        _ => Assessment::progressing("the claim is not bound"),
    }
}

pub(crate) fn definition(it: &HealthInput<'_>) -> Assessment {
    it.when("NamesAccepted", "False", Health::Failed).unwrap_or_else(|| match it.is_true("Established") {
        true => Assessment::HEALTHY,
        false => Assessment::progressing("the CRD is not established"),
    })
}

pub(crate) fn api_service(it: &HealthInput<'_>) -> Assessment {
    match it.condition("Available") {
        Some(condition) if condition.is_true() => Assessment::HEALTHY,
        Some(condition) => condition.means(Health::Progressing),
        None => Assessment::progressing("the API is not available"),
    }
}
