//! Finds the policy that a command names.

use anyhow::{Result, bail};
use federation_crds::rollout::{RolloutPolicy, RolloutPolicyStatus};
use federation_runtime::controller::conditions::some_of;

use crate::{
    args::names::{dns_label, dns_subdomain},
    client::{Client, ObjectRef, PartialObject, if_allowed},
};

#[derive(clap::Args)]
pub struct PolicyName {
    /// The name of the RolloutPolicy
    #[arg(value_parser = policy_name)]
    policy: String,
    /// Its namespace [default: the context's, else default]
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
}

/// Parses a policy's name, also in the form that `kubectl get -o name` prints.
fn policy_name(text: &str) -> Result<String, &'static str> {
    dns_subdomain(
        text.split_once('/').filter(|(kind, _)| kind.starts_with("rolloutpolic")).map_or(text, |(_, name)| name),
    )
}

impl PolicyName {
    pub fn on(&self, host: &Client) -> ObjectRef {
        let namespace = self.namespace.as_deref().unwrap_or(host.default_namespace());
        ObjectRef::namespaced::<RolloutPolicy>(namespace, &self.policy)
    }
}

/// A policy, with its status taken out. The status is the default one if no manager has written any.
pub struct PolicyWithStatus {
    pub policy: RolloutPolicy,
    pub status: RolloutPolicyStatus,
}

/// Reads the policy. If there is none, the error names the others in its namespace.
pub async fn read(host: &Client, object: &ObjectRef) -> Result<PolicyWithStatus> {
    if let Some(mut policy) = host.get::<RolloutPolicy>(object).await? {
        let status = policy.status.take().unwrap_or_default();
        return Ok(PolicyWithStatus { policy, status });
    }
    let others = if_allowed(host.list::<PartialObject>(&object.resource, object.namespace.as_deref()).await)?;
    match others.unwrap_or_default().as_slice() {
        [] => bail!(object.not_found()),
        others => bail!("there is no {object}; that namespace has {}", some_of(others.iter().map(PartialObject::name))),
    }
}
