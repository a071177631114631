use federation_crds::federated::{FederatedCondition, FederatedStatus};
use proptest::prelude::*;

use super::{
    compose::compose,
    entry::{Departure, Disposition, Entry, State},
    summary::Summary,
};
use crate::{
    common::{Cause, Causes, Digest, Problem, Reason},
    copy::Observed,
    kinds::Health,
    testing::seeded,
};

fn summary(generation: i64, states: Vec<State>) -> Summary {
    let entry = |(index, state)| Entry {
        member: format!("m{index:04}").into(),
        wanted: true,
        disposition: Disposition::Stays,
        state,
        observed: None,
        baseline: Default::default(),
    };
    Summary { generation, entries: states.into_iter().enumerate().map(entry).collect(), ..Summary::default() }
}

fn first(summary: &Summary) -> FederatedStatus {
    compose(&FederatedStatus::default(), summary, "t0").unwrap()
}

fn digest(status: &FederatedStatus) -> String {
    let word = |c: &FederatedCondition| format!("{}/{}", c.status, c.reason.as_deref().unwrap_or_default());
    status.conditions.iter().map(word).collect::<Vec<_>>().join(" ")
}

#[test]
fn conditions_sum_up_the_members() {
    let down = State::Problem(Problem::transient(Reason::ClusterNotReady, "down"));
    let taken = State::Problem(Problem::terminal(Reason::AlreadyExists, "taken"));
    for (states, expected, placed) in [
        (vec![], "True/ True/Propagated False/ False/", 0),
        (vec![State::InSync, State::InSync], "True/ True/Propagated False/ False/", 2),
        (vec![State::InSync, State::Pending], "False/CheckClusters False/Pending True/Pending False/", 1),
        (vec![State::Pending, down], "False/CheckClusters False/ClusterNotReady True/ClusterNotReady False/", 0),
        (vec![taken], "False/CheckClusters False/AlreadyExists False/ True/AlreadyExists", 0),
    ] {
        let status = first(&summary(1, states));
        assert_eq!((digest(&status).as_str(), status.placed_clusters), (expected, Some(placed)));
    }
}

fn observing(state: State, health: Health) -> Summary {
    let mut summary = summary(1, vec![state]);
    summary.entries[0].observed =
        Some(Observed { health: Some(health), ran: Some(Digest::of(b"job")), ..Observed::default() }.into());
    summary
}

#[test]
fn ready_needs_health_and_propagation_does_not() {
    for (health, expected) in [
        (Health::Healthy, "True/ True/Healthy False/ False/"),
        (Health::NotJudged, "True/ True/NotJudged False/ False/"),
        (Health::Progressing, "True/ False/Progressing True/Progressing False/"),
        (Health::Failed, "True/ False/Failed False/ True/Failed"),
    ] {
        assert_eq!(digest(&first(&observing(State::InSync, health))), expected);
    }
}

#[test]
fn the_record_of_a_run_outlasts_an_outage_and_an_edit() {
    for (last_seen, expected) in [(Health::Healthy, "Healthy"), (Health::Progressing, "Failed")] {
        let mut status = first(&observing(State::InSync, last_seen));
        let down = State::Problem(Problem::transient(Reason::ClusterNotReady, "down"));
        for (generation, state) in [(1, down), (2, State::Pending), (2, State::Finished)] {
            status = compose(&status, &summary(generation, vec![state]), "t1").unwrap();
        }
        assert_eq!(status.clusters[0].created_digest, Some(Digest::of(b"job").to_string()));
        assert_eq!(status.clusters[0].health.as_deref(), Some(expected));
    }
}

#[test]
fn success_at_an_old_generation_does_not_carry_over() {
    let status = compose(&first(&summary(1, vec![State::InSync])), &summary(2, vec![State::Pending]), "t1").unwrap();
    assert_eq!(status.clusters[0].status.as_deref(), Some("Pending"));
}

#[test]
fn a_propagated_edit_moves_the_update_time_only_and_keeps_other_conditions() {
    let mut previous = first(&summary(1, vec![State::InSync]));
    let mut audited = FederatedCondition::default();
    audited.type_ = "Audited".into();
    previous.conditions.insert(0, audited.clone());

    let status = compose(&previous, &summary(2, vec![State::InSync]), "t1").unwrap();
    let propagation = &status.conditions[0];
    assert_eq!(propagation.last_update_time.as_deref(), Some("t1"));
    assert_eq!(propagation.last_transition_time.as_deref(), Some("t0"));
    assert_eq!(status.conditions.last(), Some(&audited));
}

#[test]
fn a_thousand_long_errors_keep_every_member_and_a_small_status() {
    let error = State::Problem(Problem::transient(Reason::UpdateFailed, "é\u{1b}".repeat(5_000)));
    let status = first(&summary(1, vec![error; 1_000]));
    let json = serde_json::to_string(&status).unwrap();
    assert_eq!(status.clusters.len(), 1_000);
    assert!(json.len() < 150_000 && !json.contains("\\u001b"), "{} bytes", json.len());
}

fn states() -> impl Strategy<Value = State> {
    let reasons = prop::sample::select(vec![Reason::UpdateFailed, Reason::ClusterNotReady, Reason::AlreadyExists]);
    let problem = (reasons, ".{0,40}", any::<bool>());
    prop_oneof![
        Just(State::InSync),
        Just(State::Pending),
        problem.prop_map(|(reason, message, stalled)| State::Problem(Problem {
            stalled,
            ..Problem::transient(reason, message)
        })),
    ]
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn a_restart_rewrites_nothing_whichever_members_have_answered(
        members in prop::collection::vec((states(), any::<bool>()), 0..6),
    ) {
        let stored = first(&summary(3, members.iter().map(|(state, _)| state.clone()).collect()));
        let stored = serde_json::from_str(&serde_json::to_string(&stored).unwrap()).unwrap();
        let so_far = members.into_iter().map(|(state, answered)| if answered { state } else { State::Pending });
        prop_assert_eq!(compose(&stored, &summary(3, so_far.collect()), "later"), None);
    }
}

#[test]
fn a_hold_keeps_its_id_until_it_grows_or_its_action_is_no_longer_asked_for() {
    let held = |causes: &[Cause]| State::Problem(Problem::held(Reason::RemovalHeld, Causes::from_list(causes), ""));
    let down = State::Problem(Problem::transient(Reason::ClusterNotReady, "down"));
    let leaves = Disposition::Leaves(Departure::Other);
    let (mut status, mut ids) = (FederatedStatus::default(), Vec::new());
    for (version, (disposition, state, expected)) in [
        (leaves, held(&[Cause::MemberLabels]), "0 MemberLabels"),
        (leaves, down, "0 MemberLabels"),
        (Disposition::Unknown, State::Pending, "0 MemberLabels"),
        (leaves, held(&[Cause::MemberLabels, Cause::Protected]), "1 Protected+MemberLabels"),
        (leaves, held(&[Cause::Protected]), "1 Protected"),
        (leaves, held(&[Cause::NewerCopy]), "2 Protected+NewerCopy"),
        (Disposition::Stays, State::Pending, ""),
        (leaves, held(&[Cause::MemberLabels]), "3 MemberLabels"),
    ]
    .into_iter()
    .enumerate()
    {
        let mut summary = Summary { version: version.to_string(), ..summary(1, vec![state]) };
        summary.entries[0].disposition = disposition;
        status = compose(&status, &summary, "t0").unwrap_or(status);
        let seen = status.clusters[0].hold.as_ref().map(|hold| {
            ids.extend((!ids.contains(&hold.id)).then(|| hold.id.clone()));
            format!("{} {}", ids.iter().position(|id| *id == hold.id).unwrap(), hold.causes.join("+"))
        });
        assert_eq!(seen.unwrap_or_default(), expected, "step {version}");
    }
}
