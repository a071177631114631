//! The manager's picture of one of an agent's channels: the orders given, and what the agent last said of each copy.

use std::sync::Arc;

use federation_deliver::{Notice, Notify, SyncStatus, TypeSyncSpec};
use federation_plan::copy::{Desired, Observed, Removal};
use federation_runtime::{Key, Priority, hash::HashMap};

use crate::{
    convert::{orders, read_key, sightings},
    wire,
};

/// What an agent may make us keep of copies that have no order.
const UNORDERED_BUDGET: usize = 64 << 20;
/// What such a copy costs beside its texts, here and in the controllers.
const OVERHEAD: usize = 512;

pub(super) struct RemoteCache {
    pub spec: Arc<TypeSyncSpec>,
    notify: Notify,
    entries: HashMap<Key, Entry>,
    last_serial: u64,
    is_listed: bool,
    unordered_bytes: usize,
}

struct Entry {
    order: Option<Arc<Desired>>,
    permit: Option<Box<Removal>>,
    /// 0 without an order.
    serial: u64,
    unsent: Option<Sending>,
    /// About the present serial.
    report: SyncStatus,
    holds_copy: bool,
    observed: Option<Arc<Observed>>,
    /// The fingerprint of the last sighting.
    seen: u64,
    /// Its share of `unordered_bytes`.
    charged: usize,
}

#[derive(Clone, Copy, Default)]
struct Sending {
    fresh: bool,
    with_manifest: bool,
}

impl RemoteCache {
    pub fn new(spec: Arc<TypeSyncSpec>, notify: Notify) -> Self {
        Self { spec, notify, entries: HashMap::default(), last_serial: 0, is_listed: false, unordered_bytes: 0 }
    }

    pub fn report(&self, key: &Key) -> SyncStatus {
        self.entries.get(key).map_or(SyncStatus::Pending, |entry| entry.report.clone())
    }

    pub fn has_copy(&self, key: &Key) -> bool {
        self.entries.get(key).is_some_and(|entry| entry.holds_copy)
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

    /// Returns whether the agent must be told.
    pub fn order(&mut self, key: &Key, order: Option<Arc<Desired>>, priority: Priority) -> bool {
        if order.is_none() && self.entries.get(key).is_none_or(|entry| entry.order.is_none()) {
            return false;
        }
        let entry = self.entries.entry(key.clone()).or_insert_with(Entry::blank);
        let earlier = std::mem::replace(&mut entry.order, order);
        let digest = |order: &Option<Arc<Desired>>| Some(order.as_ref()?.manifest()?.digest());
        if earlier.as_ref().zip(entry.order.as_ref()).is_some_and(|(old, new)| old.is_like(new))
            && entry.permit.is_none()
        {
            return false;
        }
        // After a start or a failover every order is new here, and the agent has nearly all of the manifests.
        let is_unknown = digest(&earlier) != digest(&entry.order) && (earlier.is_some() || priority == Priority::High);
        entry.permit = None;
        entry.renumber(&mut self.last_serial);
        if entry.is_placed() {
            self.unordered_bytes -= std::mem::take(&mut entry.charged);
        }
        let sending = entry.unsent.get_or_insert_default();
        sending.fresh |= priority == Priority::High;
        sending.with_manifest |= is_unknown;
        true
    }

    /// Returns whether the agent must be told.
    pub fn permit(&mut self, key: &Key, removal: Removal) -> bool {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.order.is_some()) else { return false };
        entry.permit = Some(removal.into());
        entry.renumber(&mut self.last_serial);
        entry.unsent.get_or_insert_default();
        true
    }

    /// Returns whether there is such an order.
    pub fn resend_with_manifest(&mut self, key: &Key) -> bool {
        let entry = self.entries.get_mut(key).filter(|entry| entry.order.is_some());
        entry.map(|entry| entry.unsent.get_or_insert_default().with_manifest = true).is_some()
    }

    /// Marks everything as unsent, and returns the keys. A permit is void, because its evidence has aged.
    pub fn restate(&mut self) -> Vec<Key> {
        for entry in self.entries.values_mut() {
            if entry.permit.take().is_some() {
                entry.renumber(&mut self.last_serial);
            }
            entry.unsent.get_or_insert_default();
        }
        self.keys()
    }

    /// The message for this copy, less its channel, unless it has been sent already.
    pub fn take_unsent(&mut self, key: &Key) -> Option<wire::Order> {
        let entry = self.entries.get_mut(key)?;
        let Sending { fresh, with_manifest } = entry.unsent.take()?;
        entry.note_run();
        let message = wire::Order {
            serial: entry.serial,
            seen: entry.seen,
            fresh,
            permit: entry.permit.as_deref().map(orders::write_permit),
            ..orders::write_order(key, entry.order.as_deref(), with_manifest)
        };
        // Nobody withdraws an order about a stray. It ends by itself in the agent.
        entry.order.take_if(|order| **order == Desired::Disown);
        self.drop_if_blank(key);
        Some(message)
    }

    pub fn drop_if_blank(&mut self, key: &Key) {
        if self.entries.get(key).is_some_and(|entry| entry.order.is_none() && !entry.holds_copy) {
            self.unordered_bytes -= self.entries.remove(key).map_or(0, |entry| entry.charged);
        }
    }

    pub fn listed(&mut self) {
        if !std::mem::replace(&mut self.is_listed, true) {
            (self.notify)(Notice::Listed);
        }
    }

    pub fn sighted(&mut self, mut sighting: wire::Sighting) -> Result<(), String> {
        let key = read_key(&std::mem::take(&mut sighting.key))?;
        sighting.channel = 0;
        let entry = self.entries.entry(key.clone()).or_insert_with(Entry::blank);
        entry.seen = sightings::fingerprint(&sighting);
        let is_current = entry.order.is_some() && sighting.serial == entry.serial;
        if is_current {
            entry.report = sightings::read_report(&sighting);
            orders::explain_withheld(&mut entry.report, &self.spec, entry.order.as_deref());
        }
        sightings::discount_health(&mut sighting, &self.spec.target);
        let observed = sighting.observed.map(|observed| sightings::read_observed(observed, self.spec.collects_status));
        let is_news = entry.observed.as_deref() != observed.as_ref();
        let has_come = !entry.holds_copy && sighting.holds_copy;
        (entry.holds_copy, entry.observed) = (sighting.holds_copy, observed.map(Arc::new));
        entry.note_run();

        let charge = if entry.is_placed() { 0 } else { OVERHEAD + key.name().len() + entry.observed_bytes() };
        self.unordered_bytes = self.unordered_bytes + charge - std::mem::replace(&mut entry.charged, charge);
        if self.unordered_bytes > UNORDERED_BUDGET {
            (entry.holds_copy, entry.seen) = (false, 0);
            self.drop_if_blank(&key);
            let (name, limit) = (self.spec.resource.qualified_name(), UNORDERED_BUDGET >> 20);
            return Err(format!("the agent reports more than {limit} MiB about {name} that are not placed there"));
        }
        if has_come && entry.order.is_none() {
            (self.notify)(Notice::Unplanned(&key));
        }
        if is_news || (is_current && entry.report != SyncStatus::Pending) {
            (self.notify)(Notice::Progress(&key));
        }
        if entry.unsent.is_none() {
            self.drop_if_blank(&key);
        }
        Ok(())
    }
}

impl Entry {
    fn blank() -> Self {
        Self {
            order: None,
            permit: None,
            serial: 0,
            unsent: None,
            report: SyncStatus::Pending,
            holds_copy: false,
            observed: None,
            seen: 0,
            charged: 0,
        }
    }

    fn renumber(&mut self, last_serial: &mut u64) {
        *last_serial += 1;
        self.serial = if self.order.is_some() { *last_serial } else { 0 };
        self.report = SyncStatus::Pending;
    }

    /// An agent that has restarted may not know that the copy has run, and the order may be older than the run.
    fn note_run(&mut self) {
        if let Some((order, observed)) = self.order.as_mut().zip(self.observed.as_deref()) {
            order.note_run(observed);
        }
    }

    /// An order about a stray is only an answer to what the agent has said, so it earns the agent no more room.
    fn is_placed(&self) -> bool {
        self.order.as_deref().is_some_and(|order| *order != Desired::Disown)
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
        let mut cache = RemoteCache::new(orders::read_spec(&wire::Spec::default()).into(), Arc::new(|_| {}));
        let refused = (0..UNORDERED_BUDGET / OVERHEAD).find(|number| {
            let key = Key::new(Some("shop"), &format!("made-up-{number}"));
            let outcome =
                cache.sighted(wire::Sighting { key: key.to_string(), holds_copy: true, ..Default::default() });
            cache.order(&key, Some(Desired::Disown.into()), Priority::Low);
            cache.take_unsent(&key);
            outcome.is_err()
        });
        assert!(refused.is_some_and(|count| count > 100_000), "{refused:?}");
    }
}
