//! The labels that say who deployed an object: this command, the Helm chart, or someone else.

use anyhow::Result;
use federation_crds::marks::INSTALLATION_LABEL;
use kube::api::ObjectMeta;
use serde_json::{Value, json};

use crate::client::{Client, ObjectRef, Operation, PartialObject, PlannedWrite};

const NAME_LABEL: &str = "app.kubernetes.io/name";
const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
pub const PRODUCT: &str = "federation";

/// Who put an object of an installation there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Installer {
    Command,
    Chart,
    /// Someone else, such as KubeFed or another installation.
    Other,
}

impl Installer {
    pub fn of(object: &ObjectMeta, namespace: &str) -> Self {
        let has = |key, value| object.labels.as_ref().and_then(|all| all.get(key)).is_some_and(|found| found == value);
        match (has(NAME_LABEL, PRODUCT) && has(INSTALLATION_LABEL, namespace), has(MANAGED_BY_LABEL, PRODUCT)) {
            (true, true) => Self::Command,
            (true, false) => Self::Chart,
            (false, _) => Self::Other,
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
pub fn labelled(mut object: Value, namespace: &str) -> Value {
    for (key, value) in [(NAME_LABEL, PRODUCT), (MANAGED_BY_LABEL, PRODUCT), (INSTALLATION_LABEL, namespace)] {
        object["metadata"]["labels"][key] = json!(value);
    }
    object
}

pub async fn remove_if_ours(host: &Client, namespace: &str, object: &ObjectRef) -> Result<()> {
    match removal_if_ours(host, namespace, object.clone()).await? {
        Some(removal) => removal.carry_out(host).await,
        None => Ok(()),
    }
}

/// The deletion of the object, if it exists and this command made it.
pub async fn removal_if_ours(host: &Client, namespace: &str, object: ObjectRef) -> Result<Option<PlannedWrite>> {
    let found = host.get::<PartialObject>(&object).await?;
    let ours = found.filter(|found| Installer::of(&found.metadata, namespace) == Installer::Command);
    Ok(ours.map(|found| object.planned(Operation::Delete { uid: found.uid().into() })))
}
