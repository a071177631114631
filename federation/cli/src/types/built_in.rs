//! The kinds that Kubernetes itself defines, for commands that ask no cluster.

struct Group {
    name: &'static str,
    /// Kinds, separated by spaces.
    namespaced: &'static str,
    cluster_scoped: &'static str,
}

const fn group(name: &'static str, namespaced: &'static str, cluster_scoped: &'static str) -> Group {
    Group { name, namespaced, cluster_scoped }
}

/// The Gateway API is among them: it is installed as CRDs, but is the project's own. No kind is in two groups.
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

fn lists(kinds: &str, kind: &str) -> bool {
    kinds.split_whitespace().any(|listed| listed == kind)
}

/// The API group in which Kubernetes defines this kind.
pub fn group_of(kind: &str) -> Option<&'static str> {
    GROUPS
        .iter()
        .find(|group| lists(group.namespaced, kind) || lists(group.cluster_scoped, kind))
        .map(|group| group.name)
}

pub fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    GROUPS.iter().any(|known| known.name == group && lists(known.cluster_scoped, kind))
}
