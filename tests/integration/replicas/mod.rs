//! Replica scheduling. Members have no kubelet and no scheduler, so the tests set the status of Pods.

mod failover;
mod kinds;
mod quotas;
mod slips;
mod splitting;

use federation_testkit::{Cluster, Federation, condition, eventually, object};
use serde_json::{Value, json};

use super::fixtures;

/// A preference for `target`, with `spec` added to its own.
fn preference(target: &Value, total: u32, mut spec: Value) -> Value {
    let [namespace, name] = ["namespace", "name"].map(|field| target["metadata"][field].as_str().unwrap());
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, name);
    spec["targetKind"] = format!("Federated{}", target["kind"].as_str().unwrap()).into();
    spec["totalReplicas"] = total.into();
    preference["spec"] = spec;
    preference
}

/// Waits until the preference has this split and this reason at its current generation.
async fn wait_for_split(f: &Federation, preference: &Value, summary: &str, reason: &str) -> Value {
    let holds = |found: &Value| {
        found["status"]["summary"].as_str().unwrap_or_default() == summary
            && condition(found, "Ready")["reason"] == reason
            && found["status"]["observedGeneration"] == found["metadata"]["generation"]
    };
    f.host.wait_for(preference, holds).await
}

/// Waits until the copies in a, b and so on are set to these numbers.
async fn wait_for_replicas(f: &Federation, target: &Value, counts: &[u32]) {
    for (member, count) in f.members().into_iter().zip(counts) {
        member.wait_for(target, |copy| copy["spec"]["replicas"] == *count).await;
    }
}

/// Every number of replicas that a member was sent since its record began.
fn sent_replicas(f: &Federation, member: &str) -> Vec<u64> {
    let writes = f.site(member).relay.writes();
    let mut sent: Vec<_> = writes.iter().filter_map(|write| write.json()["spec"]["replicas"].as_u64()).collect();
    sent.dedup();
    sent
}

fn running() -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
}

/// Waits until the namespace of `target` has this many Pods, and gives them all this status.
async fn set_pods(member: &Cluster, target: &Value, count: usize, status: Value) {
    let pods = object("v1", "Pod", target["metadata"]["namespace"].as_str().unwrap(), "");
    for pod in eventually("the Pods exist", async || member.list(&pods).await, |pods| pods.len() == count).await {
        let mut named = pods.clone();
        named["metadata"]["name"] = pod["metadata"]["name"].clone();
        member.patch_subresource(&named, "status", json!({"status": status})).await;
    }
}
