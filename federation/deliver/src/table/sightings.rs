//! Merges what the watch shows with the answers to our own requests.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Problem, Reason,
    copy::{Desired, Repair, Seen, Step, next_step, ownership::Integrity},
    render::Manifest,
};
use federation_runtime::{Key, Version, simulation};
use serde_json::Value;

use super::{CopyCache, Job, Slot};
use crate::{Notice, sighting::Observation};

impl CopyCache {
    pub fn list_started(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.listed = false);
    }

    pub fn listed(&mut self, copy: Observation) {
        let federation = self.spec.federation_id.clone();
        self.update(&copy.meta.key(), |slot| {
            slot.listed = true;
            if copy.meta.resource_version.supersedes(slot.version) || slot.order.is_none() {
                slot.see(&federation, copy);
            } else if copy.meta.resource_version != slot.version {
                // Either we wrote after the list was taken, or the member was restored.
                slot.forget();
            }
        });
    }

    /// A list tells of deletions only by leaving objects out.
    pub fn list_done(&mut self) {
        self.synced = true;
        for key in self.keys() {
            self.update(&key, |slot| match slot.seen {
                _ if slot.listed => {}
                Seen::Present(_) => slot.forget(),
                Seen::Unknown if slot.version == Version::default() => slot.seen = Seen::Unlisted,
                // Versions from before the list may be those of a past that the member no longer has.
                _ => slot.version = Version::default(),
            });
        }
        (self.notify)(Notice::Listed);
    }

    pub fn changed(&mut self, copy: Observation) {
        let (key, federation) = (copy.meta.key(), self.spec.federation_id.clone());
        if self.is_news(&key, copy.meta.resource_version) {
            self.update(&key, |slot| slot.see(&federation, copy));
            // A custom kind may count its replicas in fields of which its health says nothing.
            if !self.spec.target.is_built_in() {
                (self.notify)(Notice::Progress(&key));
            }
        }
    }

    /// The object was deleted or lost our label. Only a read tells which.
    pub fn left_watch(&mut self, copy: Observation) {
        let key = copy.meta.key();
        if self.is_news(&key, copy.meta.resource_version) {
            self.update(&key, |slot| {
                (slot.seen, slot.version, slot.observed) = (Seen::Unknown, copy.meta.resource_version, copy.observed);
            });
        }
    }

    /// Takes the answer to a read. `whole` is the object, if more than its metadata was read.
    pub fn read(&mut self, key: &Key, job: &Job, copy: Observation, whole: Option<&Value>) {
        let spec = self.spec.clone();
        self.answered(key, job, Some(copy.meta.resource_version), |slot| {
            slot.see(&spec.federation_id, copy);
            if let (Some(Desired::Present { manifest, options: terms, .. }), Seen::Present(copy), Some(whole)) =
                (slot.order.as_deref(), &mut slot.seen, whole)
                && copy.digest == Some(manifest.digest())
            {
                copy.check(&spec.target, manifest, terms.undo_hand_edits, Some(whole));
            }
        });
    }

    /// Takes the answer to an apply of `manifest`.
    pub fn applied(&mut self, key: &Key, job: &Job, copy: Observation, manifest: &Manifest) {
        let integrity = Integrity::written(&copy.meta.managed_fields, manifest);
        let seen = Seen::Present(copy.record(&self.spec.federation_id, integrity));
        let marks_lost = next_step(&job.order, &seen, self.spec.policy) == Step::Update;
        self.count_repair(key, job);
        self.answered(key, job, Some(copy.meta.resource_version), |slot| {
            slot.has_inherited_marks = false;
            (slot.seen, slot.version, slot.observed) = (seen, copy.meta.resource_version, copy.observed);
        });
        if let Some(repair) = repair_by(job, manifest).filter(|_| self.slots.get(key).is_some()) {
            self.repairs.insert(key.clone(), repair.into());
            (self.notify)(Notice::Progress(key));
        }
        if marks_lost {
            self.halt(key, job, marks_rewritten(Reason::UpdateFailed));
        }
    }

    /// Takes the answer to taking our marks off.
    pub fn released(&mut self, key: &Key, job: &Job, copy: Observation) {
        let marks_stay = copy.record(&self.spec.federation_id, Integrity::Drifted { by: None }).is_ours();
        if job.order == Desired::Disown {
            self.disowned.insert(copy.meta.uid.as_str().into());
            self.change(key, |slot| drop(slot.order.take_if(|order| **order == Desired::Disown)));
        }
        self.read(key, job, copy, None);
        if marks_stay {
            self.halt(key, job, marks_rewritten(Reason::LabelRemovalFailed));
        }
    }

    pub fn not_found(&mut self, key: &Key, job: &Job) {
        self.answered(key, job, None, |slot| slot.seen = Seen::Absent);
    }

    /// The object is no longer as the job saw it.
    pub fn outdated(&mut self, key: &Key, job: &Job) {
        self.answered(key, job, None, |slot| slot.seen = Seen::Unknown);
    }

    /// Applies an answer, unless the watch has shown something later while the request was under way.
    fn answered(&mut self, key: &Key, job: &Job, version: Option<Version>, change: impl FnOnce(&mut Slot)) {
        self.change(key, |slot| {
            if slot.version == job.version
                || version.is_some_and(|version| version == slot.version || version.supersedes(slot.version))
            {
                change(slot);
            }
        });
    }

    fn is_news(&self, key: &Key, version: Version) -> bool {
        self.slots.get(key).is_none_or(|slot| version.supersedes(slot.version))
    }
}

impl Slot {
    fn see(&mut self, federation: &str, mut sighting: Observation) {
        self.has_inherited_marks = sighting.has_inherited_marks();
        let entries = std::mem::take(&mut sighting.meta.managed_fields);
        let mut copy = sighting.record(federation, Integrity::Drifted { by: None });
        let before = self.copy().filter(|before| (&before.uid, before.digest) == (&copy.uid, copy.digest));
        copy.integrity = Integrity::observed(entries, before.map(|before| &before.integrity));
        (self.seen, self.version, self.observed) =
            (Seen::Present(copy), sighting.meta.resource_version, sighting.observed);
    }

    fn forget(&mut self) {
        (self.seen, self.version) = (Seen::Unknown, Version::default());
    }
}

/// `None` for a write that brought news from the host.
fn repair_by(job: &Job, manifest: &Manifest) -> Option<Repair> {
    let by = match job.copy.as_ref().map(|copy| (&copy.integrity, copy.digest == Some(manifest.digest()))) {
        Some((Integrity::Drifted { by }, true)) if job.repairs || by.is_some() => by.as_deref().map(Into::into),
        _ if job.repairs => None,
        _ => return None,
    };
    let repair = Repair { at: simulation::now().as_second(), by, deleted: job.copy.is_none() };
    Some(repair).filter(|repair| repair.by.as_deref() != Some(FIELD_MANAGER))
}

fn marks_rewritten(reason: Reason) -> Problem {
    let cause = "the member rewrites the copy's kubefed.io label or annotations";
    Problem::terminal(reason, format!("{cause}; exempt them from its mutating webhooks and policies"))
}
