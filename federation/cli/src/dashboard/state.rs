//! The badge that the page shows for a member, an object, a copy or a rollout.

use federation_crds::rollout::{MemberProgress, MemberState, Phase};
use federation_plan::status::{DisplayStatus, Level};
use serde::Serialize;

use crate::fleet::{
    conditions,
    rows::{NOT_OBSERVED, ObjectRow, RolloutRow},
};

/// The colour of a badge, the gravest first. Only `Ok` is green.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) enum Indicator {
    Problem,
    Waiting,
    /// Nothing is known to be wrong, and nothing shows that it is well.
    Unknown,
    Ok,
}

/// A state in colour and words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(super) struct Badge {
    pub level: Indicator,
    pub reason: String,
    pub message: String,
}

impl Indicator {
    pub const ALL: [Self; 4] = [Self::Problem, Self::Waiting, Self::Unknown, Self::Ok];

    pub fn of(status: &DisplayStatus) -> Self {
        match status.level {
            Level::Problem => Self::Problem,
            Level::Waiting => Self::Waiting,
            Level::Ok if status.is_not_judged() => Self::Unknown,
            Level::Ok => Self::Ok,
        }
    }

    /// The gravest of the indicators of an object and of its copies.
    pub fn of_object(row: &ObjectRow) -> Self {
        row.clusters.iter().map(|copy| Self::of(&copy.status)).fold(Self::of(&row.status), Self::min)
    }

    pub fn of_progress(member: &MemberProgress) -> Self {
        match member.state {
            MemberState::Done => Self::Ok,
            MemberState::Failed | MemberState::Unreachable => Self::Problem,
            _ => Self::Waiting,
        }
    }
}

impl Badge {
    pub fn new(level: Indicator, reason: &str, message: impl Into<String>) -> Self {
        Self { level, reason: reason.into(), message: message.into() }
    }

    pub fn of(status: &DisplayStatus) -> Self {
        Self::new(Indicator::of(status), &status.reason, &status.message)
    }

    /// The badge of a rollout. The phase `Complete` is green only if there are members, all of them are done, and all
    /// health could be read.
    pub fn of_rollout(row: &RolloutRow) -> Self {
        let status = &row.status;
        let Some(phase) = status.phase.filter(|_| row.is_observed()) else {
            return Self::new(Indicator::Waiting, "NotObserved", NOT_OBSERVED);
        };
        let ready = conditions::find(&status.conditions, "Ready");
        let (level, reason) = match (phase, status.clusters.iter().map(Indicator::of_progress).min()) {
            (Phase::Failed | Phase::RolledBack, _) => (Indicator::Problem, None),
            (Phase::Complete, None) => (Indicator::Unknown, Some(ready.map_or("NoMembers", |it| &it.reason))),
            (Phase::Complete, Some(Indicator::Ok)) if !status.not_judged.is_empty() => {
                (Indicator::Unknown, Some("NotJudged"))
            }
            (Phase::Complete, Some(Indicator::Ok)) => match ready.filter(|it| it.reason != "Complete") {
                Some(qualified) => (Indicator::Unknown, Some(&*qualified.reason)),
                None => (Indicator::Ok, None),
            },
            (Phase::Complete, Some(_)) => (Indicator::Waiting, Some("MembersBehind")),
            _ => (Indicator::Waiting, None),
        };
        Self::new(level, reason.unwrap_or(&format!("{phase:?}")), &status.message)
    }
}

/// Whether an object's message only passes on that of its copy in `member`. The page leaves such a message out, since it
/// would read as true of the other members too, and shows each member's own.
///
/// The message of an object that is not judged adds that the copies are delivered, and so stays.
pub(super) fn repeats_copy(object: &DisplayStatus, member: &str, copy: &DisplayStatus) -> bool {
    // Both messages are cut to the same length, so the object's may lack the end of the copy's.
    let quotes = |(before, quoted): (&str, &str)| {
        let is_cut_from_copy = |start| copy.message.starts_with(start);
        before.contains(member) && (quoted == copy.message || quoted.strip_suffix("...").is_some_and(is_cut_from_copy))
    };
    !object.is_not_judged() && object.reason == copy.reason && object.message.split_once(": ").is_some_and(quotes)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_message_of_an_object_is_left_out_only_if_it_passes_on_that_of_a_copy() {
        let status = |reason, message| DisplayStatus::new(Level::Waiting, reason, Some(message));
        for (object, copy, expected) in [
            (status("UpdateFailed", "oslo (and 2 more): refused"), status("UpdateFailed", "refused"), true),
            (status("RemovalHeld", "deletion waits for oslo: in use"), status("RemovalHeld", "in use"), true),
            (status("UpdateFailed", "oslo: a: lo..."), status("UpdateFailed", "a: long cau..."), true),
            (status("Progressing", "oslo: "), status("Progressing", ""), true),
            (status("UpdateFailed", "lima: refused"), status("UpdateFailed", "refused"), false),
            (status("RolloutPending", "RolloutPolicy oslo is paused"), status("InSync", ""), false),
            (
                status("NotJudged", "delivered, but health is not judged in oslo: why"),
                status("NotJudged", "why"),
                false,
            ),
        ] {
            assert_eq!(repeats_copy(&object, "oslo", &copy), expected, "{object:?}");
        }
    }

    #[test]
    fn a_rollout_is_green_only_when_every_member_has_its_present_generation() {
        for (observed, phase, ready, members, level, reason) in [
            (2, "Complete", "Complete", &["Done", "Done"][..], Indicator::Ok, "Complete"),
            (1, "Complete", "Complete", &["Done"], Indicator::Waiting, "NotObserved"),
            (2, "Complete", "Complete", &["Done", "Unreachable"], Indicator::Waiting, "MembersBehind"),
            (2, "Complete", "Complete", &["Paused"], Indicator::Waiting, "MembersBehind"),
            (2, "Complete", "NoObjects", &[], Indicator::Unknown, "NoObjects"),
            (2, "Complete", "NoMembers", &["Done"], Indicator::Unknown, "NoMembers"),
            (2, "Complete", "Complete", &["Done"], Indicator::Unknown, "NotJudged"),
            (2, "RolledBack", "RolledBack", &["Done"], Indicator::Problem, "RolledBack"),
            (2, "Progressing", "Progressing", &["Done"], Indicator::Waiting, "Progressing"),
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
            let state = Badge::of_rollout(&row);
            assert_eq!((state.level, &*state.reason), (level, reason), "{status}");
        }
    }
}
