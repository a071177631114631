//! FederatedServiceStatus: the status of a Service in every member.

use k8s_openapi::api::core::v1::ServiceStatus;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields of a FederatedServiceStatus, which stand at its top level.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1alpha1",
    kind = "FederatedServiceStatus",
    plural = "federatedservicestatuses",
    namespaced,
    no_spec,
    derive = "Default",
    derive = "PartialEq",
    doc = "The status, in each member, of the FederatedService with the same name."
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FederatedServiceStatusFields {
    /// One entry for each member, sorted by name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cluster_status: Vec<MemberServiceStatus>,
}

/// The status of a Service in one member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberServiceStatus {
    /// The name of the member's KubeFedCluster.
    pub cluster_name: String,
    /// The Service's own status; empty where the member has no copy.
    #[serde(default)]
    #[schemars(!default, transform = default_port_protocol)]
    pub status: ServiceStatus,
}

/// The generated Kubernetes types carry no defaults.
fn default_port_protocol(status: &mut schemars::Schema) {
    let protocol = "/properties/loadBalancer/properties/ingress/items/properties/ports/items/properties/protocol";
    if let Some(serde_json::Value::Object(protocol)) = status.pointer_mut(protocol) {
        protocol.insert("default".into(), "TCP".into());
    }
}
