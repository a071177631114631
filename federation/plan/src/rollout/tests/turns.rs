//! Case by case.

use super::*;
use crate::rollout::{history::previous_good, requests::address};

fn releasing(spec: Value, members: &[&str]) -> Fleet {
    let mut fleet = Fleet::new(spec, members);
    fleet.edit(false);
    fleet
}

#[test]
fn a_member_is_done_after_an_unbroken_soak_and_the_next_stage_waits_for_its_approval() {
    let stages = json!([{"name": "canary", "soak": "60s"}, {"name": "prod", "approval": true}]);
    let mut fleet = releasing(json!({"stages": stages, "progressDeadline": "40s"}), &["canary", "prod"]);
    assert_eq!(fleet.step(), Some(Timestamp::from_second(40).unwrap()));
    assert_eq!(fleet.see("canary", DeliveryState::Healthy), "Progressing: 2Soaking 1Waiting");
    fleet.wait(59);
    assert_eq!(fleet.see("canary", unhealthy()), "Progressing: 2Updating 1Waiting");
    fleet.see("canary", DeliveryState::Healthy);
    assert_eq!(fleet.wait(59), "Progressing: 2Soaking 1Waiting");
    assert_eq!(fleet.wait(1), "AwaitingApproval: 2Done 1Waiting");
    fleet.requests.promote = Some("canary".into());
    assert_eq!(fleet.wait(9999), "AwaitingApproval: 2Done 1Waiting");
    fleet.requests.promote = Some("prod".into());
    assert_eq!(fleet.wait(0), "Progressing: 2Done 2Updating");
    assert_eq!(fleet.see("prod", DeliveryState::Healthy), "Complete: 2Done 2Done");
}

#[test]
fn unavailable_members_go_first_and_count_against_the_limit() {
    let well = || DeliveryState::Healthy;
    for (limit, states, expected) in [
        (json!(2), [well(), well(), well(), well()], "2Updating 2Updating 1Waiting 1Waiting"),
        (json!("49%"), [well(), well(), well(), well()], "2Updating 1Waiting 1Waiting 1Waiting"),
        (json!("1%"), [well(), well(), well(), failed()], "1Waiting 1Waiting 1Waiting 2Updating"),
        (json!(2), [well(), unhealthy(), unhealthy(), unhealthy()], "1Waiting 2Updating 2Updating 1Waiting"),
        (json!(2), [well(), well(), unreachable(), well()], "2Updating 1Waiting 1Unreachable 1Waiting"),
        (json!(1), [well(), well(), unreachable(), well()], "1Waiting 1Waiting 1Unreachable 1Waiting"),
        (json!(1), [unhealthy(), well(), unreachable(), well()], "1Waiting 1Waiting 1Unreachable 1Waiting"),
        (json!(1), [failed(), well(), unreachable(), well()], "2Updating 1Waiting 1Unreachable 1Waiting"),
        (json!(1), [DeliveryState::Unknown, well(), well(), well()], "1Waiting 1Waiting 1Waiting 1Waiting"),
    ] {
        let stages = json!([{"name": "all", "maxConcurrent": limit}]);
        let mut fleet = releasing(json!({"stages": stages}), &["all1", "all2", "all3", "all4"]);
        fleet.states.values_mut().zip(states).for_each(|(seen, state)| *seen = state);
        assert_eq!(fleet.wait(0), format!("Progressing: {expected}"), "{limit}");
    }
}

#[test]
fn after_a_new_edit_those_that_were_updating_go_first() {
    let mut fleet = releasing(json!({"stages": [{"name": "all", "maxConcurrent": 1}]}), &["all1", "all2", "all3"]);
    assert_eq!(fleet.see("all3", unhealthy()), "Progressing: 1Waiting 1Waiting 2Updating");
    fleet.edit(false);
    fleet.states.insert("all2".into(), unhealthy());
    assert_eq!(fleet.see("all3", unhealthy()), "Progressing: 1Waiting 1Waiting 3Updating");
}

#[test]
fn a_canary_that_is_away_proves_nothing_but_a_last_stage_may_catch_up_later() {
    let mut fleet = releasing(json!({"stages": [{"name": "canary"}]}), &["canary", "rest"]);
    assert_eq!(fleet.see("canary", unreachable()), "Progressing: 1Unreachable 1Waiting");
    assert_eq!(fleet.wait(9999), "Progressing: 1Unreachable 1Waiting");
    fleet.states.insert("rest".into(), unreachable());
    fleet.see("canary", DeliveryState::Healthy);
    assert_eq!(fleet.see("canary", DeliveryState::Healthy), "Complete: 2Done 1Unreachable");
    assert_eq!(fleet.status.message, "revision 2 is released; unreachable: rest");
    assert_eq!(fleet.see("rest", DeliveryState::Healthy), "Progressing: 2Done 2Updating");
    assert_eq!(fleet.see("rest", failed()), "Failed: 2Done 2Failed");
    assert_eq!(fleet.see("rest", DeliveryState::Healthy), "Complete: 2Done 2Done");
}

#[test]
fn each_kind_of_failure_pauses_or_returns() {
    for (on_failure, state, seconds, expected) in [
        ("Pause", DeliveryState::Refused("denied".into()), 0, "Failed: 2Done 2Failed 1Waiting"),
        ("Pause", failed(), 0, "Failed: 2Done 2Failed 1Waiting"),
        ("Pause", unhealthy(), 599, "Progressing: 2Done 2Updating 1Waiting"),
        ("Pause", unhealthy(), 600, "Failed: 2Done 2Failed 1Waiting"),
        ("Rollback", unhealthy(), 600, "RollingBack: 1Updating 1Updating 1Done"),
        ("Pause", DeliveryState::Unknown, 600, "Failed: 2Done 2Failed 1Waiting"),
        ("Rollback", unreachable(), 9999, "Progressing: 2Done 2Unreachable 1Waiting"),
    ] {
        let spec = json!({"stages": [{"name": "canary"}, {"name": "prod"}], "onFailure": on_failure});
        let mut fleet = releasing(spec, &["canary", "prod", "rest"]);
        fleet.step();
        fleet.see("canary", DeliveryState::Healthy);
        fleet.states.insert("prod".into(), state);
        assert_eq!(fleet.wait(seconds), expected);
    }
}

#[test]
fn a_canary_that_fails_after_its_soak_still_stops_the_rollout() {
    let spec = json!({"stages": [{"name": "canary"}, {"name": "prod", "approval": true}], "onFailure": "Rollback"});
    let mut fleet = releasing(spec, &["canary", "prod"]);
    fleet.step();
    fleet.see("canary", DeliveryState::Healthy);
    fleet.requests.promote = Some("prod".into());
    assert_eq!(fleet.see("canary", failed()), "RollingBack: 1Updating 1Done");
    assert_eq!(fleet.see("canary", DeliveryState::Healthy), "RolledBack: 1Done 1Done");
}

#[test]
fn a_canary_that_lapses_after_its_soak_holds_the_next_stage_until_it_recovers_or_is_late() {
    for (recovery, expected) in
        [(DeliveryState::Healthy, "Progressing: 2Done 2Updating"), (unhealthy(), "Failed: 2Failed 1Waiting")]
    {
        let stages = json!([{"name": "canary", "soak": "1h"}, {"name": "prod", "approval": true}]);
        let mut fleet = releasing(json!({"stages": stages}), &["canary", "prod"]);
        fleet.step();
        fleet.see("canary", DeliveryState::Healthy);
        fleet.wait(3600);
        fleet.requests.promote = Some("prod".into());
        fleet.see("canary", unhealthy());
        assert_eq!(fleet.wait(599), "Progressing: 2Done 1Waiting");
        fleet.states.insert("canary".into(), recovery);
        assert_eq!(fleet.wait(1), expected);
    }
}

#[test]
fn nothing_is_concluded_from_an_incomplete_view() {
    let mut fleet = releasing(json!({}), &["rest"]);
    fleet.step();
    fleet.listening_since += SignedDuration::from_secs(9000);
    assert_eq!(fleet.wait(9599), "Progressing: 2Updating", "a new leader has heard nothing");
    fleet.blocked = Some("an object is unusable");
    assert_eq!(fleet.see("rest", DeliveryState::Healthy), "Progressing: 2Updating");
}

#[test]
fn a_member_that_is_away_at_a_failure_does_not_come_back_to_the_failed_revision() {
    let mut fleet = releasing(json!({}), &["rest1", "rest2"]);
    fleet.step();
    fleet.see("rest2", unreachable());
    assert_eq!(fleet.see("rest1", failed()), "Failed: 2Failed 1Unreachable");
    fleet.edit(true);
    fleet.see("rest1", DeliveryState::Healthy);
    assert_eq!(fleet.picture(), "Complete: 3Done 3Unreachable", "a revert names whom it has not seen");
}

#[test]
fn a_member_that_is_new_to_a_settled_fleet_is_done_only_once_it_is_healthy() {
    let mut fleet = Fleet::new(json!({}), &["rest1"]);
    assert_eq!(fleet.see("rest2", DeliveryState::Refused("denied".into())), "Failed: 1Done 1Failed");
}

#[test]
fn a_joiner_gets_the_revision_of_its_stage_unless_that_has_failed() {
    let mut fleet = releasing(json!({"stages": [{"name": "canary"}]}), &["canary1"]);
    fleet.step();
    fleet.see("rest", DeliveryState::Healthy);
    assert_eq!(fleet.see("canary2", DeliveryState::Unknown), "Progressing: 2Updating 2Updating 1Waiting");
    fleet.see("canary1", failed());
    assert_eq!(fleet.see("canary3", DeliveryState::Healthy), "Failed: 2Failed 2Updating 1Waiting 1Waiting");
}

#[test]
fn each_undo_goes_one_good_revision_further_back_at_the_stage_s_pace() {
    let stages = json!([{"name": "all", "maxConcurrent": 1, "soak": "30s", "approval": true}]);
    let mut fleet = releasing(json!({"stages": stages}), &["all1", "all2"]);
    fleet.heal();
    fleet.edit(false);
    fleet.heal();
    for (from, to) in [(3, 2), (2, 1)] {
        fleet.requests = Requests { undo: previous_good(&fleet.status), ..Requests::default() };
        fleet.step();
        assert_eq!(fleet.wait(0), format!("RollingBack: {to}Updating {from}Waiting"));
        fleet.see("all1", DeliveryState::Healthy);
        assert_eq!(fleet.see("all2", DeliveryState::Healthy), format!("RolledBack: {to}Done {to}Done"));
    }
    assert_eq!(previous_good(&fleet.status), None);
    fleet.edit(true);
    assert_eq!(previous_good(&fleet.status), None, "revision 4 is revision 1 again");
}

#[test]
fn a_request_counts_for_one_run_of_one_policy() {
    let annotations = [("kubefed.io/undo".into(), address("uid", 1, 4))].into();
    let undo = |uid, run| Requests::read(&annotations, uid, run).undo;
    assert_eq!([undo("uid", 1), undo("uid", 2), undo("uid", 11), undo("other", 1)], [Some(4), None, None, None]);
}

#[test]
fn an_unusable_spec_is_refused_with_its_field() {
    for (stages, field) in [
        (json!([{"name": "a"}, {"name": "a"}]), "spec.stages[1].name"),
        (json!([{"name": "rest"}]), "spec.stages[0].name"),
        (json!([{"name": "no label"}]), "spec.stages[0].clusterSelector"),
        (json!([{"name": "a", "maxConcurrent": 0}]), "spec.stages[0].maxConcurrent"),
        (json!([{"name": "a", "maxConcurrent": "101%"}]), "spec.stages[0].maxConcurrent"),
    ] {
        assert!(rules(json!({"stages": stages})).unwrap_err().to_string().starts_with(field), "{stages}");
    }
}
