//! What a rollout makes of a member's copies.

/// Of one copy, or of a whole member. The order is that of weight: a member is as its heaviest copy.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeliveryState {
    Healthy,
    /// No result yet. It never passes for health.
    Unknown,
    Progressing(String),
    /// A person keeps it as it is.
    Paused(String),
    Unreachable(String),
    Failed(String),
    Refused(String),
}
