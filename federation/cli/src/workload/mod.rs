//! Runs our programs in a cluster, from the base manifests of the Helm chart.

mod agent;
mod hindrance;
pub mod manager;
mod options;
pub mod rights;
mod rollout;

use anyhow::{Context, Result};
use federation_crds::marks::INSTALLATION_LABEL;
use kube::api::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub use self::{
    agent::{agent_deployment, deploy_agent},
    options::Options,
    rights::{grant_type, revoke_type},
    rollout::{LOG_LINES, read_log, wait_until_ready},
};
use crate::{
    cluster::{Cluster, Head},
    object::ObjectRef,
};

const NAME_LABEL: &str = "app.kubernetes.io/name";
const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
const PRODUCT: &str = "federation";

/// Who put an object of an installation there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Maker {
    Command,
    Chart,
    /// Such as KubeFed, or another installation.
    Stranger,
}

impl Maker {
    pub fn of(object: &ObjectMeta, namespace: &str) -> Self {
        let has = |key, value| object.labels.as_ref().and_then(|all| all.get(key)).is_some_and(|found| found == value);
        match (has(NAME_LABEL, PRODUCT) && has(INSTALLATION_LABEL, namespace), has(MANAGED_BY_LABEL, PRODUCT)) {
            (true, true) => Self::Command,
            (true, false) => Self::Chart,
            (false, _) => Self::Stranger,
        }
    }
}

/// Whether a Deployment that neither the command nor the chart has made runs our manager all the same.
pub fn runs_manager(deployment: &Value) -> bool {
    let pod = &deployment["spec"]["template"];
    let is_ours = |container: &Value| {
        container["command"][0].as_str().is_some_and(|path| path.rsplit('/').next() == Some(PRODUCT))
            || container["args"][0] == "manager"
    };
    pod["metadata"]["labels"][NAME_LABEL] == PRODUCT
        || pod["spec"]["containers"].as_array().into_iter().flatten().any(is_ours)
}

/// Marks an object as made by this command for the installation in `namespace`.
fn labelled(mut object: Value, namespace: &str) -> Value {
    for (key, value) in [(NAME_LABEL, PRODUCT), (MANAGED_BY_LABEL, PRODUCT), (INSTALLATION_LABEL, namespace)] {
        object["metadata"]["labels"][key] = json!(value);
    }
    object
}

async fn remove_if_ours(host: &Cluster<'_>, namespace: &str, object: &ObjectRef) -> Result<()> {
    match host.get::<Head>(object).await? {
        Some(found) if Maker::of(&found.metadata, namespace) == Maker::Command => {
            host.delete(object, found.uid()).await
        }
        _ => Ok(()),
    }
}

fn read_base<T: DeserializeOwned>(yaml: &str) -> Result<T> {
    serde_saphyr::from_str(yaml).context("a manifest that is built into this program is faulty")
}

fn add_arguments(deployment: &mut Value, more: impl IntoIterator<Item = String>) {
    let arguments = &mut deployment["spec"]["template"]["spec"]["containers"][0]["args"];
    let first = arguments.as_array().cloned().unwrap_or_default();
    *arguments = first.into_iter().chain(more.into_iter().map(Value::from)).collect();
}
