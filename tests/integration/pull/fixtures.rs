//! The shared fixtures with members that are joined in pull mode, and those that only such members need.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Access, Federation, Setup, Site, eventually, object, unique, write_kubeconfig};
use http::Method;
use serde_json::{Value, json};

pub use crate::fixtures::*;

pub fn two_members() -> Setup {
    crate::fixtures::two_members().pull()
}

pub async fn start() -> (Federation, String) {
    with_namespace(two_members()).await
}

pub fn secret(f: &Federation, name: &str) -> Value {
    object("v1", "Secret", &f.system_namespace, name)
}

pub fn entry(secret: &Value, key: &str) -> String {
    String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str().unwrap_or_default()).unwrap()).unwrap()
}

/// Changes a copy of [`settings`] by hand, and waits until it has this mode again.
pub async fn drift_is_undone(member: &Site, target: &Value, mode: &str) {
    member.patch(target, json!({"data": {"mode": "drifted"}})).await;
    member.wait_for(target, |copy| copy["data"]["mode"] == mode).await;
}

/// Waits until the agent's log has these words once more than `before` had.
pub async fn logs_again(member: &Site, before: &str, words: &str) {
    let count = async || member.agent.log().matches(words).count();
    eventually(&format!("the agent logs {words:?}"), count, |count| *count > before.matches(words).count()).await;
}

pub fn agent_role_name(f: &Federation) -> String {
    format!("kubefed-controller-manager:{}:member-agent", f.system_namespace)
}

/// Starts the agent with the rights that `join` gave it, and no others.
pub async fn start_with_own_account(f: &Federation, member: &Site, namespace: &str, more_flags: &[&str]) {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/member-agent/token");
    let issued = member.request(Method::POST, &path, "application/json", &json!({"spec": {}})).await.success();
    let access = Access { token: issued["status"]["token"].as_str().unwrap().into(), ..member.relay.access().clone() };
    let kubeconfig = f.scratch().join(unique("agent"));
    write_kubeconfig(&kubeconfig, [&access]).unwrap();
    let flags = ["--kubeconfig", kubeconfig.to_str().unwrap(), "--kubefed-namespace", namespace];
    member.agent.start_with_flags(&[&flags, more_flags].concat());
}
