//! Whether a copy does what it is for, going by its status.

use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Progressing,
    Failed,
    /// The copy is delivered, and nothing tells whether it works. It holds nothing up, and is never called healthy.
    NotJudged,
}

impl Health {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Healthy, Self::Progressing, Self::Failed, Self::NotJudged]
            .into_iter()
            .find(|health| health.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Progressing => "Progressing",
            Self::Failed => "Failed",
            Self::NotJudged => "NotJudged",
        }
    }
}

/// What the rules read of a spec. Decoding its pod template too would be most of the cost of a change in status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Wish {
    replicas: Value,
    update_strategy: Value,
    suspend: Value,
    #[serde(rename = "type")]
    type_: Value,
}

pub(crate) struct Subject<'a> {
    pub generation: i64,
    pub spec: &'a Wish,
    pub status: &'a Value,
}

/// A health and, unless it is `Healthy`, why. `None` where the object does not say.
type Verdict = Option<(Health, String)>;
pub(crate) type Rule = fn(&Subject<'_>) -> Verdict;

const HEALTHY: Verdict = Some((Health::Healthy, String::new()));

fn progressing(message: impl Into<String>) -> Verdict {
    Some((Health::Progressing, message.into()))
}

impl Subject<'_> {
    /// `None` for what is no workload. A DaemonSet and a custom kind tell in their status.
    pub fn has_replicas(&self) -> Option<bool> {
        let counts = [&self.spec.replicas, &self.status["desiredNumberScheduled"], &self.status["replicas"]];
        counts.into_iter().find_map(Value::as_i64).map(|count| count > 0)
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.spec.replicas.as_i64().unwrap_or(1)
    }

    fn condition(&self, type_: &str) -> &Value {
        let mut conditions = self.status["conditions"].as_array().into_iter().flatten();
        conditions.find(|condition| condition["type"] == type_).unwrap_or(&Value::Null)
    }

    /// `health`, in the condition's own words, if it has this status.
    fn when(&self, type_: &str, status: &str, health: Health) -> Verdict {
        let condition = self.condition(type_);
        let words =
            ["message", "reason"].iter().find_map(|field| condition[field].as_str().filter(|text| !text.is_empty()));
        (condition["status"] == status)
            .then(|| (health, words.map_or_else(|| format!("{type_} is {status}"), Into::into)))
    }

    /// A status from before the last edit describes another spec.
    fn unobserved(&self) -> Verdict {
        progressing("the member's controller has not seen this generation")
            .filter(|_| self.count("observedGeneration") < self.generation)
    }

    fn short_of(&self, wanted: i64, field: &str, what: &str) -> Verdict {
        let count = self.count(field);
        (count < wanted).then(|| (Health::Progressing, format!("{count} of {wanted} {what}")))
    }

    fn surplus(&self) -> Verdict {
        progressing("old replicas are still running").filter(|_| self.count("replicas") > self.replicas())
    }
}

pub(super) fn deployment(it: &Subject<'_>) -> Verdict {
    let gave_up = it.condition("Progressing")["reason"] == "ProgressDeadlineExceeded";
    it.unobserved()
        .or_else(|| it.when("Progressing", "False", Health::Failed).filter(|_| gave_up))
        .or_else(|| it.when("ReplicaFailure", "True", Health::Progressing))
        .or_else(|| it.short_of(it.replicas(), "updatedReplicas", "replicas are updated"))
        .or_else(|| it.surplus())
        .or_else(|| it.short_of(it.replicas(), "availableReplicas", "replicas are available"))
        .or(HEALTHY)
}

pub(super) fn replica_set(it: &Subject<'_>) -> Verdict {
    it.unobserved()
        .or_else(|| it.when("ReplicaFailure", "True", Health::Progressing))
        .or_else(|| it.surplus())
        .or_else(|| it.short_of(it.replicas(), "availableReplicas", "replicas are available"))
        .or(HEALTHY)
}

pub(super) fn stateful_set(it: &Subject<'_>) -> Verdict {
    let strategy = &it.spec.update_strategy;
    let held_back = match strategy["type"].as_str() {
        Some("OnDelete") => it.replicas(),
        _ => strategy["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    it.unobserved()
        .or_else(|| it.short_of(it.replicas().saturating_sub(held_back), "updatedReplicas", "replicas are updated"))
        .or_else(|| it.surplus())
        .or_else(|| it.short_of(it.replicas(), "availableReplicas", "replicas are available"))
        .or(HEALTHY)
}

pub(super) fn daemon_set(it: &Subject<'_>) -> Verdict {
    let nodes = it.count("desiredNumberScheduled");
    let rolls = it.spec.update_strategy["type"] != "OnDelete";
    it.unobserved()
        .or_else(|| it.short_of(nodes, "updatedNumberScheduled", "pods are updated").filter(|_| rolls))
        .or_else(|| it.short_of(nodes, "numberAvailable", "pods are available"))
        .or(HEALTHY)
}

pub(super) fn job(it: &Subject<'_>) -> Verdict {
    it.when("Failed", "True", Health::Failed)
        .or_else(|| HEALTHY.filter(|_| it.condition("Complete")["status"] == "True"))
        .or_else(|| {
            progressing(if it.spec.suspend == true { "the Job is suspended" } else { "the Job has not finished" })
        })
}

pub(super) fn pod(it: &Subject<'_>) -> Verdict {
    match it.status["phase"].as_str() {
        Some("Failed") => Some((Health::Failed, "the Pod has failed".into())),
        Some("Succeeded") => HEALTHY,
        _ if it.condition("Ready")["status"] == "True" => HEALTHY,
        _ => progressing("the Pod is not ready"),
    }
}

pub(super) fn service(it: &Subject<'_>) -> Verdict {
    let unassigned = it.spec.type_ == "LoadBalancer" && it.status["loadBalancer"]["ingress"][0].is_null();
    progressing("the load balancer has no address").filter(|_| unassigned).or(HEALTHY)
}

pub(super) fn claim(it: &Subject<'_>) -> Verdict {
    match it.status["phase"].as_str() {
        Some("Bound") => HEALTHY,
        Some("Lost") => Some((Health::Failed, "the claim has lost its volume".into())),
        _ => progressing("the claim is not bound"),
    }
}

pub(super) fn definition(it: &Subject<'_>) -> Verdict {
    it.when("NamesAccepted", "False", Health::Failed)
        .or_else(|| HEALTHY.filter(|_| it.condition("Established")["status"] == "True"))
        .or_else(|| progressing("the CRD is not established"))
}

pub(super) fn kstatus(it: &Subject<'_>) -> Verdict {
    let ready = it.condition("Ready");
    let generations = [&it.status["observedGeneration"], &ready["observedGeneration"]].map(Value::as_i64);
    progressing("the member's controller has not seen this generation")
        .filter(|_| generations.iter().flatten().any(|observed| *observed < it.generation))
        .or_else(|| it.when("Stalled", "True", Health::Failed))
        .or_else(|| it.when("Reconciling", "True", Health::Progressing))
        .or_else(|| it.when("Ready", "False", Health::Progressing))
        .or_else(|| it.when("Ready", "Unknown", Health::Progressing))
        .or_else(|| HEALTHY.filter(|_| ready["status"] == "True" || generations[0].is_some()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Health::*, *};

    #[test]
    fn each_kind_is_judged_by_its_own_signs() {
        let condition = |type_, status| json!({"conditions": [{"type": type_, "status": status}]});
        let counts = |all, updated, available| json!({"observedGeneration": 2, "replicas": all, "updatedReplicas": updated, "availableReplicas": available});
        let daemons = |updated| json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": 2});
        let gave_up = |observed| json!({"observedGeneration": observed, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
        let (two, none) = (json!({"replicas": 2}), json!({}));
        let cases: [(Rule, &Value, Value, Option<Health>); _] = [
            (deployment, &two, counts(2, 2, 2), Some(Healthy)),
            (deployment, &two, counts(2, 1, 2), Some(Progressing)),
            (deployment, &two, counts(3, 2, 2), Some(Progressing)),
            (deployment, &two, counts(2, 2, 1), Some(Progressing)),
            (deployment, &json!({"replicas": 0}), counts(0, 0, 0), Some(Healthy)),
            (deployment, &two, gave_up(2), Some(Failed)),
            (deployment, &two, gave_up(1), Some(Progressing)),
            (replica_set, &two, counts(2, 0, 2), Some(Healthy)),
            (stateful_set, &two, counts(2, 1, 2), Some(Progressing)),
            (
                stateful_set,
                &json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}}),
                counts(2, 1, 2),
                Some(Healthy),
            ),
            (
                stateful_set,
                &json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}),
                counts(2, 0, 2),
                Some(Healthy),
            ),
            (daemon_set, &none, daemons(2), Some(Healthy)),
            (daemon_set, &none, daemons(1), Some(Progressing)),
            (daemon_set, &none, json!({}), Some(Progressing)),
            (job, &none, condition("Complete", "True"), Some(Healthy)),
            (job, &none, condition("Failed", "True"), Some(Failed)),
            (job, &none, json!({"active": 1}), Some(Progressing)),
            (pod, &none, condition("Ready", "True"), Some(Healthy)),
            (pod, &none, json!({"phase": "Running"}), Some(Progressing)),
            (service, &none, json!({}), Some(Healthy)),
            (service, &json!({"type": "LoadBalancer"}), json!({"loadBalancer": {}}), Some(Progressing)),
            (
                service,
                &json!({"type": "LoadBalancer"}),
                json!({"loadBalancer": {"ingress": [{"ip": "x"}]}}),
                Some(Healthy),
            ),
            (claim, &none, json!({"phase": "Bound"}), Some(Healthy)),
            (claim, &none, json!({"phase": "Pending"}), Some(Progressing)),
            (claim, &none, json!({"phase": "Lost"}), Some(Failed)),
            (definition, &none, condition("Established", "True"), Some(Healthy)),
            (definition, &none, condition("NamesAccepted", "False"), Some(Failed)),
            (kstatus, &none, json!(null), None),
            (kstatus, &none, json!({"conditions": "odd"}), None),
            (kstatus, &none, json!({"observedGeneration": 2}), Some(Healthy)),
            (kstatus, &none, condition("Ready", "True"), Some(Healthy)),
            (
                kstatus,
                &none,
                json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
                Some(Progressing),
            ),
            (kstatus, &none, condition("Ready", "False"), Some(Progressing)),
            (kstatus, &none, condition("Reconciling", "True"), Some(Progressing)),
            (kstatus, &none, condition("Stalled", "True"), Some(Failed)),
        ];
        for (row, (rule, spec, status, expected)) in cases.into_iter().enumerate() {
            let wish = Wish::deserialize(spec).unwrap();
            let health = rule(&Subject { generation: 2, spec: &wish, status: &status }).map(|(health, _)| health);
            assert_eq!(health, expected, "row {row}: {spec} {status}");
        }
    }
}
