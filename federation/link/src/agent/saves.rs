//! Tracks how far the stored desired state is behind the one in force.

use tokio::sync::watch;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Unsaved {
    /// Counts the changes since the desired state was loaded.
    pub revision: u64,
    /// Whether a removal waits for the save, or the save has the result of a run.
    pub is_urgent: bool,
}

#[derive(Default)]
pub(super) struct SaveTracker {
    unsaved: watch::Sender<Unsaved>,
    saved: u64,
    /// The last revision in which a copy stopped being desired.
    withdrawn: u64,
    /// The last revision that is to be saved at once.
    awaited: u64,
    /// Why the last save failed.
    pub failure: Option<String>,
}

impl SaveTracker {
    pub fn unsaved(&self) -> watch::Receiver<Unsaved> {
        self.unsaved.subscribe()
    }

    pub fn revision(&self) -> u64 {
        self.unsaved.borrow().revision
    }

    pub fn changed(&mut self) {
        self.unsaved.send_modify(|unsaved| unsaved.revision += 1);
    }

    /// Records a change that nobody could tell the agent again after a crash.
    pub fn changed_urgently(&mut self) {
        self.changed();
        self.awaited = self.revision();
        self.update_urgency();
    }

    /// Records that a manifest is no longer desired.
    pub fn withdrew(&mut self) {
        self.changed();
        self.withdrawn = self.revision();
    }

    /// Returns the revision that must be stored before a copy may be removed, or `None` if it is stored. Otherwise an
    /// agent that restarts without its host could create the copy again.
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
