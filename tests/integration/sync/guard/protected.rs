//! The annotation `kubefed.io/protect`.

use super::*;

#[tokio::test]
async fn a_protected_copy_is_neither_deleted_nor_replaced_nor_taken_along_unapproved() {
    let (f, namespace) = with_namespace(two_members().config(json!({"deletionGuard": {"enabled": false}}))).await;
    let mut target = settings(&namespace, "flags");
    target["immutable"] = true.into();
    let mut declared = federated(&target, &["a", "b"]);
    declared["metadata"]["annotations"] = json!({PROTECT: "True", "kubefed.io/on-immutable": "Recreate"});
    deliver(&f, &declared).await;
    let in_b = uid_in(&f.b, &target).await;

    f.host.patch(&declared, set_mode("second")).await;
    let held = wait_for_holds(&f, &["a Replace Protected 1", "b Replace Protected 1"]).await;
    assert_no_deletes(&f);
    f.cli(["approve", &held[0], "--keep"]).await.failure("still placed there");
    f.cli(["approve", &held[0]]).await.success();
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;

    f.host.patch(&federated_namespace(&namespace), place_on(&["a"])).await;
    let held = wait_for_holds(&f, &["b Remove Protected 1"]).await;
    let gate = federated_namespace(&namespace);
    f.host
        .wait_for(&gate, |it| it["status"].to_string().contains("until the copy of FederatedConfigMap flags is gone"))
        .await;
    f.cli(["approve", &held[0], "--keep"]).await.success();
    assert_eq!(wait_until_released(&f.b, &target).await, in_b);
    wait_for_holds(&f, &["b Remove KeptContents 1"]).await;
    f.cli(["approve", "--all", "--keep"]).await.success();
    wait_until_released(&f.b, &namespace_object(&namespace)).await;

    f.host.delete(&declared).await;
    wait_for_holds(&f, &["a Remove Protected 1"]).await;
    f.host.patch(&declared, annotate(PROTECT, None)).await;
    f.host.wait_until_gone(&declared).await;
    assert_eq!([uid_in(&f.a, &target).await, uid_in(&f.b, &target).await], [None, in_b]);
}

#[tokio::test]
async fn a_protected_namespace_keeps_its_contents_when_it_is_deleted_on_the_host() {
    let f = two_members().start().await;
    let namespace = f.federated_namespace(&["a"]).await;
    let gate = f.host.patch(&federated_namespace(&namespace), annotate(PROTECT, Some("true"))).await;
    let targets = [namespace_object(&namespace), settings(&namespace, "placed"), settings(&namespace, "local")];
    let declared = place(&f, &targets[1], &["a"]).await;
    f.a.create(&targets[2]).await;
    let before = uids(&f.a, &targets).await;

    f.host.delete(&targets[0]).await;
    let held = wait_for_holds(&f, &["a Remove Protected+InUse 1", "a Remove NamespaceProtected 1"]).await;
    assert_mentions(wait_for_reason(&f, &gate, "a", "RemovalHeld").await, PROTECT);
    assert_mentions(wait_for_reason(&f, &declared, "a", "RemovalHeld").await, "its FederatedNamespace is protected");

    // The protection outlasts the FederatedNamespace.
    f.cli(["approve", &held[0], "--keep"]).await.success();
    f.host.wait_until_gone(&gate).await;
    f.manager.restart().await;
    f.settle().await;
    wait_for_holds(&f, &["a Remove NamespaceProtected 1"]).await;
    assert_eq!(uids(&f.a, &targets).await, before);
    assert_no_deletes(&f);
}
