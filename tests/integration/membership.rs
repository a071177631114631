//! Helpers for the tests of `join`, `unjoin` and kubeconfigs.

use std::fs;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use federation_testkit::{Federation, Process, Request, Site, config_map, object};
use serde_json::{Value, json};

use crate::BINARY;

pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// Installed, with no member and no manager.
pub async fn bare_host() -> Federation {
    Federation::setup(BINARY).members(&[]).without_manager().start().await
}

pub fn system_namespace(federation: &Federation) -> Value {
    object("v1", "Namespace", "", &federation.system_namespace)
}

pub async fn registration(federation: &Federation, name: &str) -> Option<Value> {
    federation.host.get(&federation.system_object("KubeFedCluster", name)).await
}

pub async fn host_secrets(federation: &Federation) -> Vec<Value> {
    federation.host.list(&object("v1", "Secret", &federation.system_namespace, "")).await
}

/// The token that the manager would use for a member.
pub async fn stored_token(federation: &Federation, name: &str) -> String {
    let cluster = registration(federation, name).await.expect("the member is joined");
    let secret = object("v1", "Secret", &federation.system_namespace, text(&cluster["spec"]["secretRef"]["name"]));
    let secret = federation.host.get(&secret).await.expect("the member's Secret exists");
    String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"]["token"])).unwrap()).unwrap()
}

pub fn claims(token: &str) -> Value {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1).unwrap()).unwrap()).unwrap()
}

/// In seconds.
pub fn lifetime_of(token: &str) -> u64 {
    claims(token)["exp"].as_u64().unwrap() - claims(token)["iat"].as_u64().unwrap()
}

/// The kinds of the accounts, tokens and roles that joins have left in a cluster.
pub async fn account_objects(federation: &Federation, site: &Site) -> Vec<&'static str> {
    let mut found = Vec::new();
    let kinds = ["ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"].map(|kind| (RBAC, kind));
    for (api, kind) in [("v1", "ServiceAccount"), ("v1", "Secret")].into_iter().chain(kinds) {
        for item in site.list(&object(api, kind, &federation.system_namespace, "")).await {
            let name = text(&item["metadata"]["name"]);
            if name.starts_with("kubefed-controller-manager:") || (api == "v1" && name != "default") {
                found.push(kind);
            }
        }
    }
    found
}

/// Puts a user's object into a member's system namespace, which `unjoin` then has to keep.
pub async fn add_tenant(federation: &Federation, site: &Site) -> Value {
    site.apply(&config_map(&federation.system_namespace, "notes", json!({}))).await
}

/// What KubeFed up to v0.9 left after a join: no marks, a generated token name and a generated host Secret.
pub async fn join_as_kubefed_did(federation: &Federation, site: &Site) {
    let (namespace, name) = (&federation.system_namespace, site.name());
    let account = format!("{name}-host");
    site.apply(&system_namespace(federation)).await;
    site.create(&object("v1", "ServiceAccount", namespace, &account)).await;
    let mut token = object("v1", "Secret", namespace, &format!("{account}-token-x7k2p"));
    token["type"] = json!("kubernetes.io/service-account-token");
    token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": account});
    site.create(&token).await;
    site.create(&object(RBAC, "ClusterRole", "", &format!("kubefed-controller-manager:{account}"))).await;

    let secret = format!("{name}-q4z9w");
    federation.host.create(&object("v1", "Secret", namespace, &secret)).await;
    let mut cluster = federation.system_object("KubeFedCluster", name);
    cluster["spec"] = json!({
        "apiEndpoint": site.relay.access().url,
        "disabledTLSValidations": ["*"],
        "proxyURL": "",
        "secretRef": {"name": secret},
    });
    federation.host.create(&cluster).await;
}

/// Changes the `cluster` or `user` entry of a context in the test's kubeconfig.
pub fn edit_kubeconfig(federation: &Federation, part: &str, name: &str, edit: impl FnOnce(&mut Value)) {
    let mut file: Value = serde_json::from_slice(&fs::read(&federation.kubeconfig).unwrap()).unwrap();
    let entries = file[format!("{part}s")].as_array_mut().unwrap();
    edit(&mut entries.iter_mut().find(|entry| entry["name"] == name).unwrap()[part]);
    fs::write(&federation.kubeconfig, file.to_string()).unwrap();
}

/// The cluster and resource of each write that a command makes, with `member` standing for the member's name.
pub async fn writes_of(
    federation: &Federation,
    arguments: impl IntoIterator<Item = &str>,
) -> Vec<(&'static str, String)> {
    federation.forget_requests();
    federation.cli(arguments).await.success();
    let mut writes = federation.writes();
    writes.sort_by_key(|(_, request)| request.arrived);
    writes.into_iter().map(|(site, write)| (if site == "host" { "host" } else { "member" }, written(&write))).collect()
}

fn written(request: &Request) -> String {
    format!("{}/{}", request.resource, request.subresource).trim_end_matches('/').into()
}

/// Kills a command, which may have flags, on member `a` once a server has carried out this write, before the command hears of it.
pub async fn interrupt_after(federation: &Federation, command: &str, (site, resource): &(&str, String)) {
    let relay = if *site == "host" { &federation.host.relay } else { &federation.a.relay };
    let resource = resource.clone();
    let rule = relay.on(move |request| request.is_write() && written(request) == resource).withhold_reply();
    let mut process = Process::spawn(&mut federation.cli_command(command.split(' ').chain(["a"])));
    rule.wait_for_hits(1).await;
    process.kill().await;
    relay.resume();
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
