//! What `diff` foretells of a member's step, and the answer to a hold there.

use federation_testkit::{Federation, member_status};
use serde_json::{Value, json};

/// The changes that `diff` foretells for this federated object, each as its effect and its members.
pub async fn foretell(f: &Federation, declared: &Value) -> Vec<String> {
    let path = f.scratch().join("declared.json");
    std::fs::write(&path, declared.to_string()).unwrap();
    let output = f.cli(["diff", "-f", path.to_str().unwrap(), "-o", "json"]).await;
    let told: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let describe = |change: &Value| {
        let members: String = change["clusters"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
        format!("{} {members}", change["effect"].as_str().unwrap())
    };
    told["changes"].as_array().unwrap().iter().map(describe).collect()
}

/// Approves the hold in member a as the object's editor can, with an annotation.
pub async fn approve_own(f: &Federation, declared: &Value) {
    let id = member_status(&f.host.get(declared).await.unwrap(), "a")["hold"]["id"].clone();
    f.host.patch(declared, json!({"metadata": {"annotations": {"kubefed.io/approve": id}}})).await;
}

/// Approves the hold on the copy of this name.
pub async fn approve(f: &Federation, name: &str) {
    let listed: Value = serde_json::from_str(&f.cli(["holds", "-o", "json"]).await.success()).unwrap();
    let hold = listed["holds"].as_array().unwrap().iter().find(|hold| hold["copies"][0]["name"] == name).unwrap();
    f.cli(["approve", hold["id"].as_str().unwrap()]).await.success();
}
