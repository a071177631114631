//! What the tests of holds share.

use federation_testkit::{Cluster, Federation, eventually, federated, object};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixtures::*;

pub fn namespace_object(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

pub fn federated_namespace(name: &str) -> Value {
    federated(&namespace_object(name), &["*"])
}

pub fn config_maps(namespace: &str, prefix: &str, count: usize) -> Vec<Value> {
    (0..count).map(|number| settings(namespace, &format!("{prefix}-{number}"))).collect()
}

pub fn selecting(env: &str) -> Value {
    json!({"clusterSelector": {"matchLabels": {"env": env}}})
}

pub async fn deliver_to_prod(f: &Federation, targets: &[Value]) -> Vec<Value> {
    join_all(targets.iter().map(async |target| {
        let mut declared = federated(target, &[]);
        declared["spec"]["placement"] = selecting("prod");
        f.host.create(&declared).await;
        f.host.wait_for(&declared, |it| is_propagated(it) && it["status"]["placedClusters"] != 0).await
    }))
    .await
}

pub async fn set_env(f: &Federation, member: &str, env: Option<&str>) {
    f.host.patch(&f.system_object("KubeFedCluster", member), label("env", env)).await;
}

pub async fn uids(cluster: &Cluster, targets: &[Value]) -> Vec<Option<String>> {
    join_all(targets.iter().map(|target| uid_in(cluster, target))).await
}

pub async fn wait_until_all_gone(cluster: &Cluster, targets: &[Value]) {
    join_all(targets.iter().map(|target| cluster.wait_until_gone(target))).await;
}

/// Waits until `federation holds` lists just these, each as member, action, causes and number of copies. Returns their ids.
pub async fn wait_for_holds(f: &Federation, expected: &[&str]) -> Vec<String> {
    let list = async || {
        let listed: Value = serde_json::from_str(&f.cli(["holds", "-o", "json"]).await.success()).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let describe = |hold: &Value| {
            let causes: Vec<_> = hold["causes"].as_array().unwrap().iter().map(text).collect();
            let (member, action, copies) =
                (text(&hold["member"]), text(&hold["action"]), hold["copies"].as_array().unwrap());
            (format!("{member} {action} {} {}", causes.join("+"), copies.len()), text(&hold["id"]))
        };
        listed["holds"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>()
    };
    let are_expected = |holds: &Vec<(String, String)>| holds.iter().map(|(words, _)| words).eq(expected);
    eventually(&format!("the holds are {expected:?}"), list, are_expected).await.into_iter().map(|(_, id)| id).collect()
}

/// Waits until the copy has lost our label, and returns its UID.
pub async fn wait_until_released(cluster: &Cluster, target: &Value) -> Option<String> {
    Some(uid(&cluster.wait_for(target, |copy| copy["metadata"]["labels"][MANAGED].is_null()).await))
}
