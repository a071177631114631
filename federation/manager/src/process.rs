//! What lasts as long as the manager's process, whether it leads or not.

use std::sync::{Arc, OnceLock, Weak};

use bytes::Bytes;
use federation_link::server::Peers;
use federation_runtime::{
    Api, Supervisor,
    client::{Dialer, InitialLists},
    controller::{conditions::Findings, reflector::Store},
    pki::ServingCertificate,
};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Options,
    checks::Vitals,
    configuration::{Configuration, StoredConfig},
};

pub(crate) struct Process {
    pub system_namespace: String,
    pub options: watch::Sender<Arc<Options>>,
    /// Set once the host has answered.
    pub installation: OnceLock<Installation>,
    pub findings: Findings,
    pub initial_lists: InitialLists,
    pub supervisor: Supervisor,
    pub vitals: Vitals,
    pub certificates: Arc<ServingCertificate>,
    pub reviewer: parking_lot::Mutex<Weak<crate::webhook::Reviewer>>,
    /// The lines of the current term.
    pub lines: watch::Sender<Weak<Peers>>,
    /// Cancelled when the process has been asked to stop.
    pub stopping: CancellationToken,
    /// Cancelled once the controllers have stopped too.
    pub finished: CancellationToken,
}

pub(crate) struct Installation {
    /// With the manager's own credentials.
    pub dialer: Dialer,
    /// How to reach the host, without any credentials.
    pub address: kube::Config,
    /// Not fenced, so it is for reads and reviews only.
    pub api: Api,
    /// The UID of the system namespace.
    pub cluster_id: String,
    pub kubernetes_version: watch::Sender<String>,
    pub stored: Store<StoredConfig>,
    pub configuration: watch::Sender<Arc<Configuration>>,
}

impl Process {
    pub fn new(
        system_namespace: String,
        options: Options,
        lines: watch::Sender<Weak<Peers>>,
        stopping: CancellationToken,
    ) -> Self {
        let options = watch::Sender::new(Arc::new(options));
        let current = options.subscribe();
        Self {
            system_namespace,
            options,
            installation: OnceLock::new(),
            findings: Findings::default(),
            initial_lists: InitialLists::default(),
            supervisor: Supervisor::new(move || current.borrow().fatal_controller_errors),
            vitals: Vitals::default(),
            certificates: Arc::default(),
            reviewer: Default::default(),
            lines,
            stopping,
            finished: CancellationToken::new(),
        }
    }

    /// Waits for a reason to end the process.
    pub async fn ending(&self) -> Result<(), Error> {
        tokio::select! {
            biased;
            () = self.stopping.cancelled() => Ok(()),
            failure = self.supervisor.fatal_failure() => Err(Error::ControllerFailed(failure)),
        }
    }

    /// The flags and the KubeFedConfig that are in force.
    pub fn effective_configuration(&self) -> Value {
        let spec = self.installation.get().map(|installation| installation.configuration.borrow().spec.clone());
        json!({"manager": **self.options.borrow(), "kubefedconfig": spec})
    }

    /// Answers an AdmissionReview, or gives `None` while no webhook runs.
    pub async fn admit(&self, review: Bytes) -> Option<Vec<u8>> {
        let reviewer = self.reviewer.lock().upgrade()?;
        Some(reviewer.admit(&review).await)
    }
}
