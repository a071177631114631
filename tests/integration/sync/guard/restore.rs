//! A host that has gone back in time.

use federation_testkit::{Setup, is_ready};

use super::*;

#[tokio::test]
async fn an_older_etcd_snapshot_takes_nothing_from_the_members_and_rolls_nothing_back_unapproved() {
    restore_under_a_running_manager(two_members()).await;
}

/// An older Lease tells of the restore too, but the watches may meet the restored host first.
#[tokio::test]
async fn a_restore_is_noticed_without_the_lease() {
    restore_under_a_running_manager(two_members().manager_flags(&["--leader-elect=false"])).await;
}

async fn restore_under_a_running_manager(setup: Setup) {
    let (f, namespace) = with_namespace(setup).await;
    set_env(&f, "a", Some("prod")).await;
    let targets = ["edited", "widened", "selected", "later"].map(|name| settings(&namespace, name));
    let edited = place(&f, &targets[0], &["a"]).await;
    let widened = place(&f, &targets[1], &["a"]).await;
    let selected = deliver_to_prod(&f, &targets[2..3]).await.remove(0);
    let snapshot = f.scratch().join("snapshot");
    f.host.plane.save_snapshot(&snapshot).unwrap();

    edit(&f, &edited, set_mode("second")).await;
    edit(&f, &widened, place_on(&["a", "b"])).await;
    set_env(&f, "b", Some("prod")).await;
    f.host.wait_for(&selected, |it| it["status"]["placedClusters"] == 2).await;
    place(&f, &targets[3], &["*"]).await;
    let copies = async || join_all(targets.iter().flat_map(|target| [f.a.get(target), f.b.get(target)])).await;
    let before = copies().await;

    // The manager runs on, and remembers what the host has forgotten.
    f.host.plane.restore_snapshot(&snapshot).await.unwrap();
    let expected = ["a Update NewerCopy 1", "b Remove Unaccounted 1", "b Remove NewerCopy+Unaccounted 1"];
    let held = wait_for_holds(&f, &expected).await;
    f.settle().await;
    assert_eq!(copies().await, before);
    assert_no_deletes(&f);

    f.cli(["approve", &held[0], &held[2]]).await.success();
    f.cli(["approve", &held[1], "--keep"]).await.success();
    f.a.wait_for(&targets[0], |copy| copy["data"]["mode"] == "first").await;
    f.b.wait_until_gone(&targets[1]).await;
    wait_until_released(&f.b, &targets[2]).await;
    wait_for_holds(&f, &[]).await;
    assert!(uids(&f.b, &targets[2..]).await.iter().all(Option::is_some));
}

/// As a backup tool stores it.
fn exported(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let metadata =
        json!({"name": metadata["name"], "namespace": metadata["namespace"], "finalizers": metadata["finalizers"]});
    json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": metadata, "spec": object["spec"]})
}

/// Takes objects off the host without the manager's knowing.
async fn lose(f: &Federation, objects: &[Value]) {
    f.manager.stop().await;
    for object in objects {
        f.host.patch(object, json!({"metadata": {"finalizers": null}})).await;
        f.host.delete(object).await;
    }
}

#[tokio::test]
async fn objects_that_come_back_with_new_uids_and_no_status_take_their_copies_back_unchanged() {
    let (f, namespace) = start().await;
    let targets = ["same", "edited", "widened"].map(|name| settings(&namespace, name));
    let mut backup = join_all(targets.iter().map(|target| place(&f, target, &["a"]))).await;
    backup.push(f.host.get(&federated_namespace(&namespace)).await.unwrap());
    edit(&f, &backup[1], set_mode("second")).await;
    edit(&f, &backup[2], place_on(&["a", "b"])).await;
    let before = [uids(&f.a, &targets).await, uids(&f.b, &targets).await];

    lose(&f, &backup).await;
    f.manager.start();
    f.manager.wait_for_log("has no federated object").await;
    // The FederatedNamespace comes last, so for a while the host says that no copy belongs anywhere.
    for object in &backup[..3] {
        f.host.create(&exported(object)).await;
        wait_for_reason(&f, object, "a", "RemovalHeld").await;
    }
    f.host.create(&exported(&backup[3])).await;
    let held = wait_for_holds(&f, &["a Update NewerCopy 1", "b Remove NewerCopy 1"]).await;
    f.host.wait_for(&backup[0], is_ready).await;
    assert_eq!([uids(&f.a, &targets).await, uids(&f.b, &targets).await], before);
    assert_eq!(f.a.get(&targets[1]).await.unwrap()["data"]["mode"], "second");

    f.cli(["approve", "--all", "--keep"]).await.success();
    assert_eq!(wait_until_released(&f.b, &targets[2]).await, before[1][2]);
    assert_eq!(wait_for_holds(&f, &["a Update NewerCopy 1"]).await, held[..1]);
    edit(&f, &backup[1], set_mode("second")).await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_new_installation_leaves_the_copies_alone_until_it_is_given_their_federation_id() {
    let (f, namespace) = start().await;
    let targets = [settings(&namespace, "flags"), namespace_object(&namespace)];
    let backup = [place(&f, &targets[0], &["a"]).await, f.host.get(&federated_namespace(&namespace)).await.unwrap()];
    let config = f.host.get(&f.system_object("KubeFedConfig", "kubefed")).await.unwrap();
    let copies = async || join_all(targets.iter().map(|target| f.a.get(target))).await;
    let (before, uids_before) = (copies().await, uids(&f.a, &targets).await);
    let install_anew = async |id: &str| {
        lose(&f, &[backup[0].clone(), backup[1].clone(), config.clone()]).await;
        f.cli(["install", "--no-workload", "--federation-id", id]).await.success();
        join_all(backup.iter().map(async |object| f.host.create(&exported(object)).await)).await;
        f.manager.start();
    };

    install_anew("stranger").await;
    wait_for_reason(&f, &backup[0], "a", "OwnedElsewhere").await;
    f.settle().await;
    assert_eq!(copies().await, before);

    install_anew(config["spec"]["federationID"].as_str().unwrap()).await;
    edit(&f, &f.host.wait_for(&backup[0], is_ready).await, set_mode("second")).await;
    assert_eq!(uids(&f.a, &targets).await, uids_before);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn copies_pass_to_another_federation_id_once_they_are_let_go() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    let before = uid_in(&f.a, &target).await;

    f.manager.stop().await;
    f.host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": {"federationID": "successor"}})).await;
    f.manager.start();
    wait_for_reason(&f, &declared, "a", "OwnedElsewhere").await;
    let unmark = [
        "annotate",
        "configmaps,namespaces",
        "--all-namespaces",
        "-l",
        "kubefed.io/managed=true",
        "kubefed.io/source-",
    ];
    f.kubectl(unmark.into_iter().chain(["--context", "a"])).await.success();
    let copy = f.a.wait_for(&target, |copy| copy["metadata"]["annotations"][SOURCE].is_string()).await;
    assert_mentions(&copy["metadata"]["annotations"][SOURCE], "successor/");
    assert_eq!(Some(uid(&copy)), before);
    assert_no_deletes(&f);
}
