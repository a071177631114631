//! The next step for one object in one member.

mod holds;
mod order;

use federation_crds::marks::{MANAGED_LABEL, PAUSED_ANNOTATION, SOURCE_ANNOTATION};

pub(crate) use self::holds::some_of;
pub use self::{
    holds::{adoption_hold, checks_adoption, is_adoption, may_hold_volumes, stores_data, volume_hold},
    order::{History, Order, PausedOn, Replace, Terms},
};
use crate::{
    CopyRecord, Label, Manifest, Origin, Problem, Reason, SourceMark, gate::Removal, guard::Cause, ownership::Integrity,
};

/// What is known of the object in the member.
#[derive(Clone, Debug)]
pub enum Seen {
    Unknown,
    /// The watch does not show it. It may exist without our label, or the watch may lag.
    Unlisted,
    /// A direct read did not find it.
    Absent,
    Present(CopyRecord),
}

/// What holds for all objects of a type in a member.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub adopt: bool,
    /// An adoption may change the values of the member's object.
    pub overwrite: bool,
    /// These are the host's own Namespaces, which hold the federated objects: always adopted, never deleted.
    pub host_namespaces: bool,
    /// Even our label does not make an object ours: only our source annotation does.
    pub marked_only: bool,
}

impl Policy {
    pub fn owns(self, copy: &CopyRecord) -> bool {
        copy.is_ours() && !(self.marked_only && copy.origin == Origin::Unmarked)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The copy is as ordered.
    InSync,
    /// The copy runs once, has been created, and is gone.
    Spent,
    /// No copy of ours is there.
    Gone,
    /// Read the object.
    Look,
    Create,
    Update,
    Delete,
    /// Take our marks off.
    Release,
    AwaitPermit,
    /// Nothing can be done until the object in the member changes.
    Blocked(Problem),
}

pub fn next_step(order: &Order, seen: &Seen, policy: Policy) -> Step {
    let step = step_unless_paused(order, seen, policy);
    let copy_paused = matches!(seen, Seen::Present(copy) if copy.paused).then_some(PausedOn::Copy);
    let difference = match (order, &step) {
        (_, Step::InSync | Step::Spent | Step::Gone | Step::Look | Step::Blocked(_)) => return step,
        (Order::Hold { .. }, Step::Create) => "the copy is missing",
        (Order::Hold { .. }, _) => "the copy differs from what would be written",
        _ => "the copy is to be removed",
    };
    order.terms().paused.or(copy_paused).map_or(step, |paused| Step::Blocked(paused_problem(paused, difference)))
}

pub(crate) fn paused_problem(paused: PausedOn, difference: &str) -> Problem {
    let holder = match paused {
        PausedOn::Object => "the federated object",
        PausedOn::Cluster => "the KubeFedCluster",
        PausedOn::Copy => "the copy",
    };
    Problem::lasting(Reason::Paused, format!("{difference}, but {holder} has the annotation {PAUSED_ANNOTATION}"))
}

fn step_unless_paused(order: &Order, seen: &Seen, policy: Policy) -> Step {
    match (order, seen) {
        (Order::Hold { history: History::Ran, .. }, Seen::Unlisted | Seen::Absent) => Step::Spent,
        (Order::Hold { history: History::Ran, .. }, Seen::Present(copy)) if copy.terminating => Step::Spent,
        (Order::Hold { history: History::Nothing, .. }, Seen::Unlisted) | (Order::Hold { .. }, Seen::Absent) => {
            Step::Create
        }
        (_, Seen::Unknown | Seen::Unlisted) => Step::Look,
        (Order::Hold { manifest, source, replace, terms, .. }, Seen::Present(copy)) => {
            match (hold(manifest, source, *terms, copy, policy), replace) {
                (Step::Update, _) if terms.remembered && may_be_later(copy, manifest, source) => {
                    Step::Blocked(Problem::passing(Reason::UpdateHeld, "the copy may be newer than the agent's memory"))
                }
                (Step::Update, Replace::Needed) if copy.is_ours() => Step::AwaitPermit,
                (Step::Update, Replace::Permitted(_)) if copy.is_ours() => Step::Delete,
                (step, _) => step,
            }
        }
        (Order::Vacate { source, terms, accounted, .. }, Seen::Present(copy)) if policy.owns(copy) => {
            vacate(source, *terms, order.permit(), *accounted, copy, policy)
        }
        (Order::Disown, Seen::Present(copy))
            if policy.owns(copy) && copy.origin == Origin::Unmarked && !copy.terminating =>
        {
            Step::Release
        }
        _ => Step::Gone,
    }
}

fn hold(manifest: &Manifest, source: &SourceMark, terms: Terms, copy: &CopyRecord, policy: Policy) -> Step {
    let refuse = |reason, message: String| Step::Blocked(Problem::lasting(reason, message));
    let same_content = copy.digest == Some(manifest.digest());
    if policy.marked_only && !matches!(copy.origin, Origin::Ours { .. }) {
        let message = "another object of this name is there, and is left alone; delete it, or choose another name";
        return refuse(Reason::AlreadyExists, message.into());
    }
    if copy.label != Label::Managed && copy.origin == Origin::Unmarked && !policy.adopt && !policy.host_namespaces {
        let remedy = format!("delete it, label it {MANAGED_LABEL}=true, or enable adoptResources");
        return refuse(Reason::AlreadyExists, format!("an object of this name exists and adoption is off; {remedy}"));
    }
    if copy.label == Label::OptedOut {
        let message =
            format!("the object in the member is labelled {MANAGED_LABEL}=false; remove that label to manage it");
        return refuse(Reason::ManagedLabelFalse, message);
    }
    if let Origin::Elsewhere(id) = &copy.origin {
        let remedy = format!("orphan it there, or remove its {SOURCE_ANNOTATION} annotation");
        return refuse(
            Reason::OwnedElsewhere,
            format!("the object in the member belongs to federation {id:?}; {remedy}"),
        );
    }
    if copy.terminating {
        let message = "the copy is being deleted in the member, and will be created again once it is gone";
        return Step::Blocked(Problem::passing(Reason::WaitingForRemoval, message));
    }
    if !same_content && let Some(problem) = host_went_back(source, terms, copy, Reason::UpdateHeld) {
        return Step::Blocked(problem);
    }
    let stamped = matches!(copy.origin, Origin::Ours { object, .. } if object == source.object);
    match copy.integrity {
        _ if !same_content || !stamped || copy.label != Label::Managed => Step::Update,
        Integrity::Intact { .. } => Step::InSync,
        Integrity::Drifted { .. } => Step::Update,
        Integrity::Unchecked { .. } | Integrity::Doubtful { .. } => Step::Look,
    }
}

/// One generation can give several manifests, as when a member's labels or a replica split change.
fn may_be_later(copy: &CopyRecord, manifest: &Manifest, source: &SourceMark) -> bool {
    copy.digest.is_some_and(|digest| digest != manifest.digest())
        && matches!(copy.origin, Origin::Ours { generation, .. } if generation >= source.generation)
}

fn vacate(
    source: &SourceMark,
    terms: Terms,
    permit: Option<&Removal>,
    accounted: bool,
    copy: &CopyRecord,
    policy: Policy,
) -> Step {
    match permit {
        // The host's Namespace cannot go until the federated objects in it have.
        _ if copy.terminating && policy.host_namespaces => Step::Gone,
        None => Step::AwaitPermit,
        Some(Removal::Release) => Step::Release,
        Some(Removal::Delete(_)) if policy.host_namespaces => Step::Release,
        Some(Removal::Delete(_)) if copy.terminating => {
            let message = "the copy is being deleted; it waits for its finalizers or dependents in the member";
            Step::Blocked(Problem::passing(Reason::WaitingForRemoval, message))
        }
        Some(Removal::Delete(_)) => {
            let unaccounted = (!accounted).then(unaccounted_copy);
            let holds = host_went_back(source, terms, copy, Reason::RemovalHeld).into_iter().chain(unaccounted);
            let both =
                |first: Problem, second: Problem| Problem { held_for: first.held_for | second.held_for, ..first };
            holds.reduce(both).map_or(Step::Delete, Step::Blocked)
        }
    }
}

/// A member that joins again has lost its labels, and perhaps its name. That is no request to empty it.
pub fn unaccounted_copy() -> Problem {
    let words =
        "the copy would be deleted, but it was not placed on the member since that joined or the host was restored";
    Problem::held(Reason::RemovalHeld, Cause::Unaccounted, words)
}

/// A copy that is newer than its source means that the host was restored, and what it says may be out of date.
fn host_went_back(source: &SourceMark, terms: Terms, copy: &CopyRecord, reason: Reason) -> Option<Problem> {
    let writer = match copy.origin {
        _ if terms.approves(Cause::NewerCopy) => return None,
        Origin::Ours { object, .. } if object != source.object => "another federated object of this name".into(),
        Origin::Ours { generation, .. } if generation > source.generation => {
            format!("the later generation {generation}")
        }
        _ => return None,
    };
    let fate = if reason == Reason::UpdateHeld { "overwritten" } else { "deleted" };
    let words = format!("the copy would be {fate}, but it was written for {writer}, as after a restore of the host");
    Some(Problem::held(reason, Cause::NewerCopy, &words))
}

#[cfg(test)]
mod tests;
