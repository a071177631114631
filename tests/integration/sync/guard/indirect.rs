//! Indirect causes that take few copies, but ones that matter.

use federation_testkit::unique;

use super::{
    super::forecasts::{approve, foretell},
    *,
};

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
    wait_until_deleted(&f.a, &homes[1]).await;
    wait_for_holds(&f, &["a Remove InUse 1", "a Remove InUse 1"]).await;
    assert_mentions(f.cli(["holds"]).await.success(), "it holds ConfigMap own");
    assert_eq!(f.a.get(&own).await, Some(own));
    assert!(uids(&f.a, &targets).await.iter().all(Option::is_some));
}

#[tokio::test]
async fn a_snapshot_and_whatever_owns_claims_in_the_member_are_volumes() {
    let (f, namespace) = start().await;
    f.cli(["enable", "statefulsets"]).await.success();
    set_env(&f, "a", Some("prod")).await;
    let (operator, storage) = (format!("{}.example.com", unique("operator")), "snapshot.storage.k8s.io");
    let declare_custom = async |group: &str, kind: &str| {
        let mut definition = definition(group, "v1", kind);
        definition["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved, for a test"});
        install(&f.a, &definition).await;
        let target = object(&format!("{group}/v1"), kind, &namespace, "orders");
        (ExtraType::enable(&f, group, kind).await.federated(&target, &[]), target)
    };
    let declare_set = |name: &str, when_deleted: &str| {
        let mut target = workload("StatefulSet", &namespace, name);
        target["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim("", "")["spec"]}]);
        let mut declared = federated(&target, &[]);
        let (path, value) = ("/spec/persistentVolumeClaimRetentionPolicy", json!({"whenDeleted": when_deleted}));
        declared["spec"]["overrides"] =
            json!([{"clusterName": "a", "clusterOverrides": [{"op": "add", "path": path, "value": value}]}]);
        (declared, target)
    };
    let (mut declared, targets): (Vec<_>, Vec<_>) = [
        declare_set("db", "Delete"),
        declare_custom(&operator, "Database").await,
        declare_custom(storage, "VolumeSnapshot").await,
        declare_set("kept", "Retain"),
    ]
    .into_iter()
    .unzip();
    for (declared, target) in declared.iter_mut().zip(&targets) {
        declared["spec"]["placement"] = selecting("prod");
        f.host.create(declared).await;
        f.a.wait_for(target, |_| true).await;
        f.host.wait_for(&*declared, |it| is_propagated(it) && it["status"]["placedClusters"] == 1).await;
    }
    f.a.wait_for(&claim(&namespace, "data-db-0"), |claim| claim["metadata"]["ownerReferences"][0].is_object()).await;
    f.a.wait_for(&claim(&namespace, "data-kept-0"), |_| true).await;
    // The operator's resource owns its claim through another object.
    let mut owner = f.a.get(&targets[1]).await.unwrap();
    for mut owned in [settings(&namespace, "shard"), claim(&namespace, "shard")] {
        let (version, kind, name) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]["name"]);
        owned["metadata"]["ownerReferences"] =
            json!([{"apiVersion": version, "kind": kind, "name": name, "uid": uid(&owner)}]);
        owner = f.a.create(&owned).await;
    }
    let losses =
        ["the data in PersistentVolumeClaim data-db-0", "the data in PersistentVolumeClaim shard", "it stores"];

    let preview = f.cli(["unjoin", "a", "--purge", "--dry-run"]).await.stderr;
    assert_mentions(&preview, &format!("StatefulSet {namespace}/kept will be deleted"));
    for loss in losses {
        assert_mentions(&preview, &format!("{loss}, but only the purge of the member would take it"));
    }

    set_env(&f, "a", Some("prdo")).await;
    f.a.wait_until_gone(&targets[3]).await;
    for (declared, loss) in declared.iter().zip(losses) {
        let message = wait_for_reason(&f, declared, "a", "RemovalHeld").await;
        assert_mentions(message, &format!("{loss}, but only the member's labels would take it"));
    }
    assert!(uids(&f.a, &targets[..3]).await.iter().all(Option::is_some));

    // In a protected namespace the owner's own removal is held too.
    set_env(&f, "a", Some("prod")).await;
    wait_for_holds(&f, &[]).await;
    declared[0]["spec"]["placement"] = json!({"clusters": []});
    assert_eq!(foretell(&f, &declared[0]).await, ["Remove a"]);
    f.host.patch(&federated_namespace(&namespace), annotate(PROTECT, Some("true"))).await;
    assert_eq!(foretell(&f, &declared[0]).await, ["Held a"]);
    f.host.delete(&declared[0]).await;
    wait_for_holds(&f, &["a Remove NamespaceProtected 1"]).await;
    approve(&f, "db").await;
    f.a.wait_until_gone(&targets[0]).await;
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
    assert_no_deletes_follow(&f).await;
    assert_eq!(uid_in(&f.b, &target).await, before);
}
