//! Ordinary work, which must meet no hold: a guard that cries wolf gets switched off.

use federation_testkit::member_status;

use super::*;

/// Looks at every status that was written, so a hold counts however briefly it stood.
async fn assert_nothing_was_held(f: &Federation, namespace: &str) {
    wait_for_holds(f, &[]).await;
    let writes = f.host.relay.writes().into_iter().filter(|write| write.namespace == namespace);
    let held: Vec<_> =
        writes.filter(|write| write.json().to_string().contains("Held")).map(|write| write.json()).collect();
    assert_eq!(held, [Value::Null; 0]);
}

#[tokio::test]
async fn edits_and_prunes_that_say_what_they_mean_go_ahead() {
    let (f, namespace) = start_with_limit(2).await;
    join_all([set_env(&f, "a", Some("prod")), set_env(&f, "b", Some("stage"))]).await;
    let targets = config_maps(&namespace, "app", 12);
    let declared = join_all(targets.iter().map(|target| place(&f, target, &["*"]))).await;
    let with_retired = edit(&f, &declared[0], place_on(&["a", "b"])).await;
    f.host.patch(&with_retired, place_on(&["a", "b", "retired"])).await;
    wait_for_reason(&f, &with_retired, "retired", "UnknownCluster").await;
    let entry = |name| json!({"clusterName": name, "clusterOverrides": [{"path": "/data/mode", "value": "own"}]});
    edit(&f, &declared[1], json!({"spec": {"overrides": [entry("b"), entry("retired")]}})).await;

    f.host.patch(&with_retired, place_on(&["a", "retired"])).await;
    edit(&f, &declared[1], json!({"spec": {"overrides": [entry("retired")]}})).await;
    assert_eq!(f.b.get(&targets[1]).await.unwrap()["data"]["mode"], "first");
    edit(&f, &declared[1], place_on(&[])).await;
    join_all(declared[2..8].iter().map(|object| edit(&f, object, json!({"spec": {"placement": selecting("prod")}}))))
        .await;
    join_all(declared[8..].iter().map(|object| f.host.delete(object))).await;
    wait_until_all_gone(&f.b, &targets).await;
    assert!(uids(&f.a, &targets[2..8]).await.iter().all(Option::is_some));
    assert_nothing_was_held(&f, &namespace).await;
}

#[tokio::test]
async fn a_whole_application_is_deleted_with_its_namespace_and_its_claim() {
    let (f, namespace) = start_with_limit(2).await;
    f.cli(["enable", "persistentvolumeclaims"]).await.success();
    let mut targets = config_maps(&namespace, "app", 6);
    targets.extend([claim(&namespace, "data"), workload("Deployment", &namespace, "web")]);
    let declared = join_all(targets.iter().map(|target| place(&f, target, &["*"]))).await;

    // In the order of a file that begins with the Namespace.
    let slow_member = f.b.relay.on(|it| it.method == "DELETE" && it.resource == "persistentvolumeclaims").stall();
    for object in [namespace_object(&namespace), federated_namespace(&namespace)] {
        f.host.delete(&object).await;
    }
    join_all(declared.iter().map(|object| f.host.delete(object))).await;
    slow_member.wait_for_hits(1).await;
    let says_so = |found: &Value| member_status(found, "b")["message"].to_string().contains("stays until the copy of");
    f.host.wait_for(&federated_namespace(&namespace), says_so).await;
    slow_member.lift();
    for member in [&f.a, &f.b] {
        wait_until_all_gone(member, &targets).await;
        wait_until_deleted(member, &namespace_object(&namespace)).await;
    }
    assert_nothing_was_held(&f, &namespace).await;
}
