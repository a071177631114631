//! The standing order and the last sighting of every copy of one type in one member.

use std::sync::Arc;

use federation_plan::{
    Problem,
    copy::{CopyRecord, Desired, Observed, Removal, Repair, Replace, Seen, Step, Uid, next_step},
};
use federation_runtime::{
    Key, Priority, Queue,
    hash::{HashMap, HashSet},
};

use super::{
    decision::{Decision, needs_request},
    retry_state::RetryState,
    slots::{Slot, Slots},
};
use crate::interface::{Notice, Notify, SyncStatus, TypeSyncSpec};

/// Past this many, strays keep their label until the channel is opened again.
const MAX_DISOWNED: usize = 4096;

pub(crate) struct CopyCache {
    pub(super) spec: Arc<TypeSyncSpec>,
    pub(super) queue: Arc<Queue>,
    pub(super) notify: Notify,
    pub(super) slots: Slots,
    /// These two are kept apart, because few copies have one.
    pub(super) retries: HashMap<Key, RetryState>,
    pub(super) repairs: HashMap<Key, Arc<Repair>>,
    /// The UIDs of strays that have lost our label. Operators that copy labels to what they create would put it back.
    pub(super) disowned: HashSet<Uid>,
    pub(super) synced: bool,
    pub(super) outage: Option<Outage>,
}

/// Why nothing of this type can be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    NotServed(Problem),
    WatchFailed(Problem),
}

impl CopyCache {
    pub fn new(spec: Arc<TypeSyncSpec>, queue: Arc<Queue>, notify: Notify) -> Self {
        Self {
            spec,
            queue,
            notify,
            slots: Slots::default(),
            retries: HashMap::default(),
            repairs: HashMap::default(),
            disowned: HashSet::default(),
            synced: false,
            outage: None,
        }
    }

    /// A type that the member lacks has no copies, which is as good as a list.
    pub fn is_listed(&self) -> bool {
        self.synced || matches!(self.outage, Some(Outage::NotServed(_)))
    }

    pub fn keys(&self) -> Vec<Key> {
        self.slots.iter().map(|slot| slot.key.clone()).collect()
    }

    pub fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        let slot = self.slots.get(key)?;
        let is_about_our_copy =
            |observed: &Arc<Observed>| slot.copy().map_or(observed.ran.is_some(), CopyRecord::is_ours);
        let observed = slot.observed.clone().filter(is_about_our_copy);
        match self.repairs.get(key) {
            Some(repair) => Some(
                Observed { repair: Some(repair.clone()), ..observed.as_deref().cloned().unwrap_or_default() }.into(),
            ),
            None => observed,
        }
    }

    pub fn permit(&mut self, key: &Key, removal: Removal) {
        self.retries.remove(key);
        self.update(key, |slot| {
            if let Some(desired) = &mut slot.desired {
                Arc::make_mut(desired).attach_permit(removal);
            }
        });
    }

    /// The member will not change the copy into the job's manifest, but would create it.
    pub fn needs_replacing(&mut self, key: &Key, decision: &Decision) {
        self.change(key, |slot| {
            if let Some(desired) = slot.desired.as_mut().filter(|desired| desired.is_like(&decision.desired)) {
                desired.set_replace(Replace::Needed);
            }
        });
    }

    pub fn has_copy(&self, key: &Key) -> bool {
        let slot = self.slots.get(key).filter(|slot| slot.desired.is_some() || !slot.has_inherited_marks);
        slot.and_then(Slot::copy).is_some_and(|copy| self.spec.policy.owns(copy))
    }

    pub fn set_desired(&mut self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority) {
        let desired = desired.filter(|desired| **desired != Desired::Disown || self.may_disown(key));
        match self.slots.get_mut(key) {
            None if desired.is_none() => return,
            // Taking the new one all the same lets all members share one manifest.
            Some(slot) if same_desired(slot.desired.as_deref(), desired.as_deref()) => {
                slot.desired = desired;
                return slot.revise_desired();
            }
            _ => {}
        }
        self.retries.remove(key);
        self.update(key, |slot| {
            // The caller's key is shared by all members. One that came from a list is this member's own.
            slot.key = key.clone();
            // A write under the old order may be in flight, so only a later read can show that nothing of ours is there.
            let unconfirmed = matches!(slot.seen, Seen::Absent) || slot.is_unwatched();
            // What people added was passed over when the copy was last checked.
            let undoes =
                |desired: &Option<Arc<Desired>>| desired.as_ref().map(|desired| desired.options().undo_hand_edits);
            if unconfirmed || (undoes(&slot.desired), undoes(&desired)) == (Some(false), Some(true)) {
                slot.seen = Seen::Unknown;
            }
            (slot.desired, slot.priority, slot.delivered) = (desired, priority, false);
        });
    }

    pub fn status(&self, key: &Key) -> SyncStatus {
        let Some(slot) = self.slots.get(key) else {
            return SyncStatus::Pending;
        };
        let retry = || self.retries.get(key);
        match (&self.outage, slot.desired.as_deref(), self.step(slot)) {
            (_, _, None) => SyncStatus::Pending,
            (Some(Outage::NotServed(_)), Some(Desired::Absent { .. } | Desired::Disown), _) => SyncStatus::Gone,
            (Some(Outage::NotServed(problem) | Outage::WatchFailed(problem)), _, _) => {
                SyncStatus::Problem(problem.clone())
            }
            (_, _, Some(Step::Gone)) => SyncStatus::Gone,
            (_, _, Some(Step::Finished)) => SyncStatus::Finished,
            (_, _, Some(Step::AwaitPermit)) => SyncStatus::AwaitingPermit,
            (_, _, Some(Step::Blocked(problem))) => SyncStatus::Problem(slot.explain(&self.spec, problem)),
            (_, _, Some(Step::InSync)) => {
                retry().and_then(RetryState::fight).map_or(SyncStatus::InSync, SyncStatus::Problem)
            }
            _ => retry().and_then(RetryState::problem).map_or(SyncStatus::Pending, SyncStatus::Problem),
        }
    }

    /// The request that the copy needs now, if any. With `recheck`, an object that the watch does not show is read anew.
    pub fn decide(&self, key: &Key, recheck: bool) -> Option<Decision> {
        let slot = self.slots.get(key).filter(|_| self.outage.is_none())?;
        let step = match self.step(slot)? {
            Step::Blocked(_) | Step::Update if recheck && slot.is_unwatched() => Step::Read,
            step if needs_request(&step) && !self.is_repair_delayed(key) => step,
            _ => return None,
        };
        Some(Decision {
            step,
            desired: slot.desired.as_deref()?.clone(),
            copy: slot.copy().cloned(),
            version: slot.version,
            is_repair: slot.delivered,
        })
    }

    pub fn set_outage(&mut self, outage: Option<Outage>) {
        if self.outage == outage {
            return;
        }
        self.outage = outage;
        self.retries.clear();
        (self.notify)(Notice::Listed);
        for slot in self.slots.iter().filter(|slot| slot.desired.is_some()) {
            (self.notify)(Notice::Progress(&slot.key));
            self.queue.push(slot.key.clone(), slot.priority);
        }
    }

    pub(super) fn copy(&self, key: &Key) -> Option<&CopyRecord> {
        self.slots.get(key)?.copy()
    }

    fn may_disown(&self, key: &Key) -> bool {
        let copy = self.copy(key);
        self.disowned.len() < MAX_DISOWNED && copy.is_none_or(|copy| !self.disowned.contains(&copy.uid))
    }

    pub(super) fn step(&self, slot: &Slot) -> Option<Step> {
        slot.desired.as_ref().map(|desired| next_step(desired, &slot.seen, self.spec.policy))
    }

    /// Applies a change from outside the lane, and queues the copy if it now needs a request.
    pub(super) fn update(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) {
        let held = self.has_copy(key);
        let Some(priority) = self.change(key, change) else { return };
        // Catch-up work waits for the list, which answers for all copies at once.
        let may_start = self.synced || priority == Priority::High;
        // A busy object must not defeat the backoff, but its coming or going is worth a new try.
        let backing_off = self.retries.get(key).is_some_and(RetryState::is_failing) && held == self.has_copy(key);
        if may_start && !backing_off {
            self.queue.push(key.clone(), priority);
        }
    }

    /// Applies a change and announces its effect. Returns how urgent a request is, if the copy needs one.
    pub(super) fn change(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) -> Option<Priority> {
        let (reported, held, observed) = (self.status(key), self.has_copy(key), self.observed(key));
        let slot = self.slots.get_or_add(key, if self.synced { Seen::Unlisted } else { Seen::Unknown });
        change(slot);
        slot.revise_desired();
        // Nobody withdraws an order about a stray, so it ends by itself.
        slot.desired.take_if(|desired| {
            **desired == Desired::Disown && next_step(desired, &slot.seen, self.spec.policy) == Step::Gone
        });

        let urgency = slot.check(&self.spec);

        if slot.desired.is_none() && !self.has_copy(key) {
            self.slots.remove(key);
            self.repairs.remove(key);
        } else if !held && self.slots.get(key).is_some_and(|slot| slot.desired.is_none()) {
            (self.notify)(Notice::Unplanned(key));
        }
        if self.has_copy(key) != held {
            (self.notify)(Notice::Minor(key));
        }
        if self.observed(key) != observed {
            (self.notify)(Notice::Progress(key));
        }
        self.announce(key, &reported);
        urgency
    }

    pub(super) fn announce(&self, key: &Key, reported: &SyncStatus) {
        let report = self.status(key);
        if report != *reported {
            (self.notify)(if report == SyncStatus::Pending { Notice::Minor(key) } else { Notice::Progress(key) });
        }
    }
}

pub(super) fn same_desired(old: Option<&Desired>, new: Option<&Desired>) -> bool {
    old.zip(new).map_or(old.is_none() && new.is_none(), |(old, new)| old.is_like(new))
}
