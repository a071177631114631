//! A Deployment as people write them, and how it differs among members.

use federation_testkit::object;
use serde_json::{Value, json};

use crate::workload::Revision;

/// Has a second replica, by an override of its own.
const LARGE_MEMBER: &str = "c";

/// With `member`, as the overrides leave it there.
pub fn manifest(namespace: &str, name: &str, revision: Revision, member: Option<&str>) -> Value {
    let labels = json!({"app.kubernetes.io/name": name, "app.kubernetes.io/part-of": "shop"});
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 10});
    let resources = json!({"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}});
    let mut deployment = object("apps/v1", "Deployment", namespace, name);
    deployment["metadata"]["labels"] = labels.clone();
    deployment["spec"] = json!({
        "replicas": if member == Some(LARGE_MEMBER) { 2 } else { 1 },
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels, "annotations": {"revision": revision.0.to_string()}}, "spec": {
            "securityContext": {"runAsNonRoot": true, "fsGroup": 1001},
            "volumes": [{"name": "settings", "configMap": {"name": name}}, {"name": "scratch", "emptyDir": {}}],
            "containers": [{
                "name": "web",
                "image": "registry.example.com/shop/web:1.42.0",
                "args": ["--listen=:8080", "--settings=/etc/shop/settings.yaml"],
                "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
                "env": [
                    {"name": "CLUSTER", "value": member.unwrap_or("unknown")},
                    {"name": "LOG_LEVEL", "value": "info"},
                    {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "database", "key": "password"}}},
                ],
                "volumeMounts": [{"name": "settings", "mountPath": "/etc/shop"}, {"name": "scratch", "mountPath": "/tmp"}],
                "readinessProbe": probe("/ready"),
                "livenessProbe": probe("/alive"),
                "resources": resources,
            }, {
                "name": "proxy",
                "image": "registry.example.com/shop/proxy:2.7.1",
                "ports": [{"name": "https", "containerPort": 8443, "protocol": "TCP"}],
                "resources": resources,
            }],
        }},
    });
    deployment
}

pub fn overrides() -> Value {
    let cluster = "/spec/template/spec/containers/[name=web]/env/[name=CLUSTER]/value";
    json!([
        {"clusterSelector": {}, "clusterOverrides": [{"path": cluster, "valueTemplate": "${cluster.name}"}]},
        {"clusterName": LARGE_MEMBER, "clusterOverrides": [{"path": "/spec/replicas", "value": 2}]},
    ])
}

/// Replaces the pods, as a new image would.
pub fn edit(revision: Revision) -> Value {
    json!({"spec": {"template": {"metadata": {"annotations": {"revision": revision.0.to_string()}}}}})
}

pub fn revision_in(deployment: &Value) -> Option<Revision> {
    deployment["spec"]["template"]["metadata"]["annotations"]["revision"].as_str()?.parse().ok().map(Revision)
}
