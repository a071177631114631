//! The protocol's rules, on virtual time.

mod fuzz;
mod random;
mod rig;
mod slow_link;

use std::time::Duration;

use federation_deliver::{Answer, Query, SyncStatus};
use federation_plan::source::ApplyOptions;
use federation_runtime::Priority::{High, Low};
use tokio::time::{Instant, sleep};

use self::rig::*;
use super::state::FORGET_AFTER;
use crate::{
    Pipe,
    wire::{self, DesiredState, ToAgent, ToManager},
};

/// Starts a member that has the copy `flags`, whose desired state is stored.
async fn start() -> (FakeMember, Leader, Process, Stream) {
    let (cluster, leader) = (FakeMember::default(), Leader::new());
    let process = Process::start(&cluster, &[]);
    let stream = Stream::between(&leader, &process);
    leader.place("flags", 1, High);
    settle().await;
    assert_eq!(leader.status("flags"), SyncStatus::InSync);
    process.save();
    (cluster, leader, process, stream)
}

/// The keys whose manifests went down, and those whose statuses came up.
fn crossed(stream: &Stream) -> [Vec<String>; 2] {
    let (down, up) = (stream.down.passed.lock(), stream.up.passed.lock());
    let manifests = down.iter().filter_map(|down| match &down.message {
        Some(ToAgent::Desired(wire::DesiredCopy { key, state: Some(DesiredState::Present(present)), .. })) => {
            present.json.as_ref().map(|_| key)
        }
        _ => None,
    });
    let statuses = up.iter().filter_map(|up| match &up.message {
        Some(ToManager::Status(status)) => Some(&status.key),
        _ => None,
    });
    [manifests.cloned().collect(), statuses.cloned().collect()]
}

#[tokio::test(start_paused = true)]
async fn only_differences_cross_at_a_reconnect_and_no_manifest_after_a_failover_or_a_restart() {
    let (cluster, leader, process, stream) = start().await;
    leader.place("same", 1, Low);
    settle().await;
    drop(stream);
    settle().await;
    leader.place("flags", 2, High);
    let stream = Stream::between(&leader, &process);
    settle().await;
    assert_eq!(crossed(&stream), [["shop/flags"], ["shop/flags"]]);

    let (stored, writes) = (process.save(), cluster.0.lock().writes);
    drop((stream, process));
    settle().await;
    let (leader, process) = (Leader::new(), Process::start(&cluster, &stored));
    leader.place("flags", 2, Low);
    leader.place("same", 1, Low);
    let stream = Stream::between(&leader, &process);
    settle().await;
    assert_eq!([leader.status("flags"), leader.status("same")], [SyncStatus::InSync, SyncStatus::InSync]);
    assert!(leader.sync.is_listed() && crossed(&stream)[0].is_empty());
    assert_eq!((cluster.0.lock().writes, process.client.unsaved().borrow().revision), (writes, 0));
}

#[tokio::test(start_paused = true)]
async fn a_removal_waits_for_the_save_and_its_permit_ends_with_the_stream() {
    let (cluster, leader, process, stream) = start().await;
    leader.remove("flags");
    leader.permit("flags");
    settle().await;
    assert!(process.client.unsaved().borrow().is_urgent);
    process.client.cannot_save("over quota".into());
    settle().await;
    assert!(matches!(leader.status("flags"), SyncStatus::Problem(problem) if problem.message.contains("over quota")));

    drop(stream);
    settle().await;
    assert!(process.save().is_empty());
    let _stream = Stream::between(&leader, &process);
    settle().await;
    assert_eq!((leader.status("flags"), cluster.has("flags")), (SyncStatus::AwaitingPermit, Some(digest(1))));
    leader.permit("flags");
    settle().await;
    assert_eq!((leader.status("flags"), cluster.has("flags")), (SyncStatus::Gone, None));
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_an_earlier_desired_state_does_not_count_for_an_equal_later_one() {
    let (_cluster, leader, _process, stream) = start().await;
    stream.up.flows.send_replace(false);
    leader.remove("other");
    settle().await;
    stream.down.flows.send_replace(false);
    leader.place("other", 1, High);
    settle().await;
    leader.remove("other");
    stream.up.flows.send_replace(true);
    settle().await;
    assert_eq!(crossed(&stream)[1].last().unwrap(), "shop/other");
    assert_eq!(leader.status("other"), SyncStatus::Pending);
}

#[tokio::test(start_paused = true)]
async fn what_a_leader_sent_is_refused_once_its_time_is_up_unless_it_still_leads() {
    for still_leads in [false, true] {
        let (cluster, leader) = (FakeMember::default(), Leader::new());
        leader.lease.open(Some(Instant::now() + Duration::from_secs(4)));
        let process = Process::start(&cluster, &[]);
        let mut stream = Stream::between(&leader, &process);
        settle().await;
        stream.down.flows.send_replace(false);
        leader.place("late", 1, High);
        if still_leads {
            leader.lease.open(None);
        }
        sleep(Duration::from_secs(5)).await;
        stream.down.flows.send_replace(true);
        settle().await;
        assert_eq!(crossed(&stream)[0], ["shop/late"]);
        if !still_leads {
            (&mut stream.at_agent).await.unwrap();
        }
        assert_eq!(cluster.has("late").is_some(), still_leads);
    }
}

#[tokio::test(start_paused = true)]
async fn a_closed_subscription_is_forgotten_but_not_that_of_a_leader_which_stops_or_gives_the_member_up() {
    type Prelude = fn(&mut Leader);
    let ends: [(Prelude, usize); 3] =
        [(|_| (), 0), (|leader| leader.lease.open(Some(Instant::now())), 1), (|leader| leader.delivery = None, 1)];
    for (before_closing, remembered) in ends {
        let (cluster, mut leader, process, _stream) = start().await;
        before_closing(&mut leader);
        leader.open = None;
        sleep(FORGET_AFTER * 2).await;
        let copies: usize = process.client.snapshot().types.iter().map(|each| each.copies.len()).sum();
        assert_eq!((copies, cluster.has("flags")), (remembered, Some(digest(1))));
    }
}

#[tokio::test(start_paused = true)]
async fn a_desired_state_that_a_new_leader_does_not_name_is_not_followed_and_removes_nothing() {
    let (cluster, leader, process, stream) = start().await;
    leader.place("kept", 1, High);
    settle().await;
    drop(stream);
    settle().await;
    cluster.delete_by_hand("flags");
    assert!(cluster.has("flags").is_some());

    let empty = Leader::new();
    let _stream = Stream::between(&empty, &process);
    settle().await;
    cluster.delete_by_hand("flags");
    sleep(FORGET_AFTER * 2).await;
    assert_eq!((cluster.has("flags"), cluster.has("kept")), (None, Some(digest(1))));
    assert!(process.save().is_empty() && empty.sync.has_copy(&key("kept")));
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_never_reads_or_reports_without_end_is_dropped() {
    for (floods, expected) in [(false, "has read nothing"), (true, "reports more than 64 MiB")] {
        let leader = Leader::new();
        (0..100).for_each(|number| leader.place(&number.to_string(), 1, High));
        let ((to_agent, _unread, _down), (to_leader, incoming, up)) = (direction(), direction());
        let served = leader.serve(Pipe { incoming, outgoing: to_agent });
        for number in 0.. {
            let observed = wire::Observed { message: Some("x".repeat(4000)), ..Default::default() };
            let (key, observed) = (format!("shop/stray-{number}"), Some(observed));
            let status = wire::CopyStatus { subscription: 2, key, has_copy: true, observed, ..Default::default() };
            let message = if floods { ToManager::Status(status) } else { ToManager::Ping(number) };
            if to_leader.send(message.into()).await.is_err() {
                break;
            }
            up.passed.lock().clear();
            sleep(Duration::from_secs((!floods).into())).await;
        }
        let cause = served.await.unwrap();
        assert!(cause.to_string().contains(expected), "{cause}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_desired_state_that_may_replace_a_copy_waits_until_the_one_before_it_is_no_longer_stored() {
    let (cluster, leader, process, _stream) = start().await;
    leader.place_with("flags", 2, ApplyOptions { recreate_if_immutable: true, ..ApplyOptions::default() }, High);
    settle().await;
    assert_eq!((cluster.has("flags"), leader.status("flags")), (Some(digest(1)), SyncStatus::Pending));
    process.save();
    settle().await;
    assert_eq!((cluster.has("flags"), leader.status("flags")), (Some(digest(2)), SyncStatus::InSync));
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_the_agent_cannot_search_is_not_empty() {
    let (_cluster, leader, _process, _stream) = start().await;
    let member = leader.delivery.as_ref().unwrap().member();
    let query = Query::OwnObjects { namespace: "shop".into(), federation: "us".into() };
    let Ok(Answer::Occupants(names)) = member.query(query, Duration::from_secs(1)).await else { panic!() };
    assert!(matches!(&names[..], [only] if only.starts_with("unknown objects")), "{names:?}");
}

#[tokio::test(start_paused = true)]
async fn claims_that_the_agent_cannot_look_for_are_unknown() {
    let (_cluster, leader, _process, _stream) = start().await;
    let member = leader.delivery.as_ref().unwrap().member();
    let key = federation_runtime::Key::new(Some("shop"), "db");
    let query = Query::DependentClaims { group: "apps".into(), kind: "StatefulSet".into(), key };
    let Ok(Answer::Occupants(names)) = member.query(query, Duration::from_secs(1)).await else { panic!() };
    assert!(matches!(&names[..], [only] if only.starts_with("unknown claims")), "{names:?}");
}
