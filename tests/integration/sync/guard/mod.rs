//! The deletion guard, restored hosts, and members that admit only some namespaces.

mod admitted;
mod bulk;
mod containers;
mod indirect;
mod ordinary;
mod protected;
mod purge;
mod restore;

use federation_testkit::{Federation, eventually, federated, object};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{fixtures::*, holds::*};

const PROTECT: &str = "kubefed.io/protect";

/// Members a and b, with a limit that few objects exceed.
async fn start_with_limit(limit: u32) -> (Federation, String) {
    with_namespace(two_members().config(json!({"deletionGuard": {"bulkLimit": limit}}))).await
}

fn claim(namespace: &str, name: &str) -> Value {
    let mut claim = object("v1", "PersistentVolumeClaim", namespace, name);
    claim["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    claim
}

/// Waits until the object is terminating or gone. An empty Namespace is terminating for only a few seconds.
async fn wait_until_deleted(cluster: &federation_testkit::Cluster, target: &Value) {
    let is_deleted =
        |found: &Option<Value>| found.as_ref().is_none_or(|it| it["metadata"]["deletionTimestamp"].is_string());
    eventually("the object is deleted", async || cluster.get(target).await, is_deleted).await;
}
