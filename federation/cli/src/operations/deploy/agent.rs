//! The agent's Deployment in a pull member.

use anyhow::Result;
use federation_link::joining::AGENT_NAME;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use super::{
    base::{add_arguments, read_base},
    manager::deployment_ref,
    options::{DeployOptions, container},
    wait::wait_until_ready,
};
use crate::client::{Client, ObjectRef, if_allowed};

const BASE: &str = include_str!("../../../../../config/chart/base/agent.yaml");

/// Reads the manager's container, whose image has the agent too. It is null if the host runs no manager in a Deployment,
/// or the user may not read that.
pub async fn manager_container(host: &Client, namespace: &str) -> Result<Value> {
    let deployment = if_allowed(host.get::<Value>(&deployment_ref(namespace)).await)?.flatten().unwrap_or_default();
    Ok(container(&deployment, "controller-manager").clone())
}

/// Renders the agent's Deployment. `manager` is the [`manager_container`], and `running` is the Deployment that the
/// member has now, or null.
pub fn agent_deployment(namespace: &str, options: &DeployOptions, manager: &Value, running: &Value) -> Result<Value> {
    let mut deployment: Value = read_base(BASE)?;
    deployment["metadata"]["namespace"] = json!(namespace);
    if let Some(replicas) = running["spec"]["replicas"].as_u64().filter(|replicas| *replicas > 0) {
        deployment["spec"]["replicas"] = json!(replicas);
    }
    options.or_like(manager, container(running, AGENT_NAME)).complete(&mut deployment, running);
    add_arguments(&mut deployment, [format!("--kubefed-namespace={namespace}")]);
    Ok(deployment)
}

/// Creates or upgrades the Deployment, and waits until it is ready.
pub async fn deploy_agent(member: &Client, namespace: &str, options: &DeployOptions, manager: &Value) -> Result<()> {
    let object = ObjectRef::namespaced::<Deployment>(namespace, AGENT_NAME);
    let running = member.get::<Value>(&object).await?.unwrap_or_default();
    member.apply(&object, agent_deployment(namespace, options, manager, &running)?).await?;
    wait_until_ready(member, &object, *options.timeout).await
}
