//! The kinds that histories are about, and the smallest valid template of each.

use serde_json::{Value, json};

pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    pub is_namespaced: bool,
    /// The smallest valid template for an object of this name.
    pub smallest: fn(&Names) -> Value,
    /// The pointer of a map outside `metadata` to which somebody in the member may add a key.
    pub shared_map: Option<&'static str>,
}

/// The values in a template that depend on the history or the run.
pub struct Names {
    pub object: String,
    pub webhook_url: String,
    /// A port that no other history in flight uses, and that the member does not allocate by itself.
    pub node_port: u64,
}

const POD_ANNOTATIONS: Option<&str> = Some("/spec/template/metadata/annotations");
const RBAC: &str = "rbac.authorization.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

const DEPLOYMENT: Kind = namespaced("apps/v1", "Deployment", "deployments", workload).sharing(POD_ANNOTATIONS);
const SERVICE: Kind =
    namespaced("v1", "Service", "services", |_| json!({"spec": {"ports": [{"name": "web", "port": 80}]}}));

/// A seed picks its kind by its remainder. Deployments and Services have the most defaults, and stand here twice.
pub const KINDS: [Kind; 24] = [
    DEPLOYMENT,
    SERVICE,
    namespaced("apps/v1", "StatefulSet", "statefulsets", workload).sharing(POD_ANNOTATIONS),
    namespaced("apps/v1", "DaemonSet", "daemonsets", workload).sharing(POD_ANNOTATIONS),
    namespaced("apps/v1", "ReplicaSet", "replicasets", workload).sharing(POD_ANNOTATIONS),
    namespaced("batch/v1", "Job", "jobs", job),
    namespaced(
        "batch/v1",
        "CronJob",
        "cronjobs",
        |names| json!({"spec": {"schedule": "0 0 * * *", "jobTemplate": job(names)}}),
    ),
    namespaced(
        "networking.k8s.io/v1",
        "Ingress",
        "ingresses",
        |_| json!({"spec": {"defaultBackend": {"service": {"name": "shop", "port": {"number": 80}}}}}),
    ),
    namespaced("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies", |_| json!({"spec": {"podSelector": {}}})),
    namespaced(RBAC, "Role", "roles", |_| json!({})),
    cluster_scoped(RBAC, "ClusterRole", "clusterroles", |_| json!({})),
    namespaced(RBAC, "RoleBinding", "rolebindings", binding),
    DEPLOYMENT,
    SERVICE,
    cluster_scoped(RBAC, "ClusterRoleBinding", "clusterrolebindings", binding),
    namespaced("v1", "ServiceAccount", "serviceaccounts", |_| json!({})),
    namespaced("v1", "ConfigMap", "configmaps", |_| json!({})).sharing(Some("/data")),
    namespaced("v1", "Secret", "secrets", |_| json!({})).sharing(Some("/data")),
    namespaced("autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers", |_| {
        let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
        json!({"spec": {"maxReplicas": 30, "scaleTargetRef": target}})
    }),
    namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", |_| json!({"spec": {"minAvailable": 1}})),
    cluster_scoped(ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", webhooks),
    cluster_scoped(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", webhooks),
    cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", definition),
    namespaced("example.com/v1", "Widget", "widgets", |_| json!({"spec": {"source": {"git": {"url": "alpha"}}}}))
        .sharing(Some("/spec/settings")),
];

const fn namespaced(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    smallest: fn(&Names) -> Value,
) -> Kind {
    Kind { api_version, name, plural, is_namespaced: true, smallest, shared_map: None }
}

const fn cluster_scoped(
    api_version: &'static str,
    name: &'static str,
    plural: &'static str,
    smallest: fn(&Names) -> Value,
) -> Kind {
    Kind { is_namespaced: false, ..namespaced(api_version, name, plural, smallest) }
}

impl Kind {
    const fn sharing(self, shared_map: Option<&'static str>) -> Self {
        Self { shared_map, ..self }
    }

    /// Such as `/apis/apps/v1`.
    pub fn api_path(&self) -> String {
        format!("/{}/{}", if self.api_version.contains('/') { "apis" } else { "api" }, self.api_version)
    }

    /// The name of its FederatedTypeConfig.
    pub fn type_name(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.plural),
            None => self.plural.into(),
        }
    }

    pub fn object_name(&self, seed: u64) -> String {
        match self.name {
            "CustomResourceDefinition" => format!("things.history-{seed}.example.com"),
            _ => format!("history-{seed}"),
        }
    }
}

fn workload(_: &Names) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "shop:1"}]});
    let labels = json!({"app": "shop"});
    json!({"spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}})
}

fn job(_: &Names) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "shop:1"}]});
    json!({"spec": {"template": {"spec": pod}}})
}

fn binding(_: &Names) -> Value {
    json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "alpha"}})
}

fn webhooks(names: &Names) -> Value {
    json!({"webhooks": [{
        "name": "main.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": names.webhook_url},
    }]})
}

fn definition(names: &Names) -> Value {
    json!({"spec": {
        "group": names.object.trim_start_matches("things."),
        "scope": "Namespaced",
        "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    }})
}

/// A custom kind with defaults at several depths, a union, an immutable field and every type of list and map.
pub fn widget_definition() -> Value {
    let text = json!({"type": "string"});
    let text_or = |default: &str| json!({"type": "string", "default": default});
    let number_or = |default: u32| json!({"type": "integer", "default": default});
    let spec = json!({"type": "object", "required": ["source"], "properties": {
        "size": number_or(3),
        "note": text,
        "mode": {"type": "string", "enum": ["Fast", "Safe", "Off"], "default": "Safe"},
        "class": {
            "type": "string", "default": "alpha",
            "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "class is immutable"}],
        },
        "retry": {"type": "object", "default": {}, "properties": {"limit": number_or(5), "policy": text_or("beta")}},
        "cache": {"type": "object", "properties": {"seconds": number_or(60), "store": text, "on": {"type": "boolean"}}},
        "source": {
            "type": "object",
            "x-kubernetes-validations": [{"rule": "has(self.git) != has(self.bucket)", "message": "set one source"}],
            "properties": {
                "git": {"type": "object", "required": ["url"], "properties": {"url": text, "branch": text_or("main")}},
                "bucket": {"type": "object", "properties": {"name": text, "region": text_or("north")}},
            },
        },
        "listeners": {
            "type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["port", "protocol"],
            "items": {"type": "object", "required": ["port"], "properties": {
                "port": {"type": "integer"},
                "protocol": {"type": "string", "enum": ["TCP", "UDP"], "default": "TCP"},
                "weight": number_or(1),
                "tls": {"type": "object", "properties": {"secret": text, "version": text_or("gamma")}},
            }},
        },
        "steps": {"type": "array", "items": {"type": "object", "properties": {"run": text, "tries": number_or(2)}}},
        "tags": {"type": "array", "x-kubernetes-list-type": "set", "items": text},
        "zones": {"type": "array", "default": ["alpha"], "items": text},
        "settings": {"type": "object", "additionalProperties": text},
        "match": {"type": "object", "x-kubernetes-map-type": "atomic", "additionalProperties": text},
        "pools": {
            "type": "object",
            "additionalProperties": {"type": "object", "properties": {"least": number_or(1), "note": text}},
        },
    }});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "widgets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "schema": {"openAPIV3Schema": {"type": "object", "required": ["spec"], "properties": {"spec": spec}}},
            }],
        },
    })
}
