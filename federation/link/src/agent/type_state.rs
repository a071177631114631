//! One type in the agent: the orders that it has, and the channel of `deliver` that carries them out.

use std::sync::Arc;

use federation_deliver::{MemberClient, Notice, SyncStatus, TypeSync, TypeSyncSpec};
use federation_plan::{
    Problem, Reason,
    copy::{Desired, Removal},
};
use federation_runtime::{
    Key, Priority,
    hash::{HashMap, HashSet},
};
use futures::future::{AbortHandle, abortable};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    Subject,
    memory::Memory,
    runs::SucceededRuns,
    stand_ins::{lasting, remembered, suspended},
    state::Work,
};
use crate::{
    convert::{
        orders::{Unread, read_order, read_permit, read_spec, write_order},
        read_key, sightings,
    },
    outbox::{Lane, Outbox},
    wire::{self, ToManager},
};

pub(super) struct TypeState {
    number: u32,
    pub spec: wire::Spec,
    local: Arc<TypeSyncSpec>,
    channel: Arc<dyn TypeSync>,
    stop: AbortHandle,
    outbox: Arc<Outbox<Subject>>,
    /// To hold or to vacate. Only the former outlast a manager's subscription.
    orders: HashMap<Key, Desired>,
    succeeded: SucceededRuns,
    /// The copies that run once and have changed since [`Self::note_runs`].
    changed_runs: Arc<Mutex<HashSet<Key>>>,
    subscription: Option<Subscription>,
}

/// What one channel of the manager has said, and been told.
struct Subscription {
    channel: u32,
    is_caught_up: bool,
    copies: HashMap<Key, Exchange>,
    /// Orders that wait until a revision has been stored.
    deferred: HashMap<Key, Deferred>,
}

#[derive(Default)]
struct Exchange {
    standing: Standing,
    /// The fingerprint of the sighting that the manager has.
    seen: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    /// Any order that we have is from before, and is not followed.
    #[default]
    Unconfirmed,
    LacksManifest {
        has_asked: bool,
    },
    Confirmed {
        serial: u64,
    },
}

struct Deferred {
    revision: u64,
    priority: Priority,
    permit: Option<Removal>,
}

impl TypeState {
    /// `wake` is notified when there is work for [`Self::note_runs`].
    pub fn open(
        number: u32,
        spec: wire::Spec,
        member: &dyn MemberClient,
        outbox: Arc<Outbox<Subject>>,
        wake: Arc<Notify>,
    ) -> (Self, Work) {
        let local = Arc::new(read_spec(&spec));
        let (notices, is_custom) = (outbox.clone(), !local.target.is_built_in() && !spec.observes_only);
        let changed_runs = Arc::<Mutex<HashSet<Key>>>::default();
        let runs = (local.target.runs_once() && !spec.observes_only).then(|| changed_runs.clone());
        let notify = move |notice: Notice<'_>| {
            if let (Some(runs), Notice::Progress(key)) = (&runs, notice) {
                runs.lock().insert(key.clone());
                wake.notify_one();
            }
            let subject = match notice {
                Notice::Progress(key) if is_custom => Subject::Stirred(number, key.clone()),
                Notice::Progress(key) | Notice::Unplanned(key) | Notice::Minor(key) => {
                    Subject::Copy(number, key.clone())
                }
                Notice::Listed => Subject::Sweep(number),
            };
            notices.push(Lane::High, subject);
        };
        let (channel, work) = member.open(local.clone(), Arc::new(notify));
        let (work, stop) = abortable(work);
        let (orders, succeeded) = Default::default();
        (Self { number, spec, local, channel, stop, outbox, orders, succeeded, changed_runs, subscription: None }, work)
    }

    /// Has each run stored that has succeeded since the last call.
    pub fn note_runs(&mut self, memory: &mut Memory) {
        let changed = std::mem::take(&mut *self.changed_runs.lock());
        for key in changed {
            if let (Some(order), Some(observed)) = (self.orders.get(&key), self.channel.observed(&key))
                && self.succeeded.note(&key, order, &observed)
            {
                memory.changed_urgently();
            }
        }
    }

    pub fn is_for_the_same_copies(&self, spec: &wire::Spec) -> bool {
        let own = &self.spec;
        (&own.federation_id, &own.group, &own.plural, own.observes_only)
            == (&spec.federation_id, &spec.group, &spec.plural, spec.observes_only)
    }

    pub fn channel_number(&self) -> Option<u32> {
        self.subscription.as_ref().map(|subscription| subscription.channel)
    }

    pub fn holds(&self) -> impl Iterator<Item = (&Key, &Desired)> {
        self.orders.iter().filter(|(_, order)| is_hold(order))
    }

    pub fn snapshot(&self) -> wire::Remembered {
        let write = |(key, order)| {
            let mut message = write_order(key, Some(&lasting(order)), true);
            if let Some(wire::Wish::Hold(hold)) = &mut message.wish {
                hold.succeeded = self.succeeded.contains(key);
            }
            message
        };
        let mut orders: Vec<_> = self.holds().map(write).collect();
        orders.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        wire::Remembered { spec: Some(self.spec.clone()), orders }
    }

    /// Takes stored orders, and follows none of them yet.
    pub fn recall(&mut self, stored: &[wire::Order]) {
        for message in stored {
            match (read_key(&message.key), read_order(message, &self.local, None)) {
                (Ok(key), Ok(Some(order))) if is_hold(&order) => {
                    if matches!(&message.wish, Some(wire::Wish::Hold(hold)) if hold.succeeded) {
                        self.succeeded.insert(&key, &order);
                    }
                    self.channel.set_desired(&key, suspended(&order), Priority::Low);
                    self.orders.insert(key, order);
                }
                _ => tracing::warn!(key = ?message.key, "skipping a stored order that cannot be read"),
            }
        }
    }

    pub fn suspend(&mut self) {
        self.unbind(suspended);
    }

    pub fn act_alone(&mut self) {
        let runs_once = self.local.target.runs_once();
        self.unbind(|order| remembered(order, runs_once));
    }

    /// Ends every removal, and has the channel follow what `stand_in` makes of each order.
    fn unbind(&mut self, stand_in: impl Fn(&Desired) -> Option<Arc<Desired>>) {
        self.subscription = None;
        self.orders.retain(|key, order| {
            self.channel.set_desired(key, stand_in(order), Priority::Low);
            is_hold(order)
        });
    }

    pub fn bind(&mut self, channel: u32) {
        if self.subscription.is_some() {
            self.suspend();
        }
        self.subscription = Some(Subscription {
            channel,
            is_caught_up: false,
            copies: HashMap::default(),
            deferred: HashMap::default(),
        });
    }

    pub fn caught_up(&mut self) {
        self.subscription.iter_mut().for_each(|subscription| subscription.is_caught_up = true);
        self.sweep();
    }

    pub fn forget_unconfirmed(&mut self, memory: &mut Memory) {
        let Some(subscription) = &self.subscription else { return };
        let is_unconfirmed =
            |key: &Key| subscription.copies.get(key).is_none_or(|exchange| exchange.standing == Standing::Unconfirmed);
        for (key, _) in self.orders.extract_if(|key, _| is_unconfirmed(key)) {
            self.channel.set_desired(&key, None, Priority::Low);
            self.succeeded.remove(&key);
            memory.withdrew();
        }
    }

    pub fn order(&mut self, message: &wire::Order, memory: &mut Memory) -> Result<(), String> {
        let key = read_key(&message.key)?;
        let Some(subscription) = &mut self.subscription else { return Ok(()) };
        let (priority, lane) = if message.fresh { (Priority::High, Lane::High) } else { (Priority::Low, Lane::Low) };
        // Later on, a sighting may be on its way that the manager did not have when it wrote.
        let seen = if subscription.is_caught_up { 0 } else { message.seen };
        let exchange = subscription.copies.entry(key.clone()).or_insert(Exchange { seen, ..Exchange::default() });
        let was_confirmed = matches!(exchange.standing, Standing::Confirmed { .. });
        self.outbox.push(lane, Subject::Copy(self.number, key.clone()));

        let earlier = self.orders.remove(&key);
        let was_deferred = subscription.deferred.remove(&key).is_some();
        let mut order = match read_order(message, &self.local, earlier.as_ref()) {
            Ok(order) => order,
            Err(unread) => {
                exchange.standing = Standing::LacksManifest { has_asked: false };
                self.channel.set_desired(&key, earlier.as_ref().and_then(suspended), priority);
                self.orders.extend(earlier.filter(is_hold).map(|earlier| (key.clone(), earlier)));
                return match unread {
                    Unread::NeedsManifest => Ok(()),
                    Unread::Malformed => Err(format!("the order for {key} cannot be read; upgrade the agent")),
                };
            }
        };
        self.succeeded.reconcile(&key, order.as_mut());
        let is_unchanged = earlier.as_ref().zip(order.as_ref()).is_some_and(|(old, new)| old.is_like(new));
        match (earlier.as_ref().is_some_and(is_hold), order.as_ref().is_some_and(is_hold)) {
            (true, false) => memory.withdrew(),
            (true, true) if !is_unchanged && order.as_ref().is_some_and(may_remove) => memory.withdrew(),
            (_, true) if !is_unchanged => memory.changed(),
            _ => {}
        }
        let standing = order.clone().filter(|order| *order != Desired::Disown);
        exchange.standing =
            if standing.is_some() { Standing::Confirmed { serial: message.serial } } else { Standing::Unconfirmed };
        self.orders.extend(standing.map(|order| (key.clone(), order)));

        let permit = message.permit.as_ref().and_then(read_permit);
        let is_in_force = is_unchanged && was_confirmed && !was_deferred;
        if order.as_ref().is_some_and(may_remove)
            && !is_in_force
            && let Some(revision) = memory.await_withdrawals()
        {
            self.channel.set_desired(&key, order.as_ref().and_then(suspended), priority);
            subscription.deferred.insert(key, Deferred { revision, priority, permit });
            return Ok(());
        }
        // Giving the order again would void the channel's finding that the copy must be replaced.
        if !(is_in_force && permit.is_some()) {
            self.channel.set_desired(&key, order.map(Arc::new), priority);
        }
        permit.into_iter().for_each(|removal| self.channel.permit(&key, removal));
        Ok(())
    }

    pub fn resume_removals(&mut self, memory: &Memory) {
        let Some(subscription) = &mut self.subscription else { return };
        subscription.deferred.retain(|key, Deferred { revision, priority, permit }| {
            self.outbox.push(Lane::High, Subject::Copy(self.number, key.clone()));
            if memory.has(*revision) {
                self.channel.set_desired(key, self.orders.get(key).cloned().map(Arc::new), *priority);
                permit.take().into_iter().for_each(|removal| self.channel.permit(key, removal));
            }
            !memory.has(*revision)
        });
    }

    /// Has every copy looked at, and then the manager told that there are no others.
    pub fn sweep(&self) {
        let Some(subscription) = self.subscription.as_ref().filter(|it| it.is_caught_up && self.channel.is_listed())
        else {
            return;
        };
        for key in subscription.copies.keys().cloned().chain(self.channel.keys()) {
            self.outbox.push(Lane::Low, Subject::Copy(self.number, key));
        }
        self.outbox.push(Lane::Low, Subject::Listed { channel: subscription.channel });
    }

    /// What the manager should hear of this copy. Unless `is_stirred`, that is nothing which it has heard before.
    pub fn word(&mut self, key: &Key, is_stirred: bool, memory: &Memory) -> Option<ToManager> {
        let subscription = self.subscription.as_mut().filter(|it| it.is_caught_up || it.copies.contains_key(key))?;
        let (channel, exchange) = (subscription.channel, subscription.copies.entry(key.clone()).or_default());
        let (serial, report) = match exchange.standing {
            Standing::LacksManifest { has_asked: false } => {
                exchange.standing = Standing::LacksManifest { has_asked: true };
                return Some(ToManager::Want(wire::Want { channel, key: key.to_string() }));
            }
            Standing::LacksManifest { has_asked: true } => return None,
            Standing::Unconfirmed => (0, SyncStatus::Pending),
            Standing::Confirmed { serial } if subscription.deferred.contains_key(key) => {
                (serial, awaiting_save(memory))
            }
            Standing::Confirmed { serial } => (serial, self.channel.status(key)),
        };
        // Until the list, what the manager has is better than what we know.
        if report == SyncStatus::Pending && !self.channel.is_listed() {
            return None;
        }
        let observed = self
            .channel
            .observed(key)
            .or_else(|| self.succeeded.observed(key).filter(|_| report == SyncStatus::Finished));
        let sighting = sightings::write(serial, report, self.channel.has_copy(key), observed.as_deref());
        let fingerprint = sightings::fingerprint(&sighting);
        let is_news = std::mem::replace(&mut exchange.seen, fingerprint) != fingerprint;
        if fingerprint == 0 && exchange.standing == Standing::Unconfirmed && subscription.is_caught_up {
            subscription.copies.remove(key);
        }
        (is_news || is_stirred)
            .then(|| ToManager::Sighting(wire::Sighting { channel, key: key.to_string(), ..sighting }))
    }
}

impl Drop for TypeState {
    fn drop(&mut self) {
        self.stop.abort();
    }
}

fn is_hold(order: &Desired) -> bool {
    order.manifest().is_some()
}

/// Such an order waits for a save, or a restart could make the old copy again from the order before it.
fn may_remove(order: &Desired) -> bool {
    matches!(order, Desired::Absent { .. }) || order.options().recreate_if_immutable
}

fn awaiting_save(memory: &Memory) -> SyncStatus {
    memory.failure.as_ref().map_or(SyncStatus::Pending, |cause| {
        let message = format!("the copy stays until the agent can store its state in the member: {cause}");
        SyncStatus::Problem(Problem::transient(Reason::DeletionFailed, message))
    })
}
