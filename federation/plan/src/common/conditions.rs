//! The conditions of our own kinds, in the kstatus convention.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::text::shorten;

const MESSAGE_BYTES: usize = 1024;

/// Whether an object of our own kinds is ready, reconciling or stalled, and why. Scripts read the reason from status,
/// so renaming one breaks users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReadyCondition {
    pub reason: &'static str,
    pub message: String,
    /// The type of the condition that is true.
    true_type: &'static str,
}

/// The conditions of one object, for one write.
pub(crate) struct Conditions<'a> {
    pub all: &'a mut Vec<Condition>,
    pub generation: Option<i64>,
    pub now: &'a Time,
}

struct State<'a> {
    is_true: bool,
    reason: &'a str,
    message: &'a str,
}

impl ReadyCondition {
    pub(crate) fn ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), true_type: "Ready" }
    }

    /// Not ready, and waiting may help.
    pub fn waiting(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), true_type: "Reconciling" }
    }

    /// Not ready, and a person has to act.
    pub fn stalled(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), true_type: "Stalled" }
    }

    pub(crate) fn is_stalled(&self) -> bool {
        self.true_type == "Stalled"
    }
}

impl Conditions<'_> {
    /// Sets `Ready`, `Reconciling` and `Stalled` together.
    pub fn set_ready(&mut self, ready: &ReadyCondition) {
        for name in ["Ready", "Reconciling", "Stalled"] {
            let is_true = name == ready.true_type;
            let state = State { is_true, reason: ready.reason, message: &ready.message };
            self.set(name, (is_true || name == "Ready").then_some(state));
        }
    }

    /// Sets a condition that is there only while it is true, which is while there is a `message`.
    pub fn set_abnormal(&mut self, name: &str, reason: &str, message: Option<&str>) {
        self.set(name, message.map(|message| State { is_true: true, reason, message }));
    }

    /// Sets the condition of this type, or removes it.
    fn set(&mut self, name: &str, state: Option<State<'_>>) {
        let previous = self.all.extract_if(.., |each| each.type_ == name).last();
        let Some(State { is_true, reason, message }) = state else { return };
        let status = if is_true { "True" } else { "False" };
        self.all.push(Condition {
            type_: name.into(),
            status: status.into(),
            reason: reason.into(),
            message: shorten(message, MESSAGE_BYTES),
            observed_generation: self.generation,
            last_transition_time: previous
                .filter(|old| old.status == status)
                .map_or(self.now.clone(), |old| old.last_transition_time),
        });
        self.all.sort_by(|one, other| one.type_.cmp(&other.type_));
    }
}
