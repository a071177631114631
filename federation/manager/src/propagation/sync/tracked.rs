//! What the controller keeps for one federated object.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::FederatedStatus;
use federation_plan::{Problem, Reason, status::is_released};
use federation_runtime::Version;
use tokio::time::Instant;

use super::decision::Decision;
use crate::shared::federated::{Declared, HostObject};

pub struct Tracked {
    pub object: HostObject,
    pub plan_state: PlanState,
    pub watch: WatchState,
    /// The last spec that every member was given. A RolloutPolicy that takes the object on starts from it.
    pub released: Option<Arc<str>>,
    /// The object has been seen from its creation on, has inherited nothing, and has had no copy outside a RolloutPolicy.
    pub is_new: bool,
    /// The last generation after which the namespace's policies have been listed.
    pub confirmed_generation: i64,
    /// The last generation for which that list has been asked for, so that no edit asks twice.
    pub asked_generation: i64,
    /// The object's CRD is being deleted, so the object goes and its copies stay.
    pub abandoned: bool,
    /// Since when a status write has been put off for members that have not answered.
    pub status_waiting_since: Option<Instant>,
    /// Since when the object has waited for its FederatedNamespace to get our finalizer.
    pub awaiting_namespace_since: Option<Instant>,
    /// The version at which a status write has gone unanswered. While the object has that version, the write may yet land.
    pub unanswered: Option<Version>,
    /// Since when a removal has waited for its review.
    pub removing_since: Option<Instant>,
    /// Until when the status waits for the review that is under way.
    pub review_awaited_until: Option<Instant>,
    /// Calls to the host that failed in a row.
    pub failures: u32,
}

/// How far an object has been planned.
#[derive(Default)]
pub enum PlanState {
    /// There is no decision yet. The first one reads the inventory from the stored status.
    #[default]
    Unplanned,
    /// An input has changed since this decision. The members still follow it and it still has the inventory, but it
    /// leads to no status write and to no permit.
    Outdated(Decision),
    /// Only members have changed since this decision. It leads to no status write, but stands for the other members.
    MembersChanged(Decision),
    /// The decision is for the object and its inputs as they are now.
    Current(Decision),
}

/// How the known state of an object relates to the list and the watch of its type.
#[derive(Clone, Copy, PartialEq)]
pub enum WatchState {
    /// The list or the watch has brought it.
    InStep,
    /// A list is under way and has not shown the object yet. The object had this version when the list began.
    Unlisted(Version),
    /// The object was read ahead of the first list. That list, and the watch after it, may bring earlier states.
    ReadAhead,
}

impl PlanState {
    pub fn invalidate(&mut self) {
        if let Some(decision) = self.take() {
            *self = Self::Outdated(decision);
        }
    }

    /// Notes that members have changed, and nothing else.
    pub fn invalidate_members(&mut self) {
        *self = match std::mem::take(self) {
            Self::Current(decision) => Self::MembersChanged(decision),
            other => other,
        };
    }

    /// The decision, unless an input other than the members has changed since.
    pub fn reviewable_mut(&mut self) -> Option<&mut Decision> {
        if let Self::Current(decision) | Self::MembersChanged(decision) = self { Some(decision) } else { None }
    }

    pub fn is_current(&self) -> bool {
        matches!(self, Self::Current(_))
    }

    pub fn current(&self) -> Option<&Decision> {
        if let Self::Current(decision) = self { Some(decision) } else { None }
    }

    pub fn current_mut(&mut self) -> Option<&mut Decision> {
        if let Self::Current(decision) = self { Some(decision) } else { None }
    }

    /// The last decision, whether it is current or not.
    pub fn last(&self) -> Option<&Decision> {
        if let Self::Outdated(decision) | Self::MembersChanged(decision) | Self::Current(decision) = self {
            Some(decision)
        } else {
            None
        }
    }

    pub fn last_mut(&mut self) -> Option<&mut Decision> {
        if let Self::Outdated(decision) | Self::MembersChanged(decision) | Self::Current(decision) = self {
            Some(decision)
        } else {
            None
        }
    }

    /// Takes the last decision, and leaves the object unplanned.
    pub fn take(&mut self) -> Option<Decision> {
        if let Self::Outdated(decision) | Self::MembersChanged(decision) | Self::Current(decision) =
            std::mem::take(self)
        {
            Some(decision)
        } else {
            None
        }
    }
}

impl Tracked {
    pub fn new(object: HostObject) -> Self {
        Self {
            is_new: !object.has_finalizer() && object.status().observed_generation.is_none_or(|it| it <= 0),
            object,
            plan_state: PlanState::Unplanned,
            watch: WatchState::InStep,
            released: None,
            confirmed_generation: 0,
            asked_generation: 0,
            abandoned: false,
            status_waiting_since: None,
            awaiting_namespace_since: None,
            unanswered: None,
            removing_since: None,
            review_awaited_until: None,
            failures: 0,
        }
    }

    /// Whether the object was read ahead, at this version or a later one.
    pub fn is_ahead_of(&self, version: Version) -> bool {
        self.watch == WatchState::ReadAhead && !version.supersedes(self.object.version)
    }

    /// Learns from the status whether every member has the spec. After the first decision, the decisions tell that.
    pub fn recall_release(&mut self, status: &FederatedStatus) {
        let Declared { generation, deleting, .. } = self.object.declared;
        if self.plan_state.last().is_none() && !deleting && is_released(status, generation) {
            self.released = Some(self.object.declared.spec.clone());
        }
    }

    /// Drops members that have left from the inventory, so that it says nothing of any that join under their names.
    pub fn forget_members(&mut self, names: &BTreeSet<Arc<str>>) {
        if let Some(decision) = self.plan_state.last_mut().filter(|_| !names.is_empty()) {
            decision.members.retain(|decided| !names.contains(&decided.member));
        }
    }

    /// Has the next status say that the finalizer cannot be added or removed.
    pub fn fail_finalizer(&mut self, message: String) {
        if let Some(decision) = self.plan_state.last_mut() {
            decision.failure = Some(Problem::transient(Reason::EnsureFinalizerError, message).into());
        }
    }
}
