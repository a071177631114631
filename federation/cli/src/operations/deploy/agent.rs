//! The agent's Deployment in a pull member.

use anyhow::Result;
use federation_link::joining::AGENT_NAME;
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use super::{
    base::{add_arguments, read_base},
    options::DeployOptions,
    wait::wait_until_ready,
};
use crate::client::{Client, ObjectRef};

const BASE: &str = include_str!("../../../../../config/chart/base/agent.yaml");

/// Renders the agent's Deployment. `running` is the one that the member has now, or null.
pub fn agent_deployment(namespace: &str, options: &DeployOptions, running: &Value) -> Result<Value> {
    let mut deployment: Value = read_base(BASE)?;
    deployment["metadata"]["namespace"] = json!(namespace);
    if let Some(replicas) = running["spec"]["replicas"].as_u64().filter(|replicas| *replicas > 0) {
        deployment["spec"]["replicas"] = json!(replicas);
    }
    options.complete(&mut deployment, running);
    add_arguments(&mut deployment, [format!("--kubefed-namespace={namespace}")]);
    Ok(deployment)
}

/// Creates or upgrades the Deployment, and waits until it is ready.
pub async fn deploy_agent(member: &Client, namespace: &str, options: &DeployOptions) -> Result<()> {
    let object = ObjectRef::namespaced::<Deployment>(namespace, AGENT_NAME);
    let running = member.get::<Value>(&object).await?.unwrap_or_default();
    member.apply(&object, agent_deployment(namespace, options, &running)?).await?;
    wait_until_ready(member, &object, *options.timeout).await
}
