//! Joins the last decision for an object with what the members report.

use federation_deliver::SyncStatus;
use federation_plan::{
    Cause, Problem, Reason,
    copy::unaccounted_copy,
    fleet::NamespaceSelector,
    inventory::InventoryState,
    status::{Disposition, Entry, State, Summary},
};
use federation_runtime::Key;

use crate::{
    propagation::sync::{
        decision::{Decision, Intent, MemberDecision},
        removal::Awaiting,
    },
    shared::{
        federated::HostObject,
        fleet::Connectivity,
        members::{MemberHandle, MemberHandles},
    },
};

/// How much less a ConfigMap holds than a federated object, so that a status has that much less room in a tombstone.
const TOMBSTONE_SHORTFALL: usize = 512 << 10;

pub struct Reports {
    pub summary: Summary,
    pub awaiting: Awaiting,
}

/// Collects each member's result. It also drops from the inventory each member that has confirmed that it has no copy.
pub fn gather_reports(copy: &Key, object: &HostObject, decision: &mut Decision, handles: &MemberHandles) -> Reports {
    let mut entries = Vec::with_capacity(decision.members.len());
    let mut awaiting = Awaiting::default();
    decision.members.retain_mut(|MemberDecision { member, intent, inventory, refusal, .. }| {
        let handle = handles.get(member);
        let status = handle.map_or(SyncStatus::Pending, |handle| status_of(handle, copy));
        if matches!(intent, Intent::Absent { stays_listed: false, .. }) && status == SyncStatus::Gone {
            *inventory = InventoryState::Clear;
            if let Some(type_sync) = handle.and_then(MemberHandle::type_sync) {
                type_sync.set_desired(copy, None, decision.priority);
            }
        }
        awaiting.expects_more |= matches!((&*intent, &status), (Intent::Absent { .. }, SyncStatus::Pending))
            && handle.and_then(MemberHandle::type_sync).is_some_and(|type_sync| type_sync.has_copy(copy));
        let refused = || refusal.as_ref().map_or(State::Pending, |refusal| State::Problem(refusal.problem.clone()));
        let state = match (&*intent, status) {
            (Intent::Undeliverable, _) | (Intent::Absent { stays_listed: true, .. }, SyncStatus::Gone) => refused(),
            (Intent::Ran { succeeded }, _) => State::Ran { succeeded: *succeeded },
            (Intent::Compare, SyncStatus::Problem(_) | SyncStatus::AwaitingPermit) => refused(),
            (Intent::Absent { denied: None, .. }, _) if *inventory == InventoryState::Clear => return false,
            (Intent::Absent { denied: Some(reason), .. }, _) if *inventory == InventoryState::Clear => {
                State::Problem(denial(*reason, handle))
            }
            (Intent::Frozen, _) => State::Problem(Problem::transient(
                Reason::Pending,
                "any copy is left as it is until the object is usable",
            )),
            (_, SyncStatus::AwaitingPermit) => {
                if refusal.as_ref().is_none_or(|refusal| !refusal.is_final) {
                    awaiting.members.push(member.clone());
                }
                refused()
            }
            (_, SyncStatus::Problem(problem)) => State::Problem(problem),
            (Intent::Present | Intent::Compare, SyncStatus::InSync) => State::InSync,
            (Intent::Present | Intent::Compare, SyncStatus::Finished) => State::Finished,
            _ => State::Pending,
        };
        let state = if *inventory == InventoryState::Unaccounted { as_unaccounted(state) } else { state };
        let wanted = !matches!(intent, Intent::Frozen | Intent::Absent { denied: None | Some(Reason::Removed), .. });
        let course = match *intent {
            Intent::Absent { departure, .. } if *inventory != InventoryState::Clear => Disposition::Leaves(departure),
            Intent::Frozen => Disposition::Unknown,
            _ => Disposition::Stays,
        };
        let observed = handle.and_then(MemberHandle::type_sync).and_then(|type_sync| type_sync.observed(copy));
        let baseline = decision.member_baselines.binary_search_by(|(name, _)| name.cmp(member));
        let baseline = baseline.map(|at| decision.member_baselines[at].1).unwrap_or_default();
        entries.push(Entry { member: member.clone(), wanted, disposition: course, state, observed, baseline });
        true
    });
    Reports { summary: summarize(object, decision, entries), awaiting }
}

fn summarize(object: &HostObject, decision: &Decision, entries: Vec<Entry>) -> Summary {
    let declared = &object.declared;
    let is_staged = declared.tombstone.is_some() || decision.staged_deletion.is_some();
    Summary {
        uid: declared.uid.to_string(),
        version: object.version.to_string(),
        baseline: decision.baseline.clone(),
        is_nowhere: decision.is_nowhere,
        chosen_by: decision.chosen_by.clone(),
        generation: declared.generation,
        deleting: declared.deleting,
        spec_bytes: declared.spec.len() + if is_staged { TOMBSTONE_SHORTFALL } else { 0 },
        failure: decision.failure.as_deref().cloned(),
        remark: decision.remark.as_deref().map(Into::into),
        release: decision.release.clone(),
        unreleased: decision.unreleased.clone(),
        entries,
    }
}

/// The state of a copy that this federation did not place. Status is the inventory, so under any other reason the next
/// manager would take the copy for one that we placed.
fn as_unaccounted(state: State) -> State {
    match state {
        State::Problem(problem) if !problem.held_for.is_empty() => {
            State::Problem(Problem { held_for: problem.held_for | Cause::Unaccounted.into(), ..problem })
        }
        State::Pending => State::Unaccounted,
        _ => State::Problem(unaccounted_copy()),
    }
}

fn denial(reason: Reason, handle: Option<&MemberHandle>) -> Problem {
    match (reason, handle.map(|handle| &handle.registered.cluster.admits)) {
        (Reason::Removed, _) => Problem::transient(reason, "the object is deleted, and this member has no copy"),
        (Reason::NamespaceNotFederated, _) => Problem::transient(
            reason,
            "the FederatedNamespace is not placed on this member; add it there, or take it out here",
        ),
        (_, Some(NamespaceSelector::Invalid(cause))) => {
            Problem::terminal(reason, format!("correct the KubeFedCluster: {cause}"))
        }
        _ => Problem::terminal(
            reason,
            "the member's namespaceSelector does not match this namespace; have the namespace labelled, or take the member out here",
        ),
    }
}

pub fn status_of(handle: &MemberHandle, copy: &Key) -> SyncStatus {
    match (handle.type_sync(), &handle.registered.connectivity) {
        (Some(type_sync), _) => type_sync.status(copy),
        // The message has only the reason, which is stable: each change of it is a write for every object on the
        // member.
        (None, Connectivity::Down(reason)) => SyncStatus::Problem(Problem::transient(
            Reason::ClusterNotReady,
            format!("the member is not ready ({reason}); its KubeFedCluster gives the cause"),
        )),
        (None, _) => SyncStatus::Pending,
    }
}
