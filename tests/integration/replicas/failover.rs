//! What a split does when members cannot be reached.

use std::time::Duration;

use federation_testkit::{consistently, federated, member_status};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixtures::*;
use super::*;

#[tokio::test]
async fn losing_all_members_moves_nothing_and_losing_one_adds_before_it_removes() {
    let f = two_members()
        .config(json!({"controllerDuration": {"availableDelay": "1s", "unavailableDelay": "3s"}}))
        .start()
        .await;
    let target = workload("Deployment", &f.federated_namespace(&["*"]).await, "web");
    let wanted = f.host.create(&preference(&target, 6, json!({"rebalance": true}))).await;
    wait_for_split(&f, &wanted, "", "TargetNotFound").await;
    f.host.create(&federated(&target, &["a", "b"])).await;
    wait_for_replicas(&f, &target, &[3, 3]).await;
    tokio::join!(set_pods(&f.a, &target, 3, running()), set_pods(&f.b, &target, 3, running()));
    let uids = async || [uid_in(&f.a, &target).await, uid_in(&f.b, &target).await];
    let first_uids = uids().await;

    tokio::join!(lose_touch(&f, "a"), lose_touch(&f, "b"));
    let frozen = wait_for_split(&f, &wanted, "a=3 b=3", "FailoverFrozen").await;
    let status = async || f.host.get(&wanted).await.unwrap()["status"].clone();
    consistently(Duration::from_millis(3500), "the split is frozen", status, |now| *now == frozen["status"]).await;

    regain_touch(&f.a);
    let moving = wait_for_split(&f, &wanted, "a=6 b=3", "Moving").await;
    assert_eq!(member_status(&moving, "b")["state"], "FailedOver");
    set_pods(&f.a, &target, 6, running()).await;
    wait_for_split(&f, &wanted, "a=6 b=0", "Scheduled").await;

    // On its return the member is scaled down as ordered, so its next Pods are new ones.
    regain_touch(&f.b);
    wait_for_split(&f, &wanted, "a=6 b=3", "Moving").await;
    let is_regrown = |copy: &Value| copy["metadata"]["generation"] == 3 && copy["status"]["observedGeneration"] == 3;
    f.b.wait_for(&target, is_regrown).await;
    set_pods(&f.b, &target, 3, running()).await;
    wait_for_split(&f, &wanted, "a=3 b=3", "Scheduled").await;
    wait_for_replicas(&f, &target, &[3, 3]).await;
    // Pods turn ready one by one, and a gives way to each.
    let sent = sent_replicas(&f, "a");
    assert!(
        sent[..2] == [3, 6] && sent[1..].is_sorted_by(|more, fewer| more > fewer) && sent.ends_with(&[3]),
        "{sent:?}"
    );
    assert_eq!(uids().await, first_uids);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_host_that_loses_all_its_links_and_regains_them_moves_and_removes_nothing() {
    let (f, namespace) = start().await;
    let targets = [workload("Deployment", &namespace, "web"), settings(&namespace, "flags")];
    let wanted = f.host.create(&preference(&targets[0], 6, json!({"rebalance": true}))).await;
    wait_for_split(&f, &wanted, "", "TargetNotFound").await;
    let declared = [place(&f, &targets[0], &["a", "b"]).await, place(&f, &targets[1], &["a", "b"]).await];
    wait_for_split(&f, &wanted, "a=3 b=3", "Scheduled").await;
    let members = [&f.a, &f.b];
    let uids = async || join_all(members.iter().flat_map(|member| targets.iter().map(|it| uid_in(member, it)))).await;
    let before = uids().await;

    members.iter().for_each(|member| if f.is_pull() { member.wire.refuse() } else { member.relay.refuse() });
    wait_for_split(&f, &wanted, "a=3 b=3", "FailoverFrozen").await;

    members.into_iter().for_each(regain_touch);
    wait_for_split(&f, &wanted, "a=3 b=3", "Scheduled").await;
    join_all(declared.iter().map(|each| f.host.wait_for(each, is_propagated))).await;
    assert_eq!([sent_replicas(&f, "a"), sent_replicas(&f, "b")], [[3], [3]]);
    assert_eq!(uids().await, before);
}
