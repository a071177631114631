//! A copy is what its template says, whatever it was before, and what the member has added stays.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Relay, Request, eventually, federated, object, unique};
use serde_json::{Value, json};

use super::{fixtures::*, forecasts::*, webhooks::*};

fn set_spec(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn set_pod_spec(spec: Value) -> Value {
    set_spec(json!({"template": {"spec": spec}}))
}

fn pod_spec(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]
}

/// A Deployment whose controller writes no status while a test counts requests.
fn idle(namespace: &str, name: &str) -> Value {
    let mut target = workload("Deployment", namespace, name);
    (target["spec"]["paused"], target["spec"]["replicas"]) = (true.into(), 0.into());
    target
}

/// The numbers of dry runs, and of writes that were stored, in member a since the requests were forgotten.
fn costs(f: &Federation) -> (usize, usize) {
    let accepted = f.a.relay.requests_where(|request| request.method != "GET" && request.code == Some(200));
    let is_dry = |request: &&Request| request.parameter("dryRun").is_some();
    let about_copies = || accepted.iter().filter(|request| request.path.contains("/namespaces/test-"));
    (about_copies().filter(is_dry).count(), about_copies().filter(|request| !is_dry(request)).count())
}

/// Edits the object, and checks that the spec of its copy in a changes once, into that of a first delivery.
async fn edit_to_a_first_delivery(f: &Federation, declared: &Value, target: &Value, patch: Value) {
    let mut changes = f.a.watch(target).await;
    let before = f.a.get(target).await.unwrap();
    let mut first = edit(f, declared, patch).await["spec"]["template"].take();
    let after = f.a.get(target).await.unwrap();
    loop {
        let seen = changes.next().await.unwrap()["object"].take();
        assert!(seen["spec"] == before["spec"] || seen["spec"] == after["spec"], "a spec in between: {seen}");
        if seen["metadata"]["generation"] == after["metadata"]["generation"] {
            break;
        }
    }
    (first["apiVersion"], first["kind"]) = (target["apiVersion"].clone(), target["kind"].clone());
    first["metadata"] = json!({"namespace": target["metadata"]["namespace"], "name": unique("first")});
    assert_eq!(after["spec"], f.a.create(&first).await["spec"]);
    f.a.delete(&first).await;
}

#[tokio::test]
async fn stale_defaults_go_in_one_generation_and_an_ordinary_edit_takes_one_write() {
    let (f, namespace) = start().await;
    let mut target = idle(&namespace, "web");
    target["spec"]["strategy"] = json!({});
    target["spec"]["template"]["spec"]["serviceAccountName"] = "admin".into();
    let declared = place(&f, &target, &["a"]).await;
    f.settle().await;

    f.forget_requests();
    edit(&f, &declared, set_image("shop:2")).await;
    let (dry_runs, writes) = costs(&f);
    assert!(writes == 1 && dry_runs >= 1, "{:#?}", f.a.relay.requests());

    let mut proposed = federated(&target, &["a"]);
    proposed["spec"]["template"]["spec"]["strategy"]["type"] = "Recreate".into();
    assert_eq!(foretell(&f, &proposed).await, ["Change a"]);
    for patch in [
        set_pod_spec(json!({"serviceAccountName": null})),
        set_spec(json!({"strategy": {"type": "Recreate"}})),
        set_image("shop:latest"),
    ] {
        f.forget_requests();
        edit_to_a_first_delivery(&f, &declared, &target, patch).await;
        assert_eq!(costs(&f).1, 2, "a claim and an apply");
    }

    let plain = settings(&namespace, "flags");
    let declared = place(&f, &plain, &["a"]).await;
    f.forget_requests();
    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(f.a.relay.requests_where(|request| request.name == "flags").len(), 1);
}

#[tokio::test]
async fn a_dropped_field_goes_after_an_adoption_and_after_a_restore_of_an_older_copy() {
    let (f, namespace) = start().await;
    let mut target = idle(&namespace, "web");
    let probe = |handler: Value| json!([{"name": "main", "image": "shop:1", "livenessProbe": handler}]);
    target["spec"]["template"]["spec"] = json!({
        "containers": probe(json!({"tcpSocket": {"port": 80}})),
        "securityContext": {"runAsUser": 0},
        "serviceAccountName": "admin",
    });
    f.a.as_manager("helm").create(&target).await;
    let declared = place(&f, &target, &["a"]).await;
    let http = probe(json!({"httpGet": {"port": 80}}));
    edit_to_a_first_delivery(&f, &declared, &target, set_pod_spec(json!({"containers": http}))).await;

    let by_hand = json!({"exec": {"command": ["true"]}});
    let path = "/spec/template/spec/containers/0/livenessProbe";
    let delivered = f.a.get(&target).await.unwrap();
    f.a.patch(&target, json!([{"op": "replace", "path": path, "value": by_hand}])).await;
    f.a.wait_for(&target, |copy| copy["spec"] == delivered["spec"]).await;

    let mut backup = f.a.patch(&target, json!({"spec": {"minReadySeconds": 7}})).await;
    for field in ["managedFields", "resourceVersion", "uid"] {
        backup["metadata"][field].take();
    }
    f.host.patch(&declared, annotate("kubefed.io/paused", Some("true"))).await;
    f.host.patch(&declared, set_pod_spec(json!({"securityContext": null, "serviceAccountName": null}))).await;
    wait_for_reason(&f, &declared, "a", "Paused").await;
    f.a.delete(&target).await;
    f.a.wait_until_gone(&target).await;
    f.a.as_manager("backup").create(&backup).await;
    edit(&f, &declared, annotate("kubefed.io/paused", None)).await;
    let copy = f.a.wait_for(&target, |copy| pod_spec(copy)["securityContext"] == json!({})).await;
    assert_eq!([&pod_spec(&copy)["serviceAccountName"], &copy["spec"]["minReadySeconds"]], [&Value::Null, &json!(7)]);

    let mut secret = object("v1", "Secret", &namespace, "login");
    secret["data"] = json!({"kept": "eA==", "dropped": "eA==", "local": "eA=="});
    f.a.as_manager("kubectl").apply(&secret).await;
    secret["data"].as_object_mut().unwrap().remove("local");
    let declared = place(&f, &secret, &["a"]).await;
    edit(&f, &declared, json!({"spec": {"template": {"data": {"dropped": null}}}})).await;
    assert_eq!(f.a.get(&secret).await.unwrap()["data"], json!({"kept": "eA==", "local": "eA=="}));
    let told = f.cli(["diff", "-n", &namespace]).await.success();
    assert_mentions(&told, "/data/local");
    assert_mentions(&told, "/spec/minReadySeconds");
}

#[tokio::test]
async fn an_adoption_that_would_remove_a_value_in_the_way_is_held() {
    let (f, namespace) = start().await;
    let with_probe = |handler: Value| {
        let mut target = idle(&namespace, "web");
        target["spec"]["template"]["spec"]["containers"][0]["livenessProbe"] = handler;
        target
    };
    f.a.create(&with_probe(json!({"tcpSocket": {"port": 80}}))).await;
    let target = with_probe(json!({"httpGet": {"port": 80}}));
    let declared = f.host.create(&federated(&target, &["a"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateHeld").await, "livenessProbe/tcpSocket");
    assert_mentions(f.cli(["diff", "-n", &namespace]).await.stdout, "+          httpGet:");
    approve_own(&f, &declared).await;
    f.host.wait_for(&declared, is_propagated).await;
    let probe = &pod_spec(&f.a.get(&target).await.unwrap())["containers"][0]["livenessProbe"].clone();
    assert!(probe["tcpSocket"].is_null() && probe["httpGet"]["port"] == 80, "{probe}");
}

#[tokio::test]
async fn replicas_a_restart_and_what_a_webhook_added_at_creation_stay() {
    let (f, namespace) = start().await;
    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|request| {
        let patch = json!([
            {"op": "add", "path": "/spec/template/spec/containers/-", "value": {"name": "proxy", "image": "proxy:1"}},
            {"op": "add", "path": "/spec/template/spec/securityContext/fsGroup", "value": 7},
        ]);
        let (uid, patch) = (&request.json()["request"]["uid"], BASE64_STANDARD.encode(patch.to_string()));
        review(json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
    });
    let hook = register(&f, "MutatingWebhookConfiguration", &webhook, &namespace, rule("CREATE", "deployments")).await;
    let is_injected = |copy: &Value| pod_spec(copy)["containers"][1]["name"] == "proxy";
    eventually("the webhook is in force", async || f.a.create(&idle(&namespace, &unique("probe"))).await, is_injected)
        .await;

    let mut target = idle(&namespace, "web");
    target["spec"]["replicas"] = 12.into();
    target["spec"]["template"]["spec"]["securityContext"] = json!({"runAsUser": 0});
    target["spec"]["template"]["spec"]["serviceAccountName"] = "admin".into();
    let mut declared = federated(&target, &["a"]);
    declared["metadata"]["annotations"] = json!({"kubefed.io/foreign-fields": "Remove"});
    deliver(&f, &declared).await;
    let restart = annotate("kubectl.kubernetes.io/restartedAt", Some("now"));
    f.a.as_manager("kubectl-rollout").patch(&target, json!({"spec": {"template": restart}})).await;

    let dropped =
        json!({"replicas": null, "template": {"spec": {"securityContext": null, "serviceAccountName": null}}});
    for patch in [set_spec(dropped), set_image("shop:2")] {
        edit(&f, &declared, patch).await;
        let copy = f.a.get(&target).await.unwrap();
        assert!(is_injected(&copy) && pod_spec(&copy)["serviceAccountName"].is_null(), "{copy}");
        assert_eq!(
            (&copy["spec"]["replicas"], &pod_spec(&copy)["securityContext"]),
            (&json!(12), &json!({"fsGroup": 7}))
        );
        assert_eq!(copy["spec"]["template"]["metadata"]["annotations"], restart["metadata"]["annotations"]);
    }
    f.a.delete(&hook).await;
}

#[tokio::test]
async fn an_edit_arrives_whole_where_admission_refuses_the_copy_as_it_is() {
    let (f, namespace) = start().await;
    let mut target = idle(&namespace, "web");
    target["spec"]["template"]["spec"]["serviceAccountName"] = "admin".into();
    target["spec"]["template"]["spec"]["dnsConfig"] = json!({"searches": ["example.com"]});
    let declared = place(&f, &target, &["a"]).await;
    edit_to_a_first_delivery(&f, &declared, &target, set_pod_spec(json!({"dnsConfig": {"searches": null}}))).await;

    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|request| {
        let asked = &request.json()["request"];
        review(json!({"uid": asked["uid"], "allowed": image(&asked["object"]) != "shop:1"}))
    });
    let hook =
        register(&f, "ValidatingWebhookConfiguration", &webhook, &namespace, rule("UPDATE", "deployments")).await;
    let touch = async || f.a.try_patch(&target, annotate("touched", Some(&unique("at")))).await.code;
    eventually("the webhook is in force", touch, |code| *code == 400).await;
    let containers = json!([{"name": "main", "image": "shop:2"}]);
    let fix = set_pod_spec(json!({"serviceAccountName": null, "containers": containers}));
    edit_to_a_first_delivery(&f, &declared, &target, fix).await;
    f.a.delete(&hook).await;
}

#[tokio::test]
async fn init_containers_that_change_places_are_put_back() {
    let (f, namespace) = start().await;
    let mut target = idle(&namespace, "web");
    let [migrate, check] = ["migrate", "check"].map(|name| json!({"name": name, "image": "shop:1"}));
    target["spec"]["template"]["spec"]["initContainers"] = json!([migrate, check]);
    place(&f, &target, &["a"]).await;
    let list = "/spec/template/spec/initContainers";
    for restart in [false, true] {
        if restart {
            f.manager.stop().await;
        }
        f.a.patch(&target, json!([{"op": "move", "from": format!("{list}/1"), "path": format!("{list}/0")}])).await;
        if restart {
            f.manager.start();
        }
        f.a.wait_for(&target, |copy| pod_spec(copy)["initContainers"][0]["name"] == "migrate").await;
    }
}

#[tokio::test]
async fn a_change_that_the_api_forbids_is_reported_although_a_default_would_hide_it() {
    let (f, namespace) = start().await;
    let mut job = object("batch/v1", "Job", &namespace, "migrate");
    let containers = json!([{"name": "main", "image": "shop:1"}]);
    let pod = json!({"restartPolicy": "Never", "serviceAccountName": "admin", "containers": containers});
    job["spec"] = json!({"suspend": true, "template": {"spec": pod}});
    let mut service = object("v1", "Service", &namespace, "peers");
    service["spec"] = json!({"clusterIP": "None", "selector": {"app": "db"}, "ports": [{"port": 80}]});
    for (target, patch) in
        [(job, set_pod_spec(json!({"serviceAccountName": null}))), (service, set_spec(json!({"clusterIP": null})))]
    {
        let declared = place(&f, &target, &["a"]).await;
        let before = f.a.get(&target).await.unwrap();
        f.host.patch(&declared, patch).await;
        assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, "cannot be changed");
        edit(&f, &declared, set_spec(target["spec"].clone())).await;
        let after = f.a.get(&target).await.unwrap();
        assert_eq!((uid(&after), &after["spec"]), (uid(&before), &before["spec"]));
    }
}

#[tokio::test]
async fn a_custom_kind_keeps_its_count_and_outlives_the_version_that_it_was_written_in() {
    let (f, namespace) = start().await;
    let group = format!("{}.example.com", unique("shop"));
    let mut definition = definition(&group, "v1", "Database");
    let mut current = definition["spec"]["versions"][0].take();
    current["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.instances", "statusReplicasPath": ".status.instances"});
    let mut old = current.clone();
    (old["name"], old["storage"]) = ("v1beta1".into(), false.into());
    definition["spec"]["versions"] = json!([current, old]);
    install(&f.a, &definition).await;
    let databases = ExtraType::enable(&f, &group, "Database").await;
    let mut target = object(&format!("{group}/v1"), "Database", &namespace, "orders");
    target["spec"] = json!({"instances": 3, "retries": 3, "size": "small"});
    let declared = deliver(&f, &databases.federated(&target, &["a"])).await;
    let path = f.a.path(&target).await;
    f.a.as_manager("operator").patch(&path.replace("/v1/", "/v1beta1/"), json!({"spec": {"tuned": true}})).await;

    f.a.patch(&definition, json!({"spec": {"versions": [current]}})).await;
    eventually("the old version is gone", async || f.a.get(&path.replace("/v1/", "/v1beta1/")).await, Option::is_none)
        .await;
    edit(&f, &declared, set_spec(json!({"instances": null, "retries": null, "size": "large"}))).await;
    assert_eq!(f.a.get(&target).await.unwrap()["spec"], json!({"instances": 3, "size": "large", "tuned": true}));
}
