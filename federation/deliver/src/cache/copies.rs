//! The desired state and the last observation of every copy of one type in one member.

use std::sync::Arc;

use federation_plan::{
    Problem,
    copy::{CopyRecord, Desired, Observed, Removal, Repair, Replace, Seen, Step, Uid, next_step, ownership::Integrity},
};
use federation_runtime::{
    Key, Priority, Queue,
    hash::{HashMap, HashSet},
};

use super::{
    decision::{Decision, Knowledge, needs_request},
    retry_state::RetryState,
    slots::{Slot, Slots},
};
use crate::interface::{Notice, Notify, SyncStatus, TypeSyncSpec};

/// Bounds [`CopyCache::disowned`]. Further strays keep their label until the type is opened again.
const MAX_DISOWNED: usize = 4096;

/// The state of all copies of one type in one member. Each change queues the copy if it needs a request, and notifies
/// the controller if its status has changed.
pub(crate) struct CopyCache {
    pub(super) spec: Arc<TypeSyncSpec>,
    pub(super) queue: Arc<Queue>,
    pub(super) notify: Notify,
    pub(super) slots: Slots,
    /// Kept outside the slots, like `repairs`, because few copies have one.
    pub(super) retries: HashMap<Key, RetryState>,
    /// The last repair of each copy that has had one.
    pub(super) repairs: HashMap<Key, Arc<Repair>>,
    /// The UIDs of strays that have lost our label. Operators that copy labels to what they create would put it back.
    pub(super) disowned: HashSet<Uid>,
    /// The first list has completed.
    pub(super) synced: bool,
    pub(super) outage: Option<Outage>,
}

/// Why nothing of this type can be delivered.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outage {
    /// The member does not serve the type.
    NotServed(Problem),
    /// The type cannot be listed or watched, so the cache may be out of date.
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

    /// Whether the cache knows of every copy. A type that the member does not serve has none, which is as good as a
    /// list.
    pub fn is_listed(&self) -> bool {
        self.synced || matches!(self.outage, Some(Outage::NotServed(_)))
    }

    /// The weight of the copy's manifest, or 0 if it is to have none.
    pub fn weight(&self, key: &Key) -> usize {
        self.slots.get(key).and_then(|slot| slot.desired.as_ref()?.manifest()).map_or(0, |manifest| manifest.weight())
    }

    /// The bytes of the copy's manifest, or 0 if it is to have none.
    pub fn size(&self, key: &Key) -> usize {
        self.slots.get(key).and_then(|slot| slot.desired.as_ref()?.manifest()).map_or(0, |manifest| manifest.size())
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

    /// Records that the member refuses to update the copy to the decision's manifest, but would create it.
    pub fn needs_replacing(&mut self, key: &Key, decision: &Decision) {
        self.change(key, |slot| {
            if let Some(desired) = slot.desired.as_mut().filter(|desired| desired.is_like(&decision.desired)) {
                desired.set_replace(Replace::Needed);
            }
        });
    }

    /// The copies that are in sync, but were written without some fields under `kubefed.io/unknown-fields`.
    pub fn copies_that_lack_fields(&self) -> Vec<(Key, Arc<Desired>, CopyRecord)> {
        let lacking = self.slots.iter().filter_map(|slot| {
            let desired = slot.desired.as_ref().filter(|desired| desired.options().ignore_unknown_fields)?;
            let copy = slot.copy().filter(|copy| copy.flaws.as_ref().is_some_and(|it| !it.unknown().is_empty()))?;
            (self.step(slot) == Some(Step::InSync)).then(|| (slot.key.clone(), desired.clone(), copy.clone()))
        });
        let mut lacking: Vec<_> = lacking.collect();
        lacking.sort_by(|one, other| one.0.cmp(&other.0));
        lacking
    }

    /// Has the copy written again, unless it has changed since it was `checked`. The write counts as no repair.
    pub fn write_again(&mut self, key: &Key, checked: &CopyRecord) {
        self.update(key, |slot| {
            if let Seen::Present(copy) = &mut slot.seen
                && (&copy.uid, &copy.flaws) == (&checked.uid, &checked.flaws)
            {
                (copy.integrity, slot.delivered) = (Integrity::Drifted { by: None }, false);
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
            // The state is the same, but storing the new `Arc` lets all members share one manifest.
            Some(slot) if same_desired(slot.desired.as_deref(), desired.as_deref()) => {
                slot.desired = desired;
                return slot.revise_desired();
            }
            _ => {}
        }
        self.retries.remove(key);
        self.update(key, |slot| {
            // The caller's key shares its allocation with all members, and a key from a list does not.
            slot.key = key.clone();
            // A write for the old desired state may be in flight, so only a later read can confirm that no copy is
            // there.
            let unconfirmed = matches!(slot.seen, Seen::Absent) || slot.is_unwatched();
            // The last check of the copy ignored fields that people had added, so it is repeated once those are to go.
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

    /// The step that the copy needs now, if that takes a request.
    pub fn decide(&self, key: &Key, knowledge: Knowledge) -> Option<Decision> {
        let slot = self.slots.get(key).filter(|_| self.outage.is_none())?;
        let step = match self.step(slot)? {
            Step::Blocked(_) | Step::Update if knowledge == Knowledge::FromEarlierTurn && slot.is_unwatched() => {
                Step::Read
            }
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

    /// Applies a change from the controller or the watch, and queues the copy if it now needs a request.
    pub(super) fn update(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) {
        let had_copy = self.has_copy(key);
        let Some(priority) = self.change(key, change) else { return };
        // Work of low priority waits for the list, which answers for all copies at once.
        let may_start = self.synced || priority == Priority::High;
        // Frequent changes to the object must not defeat the backoff, but its creation or deletion is worth a new try.
        let backing_off = self.retries.get(key).is_some_and(RetryState::is_failing) && had_copy == self.has_copy(key);
        if may_start && !backing_off {
            self.queue.push(key.clone(), priority);
        }
    }

    /// Applies a change and announces its effect. Returns the priority of the copy's next request, if it needs one.
    pub(super) fn change(&mut self, key: &Key, change: impl FnOnce(&mut Slot)) -> Option<Priority> {
        let (earlier_status, had_copy, observed) = (self.status(key), self.has_copy(key), self.observed(key));
        let slot = self.slots.get_or_add(key, if self.synced { Seen::Unlisted } else { Seen::Unknown });
        change(slot);
        slot.revise_desired();
        // The controller never withdraws `Disown`, so it ends once the stray has no label.
        slot.desired.take_if(|desired| {
            **desired == Desired::Disown && next_step(desired, &slot.seen, self.spec.policy) == Step::Gone
        });

        let priority = slot.check(&self.spec);

        if slot.desired.is_none() && !self.has_copy(key) {
            self.slots.remove(key);
            self.repairs.remove(key);
        } else if !had_copy && self.slots.get(key).is_some_and(|slot| slot.desired.is_none()) {
            (self.notify)(Notice::Unplanned(key));
        }
        if self.has_copy(key) != had_copy {
            (self.notify)(Notice::Minor(key));
        }
        if self.observed(key) != observed {
            (self.notify)(Notice::Progress(key));
        }
        self.announce(key, &earlier_status);
        priority
    }

    pub(super) fn announce(&self, key: &Key, earlier_status: &SyncStatus) {
        let status = self.status(key);
        if status != *earlier_status {
            (self.notify)(if status == SyncStatus::Pending { Notice::Minor(key) } else { Notice::Progress(key) });
        }
    }
}

pub(super) fn same_desired(old: Option<&Desired>, new: Option<&Desired>) -> bool {
    old.zip(new).map_or(old.is_none() && new.is_none(), |(old, new)| old.is_like(new))
}
