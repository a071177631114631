//! The state that the page shows for a member, an object, a copy or a rollout.

use federation_crds::rollout::{MemberProgress, MemberState, Phase};
use federation_plan::status::{DisplayStatus, Level};
use serde::Serialize;

use crate::fleet::overview::{ObjectRow, RolloutRow};

/// The colour of a state, the gravest first. Only `Ok` is green.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Tone {
    Problem,
    Waiting,
    /// Nothing is known to be wrong, and nothing shows that it is well.
    Unknown,
    Ok,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct State {
    pub level: Tone,
    pub reason: String,
    pub message: String,
}

impl Tone {
    pub const ALL: [Self; 4] = [Self::Problem, Self::Waiting, Self::Unknown, Self::Ok];

    pub fn of(standing: &DisplayStatus) -> Self {
        match standing.level {
            Level::Problem => Self::Problem,
            Level::Waiting => Self::Waiting,
            Level::Ok if standing.is_not_judged() => Self::Unknown,
            Level::Ok => Self::Ok,
        }
    }

    /// An object is no better than its gravest copy.
    pub fn of_object(row: &ObjectRow) -> Self {
        row.clusters.iter().map(|copy| Self::of(&copy.standing)).fold(Self::of(&row.standing), Self::min)
    }

    pub fn of_progress(member: &MemberProgress) -> Self {
        match member.state {
            MemberState::Done => Self::Ok,
            MemberState::Failed | MemberState::Unreachable => Self::Problem,
            _ => Self::Waiting,
        }
    }
}

impl State {
    pub fn new(level: Tone, reason: &str, message: impl Into<String>) -> Self {
        Self { level, reason: reason.into(), message: message.into() }
    }

    pub fn of(standing: &DisplayStatus) -> Self {
        Self::new(Tone::of(standing), &standing.reason, &standing.message)
    }

    /// The phase `Complete` is green only if there are members, all of them are done, and all health could be read.
    pub fn of_rollout(RolloutRow { generation, status, .. }: &RolloutRow) -> Self {
        let Some(phase) = status.phase.filter(|_| status.observed_generation == Some(*generation)) else {
            return Self::new(Tone::Waiting, "NotObserved", "no manager has reported on this generation yet");
        };
        let ready = status.conditions.iter().find(|condition| condition.type_ == "Ready");
        let (level, reason) = match (phase, status.clusters.iter().map(Tone::of_progress).min()) {
            (Phase::Failed | Phase::RolledBack, _) => (Tone::Problem, None),
            (Phase::Complete, None) => (Tone::Unknown, Some(ready.map_or("NoMembers", |it| &it.reason))),
            (Phase::Complete, Some(Tone::Ok)) if !status.not_judged.is_empty() => (Tone::Unknown, Some("NotJudged")),
            (Phase::Complete, Some(Tone::Ok)) => match ready.filter(|it| it.reason != "Complete") {
                Some(qualified) => (Tone::Unknown, Some(&*qualified.reason)),
                None => (Tone::Ok, None),
            },
            (Phase::Complete, Some(_)) => (Tone::Waiting, Some("MembersBehind")),
            _ => (Tone::Waiting, None),
        };
        Self::new(level, reason.unwrap_or(&format!("{phase:?}")), &status.message)
    }
}

/// Whether an object's message quotes one member, as in `oslo (and 2 more): ...`. The page leaves such a message out,
/// since it would read as true of the others too, and shows each member's own.
pub(super) fn quotes_member(message: &str, member: &str) -> bool {
    let rest = message.strip_prefix("deletion waits for ").unwrap_or(message).strip_prefix(member);
    rest.is_some_and(|rest| rest.starts_with(": ") || rest.starts_with(" (and "))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rollout_is_green_only_when_every_member_has_its_present_generation() {
        for (observed, phase, ready, members, level, reason) in [
            (2, "Complete", "Complete", &["Done", "Done"][..], Tone::Ok, "Complete"),
            (1, "Complete", "Complete", &["Done"], Tone::Waiting, "NotObserved"),
            (2, "Complete", "Complete", &["Done", "Unreachable"], Tone::Waiting, "MembersBehind"),
            (2, "Complete", "Complete", &["Paused"], Tone::Waiting, "MembersBehind"),
            (2, "Complete", "NoObjects", &[], Tone::Unknown, "NoObjects"),
            (2, "Complete", "NoMembers", &["Done"], Tone::Unknown, "NoMembers"),
            (2, "Complete", "Complete", &["Done"], Tone::Unknown, "NotJudged"),
            (2, "RolledBack", "RolledBack", &["Done"], Tone::Problem, "RolledBack"),
            (2, "Progressing", "Progressing", &["Done"], Tone::Waiting, "Progressing"),
        ] {
            let member = |state| json!({"name": "a", "stage": "rest", "revision": 1, "state": state});
            let ready = json!({
                "type": "Ready", "status": "True", "reason": ready, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z",
            });
            let status = json!({
                "observedGeneration": observed, "phase": phase, "conditions": [ready],
                "notJudged": Vec::from_iter((reason == "NotJudged").then_some("Widget")),
                "clusters": members.iter().map(member).collect::<Vec<_>>(),
            });
            let row = RolloutRow {
                namespace: None,
                name: "shop".into(),
                stages: Vec::new(),
                generation: 2,
                status: serde_json::from_value(status.clone()).unwrap(),
            };
            let state = State::of_rollout(&row);
            assert_eq!((state.level, &*state.reason), (level, reason), "{status}");
        }
    }
}
