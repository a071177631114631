//! The process around the controllers: start-up, leader election, supervision and the ports.

mod error;
mod flags;
mod health;
pub mod leadership;
mod reload;
mod service_account;
mod serving;
mod startup;
mod term;

use std::sync::{Arc, Weak};

use federation_link::server::Peers;
use federation_runtime::{Failure, controller::conditions::Aspect};
use futures::{StreamExt, stream::BoxStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::{error::Error, startup::InitialConfig};
use self::{
    error::ending,
    reload::{follow_configuration, follow_reloads},
};
use crate::framework::{options::Options, process::Process};

pub struct Settings {
    pub system_namespace: String,
    pub options: Options,
    /// The options after each change of their file, or what is wrong with it.
    pub reloads: BoxStream<'static, Result<Options, Failure>>,
    pub initial_config: InitialConfig,
    /// Each term publishes the peers of its pull members here, so that a simulation can connect agents without a port.
    pub peers: watch::Sender<Weak<Peers>>,
}

impl Settings {
    pub fn new(system_namespace: String, options: Options) -> Self {
        let reloads = futures::stream::empty().boxed();
        Self {
            system_namespace,
            options,
            reloads,
            initial_config: InitialConfig::Stored,
            peers: watch::Sender::default(),
        }
    }
}

/// Runs the manager until `shutdown` is cancelled.
pub async fn run(config: kube::Config, settings: Settings, shutdown: CancellationToken) -> Result<(), Error> {
    let Settings { system_namespace, options, reloads, initial_config, peers } = settings;
    let process = Arc::new(Process::new(system_namespace, options, peers, shutdown.child_token()));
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
        outcome = ending(process) => return outcome,
    };
    let installation = process.installation.get_or_init(|| installation);
    let background = futures::future::join3(
        follow_stored,
        follow_configuration(process, installation),
        process.keep_checks_current(installation),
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
