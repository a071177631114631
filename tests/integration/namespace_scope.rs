//! Installations of scope Namespaced, with credentials for their one namespace.

use std::path::PathBuf;

use federation_testkit::{
    Access, Federation, Output, Process, Site, federated, is_ready, object, unique, write_kubeconfig,
};
use http::Method;
use serde_json::json;

use crate::{
    fixtures::*,
    membership::{RBAC, bare_host, text},
};

/// People who have every right in one namespace of the host, a and b, and none outside it.
pub struct Team<'a> {
    federation: &'a Federation,
    pub namespace: String,
    kubeconfig: PathBuf,
}

impl<'a> Team<'a> {
    pub async fn new(federation: &'a Federation) -> Self {
        let namespace = unique("team");
        let mut contexts = Vec::new();
        for site in [&federation.host, &federation.a, &federation.b] {
            contexts.push(Access { token: grant(site, &namespace).await, ..site.relay.access().clone() });
        }
        let kubeconfig = federation.scratch().join(&namespace);
        write_kubeconfig(&kubeconfig, &contexts).unwrap();
        Self { federation, namespace, kubeconfig }
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        self.spawn(arguments).wait().await
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        let own = ["--kubeconfig", self.kubeconfig.to_str().unwrap(), "--kubefed-namespace", &self.namespace];
        Process::spawn(&mut self.federation.cli_command(arguments.iter().chain(&own)))
    }
}

/// What an administrator does once. Returns the team's token.
async fn grant(site: &Site, namespace: &str) -> String {
    site.create(&object("v1", "Namespace", "", namespace)).await;
    let account = site.create(&object("v1", "ServiceAccount", namespace, "team")).await;
    let mut role = object(RBAC, "Role", namespace, "team");
    role["rules"] = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]);
    site.create(&role).await;
    let mut binding = object(RBAC, "RoleBinding", namespace, "team");
    binding["roleRef"] = json!({"kind": "Role", "name": "team"});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "name": "team"}]);
    site.create(&binding).await;
    let path = format!("{}/token", site.path(&account).await);
    let issued = site.request(Method::POST, &path, "application/json", &json!({"spec": {}})).await.success();
    text(&issued["status"]["token"]).into()
}

#[tokio::test]
async fn two_teams_with_a_namespace_each_share_a_host_and_a_member() {
    let f = bare_host().await;
    let teams = [Team::new(&f).await, Team::new(&f).await];
    let [red, blue] = &teams;
    let install = ["install", "--no-workload", "--scope", "Namespaced"];
    red.cli(&install[..2]).await.failure("Pass --scope Namespaced");
    let without_crds = red.cli(&[&install[..], &["--host-cluster-context", "b"]].concat()).await;
    without_crds.failure("missing: federatedtypeconfigs.core.kubefed.io");

    let policy = concat!(env!("CARGO_MANIFEST_DIR"), "/../../config/chart/base/orphan-policy.yaml");
    f.kubectl(["apply", "--server-side", "-f", policy]).await.success();

    let mut managers = Vec::new();
    let flags = |team: &Team| settings(&team.namespace, "flags");
    let declared = |team: &Team| federated(&flags(team), &["a"]);
    for team in &teams {
        team.cli(&install).await.success();
        team.cli(&["join", "a"]).await.success();
        managers.push(team.spawn(&["manager"]));
        deliver(&f, &declared(team)).await;
    }
    let blue_copy = f.a.get(&flags(blue)).await.unwrap();
    edit(&f, &declared(red), set_mode("second")).await;
    f.a.patch(&flags(red), json!({"data": {"mode": "by hand"}})).await;
    let red_copy = f.a.wait_for(&flags(red), |copy| copy["data"]["mode"] == "second").await;
    let federation_id = |copy: &serde_json::Value| text(&copy["metadata"]["annotations"][SOURCE])[..36].to_owned();
    assert_ne!(federation_id(&red_copy), federation_id(&blue_copy));

    f.host.delete(&declared(red)).await;
    f.host.wait_until_gone(&declared(red)).await;
    assert_eq!(f.a.get(&flags(red)).await, None);
    red.cli(&["unjoin", "a"]).await.success();
    assert_eq!(f.a.get(&object("v1", "ServiceAccount", &red.namespace, "a-host")).await, None);

    assert_eq!(f.a.get(&flags(blue)).await, Some(blue_copy));
    assert!(is_ready(&edit(&f, &declared(blue), set_mode("third")).await));
    for manager in &mut managers {
        let log = manager.terminate().await;
        assert!(log.code == Some(0) && !log.stderr.contains("forbidden"), "{log:?}");
    }
}

#[tokio::test]
async fn a_federated_namespace_limits_placement_for_as_long_as_it_exists() {
    let setup = two_members().install_flags(&["--scope", "Namespaced"]);
    let f = setup.manager_flags(&["--use-service-account-credentials"]).without_manager().start().await;
    let limit = f.host.create(&federated(&object("v1", "Namespace", "", &f.system_namespace), &["a"])).await;
    // A member's namespaceSelector has no say in this scope.
    let selector = json!({"spec": {"namespaceSelector": {"matchLabels": {"tenant": "none"}}}});
    f.host.patch(&f.system_object("KubeFedCluster", "a"), selector).await;
    let target = settings(&f.system_namespace, "flags");
    let declared = f.host.create(&federated(&target, &["*"])).await;
    f.manager.start_with_flags(&["--use-service-account-credentials"]);
    let delivered = f.host.wait_for(&declared, is_ready).await;
    assert_eq!(delivered["status"]["clusters"], json!([{"name": "a"}]));
    assert_eq!(f.b.get(&target).await, None);
    let explained = f.cli(["explain", "federatedconfigmap/flags", "-n", &f.system_namespace]).await;
    assert_mentions(explained.stdout, "but the FederatedNamespace's");

    let file = f.scratch().join("wider.json");
    let wider = federated(&object("v1", "Namespace", "", &f.system_namespace), &["a", "b"]);
    std::fs::write(&file, wider.to_string()).unwrap();
    let foretold = f.cli(["diff", "-f", file.to_str().unwrap()]).await;
    assert!(foretold.code == Some(1) && foretold.stdout.contains("flags"), "{foretold:?}");

    f.host.patch(&limit, place_on(&["aa"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "RemovalHeld").await, "FederatedNamespace");
    assert_no_deletes(&f);
    f.host.patch(&limit, place_on(&["b"])).await;
    f.b.wait_for(&target, |_| true).await;
    f.host
        .wait_for(&declared, |it| it["status"]["clusters"][0]["hold"]["causes"] == json!(["NamespacePlacement"]))
        .await;
    assert_no_deletes(&f);
    f.cli(["approve", "--all"]).await.success();
    f.a.wait_until_gone(&target).await;

    f.host.delete(&limit).await;
    f.host.wait_for(&declared, |it| is_ready(it) && it["status"]["placedClusters"] == 2).await;
}
