//! The state of a member's copies, as a rollout sees it.

/// The state of one copy, or of a whole member. The variants are in order of gravity, and a member has the state of its
/// gravest copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryState {
    Healthy,
    /// No result yet. It never passes for health.
    Unknown,
    Progressing(String),
    /// A pause, an opt-out or a hold keeps the copy as it is.
    Paused(String),
    Unreachable(String),
    /// The copy is delivered, and has failed.
    Failed(String),
    /// The copy cannot be rendered or written.
    Refused(String),
}
