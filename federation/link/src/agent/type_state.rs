//! One type in the agent: the desired state of its copies, and the `TypeSync` that applies it.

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
use futures::future::{AbortHandle, Abortable, BoxFuture, abortable};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{
    fallback::{for_storage, suspended, while_alone},
    outgoing::{Outgoing, Report, TypeId},
    runs::SucceededRuns,
    saves::SaveTracker,
};
use crate::{
    convert::{
        desired::{Payload, ReadError, read_desired, read_permit, read_spec, write_desired},
        read_key, status,
    },
    error::LinkError,
    outbox::{Outbox, SendPriority},
    wire::{self, ToManager},
};

/// The future that drives one type's watch and writes. It ends when its [`TypeState`] is dropped.
pub(super) type Work = Abortable<BoxFuture<'static, ()>>;

pub(super) struct TypeState {
    id: TypeId,
    pub spec: wire::TypeSpec,
    sync_spec: Arc<TypeSyncSpec>,
    sync: Arc<dyn TypeSync>,
    stop: AbortHandle,
    outbox: Arc<Outbox<Outgoing>>,
    /// The copies that are to be present or absent. Only the former outlast a subscription.
    desired: HashMap<Key, Desired>,
    succeeded: SucceededRuns,
    /// The copies that run once and have changed since [`Self::note_runs`].
    changed_runs: Arc<Mutex<HashSet<Key>>>,
    subscription: Option<Subscription>,
}

/// What the manager has sent for this type in one subscription, and what it has been told.
struct Subscription {
    id: u32,
    is_caught_up: bool,
    copies: HashMap<Key, CopySync>,
    /// The desired states that may remove a copy, and so wait until a revision has been stored.
    deferred: HashMap<Key, Deferred>,
}

#[derive(Default)]
struct CopySync {
    confirmation: Confirmation,
    /// The fingerprint of the status that the manager has.
    known_fingerprint: u64,
}

/// Whether the present subscription has stated the desired state of a copy.
#[derive(Clone, Copy, Default, PartialEq)]
enum Confirmation {
    /// Any desired state that the agent has is from before this subscription, and is not followed.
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
    /// Opens the type's `TypeSync`. `wake` is notified when there is work for [`Self::note_runs`].
    pub fn open(
        id: TypeId,
        spec: wire::TypeSpec,
        member: &dyn MemberClient,
        outbox: Arc<Outbox<Outgoing>>,
        wake: Arc<Notify>,
    ) -> (Self, Work) {
        let sync_spec = Arc::new(read_spec(&spec));
        let (notices, is_custom) = (outbox.clone(), !sync_spec.target.is_built_in() && !spec.observes_only);
        let changed_runs = Arc::<Mutex<HashSet<Key>>>::default();
        let runs = (sync_spec.target.runs_once() && !spec.observes_only).then(|| changed_runs.clone());
        let notify = move |notice: Notice<'_>| {
            if let (Some(runs), Notice::Progress(key)) = (&runs, notice) {
                runs.lock().insert(key.clone());
                wake.notify_one();
            }
            let item = match notice {
                Notice::Progress(key) if is_custom => Outgoing::Copy(id, key.clone(), Report::Always),
                Notice::Progress(key) | Notice::Unplanned(key) | Notice::Minor(key) => {
                    Outgoing::Copy(id, key.clone(), Report::IfChanged)
                }
                Notice::Listed => Outgoing::Sweep(id),
            };
            notices.push(SendPriority::High, item);
        };
        let (sync, work) = member.open(sync_spec.clone(), Arc::new(notify));
        let (work, stop) = abortable(work);
        let (desired, succeeded) = Default::default();
        (Self { id, spec, sync_spec, sync, stop, outbox, desired, succeeded, changed_runs, subscription: None }, work)
    }

    /// Records each run that has succeeded since the last call, and has it stored at once.
    pub fn note_runs(&mut self, saves: &mut SaveTracker) {
        let changed = std::mem::take(&mut *self.changed_runs.lock());
        for key in changed {
            if let (Some(desired), Some(observed)) = (self.desired.get(&key), self.sync.observed(&key))
                && self.succeeded.note(&key, desired, &observed)
            {
                saves.changed_urgently();
            }
        }
    }

    pub fn is_for_the_same_copies(&self, spec: &wire::TypeSpec) -> bool {
        let own = &self.spec;
        (&own.federation_id, &own.group, &own.plural, own.observes_only)
            == (&spec.federation_id, &spec.group, &spec.plural, spec.observes_only)
    }

    pub fn subscription_id(&self) -> Option<u32> {
        self.subscription.as_ref().map(|subscription| subscription.id)
    }

    pub fn present_copies(&self) -> impl Iterator<Item = (&Key, &Desired)> {
        self.desired.iter().filter(|(_, desired)| is_present(desired))
    }

    pub fn snapshot(&self) -> wire::StoredType {
        let write = |(key, desired)| {
            let mut message = write_desired(key, Some(&for_storage(desired)), Payload::WithManifest);
            if let Some(wire::DesiredState::Present(present)) = &mut message.state {
                present.succeeded = self.succeeded.contains(key);
            }
            message
        };
        let mut copies: Vec<_> = self.present_copies().map(write).collect();
        copies.sort_unstable_by(|one, other| one.key.cmp(&other.key));
        wire::StoredType { spec: Some(self.spec.clone()), copies }
    }

    /// Takes stored desired states, and follows none of them yet.
    pub fn restore(&mut self, stored: &[wire::DesiredCopy]) {
        let _span = tracing::warn_span!("sync", kind = self.spec.kind).entered();
        for message in stored {
            match (read_key(&message.key), read_desired(message, &self.sync_spec, None)) {
                (Ok(key), Ok(Some(desired))) if is_present(&desired) => {
                    if matches!(&message.state, Some(wire::DesiredState::Present(present)) if present.succeeded) {
                        self.succeeded.insert(&key, &desired);
                    }
                    self.sync.set_desired(&key, suspended(&desired), Priority::Low);
                    self.desired.insert(key, desired);
                }
                _ => tracing::warn!(key = ?message.key, "skipping stored desired state that cannot be read"),
            }
        }
    }

    pub fn suspend(&mut self) {
        self.unsubscribe(suspended);
    }

    pub fn act_alone(&mut self) {
        let spec = self.sync_spec.clone();
        self.unsubscribe(|desired| while_alone(desired, &spec.target));
    }

    /// Ends the subscription and every removal, and has the `TypeSync` follow the `fallback` of each desired state.
    fn unsubscribe(&mut self, fallback: impl Fn(&Desired) -> Option<Arc<Desired>>) {
        self.subscription = None;
        self.desired.retain(|key, desired| {
            self.sync.set_desired(key, fallback(desired), Priority::Low);
            is_present(desired)
        });
    }

    pub fn subscribe(&mut self, id: u32) {
        if self.subscription.is_some() {
            self.suspend();
        }
        self.subscription =
            Some(Subscription { id, is_caught_up: false, copies: HashMap::default(), deferred: HashMap::default() });
    }

    pub fn caught_up(&mut self) {
        if let Some(subscription) = &mut self.subscription {
            subscription.is_caught_up = true;
        }
        self.sweep();
    }

    pub fn forget_unconfirmed(&mut self, saves: &mut SaveTracker) {
        let Some(subscription) = &self.subscription else { return };
        let is_unconfirmed =
            |key: &Key| subscription.copies.get(key).is_none_or(|copy| copy.confirmation == Confirmation::Unconfirmed);
        for (key, _) in self.desired.extract_if(|key, _| is_unconfirmed(key)) {
            self.sync.set_desired(&key, None, Priority::Low);
            self.succeeded.remove(&key);
            saves.withdrew();
        }
    }

    /// Takes the manager's desired state for one copy. One that may remove the copy waits until the manifest that it
    /// replaces is no longer stored.
    pub fn set_desired(&mut self, message: &wire::DesiredCopy, saves: &mut SaveTracker) -> Result<(), LinkError> {
        let key = read_key(&message.key)?;
        let Some(subscription) = &mut self.subscription else { return Ok(()) };
        let priority = if message.high_priority { Priority::High } else { Priority::Low };
        // Once caught up, the agent ignores the manager's fingerprint: a status may be in flight that the manager did
        // not have when it wrote.
        let known_fingerprint = if subscription.is_caught_up { 0 } else { message.known_fingerprint };
        let copy =
            subscription.copies.entry(key.clone()).or_insert(CopySync { known_fingerprint, ..CopySync::default() });
        let was_confirmed = matches!(copy.confirmation, Confirmation::Confirmed { .. });
        self.outbox.push(priority.into(), Outgoing::Copy(self.id, key.clone(), Report::IfChanged));

        let earlier = self.desired.remove(&key);
        let was_deferred = subscription.deferred.remove(&key).is_some();
        let mut desired = match read_desired(message, &self.sync_spec, earlier.as_ref()) {
            Ok(desired) => desired,
            Err(error) => {
                let follows = matches!(&message.state, Some(wire::DesiredState::Present(present)) if present.follows);
                copy.confirmation = Confirmation::LacksManifest { has_asked: follows };
                self.sync.set_desired(&key, earlier.as_ref().and_then(suspended), priority);
                self.desired.extend(earlier.filter(is_present).map(|earlier| (key.clone(), earlier)));
                return match error {
                    ReadError::NeedsManifest => Ok(()),
                    ReadError::Malformed => Err(LinkError::UnreadableDesired(key)),
                };
            }
        };
        self.succeeded.reconcile(&key, desired.as_mut());
        let is_unchanged = earlier.as_ref().zip(desired.as_ref()).is_some_and(|(old, new)| old.is_like(new));
        match (earlier.as_ref().is_some_and(is_present), desired.as_ref().is_some_and(is_present)) {
            (true, false) => saves.withdrew(),
            (true, true) if !is_unchanged && desired.as_ref().is_some_and(may_remove) => saves.withdrew(),
            (_, true) if !is_unchanged => saves.changed(),
            _ => {}
        }
        let lasting = desired.clone().filter(|desired| *desired != Desired::Disown);
        copy.confirmation = if lasting.is_some() {
            Confirmation::Confirmed { serial: message.serial }
        } else {
            Confirmation::Unconfirmed
        };
        self.desired.extend(lasting.map(|desired| (key.clone(), desired)));

        let permit = message.permit.as_ref().and_then(read_permit);
        let is_in_force = is_unchanged && was_confirmed && !was_deferred;
        if desired.as_ref().is_some_and(may_remove)
            && !is_in_force
            && let Some(revision) = saves.await_withdrawals()
        {
            self.sync.set_desired(&key, desired.as_ref().and_then(suspended), priority);
            subscription.deferred.insert(key, Deferred { revision, priority, permit });
            return Ok(());
        }
        // Setting the desired state again would void the `TypeSync`'s finding that the copy must be replaced.
        if !(is_in_force && permit.is_some()) {
            self.sync.set_desired(&key, desired.map(Arc::new), priority);
        }
        if let Some(removal) = permit {
            self.sync.permit(&key, removal);
        }
        Ok(())
    }

    /// Applies the deferred desired states whose revision has been stored, and reports on all deferred ones.
    pub fn resume_removals(&mut self, saves: &SaveTracker) {
        let Some(subscription) = &mut self.subscription else { return };
        subscription.deferred.retain(|key, Deferred { revision, priority, permit }| {
            self.outbox.push(SendPriority::High, Outgoing::Copy(self.id, key.clone(), Report::IfChanged));
            if saves.has(*revision) {
                self.sync.set_desired(key, self.desired.get(key).cloned().map(Arc::new), *priority);
                if let Some(removal) = permit.take() {
                    self.sync.permit(key, removal);
                }
            }
            !saves.has(*revision)
        });
    }

    /// Queues the status of every copy, and then the message that there are no others.
    pub fn sweep(&self) {
        let Some(subscription) = self.subscription.as_ref().filter(|it| it.is_caught_up && self.sync.is_listed())
        else {
            return;
        };
        for key in subscription.copies.keys().cloned().chain(self.sync.keys()) {
            self.outbox.push(SendPriority::Low, Outgoing::Copy(self.id, key, Report::IfChanged));
        }
        self.outbox.push(SendPriority::Low, Outgoing::Listed { subscription: subscription.id });
    }

    /// Returns the message that the manager should get about this copy, if any.
    pub fn message_for(&mut self, key: &Key, mode: Report, saves: &SaveTracker) -> Option<ToManager> {
        let subscription = self.subscription.as_mut().filter(|it| it.is_caught_up || it.copies.contains_key(key))?;
        let (id, copy) = (subscription.id, subscription.copies.entry(key.clone()).or_default());
        let (serial, sync_status) = match copy.confirmation {
            Confirmation::LacksManifest { has_asked: false } => {
                copy.confirmation = Confirmation::LacksManifest { has_asked: true };
                return Some(ToManager::ManifestRequest(wire::ManifestRequest {
                    subscription: id,
                    key: key.to_string(),
                }));
            }
            Confirmation::LacksManifest { has_asked: true } => return None,
            Confirmation::Unconfirmed => (0, SyncStatus::Pending),
            Confirmation::Confirmed { serial } if subscription.deferred.contains_key(key) => {
                (serial, awaiting_save(saves))
            }
            Confirmation::Confirmed { serial } => (serial, self.sync.status(key)),
        };
        // Until the type is listed, the status that the manager has is better than ours.
        if sync_status == SyncStatus::Pending && !self.sync.is_listed() {
            return None;
        }
        let observed = self
            .sync
            .observed(key)
            .or_else(|| self.succeeded.observed(key).filter(|_| sync_status == SyncStatus::Finished));
        let status = wire::CopyStatus {
            has_copy: self.sync.has_copy(key),
            ..status::write(serial, sync_status, observed.as_deref())
        };
        let fingerprint = status::fingerprint(&status);
        let is_news = std::mem::replace(&mut copy.known_fingerprint, fingerprint) != fingerprint;
        if fingerprint == 0 && copy.confirmation == Confirmation::Unconfirmed && subscription.is_caught_up {
            subscription.copies.remove(key);
        }
        (is_news || mode == Report::Always)
            .then(|| ToManager::Status(wire::CopyStatus { subscription: id, key: key.to_string(), ..status }))
    }
}

impl Drop for TypeState {
    fn drop(&mut self) {
        self.stop.abort();
    }
}

fn is_present(desired: &Desired) -> bool {
    desired.manifest().is_some()
}

/// Whether applying this may delete the copy. It then waits for a save, or a restart could create the old copy again
/// from the stored desired state.
fn may_remove(desired: &Desired) -> bool {
    matches!(desired, Desired::Absent { .. }) || desired.options().recreate_if_immutable
}

fn awaiting_save(saves: &SaveTracker) -> SyncStatus {
    saves.failure.as_ref().map_or(SyncStatus::Pending, |cause| {
        let message = format!("the copy stays until the agent can store its state in the member: {cause}");
        SyncStatus::Problem(Problem::transient(Reason::DeletionFailed, message))
    })
}
