//! What holds whatever happens, in whatever order.

use federation_crds::rollout::MemberState;
use proptest::{collection::vec, prelude::*, sample::select};

use super::*;
use crate::{
    rollout::run::{is_in_flight, is_known_good},
    testing::seeded,
};

const MEMBERS: [&str; 7] = ["canary1", "canary2", "prod1", "prod2", "prod3", "prod4", "rest"];
const PROD_LIMIT: usize = 2;

#[derive(Clone, Debug)]
enum Event {
    Edit { is_proven: bool },
    See(&'static str, DeliveryState),
    Leave(&'static str),
    Wait(i64),
    Recover,
    Promote(&'static str),
    Pause(bool),
    Undo(i64),
    Retry,
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let states = select(vec![DeliveryState::Healthy, DeliveryState::Unknown, unhealthy(), failed(), unreachable()]);
    let event = prop_oneof![
        2 => proptest::bool::weighted(0.2).prop_map(|is_proven| Event::Edit { is_proven }),
        5 => (select(&MEMBERS[..]), states).prop_map(|(member, state)| Event::See(member, state)),
        1 => select(&MEMBERS[..]).prop_map(Event::Leave),
        5 => (0..40_i64).prop_map(Event::Wait),
        12 => Just(Event::Recover),
        5 => Just(Event::Promote("prod")),
        1 => Just(Event::Promote("canary")),
        1 => proptest::bool::weighted(0.3).prop_map(Event::Pause),
        1 => (1..6_i64).prop_map(Event::Undo),
        1 => Just(Event::Retry),
    ];
    vec(event, 0..80)
}

fn happen(fleet: &mut Fleet, event: Event) {
    match event {
        Event::Edit { is_proven } => {
            fleet.edit(is_proven);
            fleet.requests.promote = None;
        }
        Event::See(member, state) => drop(fleet.states.insert(member.into(), state)),
        Event::Leave(member) => drop(fleet.states.remove(member)),
        Event::Wait(seconds) => fleet.now += SignedDuration::from_secs(seconds),
        Event::Recover => fleet.states.values_mut().for_each(|state| *state = DeliveryState::Healthy),
        Event::Promote(stage) => fleet.requests.promote = Some(stage.into()),
        Event::Pause(paused) => fleet.requests.paused = paused,
        Event::Undo(revision) => fleet.requests.undo = Some(revision),
        Event::Retry => fleet.requests.retry = true,
    }
}

/// Checks one pass against the state before it.
fn check_step(fleet: &mut Fleet) {
    let (before, states, requests) = (fleet.status.clone(), fleet.states.clone(), fleet.requests.clone());
    fleet.step();
    let after = &fleet.status;
    let is_stored = |number: i64| after.revisions.iter().any(|record| record.number == number);
    assert!(after.clusters.iter().all(|member| is_stored(member.revision)) && is_stored(after.stable_revision));

    let was =
        |member: &MemberProgress| before.clusters.iter().find(|old| old.name == member.name).map(|it| it.revision);
    let is_on_trial = |member: &&MemberProgress| member.revision != after.stable_revision;
    for moved in
        after.clusters.iter().filter(|member| was(member).is_some_and(|old| old != member.revision)).filter(is_on_trial)
    {
        assert!(moved.revision == after.revision && after.open_stages.contains(&moved.stage));
        assert!(!requests.paused && after.failure.is_none());
        let is_down = |member: &&MemberProgress| is_in_flight(member) || states[&member.name] != DeliveryState::Healthy;
        let down = after.clusters.iter().filter(|member| member.stage == "prod").filter(is_down).count();
        assert!(moved.stage != "prod" || states[&moved.name] != DeliveryState::Healthy || down <= PROD_LIMIT);
    }
    if after.open_stages.contains(&"prod".into()) && !before.open_stages.contains(&"prod".into()) {
        let canaries: Vec<_> = after.clusters.iter().filter(|it| it.stage == "canary").map(|it| it.state).collect();
        assert!(canaries.iter().all(|state| matches!(state, MemberState::Done | MemberState::Unreachable)));
        let has_followers = after.clusters.len() > canaries.len();
        assert!(canaries.is_empty() || !has_followers || canaries.contains(&MemberState::Done));
        let had_passed = before.passed_stages.contains(&"canary".into()) || is_known_good(after);
        assert!(!canaries.is_empty() || !has_followers || had_passed, "an empty canary needs a promotion of its own");
        assert!(requests.promote.is_some() || is_known_good(after));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_member_goes_out_of_turn_and_a_healthy_fleet_ends_at_one_revision(events in events(), rolls_back: bool) {
        let stages = json!([{"name": "canary", "soak": "10s"}, {"name": "prod", "maxConcurrent": PROD_LIMIT, "approval": true}]);
        let on_failure = if rolls_back { "Rollback" } else { "Pause" };
        let spec = json!({"stages": stages, "progressDeadline": "60s", "onFailure": on_failure, "revisionHistoryLimit": 2});
        let mut fleet = Fleet::new(spec, &MEMBERS);
        for event in events {
            happen(&mut fleet, event);
            check_step(&mut fleet);
        }
        fleet.requests = Requests { retry: true, ..Requests::default() };
        fleet.heal();
        let rested = fleet.status.clone();
        prop_assert_eq!(rested.phase, Some(Phase::Complete), "{}", fleet.picture());
        prop_assert!(rested.clusters.iter().all(|member| member.revision == rested.latest_revision));
        prop_assert!(rested.revisions.len() <= 2);
        prop_assert_eq!((fleet.step(), &fleet.status), (None, &rested));
    }
}
