//! One bad member, type or object stops no other, and removes nothing.

use federation_testkit::{Request, condition, eventually, eventually_within, federated, is_ready, object, unique};
use futures::{StreamExt, future::join_all, stream};
use serde_json::json;

use super::fixtures::*;

#[tokio::test]
async fn failing_lists_on_the_host_remove_nothing() {
    let (f, namespace) = start().await;
    let mut declared = federated(&settings(&namespace, "flags"), &["*"]);
    declared["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {"env": "prod"}});
    f.host.create(&declared).await;
    for member in [&f.a, &f.b] {
        f.host.patch(&f.system_object("KubeFedCluster", member.name()), label("env", Some("prod"))).await;
        member.wait_for(&settings(&namespace, "flags"), |_| true).await;
    }
    let config = f.system_object("FederatedTypeConfig", "configmaps");
    for resource in ["kubefedclusters", "secrets", "federatednamespaces", "federatedconfigmaps", "federatedtypeconfigs"]
    {
        f.manager.kill().await;
        let failing = f.host.relay.on(move |request| request.is_list() && request.resource == resource).fail(500);
        f.manager.start();
        failing.wait_for_hits(3).await;
        if resource != "federatedtypeconfigs" {
            let names_it =
                |config: &serde_json::Value| condition(config, "Ready")["message"].to_string().contains(resource);
            f.host.wait_for(&config, names_it).await;
        }
        failing.lift();
        edit(&f, &declared, set_mode(resource)).await;
        f.host.wait_for(&config, is_ready).await;
    }
    assert_no_deletes(&f);
    assert!(f.a.relay.writes().iter().all(|write| write.json()["metadata"]["labels"][MANAGED] == "true"));
}

#[tokio::test]
async fn a_member_that_lacks_the_type_or_its_version_gets_the_copy_once_it_can() {
    let (f, namespace) = start().await;
    f.register(&f.c, f.c.relay.access()).await;
    let group = format!("{}.example.com", unique("parts"));
    install(&f.a, &definition(&group, "v1", "Widget")).await;
    install(&f.c, &definition(&group, "v2", "Widget")).await;
    let widgets = ExtraType::enable(&f, &group, "Widget").await;
    let widget = |version| {
        let mut widget = object(&format!("{group}/{version}"), "Widget", &namespace, "gear");
        widget["spec"] = json!({"teeth": 9_007_199_254_740_993_u64});
        widget
    };
    let declared = f.host.create(&widgets.federated(&widget("v1"), &["*"])).await;
    assert_eq!(f.a.wait_for(&widget("v1"), |_| true).await["spec"], widget("v1")["spec"]);
    for member in ["b", "c"] {
        assert_mentions(wait_for_reason(&f, &declared, member, "TypeNotServed").await, "at version v1");
    }

    install(&f.b, &definition(&group, "v1", "Widget")).await;
    let other_version =
        json!([{"clusterName": "c", "clusterOverrides": [{"path": "/apiVersion", "value": format!("{group}/v2")}]}]);
    edit(&f, &declared, json!({"spec": {"overrides": other_version}})).await;

    // A custom resource that loses all of our keys while we are away looks, by ownership, like one that we own whole.
    f.manager.stop().await;
    f.c.patch(&widget("v2"), json!({"spec": {"teeth": null}})).await;
    f.manager.start();
    f.c.wait_for(&widget("v2"), |copy| copy["spec"] == widget("v2")["spec"]).await;
    f.host.delete(&declared).await;
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.c.get(&widget("v2")).await, None);
}

#[tokio::test]
async fn missing_rights_for_one_type_in_one_member_stop_nothing_else() {
    let (f, namespace) = start().await;
    f.manager.stop().await;
    let denied = f.b.relay.on(|request| request.resource == "configmaps").fail_with(403, "configmaps is forbidden");
    // An agent's watch would last.
    f.b.relay.cut_connections();
    f.manager.start();
    let target = settings(&namespace, "flags");
    let declared = f.host.create(&federated(&target, &["*"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "b", "CachedRetrievalFailed").await, "configmaps is forbidden");
    f.a.wait_for(&target, |_| true).await;
    place(&f, &object("v1", "ServiceAccount", &namespace, "web"), &["*"]).await;
    denied.lift();
    f.host.wait_for(&declared, is_ready).await;
}

#[tokio::test]
async fn a_member_that_never_answers_holds_up_nothing_and_gets_a_bounded_load() {
    const OBJECTS: usize = 500;
    let patience = federation_testkit::PATIENCE * 4;
    // So that b stays ready, and its lane takes all the strain.
    let f = two_members().config(json!({"clusterHealthCheck": {"timeout": "10m"}})).start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let apply_all = async |mode: &str| {
        let apply = async |number| {
            let mut declared = federated(&settings(&namespace, &format!("flags-{number}")), &["*"]);
            declared["spec"]["template"]["data"]["mode"] = mode.into();
            f.host.apply(&declared).await;
        };
        stream::iter(0..OBJECTS).for_each_concurrent(8, apply).await;
    };
    let all_reach = async |member: &str, mode: &str| {
        let copies = settings(&namespace, "");
        let count =
            async || f.site(member).list(&copies).await.iter().filter(|copy| copy["data"]["mode"] == mode).count();
        eventually_within(patience, &format!("{member} has every copy at {mode}"), count, |count| *count == OBJECTS)
            .await;
    };
    apply_all("first").await;
    all_reach("b", "first").await;

    let connections = f.b.relay.total_connections();
    let hung = f.b.relay.on(|_| true).stall();
    let started = std::time::Instant::now();
    apply_all("second").await;
    all_reach("a", "second").await;
    let deadlines_passed = usize::try_from(started.elapsed().as_secs() / 20).unwrap();
    assert!(hung.hits() <= 40 * (1 + deadlines_passed), "{} requests were sent to a hung member", hung.hits());
    assert_eq!(f.b.relay.total_connections(), connections);
    hung.lift();
    all_reach("b", "second").await;
}

#[tokio::test]
async fn a_link_that_goes_silent_is_given_up_and_drift_repair_resumes() {
    let f = two_members().config(json!({"clusterHealthCheck": {"timeout": "500ms"}})).start().await;
    let target = settings(&f.federated_namespace(&["*"]).await, "flags");
    let declared = place(&f, &target, &["*"]).await;
    f.b.relay.freeze();
    wait_for_reason(&f, &declared, "b", "ClusterNotReady").await;
    f.b.patch(&target, json!({"data": {"mode": "by hand"}})).await;
    f.b.relay.resume();
    f.b.wait_for(&target, |copy| copy["data"]["mode"] == "first").await;
}

#[tokio::test]
async fn a_throttled_write_is_retried_later_and_a_lost_reply_makes_no_second_copy() {
    let (f, namespace) = start().await;
    let throttle = f.a.relay.on(Request::is_write).times(2).fail(429);
    let lost = f.b.relay.on(Request::is_write).times(1).withhold_reply();
    let target = settings(&namespace, "flags");
    let declared = f.host.create(&federated(&target, &["*"])).await;
    lost.wait_for_hits(1).await;
    let first = uid_in(&f.b, &target).await;
    f.b.relay.cut_connections();
    f.host.wait_for(&declared, is_ready).await;
    assert_eq!((throttle.hits(), uid_in(&f.b, &target).await), (2, first));
}

#[tokio::test]
async fn nonsense_in_one_object_is_reported_there_and_the_rest_sync() {
    let (f, namespace) = start().await;
    let lenient = ExtraType::enable(&f, "", "ConfigMap").await;
    let declare = |name: &str| lenient.federated(&settings(&namespace, name), &["*"]);
    let nonsense = [
        ("ComputePlacementFailed", "spec.placement.clusters", json!({"placement": {"clusters": "everywhere"}})),
        ("ComputeResourceFailed", "not an object", json!({"template": [1]})),
        ("UpdateFailed", "expected string", json!({"template": {"data": {"mode": 7}}})),
        ("LimitExceeded", "levels of nesting", json!({"template": (0..200).fold(json!(1), |inner, _| json!([inner]))})),
    ];
    let victims =
        join_all((0..nonsense.len()).map(|n| declare(&format!("bad-{n}"))).map(async |each| deliver(&f, &each).await))
            .await;
    f.manager.stop().await;
    for (victim, (_, _, spec)) in victims.iter().zip(&nonsense) {
        f.kubectl([
            "patch",
            &reference(victim),
            "-n",
            &namespace,
            "--type=merge",
            "-p",
            &json!({"spec": spec}).to_string(),
        ])
        .await
        .success();
    }
    let good =
        join_all((0..10).map(|n| declare(&format!("good-{n}"))).map(async |each| f.host.create(&each).await)).await;
    f.manager.start();

    join_all(good.iter().map(|each| f.host.wait_for(each, is_ready))).await;
    for (victim, (reason, words, _)) in victims.iter().zip(&nonsense) {
        let ready = r#"jsonpath={.status.conditions[?(@.type=="Ready")]}"#;
        let read = async || f.kubectl(["get", &reference(victim), "-n", &namespace, "-o", ready]).await.success();
        assert_mentions(eventually("the object reports its fault", read, |ready| ready.contains(reason)).await, words);
    }
    assert_no_deletes(&f);
    // It can still be deleted.
    f.kubectl(["delete", &reference(&victims[3]), "-n", &namespace]).await.success();
    assert_eq!(f.a.get(&settings(&namespace, "bad-3")).await, None);
}

/// How kubectl names an object. Unlike our JSON client, it can read one of any depth.
fn reference(object: &serde_json::Value) -> String {
    let group = object["apiVersion"].as_str().unwrap().trim_end_matches("/v1");
    format!("federatedconfigmaps.{group}/{}", object["metadata"]["name"].as_str().unwrap())
}

#[tokio::test]
async fn a_watch_that_a_draining_server_ends_does_not_resume_at_a_version_that_its_successor_lacks() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    place(&f, &target, &["a"]).await;

    // The last words of the old server. A restored one has never reached that version, and would send nothing.
    let bookmark = |_: &_| json!({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "9000000000"}}});
    let drained = f.a.relay.on(|it| it.is_watch() && it.resource == "configmaps").times(1).answer(bookmark);
    f.a.relay.cut_connections();
    drained.wait_for_hits(1).await;
    for _ in 0..2 {
        f.a.patch(&target, json!({"data": {"mode": "restored"}})).await;
        f.a.wait_for(&target, |copy| copy["data"]["mode"] == "first").await;
    }
}
