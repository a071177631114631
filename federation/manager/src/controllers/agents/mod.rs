//! The port that agents dial. The leader authenticates each and connects it to its member's peer. A standby relays them
//! to the leader.

mod authentication;
mod handshakes;
mod keys;
mod queries;
mod readmission;
mod relay;
mod session;

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use federation_crds::core::KubeFedCluster;
use federation_plan::fleet::enrolment::AgentRegistration;
use federation_runtime::{
    Failure, Resource,
    config::flags::Period,
    controller::{
        reflector::{Store, reflector},
        watch::Query,
    },
    telemetry::metrics::{Counter, Family},
};
use serde::Serialize;
use serde_json::json;
use tokio::{net::TcpStream, sync::watch};

use self::{
    handshakes::{HandshakeSlot, Handshakes},
    keys::Keys,
};
use crate::{
    framework::{
        controller::{Context, Descriptor, Requirement},
        options::{self, Flags},
        owned::Owned,
        owned_reconciler::{KEEP, OwnedReconciler},
        rights::{READ, Right, RightScope},
    },
    host::Host,
};

static REFUSALS: Family<Counter, 0> =
    Family::new("federation_agent_refusals_total", "Callers whose token, certificate or version was refused.", []);

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "agents")]
#[command(next_help_heading = "Pull members")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Options {
    /// The IP address at which other replicas reach that port [default: the one in --agent-listen]
    #[arg(long, value_name = "IP", env = "POD_IP")]
    agent_advertise_ip: Option<IpAddr>,
    /// How long an agent's certificate is valid. It is renewed after a seventh of that
    #[arg(long, value_name = "DURATION", default_value = "168h", value_parser = options::lifetime)]
    agent_cert_lifetime: Period,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    requires: &[
        Requirement::Setting(|configuration| {
            (!configuration.options.endpoints.accepts_agents()).then(|| "--agent-listen is off".into())
        }),
        Requirement::Controller("certificates"),
        Requirement::Controller("clusters"),
    ],
    flags: Some(Flags::of::<Options>()),
    settings: |configuration| {
        json!([
            configuration.options.endpoints.agent_listen,
            configuration.options.per_controller.get::<Options>().ok()
        ])
    },
    apis: || vec![Resource::of::<KubeFedCluster>()],
    rights: Some(|| {
        vec![
            OwnedReconciler::right(),
            Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), &["get", "list", "watch", "patch"]),
            Right::new(RightScope::System, Owned::signer("").collection(), READ),
            Right::new(RightScope::System, Owned::agent_address("").collection(), KEEP),
        ]
    }),
    related: |configuration| vec![Owned::agent_address(&configuration.system_namespace).related()],
    owns: |namespace| vec![Owned::agent_address(namespace)],
    ..Descriptor::new("agents", |context| Box::pin(run(context)))
};

/// What every connection shares.
struct AgentServer {
    host: Arc<Host>,
    peers: Arc<federation_link::server::Peers>,
    members: Store<Option<AgentRegistration>>,
    keys: watch::Receiver<Option<Arc<Keys>>>,
    leader: Store<Option<SocketAddr>>,
    certificate_life: i64,
    refusals: Arc<Counter>,
}

async fn run(context: Context) -> Result<(), Failure> {
    let Context { host, configuration, shared, .. } = &context;
    let Options { agent_advertise_ip, agent_cert_lifetime } = *configuration.options.per_controller.get()?;
    let agent_listen = configuration.options.endpoints.agent_listen;
    let bound = agent_listen.bind().await;
    let bound = bound.map_err(|error| format!("cannot serve agents on {agent_listen}: {error}; free the port"))?;
    let Some(listener) = bound else { return Ok(()) };
    let address = listener.local_addr()?;
    tracing::info!("serving agents on {address}");
    let advertised = agent_advertise_ip.or(Some(address.ip()).filter(|ip| !ip.is_unspecified()));
    if advertised.is_none() {
        tracing::warn!("without --agent-advertise-ip, other replicas cannot pass agents to this one");
    }

    let clusters = Query::all(Resource::of::<KubeFedCluster>(), Some(&host.system_namespace));
    let (members, follow_members) = reflector(host.api.clone(), clusters, authentication::decode_registration);
    let lease = Owned::agent_address(&host.system_namespace);
    let (leader, follow_leader) = reflector(host.api.clone(), lease.query(), relay::leader_address);
    let (publish_keys, keys) = watch::channel(None);
    let server = Arc::new(AgentServer {
        host: host.clone(),
        peers: shared.peers.clone(),
        members,
        keys,
        leader,
        certificate_life: agent_cert_lifetime.as_secs().try_into().unwrap_or(i64::MAX),
        refusals: REFUSALS.with([]),
    });

    let reconciler = OwnedReconciler::new(&context, "AgentAddressNotKept");
    let holder = advertised.map(|ip| SocketAddr::new(ip, address.port()));
    let advertise =
        || async { reconciler.keep(&lease, Some(json!({"spec": {"holderIdentity": holder}}))).await.map(|()| None) };
    tokio::join!(
        follow_members,
        follow_leader,
        keys::follow(host, publish_keys),
        reconciler.notice(server.leader.clone()),
        reconciler.repeat(advertise),
        Handshakes::serve(listener, |socket, slot| server.clone().receive(socket, slot)),
    );
    Ok(())
}

impl AgentServer {
    async fn receive(self: Arc<Self>, mut socket: TcpStream, slot: HandshakeSlot) {
        // A failure only makes answers slower.
        let _ = socket.set_nodelay(true);
        let Some(Ok(is_relayed)) = slot.wait(relay::is_relayed(&mut socket)).await else { return };
        if self.host.leads() {
            self.admit(socket, slot).await;
        } else if !is_relayed {
            self.relay_to_leader(socket, slot).await;
        }
    }
}
