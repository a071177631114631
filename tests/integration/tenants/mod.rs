//! What people with Kubernetes's `view`, `edit` and `admin` in one host namespace can do. No webhook runs, since it
//! fails open.

mod declarations;
mod holds;

use std::collections::BTreeMap;

use federation_testkit::{Cluster, Federation, condition, eventually, federated, is_ready, object, unique};
use http::Method;
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    membership::{RBAC, text},
    webhook,
};

const USER_ROLES: &str = include_str!("../../../config/chart/base/user-roles.yaml");

async fn person(f: &Federation, role: &str, namespace: &str) -> Cluster {
    f.host.with_token(&token_for(f, role, namespace).await)
}

/// The host's token of somebody who has this one of Kubernetes's roles in the namespace.
pub async fn token_for(f: &Federation, role: &str, namespace: &str) -> String {
    for (name, mut shipped) in serde_saphyr::from_str::<BTreeMap<String, Value>>(USER_ROLES).unwrap() {
        (shipped["apiVersion"], shipped["kind"]) = (json!(RBAC), json!("ClusterRole"));
        shipped["metadata"]["name"] = name.into();
        f.host.apply(&shipped).await;
    }
    // Not in the namespace, where an editor could ask for its token.
    let name = unique(role);
    let account = f.host.create(&object("v1", "ServiceAccount", "default", &name)).await;
    let mut binding = object(RBAC, "RoleBinding", namespace, &name);
    binding["roleRef"] = json!({"kind": "ClusterRole", "name": role});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": "default", "name": name}]);
    f.host.create(&binding).await;
    let path = format!("{}/token", f.host.path(&account).await);
    let issued = f.host.request(Method::POST, &path, "application/json", &json!({"spec": {}})).await.success();
    let token = text(&issued["status"]["token"]);
    let client = f.host.with_token(token);

    // What only this role adds to the lesser ones, which are aggregated first.
    let (method, kind) = match role {
        "view" => (Method::GET, "FederatedConfigMap"),
        "edit" => (Method::DELETE, "FederatedSecret"),
        _ => (Method::DELETE, "FederatedNamespace"),
    };
    let probe = object("types.kubefed.io/v1beta1", kind, namespace, "absent");
    eventually("the role counts", async || code(&client, method.clone(), &probe).await, |code| *code == 404).await;
    assert_eq!(f.host.get(&webhook::configuration(&f.system_namespace)).await, None);
    token.into()
}

async fn code(client: &Cluster, method: Method, target: &Value) -> u16 {
    client.request(method, &client.path(target).await, "application/json", &Value::Null).await.code
}

/// Neither creating, changing nor deleting it.
async fn assert_cannot_write(client: &Cluster, target: &Value) {
    let codes = [
        client.try_create(target).await.code,
        client.try_patch(target, label("mine", Some("now"))).await.code,
        code(client, Method::DELETE, target).await,
    ];
    assert_eq!(codes, [403; 3], "{} {}", target["kind"], target["metadata"]["name"]);
}

fn namespace_object(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

fn preference(namespace: &str, name: &str, kind: &str, member: &str) -> Value {
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, name);
    preference["spec"] = json!({"targetKind": kind, "totalReplicas": 1, "clusters": {member: {"weight": 1}}});
    preference
}

async fn wait_for_verdict(f: &Federation, object: &Value, reason: &str) {
    f.host.wait_for(object, |found| condition(found, "Ready")["reason"] == reason).await;
}

#[tokio::test]
async fn an_editor_reaches_only_workloads_of_their_namespace_and_a_viewer_no_secret() {
    let (f, shop) = start().await;
    let (bank, system) = (f.federated_namespace(&["*"]).await, &f.system_namespace);
    let (editor, viewer) = (person(&f, "edit", &shop).await, person(&f, "view", &shop).await);
    let mut login = object("v1", "Secret", &shop, "login");
    login["stringData"] = json!({"password": "hunter2"});
    let own = [federated(&login, &["*"]), federated(&workload("Deployment", &shop, "web"), &["*"])];
    let wanted = editor.create(&preference(&shop, "web", "FederatedDeployment", "a")).await;
    for declared in &own {
        editor.wait_for(&editor.create(declared).await, is_propagated).await;
    }

    let credentials = object("v1", "Secret", system, "a");
    for target in [
        federated(&namespace_object(&shop), &["a"]),
        namespace_object(&shop),
        federated(&settings(&bank, "flags"), &["*"]),
        federated(&settings(system, "flags"), &["*"]),
        federated(&object(RBAC, "ClusterRole", "", "mine"), &["*"]),
        preference(&bank, "web", "FederatedDeployment", "a"),
        object("core.kubefed.io/v1alpha1", "FederatedServiceStatus", &shop, "web"),
        object("core.kubefed.io/v1beta1", "KubeFedCluster", &shop, "a"),
        f.system_object("KubeFedCluster", "a"),
        f.system_object("KubeFedConfig", "kubefed"),
        f.system_object("FederatedTypeConfig", "secrets"),
        credentials.clone(),
    ] {
        assert_cannot_write(&editor, &target).await;
    }
    for target in [&credentials, &f.system_object("KubeFedCluster", "a"), &federated(&settings(&bank, "flags"), &[])] {
        assert_eq!(code(&editor, Method::GET, target).await, 403, "{target}");
    }
    // The ledger and the split are read from there.
    for target in own.iter().chain([&wanted]) {
        let status = format!("{}/status", editor.path(target).await);
        assert_eq!(editor.try_patch(&status, json!({"status": {"clusters": null}})).await.code, 403);
        assert_cannot_write(&viewer, target).await;
    }

    let secrets = viewer.collection_path(&own[0]).await;
    for rest in ["", "?watch=true", "/login", "/login/status"] {
        let answer = viewer.request(Method::GET, &format!("{secrets}{rest}"), "application/json", &Value::Null).await;
        assert_eq!(answer.code, 403, "{rest}");
    }
    assert_eq!(code(&viewer, Method::GET, &own[1]).await, 200);
}

#[tokio::test]
async fn a_type_that_is_enabled_later_is_out_of_reach_also_by_way_of_a_preference() {
    let (f, shop) = with_namespace(two_members().members(&["a"])).await;
    let people = [person(&f, "view", &shop).await, person(&f, "edit", &shop).await, person(&f, "admin", &shop).await];
    f.cli(["enable", "rolebindings"]).await.success();
    let mut binding = object(RBAC, "RoleBinding", &shop, "developers");
    (binding["roleRef"], binding["subjects"]) =
        (json!({"kind": "ClusterRole", "name": "view"}), json!([{"kind": "User", "name": "leaver"}]));
    let declared = place(&f, &binding, &["a"]).await;
    for person in &people {
        assert_cannot_write(person, &declared).await;
        assert_eq!(code(person, Method::GET, &declared).await, 403);
    }

    let hindrance = people[1].create(&preference(&shop, "developers", "FederatedRoleBinding", "a")).await;
    wait_for_verdict(&f, &hindrance, "NotScalable").await;
    // After a restart, no plan is made before the preference is known.
    f.manager.restart().await;
    edit(&f, &declared, json!({"spec": {"template": {"subjects": null}}})).await;
    assert_eq!(f.a.get(&binding).await.unwrap()["subjects"], Value::Null);
}

#[tokio::test]
async fn borrowed_names_and_forged_marks_bring_no_secret_and_touch_no_other_namespace() {
    const PASSWORD: &str = "aHVudGVyMg==";
    let (f, shop) = with_namespace(two_members().members(&["a"])).await;
    let (bank, system) = (f.federated_namespace(&["*"]).await, &f.system_namespace);
    let (editor, admin) = (person(&f, "edit", &shop).await, person(&f, "admin", &shop).await);
    let pull = |namespace: &str, password: &str| {
        let mut secret = object("v1", "Secret", namespace, "pull");
        secret["metadata"]["annotations"] = json!({"kubefed.io/allow-sync": "true"});
        secret["data"] = json!({"password": password});
        secret
    };
    f.host.create(&pull(system, PASSWORD)).await;
    let entry = json!({"kind": "Secret", "name": "pull", "hostNamespaces": [bank], "memberNamespaces": [bank]});
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": {"resourceSync": [entry]}})).await;
    let synced = f.host.wait_for(&pull(&bank, ""), |_| true).await;
    f.a.wait_for(&synced, |_| true).await;
    let banks = async || {
        let namespace = namespace_object(&bank);
        tokio::join!(f.host.get(&synced), f.a.get(&synced), f.host.get(&namespace), f.a.get(&namespace))
    };
    let before = banks().await;

    // It looks like a source of resource sync, and like one of its copies.
    let mut forged = pull(&shop, "bWluZQ==");
    forged["metadata"]["labels"] = synced["metadata"]["labels"].clone();
    forged["metadata"]["annotations"][SOURCE] = synced["metadata"]["annotations"][SOURCE].clone();
    editor.create(&forged).await;
    editor.wait_for(&editor.create(&federated(&forged, &["a"])).await, is_ready).await;

    let mut misnamed = federated(&namespace_object(&bank), &["a"]);
    misnamed["metadata"] = json!({
        "name": bank, "namespace": shop,
        "finalizers": ["kubefed.io/sync-controller"], "annotations": {"kubefed.io/orphan": "true"},
    });
    misnamed["spec"]["template"] = label("mine", Some("now"));
    wait_for_verdict(&f, &admin.create(&misnamed).await, "InvalidName").await;
    admin.delete(&misnamed).await;
    admin.wait_until_gone(&misnamed).await;

    f.settle().await;
    assert_eq!(banks().await, before);
    for site in [&f.host, &f.a] {
        assert_eq!(site.get(&forged).await.unwrap()["data"], forged["data"]);
    }
}
