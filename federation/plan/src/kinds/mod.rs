//! What is special about a kind, in one table.

mod health;
mod normalise;
mod secret;

use federation_crds::core::TypeHealth;
use serde_json::{Map, Value};

pub use self::health::Health;
use self::health::{Check, built_in};
pub(crate) use self::health::{HealthInput, SpecFields};

/// The type of a federated object's copies.
#[derive(Clone, Debug)]
pub struct Target {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub(crate) rules: &'static Rules,
    pub(crate) health: Check,
    /// The `spec.health` of its FederatedTypeConfig.
    declared_health: Option<std::sync::Arc<Value>>,
}

/// Gives the plural and name of a core object that must be in the namespace before the copy is created.
type Prerequisite = fn(&Value) -> Option<(&'static str, &str)>;

#[derive(Debug)]
pub(crate) struct Rules {
    /// Allocated by the member, or fixed at creation. Where a template sets one, an existing copy keeps its own value.
    pub allocated: &'static [&'static str],
    /// Filled in by the member where no template sets them, with a value that two objects need not share.
    pub generated: &'static [&'static str],
    /// Written by the member's controllers, and found in templates that were exported from a live cluster.
    pub controller_annotations: &'static [&'static str],
    pub normalise: fn(&mut Map<String, Value>) -> Result<(), String>,
    pub prerequisite: Option<Prerequisite>,
    /// A write-only field, and the field that it changes without taking it over.
    pub side_door: Option<(&'static str, &'static str)>,
    pub health: Option<health::Rule>,
    /// Its status does not say which generation it describes.
    pub names_no_generation: bool,
    pub has_secret_values: bool,
    /// Creating it again would do its work again.
    pub runs_once: bool,
    /// Deleting it deletes other objects' data, so it is never deleted just to be changed.
    pub contains_others: bool,
}

const ORDINARY: Rules = Rules {
    allocated: &[],
    generated: &[],
    controller_annotations: &[],
    normalise: |_| Ok(()),
    prerequisite: None,
    side_door: None,
    health: None,
    names_no_generation: false,
    has_secret_values: false,
    runs_once: false,
    contains_others: false,
};

#[rustfmt::skip]
const KINDS: &[(&str, &str, Rules)] = &[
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
        side_door: Some(("stringData", "data")),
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
const WITHOUT_DEFAULTS: [(&str, &str); 11] = [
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

impl Target {
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        let known = KINDS.iter().find(|known| (known.0, known.1) == (group, kind)).map(|known| &known.2);
        let rules = known.unwrap_or(&ORDINARY);
        let health = match is_built_in(group) {
            true => rules.health.map_or(Check::None, Check::BuiltIn),
            false => Check::of_custom_kind(group, kind),
        };
        Self { group: group.into(), version: version.into(), kind: kind.into(), rules, health, declared_health: None }
    }

    /// The type, judged by the `spec.health` of its FederatedTypeConfig if that has one.
    #[must_use]
    pub fn with_health(self, declared: Option<&Value>) -> Self {
        let Some(declared) = declared.filter(|_| !self.runs_once()) else { return self };
        let health =
            TypeHealth::parse(declared).map_or_else(|invalid| Check::Invalid(invalid.to_string()), Check::from);
        Self { health, declared_health: Some(declared.clone().into()), ..self }
    }

    pub fn declared_health(&self) -> Option<&Value> {
        self.declared_health.as_deref()
    }

    pub fn is_namespace(&self) -> bool {
        self.group.is_empty() && self.kind == "Namespace"
    }

    pub fn is_definition(&self) -> bool {
        self.group == "apiextensions.k8s.io" && self.kind == "CustomResourceDefinition"
    }

    pub fn is_volume_claim(&self) -> bool {
        self.group.is_empty() && self.kind == "PersistentVolumeClaim"
    }

    /// Whether an object of this kind stands for stored data: a claim, a volume or a snapshot.
    pub fn is_storage(&self) -> bool {
        matches!(
            (self.group.as_str(), self.kind.as_str()),
            ("", "PersistentVolume" | "PersistentVolumeClaim")
                | ("snapshot.storage.k8s.io", "VolumeSnapshot" | "VolumeSnapshotContent")
        )
    }

    /// Whether an object of this kind can own claims that outlive a Pod. Only the member can tell whether it does.
    pub fn may_own_durable_claims(&self) -> bool {
        !self.is_built_in() || (self.group == "apps" && self.kind == "StatefulSet")
    }

    /// Whether a server's words about such an object must be withheld.
    pub fn has_secret_values(&self) -> bool {
        self.rules.has_secret_values
    }

    /// Whether copies have a health, which takes more than their metadata to tell.
    pub fn has_health(&self) -> bool {
        !matches!(self.health, Check::None)
    }

    /// Whether the copy's controller may have yet to react to the last write, with no sign of that in the status.
    pub(crate) fn may_lag(&self, subject: &HealthInput<'_>, health: Health) -> bool {
        self.health.may_lag(subject, health) || (self.rules.names_no_generation && health == Health::Healthy)
    }

    /// Whether a copy may hold defaults that an edit makes stale. Such kinds also have lists whose order matters.
    pub fn has_defaults(&self) -> bool {
        !WITHOUT_DEFAULTS.contains(&(&self.group, &self.kind))
    }

    /// Whether creating a copy again would do its work again.
    pub fn runs_once(&self) -> bool {
        self.rules.runs_once
    }

    pub fn may_be_recreated(&self) -> bool {
        !self.rules.contains_others
    }

    /// The plural and name of a core object that must be in the copy's namespace first.
    pub fn prerequisite(&self, manifest: &crate::Manifest) -> Option<(&'static str, String)> {
        let rule = self.rules.prerequisite?;
        rule(&manifest.to_value()).map(|(plural, name)| (plural, name.to_owned()))
    }

    pub fn is_built_in(&self) -> bool {
        is_built_in(&self.group)
    }
}

/// Whether the value of an allocated field is an allocation. "None" asks for a headless Service, and a member that refuses
/// to change it should say so.
pub(crate) fn is_allocation(value: &Value) -> bool {
    value != "None" && value[0] != "None"
}

/// The group of a custom resource always has a dot.
pub(crate) fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| BUILT_IN_GROUPS.contains(&name))
}
