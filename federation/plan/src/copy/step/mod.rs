//! The next step for one object in one member.

use federation_crds::marks::{MANAGED_LABEL, PAUSED_ANNOTATION, SOURCE_ANNOTATION};

use super::{
    desired::{AdoptionPolicy, Desired, History, Removal, Replace},
    ownership::Integrity,
    record::{CopyRecord, Label, Origin},
};
use crate::{
    common::{Cause, Problem, Reason},
    render::{Manifest, SourceMark},
    source::{ApplyOptions, PausedOn},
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

/// What to do next about one copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// The copy is in its desired state.
    InSync,
    /// The copy runs once, has been created, and is gone.
    Finished,
    /// No copy of ours is there.
    Gone,
    /// Read the object.
    Read,
    Create,
    Update,
    Delete,
    /// Remove our marks, and leave the object.
    Orphan,
    /// The copy has to be deleted, and no permit has come.
    AwaitPermit,
    /// Nothing can be done until the object in the member changes.
    Blocked(Problem),
}

/// Chooses the next step for one object in one member. An object that has not been seen is read, and never written.
pub fn next_step(desired: &Desired, seen: &Seen, policy: AdoptionPolicy) -> Step {
    let step = step_unless_paused(desired, seen, policy);
    let copy_paused = matches!(seen, Seen::Present(copy) if copy.paused).then_some(PausedOn::Copy);
    let difference = match (desired, &step) {
        (_, Step::InSync | Step::Finished | Step::Gone | Step::Read | Step::Blocked(_)) => return step,
        (Desired::Present { .. }, Step::Create) => "the copy is missing",
        (Desired::Present { .. }, _) => "the copy differs from what would be written",
        _ => "the copy is to be removed",
    };
    desired.options().paused.or(copy_paused).map_or(step, |paused| Step::Blocked(paused_problem(paused, difference)))
}

pub(crate) fn paused_problem(paused: PausedOn, difference: &str) -> Problem {
    let annotated = match paused {
        PausedOn::Object => "the federated object",
        PausedOn::Cluster => "the KubeFedCluster",
        PausedOn::Copy => "the copy",
    };
    Problem::terminal(Reason::Paused, format!("{difference}, but {annotated} has the annotation {PAUSED_ANNOTATION}"))
}

fn step_unless_paused(desired: &Desired, seen: &Seen, policy: AdoptionPolicy) -> Step {
    match (desired, seen) {
        (Desired::Present { history: History::Ran, .. }, Seen::Unlisted | Seen::Absent) => Step::Finished,
        (Desired::Present { history: History::Ran, .. }, Seen::Present(copy)) if copy.terminating => Step::Finished,
        (Desired::Present { history: History::Nothing, .. }, Seen::Unlisted)
        | (Desired::Present { .. }, Seen::Absent) => Step::Create,
        (_, Seen::Unknown | Seen::Unlisted) => Step::Read,
        (Desired::Present { manifest, source, replace, options, .. }, Seen::Present(copy)) => {
            match (step_towards_present(manifest, source, *options, copy, policy), replace) {
                (Step::Update, _) if options.remembered && may_be_later(copy, manifest, source) => Step::Blocked(
                    Problem::transient(Reason::UpdateHeld, "the copy may be newer than the agent's memory"),
                ),
                (Step::Update, Replace::Needed) if copy.is_ours() => Step::AwaitPermit,
                (Step::Update, Replace::Permitted(_)) if copy.is_ours() => Step::Delete,
                (step, _) => step,
            }
        }
        (Desired::Absent { source, options, accounted, .. }, Seen::Present(copy)) if policy.owns(copy) => {
            step_towards_absent(source, *options, desired.permit(), *accounted, copy, policy)
        }
        (Desired::Disown, Seen::Present(copy))
            if policy.owns(copy) && copy.origin == Origin::Unmarked && !copy.terminating =>
        {
            Step::Orphan
        }
        _ => Step::Gone,
    }
}

fn step_towards_present(
    manifest: &Manifest,
    source: &SourceMark,
    options: ApplyOptions,
    copy: &CopyRecord,
    policy: AdoptionPolicy,
) -> Step {
    let refuse = |reason, message: String| Step::Blocked(Problem::terminal(reason, message));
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
        return Step::Blocked(Problem::transient(Reason::WaitingForRemoval, message));
    }
    if !same_content && let Some(problem) = newer_copy_hold(source, options, copy, Reason::UpdateHeld) {
        return Step::Blocked(problem);
    }
    let stamped = matches!(copy.origin, Origin::Ours { object, .. } if object == source.object);
    match copy.integrity {
        _ if !same_content || !stamped || copy.label != Label::Managed => Step::Update,
        Integrity::Intact { .. } => Step::InSync,
        Integrity::Drifted { .. } => Step::Update,
        Integrity::Unchecked { .. } | Integrity::Doubtful { .. } => Step::Read,
    }
}

/// Whether the copy may be from a later manifest than this one. One generation can give several manifests, as when a
/// member's labels or a replica split change.
fn may_be_later(copy: &CopyRecord, manifest: &Manifest, source: &SourceMark) -> bool {
    copy.digest.is_some_and(|digest| digest != manifest.digest())
        && matches!(copy.origin, Origin::Ours { generation, .. } if generation >= source.generation)
}

fn step_towards_absent(
    source: &SourceMark,
    options: ApplyOptions,
    permit: Option<&Removal>,
    accounted: bool,
    copy: &CopyRecord,
    policy: AdoptionPolicy,
) -> Step {
    match permit {
        // The host's Namespace cannot go until the federated objects in it have.
        _ if copy.terminating && policy.host_namespaces => Step::Gone,
        None => Step::AwaitPermit,
        Some(Removal::Orphan) => Step::Orphan,
        Some(Removal::Delete(_)) if policy.host_namespaces => Step::Orphan,
        Some(Removal::Delete(_)) if copy.terminating => {
            let message = "the copy is being deleted; it waits for its finalizers or dependents in the member";
            Step::Blocked(Problem::transient(Reason::WaitingForRemoval, message))
        }
        Some(Removal::Delete(_)) => {
            let unaccounted = (!accounted).then(unaccounted_copy);
            let holds = newer_copy_hold(source, options, copy, Reason::RemovalHeld).into_iter().chain(unaccounted);
            let both =
                |first: Problem, second: Problem| Problem { held_for: first.held_for | second.held_for, ..first };
            holds.reduce(both).map_or(Step::Delete, Step::Blocked)
        }
    }
}

/// The hold on the removal of a copy that the inventory does not list. A member that joins again has lost its labels,
/// and perhaps its name, and that is no request to empty it.
pub fn unaccounted_copy() -> Problem {
    let words =
        "the copy would be deleted, but it was not placed on the member since that joined or the host was restored";
    Problem::held(Reason::RemovalHeld, Cause::Unaccounted, words)
}

/// The hold on a copy that is newer than its source. That means that the host was restored, and may be out of date.
fn newer_copy_hold(source: &SourceMark, options: ApplyOptions, copy: &CopyRecord, reason: Reason) -> Option<Problem> {
    let writer = match copy.origin {
        _ if options.approves(Cause::NewerCopy) => return None,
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
