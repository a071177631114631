//! Why an object or one of its copies is not as it should be.

use super::cause::Causes;

macro_rules! reasons {
    ($($name:ident),* $(,)?) => {
        /// The machine-readable reason of a [`Problem`]. Scripts read it from status, so renaming one breaks users.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Reason { $($name),* }

        impl Reason {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name)),* }
            }

            pub fn parse(text: &str) -> Option<Self> {
                [$(Self::$name),*].into_iter().find(|reason| reason.as_str() == text)
            }
        }
    };
}

reasons! {
    // Of a whole object.
    CheckClusters,
    ComputePlacementFailed,
    EnsureFinalizerError,
    InvalidName,
    LimitExceeded,
    NamespaceNotFederated,
    WaitingForNamespace,
    // Of one member.
    AlreadyExists,
    ApplyOverridesFailed,
    CachedRetrievalFailed,
    ClusterNotReady,
    ComputeResourceFailed,
    CreationFailed,
    CreationTimedOut,
    DeletionFailed,
    DeletionTimedOut,
    LabelRemovalFailed,
    LabelRemovalTimedOut,
    ManagedLabelFalse,
    NamespaceNotAllowed,
    OwnedElsewhere,
    Paused,
    Pending,
    RemovalHeld,
    Removed,
    RetrievalFailed,
    RolloutPending,
    TypeNotServed,
    UnknownCluster,
    UpdateFailed,
    UpdateHeld,
    UpdateTimedOut,
    WaitingForRemoval,
}

const SEE_HOLDS: &str = "; see `federation holds`";

/// The message of a hold, without what it says about where to answer it.
pub fn without_remedy(message: &str) -> &str {
    message.split_once(SEE_HOLDS).map_or(message, |(cause, _)| cause)
}

/// Why an object or a copy is not as declared, in the form in which status shows it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    /// The cause and, where there is one, the remedy.
    pub message: String,
    /// The problem is terminal: it lasts until a person acts.
    pub stalled: bool,
    /// The causes for which the deletion guard holds the action. It is empty if the problem is no hold.
    pub held_for: Causes,
}

impl Problem {
    /// A problem that may go away by itself.
    pub fn transient(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), stalled: false, held_for: Causes::NONE }
    }

    /// A problem that waiting does not solve.
    pub fn terminal(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), stalled: true, held_for: Causes::NONE }
    }

    /// The message, without what a hold says about where to answer it.
    pub fn cause(&self) -> &str {
        without_remedy(&self.message)
    }

    /// A hold: an action that waits for an approval. `words` say what would happen and why.
    pub fn held(reason: Reason, causes: impl Into<Causes>, words: &str) -> Self {
        Self { held_for: causes.into(), ..Self::terminal(reason, format!("{words}{SEE_HOLDS}")) }
    }
}
