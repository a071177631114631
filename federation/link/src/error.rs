//! Why a stream could not be opened, or has ended.

use std::time::Duration;

use federation_runtime::Key;

use crate::wire::Refusal;

/// How long either end waits for the other to send or to read.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// The text reaches logs, the status of the KubeFedCluster, and the other end.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum LinkError {
    /// The connection, TLS or gRPC has failed.
    #[error("{0}")]
    Transport(String),
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("it gave no answer within {IDLE_TIMEOUT:?}")]
    OpenTimedOut,
    #[error("the other end has read nothing for {IDLE_TIMEOUT:?}")]
    NotReading,
    #[error("a message names the object {0:?}, which cannot exist")]
    ImpossibleKey(String),

    #[error("the agent closed it")]
    AgentClosed,
    #[error("the agent has said nothing for {IDLE_TIMEOUT:?}")]
    AgentSilent,
    #[error("a newer stream of this agent has taken its place")]
    Replaced,
    #[error("this replica is not the leader")]
    NotLeader,
    #[error("the agent reports more than {limit_mib} MiB about {resource} that are not placed there")]
    TooManyUnplanned { resource: String, limit_mib: usize },

    #[error("the manager closed the stream")]
    ManagerClosed,
    #[error("the manager has not confirmed for {IDLE_TIMEOUT:?} that it leads")]
    NoGrant,
    #[error("the desired state of {0} cannot be read; upgrade the agent")]
    UnreadableDesired(Key),
    #[error("a message in parts cannot be read")]
    UnreadableParts,
    #[error("certificates come too fast")]
    CertificateFlood,
    #[error("the manager takes no questions for agents; upgrade it")]
    QueriesUnsupported,
}
