//! The conditions of our own kinds, in the kstatus convention.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::text::shorten;

const MESSAGE_BYTES: usize = 1024;

/// How an object stands. Reasons appear in status, where scripts read them, so renaming one breaks users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadyCondition {
    pub reason: &'static str,
    pub message: String,
    /// The condition that is true.
    holds: &'static str,
}

/// The conditions of one object, for one write.
pub(crate) struct Conditions<'a> {
    pub all: &'a mut Vec<Condition>,
    pub generation: Option<i64>,
    pub now: &'a Time,
}

impl ReadyCondition {
    pub(crate) fn ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: "Ready" }
    }

    /// Not ready, and waiting may help.
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: "Reconciling" }
    }

    /// Not ready, and a person has to act.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), holds: "Stalled" }
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.holds == "Stalled"
    }
}

impl Conditions<'_> {
    pub fn state(&mut self, verdict: &ReadyCondition) {
        for name in ["Ready", "Reconciling", "Stalled"] {
            let holds = name == verdict.holds;
            self.set(name, (holds || name == "Ready").then_some((holds, verdict.reason, &verdict.message)));
        }
    }

    /// Gives a condition its truth, reason and message, or removes it.
    pub fn set(&mut self, name: &str, state: Option<(bool, &str, &str)>) {
        let previous = self.all.extract_if(.., |each| each.type_ == name).last();
        let Some((holds, reason, message)) = state else { return };
        let holds = if holds { "True" } else { "False" };
        self.all.push(Condition {
            type_: name.into(),
            status: holds.into(),
            reason: reason.into(),
            message: shorten(message, MESSAGE_BYTES),
            observed_generation: self.generation,
            last_transition_time: previous
                .filter(|old| old.status == holds)
                .map_or(self.now.clone(), |old| old.last_transition_time),
        });
        self.all.sort_by(|one, other| one.type_.cmp(&other.type_));
    }
}
