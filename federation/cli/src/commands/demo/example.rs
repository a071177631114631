//! The example that the demo delivers, and what to do with it next.

use std::{fmt::Write, path::Path, time::Duration};

use anyhow::{Context, Result};
use federation_crds::core::plural_of;
use federation_runtime::{
    Resource,
    config::{input, kubeconfig::Kubeconfig},
};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{
    ResourceExt,
    core::{DynamicObject, GroupVersionKind},
};
use serde_json::json;

use super::{
    clusters::{DemoMember, HOST, MEMBERS},
    fleet::Fleet,
};
use crate::{
    args::global::CONTEXT_FLAG,
    client::{Client, ObjectRef, Report, wait_for},
    terminal::output::{inert, shell_word},
};

const MANIFESTS: &str = include_str!("../../../../../config/examples/hello.yaml");
/// The name of the example's namespace, and of each object in it.
const NAME: &str = "hello";
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(90);

/// Declares the example on the host, and returns a table of the copies that the members then have.
pub async fn deliver(kubeconfig: &Kubeconfig) -> Result<String> {
    let report = Report::default();
    let connect = async |name| Client::connect(kubeconfig.context(Some(name), CONTEXT_FLAG)?, &report).await;
    let host = connect(HOST).await?;
    for document in input::documents(MANIFESTS, "the example")? {
        let object: DynamicObject = document.decode()?;
        let kind = GroupVersionKind::try_from(object.types.as_ref().context("an example has no kind")?)?;
        let resource = Resource::new(&kind.group, &kind.version, &plural_of(&kind.kind));
        let address = ObjectRef { resource, kind: kind.kind, namespace: object.namespace(), name: object.name_any() };
        host.create(&address, json!(object)).await?;
    }

    let mut table = format!("A ConfigMap and a Deployment, both {NAME}/{NAME}, as read back from the members:\n\n");
    writeln!(table, "  {:9}{:28}{:10}GREETING", "MEMBER", "LABELS", "REPLICAS")?;
    for DemoMember { name, region, env } in MEMBERS {
        let member = connect(name).await?;
        let Delivered { replicas, greeting } =
            wait_for(DELIVERY_TIMEOUT, async || read_back(&member).await).await?.with_context(|| {
                format!(
                    "the example did not reach {name} within {DELIVERY_TIMEOUT:?}: run with -v 2 for the manager's log"
                )
            })?;
        writeln!(table, "  {name:9}{:28}{replicas:<10}{}", format!("region={region},env={env}"), inert(&greeting))?;
    }
    Ok(table)
}

/// What the example's copies in one member say.
struct Delivered {
    replicas: i32,
    greeting: String,
}

async fn read_back(member: &Client) -> Result<Option<Delivered>> {
    let deployment = member.get::<Deployment>(&ObjectRef::namespaced::<Deployment>(NAME, NAME)).await?;
    let config_map = member.get::<ConfigMap>(&ObjectRef::namespaced::<ConfigMap>(NAME, NAME)).await?;
    let replicas = deployment.and_then(|deployment| deployment.spec?.replicas);
    let greeting = config_map.and_then(|config_map| config_map.data?.remove("greeting"));
    Ok(replicas.zip(greeting).map(|(replicas, greeting)| Delivered { replicas, greeting }))
}

pub fn next_steps(kubeconfig: &Path, fleet: &Fleet, system_namespace: &str) -> String {
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let kubeconfig = word(kubeconfig);
    let tools = fleet.tools().map(|tools| format!(r#" PATH={}:"$PATH""#, word(tools))).unwrap_or_default();
    let (pods, pod_steps) = match fleet.runs_pods() {
        true => ("The members are starting its Pods.", pod_steps()),
        false => ("The clusters have no nodes, so Pods stay Pending; with --kind they run.", String::new()),
    };
    let edit = json!({"spec": {"template": {"data": {"greeting": "Hi"}}}});
    format!(
        r#"{pods} In another terminal, try:

  export KUBECONFIG={kubeconfig}{tools}

  # The members, and where the example is
  kubectl -n {system_namespace} get kubefedclusters
  kubectl -n {NAME} get federatedconfigmaps,federateddeployments
{pod_steps}
  # Edit on the host, read in a member
  kubectl -n {NAME} patch federatedconfigmap {NAME} --type merge -p '{edit}'
  kubectl --context member1 -n {NAME} get configmap {NAME} -o yaml

  # Delete a copy, and it comes back
  kubectl --context member2 -n {NAME} delete configmap {NAME} --wait=false
  kubectl --context member2 -n {NAME} get configmap {NAME}
"#
    )
}

fn pod_steps() -> String {
    format!(
        "
  # The host calls the Deployment ready once its Pods are, in every member
  kubectl -n {NAME} wait federateddeployment {NAME} --for=condition=Ready --timeout=5m
  kubectl --context member2 -n {NAME} get pods
"
    )
}
