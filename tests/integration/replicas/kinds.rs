//! Which types, scopes and settings a preference works with.

use federation_testkit::{Request, federated, member_status, object, unique};
use serde_json::{Value, json};

use super::fixtures::*;
use super::*;

#[tokio::test]
async fn any_type_with_a_scale_subresource_is_split_at_its_own_path() {
    let (f, namespace) = start().await;
    let group = format!("{}.example.com", unique("pools"));
    let mut scalable = definition(&group, "v1", "Pool");
    tokio::join!(install(&f.a, &scalable), install(&f.b, &scalable));
    let (pools, sets) =
        tokio::join!(ExtraType::enable(&f, &group, "Pool"), ExtraType::enable(&f, "apps", "StatefulSet"));

    let mut pool = object(&format!("{group}/v1"), "Pool", &namespace, "workers");
    pool["spec"] = json!({"size": 9});
    let wanted = f.host.create(&preference(&pool, 4, json!({}))).await;
    let declared = f.host.create(&pools.federated(&pool, &["*"])).await;
    wait_for_split(&f, &wanted, "", "NotScalable").await;
    let says_why = |found: &Value| condition(found, "Ready")["message"].to_string().contains("has a split");
    f.host.wait_for(&declared, says_why).await;
    assert_eq!(f.a.get(&pool).await, None);

    scalable["spec"]["versions"][0]["subresources"]["scale"] =
        json!({"specReplicasPath": ".spec.size", "statusReplicasPath": ".status.size"});
    tokio::join!(install(&f.a, &scalable), install(&f.b, &scalable));
    for member in [&f.a, &f.b] {
        member.wait_for(&pool, |copy| copy["spec"] == json!({"size": 2})).await;
    }

    // Once the host has the CRD, no member has a say in what is written to the others.
    install(&f.host, &scalable).await;
    scalable["spec"]["versions"][0]["subresources"]["scale"]["specReplicasPath"] = ".spec.retention".into();
    tokio::join!(install(&f.a, &scalable), install(&f.b, &scalable));
    f.host.patch(&wanted, json!({"spec": {"totalReplicas": 6}})).await;
    f.a.wait_for(&pool, |copy| copy["spec"] == json!({"size": 3})).await;

    let set = workload("StatefulSet", &namespace, "db");
    f.host.create(&preference(&set, 6, json!({}))).await;
    f.host.create(&sets.federated(&set, &["*"])).await;
    wait_for_replicas(&f, &set, &[3, 3]).await;
}

#[tokio::test]
async fn without_a_mirror_the_spec_is_untouched_and_removals_go_by_the_live_split() {
    let f = two_members().install_flags(&["--scope", "Namespaced"]).start().await;
    let target = workload("Deployment", &f.system_namespace, "web");
    let wanted = f.host.create(&preference(&target, 6, json!({"mirror": false}))).await;
    let mut declared = federated(&target, &["b"]);
    declared["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {"ring": "prod"}});
    let declared = f.host.create(&declared).await;
    wait_for_replicas(&f, &target, &[3, 3]).await;
    let about_preferences = |request: &Request| request.resource == "replicaschedulingpreferences";
    let asked = f.host.relay.requests_where(about_preferences);
    assert!(asked.iter().all(|request| request.namespace == f.system_namespace), "{asked:?}");

    f.host.patch(&wanted, json!({"spec": {"intersectWithClusterSelector": true}})).await;
    wait_for_split(&f, &wanted, "a=3 b=3", "NoEligibleClusters").await;

    // The spec still names b. The cached split does not, but that alone removes nothing.
    let unreadable = f.host.relay.on(move |request| about_preferences(request) && !request.name.is_empty()).fail(500);
    let only_a = json!([{"name": "a", "replicas": 3, "targetReplicas": 3, "state": "Active", "message": ""}]);
    f.host.patch(&f.system_object("KubeFedCluster", "a"), label("ring", Some("prod"))).await;
    f.host.patch_subresource(&wanted, "status", json!({"status": {"clusters": only_a}})).await;
    assert_mentions(wait_for_reason(&f, &declared, "b", "DeletionFailed").await, "until the host confirms");
    assert_no_deletes(&f);
    unreadable.lift();
    f.b.wait_until_gone(&target).await;
    wait_for_replicas(&f, &target, &[6]).await;
    assert_eq!(f.host.wait_for(&declared, |found| member_status(found, "b").is_null()).await["spec"], declared["spec"]);

    // Preferences that cannot be listed are not absent ones.
    f.manager.stop().await;
    f.forget_requests();
    let failing = f.host.relay.on(about_preferences).fail(500);
    f.manager.start();
    failing.wait_for_hits(3).await;
    assert_eq!((f.a.relay.writes().len(), f.b.relay.writes().len()), (0, 0));

    // Nor are they without their controller.
    f.manager.stop().await;
    failing.lift();
    f.manager.start_with_flags(&["--controllers=-replicas"]);
    edit(&f, &declared, set_image("shop:2")).await;
    assert_eq!(f.a.get(&target).await.unwrap()["spec"]["replicas"], 6);

    // Nor when they go with their CRD.
    let going = |_: &Request| json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    f.host
        .relay
        .on(|request| request.name == "replicaschedulingpreferences.scheduling.kubefed.io" && !request.is_write())
        .answer(going);
    f.host.delete(&wanted).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "RemovalHeld").await, "is being deleted");
    assert_no_deletes(&f);

    f.manager.stop().await;
    let gates = json!({"spec": {"featureGates": [{"name": "SchedulerPreferences", "configuration": "Disabled"}]}});
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), gates).await;
    f.manager.start();
    f.b.wait_for(&target, |copy| copy["spec"]["replicas"] == 2).await;
}
