//! Connects to members for queries and dry runs: directly, or through the manager to a pull member's agent.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use federation_crds::{core::KubeFedCluster, marks::MANAGER_ADDRESS_ANNOTATION};
use federation_deliver::{
    Answer, Connection, Credentials, DryRunResult, MemberClient, PushMember, Query, TypeSyncSpec,
};
use federation_link::{
    joining::AGENT_AUTHORITIES_KEY,
    query::{QUERY_CLIENT_NAME, QueryClient},
    transport::Destination,
};
use federation_manager::{Owned, reading::identity};
use federation_plan::copy::{AdoptionPolicy, Desired};
use federation_runtime::{
    ApiError, Key, Request, Resource,
    client::ClientOptions,
    config::kubeconfig::Kubeconfig,
    pki::{Certificate, NewKey, mutual, now},
};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::Value;
use tokio::{sync::OnceCell, time::timeout};

use super::{installation::Installation, types::enabled::EnabledType};
use crate::client::{Client, Report, resource_of};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const QUERY_DEADLINE: Duration = Duration::from_secs(20);
const CERTIFICATE_SECONDS: i64 = 3600;

#[derive(clap::Args)]
#[group(skip)]
pub struct ConnectionOptions {
    /// The manager's port for agents, through which pull members are asked [default: the one that they were joined with]
    #[arg(long, value_name = "HOST:PORT")]
    manager_address: Option<String>,
}

/// A connection on which one member answers queries.
pub enum MemberConnection {
    Direct(PushMember),
    Agent { client: Arc<QueryClient>, member: String },
}

/// The connection to each member, by its name.
pub type MemberConnections = BTreeMap<String, Result<MemberConnection, Unreachable>>;

/// Why a member cannot be queried, in one line.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

struct Connector<'a> {
    installation: &'a Installation,
    kubeconfig: &'a Kubeconfig,
    /// One client for each address of the manager. The agents that share an address share its connection.
    query_clients: BTreeMap<String, OnceCell<Result<Arc<QueryClient>, Unreachable>>>,
    options: &'a ConnectionOptions,
}

impl MemberConnection {
    pub async fn query(&self, query: Query) -> Result<Answer, ApiError> {
        match self {
            Self::Direct(member) => member.query(query, QUERY_DEADLINE).await,
            Self::Agent { client, member } => client.ask(member, query, QUERY_DEADLINE).await,
        }
    }

    pub async fn dry_run(&self, spec: TypeSyncSpec, key: Key, desired: Desired) -> Result<DryRunResult, ApiError> {
        match self.query(Query::DryRun { spec: spec.into(), key, desired }).await? {
            Answer::Object(result) => Ok(result.decode()?),
            _ => Err(ApiError::Transport("its answer does not fit the question".into())),
        }
    }
}

/// The settings with which the type's sync controller works in a member other than the host.
pub fn sync_spec(installation: &Installation, type_: &EnabledType) -> TypeSyncSpec {
    let adopt = installation.settings.sync_controller.adopts_resources();
    let overwrite = installation.settings.sync_controller.overwrites_resources();
    TypeSyncSpec {
        target: type_.rules(),
        resource: resource_of(&type_.target),
        namespace: installation.confined_to().map(Into::into),
        federation_id: installation.federation_id().into(),
        policy: AdoptionPolicy { adopt, overwrite, host_namespaces: false, marked_only: false },
        collects_status: false,
        observes_only: false,
    }
}

/// Connects to each member as the manager does, so that the member treats a dry run as it would the manager's write. If
/// that fails, the user's own context of the member's name is used.
pub async fn connect_all(
    installation: &Installation,
    kubeconfig: &Kubeconfig,
    options: &ConnectionOptions,
    clusters: &[KubeFedCluster],
) -> MemberConnections {
    let addresses = clusters.iter().filter_map(|cluster| options.address_for(cluster));
    let connector = Connector {
        installation,
        kubeconfig,
        options,
        query_clients: addresses.map(|it| (it.into(), OnceCell::new())).collect(),
    };
    let find = async |cluster: &KubeFedCluster| {
        let managers = if cluster.spec.is_pull() {
            connector.through_agent(cluster).await
        } else {
            connector.with_stored_credentials(cluster).await
        };
        let connection = match managers {
            Ok(connection) => Ok(connection),
            Err(first) => connector.with_own_context(cluster).await.map_err(|second| {
                let [first, second] =
                    [first, second].map(|error| format!("{error:#}").lines().next().unwrap_or_default().to_owned());
                Unreachable(format!("{first}; and {second}"))
            }),
        };
        (cluster.name_any(), connection)
    };
    join_all(clusters.iter().map(find)).await.into_iter().collect()
}

impl ConnectionOptions {
    fn address_for<'a>(&'a self, cluster: &'a KubeFedCluster) -> Option<&'a str> {
        self.manager_address.as_ref().or(cluster.annotations().get(MANAGER_ADDRESS_ANNOTATION)).map(String::as_str)
    }
}

impl Connector<'_> {
    async fn stored(&self, resource: &Resource, key: &Key) -> Result<Value> {
        let found = self.installation.host.get_raw(resource, key).await?;
        Ok(serde_json::from_slice(&found.with_context(|| format!("the host has no {} {key}", resource.plural))?.json)?)
    }

    async fn with_stored_credentials(&self, cluster: &KubeFedCluster) -> Result<MemberConnection> {
        let key = Key::new(Some(&self.installation.namespace), &cluster.spec.secret_ref.name);
        let secret = serde_json::from_value(self.stored(&Resource::of::<Secret>(), &key).await?);
        let credentials = Credentials::from_secret(&secret.map_err(|_| anyhow!("Secret {key} cannot be decoded"))?)?;
        let connection = Connection::open(&cluster.spec, &credentials, ClientOptions::default())?;
        self.check(&connection, cluster).await.context("its API server cannot be used with the stored credentials")?;
        Ok(MemberConnection::Direct(PushMember::new(&connection)))
    }

    async fn with_own_context(&self, cluster: &KubeFedCluster) -> Result<MemberConnection> {
        let name = cluster.name_any();
        let context = self
            .kubeconfig
            .context(Some(&name), "")
            .map_err(|_| anyhow!("your kubeconfig has no usable context {name:?}"))?;
        let connection = Connection::over(Client::connect(context, &Report::default()).await?.api().clone());
        self.check(&connection, cluster).await.with_context(|| format!("your context {name:?} cannot be used"))?;
        Ok(MemberConnection::Direct(PushMember::new(&connection)))
    }

    /// Checks that the cluster answers and, if the credentials may read its id, that it is the one that has joined.
    async fn check(&self, connection: &Connection, cluster: &KubeFedCluster) -> Result<()> {
        let path = Resource::new("", "v1", "namespaces").path(&Key::new(None, &self.installation.namespace));
        let id = match connection.api().send_within(Request::get(path).metadata(), CONNECT_DEADLINE).await {
            Ok(found) => Some(<federation_runtime::Meta>::of(&found)?.uid),
            Err(error) if error.code() == Some(403) => return Ok(()),
            Err(error) if error.is_absent() => None,
            Err(error) => bail!(error),
        };
        ensure!(cluster.cluster_id().is_none_or(|joined| id.as_deref() == Some(joined)), "it leads to another cluster");
        Ok(())
    }

    async fn through_agent(&self, cluster: &KubeFedCluster) -> Result<MemberConnection> {
        let known = self.options.address_for(cluster).and_then(|address| self.query_clients.get_key_value(address));
        let (address, client) = known.context("the manager's address for agents is unknown; give --manager-address")?;
        let connect =
            async || self.call_manager(address).await.map(Arc::new).map_err(|error| Unreachable(format!("{error:#}")));
        let client = client.get_or_init(connect).await.clone()?;
        Ok(MemberConnection::Agent { client, member: cluster.name_any() })
    }

    async fn call_manager(&self, address: &str) -> Result<QueryClient> {
        let [signer, bundle] = [Owned::signer, Owned::bundle].map(|of| of(&self.installation.namespace));
        let signer =
            identity(&self.stored(&signer.collection(), &signer.key()).await?).context("the signer is unusable")?;
        let bundle = self.stored(&bundle.collection(), &bundle.key()).await?;
        let authorities =
            Certificate::all_in(bundle["data"][AGENT_AUTHORITIES_KEY].as_str().unwrap_or_default().as_bytes())?;
        let key = NewKey::generate()?;
        let own = key.certified(&signer.issue_for_client(
            QUERY_CLIENT_NAME,
            &key.public_key(),
            now(),
            CERTIFICATE_SECONDS,
        )?)?;
        let (destination, tls) =
            (Destination::new(address, None).map_err(anyhow::Error::msg)?, mutual::client(Some(&own), &authorities)?);
        let call = timeout(CONNECT_DEADLINE, async { QueryClient::connect(destination.open(tls).await?).await }).await;
        let call = call.unwrap_or_else(|_| {
            Err(federation_link::LinkError::Transport(format!("no answer within {CONNECT_DEADLINE:?}")))
        });
        call.map_err(|cause| {
            anyhow!("its agent cannot be asked through the manager at {address} (see --manager-address): {cause}")
        })
    }
}
