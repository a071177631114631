//! The standing order and the last sighting of every copy of one type in one member.

mod fights;
mod setbacks;
mod sightings;
mod slots;

use std::sync::Arc;

use federation_plan::{
    Problem,
    copy::{CopyRecord, Desired, Observed, Removal, Repair, Replace, Seen, Step, Uid, next_step},
};
use federation_runtime::{
    Key, Priority, Queue, Version,
    hash::{HashMap, HashSet},
};

use self::{
    setbacks::RetryState,
    slots::{Slot, Slots},
};
use crate::{Notice, Notify, SyncStatus, TypeSyncSpec};

/// Past this many, strays keep their label until the channel is opened again.
const MAX_DISOWNED: usize = 4096;

pub(crate) struct CopyCache {
    spec: Arc<TypeSyncSpec>,
    queue: Arc<Queue>,
    notify: Notify,
    slots: Slots,
    /// These two are kept apart, because few copies have one.
    setbacks: HashMap<Key, RetryState>,
    repairs: HashMap<Key, Arc<Repair>>,
    /// The UIDs of strays that have lost our label. Operators that copy labels to what they create would put it back.
    disowned: HashSet<Uid>,
    synced: bool,
    outage: Option<Outage>,
}

/// Why nothing of this type can be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    NotServed(Problem),
    Blind(Problem),
}

/// A request to make, and what it was decided on.
#[derive(Clone)]
pub(crate) struct Job {
    pub step: Step,
    pub order: Desired,
    pub copy: Option<CopyRecord>,
    pub version: Version,
    /// A write would undo somebody's change.
    pub repairs: bool,
}

impl CopyCache {
    pub fn new(spec: Arc<TypeSyncSpec>, queue: Arc<Queue>, notify: Notify) -> Self {
        Self {
            spec,
            queue,
            notify,
            slots: Slots::default(),
            setbacks: HashMap::default(),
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
        self.setbacks.remove(key);
        self.update(key, |slot| {
            if let Some(order) = &mut slot.order {
                Arc::make_mut(order).attach_permit(removal);
            }
        });
    }

    /// The member will not change the copy into the job's manifest, but would create it.
    pub fn needs_replacing(&mut self, key: &Key, job: &Job) {
        self.change(key, |slot| {
            if let Some(order) = slot.order.as_mut().filter(|order| order.is_like(&job.order)) {
                order.set_replace(Replace::Needed);
            }
        });
    }

    pub fn has_copy(&self, key: &Key) -> bool {
        let slot = self.slots.get(key).filter(|slot| slot.order.is_some() || !slot.has_inherited_marks);
        slot.and_then(Slot::copy).is_some_and(|copy| self.spec.policy.owns(copy))
    }

    pub fn order(&mut self, key: &Key, order: Option<Arc<Desired>>, priority: Priority) {
        let order = order.filter(|order| **order != Desired::Disown || self.may_disown(key));
        match self.slots.get_mut(key) {
            None if order.is_none() => return,
            // Taking the new one all the same lets all members share one manifest.
            Some(slot) if same_order(slot.order.as_deref(), order.as_deref()) => {
                slot.order = order;
                return slot.revise_order();
            }
            _ => {}
        }
        self.setbacks.remove(key);
        self.update(key, |slot| {
            // The caller's key is shared by all members. One that came from a list is this member's own.
            slot.key = key.clone();
            // A write under the old order may be in flight, so only a later read can show that nothing of ours is there.
            let unconfirmed = matches!(slot.seen, Seen::Absent) || slot.is_unwatched();
            // What people added was passed over when the copy was last checked.
            let undoes = |order: &Option<Arc<Desired>>| order.as_ref().map(|order| order.options().undo_hand_edits);
            if unconfirmed || (undoes(&slot.order), undoes(&order)) == (Some(false), Some(true)) {
                slot.seen = Seen::Unknown;
            }
            (slot.order, slot.priority, slot.delivered) = (order, priority, false);
        });
    }

    pub fn report(&self, key: &Key) -> SyncStatus {
        let Some(slot) = self.slots.get(key) else {
            return SyncStatus::Pending;
        };
        let setback = || self.setbacks.get(key);
        match (&self.outage, slot.order.as_deref(), self.step(slot)) {
            (_, _, None) => SyncStatus::Pending,
            (Some(Outage::NotServed(_)), Some(Desired::Absent { .. } | Desired::Disown), _) => SyncStatus::Gone,
            (Some(Outage::NotServed(problem) | Outage::Blind(problem)), _, _) => SyncStatus::Problem(problem.clone()),
            (_, _, Some(Step::Gone)) => SyncStatus::Gone,
            (_, _, Some(Step::Finished)) => SyncStatus::Finished,
            (_, _, Some(Step::AwaitPermit)) => SyncStatus::AwaitingPermit,
            (_, _, Some(Step::Blocked(problem))) => SyncStatus::Problem(slot.explain(&self.spec, problem)),
            (_, _, Some(Step::InSync)) => {
                setback().and_then(RetryState::fight).map_or(SyncStatus::InSync, SyncStatus::Problem)
            }
            _ => setback().and_then(RetryState::problem).map_or(SyncStatus::Pending, SyncStatus::Problem),
        }
    }

    /// The request that the copy needs now, if any. With `recheck`, an object that the watch does not show is read anew.
    pub fn job(&self, key: &Key, recheck: bool) -> Option<Job> {
        let slot = self.slots.get(key).filter(|_| self.outage.is_none())?;
        let step = match self.step(slot)? {
            Step::Blocked(_) | Step::Update if recheck && slot.is_unwatched() => Step::Read,
            step if needs_request(&step) && !self.is_yielding(key) => step,
            _ => return None,
        };
        Some(Job {
            step,
            order: slot.order.as_deref()?.clone(),
            copy: slot.copy().cloned(),
            version: slot.version,
            repairs: slot.delivered,
        })
    }

    pub fn set_outage(&mut self, outage: Option<Outage>) {
        if self.outage == outage {
            return;
        }
        self.outage = outage;
        self.setbacks.clear();
        (self.notify)(Notice::Listed);
        for slot in self.slots.iter().filter(|slot| slot.order.is_some()) {
            (self.notify)(Notice::Progress(&slot.key));
            self.queue.push(slot.key.clone(), slot.priority);
        }
    }

    fn copy(&self, key: &Key) -> Option<&CopyRecord> {
        self.slots.get(key)?.copy()
    }

    fn may_disown(&self, key: &Key) -> bool {
        let copy = self.copy(key);
        self.disowned.len() < MAX_DISOWNED && copy.is_none_or(|copy| !self.disowned.contains(&copy.uid))
    }

    fn step(&self, slot: &Slot) -> Option<Step> {
        slot.order.as_ref().map(|order| next_step(order, &slot.seen, self.spec.policy))
    }

    /// Applies a change from outside the lane, and queues the copy if it now needs a request.
    fn update(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) {
        let held = self.has_copy(key);
        let Some(priority) = self.change(key, change) else { return };
        // Catch-up work waits for the list, which answers for all copies at once.
        let may_start = self.synced || priority == Priority::High;
        // A busy object must not defeat the backoff, but its coming or going is worth a new try.
        let backing_off = self.setbacks.get(key).is_some_and(RetryState::is_failing) && held == self.has_copy(key);
        if may_start && !backing_off {
            self.queue.push(key.clone(), priority);
        }
    }

    /// Applies a change and announces its effect. Returns how urgent a request is, if the copy needs one.
    fn change(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) -> Option<Priority> {
        let (reported, held, observed) = (self.report(key), self.has_copy(key), self.observed(key));
        let slot = self.slots.get_or_add(key, if self.synced { Seen::Unlisted } else { Seen::Unknown });
        change(slot);
        slot.revise_order();
        // Nobody withdraws an order about a stray, so it ends by itself.
        slot.order.take_if(|order| {
            **order == Desired::Disown && next_step(order, &slot.seen, self.spec.policy) == Step::Gone
        });

        let urgency = slot.judge(&self.spec);

        if slot.order.is_none() && !self.has_copy(key) {
            self.slots.remove(key);
            self.repairs.remove(key);
        } else if !held && self.slots.get(key).is_some_and(|slot| slot.order.is_none()) {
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

    fn announce(&self, key: &Key, reported: &SyncStatus) {
        let report = self.report(key);
        if report != *reported {
            (self.notify)(if report == SyncStatus::Pending { Notice::Minor(key) } else { Notice::Progress(key) });
        }
    }
}

fn needs_request(step: &Step) -> bool {
    matches!(step, Step::Read | Step::Create | Step::Update | Step::Delete | Step::Orphan)
}

fn same_order(old: Option<&Desired>, new: Option<&Desired>) -> bool {
    old.zip(new).map_or(old.is_none() && new.is_none(), |(old, new)| old.is_like(new))
}

#[cfg(test)]
mod tests;
