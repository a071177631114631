//! Writes one member's entry in `status.clusters`.

use federation_crds::{
    federated::{ClusterStatus, Hold},
    marks::APPROVE_ANNOTATION,
};
use serde_json::Value;

use super::{
    entry::{Departure, Disposition, Entry, State},
    read::has_health,
    summary::Summary,
};
use crate::{
    common::{Cause, Causes, Digest, Reason, shorten},
    copy::{Observed, is_cut, unaccounted_copy},
    guard::{Action, edit_id},
    inventory::{has_reason, may_have_copy},
    kinds::Health,
    rollout::{has_succeeded, runs_after},
};

/// The size of `lastDrift`, with the longest name of a field manager that is kept.
const DRIFT_BYTES: usize = 256;

/// The previous status and the limits that one entry is written against.
pub(super) struct Context<'a> {
    pub old: Option<&'a ClusterStatus>,
    /// `old` is about the present generation.
    pub current: bool,
    pub was_stalled: bool,
    pub message_room: usize,
    pub collected_room: usize,
    pub summary: &'a Summary,
    /// Why a rollout keeps the member behind the declared spec.
    pub delay: Option<String>,
}

/// One entry as it is stored.
pub(super) struct Written {
    pub entry: ClusterStatus,
    /// The entry's problem lasts until a person acts.
    pub is_stalled: bool,
}

/// What an entry says of its copy.
#[derive(Default)]
struct Description {
    reason: Option<Reason>,
    health: Option<Health>,
    message: Option<String>,
    stalled: bool,
}

impl Description {
    fn of_health(health: Health, message: String) -> Self {
        Self { health: Some(health), message: Some(message), ..Self::default() }
    }

    fn of_reason(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason: Some(reason), message: Some(message.into()), ..Self::default() }
    }
}

impl Entry {
    /// Writes the entry.
    pub(super) fn write(
        &self,
        Context { old, current, was_stalled, message_room, collected_room, summary, delay }: Context<'_>,
    ) -> Written {
        let hold = self.hold(old.and_then(|old| old.hold.as_ref()), current, summary);
        let unplaced = match self.disposition {
            Disposition::Unknown => old.is_some_and(|old| old.unplaced),
            disposition => disposition == Disposition::Leaves(Departure::Unplaced),
        };
        let baseline =
            old.filter(|_| self.disposition == Disposition::Unknown).map_or(self.baseline, |old| old.baseline);
        let still_stands =
            |old: &&ClusterStatus| current && may_have_copy(old) && (&old.hold, old.unplaced) == (&hold, unplaced);
        if let Some(old) = old.filter(|_| self.state == State::Pending).filter(still_stands) {
            let mut entry = old.clone();
            entry.baseline = baseline;
            return Written { entry, is_stalled: was_stalled && old.status.is_some() };
        }
        let observed = self.observed.as_deref();
        let mut entry = ClusterStatus::default();
        (entry.name, entry.hold, entry.unplaced) = (self.member.to_string(), hold, unplaced);
        entry.baseline = baseline;
        entry.remote_status = observed.and_then(|observed| observed.status_within(collected_room));
        // Whatever else happens to the member, this is what keeps a Job from running again. A Job that stands in the
        // way of an unchanged template has come back from a backup, and is not the latest that has run.
        let is_in_the_way = match &self.state {
            State::Problem(problem) => problem.reason == Reason::UpdateFailed,
            state => *state == State::Pending,
        };
        let recorded = old.and_then(|old| old.created_digest.clone());
        let seen = observed.and_then(|observed| Some(observed.ran?.to_string()));
        entry.created_digest = if current && is_in_the_way { recorded.or(seen) } else { seen.or(recorded) };
        entry.runs = match old {
            _ if summary.release.is_some() => runs_after(old, observed, collected_room / 2),
            // Without a policy they matter only until an edit has run.
            Some(old) if old.created_digest == entry.created_digest && !old.runs.is_empty() => {
                runs_after(Some(old), observed, collected_room / 2)
            }
            _ => Vec::new(),
        };
        entry.inherited = old.is_some_and(|old| old.inherited) && self.state != State::InSync;
        let old_drift = old.and_then(|old| old.last_drift.as_ref());
        let drift = observed.and_then(|observed| observed.repair.as_ref()?.recorded(old_drift)).or(old_drift.cloned());
        // `lastDrift` is the first thing to be left out when room is short.
        entry.last_drift = drift.filter(|_| collected_room >= DRIFT_BYTES);
        if entry.last_drift.is_some() {
            entry.remote_status = observed.and_then(|observed| observed.status_within(collected_room - DRIFT_BYTES));
        }

        if self.state == State::Finished {
            entry.remote_status = entry.remote_status.take().or_else(|| old?.remote_status.clone());
        }

        let Description { reason, health, message, stalled } = self.describe(old, entry.remote_status.as_ref());
        // A problem with an earlier revision in the member does not stall this generation.
        let stalled = stalled && (delay.is_none() || entry.hold.is_some());
        let (reason, message) = match delay.filter(|_| reason.is_none()) {
            Some(delay) => {
                (Some(Reason::RolloutPending), Some(message.map_or(delay.clone(), |own| format!("{delay}; {own}"))))
            }
            None => (reason, message),
        };
        // A run's result must outlast an outage of the member, since the copy may not.
        let result = || {
            old.filter(|old| old.created_digest.is_some() && old.created_digest == entry.created_digest)?.health.clone()
        };
        entry.health = health.map(|health| health.as_str().into()).or_else(result);
        entry.status = reason.map(|reason| reason.as_str().into());
        let is_held = matches!(&self.state, State::Problem(problem) if !problem.held_for.is_empty());
        let own_hold = entry.hold.as_ref().filter(|hold| is_held && hold.id == summary.edit_id(Causes::of(hold)));
        let remedy = own_hold.map(|hold| format!(", or go ahead with the annotation {APPROVE_ANNOTATION}={}", hold.id));
        entry.message = message.map(|message: String| shorten(&(message + &remedy.unwrap_or_default()), message_room));
        Written { entry, is_stalled: stalled }
    }

    /// Puts the copy's state into words. `remote_status` is the collected status that the entry stores.
    fn describe(&self, old: Option<&ClusterStatus>, remote_status: Option<&Value>) -> Description {
        let observed = self.observed.as_deref();
        match &self.state {
            State::InSync => {
                let cut =
                    remote_status.filter(|status| is_cut(status)).map(|_| "remoteStatus is too large, and is cut");
                let message = observed.and_then(|observed| observed.message.as_deref()).or(cut).map(Into::into);
                Description { health: observed.and_then(|observed| observed.health), message, ..Description::default() }
            }
            State::Finished => describe_finished(observed, old),
            State::Ran { succeeded } => {
                let (health, words) = match succeeded {
                    true => (Health::Healthy, "it has run here before"),
                    false => (Health::Failed, "it was not seen to succeed when it ran here before"),
                };
                let message = format!("{words}, and is not run again; any copy stays until the template changes");
                Description::of_health(health, message)
            }
            State::Pending if self.wanted => {
                Description::of_reason(Reason::Pending, "waiting for the member to confirm the copy")
            }
            State::Pending => Description::of_reason(
                Reason::WaitingForRemoval,
                "waiting for the member to confirm that it holds no copy",
            ),
            State::Unaccounted => {
                let held = old.filter(|old| has_reason(old, Reason::RemovalHeld)).and_then(|old| old.message.clone());
                let message = held.unwrap_or_else(|| unaccounted_copy().message);
                Description { stalled: true, ..Description::of_reason(Reason::RemovalHeld, message) }
            }
            State::Problem(problem) => {
                Description { stalled: problem.stalled, ..Description::of_reason(problem.reason, &problem.message) }
            }
        }
    }

    /// The hold to store. A hold outlasts outages and its own approval, for as long as its action is asked for and not
    /// done.
    fn hold(&self, old: Option<&Hold>, current: bool, summary: &Summary) -> Option<Hold> {
        let is_removal = |hold: &Hold| Action::of(hold) == Some(Action::Remove);
        let old = old.filter(|old| match self.disposition {
            Disposition::Stays => {
                current
                    && !is_removal(old)
                    && !matches!(self.state, State::InSync | State::Finished | State::Ran { .. })
            }
            // The inventory reads from this hold that the copy is unaccounted.
            _ if self.state == State::Unaccounted => is_removal(old) && Causes::of(old).has(Cause::Unaccounted),
            Disposition::Leaves(_) => is_removal(old),
            Disposition::Unknown => true,
        });
        let problem = match &self.state {
            State::Problem(problem) if !problem.held_for.is_empty() => problem,
            _ => return old.cloned(),
        };
        let action = match (self.disposition, problem.reason) {
            (Disposition::Leaves(_), _) => Action::Remove,
            (_, Reason::UpdateHeld) => Action::Update,
            _ => Action::Replace,
        };
        let earlier = old.filter(|_| current).map(Causes::of).unwrap_or_default();
        // What was approved on the way to this hold has to stay approved with it.
        let causes = problem.held_for
            | if Causes::OF_THE_COPY.covers(problem.held_for) { earlier } else { earlier.among(Causes::OF_THE_COPY) };
        let mut hold = Hold::default();
        let is_own_edit = matches!(self.disposition, Disposition::Stays | Disposition::Leaves(Departure::Slip));
        hold.id = match old {
            _ if is_own_edit && Causes::OWN_EDIT.covers(causes) => summary.edit_id(causes),
            Some(old) if earlier.covers(causes) => old.id.clone(),
            _ => Digest::of(format!("{}/{}/{}", summary.uid, summary.version, self.member).as_bytes()).short(),
        };
        (hold.action, hold.causes) = (action.as_str().into(), causes.names());
        Some(hold)
    }
}

impl Summary {
    fn edit_id(&self, causes: Causes) -> String {
        edit_id(&self.uid, self.generation, causes)
    }
}

/// The health and message for a copy that has run and is gone.
fn describe_finished(observed: Option<&Observed>, old: Option<&ClusterStatus>) -> Description {
    let succeeded = match observed {
        Some(observed) => observed.health == Some(Health::Healthy),
        None => old.is_some_and(|old| has_succeeded(old).unwrap_or_else(|| has_health(old, Health::Healthy))),
    };
    match succeeded {
        true => Description::of_health(Health::Healthy, "it ran and has been cleaned up".into()),
        false => Description::of_health(
            Health::Failed,
            "it is gone and was not seen to succeed; change the template to run it again".into(),
        ),
    }
}
