//! KubeFedCluster: a member cluster and its health.

use k8s_openapi::{
    ByteString,
    apimachinery::pkg::apis::meta::v1::{LabelSelector, Time},
};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::DNS_SUBDOMAIN;

/// How the member is reached.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "core.kubefed.io",
    version = "v1beta1",
    kind = "KubeFedCluster",
    namespaced,
    shortname = "kfc",
    status = "KubeFedClusterStatus",
    derive = "Default",
    derive = "PartialEq",
    doc = "A member cluster. Placements and overrides select it by its name or its labels.",
    printcolumn(name = "age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "ready", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].status"),
    printcolumn(name = "kubernetes-version", type_ = "string", json_path = ".status.kubernetesVersion"),
    printcolumn(name = "mode", type_ = "string", json_path = ".spec.mode"),
    printcolumn(name = "agent", type_ = "string", json_path = ".status.agent.version", priority = 1),
    printcolumn(name = "contact", type_ = "date", json_path = ".status.agent.lastContactTime", priority = 1),
    printcolumn(name = "reason", type_ = "string", json_path = ".status.conditions[?(@.type=='Ready')].reason")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [latency_rule(), needed_for_push("apiEndpoint"), needed_for_push("secretRef")]))]
#[non_exhaustive]
pub struct KubeFedClusterSpec {
    /// Who opens the connection. With `Pull`, the member's agent does, and the fields that lead to the API server are
    /// not used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = Mode::Push))]
    pub mode: Option<Mode>,
    /// The API server: a URL, or a host or IP address with an optional port. Without a scheme it is `https`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [endpoint_rule()]))]
    pub api_endpoint: String,
    /// The PEM certificates that the server's certificate must chain to. Without them, the system's roots are used.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "byte"))]
    pub ca_bundle: Option<ByteString>,
    /// The Secret, in this namespace, whose key `token` holds the bearer token.
    #[serde(default, skip_serializing_if = "SecretReference::is_empty")]
    pub secret_ref: SecretReference,
    /// The checks of the server's certificate to skip: `SubjectName`, `ValidityPeriod`, or `*` alone for all.
    #[serde(rename = "disabledTLSValidations", default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), extend("x-kubernetes-validations" = [
        {"rule": "size(self) == 1 || !('*' in self)", "message": "* must stand alone"}
    ]))]
    pub disabled_tls_validations: Vec<TlsValidation>,
    /// An `http`, `https` or `socks5` proxy through which to reach the server. Empty means none.
    #[serde(rename = "proxyURL", default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048), extend("x-kubernetes-validations" = [{
        "rule": "self == '' || (isURL(self) && self.matches('^(https?|socks5)://[^/]'))",
        "message": "must be empty, or a URL with the scheme http, https or socks5",
    }]))]
    pub proxy_url: Option<String>,
    /// The name to expect in the server's certificate, where it is not the endpoint's host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253))]
    pub tls_server_name: Option<String>,
    /// How patiently the member is probed. Absent means `Default`. A change between `Default` and `Slow` goes through
    /// `Medium`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latency_profile: Option<LatencyProfile>,
    /// Which host namespaces may place objects on this member, by their labels. Absent means all. It has no effect in
    /// scope `Namespaced`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
}

/// It is on the spec, because a rule on the field would not run when the field is added or removed.
fn latency_rule() -> serde_json::Value {
    let profile = |spec| format!("(has({spec}.latencyProfile) ? {spec}.latencyProfile : 'Default')");
    let (new, old) = (profile("self"), profile("oldSelf"));
    serde_json::json!({
        "rule": format!("{new} == {old} || {new} == 'Medium' || {old} == 'Medium'"),
        "fieldPath": ".latencyProfile",
        "message": "cannot change directly between Default (or absent) and Slow; set it to Medium first",
    })
}

fn needed_for_push(field: &str) -> serde_json::Value {
    serde_json::json!({
        "rule": format!("has(self.{field}) || (has(self.mode) && self.mode == 'Pull')"),
        "fieldPath": format!(".{field}"),
        "reason": "FieldValueRequired",
        "message": "give it, or set spec.mode to Pull",
    })
}

fn endpoint_rule() -> serde_json::Value {
    let host = r"[A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9.])?|\[[0-9A-Fa-f:.]+\]";
    let port = "[1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]";
    serde_json::json!({
        "rule": format!("self.matches(r'^(https?://)?({host})(:({port}))?(/.*)?$') || {}", is_ipv6()),
        "message": "must be an http or https URL, a host or an IP address, with an optional port from 1 to 65535",
    })
}

/// Whether `self` is a bare IPv6 address. Kubernetes 1.30 allows no `isIP` in a new rule.
fn is_ipv6() -> String {
    let group = "[0-9A-Fa-f]{1,4}";
    let groups = format!("{group}(:{group})*");
    // A `::` stands for at least one of the eight groups.
    let shortened = format!("self.matches('^({groups})?::({groups})?$') && !self.matches('([^:]+:+){{7}}[^:]')");
    format!("self.matches('^{group}(:{group}){{7}}$') || ({shortened})")
}

impl KubeFedClusterSpec {
    /// A member at `api_endpoint` whose token is in the Secret `secret_name`.
    pub fn new(api_endpoint: impl Into<String>, secret_name: impl Into<String>) -> Self {
        let secret_ref = SecretReference { name: secret_name.into() };
        Self { api_endpoint: api_endpoint.into(), secret_ref, ..Self::default() }
    }

    /// A member whose agent connects to the manager.
    pub fn pull() -> Self {
        Self { mode: Some(Mode::Pull), ..Self::default() }
    }

    /// Whether the member's agent connects to the manager.
    pub fn is_pull(&self) -> bool {
        self.mode == Some(Mode::Pull)
    }

    /// The proxy, if there is one. KubeFed's clients store an empty string for none.
    pub fn proxy(&self) -> Option<&str> {
        self.proxy_url.as_deref().filter(|url| !url.is_empty())
    }

    /// Whether `check` is skipped, by name or through `*`.
    pub fn skips(&self, check: TlsValidation) -> bool {
        self.disabled_tls_validations.iter().any(|&skipped| skipped == check || skipped == TlsValidation::All)
    }
}

/// Which side opens the connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum Mode {
    /// The manager calls the member's API server, with credentials that the host stores.
    #[default]
    Push,
    /// An agent in the member calls the manager. The host stores no credentials.
    Pull,
}

/// The kind of link to a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum LatencyProfile {
    /// Probed as the KubeFedConfig's `clusterHealthCheck` says.
    #[default]
    Default,
    /// Probed every 20 s, and not ready after 2 minutes without a good probe.
    Medium,
    /// Probed every minute, and not ready after 5 minutes without a good probe.
    Slow,
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretReference {
    /// The Secret's name.
    #[schemars(length(max = 253), pattern(DNS_SUBDOMAIN))]
    pub name: String,
}

impl SecretReference {
    fn is_empty(&self) -> bool {
        self.name.is_empty()
    }
}

/// A check of a server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum TlsValidation {
    /// Every check.
    #[serde(rename = "*")]
    All,
    /// That the certificate is for the server's name.
    SubjectName,
    /// That the certificate is valid now.
    ValidityPeriod,
}

/// What the manager last saw of the member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct KubeFedClusterStatus {
    /// The member's health. It gets copies only while `Ready` is `True`.
    #[serde(default)]
    #[schemars(!default)]
    pub conditions: Vec<ClusterCondition>,
    /// The version of the member's API server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubernetes_version: Option<String>,
    /// The region of the member's nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The zones of the member's nodes, sorted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub zones: Vec<String>,
    /// The member's identity: the UID of its system namespace.
    #[serde(rename = "clusterID", default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
    /// The generation that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The agent of a pull member, once it has connected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<AgentStatus>,
}

/// The agent that last connected for a pull member.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AgentStatus {
    /// Its release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// When it was last heard from. While it stays connected, this is written every five minutes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_contact_time: Option<Time>,
    /// When its certificate expires.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate_expiry_time: Option<Time>,
    /// The IDs with which callers have asked to be readmitted since it was last connected. One agent has one ID.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub readmission_requests: Vec<String>,
}

/// One aspect of a member's health.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterCondition {
    /// The aspect: `Ready`, `Offline`, `ConfigMalformed` or `CredentialsExpiring`.
    #[serde(rename = "type")]
    #[schemars(extend("enum" = [Self::READY, Self::OFFLINE, Self::CONFIG_MALFORMED, Self::CREDENTIALS_EXPIRING]))]
    pub type_: String,
    /// `True`, `False` or `Unknown`.
    #[schemars(extend("enum" = ["True", "False", "Unknown"]))]
    pub status: String,
    /// When the probe that this condition reports was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(!default, !skip_serializing_if, with = "Time")]
    pub last_probe_time: Option<Time>,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    /// The cause, for programs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The cause, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl ClusterCondition {
    /// The member is healthy and takes copies.
    pub const READY: &'static str = "Ready";
    /// The member cannot be reached.
    pub const OFFLINE: &'static str = "Offline";
    /// The spec or the Secret cannot be used.
    pub const CONFIG_MALFORMED: &'static str = "ConfigMalformed";
    /// The stored credentials will run out unless someone acts. Absent if they name no expiry.
    pub const CREDENTIALS_EXPIRING: &'static str = "CredentialsExpiring";

    /// A condition that a probe at `probed` found to hold or not.
    pub fn new(type_: &str, holds: bool, reason: impl Into<String>, message: impl Into<String>, probed: Time) -> Self {
        Self {
            type_: type_.into(),
            status: if holds { "True" } else { "False" }.into(),
            last_probe_time: Some(probed.clone()),
            last_transition_time: Some(probed),
            reason: Some(reason.into()),
            message: Some(message.into()),
        }
    }
}

impl KubeFedCluster {
    /// The condition of this type, if the status has one.
    pub fn condition(&self, type_: &str) -> Option<&ClusterCondition> {
        self.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == type_)
    }

    /// Whether the status says `Ready`.
    pub fn is_ready(&self) -> bool {
        self.condition(ClusterCondition::READY).is_some_and(|ready| ready.status == "True")
    }

    /// The IDs of the requests with which callers wait to be readmitted as the member's agent.
    pub fn readmission_requests(&self) -> &[String] {
        let agent = self.status.as_ref().and_then(|status| status.agent.as_ref());
        agent.map(|agent| agent.readmission_requests.as_slice()).unwrap_or_default()
    }

    /// The member's identity as the manager last saw it, or else as `join` recorded it.
    pub fn cluster_id(&self) -> Option<&str> {
        let seen = self.status.as_ref().and_then(|status| status.cluster_id.as_deref());
        seen.or_else(|| Some(self.metadata.annotations.as_ref()?.get(crate::marks::CLUSTER_ID_ANNOTATION)?))
    }
}
