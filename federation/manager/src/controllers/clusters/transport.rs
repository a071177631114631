//! The way to a member: its API server, or its agent.

use std::{sync::Arc, time::Duration};

use federation_crds::core::AgentStatus;
use federation_deliver::{Connection, MemberClient, Probe, ProbeError, PushMember, Topology};
use federation_link::server::{Contact, Delivery, Peer};
use federation_runtime::ApiError;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::shared::fleet::{Access, ConfigError};

#[derive(Clone)]
pub(super) enum Transport {
    Push(Connection),
    Pull(Arc<Peer>),
}

impl Transport {
    /// Has a push member's connection go on with its renewed token.
    pub fn with_renewed(self, access: Option<&Access>) -> Result<Self, ConfigError> {
        if let (Self::Push(connection), Some(access)) = (&self, access) {
            connection.carry_on_with(access.as_ref().map_err(Clone::clone)?).map_err(ConfigError::new)?;
        }
        Ok(self)
    }

    pub async fn probe(&self, system_namespace: &str, timeout: Duration) -> Result<Probe, ProbeError> {
        match self {
            Self::Push(connection) => connection.probe(system_namespace, timeout).await,
            Self::Pull(peer) => peer.probe(timeout).await,
        }
    }

    pub async fn topology(&self, deadline: Duration) -> Result<Topology, ApiError> {
        match self {
            Self::Push(connection) => {
                tokio::time::timeout(deadline, connection.topology()).await.unwrap_or(Err(ApiError::Deadline(deadline)))
            }
            Self::Pull(peer) => peer.topology(deadline).await,
        }
    }

    /// The member's client for the controllers and, for a pull member, the guard that keeps its agent following them.
    pub fn deliver(&self, name: &str) -> (Arc<dyn MemberClient>, Option<Delivery>) {
        match self {
            Self::Push(connection) => (Arc::new(PushMember::new(connection).named(name)), None),
            Self::Pull(peer) => {
                let delivery = peer.deliver();
                (delivery.member(), Some(delivery))
            }
        }
    }

    /// Ends when an agent connects where none is now, which is worth a probe at once.
    pub async fn agent_arrived(&self) {
        if let Self::Pull(peer) = self {
            let mut connected = peer.connected();
            if !*connected.borrow_and_update() && connected.wait_for(|connected| *connected).await.is_ok() {
                return;
            }
        }
        std::future::pending().await
    }

    /// The agent's part of the status. Until this manager has heard from an agent, `earlier` stands.
    pub fn agent_status(&self, earlier: Option<AgentStatus>) -> Option<AgentStatus> {
        let Self::Pull(peer) = self else { return None };
        let recorded = earlier.as_ref().map(|status| status.readmission_requests.clone());
        let requests = peer.readmission_requests(recorded.unwrap_or_default());
        let Some(Contact { agent, last_heard }) = peer.contact() else {
            let mut status = earlier.or_else(|| (!requests.is_empty()).then(AgentStatus::default))?;
            status.readmission_requests = requests;
            return Some(status);
        };
        let time = |seconds| jiff::Timestamp::from_second(seconds).ok().map(Time);
        let mut status = AgentStatus::default();
        status.version = Some(agent.release);
        status.last_contact_time = jiff::Timestamp::try_from(last_heard).ok().and_then(|at| time(at.as_second()));
        status.certificate_expiry_time = time(agent.certificate_expiry);
        status.readmission_requests = requests;
        Some(status)
    }
}
