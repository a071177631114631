//! Stages that can prove nothing.

use super::*;
use crate::rollout::{coverage::PlacedObject, requests::promotion};

const CHANGED_CONFIG: PlacedObject =
    PlacedObject { is_changed: true, is_workload: false, is_idle: false, may_lag: false };
const CONFIG: PlacedObject = PlacedObject { is_changed: false, ..CHANGED_CONFIG };
const CHANGED_WEB: PlacedObject = PlacedObject { is_workload: true, ..CHANGED_CONFIG };
const WEB: PlacedObject = PlacedObject { is_changed: false, ..CHANGED_WEB };

fn idle(workload: PlacedObject) -> PlacedObject {
    PlacedObject { is_idle: true, ..workload }
}

fn holding(fleet: &mut Fleet, member: &str, objects: &[PlacedObject]) {
    let coverage = fleet.coverage.entry(member.into()).insert_entry(Coverage::default()).into_mut();
    objects.iter().for_each(|object| coverage.add(*object));
}

#[test]
fn a_canary_must_run_some_of_what_later_stages_get() {
    for (canary, set_idle, lack) in [
        (vec![CHANGED_CONFIG, WEB], vec![CHANGED_CONFIG, WEB], None),
        (vec![CHANGED_CONFIG], vec![CHANGED_CONFIG, CHANGED_CONFIG], None),
        (vec![CHANGED_CONFIG, idle(WEB)], vec![CHANGED_CONFIG, idle(WEB)], None),
        (vec![idle(CHANGED_WEB)], vec![CONFIG], None),
        (vec![CONFIG, WEB], vec![CHANGED_CONFIG, WEB], Some("no copy")),
        (vec![CONFIG, idle(CHANGED_WEB)], vec![CONFIG, CHANGED_WEB], Some("no replica")),
        (vec![CHANGED_CONFIG, idle(WEB)], vec![CHANGED_CONFIG, WEB], Some("no replica")),
        (vec![CHANGED_CONFIG], vec![CHANGED_CONFIG, WEB], Some("no replica")),
    ] {
        let mut fleet = Fleet::new(json!({"stages": [{"name": "canary"}]}), &["canary", "rest"]);
        holding(&mut fleet, "canary", &canary);
        holding(&mut fleet, "rest", &set_idle);
        fleet.edit(false);
        fleet.step();
        let expected = lack.map_or("Progressing: 2Done 2Updating", |_| "AwaitingApproval: 2Done 1Waiting");
        assert_eq!(fleet.see("canary", DeliveryState::Healthy), expected, "{canary:?} {set_idle:?}");
        assert!(fleet.status.message.contains(lack.unwrap_or("releasing")), "{}", fleet.status.message);
    }
}

#[test]
fn a_status_that_may_lag_is_given_time_to_turn_bad() {
    let mut fleet = Fleet::new(json!({"stages": [{"name": "canary"}]}), &["canary", "rest"]);
    holding(&mut fleet, "canary", &[PlacedObject { may_lag: true, ..CHANGED_CONFIG }]);
    holding(&mut fleet, "rest", &[CHANGED_CONFIG, PlacedObject { may_lag: true, ..CONFIG }]);
    fleet.edit(false);
    fleet.step();
    assert_eq!(fleet.see("canary", DeliveryState::Healthy), "Progressing: 2Soaking 1Waiting");
    assert_eq!(fleet.wait(5), "Progressing: 2Done 2Updating");
    assert_eq!(fleet.see("rest", DeliveryState::Healthy), "Complete: 2Done 2Done");
}

#[test]
fn an_empty_stage_waits_unless_it_is_optional_or_last() {
    for (stages, expected) in [
        (json!([{"name": "prdo"}]), "AwaitingApproval: 1Waiting"),
        (json!([{"name": "canary"}, {"name": "prod"}]), "AwaitingApproval: 1Waiting"),
        (json!([{"name": "canary", "optional": true}, {"name": "prod"}]), "Progressing: 2Updating"),
        (json!([{"name": "prod"}, {"name": "later"}]), "Progressing: 2Updating"),
    ] {
        let name = if stages[0]["name"] == "prdo" { "rest" } else { "prod" };
        let mut fleet = Fleet::new(json!({"stages": stages}), &[name]);
        fleet.edit(false);
        assert_eq!(fleet.wait(0), expected, "{stages}");
        let ends = if expected.starts_with("Progressing") { "Complete: 2Done" } else { expected };
        assert_eq!(fleet.see(name, DeliveryState::Healthy), ends, "{stages}");
    }
}

#[test]
fn the_wait_ends_with_a_member_or_with_a_promotion_that_lasts_for_one_revision() {
    let stages = json!([{"name": "canary"}, {"name": "prod", "approval": true}]);
    let mut fleet = Fleet::new(json!({"stages": stages}), &["prod"]);
    fleet.edit(false);
    fleet.step();
    for (stage, expected) in [("canary", "AwaitingApproval: 1Waiting"), ("prod", "Progressing: 2Updating")] {
        assert_eq!(fleet.status.stage.as_deref(), Some(stage));
        fleet.requests.promote = Some(promotion(&fleet.status, stage));
        assert_eq!(fleet.wait(0), expected);
    }
    fleet.see("prod", DeliveryState::Healthy);
    fleet.edit(false);
    assert_eq!(fleet.wait(0), "AwaitingApproval: 2Waiting");
    assert!(fleet.status.message.contains("no member has the label ring=canary"));
    fleet.see("canary", DeliveryState::Healthy);
    assert_eq!(fleet.status.stage.as_deref(), Some("prod"));
}

#[test]
fn leave_to_begin_a_stage_is_no_leave_to_pass_it_without_proof() {
    let mut fleet = Fleet::new(json!({"stages": [{"name": "canary", "approval": true}]}), &["canary", "rest"]);
    holding(&mut fleet, "canary", &[idle(CHANGED_WEB)]);
    fleet.edit(false);
    for expected in ["AwaitingApproval: 2Done 1Waiting", "Progressing: 2Done 2Updating"] {
        fleet.requests.promote = Some(promotion(&fleet.status, "canary"));
        fleet.step();
        assert_eq!(fleet.see("canary", DeliveryState::Healthy), expected);
    }
}

#[test]
fn a_revision_that_is_placed_nowhere_is_staged_once_it_is_placed() {
    let mut fleet = Fleet::new(json!({"stages": [{"name": "canary"}]}), &[]);
    fleet.edit(false);
    assert_eq!(fleet.wait(0), "Complete:");
    fleet.states.insert("rest".into(), DeliveryState::Healthy);
    assert_eq!(fleet.see("canary", DeliveryState::Healthy), "Progressing: 2Updating 1Waiting");
}
