//! Connects to the host cluster.

use anyhow::{Result, bail};
use federation_crds::core::{KubeFedCluster, KubeFedConfig, Scope};
use federation_runtime::config::kubeconfig::Kubeconfig;
use k8s_openapi::api::core::v1::Namespace;

use super::types::configs::settings_ref;
use crate::{
    args::global::{CONTEXT_FLAG, Global},
    client::{Client, ObjectRef, PartialObject, Report},
};

/// Connects to the host, whether or not anything is installed there.
pub async fn connect(global: &Global, report: &Report) -> Result<Client> {
    connect_with(&Kubeconfig::load(global.kubeconfig.as_deref())?, global, report).await
}

/// Like [`connect`], for a command that has loaded the kubeconfig because it needs the members' contexts too.
pub async fn connect_with(kubeconfig: &Kubeconfig, global: &Global, report: &Report) -> Result<Client> {
    Client::connect(kubeconfig.context(global.host_cluster_context.as_deref(), CONTEXT_FLAG)?, report).await
}

/// A host on which federation is installed, for the commands that change the installation and may read all of it.
pub struct Host {
    pub client: Client,
    /// The system namespace, which has this name in the members too.
    pub namespace: String,
    /// The UID of the system namespace.
    pub id: String,
    pub scope: Scope,
}

impl Host {
    pub async fn open(kubeconfig: &Kubeconfig, global: &Global, report: &Report) -> Result<Self> {
        let client = connect_with(kubeconfig, global, report).await?;
        let namespace = global.system_namespace().to_owned();
        let config_ref = settings_ref(&namespace);
        let config = client.get::<KubeFedConfig>(&config_ref).await?;
        let system_namespace = client.get::<PartialObject>(&ObjectRef::cluster_scoped::<Namespace>(&namespace)).await?;
        let (Some(config), Some(system_namespace)) = (config, system_namespace) else {
            bail!(
                "federation is not installed in context {:?}: there is no {config_ref}\nRun `federation install` \
                 there, or name the installation with {CONTEXT_FLAG} and --kubefed-namespace.",
                client.name()
            );
        };
        Ok(Self { id: system_namespace.uid().to_owned(), scope: config.spec.scope, client, namespace })
    }

    /// The only namespace that the installation federates, if it is confined to one.
    pub fn confined_to(&self) -> Option<&str> {
        (self.scope == Scope::Namespaced).then_some(&self.namespace)
    }

    pub fn member_ref(&self, name: &str) -> ObjectRef {
        ObjectRef::namespaced::<KubeFedCluster>(&self.namespace, name)
    }

    /// The system namespace, in the host or in a member.
    pub fn namespace_ref(&self) -> ObjectRef {
        ObjectRef::cluster_scoped::<Namespace>(&self.namespace)
    }
}
