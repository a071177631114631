//! Slips in a preference, and its loss.

use federation_testkit::federated;

use super::{fixtures::*, *};

#[tokio::test]
async fn a_mistyped_name_or_a_deleted_preference_takes_no_replica_and_scaling_in_does() {
    let (f, namespace) = start().await;
    let (web, api) = (workload("Deployment", &namespace, "web"), workload("Deployment", &namespace, "api"));
    let weights = json!({"clusters": {"a": {"weight": 1}, "b": {"weight": 1}}, "mirror": false, "rebalance": true});
    let mut nowhere = federated(&api, &[]);
    nowhere["spec"].as_object_mut().unwrap().remove("placement");
    let declared = [f.host.create(&federated(&web, &["a", "b"])).await, f.host.create(&nowhere).await];
    let preferences = [&web, &api].map(|target| preference(target, 10, weights.clone()));
    for (target, preference) in [&web, &api].into_iter().zip(&preferences) {
        f.host.create(preference).await;
        wait_for_replicas(&f, target, &[5, 5]).await;
    }
    f.settle().await;
    f.forget_requests();

    let home = federated(&object("v1", "Namespace", "", &namespace), &["*"]);
    f.host.patch(&home, place_on(&["a", "bb"])).await;
    wait_for_split(&f, &preferences[0], "a=5 b=5", "UnknownName").await;
    // The slip is corrected after the scheduler has looked at its cache, and before its read of the host is answered.
    let reads = f.host.relay.on(|it| it.resource == "federatednamespaces" && !it.name.is_empty() && !it.is_write());
    let reads = reads.stall();
    reads.wait_for_hits(2).await;
    f.host.patch(&home, place_on(&["a", "b"])).await;
    reads.lift();
    f.host.wait_for(&home, is_propagated).await;
    f.host.wait_for(&preferences[0], |it| condition(it, "Ready")["status"] == "True").await;

    f.host.patch(&preferences[0], json!({"spec": {"clusters": {"b": null, "bb": {"weight": 1}}}})).await;
    let stalled = wait_for_split(&f, &preferences[0], "a=5 b=5", "UnknownName").await;
    assert_mentions(&condition(&stalled, "Ready")["message"], r#"did you mean \"b\"?"#);

    for ((preference, object), reason) in preferences.iter().zip(&declared).zip(["UpdateHeld", "RemovalHeld"]) {
        f.host.delete(preference).await;
        assert_mentions(wait_for_reason(&f, object, "b", reason).await, "gave the member its 5 replicas");
    }
    f.manager.restart().await;
    f.settle().await;
    assert_eq!([sent_replicas(&f, "a"), sent_replicas(&f, "b")], [[0; 0]; 2]);
    assert_no_deletes(&f);

    f.host.create(&preference(&web, 2, weights)).await;
    wait_for_replicas(&f, &web, &[1, 1]).await;
    assert_no_deletes(&f);
    f.cli(["approve", "--all"]).await.success();
    f.b.wait_until_gone(&api).await;
}
