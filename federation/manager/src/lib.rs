//! The manager: the host's controllers, and the process around them.

mod accounts;
mod agents;
mod certificates;
mod checks;
mod clusters;
mod configuration;
mod credentials;
mod federated;
mod garbage;
mod guard;
mod host;
mod leadership;
mod metrics;
mod namespaces;
mod operator;
mod options;
mod process;
mod registry;
mod replicas;
mod resource_sync;
mod rollouts;
mod seats;
mod serving;
mod startup;
mod static_resources;
mod status;
mod sync;
mod types;
mod version;
mod webhook;

use std::sync::{Arc, Weak};

use federation_crds::core::Scope;
use federation_link::server::Peers;
use federation_runtime::{ApiError, client::ConnectError, controller::conditions::Aspect};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::process::Process;
pub use crate::{
    options::Options,
    startup::InitialConfig,
    static_resources::{OrphanPolicy, Owned},
    version::{BUILD, Build},
};

/// How the controllers read the host's objects, for the commands that must come to the same conclusions.
pub mod reading {
    pub use crate::{
        certificates::stored::identity,
        clusters::read_member,
        federated::HostObject,
        leadership::{LOCK_NAME, kubefed_lock::kubefed_lease_seconds},
        namespaces::{Declaration, Role, surroundings},
        replicas::Preference,
        rollouts::{Policy, StoredTombstone, by_age, read_revision},
        static_resources::definitions::repair::repair,
        types::{TypeConfig, Verdict, decode_type_config, judge, namespace_type},
    };
}

pub struct Settings {
    pub system_namespace: String,
    pub options: Options,
    /// The options after each change of their file, or what is wrong with it.
    pub reloads: BoxStream<'static, Result<Options, String>>,
    pub initial_config: InitialConfig,
    /// Each term publishes the lines of its pull members here, so that a simulation can connect agents without a port.
    pub lines: watch::Sender<Weak<Peers>>,
}

impl Settings {
    pub fn new(system_namespace: String, options: Options) -> Self {
        let reloads = futures::stream::empty().boxed();
        Self {
            system_namespace,
            options,
            reloads,
            initial_config: InitialConfig::Stored,
            lines: watch::Sender::default(),
        }
    }
}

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
    ElectionFlags(String),
    #[error("{0}; that is fatal because of --fatal-controller-errors")]
    ControllerFailed(String),
}

/// Runs the manager until `shutdown` is cancelled.
pub async fn run(config: kube::Config, settings: Settings, shutdown: CancellationToken) -> Result<(), Error> {
    let Settings { system_namespace, options, reloads, initial_config, lines } = settings;
    let process = Arc::new(Process::new(system_namespace, options, lines, shutdown.child_token()));
    let control = async {
        let _finish = process.finished.drop_guard_ref();
        tokio::select! {
            biased;
            outcome = control(&process, config, &initial_config) => outcome,
            () = follow_reloads(&process, reloads) => Ok(()),
        }
    };
    let (control, serve) = (std::pin::pin!(control), serve(&process));
    match futures::future::select(control, std::pin::pin!(serve)).await {
        futures::future::Either::Left((outcome, serve)) => {
            let drain = *process.options.borrow().drain_timeout;
            let _ = tokio::time::timeout(drain, serve).await;
            outcome
        }
        futures::future::Either::Right(((), control)) => control.await,
    }
}

async fn control(process: &Arc<Process>, config: kube::Config, initial: &InitialConfig) -> Result<(), Error> {
    let (installation, follow_stored) = tokio::select! {
        biased;
        loaded = startup::load(process, config, initial) => loaded?,
        outcome = process.ending() => return outcome,
    };
    let installation = process.installation.get_or_init(|| installation);
    let background = futures::future::join3(
        follow_stored,
        configuration::follow(process, installation),
        process.keep_vitals(installation),
    );
    tokio::select! {
        biased;
        outcome = leadership::run_terms(process, installation) => outcome,
        _ = background => Ok(()),
    }
}

async fn serve(process: &Arc<Process>) {
    let conditions = process.findings.reporter("serving");
    let report = |failure| conditions.set(Aspect::Degraded, "ControllerFailed", failure);
    process.supervisor.supervise("serving", report, |_| serving::run(process.clone())).await;
}

/// Never returns.
async fn follow_reloads(process: &Process, mut reloads: BoxStream<'static, Result<Options, String>>) {
    let conditions = process.findings.reporter("configuration");
    while let Some(reloaded) = reloads.next().await {
        let problem = reloaded.as_ref().err().map(|cause| format!("the last good settings stay in force: {cause}"));
        conditions.set_certain(Aspect::Degraded, "InvalidConfigFile", problem.clone());
        let blocker = problem.as_ref().map(|_| "a new replica would not start with this --config file".into());
        conditions.set_certain(Aspect::NotUpgradeable, "InvalidConfigFile", blocker);
        problem.inspect(|problem| tracing::warn!("{problem}"));
        if let Ok(options) = reloaded {
            tracing::info!("reloaded the --config file");
            process.options.send_replace(options.into());
        }
    }
    std::future::pending().await
}
