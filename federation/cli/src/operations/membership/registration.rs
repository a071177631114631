//! A member's registration on the host, and the annotation that marks the objects of its join.

use anyhow::Result;
use federation_crds::{
    core::KubeFedCluster,
    marks::{ACCOUNT_ANNOTATION, CLUSTER_ID_ANNOTATION},
};
use federation_runtime::{Resource, config::kubeconfig::Kubeconfig};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::{Value, json};

use crate::{
    args::{global::UsageError, names::dns_subdomain},
    client::{Client, ListFilter, ObjectRef, PartialObject},
    fleet::host::Host,
};

/// The annotation on every object that a join creates: `<UID of the host's system namespace>/<member name>`.
pub const JOINED_BY_ANNOTATION: &str = "kubefed.io/joined-by";

/// Which member a command is about.
#[derive(clap::Args)]
pub struct MemberOptions {
    /// The member's name in the federation
    #[arg(value_parser = dns_subdomain)]
    pub name: String,
    /// The context of the member [default: NAME]
    #[arg(long, value_name = "CONTEXT")]
    pub cluster_context: Option<String>,
    /// Names the host in the member's ServiceAccount, NAME-HOST [default: the name of the host's context]
    #[arg(long, value_name = "HOST", value_parser = dns_subdomain)]
    pub host_cluster_name: Option<String>,
}

/// One member name in one federation, whether or not a cluster is registered under it yet.
pub struct Membership<'a> {
    pub host: &'a Host,
    pub options: &'a MemberOptions,
    pub registered: Option<KubeFedCluster>,
    /// The KubeFedClusters of the other members.
    pub others: Vec<KubeFedCluster>,
}

/// Who made an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Creator {
    ThisJoin,
    AnotherJoin,
    /// A person, or KubeFed, which left no mark.
    Unknown,
}

impl<'a> Membership<'a> {
    pub async fn read(host: &'a Host, options: &'a MemberOptions) -> Result<Self> {
        let registered = host.client.get(&host.member_ref(&options.name)).await?;
        let mut others = host.client.select_valid::<KubeFedCluster>(&host.namespace, ListFilter::All).await?;
        others.retain(|other| other.name_any() != options.name);
        Ok(Self { host, options, registered, others })
    }

    pub fn name(&self) -> &str {
        &self.options.name
    }

    pub fn is_pull(&self) -> bool {
        self.registered.as_ref().is_some_and(|registered| registered.spec.is_pull())
    }

    pub async fn connect(&self, kubeconfig: &Kubeconfig) -> Result<Client> {
        let name = self.options.cluster_context.as_deref().filter(|name| !name.is_empty()).unwrap_or(self.name());
        Client::connect(kubeconfig.context(Some(name), "--cluster-context")?, &self.host.client.report).await
    }

    /// The account that the KubeFedCluster says it was joined with.
    pub fn recorded_account(&self) -> Option<&str> {
        self.registered.as_ref()?.annotations().get(ACCOUNT_ANNOTATION).map(String::as_str)
    }

    /// The account that the command line calls for.
    pub fn requested_account(&self) -> Result<String, UsageError> {
        let host = self.options.host_cluster_name.as_deref().unwrap_or(self.host.client.name());
        let account = format!("{}-{host}", self.name());
        dns_subdomain(&account).map_err(|rule| {
            UsageError(format!(
                "{account:?} cannot name the member's ServiceAccount: give the host a plain name with \
                 --host-cluster-name ({rule})"
            ))
        })
    }

    fn join_id(&self) -> String {
        format!("{}/{}", self.host.id, self.name())
    }

    /// `fields`, marked as this join's work.
    pub fn marked(&self, mut fields: Value) -> Value {
        fields["metadata"]["annotations"][JOINED_BY_ANNOTATION] = json!(self.join_id());
        fields
    }

    /// The metadata of the KubeFedCluster and its Secret, from either of which `unjoin` finds the rest.
    pub fn record(&self, cluster_id: Option<&str>, account: &str) -> Value {
        let annotations = json!({CLUSTER_ID_ANNOTATION: cluster_id.unwrap_or_default(), ACCOUNT_ANNOTATION: account});
        self.marked(json!({"metadata": {"annotations": annotations}}))
    }

    pub fn creator(&self, object: &PartialObject) -> Creator {
        match object.annotation(JOINED_BY_ANNOTATION) {
            Some(join_id) if join_id == self.join_id() => Creator::ThisJoin,
            Some(_) => Creator::AnotherJoin,
            None => Creator::Unknown,
        }
    }

    pub fn secret_ref(&self, name: &str) -> ObjectRef {
        ObjectRef::namespaced::<Secret>(&self.host.namespace, name)
    }

    /// The host's Secret that the KubeFedCluster refers to. A pull member has none.
    pub fn secret_in_use(&self) -> Option<&str> {
        Some(self.registered.as_ref()?.spec.secret_ref.name.as_str()).filter(|name| !name.is_empty())
    }

    /// Whether another member's KubeFedCluster refers to this Secret of the host.
    pub fn is_shared(&self, secret: &str) -> bool {
        self.others.iter().any(|other| other.spec.secret_ref.name == secret)
    }

    /// The host's Secrets that serve this member alone: the one in use, and any that an unfinished command left.
    pub async fn host_secrets(&self) -> Result<Vec<PartialObject>> {
        let mut secrets = self
            .host
            .client
            .select::<PartialObject>(&Resource::of::<Secret>(), &self.host.namespace, ListFilter::All)
            .await?;
        let in_use = self.secret_in_use();
        secrets.retain(|secret| {
            // A host that is its own member also has the account's token here, which is marked but is no record.
            let is_record =
                self.creator(secret) == Creator::ThisJoin && secret.annotation(ACCOUNT_ANNOTATION).is_some();
            (is_record || in_use == Some(secret.name())) && !self.is_shared(secret.name())
        });
        Ok(secrets)
    }
}

/// Whether a KubeFedCluster points at this URL. It stands in for identity where KubeFed recorded none.
pub fn has_endpoint(cluster: &KubeFedCluster, url: &str) -> bool {
    let bare = |url: &str| url.trim_start_matches("https://").trim_end_matches('/').to_lowercase();
    bare(&cluster.spec.api_endpoint) == bare(url)
}
