//! Namespaces and CRDs, which take others along.

use federation_testkit::unique;

use super::*;

#[tokio::test]
async fn a_namespace_stays_while_it_holds_claims_or_the_members_own_workloads() {
    let (f, namespace) = start().await;
    place(&f, &workload("Deployment", &namespace, "placed"), &["*"]).await;
    let mut claim = object("v1", "PersistentVolumeClaim", &namespace, "data");
    claim["spec"] = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    f.a.create(&claim).await;
    let own = f.b.create(&workload("Deployment", &namespace, "own")).await;

    let unlistable =
        f.a.relay.on(|request| request.resource == "persistentvolumeclaims").fail_with(500, "out of order");
    let gate = federated_namespace(&namespace);
    f.host.delete(&gate).await;
    assert_mentions(wait_for_reason(&f, &gate, "a", "DeletionFailed").await, "says what is in it");
    unlistable.lift();
    assert_mentions(wait_for_reason(&f, &gate, "a", "RemovalHeld").await, "it holds PersistentVolumeClaim data;");
    assert_mentions(wait_for_reason(&f, &gate, "b", "RemovalHeld").await, "it holds Deployment own;");

    let is_going = |copy: &Value| !copy["metadata"]["deletionTimestamp"].is_null();
    assert!(!is_going(&f.a.get(&namespace_object(&namespace)).await.unwrap()));
    f.b.delete(&own).await;
    f.manager.restart().await;
    wait_until_deleted(&f.b, &namespace_object(&namespace)).await;
    wait_for_holds(&f, &["a Remove InUse 1"]).await;
}

#[tokio::test]
async fn a_definition_with_instances_stays_until_its_removal_is_approved() {
    let (f, namespace) = start().await;
    f.cli(["enable", "customresourcedefinitions.apiextensions.k8s.io"]).await.success();
    let group = format!("{}.example.com", unique("guarded"));
    let target = definition(&group, "v1", "Widget");
    let declared = place(&f, &target, &["a", "b"]).await;
    f.a.wait_for(&format!("/apis/{group}/v1/widgets"), |_| true).await;
    let instance = f.a.create(&object(&format!("{group}/v1"), "Widget", &namespace, "local")).await;

    f.host.delete(&declared).await;
    f.b.wait_until_gone(&target).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "RemovalHeld").await, &format!("Widget {namespace}/local"));
    assert_eq!(f.a.get(&instance).await, Some(instance));

    let held = wait_for_holds(&f, &["a Remove InUse 1"]).await;
    f.cli(["approve", &held[0]]).await.success();
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.a.get(&target).await, None);
}

#[tokio::test]
async fn a_namespace_goes_last_and_only_with_approval_if_copies_in_it_were_to_stay() {
    let f = two_members().start().await;
    let namespace = f.federated_namespace(&["a"]).await;
    let mut targets = vec![settings(&namespace, "paused"), object("v1", "Secret", &namespace, "of-a-disabled-type")];
    let declared = join_all(targets.iter().map(|target| place(&f, target, &["a"]))).await;
    f.cli(["disable", "secrets"]).await.success();
    f.a.patch(&targets[0], annotate("kubefed.io/paused", Some("true"))).await;
    targets.push(namespace_object(&namespace));

    let gate = federated_namespace(&namespace);
    f.host.delete(&gate).await;
    wait_for_reason(&f, &declared[0], "a", "Paused").await;
    f.host
        .wait_for(&gate, |it| it["status"].to_string().contains("until the copy of FederatedConfigMap paused is gone"))
        .await;
    assert_no_deletes(&f);

    f.a.patch(&targets[0], annotate("kubefed.io/paused", None)).await;
    assert_mentions(wait_for_reason(&f, &gate, "a", "RemovalHeld").await, "were to stay: Secret of-a-disabled-type;");
    let held = wait_for_holds(&f, &["a Remove KeptContents 1"]).await;
    f.cli(["approve", &held[0]]).await.success();
    wait_until_all_gone(&f.a, &targets).await;
}

#[tokio::test]
async fn a_namespace_stays_around_an_orphaned_copy_that_has_no_content() {
    let (f, namespace) = start().await;
    let account = object("v1", "ServiceAccount", &namespace, "robot");
    let declared = place(&f, &account, &["a"]).await;
    f.host.patch(&declared, annotate("kubefed.io/orphan", Some("true"))).await;
    f.host.delete(&declared).await;
    wait_until_released(&f.a, &account).await;

    f.host.delete(&federated_namespace(&namespace)).await;
    wait_for_holds(&f, &["a Remove KeptContents 1"]).await;
}
