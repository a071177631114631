//! The kinds that Kubernetes itself defines, for commands that ask no cluster.

use anyhow::{Result, bail};

/// From this length on, a kind that is two letters away counts as a misspelling too.
const LONG_KIND: usize = 10;

struct Group {
    name: &'static str,
    /// Kinds, separated by spaces.
    namespaced: &'static str,
    cluster_scoped: &'static str,
}

const fn group(name: &'static str, namespaced: &'static str, cluster_scoped: &'static str) -> Group {
    Group { name, namespaced, cluster_scoped }
}

/// The built-in groups. The Gateway API is among them: it is installed as CRDs, but is the Kubernetes project's own. No
/// kind is in two groups.
const GROUPS: &[Group] = &[
    group(
        "",
        "ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    group(
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    group("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    group("apiregistration.k8s.io", "", "APIService"),
    group("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    group("autoscaling", "HorizontalPodAutoscaler", ""),
    group("batch", "CronJob Job", ""),
    group("certificates.k8s.io", "", "CertificateSigningRequest ClusterTrustBundle"),
    group("coordination.k8s.io", "Lease", ""),
    group("discovery.k8s.io", "EndpointSlice", ""),
    group("extensions", "", ""),
    group("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    group(
        "gateway.networking.k8s.io",
        "BackendTLSPolicy GRPCRoute Gateway HTTPRoute ReferenceGrant TCPRoute TLSRoute UDPRoute",
        "GatewayClass",
    ),
    group("networking.k8s.io", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    group("node.k8s.io", "", "RuntimeClass"),
    group("policy", "PodDisruptionBudget", "PodSecurityPolicy"),
    group("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    group("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass DeviceTaintRule ResourceSlice"),
    group("scheduling.k8s.io", "", "PriorityClass"),
    group(
        "storage.k8s.io",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

impl Group {
    fn kinds(&self) -> impl Iterator<Item = &'static str> {
        self.namespaced.split_whitespace().chain(self.cluster_scoped.split_whitespace())
    }
}

/// Refuses a kind that is taken for a misspelling. Other kinds pass in a group with a dot, where a CRD or a later
/// Kubernetes may define them.
pub fn check_kind(group: &str, kind: &str) -> Result<()> {
    if !kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        bail!("{kind:?} is no kind: use only ASCII letters and digits");
    }
    let distance = |one: &str, other: &str| strsim::osa_distance(&one.to_lowercase(), &other.to_lowercase());
    let known = GROUPS.iter().find(|known| known.name == group);
    // The group of a custom resource always has a dot.
    let is_closed = !group.contains('.');
    match group_of(kind) {
        Some(own_group) if own_group == group => return Ok(()),
        Some(own_group) if known.is_some() || is_closed || distance(own_group, group) <= 1 => {
            bail!("{kind} is in the API group {own_group:?}, not in {group:?}: correct apiVersion")
        }
        _ => {}
    }
    let nearest = known.into_iter().flat_map(Group::kinds).min_by_key(|listed| distance(listed, kind));
    match nearest.filter(|listed| distance(listed, kind) <= if listed.len() < LONG_KIND { 1 } else { 2 }) {
        Some(meant) => bail!("Kubernetes has no kind {kind}: write {meant}"),
        None if is_closed => {
            bail!("Kubernetes has no kind {kind} in the API group {group:?}: correct kind or apiVersion")
        }
        None => Ok(()),
    }
}

/// The API group in which Kubernetes defines this kind.
pub fn group_of(kind: &str) -> Option<&'static str> {
    GROUPS.iter().find(|group| group.kinds().any(|listed| listed == kind)).map(|group| group.name)
}

pub fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    GROUPS
        .iter()
        .any(|known| known.name == group && known.cluster_scoped.split_whitespace().any(|listed| listed == kind))
}
