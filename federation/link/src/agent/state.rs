//! All of an agent's desks, and which of the manager's channels each one serves.

use std::{collections::BTreeMap, sync::Arc};

use federation_deliver::MemberClient;
use futures::future::{Abortable, BoxFuture};
use tokio::{sync::Notify, time::Instant};

use super::{FORGET_AFTER, Subject, memory::Memory, type_state::TypeState};
use crate::{
    outbox::Outbox,
    wire::{self, ToManager},
};

pub(super) type Work = Abortable<BoxFuture<'static, ()>>;

pub(super) struct State {
    member: Arc<dyn MemberClient>,
    outbox: Arc<Outbox<Subject>>,
    wake: Arc<Notify>,
    desks: BTreeMap<u32, TypeState>,
    last_desk: u32,
    opened: Vec<Work>,
    mode: Mode,
    pub memory: Memory,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// A manager may be about to speak, and to say that what was stored no longer holds.
    Starting,
    Guided {
        forget_at: Option<Instant>,
    },
    Alone,
}

impl State {
    pub fn new(
        member: Arc<dyn MemberClient>,
        outbox: Arc<Outbox<Subject>>,
        wake: Arc<Notify>,
        stored: Vec<wire::Remembered>,
    ) -> Self {
        let (desks, opened, memory) = Default::default();
        let mut state = Self { member, outbox, wake, desks, last_desk: 0, opened, mode: Mode::Starting, memory };
        for wire::Remembered { spec, orders } in stored {
            let Some(spec) = spec else { continue };
            let number = state.desk_for(spec);
            state.desks.get_mut(&number).into_iter().for_each(|desk| desk.recall(&orders));
        }
        state
    }

    pub fn take_opened(&mut self) -> Vec<Work> {
        std::mem::take(&mut self.opened)
    }

    pub fn note_runs(&mut self) {
        for desk in self.desks.values_mut() {
            desk.note_runs(&mut self.memory);
        }
    }

    pub fn forget_at(&self) -> Option<Instant> {
        match self.mode {
            Mode::Guided { forget_at } => forget_at,
            _ => None,
        }
    }

    pub fn begin(&mut self) {
        self.mode = Mode::Guided { forget_at: Some(Instant::now() + FORGET_AFTER) };
        self.desks.values_mut().for_each(TypeState::suspend);
    }

    pub fn act_alone(&mut self) {
        if std::mem::replace(&mut self.mode, Mode::Alone) != Mode::Alone {
            // A desk that only observes is of no use without a manager.
            self.desks.retain(|_, desk| !desk.spec.observes_only);
            self.desks.values_mut().for_each(TypeState::act_alone);
        }
    }

    pub fn forget_unconfirmed(&mut self) {
        if self.forget_at().is_some_and(|at| at <= Instant::now()) {
            self.mode = Mode::Guided { forget_at: None };
            self.dismiss(|desk| desk.channel_number().is_none());
            self.desks.values_mut().for_each(|desk| desk.forget_unconfirmed(&mut self.memory));
        }
    }

    pub fn forget_all(&mut self) {
        self.dismiss(|_| true);
    }

    pub fn open(&mut self, channel: u32, spec: wire::Spec) {
        if matches!(self.mode, Mode::Guided { .. }) {
            let number = self.desk_for(spec);
            self.desks.get_mut(&number).into_iter().for_each(|desk| desk.bind(channel));
            // What this desk held for an earlier channel may now go unnamed.
            self.mode = Mode::Guided { forget_at: Some(Instant::now() + FORGET_AFTER) };
        }
    }

    pub fn close(&mut self, channel: u32) {
        self.dismiss(|desk| desk.channel_number() == Some(channel));
    }

    pub fn caught_up(&mut self, channel: u32) {
        serving(&mut self.desks, channel).into_iter().for_each(TypeState::caught_up);
    }

    pub fn order(&mut self, order: &wire::Order) -> Result<(), String> {
        serving(&mut self.desks, order.channel).map_or(Ok(()), |desk| desk.order(order, &mut self.memory))
    }

    pub fn change_memory(&mut self, change: impl FnOnce(&mut Memory)) {
        change(&mut self.memory);
        self.desks.values_mut().for_each(|desk| desk.resume_removals(&self.memory));
    }

    pub fn snapshot(&self) -> (u64, Vec<wire::Remembered>) {
        let remembered = self.desks.values().map(TypeState::snapshot).filter(|each| !each.orders.is_empty());
        (self.memory.revision(), remembered.collect())
    }

    pub fn word(&mut self, subject: Subject) -> Option<ToManager> {
        match subject {
            Subject::Ping(number) => Some(ToManager::Ping(number)),
            Subject::Copy(desk, key) => self.desks.get_mut(&desk)?.word(&key, false, &self.memory),
            Subject::Stirred(desk, key) => self.desks.get_mut(&desk)?.word(&key, true, &self.memory),
            Subject::Listed { channel } => Some(ToManager::Listed(channel)),
            Subject::Sweep(desk) => {
                self.desks.get(&desk)?.sweep();
                None
            }
        }
    }

    /// The desk with this very spec. One for the same copies under other settings hands its orders on.
    fn desk_for(&mut self, spec: wire::Spec) -> u32 {
        let earlier = self.desks.iter().find(|(_, desk)| desk.is_for_the_same_copies(&spec));
        let earlier = match earlier {
            Some((number, desk)) if desk.spec == spec => return *number,
            earlier => earlier.map(|(number, _)| *number).and_then(|number| self.desks.remove(&number)),
        };
        self.last_desk += 1;
        let (mut desk, work) =
            TypeState::open(self.last_desk, spec, &*self.member, self.outbox.clone(), self.wake.clone());
        if let Some(orders) = earlier.map(|earlier| earlier.snapshot().orders).filter(|orders| !orders.is_empty()) {
            desk.recall(&orders);
            self.memory.changed();
        }
        self.opened.push(work);
        self.desks.insert(self.last_desk, desk);
        self.last_desk
    }

    fn dismiss(&mut self, is_chosen: impl Fn(&TypeState) -> bool) {
        for (_, desk) in self.desks.extract_if(.., |_, desk| is_chosen(desk)) {
            if desk.holds().next().is_some() {
                self.memory.withdrew();
            }
        }
    }
}

fn serving(desks: &mut BTreeMap<u32, TypeState>, channel: u32) -> Option<&mut TypeState> {
    desks.values_mut().find(|desk| desk.channel_number() == Some(channel))
}
