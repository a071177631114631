//! Copies that KubeFed wrote.

use federation_testkit::{Cluster, Federation, Request, federated, is_ready, member_status, object};
use serde_json::{Value, json};

use crate::fixtures::*;

const PAUSED: &str = "kubefed.io/paused";
const ENV: &str = "/spec/template/spec/containers/0/env";

/// Creates a copy as KubeFed did: by a plain create, with the label and without the template's annotations.
async fn copy_as_kubefed_did(member: &Cluster, program: &str, target: &Value) -> Value {
    let mut copy = target.clone();
    copy["metadata"]["labels"][MANAGED] = "true".into();
    copy["metadata"]["annotations"] = Value::Null;
    member.as_manager(program).create(&copy).await
}

/// A stopped federation of a and b, and a namespace that KubeFed has placed on both.
async fn left_by_kubefed() -> (Federation, String) {
    let f = two_members().without_manager().start().await;
    let name = f.namespace().await;
    let namespace = object("v1", "Namespace", "", &name);
    f.host.create(&federated(&namespace, &["*"])).await;
    for member in [&f.a, &f.b] {
        copy_as_kubefed_did(member, "controller-manager", &namespace).await;
    }
    (f, name)
}

fn job(namespace: &str, env: Value) -> Value {
    let mut job = object("batch/v1", "Job", namespace, "migrate");
    let container = json!({"name": "main", "image": "shop:1", "env": env});
    job["spec"] = json!({"template": {"spec": {"restartPolicy": "Never", "containers": [container]}}});
    job
}

fn env(pairs: &[&str]) -> Value {
    pairs.iter().map(|pair| json!({"name": pair[..1], "value": pair[1..]})).collect()
}

async fn delivered(f: &Federation, declared: &Value) -> Value {
    f.host.wait_for(declared, is_propagated).await
}

async fn assert_quiet_across_a_restart(f: &Federation) {
    f.settle().await;
    f.forget_requests();
    f.manager.restart().await;
    f.a.relay.wait_for_request(|request| request.is_watch() && request.resource == "deployments").await;
    f.settle().await;
    assert!(f.writes().is_empty(), "{:#?}", f.writes());
}

#[tokio::test]
async fn members_are_taken_over_one_at_a_time_and_only_dropped_fields_go() {
    let (f, namespace) = left_by_kubefed().await;
    let mut web = workload("Deployment", &namespace, "web");
    web["metadata"]["annotations"] = json!({"example.com/owner": "shop"});
    web["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 80}});
    let mut service = object("v1", "Service", &namespace, "web");
    service["spec"] = json!({"type": "NodePort", "ports": [{"name": "http", "port": 80}]});
    let flags = settings(&namespace, "flags");
    let targets = [web, service, job(&namespace, env(&["A1"])), flags];
    let mut declared = targets.each_ref().map(|target| federated(target, &["*"]));
    declared[0]["spec"]["retainReplicas"] = true.into();
    let [web, service, _, flags] = &targets;

    let mut before = Vec::new();
    for (member, program) in [(&f.a, "controller-manager"), (&f.b, "hyperfed")] {
        for target in &targets {
            copy_as_kubefed_did(member, program, target).await;
        }
        let as_kubefed = member.as_manager(program);
        as_kubefed.patch(web, json!({"spec": {"replicas": 5}})).await;
        as_kubefed.patch(flags, json!({"data": {"dropped": "during the cutover"}})).await;
        // A controller of the member that happens to have the same file name.
        as_kubefed
            .patch(service, json!({"metadata": {"annotations": {"lb": "7"}, "finalizers": ["example.com/lb"]}}))
            .await;
        for target in &targets[..3] {
            before.push((member, member.get(target).await.unwrap()));
        }
        f.host.patch(&f.system_object("KubeFedCluster", member.name()), annotate(PAUSED, Some("true"))).await;
    }
    let mut theirs = settings(&namespace, "theirs");
    theirs["data"]["own"] = "never KubeFed's".into();
    f.a.as_manager("controller-manager").create(&theirs).await;
    let adopting = f.host.create(&federated(&settings(&namespace, "theirs"), &["a"])).await;
    for each in &declared {
        f.host.create(each).await;
    }
    f.manager.start();
    wait_for_reason(&f, &declared[0], "a", "Paused").await;
    f.settle().await;
    assert!(f.a.relay.writes().is_empty(), "{:?}", f.a.relay.writes());

    // A crash once the fields of one copy have moved, and before it is applied.
    let moved = f.a.relay.on(|request| request.is_write() && request.resource == "deployments").withhold_reply();
    f.host.patch(&f.system_object("KubeFedCluster", "a"), annotate(PAUSED, None)).await;
    moved.wait_for_hits(1).await;
    f.manager.kill().await;
    moved.lift();
    f.manager.start();
    f.a.wait_for(web, |copy| copy["metadata"]["annotations"]["example.com/owner"] == "shop").await;
    f.host.wait_for(&adopting, is_ready).await;
    assert!(f.b.relay.writes().is_empty(), "{:?}", f.b.relay.writes());

    f.host.patch(&f.system_object("KubeFedCluster", "b"), annotate(PAUSED, None)).await;
    for each in &declared {
        delivered(&f, each).await;
    }
    for (member, old) in &before {
        let new = member.get(old).await.unwrap();
        assert_eq!((uid(&new), &new["spec"]), (uid(old), &old["spec"]));
        assert_eq!(new["metadata"]["finalizers"], old["metadata"]["finalizers"]);
        assert_eq!(new["metadata"]["annotations"]["lb"], old["metadata"]["annotations"]["lb"]);
        assert_eq!(member.get(flags).await.unwrap()["data"], flags["data"]);
    }
    assert_eq!(f.a.get(&theirs).await.unwrap()["data"], theirs["data"]);
    assert_quiet_across_a_restart(&f).await;

    // The probe holds defaults, which would keep it alive if anyone still owned them.
    let drop_probe = json!([{"op": "remove", "path": "/spec/template/spec/template/spec/containers/0/readinessProbe"}]);
    f.host.patch(&declared[0], drop_probe).await;
    for member in [&f.a, &f.b] {
        let copy = member.wait_for(web, |copy| !copy["spec"].to_string().contains("readinessProbe")).await;
        assert_eq!(copy["spec"]["replicas"], 5);
        member.patch(service, json!({"metadata": {"finalizers": null}})).await;
    }
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_split_and_values_that_the_server_rewrites_stand_and_so_they_do_after_a_return_to_kubefed() {
    let (f, namespace) = left_by_kubefed().await;
    let mut web = workload("Deployment", &namespace, "web");
    web["metadata"]["annotations"] = json!({"example.com/owner": "shop"});
    web["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": 0.25, "memory": "0.5Gi"}});
    let mut db = workload("StatefulSet", &namespace, "db");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let mut secret = object("v1", "Secret", &namespace, "db");
    secret["stringData"] = json!({"user": "shop", "dropped": "later"});
    f.cli(["enable", "statefulsets"]).await.success();
    let mut declared = [federated(&web, &["a", "b"]), federated(&db, &["*"]), federated(&secret, &["*"])];

    let (mut before, mut mirror) = (Vec::new(), Vec::new());
    for (member, replicas) in [(&f.a, 4), (&f.b, 2)] {
        web["spec"]["replicas"] = replicas.into();
        let count = json!({"path": "/spec/replicas", "value": replicas});
        mirror.push(json!({"clusterName": member.name(), "clusterOverrides": [count]}));
        for target in [&web, &db, &secret] {
            before.push((member, copy_as_kubefed_did(member, "controller-manager", target).await));
        }
    }
    declared[0]["spec"]["overrides"] = mirror.into();
    let mut split = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    let weights = json!({"a": {"weight": 2}, "b": {"weight": 1}});
    split["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 6, "clusters": weights});
    for each in declared.iter().chain([&split]) {
        f.host.create(each).await;
    }
    f.manager.start();
    for each in &declared {
        f.host.wait_for(each, is_propagated).await;
    }
    assert_quiet_across_a_restart(&f).await;
    assert_eq!(f.host.get(&split).await.unwrap()["status"]["summary"], "a=4 b=2");
    for (member, old) in &before {
        let new = member.get(old).await.unwrap();
        assert_eq!((uid(&new), &new["spec"], &new["data"]), (uid(old), &old["spec"], &old["data"]));
        assert_eq!(member.list(&object("apps/v1", "ReplicaSet", &namespace, "")).await.len(), 1);
    }

    // KubeFed runs again and delivers a key. The migration guide has the source annotation removed after that.
    let set_keys = |keys: Value| json!({"spec": {"template": {"stringData": keys}}});
    f.manager.stop().await;
    f.host.patch(&declared[2], set_keys(json!({"interim": "1"}))).await;
    f.a.as_manager("controller-manager").patch(&secret, json!({"stringData": {"interim": "1"}})).await;
    f.a.patch(&secret, annotate(SOURCE, None)).await;
    f.manager.start();
    f.host.wait_for(&declared[2], is_propagated).await;
    edit(&f, &declared[2], set_keys(json!({"interim": null, "dropped": null}))).await;
    assert_eq!(f.a.get(&secret).await.unwrap()["data"], json!({"user": "c2hvcA=="}));
    assert_no_deletes(&f);
}

#[tokio::test]
async fn templates_that_an_apply_refuses_keep_syncing_with_a_warning() {
    let (f, namespace) = left_by_kubefed().await;
    let mut web = workload("Deployment", &namespace, "web");
    let container = &mut web["spec"]["template"]["spec"]["containers"][0];
    container["env"] = env(&["A1", "B$(A)", "A2"]);
    container["ports"] = json!([{"name": "http", "containerPort": 80}, {"name": "metrics", "containerPort": 80}]);
    (container["imagePullPolice"], container["tyy"]) = ("Always".into(), true.into());
    let mut secret = object("v1", "Secret", &namespace, "db");
    (secret["data"], secret["password"]) = (json!({"user": "c2hvcA=="}), "hunter2".into());
    let targets = [web, job(&namespace, env(&["A1", "A2"])), secret];
    let declared = targets.each_ref().map(|target| federated(target, &["*"]));
    let [web, _, secret] = &targets;

    // Member a is taken over, and b gets new copies.
    let mut before = Vec::new();
    for (target, declared) in targets.iter().zip(&declared) {
        before.push(copy_as_kubefed_did(&f.a, "controller-manager", target).await);
        f.host.create(declared).await;
    }
    f.manager.start();
    for ((old, declared), flaw) in before.iter().zip(&declared).zip(["imagePullPolice", "env/1", "/password"]) {
        let status = delivered(&f, declared).await["status"].take();
        assert!(!status.to_string().contains("hunter2"));
        status["clusters"].as_array().unwrap().iter().for_each(|entry| assert_mentions(&entry["message"], flaw));
        let new = f.a.get(old).await.unwrap();
        assert_eq!((uid(&new), &new["spec"], &new["data"]), (uid(old), &old["spec"], &old["data"]));
    }
    assert_eq!(f.b.get(web).await.unwrap()["spec"], before[0]["spec"]);
    assert_quiet_across_a_restart(&f).await;

    let has_env = |pairs: &'static [&str]| move |copy: &Value| copy.pointer(ENV) == Some(&env(pairs));
    f.a.patch(secret, json!({"data": {"user": "cm9vdA=="}})).await;
    f.a.wait_for(secret, |copy| copy["data"] == secret["data"]).await;
    f.manager.stop().await;
    f.a.patch(web, json!([{"op": "replace", "path": format!("{ENV}/2/value"), "value": "by hand"}])).await;
    f.b.patch(web, json!([{"op": "remove", "path": format!("{ENV}/0")}])).await;
    f.manager.start();
    for member in [&f.a, &f.b] {
        member.wait_for(web, has_env(&["A1", "B$(A)", "A2"])).await;
    }
    f.settle().await;

    // A crash between the plain update and the mending of its ownership.
    let set =
        |path: &str, value: Value| json!([{"op": "replace", "path": format!("/spec/template{path}"), "value": value}]);
    let stored = f.a.relay.on(|request: &Request| request.is_write() && request.method == "PUT").withhold_reply();
    f.host.patch(&declared[0], set(ENV, env(&["C1", "C2", "D3"]))).await;
    stored.wait_for_hits(1).await;
    f.manager.kill().await;
    stored.lift();
    assert!(has_env(&["C1", "C2", "D3"])(&f.a.get(web).await.unwrap()));

    let corrected = json!({"name": "main", "image": "shop:2", "env": env(&["E1"])});
    f.host.patch(&declared[0], set("/spec/template/spec/containers/0", corrected)).await;
    f.manager.start();
    let status = delivered(&f, &declared[0]).await;
    for member in [&f.a, &f.b] {
        let copy = member.wait_for(web, has_env(&["E1"])).await;
        assert!(!copy.to_string().contains("containerPort") && !copy.to_string().contains("flaws"), "{copy}");
        assert!(!member_status(&status, member.name()).to_string().contains("warning"), "{status}");
    }
    f.settle().await;
    assert!(!f.manager.log().contains("hunter2"));
}
