//! How far the stored orders are behind those in force.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unsaved {
    /// Counts the changes since the orders were loaded.
    pub revision: u64,
    /// A removal waits for the save, or it has the result of a run.
    pub is_urgent: bool,
}

#[derive(Default)]
pub(super) struct Memory {
    unsaved: watch::Sender<Unsaved>,
    saved: u64,
    /// The last revision that dropped an order to hold.
    withdrawn: u64,
    /// The last revision that is to be saved at once.
    awaited: u64,
    /// Why the last save failed.
    pub failure: Option<String>,
}

impl Memory {
    pub fn unsaved(&self) -> watch::Receiver<Unsaved> {
        self.unsaved.subscribe()
    }

    pub fn revision(&self) -> u64 {
        self.unsaved.borrow().revision
    }

    pub fn changed(&mut self) {
        self.unsaved.send_modify(|unsaved| unsaved.revision += 1);
    }

    /// For a change that nobody could tell the agent again after a crash.
    pub fn changed_urgently(&mut self) {
        self.changed();
        self.awaited = self.revision();
        self.update_urgency();
    }

    pub fn withdrew(&mut self) {
        self.changed();
        self.withdrawn = self.revision();
    }

    /// The revision that must be stored before a copy may go, or `None` if it is. Otherwise an agent that restarts
    /// without its host could make the copy again.
    pub fn await_withdrawals(&mut self) -> Option<u64> {
        self.awaited = self.awaited.max(self.withdrawn);
        self.update_urgency();
        Some(self.withdrawn).filter(|revision| !self.has(*revision))
    }

    pub fn has(&self, revision: u64) -> bool {
        self.saved >= revision
    }

    pub fn saved(&mut self, revision: u64) {
        (self.saved, self.failure) = (self.saved.max(revision), None);
        self.update_urgency();
    }

    fn update_urgency(&self) {
        let is_urgent = !self.has(self.awaited);
        self.unsaved.send_if_modified(|unsaved| std::mem::replace(&mut unsaved.is_urgent, is_urgent) != is_urgent);
    }
}
