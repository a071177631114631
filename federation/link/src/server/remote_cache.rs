//! The manager's cache of one type in a pull member: the desired state of each copy, and the status that the agent last
//! sent.

use std::sync::Arc;

use federation_deliver::{Notice, Notify, SyncStatus, TypeSyncSpec};
use federation_plan::copy::{Desired, Observed, Removal};
use federation_runtime::{Key, Priority, client::LARGE_BYTES, hash::HashMap};

use crate::{
    convert::{
        desired::{self, Payload},
        read_key, status,
    },
    error::LinkError,
    wire,
};

/// How much memory an agent can make the manager spend on copies that have no desired state.
const UNPLANNED_BUDGET: usize = 64 << 20;
/// What such a copy costs beside its texts, here and in the controllers.
const OVERHEAD: usize = 512;

pub(super) struct RemoteCache {
    pub spec: Arc<TypeSyncSpec>,
    notify: Notify,
    entries: HashMap<Key, Entry>,
    last_serial: u64,
    is_listed: bool,
    unplanned_bytes: usize,
}

struct Entry {
    desired: Option<Arc<Desired>>,
    permit: Option<Box<Removal>>,
    /// The serial of `desired`, or 0 without a desired state.
    serial: u64,
    unsent: Option<Unsent>,
    /// The agent has been told that the manifest follows.
    owes_manifest: bool,
    /// The agent's status for the present serial.
    status: SyncStatus,
    has_copy: bool,
    observed: Option<Arc<Observed>>,
    /// The fingerprint of the last status that the agent has sent.
    known_fingerprint: u64,
    /// This entry's share of `unplanned_bytes`.
    charged: usize,
}

#[derive(Clone, Copy, Default)]
struct Unsent {
    high_priority: bool,
    payload: Payload,
}

impl RemoteCache {
    pub fn new(spec: Arc<TypeSyncSpec>, notify: Notify) -> Self {
        Self { spec, notify, entries: HashMap::default(), last_serial: 0, is_listed: false, unplanned_bytes: 0 }
    }

    pub fn status(&self, key: &Key) -> SyncStatus {
        self.entries.get(key).map_or(SyncStatus::Pending, |entry| entry.status.clone())
    }

    pub fn has_copy(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.has_copy)
    }

    pub fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        self.entries.get(key)?.observed.clone()
    }

    pub fn is_listed(&self) -> bool {
        self.is_listed
    }

    pub fn keys(&self) -> Vec<Key> {
        self.entries.keys().cloned().collect()
    }

    /// Sets the desired state of a copy, and returns whether the agent must be told.
    pub fn set_desired(&mut self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority) -> bool {
        if desired.is_none() && self.entries.get(key).is_none_or(|entry| entry.desired.is_none()) {
            return false;
        }
        let entry = self.entries.entry(key.clone()).or_insert_with(Entry::empty);
        let earlier = std::mem::replace(&mut entry.desired, desired);
        let digest = |desired: &Option<Arc<Desired>>| Some(desired.as_ref()?.manifest()?.digest());
        if earlier.as_ref().zip(entry.desired.as_ref()).is_some_and(|(old, new)| old.is_like(new))
            && entry.permit.is_none()
        {
            return false;
        }
        // After a start or a failover every desired state is new here, while the agent has nearly all of the manifests.
        let is_unknown =
            digest(&earlier) != digest(&entry.desired) && (earlier.is_some() || priority == Priority::High);
        entry.permit = None;
        entry.assign_serial(&mut self.last_serial);
        if entry.is_placed() {
            self.unplanned_bytes -= std::mem::take(&mut entry.charged);
        }
        let unsent = entry.unsent.get_or_insert_default();
        unsent.high_priority |= priority == Priority::High;
        if is_unknown {
            unsent.payload = Payload::WithManifest;
        }
        true
    }

    /// Attaches a permit to the desired state of a copy, and returns whether the agent must be told.
    pub fn permit(&mut self, key: &Key, removal: Removal) -> bool {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.desired.is_some()) else { return false };
        entry.permit = Some(removal.into());
        entry.assign_serial(&mut self.last_serial);
        entry.unsent.get_or_insert_default();
        true
    }

    /// Marks a copy's desired state to be sent again, with its manifest. Returns whether the copy has one.
    pub fn resend_with_manifest(&mut self, key: &Key) -> bool {
        let entry = self.entries.get_mut(key).filter(|entry| entry.desired.is_some());
        entry.map(|entry| entry.unsent.get_or_insert_default().payload = Payload::WithManifest).is_some()
    }

    /// Marks everything as unsent, and returns the keys. A permit is void, because its evidence has aged.
    pub fn restate(&mut self) -> Vec<Key> {
        for entry in self.entries.values_mut() {
            if entry.permit.take().is_some() {
                entry.assign_serial(&mut self.last_serial);
            }
            entry.unsent.get_or_insert_default();
        }
        self.keys()
    }

    /// Returns the message for this copy, without its subscription, unless it has been sent already.
    ///
    /// If the agent `takes_parts`, a large manifest is left out and [owed](Self::owed). So no desired state waits for a
    /// manifest, and the agent stops following the one before it at once.
    pub fn take_unsent(&mut self, key: &Key, takes_parts: bool) -> Option<wire::DesiredCopy> {
        let entry = self.entries.get_mut(key)?;
        let Unsent { high_priority, payload } = entry.unsent.take()?;
        entry.note_run();
        let is_large = entry.desired.as_deref().and_then(Desired::manifest).is_some_and(|it| it.size() >= LARGE_BYTES);
        let payload = match payload {
            Payload::DigestOnly if !entry.owes_manifest => Payload::DigestOnly,
            _ if takes_parts && is_large => Payload::ManifestFollows,
            _ => Payload::WithManifest,
        };
        entry.owes_manifest = payload == Payload::ManifestFollows;
        let message = entry.message(key, payload, high_priority);
        // The controllers never withdraw a `Disown`. It ends by itself in the agent, and so it does here.
        entry.desired.take_if(|desired| **desired == Desired::Disown);
        self.drop_if_empty(key);
        Some(message)
    }

    pub fn owes_manifest(&self, key: &Key, serial: u64) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.owes_manifest && entry.serial == serial)
    }

    /// Returns the message with the copy's manifest, without its subscription, if the agent is waiting for that.
    pub fn owed(&self, key: &Key) -> Option<wire::DesiredCopy> {
        let entry = self.entries.get(key).filter(|entry| entry.owes_manifest)?;
        Some(entry.message(key, Payload::WithManifest, true))
    }

    pub fn manifest_sent(&mut self, key: &Key) {
        if let Some(entry) = self.entries.get_mut(key) {
            entry.owes_manifest = false;
        }
    }

    pub fn drop_if_empty(&mut self, key: &Key) {
        if self.entries.get(key).is_some_and(|entry| entry.desired.is_none() && !entry.has_copy) {
            self.unplanned_bytes -= self.entries.remove(key).map_or(0, |entry| entry.charged);
        }
    }

    pub fn listed(&mut self) {
        if !std::mem::replace(&mut self.is_listed, true) {
            (self.notify)(Notice::Listed);
        }
    }

    pub fn receive_status(&mut self, mut status: wire::CopyStatus) -> Result<(), LinkError> {
        let key = read_key(&std::mem::take(&mut status.key))?;
        status.subscription = 0;
        let entry = self.entries.entry(key.clone()).or_insert_with(Entry::empty);
        entry.known_fingerprint = status::fingerprint(&status);
        let is_current = entry.desired.is_some() && status.serial == entry.serial;
        if is_current {
            // An agent reports on a desired state only once it has the manifest.
            entry.owes_manifest = false;
            entry.status = status::read_sync_status(&status);
            desired::explain_withheld(&mut entry.status, &self.spec, entry.desired.as_deref());
        }
        status::discount_health(&mut status, &self.spec.target);
        let observed = status.observed.map(|observed| status::read_observed(observed, self.spec.collects_status));
        let is_news = entry.observed.as_deref() != observed.as_ref();
        let has_come = !entry.has_copy && status.has_copy;
        (entry.has_copy, entry.observed) = (status.has_copy, observed.map(Arc::new));
        entry.note_run();

        let charge = if entry.is_placed() { 0 } else { OVERHEAD + key.name().len() + entry.observed_bytes() };
        self.unplanned_bytes = self.unplanned_bytes + charge - std::mem::replace(&mut entry.charged, charge);
        if self.unplanned_bytes > UNPLANNED_BUDGET {
            (entry.has_copy, entry.known_fingerprint) = (false, 0);
            self.drop_if_empty(&key);
            let (resource, limit_mib) = (self.spec.resource.qualified_name(), UNPLANNED_BUDGET >> 20);
            return Err(LinkError::TooManyUnplanned { resource, limit_mib });
        }
        if has_come && entry.desired.is_none() {
            (self.notify)(Notice::Unplanned(&key));
        }
        if is_news || (is_current && entry.status != SyncStatus::Pending) {
            (self.notify)(Notice::Progress(&key));
        }
        if entry.unsent.is_none() {
            self.drop_if_empty(&key);
        }
        Ok(())
    }
}

impl Entry {
    fn empty() -> Self {
        Self {
            desired: None,
            permit: None,
            serial: 0,
            unsent: None,
            owes_manifest: false,
            status: SyncStatus::Pending,
            has_copy: false,
            observed: None,
            known_fingerprint: 0,
            charged: 0,
        }
    }

    fn message(&self, key: &Key, payload: Payload, high_priority: bool) -> wire::DesiredCopy {
        wire::DesiredCopy {
            serial: self.serial,
            known_fingerprint: self.known_fingerprint,
            high_priority,
            permit: self.permit.as_deref().map(desired::write_permit),
            ..desired::write_desired(key, self.desired.as_deref(), payload)
        }
    }

    fn assign_serial(&mut self, last_serial: &mut u64) {
        *last_serial += 1;
        self.serial = if self.desired.is_some() { *last_serial } else { 0 };
        self.status = SyncStatus::Pending;
    }

    /// Records in the desired state that the copy has run. An agent that has restarted may not know that, and the
    /// desired state may be older than the run.
    fn note_run(&mut self) {
        if let Some((desired, observed)) = self.desired.as_mut().zip(self.observed.as_deref()) {
            desired.note_run(observed);
        }
    }

    /// Whether the controllers have placed this copy. A `Disown` only answers what the agent has reported, so it earns
    /// the agent no more memory.
    fn is_placed(&self) -> bool {
        self.desired.as_deref().is_some_and(|desired| *desired != Desired::Disown)
    }

    fn observed_bytes(&self) -> usize {
        let texts = self.observed.iter().flat_map(|observed| [&observed.message, &observed.status]);
        let fields = self.observed.iter().flat_map(|observed| &observed.ignored_fields).map(String::len);
        texts.flatten().map(|text| text.len()).chain(fields).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn made_up_copies_use_up_the_budget_even_when_each_is_disowned() {
        let mut cache = RemoteCache::new(desired::read_spec(&wire::TypeSpec::default()).into(), Arc::new(|_| {}));
        let refused = (0..UNPLANNED_BUDGET / OVERHEAD).find(|number| {
            let key = Key::new(Some("shop"), &format!("made-up-{number}"));
            let outcome =
                cache.receive_status(wire::CopyStatus { key: key.to_string(), has_copy: true, ..Default::default() });
            cache.set_desired(&key, Some(Desired::Disown.into()), Priority::Low);
            cache.take_unsent(&key, true);
            outcome.is_err()
        });
        assert!(refused.is_some_and(|count| count > 100_000), "{refused:?}");
    }
}
