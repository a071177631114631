//! A split follows its preference and the members' room, and nothing else moves it.

use federation_testkit::{condition, federated, member_status};
use serde_json::{Value, json};

use super::fixtures::*;
use super::*;

fn count(replicas: u32) -> Value {
    json!({"path": "/spec/replicas", "value": replicas})
}

#[tokio::test]
async fn counts_follow_the_preference_and_survive_a_reverted_mirror_a_bad_edit_and_its_deletion() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let weights = |a, b| json!({"clusters": {"a": {"weight": a}, "b": {"weight": b}}});
    let wanted = f.host.create(&preference(&target, 6, weights(2, 1))).await;
    wait_for_split(&f, &wanted, "", "TargetNotFound").await;

    let own_image = json!({"path": "/spec/template/spec/containers/0/image", "value": "shop:2"});
    let mut declared = federated(&target, &["a"]);
    declared["spec"]["template"]["spec"]["replicas"] = 9.into();
    declared["spec"]["overrides"] = json!([{"clusterName": "b", "clusterOverrides": [own_image]}]);
    f.host.apply(&declared).await;
    wait_for_replicas(&f, &target, &[4, 2]).await;
    let columns = f.kubectl(["get", "rsp", "-n", &namespace, "--no-headers"]).await.success();
    assert_mentions(columns.split_whitespace().collect::<Vec<_>>().join(" "), "6 a=4 b=2 True Scheduled");

    f.host.patch(&wanted, json!({"spec": weights(1, 5)})).await;
    wait_for_replicas(&f, &target, &[1, 5]).await;
    let mirror = json!([
        {"clusterName": "b", "clusterOverrides": [own_image, count(5)]},
        {"clusterName": "a", "clusterOverrides": [count(1)]},
    ]);
    let is_mirrored = |found: &Value| found["spec"]["overrides"] == mirror;
    f.host.wait_for(&declared, is_mirrored).await;

    // The manifest is applied again, as a GitOps tool would, and for a while the mirror cannot be put back.
    let mirroring = |request: &federation_testkit::Request| request.is_write() && !request.json()["spec"].is_null();
    let denied = f.host.relay.on(mirroring).fail_with(403, "the policy forbids it");
    f.host.apply(&declared).await;
    let refused = f.host.wait_for(&wanted, |found| condition(found, "MirrorFailed")["status"] == "True").await;
    assert_mentions(&condition(&refused, "MirrorFailed")["message"], "the policy forbids it");
    f.host.wait_for(&declared, |found| found["status"]["observedGeneration"] == found["metadata"]["generation"]).await;

    for (spec, words) in [
        (json!({"totalReplicas": -1}), "totalReplicas"),
        (json!({"clusters": {"a": {"minReplicas": 3, "maxReplicas": 2}}}), "must not be above maxReplicas"),
    ] {
        assert_mentions(f.host.try_patch(&wanted, json!({"spec": spec})).await.body, words);
    }
    let names = f.host.get(&wanted).await.unwrap()["spec"]["clusters"].clone();
    let name = |clusters| json!([{"op": "add", "path": "/spec/clusters", "value": clusters}]);
    f.host.patch(&wanted, name(json!({"nobody": {"weight": 1}}))).await;
    wait_for_split(&f, &wanted, "a=1 b=5", "NoEligibleClusters").await;
    f.host.patch(&wanted, name(names)).await;
    f.host.patch(&wanted, json!({"spec": {"targetKind": "FederatedDeploymnet"}})).await;
    wait_for_split(&f, &wanted, "a=1 b=5", "UnknownTargetKind").await;
    denied.lift();
    f.host.patch(&wanted, json!({"spec": {"targetKind": "FederatedDeployment"}})).await;
    f.host.wait_for(&declared, is_mirrored).await;
    f.host.wait_for(&wanted, |found| condition(found, "MirrorFailed").is_null()).await;

    f.host.delete(&wanted).await;
    f.settle().await;
    assert_eq!([sent_replicas(&f, "a"), sent_replicas(&f, "b")], [[4, 1], [2, 5]]);
    assert_eq!(image(&f.b.get(&target).await.unwrap()), "shop:2");
    assert_no_deletes(&f);
}

#[tokio::test]
async fn replicas_leave_a_full_member_and_return_and_a_slow_member_holds_up_no_other_preference() {
    let (f, namespace) = start().await;
    let mut target = workload("Deployment", &namespace, "web");
    target["spec"]["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]});
    let clusters = json!({"a": {"minReplicas": 2, "weight": 2}, "b": {"minReplicas": 4, "weight": 3}});
    let wanted = f.host.create(&preference(&target, 10, json!({"rebalance": true, "clusters": clusters}))).await;
    f.host.create(&federated(&target, &["*"])).await;
    let split = wait_for_split(&f, &wanted, "a=3 b=7", "Scheduled").await;
    assert_eq!(member_status(&split, "a")["message"], "2 as its minimum, 1 by weight 2");
    assert_eq!(member_status(&split, "b")["message"], "4 as its minimum, 3 by weight 3");

    let no_node = json!({
        "type": "PodScheduled", "status": "False", "reason": "Unschedulable", "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    set_pods(&f.b, &target, 7, json!({"conditions": [no_node]})).await;
    let split = f.host.wait_for(&wanted, |found| member_status(found, "b")["capacity"] == 0).await;
    assert_mentions(&member_status(&split, "b")["message"], "5 more waiting for room");
    wait_for_replicas(&f, &target, &[10, 5]).await;
    let placed = json!([{"type": "PodScheduled", "status": "True", "reason": ""}]);
    set_pods(&f.b, &target, 5, json!({"conditions": placed})).await;
    wait_for_replicas(&f, &target, &[3, 7]).await;

    let slow = f.b.relay.on(|request| request.resource == "pods").stall();
    slow.wait_for_hits(1).await;
    let other = workload("ReplicaSet", &namespace, "other");
    f.host.create(&preference(&other, 1, json!({"clusters": {"a": {"weight": 1}}}))).await;
    f.host.create(&federated(&other, &["*"])).await;
    wait_for_replicas(&f, &other, &[1, 0]).await;
    let silent = wait_for_split(&f, &wanted, "a=3 b=7", "RetrievalFailed").await;
    assert_mentions(&condition(&silent, "Ready")["message"], "in b: the server gave no answer");
}

#[tokio::test]
async fn a_split_that_kubefed_mirrored_is_taken_over_as_it_is_and_a_restart_writes_nothing() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let mut declared = federated(&target, &["b", "a"]);
    // Not what the weights would give, as after a failover; and no Pod is ready to vouch for it.
    declared["spec"]["overrides"] = json!([
        {"clusterName": "b", "clusterOverrides": [count(1)]}, {"clusterName": "a", "clusterOverrides": [count(5)]},
    ]);
    let declared = f.host.create(&declared).await;
    wait_for_replicas(&f, &target, &[5, 1]).await;
    f.manager.stop().await;
    let wanted = f.host.create(&preference(&target, 6, json!({}))).await;
    f.manager.start();
    wait_for_split(&f, &wanted, "a=5 b=1", "Scheduled").await;
    f.settle().await;
    assert_eq!([sent_replicas(&f, "a"), sent_replicas(&f, "b")], [[5], [1]]);
    assert_eq!(f.host.get(&declared).await.unwrap()["spec"], declared["spec"]);

    f.forget_requests();
    f.manager.restart().await;
    f.b.relay.wait_for_request(|request| request.resource == "pods").await;
    f.stays_quiet().await;
    assert!(f.writes().is_empty(), "{:?}", f.writes());

    // A preference that went while scheduling was off is not planned from when it is on again.
    let config = f.system_object("KubeFedConfig", "kubefed");
    let gate =
        |setting| json!({"spec": {"featureGates": [{"name": "SchedulerPreferences", "configuration": setting}]}});
    f.host.patch(&config, gate("Disabled")).await;
    f.manager.wait_for_log("the feature gate SchedulerPreferences is off").await;
    f.host.delete(&wanted).await;
    f.host.patch(&declared, json!({"spec": {"overrides": null}})).await;
    wait_for_replicas(&f, &target, &[2, 2]).await;
    let unlisted = f.host.relay.on(|request| request.resource == "replicaschedulingpreferences").stall();
    f.forget_requests();
    f.host.patch(&config, gate("Enabled")).await;
    f.b.relay.wait_for_request(|request| request.resource == "deployments" && request.is_watch()).await;
    f.members_stay_quiet().await;
    unlisted.lift();
    f.members_stay_quiet().await;
    assert_eq!(sent_replicas(&f, "a"), [0; 0]);
}

#[tokio::test]
async fn an_edit_counts_on_neither_a_namesake_nor_a_member_that_has_only_just_joined() {
    let f = two_members().config(json!({"controllerDuration": {"availableDelay": "1h"}})).start().await;
    let target = workload("Deployment", &f.federated_namespace(&["*"]).await, "web");
    let mut namesake = target.clone();
    namesake["metadata"]["labels"] = json!({MANAGED: "false"});
    f.b.create(&namesake).await;
    set_pods(&f.b, &target, 2, running()).await;
    let wanted = f.host.create(&preference(&target, 4, json!({}))).await;
    f.host.create(&federated(&target, &["*"])).await;
    wait_for_split(&f, &wanted, "a=2 b=2", "Scheduled").await;
    f.host.patch(&wanted, json!({"spec": {"clusters": {"a": {"weight": 3}, "b": {"weight": 1}}}})).await;
    wait_for_split(&f, &wanted, "a=3 b=1", "Scheduled").await;

    f.register(&f.c, f.c.relay.access()).await;
    f.wait_until_ready("c").await;
    f.host.patch(&wanted, json!({"spec": {"clusters": {"a": null, "b": null, "c": {"weight": 1}}}})).await;
    let waiting = wait_for_split(&f, &wanted, "a=3 b=1", "Pending").await;
    assert_mentions(&condition(&waiting, "Ready")["message"], "the edit needs c");
    wait_for_replicas(&f, &target, &[3]).await;
}
