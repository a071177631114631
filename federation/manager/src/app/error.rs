//! Why the manager ends.

use federation_crds::core::Scope;
use federation_runtime::{ApiError, client::ConnectError};

use crate::framework::{configuration::TimingError, process::Process};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect to the host: {0}")]
    Connect(ConnectError),
    #[error("cannot {action} on the host: {cause}; check the host's address and the manager's rights")]
    Host { action: String, cause: ApiError },
    #[error("there is no KubeFedConfig \"{0}/kubefed\"; run `federation install`, or correct --kubefed-namespace")]
    NotInstalled(String),
    #[error("KubeFedConfig \"{namespace}/kubefed\" is invalid: {cause}")]
    InvalidConfig { namespace: String, cause: String },
    #[error(
        "the host's CRDs are still KubeFed's, and drop the fields that this manager stores; run `federation install`"
    )]
    DefinitionsOutdated,
    #[error(
        "the installation has the scope {0}, which cannot become {1}; correct --kubefed-config or DEFAULT_KUBEFED_SCOPE"
    )]
    ScopeDiffers(Scope, Scope),
    #[error("the --leader-elect flags do not fit each other or the KubeFedConfig: {0}")]
    ElectionFlags(TimingError),
    #[error("{0}; that is fatal because of --fatal-controller-errors")]
    ControllerFailed(String),
}

/// Waits for a reason to end the process.
pub(super) async fn ending(process: &Process) -> Result<(), Error> {
    tokio::select! {
        biased;
        () = process.stopping.cancelled() => Ok(()),
        failure = process.supervisor.fatal_failure() => Err(Error::ControllerFailed(failure)),
    }
}
