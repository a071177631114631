//! The state of all types in the agent, and which of the manager's subscriptions each one serves.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_deliver::MemberClient;
use tokio::{sync::Notify, time::Instant};

use super::{
    outgoing::{Outgoing, TypeId},
    saves::SaveTracker,
    type_state::{TypeState, Work},
};
use crate::{
    error::LinkError,
    outbox::Outbox,
    wire::{self, ToManager},
};

/// How long after a manager's `Begin` the agent forgets the copies that the manager has not named. They are not
/// repaired meanwhile, and forgetting one removes nothing.
pub(super) const FORGET_AFTER: Duration = Duration::from_secs(60);

/// What there is to store at one revision.
pub struct Snapshot {
    pub revision: u64,
    pub types: Vec<wire::StoredType>,
}

pub(super) struct State {
    member: Arc<dyn MemberClient>,
    outbox: Arc<Outbox<Outgoing>>,
    wake: Arc<Notify>,
    types: BTreeMap<TypeId, TypeState>,
    last_id: TypeId,
    opened: Vec<Work>,
    mode: Mode,
    pub saves: SaveTracker,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Nothing is written yet. A manager may be about to connect, and to say that what was stored is out of date.
    Starting,
    Connected {
        forget_at: Option<Instant>,
    },
    Alone,
}

impl State {
    pub fn new(
        member: Arc<dyn MemberClient>,
        outbox: Arc<Outbox<Outgoing>>,
        wake: Arc<Notify>,
        stored: Vec<wire::StoredType>,
    ) -> Self {
        let (types, opened, saves) = Default::default();
        let mut state =
            Self { member, outbox, wake, types, last_id: TypeId::default(), opened, mode: Mode::Starting, saves };
        for wire::StoredType { spec, copies } in stored {
            let Some(spec) = spec else { continue };
            let id = state.type_for(spec);
            if let Some(type_state) = state.types.get_mut(&id) {
                type_state.restore(&copies);
            }
        }
        state
    }

    pub fn take_opened(&mut self) -> Vec<Work> {
        std::mem::take(&mut self.opened)
    }

    pub fn note_runs(&mut self) {
        for type_state in self.types.values_mut() {
            type_state.note_runs(&mut self.saves);
        }
    }

    pub fn forget_at(&self) -> Option<Instant> {
        match self.mode {
            Mode::Connected { forget_at } => forget_at,
            _ => None,
        }
    }

    pub fn begin(&mut self) {
        self.mode = Mode::Connected { forget_at: Some(Instant::now() + FORGET_AFTER) };
        self.types.values_mut().for_each(TypeState::suspend);
    }

    pub fn act_alone(&mut self) {
        if std::mem::replace(&mut self.mode, Mode::Alone) != Mode::Alone {
            // A type that is only observed is of no use without a manager.
            self.types.retain(|_, type_state| !type_state.spec.observes_only);
            self.types.values_mut().for_each(TypeState::act_alone);
        }
    }

    pub fn forget_unconfirmed(&mut self) {
        if self.forget_at().is_some_and(|at| at <= Instant::now()) {
            self.mode = Mode::Connected { forget_at: None };
            self.remove_types(|type_state| type_state.subscription_id().is_none());
            self.types.values_mut().for_each(|type_state| type_state.forget_unconfirmed(&mut self.saves));
        }
    }

    pub fn forget_all(&mut self) {
        self.remove_types(|_| true);
    }

    pub fn subscribe(&mut self, subscription: u32, spec: wire::TypeSpec) {
        if matches!(self.mode, Mode::Connected { .. }) {
            let id = self.type_for(spec);
            if let Some(type_state) = self.types.get_mut(&id) {
                type_state.subscribe(subscription);
            }
            // The new subscription may not name all copies that this type had under an earlier one.
            self.mode = Mode::Connected { forget_at: Some(Instant::now() + FORGET_AFTER) };
        }
    }

    pub fn unsubscribe(&mut self, subscription: u32) {
        self.remove_types(|type_state| type_state.subscription_id() == Some(subscription));
    }

    pub fn caught_up(&mut self, subscription: u32) {
        if let Some(type_state) = subscribed(&mut self.types, subscription) {
            type_state.caught_up();
        }
    }

    pub fn set_desired(&mut self, message: &wire::DesiredCopy) -> Result<(), LinkError> {
        subscribed(&mut self.types, message.subscription)
            .map_or(Ok(()), |type_state| type_state.set_desired(message, &mut self.saves))
    }

    pub fn update_saves(&mut self, change: impl FnOnce(&mut SaveTracker)) {
        change(&mut self.saves);
        self.types.values_mut().for_each(|type_state| type_state.resume_removals(&self.saves));
    }

    pub fn snapshot(&self) -> Snapshot {
        let types = self.types.values().map(TypeState::snapshot).filter(|each| !each.copies.is_empty());
        Snapshot { revision: self.saves.revision(), types: types.collect() }
    }

    pub fn message_for(&mut self, item: Outgoing) -> Option<ToManager> {
        match item {
            Outgoing::Ping(number) => Some(ToManager::Ping(number)),
            Outgoing::Checkpoint(number) => Some(ToManager::Checkpoint(number)),
            Outgoing::Copy(id, key, mode) => self.types.get_mut(&id)?.message_for(&key, mode, &self.saves),
            Outgoing::Listed { subscription } => Some(ToManager::Listed(subscription)),
            Outgoing::Sweep(id) => {
                self.types.get(&id)?.sweep();
                None
            }
        }
    }

    /// Finds or opens the type with exactly this spec. A type for the same copies under other settings is replaced, and
    /// hands on its desired state.
    fn type_for(&mut self, spec: wire::TypeSpec) -> TypeId {
        let earlier = self.types.iter().find(|(_, type_state)| type_state.is_for_the_same_copies(&spec));
        let earlier = match earlier {
            Some((id, type_state)) if type_state.spec == spec => return *id,
            earlier => earlier.map(|(id, _)| *id).and_then(|id| self.types.remove(&id)),
        };
        self.last_id = self.last_id.next();
        let (mut type_state, work) =
            TypeState::open(self.last_id, spec, &*self.member, self.outbox.clone(), self.wake.clone());
        if let Some(copies) = earlier.map(|earlier| earlier.snapshot().copies).filter(|copies| !copies.is_empty()) {
            type_state.restore(&copies);
            self.saves.changed();
        }
        self.opened.push(work);
        self.types.insert(self.last_id, type_state);
        self.last_id
    }

    fn remove_types(&mut self, is_chosen: impl Fn(&TypeState) -> bool) {
        for (_, type_state) in self.types.extract_if(.., |_, type_state| is_chosen(type_state)) {
            if type_state.present_copies().next().is_some() {
                self.saves.withdrew();
            }
        }
    }
}

fn subscribed(types: &mut BTreeMap<TypeId, TypeState>, subscription: u32) -> Option<&mut TypeState> {
    types.values_mut().find(|type_state| type_state.subscription_id() == Some(subscription))
}
