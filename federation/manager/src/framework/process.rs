//! What lasts as long as the manager's process, whether it leads or not.

use std::sync::{Arc, OnceLock, Weak, atomic::AtomicBool};

use bytes::Bytes;
use federation_link::server::Peers;
use federation_runtime::{
    Api, Supervisor,
    client::{Dialer, InitialLists},
    controller::{
        conditions::{Findings, some_of},
        reflector::Store,
    },
    pki::ServingCertificate,
};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use super::{
    configuration::{Configuration, StoredConfig},
    options::Options,
};

pub(crate) struct Process {
    pub system_namespace: String,
    pub options: watch::Sender<Arc<Options>>,
    /// Set once the host has answered.
    pub installation: OnceLock<Installation>,
    pub findings: Findings,
    pub initial_lists: InitialLists,
    pub supervisor: Supervisor,
    pub health: Health,
    pub certificates: Arc<ServingCertificate>,
    pub reviewer: Mutex<Option<Weak<dyn Admission>>>,
    /// The pull members' peers in the current term.
    pub peers: watch::Sender<Weak<Peers>>,
    /// Cancelled when the process has been asked to stop.
    pub stopping: CancellationToken,
    /// Cancelled once the controllers have stopped too.
    pub finished: CancellationToken,
}

#[derive(Default)]
pub(crate) struct Health {
    pub host_failure: Mutex<Option<String>>,
    /// Whether every cache has been filled once. It stays set, so that enabling a type does not take the replica out of
    /// its Service.
    pub has_synced: AtomicBool,
    /// By when the election must have begun its next round.
    pub election_due: Mutex<Option<Instant>>,
}

/// What answers the API server's admission requests on the TLS port.
pub(crate) trait Admission: Send + Sync {
    /// Takes an AdmissionReview, and gives the one that answers it.
    fn review<'a>(&'a self, body: &'a [u8]) -> BoxFuture<'a, Vec<u8>>;
}

pub(crate) struct Installation {
    /// Connects to the host with the manager's own credentials.
    pub dialer: Dialer,
    /// How to reach the host, without any credentials.
    pub address: kube::Config,
    /// A client that is not fenced, and so is for reads and reviews only.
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
        peers: watch::Sender<Weak<Peers>>,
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
            health: Health::default(),
            certificates: Arc::default(),
            reviewer: Default::default(),
            peers,
            stopping,
            finished: CancellationToken::new(),
        }
    }

    /// Which of the host's resources have yet to be listed.
    pub fn unsynced(&self) -> Option<String> {
        let timeout = self.installation.get()?.configuration.borrow().spec.controller_duration.cache_sync_timeout();
        let pending = self.initial_lists.pending(timeout);
        (!pending.is_empty()).then(|| format!("waiting for the first list of {}", some_of(pending)))
    }

    /// The flags and the KubeFedConfig that are in force.
    pub fn effective_configuration(&self) -> Value {
        let spec = self.installation.get().map(|installation| installation.configuration.borrow().spec.clone());
        json!({"manager": **self.options.borrow(), "kubefedconfig": spec})
    }

    /// Answers an AdmissionReview, or gives `None` while no webhook runs.
    pub async fn admit(&self, review: Bytes) -> Option<Vec<u8>> {
        let reviewer = self.reviewer.lock().as_ref()?.upgrade()?;
        Some(reviewer.review(&review).await)
    }
}
