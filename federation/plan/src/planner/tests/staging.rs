//! Objects that have lost their RolloutPolicy. Every copy is taken to differ from a spec that is not released.

use super::*;
use crate::rollout::{MemberRevision, Release};

const ALL_HELD: &str = "lima Unreleased, oslo Unreleased";

impl Host {
    /// Gives it the status that a policy leaves, which has or has not given this generation to every member.
    fn staged(mut self, is_through: bool) -> Self {
        let mut release = Release::unplanned("shop");
        release.members =
            ["lima", "oslo"].map(|name| (name.into(), MemberRevision { revision: 1, is_behind: true })).into();
        let entry = |member: &Arc<str>| Entry {
            member: member.clone(),
            wanted: true,
            disposition: Disposition::Stays,
            state: State::InSync,
            observed: None,
            baseline: ClusterBaseline::default(),
        };
        let summary = Summary {
            generation: self.generation,
            entries: release.members.keys().map(entry).collect(),
            release: Some(release.into()),
            ..Summary::default()
        };
        self.status = compose(&self.status, &summary, "now").unwrap();
        self.status.conditions.last_mut().unwrap().status = if is_through { "True" } else { "False" }.into();
        self
    }

    fn buried(self, state: TombstoneState) -> Self {
        Self { tombstone: Some(state), ..self }
    }
}

fn host() -> Host {
    Host::with(env_in(&["prod"]))
}

fn edited(host: Host) -> Host {
    host.edit("template", json!({"data": {"mode": "second"}}))
}

#[test]
fn only_a_spec_that_was_not_through_is_held_and_it_stays_held_through_edits_and_joins() {
    edited(host().staged(true).expect("")).expect("");
    edited(host().staged(true)).expect(ALL_HELD);
    let held = edited(host().staged(false).expect(ALL_HELD)).expect(ALL_HELD);
    let held = held.relabel("rome", "prod").expect("lima Unreleased, oslo Unreleased, rome Unreleased");
    let free = held.answer(ApprovalAnswer::Proceed).expect("");
    assert!(free.status.conditions.iter().all(|condition| condition.type_ != "Released"));
    edited(free).expect("");
}

#[test]
fn a_placement_that_is_unusable_for_a_while_does_not_end_the_hold() {
    let broken = json!({"clusterSelector": {"matchExpressions": [{"key": "env", "operator": "Is"}]}});
    let frozen = host().staged(false).edit("placement", broken).synced().synced();
    frozen.edit("placement", env_in(&["prod"])).expect(ALL_HELD);
}

#[test]
fn a_deletion_is_held_only_if_its_policy_had_recorded_it_and_has_left_other_objects() {
    const GONE: &str = "lima deleted, oslo deleted";
    let deleted = |is_through| host().delete().staged(is_through);
    host().staged(false).delete().expect(GONE);
    deleted(false).expect(GONE);
    deleted(true).buried(TombstoneState::Staged).expect(GONE);
    deleted(false).buried(TombstoneState::Freed).expect(GONE);
    let held = deleted(false).buried(TombstoneState::Staged).expect(ALL_HELD);
    held.clone().answer(ApprovalAnswer::Keep).expect("lima released, oslo released");
    held.answer(ApprovalAnswer::Proceed).expect(GONE);
}
