//! Policies, and waits on their rollouts.

use federation_testkit::{Federation, Output, Rule, federated, member_status, object};
use serde_json::{Value, json};

/// A stage of the one member with this label.
pub fn stage(ring: &str, mut terms: Value) -> Value {
    (terms["name"], terms["clusterSelector"]) = (json!(ring), json!({"matchLabels": {"ring": ring}}));
    terms
}

pub async fn put_in_ring(f: &Federation, member: &str, ring: &str) {
    f.host.patch(&f.system_object("KubeFedCluster", member), json!({"metadata": {"labels": {"ring": ring}}})).await;
}

/// The policy `shop`. Unless `spec` says otherwise, it selects what [`in_shop`] makes.
pub fn policy(namespace: &str, mut spec: Value) -> Value {
    if spec.get("selector").is_none() && spec.get("agentImage").is_none() {
        spec["selector"] = json!({"matchLabels": {"app": "shop"}});
    }
    let mut policy = object("scheduling.kubefed.io/v1alpha1", "RolloutPolicy", namespace, "shop");
    policy["spec"] = spec;
    policy
}

pub fn in_shop(target: &Value, members: &[&str]) -> Value {
    let mut object = federated(target, members);
    object["metadata"]["labels"] = json!({"app": "shop"});
    object
}

/// Waits until the policy has this phase, with this as its latest revision.
pub async fn wait_for_phase(f: &Federation, policy: &Value, phase: &str, latest: i64) -> Value {
    let holds = |found: &Value| found["status"]["phase"] == phase && found["status"]["latestRevision"] == latest;
    f.host.wait_for(policy, holds).await
}

pub async fn wait_for_member(f: &Federation, policy: &Value, member: &str, state: &str, revision: i64) -> Value {
    let holds = |found: &Value| {
        member_status(found, member)["state"] == state && member_status(found, member)["revision"] == revision
    };
    f.host.wait_for(policy, holds).await
}

pub async fn rollout(f: &Federation, policy: &Value, arguments: &[&str]) -> Output {
    let [namespace, name] = ["namespace", "name"].map(|field| policy["metadata"][field].as_str().unwrap());
    f.cli(["rollout"].iter().chain(arguments).chain(&[name, "-n", namespace])).await
}

/// The mode of each copy of the settings, in a, b and c.
pub async fn modes(f: &Federation, target: &Value) -> Vec<String> {
    let mut modes = Vec::new();
    for member in f.members() {
        modes.extend(member.get(target).await.map(|copy| copy["data"]["mode"].as_str().unwrap().to_owned()));
    }
    modes
}

/// Keeps the manager from taking in edits until the rule is lifted, so that they make one revision however slow they are.
pub fn gather_edits(f: &Federation) -> Rule {
    f.host.relay.on(|it| it.resource == "rolloutpolicies" && it.method == "GET" && !it.name.is_empty()).stall()
}
