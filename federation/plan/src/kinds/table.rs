//! What is special about each built-in kind, in one table.

use super::{
    health::{Rule, built_in},
    normalise,
    secret::{self, InvalidSecret},
};
use crate::json::{Map, Value};

/// Gives the plural and name of a core object that must be in the namespace before the copy is created.
type Prerequisite = fn(&Value) -> Option<(&'static str, &str)>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct WriteOnlyField {
    pub name: &'static str,
    pub stored_in: &'static str,
}

/// What is special about one kind. [`ORDINARY`] is the default for each field.
#[derive(Debug)]
pub(crate) struct Rules {
    /// Fields that the member allocates, or that are fixed at creation. Where a template sets one, an existing copy
    /// keeps its own value.
    pub allocated: &'static [&'static str],
    /// Fields that the member fills in where no template sets them, with a value that two objects need not share.
    pub generated: &'static [&'static str],
    /// Annotations that the member's controllers write, and that templates exported from a live cluster contain.
    pub controller_annotations: &'static [&'static str],
    /// Rewrites a manifest into the form in which the member would store it.
    pub normalise: fn(&mut Map) -> Result<(), InvalidSecret>,
    pub prerequisite: Option<Prerequisite>,
    /// A write-only field, which changes another field without taking ownership of it.
    pub write_only: Option<WriteOnlyField>,
    pub health: Option<Rule>,
    /// The kind's status does not say which generation it describes.
    pub names_no_generation: bool,
    pub has_secret_values: bool,
    /// Creating a copy again would do its work again.
    pub runs_once: bool,
    /// Deleting a copy deletes other objects, so it is never deleted just to be changed.
    pub contains_others: bool,
}

pub(super) const ORDINARY: Rules = Rules {
    allocated: &[],
    generated: &[],
    controller_annotations: &[],
    normalise: |_| Ok(()),
    prerequisite: None,
    write_only: None,
    health: None,
    names_no_generation: false,
    has_secret_values: false,
    runs_once: false,
    contains_others: false,
};

#[rustfmt::skip]
pub(super) const KINDS: &[(&str, &str, Rules)] = &[
    ("", "Namespace", Rules {
        generated: &["/metadata/labels/kubernetes.io~1metadata.name", "/spec/finalizers"],
        contains_others: true,
        ..ORDINARY
    }),
    ("", "PersistentVolumeClaim", Rules {
        allocated: &["/spec/volumeName"],
        controller_annotations: &[
            "pv.kubernetes.io/bind-completed",
            "pv.kubernetes.io/bound-by-controller",
            "volume.beta.kubernetes.io/storage-provisioner",
            "volume.kubernetes.io/selected-node",
            "volume.kubernetes.io/storage-provisioner",
        ],
        normalise: normalise::leave_binding_to_the_member,
        health: Some(built_in::claim),
        ..ORDINARY
    }),
    ("", "Pod", Rules { health: Some(built_in::pod), ..ORDINARY }),
    ("", "ReplicationController", Rules { health: Some(built_in::replica_set), ..ORDINARY }),
    ("", "Secret", Rules {
        generated: &["/type"],
        controller_annotations: &["kubernetes.io/service-account.uid"],
        normalise: secret::normalise,
        prerequisite: Some(secret::account_of_token),
        write_only: Some(WriteOnlyField { name: "stringData", stored_in: "data" }),
        has_secret_values: true,
        ..ORDINARY
    }),
    ("", "Service", Rules {
        allocated: &["/spec/clusterIP", "/spec/clusterIPs", "/spec/healthCheckNodePort"],
        generated: &["/spec/ports/*/nodePort"],
        normalise: normalise::leave_blanks_to_the_allocator,
        health: Some(built_in::service),
        ..ORDINARY
    }),
    ("", "ServiceAccount", Rules { normalise: normalise::leave_secrets_to_the_member, ..ORDINARY }),
    ("apiextensions.k8s.io", "CustomResourceDefinition", Rules {
        health: Some(built_in::definition),
        contains_others: true,
        ..ORDINARY
    }),
    ("apiregistration.k8s.io", "APIService", Rules { health: Some(built_in::api_service), names_no_generation: true, ..ORDINARY }),
    ("apps", "DaemonSet", Rules {
        controller_annotations: &["deprecated.daemonset.template.generation"],
        health: Some(built_in::daemon_set),
        ..ORDINARY
    }),
    ("apps", "Deployment", Rules {
        controller_annotations: &["deployment.kubernetes.io/revision"],
        health: Some(built_in::deployment),
        ..ORDINARY
    }),
    ("apps", "ReplicaSet", Rules { health: Some(built_in::replica_set), ..ORDINARY }),
    ("apps", "StatefulSet", Rules { health: Some(built_in::stateful_set), ..ORDINARY }),
    ("autoscaling", "HorizontalPodAutoscaler", Rules { health: Some(built_in::autoscaler), names_no_generation: true, ..ORDINARY }),
    ("batch", "Job", Rules {
        generated: &[
            "/spec/selector",
            "/spec/template/metadata/labels/batch.kubernetes.io~1controller-uid",
            "/spec/template/metadata/labels/batch.kubernetes.io~1job-name",
            "/spec/template/metadata/labels/controller-uid",
            "/spec/template/metadata/labels/job-name",
        ],
        normalise: normalise::leave_the_selector_to_the_member,
        health: Some(built_in::job),
        runs_once: true,
        ..ORDINARY
    }),
    ("networking.k8s.io", "Ingress", Rules { health: Some(built_in::ingress), names_no_generation: true, ..ORDINARY }),
    ("rbac.authorization.k8s.io", "ClusterRole", Rules { normalise: normalise::leave_aggregated_rules, ..ORDINARY }),
];

/// The kinds in which the server defaults nothing that depends on another field. Any other kind is taken to have such
/// defaults, so a kind that is missing here only costs a dry run.
pub(super) const WITHOUT_DEFAULTS: [(&str, &str); 11] = [
    ("", "ConfigMap"),
    ("", "Namespace"),
    ("", "ResourceQuota"),
    ("", "Secret"),
    ("", "ServiceAccount"),
    ("networking.k8s.io", "IngressClass"),
    ("policy", "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io", "ClusterRole"),
    ("rbac.authorization.k8s.io", "ClusterRoleBinding"),
    ("rbac.authorization.k8s.io", "Role"),
    ("rbac.authorization.k8s.io", "RoleBinding"),
];

/// Kubernetes's own groups that end in `.k8s.io`. Others with that suffix, such as the Gateway API's, are CRDs.
const BUILT_IN_GROUPS: [&str; 14] = [
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Whether the value of an allocated field is an allocation. "None" asks for a headless Service, and a member that
/// refuses to change it should say so.
pub(crate) fn is_allocation(value: &Value) -> bool {
    value != "None" && value[0] != "None"
}

/// Whether the API group is Kubernetes's own. The group of a custom resource always has a dot.
pub(crate) fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}
