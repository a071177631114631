//! Staged releases. Members have no kubelet, so a Deployment is healthy at no replicas, and never at more.

mod failures;
mod revisions;
mod stages;

use federation_testkit::Federation;
use serde_json::{Value, json};

use super::fixtures;

/// A Deployment that is healthy as soon as the member's controller has seen it.
fn idle_workload(namespace: &str) -> Value {
    let mut workload = fixtures::workload("Deployment", namespace, "web");
    workload["spec"]["replicas"] = json!(0);
    workload
}

fn member_writes(f: &Federation, member: &str) -> usize {
    f.site(member).relay.writes().len()
}
