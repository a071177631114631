//! What the agent has yet to send to the manager.

use federation_runtime::Key;

/// Identifies a `TypeState` within this process. Unlike the number of a subscription, it outlasts a stream.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TypeId(u32);

impl TypeId {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// An item in the outbox. Its message is made only when it is sent, from the state at that moment.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Outgoing {
    Ping(u64),
    Checkpoint(u64),
    Copy(TypeId, Key, Report),
    /// Every copy of the type is to be queued.
    Sweep(TypeId),
    Listed {
        subscription: u32,
    },
}

/// When the status of a copy is sent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Report {
    /// Only if it differs from the status that the manager has.
    IfChanged,
    /// In any case, because a copy of a custom kind has changed, perhaps in a field that no status shows.
    Always,
}
