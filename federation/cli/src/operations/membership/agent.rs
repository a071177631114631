//! The objects that a pull member has for its agent.

use std::time::Duration;

use anyhow::Result;
use federation_link::joining::{AGENT_DATA_LABEL, AGENT_NAME, JOIN_SECRET, JoinSettings};
use federation_plan::without_copies;
use federation_runtime::Resource;
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Pod, Secret},
};
use serde_json::json;

use super::{
    account::{Account, Unmarked},
    registration::{Creator, Membership},
};
use crate::{
    client::{Client, ListFilter, NewObject, ObjectRef, PartialObject, wait_for},
    fleet::host::Host,
    operations::deploy::wait::LOG_LINES,
};

const PODS: &str = "kubefed-control-plane=member-agent";
/// How long to wait for the agent's pods to go. An agent stops within seconds, so a pod that takes longer is on a node
/// that is gone.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

/// All of the agent's objects except the Deployment, in the order in which to create them.
pub fn objects(host: &Host, settings: &JoinSettings) -> Vec<NewObject> {
    let account = account(host);
    let mut objects = vec![account.account_ref().with(json!({"automountServiceAccountToken": false}))];
    objects.extend(account.grants(host.scope));
    objects.push(
        ObjectRef::namespaced::<Secret>(&host.namespace, JOIN_SECRET).with(json!({"data": settings.secret_data()})),
    );
    objects
}

/// The settings that an earlier join has left for the agent.
pub async fn settings(member: &Client, namespace: &str) -> Result<Option<JoinSettings>> {
    let secret = member.get(&ObjectRef::namespaced::<Secret>(namespace, JOIN_SECRET)).await?;
    Ok(secret.and_then(|secret| JoinSettings::from_secret(&secret).ok()))
}

/// Removes the agent, if this join made it, and adds the UIDs to `removed`. The account goes last, and tells a rerun
/// that there is more to do.
pub async fn remove(membership: &Membership<'_>, member: &Client, removed: &mut Vec<String>) -> Result<()> {
    let (account, namespace) = (account(membership.host), membership.host.namespace.as_str());
    let join_secret = ObjectRef::namespaced::<Secret>(namespace, JOIN_SECRET);
    let marked = [member.get::<PartialObject>(&account.account_ref()).await?, member.get(&join_secret).await?];
    if !marked.iter().flatten().any(|found| membership.creator(found) == Creator::ThisJoin) {
        if marked[1].is_some() {
            member.report.note(format!(
                "warning: {} has the agent of another join, which goes on restoring its own copies; if that \
                 federation is gone, delete {join_secret} and deployment/{AGENT_NAME}",
                member.name()
            ));
        }
        return Ok(());
    }
    let mut delete = async |object: ObjectRef| {
        let Some(found) = member.get::<PartialObject>(&object).await? else { return Ok(()) };
        removed.push(found.uid().to_owned());
        member.delete(&object, found.uid()).await
    };
    delete(ObjectRef::namespaced::<Deployment>(namespace, AGENT_NAME)).await?;
    if !member.report.is_dry_run() {
        // The agent keeps its rights until it has stopped, so that it stops cleanly.
        wait_for(STOP_TIMEOUT, async || Ok(pods(member, namespace).await?.is_empty().then_some(()))).await?;
    }
    delete(join_secret).await?;
    let own_data = without_copies(AGENT_DATA_LABEL);
    for found in
        member.select::<PartialObject>(&Resource::of::<Secret>(), namespace, ListFilter::Labels(&own_data)).await?
    {
        delete(ObjectRef::namespaced::<Secret>(namespace, found.name())).await?;
    }
    delete(ObjectRef::namespaced::<Lease>(namespace, AGENT_NAME)).await?;
    account.remove(membership, member, Unmarked::Keep, removed).await
}

/// The last warning in the log of any of the agent's pods.
pub async fn last_warning(member: &Client, namespace: &str) -> Option<String> {
    for pod in pods(member, namespace).await.ok()? {
        let log = member.pod_log(namespace, pod.name(), LOG_LINES).await;
        if let Some(line) = log.unwrap_or_default().lines().rfind(|line| line.contains("WARN")) {
            return Some(line.into());
        }
    }
    None
}

fn account<'a>(host: &'a Host) -> Account<'a> {
    Account { namespace: &host.namespace, name: AGENT_NAME }
}

async fn pods(member: &Client, namespace: &str) -> Result<Vec<PartialObject>> {
    member.select::<PartialObject>(&Resource::of::<Pod>(), namespace, ListFilter::Labels(PODS)).await
}
