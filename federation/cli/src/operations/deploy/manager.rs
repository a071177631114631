//! The manager's Deployment, Services and roles on the host, as the chart makes them with its default values.

use std::time::Duration;

use anyhow::{Result, bail};
use federation_crds::core::{FederatedTypeConfig, KubeFedConfigSpec, Scope};
use federation_runtime::Resource;
use k8s_openapi::api::{
    apps::v1::Deployment,
    coordination::v1::Lease,
    core::v1::{Pod, Service, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use serde_json::{Value, json};

use super::{
    base::{add_arguments, read_base},
    options::DeployOptions,
    ownership::{Installer, labelled, removal_if_ours, remove_if_ours},
    rights, secure_port,
    wait::wait_until_ready,
};
use crate::client::{
    Client, ListFilter, NewObject, ObjectRef, Operation, PartialObject, PlannedWrite, if_allowed, wait_for,
};

const DEPLOYMENT: &str = include_str!("../../../../../config/chart/base/manager.yaml");
const SERVICES: &str = include_str!("../../../../../config/chart/base/services.yaml");
const NAME: &str = "kubefed-controller-manager";
const AGENTS: &str = "federation-agents";
const PODS: &str = "kubefed-control-plane=controller-manager,app.kubernetes.io/name=federation";
const NO_AGENTS: &str = "None";
/// How long to wait for the manager's pods to go. It is a little more than a pod's grace period.
const STOP_TIMEOUT: Duration = Duration::from_secs(40);

#[derive(clap::Args)]
#[group(id = "manager-workload", args = ["replicas", "agent_service_type", "secure_port"])]
pub struct ManagerOptions {
    #[command(flatten)]
    pub deploy: DeployOptions,
    /// How many managers run [default: as deployed, else 2]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    replicas: Option<u16>,
    /// The type of the Service federation-agents, by which pull members connect [default: as deployed, else None]
    #[arg(long, value_name = "TYPE", value_parser = ["ClusterIP", "NodePort", "LoadBalancer", NO_AGENTS])]
    agent_service_type: Option<String>,
    /// The pods' TLS port, on which the API server calls the webhook [default: as deployed, else 8443, and on GKE 10250]
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1024..))]
    secure_port: Option<u16>,
}

/// The objects that deploy the manager, each of which has passed a dry run on the host.
pub struct ManagerManifests {
    namespace: String,
    writes: Vec<PlannedWrite>,
    /// How long to wait for the pods.
    timeout: Duration,
}

impl ManagerManifests {
    pub async fn prepare(
        host: &Client,
        namespace: &str,
        settings: &KubeFedConfigSpec,
        types: &[FederatedTypeConfig],
        options: &ManagerOptions,
    ) -> Result<Self> {
        let running = host.get::<Value>(&deployment_ref(namespace)).await?;
        if let Some(running) = &running {
            check_installer(&serde_json::from_value(running.clone())?, namespace)?;
        }
        let running = running.unwrap_or_default();
        let service = host.get::<Value>(&agents_ref(namespace)).await?.unwrap_or_default();
        let agents = options.agent_service_type.as_deref().or(service["spec"]["type"].as_str());
        let agents = agents.filter(|kind| *kind != NO_AGENTS);

        let mut objects = rights::of_manager(namespace, settings)?;
        for config in types {
            objects.extend(rights::of_type(namespace, settings.scope, &config.spec)?);
        }
        if settings.scope == Scope::Cluster {
            for NewObject { object, fields: role } in rights::of_users()? {
                match host.get::<PartialObject>(&object).await?.map(|found| Installer::of(&found.metadata, namespace)) {
                    None | Some(Installer::Command) => objects.push(object.with(role)),
                    Some(_) => host.report.note(format!("{}: {object} is kept as another made it", host.name())),
                }
            }
        }
        objects.extend(services(namespace, agents)?);

        let mut deployment: Value = read_base(DEPLOYMENT)?;
        let replicas = options.replicas.map(u64::from).or(running["spec"]["replicas"].as_u64().filter(|n| *n > 0));
        deployment["spec"]["replicas"] = json!(replicas.unwrap_or(2));
        options.deploy.complete(&mut deployment, &running);
        secure_port::set(&mut deployment, options.secure_port, &running, &host.kubernetes_version().await?)?;
        add_arguments(&mut deployment, [format!("--kubefed-namespace={namespace}"), "--v=2".into()]);
        add_arguments(&mut deployment, agents.map(|_| "--agent-listen=:8444".into()));
        objects.push(deployment_ref(namespace).with(deployment));

        let apply = |NewObject { object, fields }| object.planned(Operation::Apply(labelled(fields, namespace)));
        let mut writes: Vec<_> = objects.into_iter().map(apply).collect();
        if agents.is_none() {
            writes.extend(removal_if_ours(host, namespace, agents_ref(namespace)).await?);
        }
        for write in &writes {
            write.dry_run(host).await?;
        }
        Ok(Self { namespace: namespace.into(), writes, timeout: *options.deploy.timeout })
    }

    pub async fn apply(self, host: &Client) -> Result<()> {
        for write in self.writes {
            write.carry_out(host).await?;
        }
        wait_until_ready(host, &deployment_ref(&self.namespace), self.timeout).await
    }
}

pub(super) fn deployment_ref(namespace: &str) -> ObjectRef {
    ObjectRef::namespaced::<Deployment>(namespace, NAME)
}

fn agents_ref(namespace: &str) -> ObjectRef {
    ObjectRef::namespaced::<Service>(namespace, AGENTS)
}

fn services(namespace: &str, agents: Option<&str>) -> Result<Vec<NewObject>> {
    let mut base: Value = read_base(SERVICES)?;
    base["agents"]["spec"]["type"] = json!(agents);
    let wanted = [Some(base["metrics"].take()), agents.map(|_| base["agents"].take())];
    let address = |service: &Value| {
        ObjectRef::namespaced::<Service>(namespace, service["metadata"]["name"].as_str().unwrap_or_default())
    };
    Ok(wanted.into_iter().flatten().map(|service| address(&service).with(service)).collect())
}

fn check_installer(running: &PartialObject, namespace: &str) -> Result<()> {
    let object = deployment_ref(namespace);
    match Installer::of(&running.metadata, namespace) {
        Installer::Command => Ok(()),
        Installer::Chart => bail!(
            "{object} comes from the Helm chart\nUpgrade it with Helm. With --no-workload, this command updates the \
             CRDs and leaves it alone."
        ),
        Installer::Other => bail!(
            "{object} exists, and this command did not make it\nIf it is KubeFed's, pass --no-workload, and deploy the \
             manager once you have deleted it."
        ),
    }
}

/// Removes what `install` deployed, and the Leases. Returns who made the Deployment, if there was one.
pub async fn remove(host: &Client, namespace: &str) -> Result<Option<Installer>> {
    let deployment = if_allowed(host.get::<PartialObject>(&deployment_ref(namespace)).await)?.flatten();
    let installer = deployment.map(|found| Installer::of(&found.metadata, namespace));
    if installer == Some(Installer::Command) {
        remove_if_ours(host, namespace, &deployment_ref(namespace)).await?;
        // The pods keep their rights until they have stopped, so that they stop cleanly.
        wait_until_stopped(host, namespace).await?;
    }
    for kind in [
        ObjectRef::namespaced::<Service>(namespace, ""),
        ObjectRef::cluster_scoped::<ClusterRoleBinding>(""),
        ObjectRef::cluster_scoped::<ClusterRole>(""),
        ObjectRef::namespaced::<RoleBinding>(namespace, ""),
        ObjectRef::namespaced::<Role>(namespace, ""),
        ObjectRef::namespaced::<ServiceAccount>(namespace, ""),
    ] {
        let all = if_allowed(host.list::<PartialObject>(&kind.resource, kind.namespace.as_deref()).await)?;
        for found in
            all.iter().flatten().filter(|found| Installer::of(&found.metadata, namespace) == Installer::Command)
        {
            host.delete(&ObjectRef { name: found.name().into(), ..kind.clone() }, found.uid()).await?;
        }
    }
    for lease in [NAME, AGENTS].map(|name| ObjectRef::namespaced::<Lease>(namespace, name)) {
        if let Some(found) = if_allowed(host.get::<PartialObject>(&lease).await)?.flatten() {
            host.delete(&lease, found.uid()).await?;
        }
    }
    Ok(installer)
}

async fn wait_until_stopped(host: &Client, namespace: &str) -> Result<()> {
    let have_gone = async || {
        let left = if_allowed(
            host.select::<PartialObject>(&Resource::of::<Pod>(), namespace, ListFilter::Labels(PODS)).await,
        )?;
        Ok(left.is_none_or(|left| left.is_empty()).then_some(()))
    };
    if !host.report.is_dry_run() && wait_for(STOP_TIMEOUT, have_gone).await?.is_none() {
        host.report.note(format!("The manager's pods have not gone after {STOP_TIMEOUT:?}; going on."));
    }
    Ok(())
}
