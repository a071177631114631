//! Indirect causes that take few copies, but ones that matter.

use super::*;

#[tokio::test]
async fn a_mistyped_label_takes_no_claim_no_majority_and_no_namespace_with_the_members_own_objects() {
    let (f, namespace) = start().await;
    f.cli(["enable", "persistentvolumeclaims"]).await.success();
    set_env(&f, "a", Some("prod")).await;
    let mut targets = config_maps(&namespace, "flags", 8);
    targets.push(claim(&namespace, "data"));
    let declared = deliver_to_prod(&f, &targets).await;
    set_env(&f, "a", Some("prdo")).await;
    wait_for_holds(&f, &["a Remove MemberLabels 8", "a Remove InUse+MemberLabels 1"]).await;
    assert_no_deletes(&f);

    // Now the label takes only the claim and two Namespaces, of which one holds an object of the member's own.
    set_env(&f, "a", Some("prod")).await;
    wait_for_holds(&f, &[]).await;
    join_all(declared[..8].iter().map(|object| edit(&f, object, place_on(&["a"])))).await;
    let homes = [f.namespace().await, f.namespace().await].map(|name| namespace_object(&name));
    deliver_to_prod(&f, &homes).await;
    let own = f.a.create(&settings(homes[0]["metadata"]["name"].as_str().unwrap(), "own")).await;
    set_env(&f, "a", Some("prdo")).await;
    f.a.wait_for(&homes[1], |copy| !copy["metadata"]["deletionTimestamp"].is_null()).await;
    wait_for_holds(&f, &["a Remove InUse 1", "a Remove InUse 1"]).await;
    assert_mentions(f.cli(["holds"]).await.success(), "it holds ConfigMap own");
    assert_eq!(f.a.get(&own).await, Some(own));
    assert!(uids(&f.a, &targets).await.iter().all(Option::is_some));
}

#[tokio::test]
async fn a_protected_namespace_holds_its_claims_and_all_that_goes_with_it_but_lets_single_objects_go() {
    let (f, namespace) = start().await;
    f.cli(["enable", "persistentvolumeclaims"]).await.success();
    let home = federated_namespace(&namespace);
    edit(&f, &home, place_on(&["a"])).await;
    f.host.patch(&home, annotate(PROTECT, Some("true"))).await;
    let targets = [settings(&namespace, "pruned"), claim(&namespace, "data"), settings(&namespace, "app")];
    let declared = join_all(targets.iter().map(|target| place(&f, target, &["a"]))).await;

    join_all(declared[..2].iter().map(|object| f.host.delete(object))).await;
    f.a.wait_until_gone(&targets[0]).await;
    wait_for_holds(&f, &["a Remove NamespaceProtected 1"]).await;

    // As `kubectl delete -f` does it, where the file has the FederatedNamespace last.
    f.host.delete(&declared[2]).await;
    f.host.delete(&home).await;
    assert_mentions(wait_for_reason(&f, &declared[2], "a", "RemovalHeld").await, "FederatedNamespace is protected");
    assert!(uids(&f.a, &targets[1..]).await.iter().all(Option::is_some));
}

#[tokio::test]
async fn a_removal_that_is_taken_back_while_it_is_counted_deletes_nothing() {
    let (f, namespace) = start().await;
    let (home, target) = (federated_namespace(&namespace), settings(&namespace, "flags"));
    let declared = place(&f, &target, &["*"]).await;
    let before = uid_in(&f.b, &target).await;

    let counting = f.host.relay.on(|request| request.is_list() && request.resource == "federatedsecrets").stall();
    f.host.patch(&home, place_on(&["a"])).await;
    counting.wait_for_hits(1).await;
    f.host.patch(&home, place_on(&["a", "b"])).await;
    counting.lift();
    f.host.wait_for(&declared, is_propagated).await;
    f.settle().await;
    assert_eq!(uid_in(&f.b, &target).await, before);
    assert_no_deletes(&f);
}
