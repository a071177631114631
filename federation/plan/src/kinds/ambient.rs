//! The objects that controllers put into every namespace of a cluster.
//!
//! Such an object belongs to its cluster: it is not federated with a namespace's contents, and its loss with a
//! Namespace is no loss, since the controller makes it again.

use std::collections::BTreeMap;

const RBAC: &str = "rbac.authorization.k8s.io";

/// Objects that are known by API group, kind and name.
const NAMES: &[(&str, &str, &[&str])] = &[
    (
        "",
        "ConfigMap",
        &[
            "kube-root-ca.crt",
            "istio-ca-crl",
            "istio-ca-root-cert",
            // OpenShift, its Pipelines and OpenShift AI.
            "openshift-service-ca.crt",
            "config-service-cabundle",
            "config-trusted-cabundle",
            "odh-kserve-custom-ca-bundle",
            "odh-trusted-ca-bundle",
        ],
    ),
    ("", "ServiceAccount", &["default"]),
    (
        RBAC,
        "RoleBinding",
        &[
            "system:deployers",
            "system:image-builders",
            "system:image-pullers",
            "openshift-pipelines-edit",
            "pipelines-scc-rolebinding",
        ],
    ),
];

/// The kinds that controllers copy into namespaces. A mark on any other kind, such as a claim, proves nothing.
const COPIED_KINDS: &[(&str, &[&str])] = &[
    ("", &["ConfigMap", "LimitRange", "ResourceQuota", "Secret", "ServiceAccount"]),
    ("networking.k8s.io", &["NetworkPolicy"]),
    (RBAC, &["Role", "RoleBinding"]),
];

/// The keys of labels that a controller sets on the objects that it distributes, and not on their source.
const LABELS: &[&str] = &[
    "capsule.clastix.io/limit-range",
    "capsule.clastix.io/network-policy",
    "capsule.clastix.io/resource-quota",
    "capsule.clastix.io/role-binding",
    "generate.kyverno.io/policy-name",
    "hnc.x-k8s.io/inherited-from",
    "istio.io/config",
    "kubed.appscode.com/origin.name",
    "trust.cert-manager.io/bundle",
];

/// The keys of annotations that a controller sets on the objects that it distributes, and not on their source.
const ANNOTATIONS: &[&str] = &[
    "openshift.io/internal-registry-auth-token.service-account",
    "openshift.io/internal-registry-pull-secret-ref",
    "reflector.v1.k8s.emberstack.com/auto-reflects",
    "replicator.v1.mittwald.de/replicated-at",
];

/// Whether a controller puts this object into every namespace, as Kubernetes does with `kube-root-ca.crt` and Istio
/// with `istio-ca-root-cert`.
pub fn is_in_every_namespace(
    group: &str,
    kind: &str,
    name: &str,
    labels: &BTreeMap<String, String>,
    annotations: &BTreeMap<String, String>,
) -> bool {
    let has_known_name = NAMES.iter().any(|known| (known.0, known.1) == (group, kind) && known.2.contains(&name));
    let is_copied_kind = COPIED_KINDS.iter().any(|known| known.0 == group && known.1.contains(&kind));
    let has_mark = LABELS.iter().any(|key| labels.contains_key(*key))
        || ANNOTATIONS.iter().any(|key| annotations.contains_key(*key));
    has_known_name || (is_copied_kind && has_mark)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_known_by_its_name_or_by_its_controllers_mark() {
        let (trust, kyverno) = (Some("trust.cert-manager.io/bundle"), Some("generate.kyverno.io/policy-name"));
        let cases = [
            ("", "ConfigMap", "istio-ca-root-cert", None, None, true),
            ("", "Secret", "istio-ca-root-cert", None, None, false),
            ("example.com", "ConfigMap", "kube-root-ca.crt", None, None, false),
            ("", "ConfigMap", "roots", trust, None, true),
            ("", "ConfigMap", "roots", Some("app"), None, false),
            ("networking.k8s.io", "NetworkPolicy", "deny", kyverno, None, true),
            ("", "PersistentVolumeClaim", "data", kyverno, None, false),
            ("", "Secret", "pull", None, Some("reflector.v1.k8s.emberstack.com/auto-reflects"), true),
            ("", "Secret", "pull", None, Some("reflector.v1.k8s.emberstack.com/reflection-allowed"), false),
            ("", "ServiceAccount", "deployer", None, None, false),
        ];
        let marks = |key: Option<&str>| key.map(|key| (key.to_owned(), "x".to_owned())).into_iter().collect();
        for (group, kind, name, label, annotation, expected) in cases {
            let found = is_in_every_namespace(group, kind, name, &marks(label), &marks(annotation));
            assert_eq!(found, expected, "{kind} {name} {label:?} {annotation:?}");
        }
    }
}
