//! Staged releases. Members have no kubelet, so a Deployment is healthy at no replicas, and never at more.

mod deletions;
mod departures;
mod failures;
mod health;
mod jobs;
mod overlaps;
mod revisions;
mod selectors;
mod stages;

use federation_testkit::{Federation, eventually};
use serde_json::{Value, json};

use super::fixtures;
use crate::releases::{policy, put_in_ring, stage, wait_for_phase};

/// A Deployment that is healthy as soon as the member's controller has seen it.
fn idle_workload(namespace: &str) -> Value {
    let mut workload = fixtures::workload("Deployment", namespace, "web");
    workload["spec"]["replicas"] = json!(0);
    workload
}

fn member_writes(f: &Federation, member: &str) -> usize {
    f.site(member).relay.writes().len()
}

/// A settled policy with the canary a, and an approval before all others.
async fn gated_policy(f: &Federation, namespace: &str) -> Value {
    put_in_ring(f, "a", "canary").await;
    let stages = [stage("canary", json!({})), json!({"name": "prod", "clusterSelector": {}, "approval": true})];
    let policy = f.host.create(&policy(namespace, json!({"stages": stages}))).await;
    wait_for_phase(f, &policy, "Complete", 1).await;
    policy
}

/// Waits until `federation holds` lists just these copies, each as member, action, causes and name.
async fn wait_for_held(f: &Federation, expected: &[&str]) {
    let list = async || {
        let listed: Value = serde_json::from_str(&f.cli(["holds", "-o", "json"]).await.success()).unwrap();
        let mut held = Vec::new();
        for hold in listed["holds"].as_array().unwrap() {
            for copy in hold["copies"].as_array().unwrap() {
                let words = [&hold["member"], &hold["action"], &hold["causes"][0], &copy["name"]];
                held.push(words.map(|word| word.as_str().unwrap()).join(" "));
            }
        }
        held.sort();
        held
    };
    eventually(&format!("the holds are {expected:?}"), list, |held| held == expected).await;
}
