//! Merges what the watch shows with the answers to our own requests.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Problem, Reason,
    copy::{Desired, Repair, Seen, Step, next_step, ownership::Integrity},
    json::Value,
    render::Manifest,
};
use federation_runtime::{Key, Version, simulation};

use super::{copies::CopyCache, decision::Decision, observation::Observation, slots::Slot};
use crate::interface::Notice;

impl CopyCache {
    /// Begins a list, after which `list_done` can tell which copies it has left out.
    pub fn list_started(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.listed = false);
    }

    /// Records one object of a list.
    pub fn listed(&mut self, copy: Observation) {
        let federation = self.spec.federation_id.clone();
        self.update(&copy.meta.key(), |slot| {
            slot.listed = true;
            if copy.meta.resource_version.supersedes(slot.version) || slot.desired.is_none() {
                slot.record_observation(&federation, copy);
            } else if copy.meta.resource_version != slot.version {
                // Either we wrote after the list was taken, or the member was restored.
                slot.forget();
            }
        });
    }

    /// Ends a list. A list tells of deletions only by leaving objects out, so each copy that it lacks is read again.
    pub fn list_done(&mut self) {
        self.synced = true;
        for key in self.keys() {
            self.update(&key, |slot| match slot.seen {
                _ if slot.listed => {}
                Seen::Present(_) => slot.forget(),
                Seen::Unknown if slot.version == Version::default() => slot.seen = Seen::Unlisted,
                // The member may have been restored, so a version from before the list may be later than any that it
                // now has.
                _ => slot.version = Version::default(),
            });
        }
        (self.notify)(Notice::Listed);
    }

    /// Records a watch event for an object that was added or modified.
    pub fn changed(&mut self, copy: Observation) {
        let (key, federation) = (copy.meta.key(), self.spec.federation_id.clone());
        if self.is_later(&key, copy.meta.resource_version) {
            self.update(&key, |slot| slot.record_observation(&federation, copy));
            // A custom kind may count its replicas in fields that its health ignores, so every change is announced.
            if !self.spec.target.is_built_in() {
                (self.notify)(Notice::Progress(&key));
            }
        }
    }

    /// Records that the object was deleted or lost our label. Only a read tells which.
    pub fn left_watch(&mut self, copy: Observation) {
        let key = copy.meta.key();
        if self.is_later(&key, copy.meta.resource_version) {
            self.update(&key, |slot| {
                (slot.seen, slot.version, slot.observed) = (Seen::Unknown, copy.meta.resource_version, copy.observed);
            });
        }
    }

    /// Records the answer to a read. `whole` is the object, if more than its metadata was read.
    pub fn read(&mut self, key: &Key, decision: &Decision, copy: Observation, whole: Option<&Value>) {
        let spec = self.spec.clone();
        self.answered(key, decision, Some(copy.meta.resource_version), |slot| {
            slot.record_observation(&spec.federation_id, copy);
            if let (Some(Desired::Present { manifest, options, .. }), Seen::Present(copy), Some(whole)) =
                (slot.desired.as_deref(), &mut slot.seen, whole)
                && copy.digest == Some(manifest.digest())
            {
                copy.check(&spec.target, manifest, *options, Some(whole));
            }
        });
    }

    /// Records the answer to an apply of `manifest`.
    pub fn applied(&mut self, key: &Key, decision: &Decision, copy: Observation, manifest: &Manifest) {
        let integrity = Integrity::written(&copy.meta.managed_fields, manifest);
        let seen = Seen::Present(copy.record(&self.spec.federation_id, integrity));
        let marks_lost = next_step(&decision.desired, &seen, self.spec.policy) == Step::Update;
        self.count_repair(key, decision);
        self.answered(key, decision, Some(copy.meta.resource_version), |slot| {
            slot.has_inherited_marks = false;
            (slot.seen, slot.version, slot.observed) = (seen, copy.meta.resource_version, copy.observed);
        });
        if let Some(repair) = repair_by(decision, manifest).filter(|_| self.slots.get(key).is_some()) {
            self.repairs.insert(key.clone(), repair.into());
            (self.notify)(Notice::Progress(key));
        }
        if marks_lost {
            self.fail_and_stop(key, decision, marks_rewritten(Reason::UpdateFailed));
        }
    }

    /// Records the answer to the patch that removes our marks.
    pub fn orphaned(&mut self, key: &Key, decision: &Decision, copy: Observation) {
        let marks_stay = copy.record(&self.spec.federation_id, Integrity::Drifted { by: None }).is_ours();
        if decision.desired == Desired::Disown {
            self.disowned.insert(copy.meta.uid.as_str().into());
            self.change(key, |slot| drop(slot.desired.take_if(|desired| **desired == Desired::Disown)));
        }
        self.read(key, decision, copy, None);
        if marks_stay {
            self.fail_and_stop(key, decision, marks_rewritten(Reason::LabelRemovalFailed));
        }
    }

    /// Records that a read has confirmed the object's absence.
    pub fn not_found(&mut self, key: &Key, decision: &Decision) {
        self.answered(key, decision, None, |slot| slot.seen = Seen::Absent);
    }

    /// Records that the object has changed since the decision, so that it is read again.
    pub fn outdated(&mut self, key: &Key, decision: &Decision) {
        self.answered(key, decision, None, |slot| slot.seen = Seen::Unknown);
    }

    /// Applies an answer, unless the watch has shown something later while the request was under way.
    fn answered(&mut self, key: &Key, decision: &Decision, version: Option<Version>, change: impl FnOnce(&mut Slot)) {
        self.change(key, |slot| {
            if slot.version == decision.version
                || version.is_some_and(|version| version == slot.version || version.supersedes(slot.version))
            {
                change(slot);
            }
        });
    }

    fn is_later(&self, key: &Key, version: Version) -> bool {
        self.slots.get(key).is_none_or(|slot| version.supersedes(slot.version))
    }
}

impl Slot {
    fn record_observation(&mut self, federation: &str, mut observation: Observation) {
        self.has_inherited_marks = observation.has_inherited_marks();
        let entries = std::mem::take(&mut observation.meta.managed_fields);
        let mut copy = observation.record(federation, Integrity::Drifted { by: None });
        let before = self.copy().filter(|before| (&before.uid, before.digest) == (&copy.uid, copy.digest));
        copy.integrity = Integrity::observed(entries, before.map(|before| &before.integrity));
        (self.seen, self.version, self.observed) =
            (Seen::Present(copy), observation.meta.resource_version, observation.observed);
    }

    fn forget(&mut self) {
        (self.seen, self.version) = (Seen::Unknown, Version::default());
    }
}

/// The repair that an apply has made. `None` if the apply brought a change from the host.
fn repair_by(decision: &Decision, manifest: &Manifest) -> Option<Repair> {
    let by = match decision.copy.as_ref().map(|copy| (&copy.integrity, copy.digest == Some(manifest.digest()))) {
        Some((Integrity::Drifted { by }, true)) if decision.is_repair || by.is_some() => by.as_deref().map(Into::into),
        _ if decision.is_repair => None,
        _ => return None,
    };
    let repair = Repair { at: simulation::now().as_second(), by, deleted: decision.copy.is_none() };
    Some(repair).filter(|repair| repair.by.as_deref() != Some(FIELD_MANAGER))
}

fn marks_rewritten(reason: Reason) -> Problem {
    let cause = "the member rewrites the copy's kubefed.io label or annotations";
    Problem::terminal(reason, format!("{cause}; exempt them from its mutating webhooks and policies"))
}
