//! Makes a template: what people declared in an object, without what its cluster and their tools added.

use federation_crds::{
    core::ApiResource,
    marks::{
        DIGEST_ANNOTATION, FIELDS_ANNOTATION, FLAWS_ANNOTATION, KEEP_CONTENTS_ANNOTATION, MANAGED_LABEL,
        PROTECT_CONTENTS_ANNOTATION, SOURCE_ANNOTATION,
    },
};
use serde_json::{Map, Value};

use super::tracking;

pub(super) const TOKEN_SECRET: &str = "kubernetes.io/service-account-token";

/// The prefixes of the annotations that only tools and controllers write. Some of those contain the whole object.
const TOOL_ANNOTATIONS: &[&str] = &[
    DIGEST_ANNOTATION,
    FIELDS_ANNOTATION,
    FLAWS_ANNOTATION,
    KEEP_CONTENTS_ANNOTATION,
    PROTECT_CONTENTS_ANNOTATION,
    SOURCE_ANNOTATION,
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/tracking-id",
    "autoscaling.alpha.kubernetes.io/conditions",
    "autoscaling.alpha.kubernetes.io/current-metrics",
    "batch.kubernetes.io/job-tracking",
    "control-plane.alpha.kubernetes.io/leader",
    "deployment.kubernetes.io/",
    "deprecated.daemonset.template.generation",
    "endpoints.kubernetes.io/",
    "helm.sh/hook",
    "kapp.k14s.io/identity",
    "kapp.k14s.io/original",
    "kubernetes.io/service-account.uid",
    "meta.helm.sh/",
    "objectset.rio.cattle.io/",
    "pv.kubernetes.io/",
    "volume.beta.kubernetes.io/storage-provisioner",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
];
const JOB_LABELS: &[&str] =
    &["batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name", "controller-uid", "job-name"];

/// The template for an object. It keeps `apiVersion`, because its fields have their meaning only in that group and
/// version.
pub(super) fn of(mut object: Value, target: &ApiResource) -> Value {
    remove_assigned(&mut object, target);
    tracking::remove_labels(&mut object);
    let mut metadata = Map::new();
    for (field, is_added) in [("labels", is_added_label as fn(&str) -> bool), ("annotations", is_tool_annotation)] {
        if let Some(Value::Object(mut marks)) = object.pointer_mut(&format!("/metadata/{field}")).map(Value::take) {
            marks.retain(|key, _| !is_added(key));
            // A server stores a label or annotation without a value as an empty one.
            marks.values_mut().filter(|value| value.is_null()).for_each(|value| *value = "".into());
            if !marks.is_empty() {
                metadata.insert(field.into(), marks.into());
            }
        }
    }
    remove(&mut object, "", &["kind", "metadata", "status"]);
    if !metadata.is_empty() {
        object["metadata"] = metadata.into();
    }
    object
}

fn is_added_label(key: &str) -> bool {
    [MANAGED_LABEL, "kubernetes.io/metadata.name"].contains(&key)
}

pub(super) fn is_tool_annotation(key: &str) -> bool {
    key.contains("/last-applied") || TOOL_ANNOTATIONS.iter().any(|start| key.starts_with(start))
}

/// Removes the fields that the cluster has assigned, which are valid in that cluster only.
fn remove_assigned(object: &mut Value, target: &ApiResource) {
    let was_stored = object["metadata"]["uid"].is_string();
    match (target.group.as_str(), target.kind.as_str()) {
        ("", "Namespace") => remove(object, "/spec", &["finalizers"]),
        ("", "ServiceAccount") => remove(object, "", &["secrets"]),
        ("", "Secret") if object["type"] == TOKEN_SECRET => remove(object, "/data", &["ca.crt", "namespace", "token"]),
        ("", "Pod") if was_stored => remove(object, "/spec", &["nodeName"]),
        ("", "PersistentVolumeClaim")
            if object["metadata"]["annotations"]["pv.kubernetes.io/bound-by-controller"].is_string() =>
        {
            remove(object, "/spec", &["volumeName"]);
        }
        ("", "Service") => {
            let is_headless = object["spec"]["clusterIP"] == "None" || object["spec"]["clusterIPs"][0] == "None";
            remove(object, "/spec", &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
            if is_headless {
                object["spec"]["clusterIP"] = "None".into();
            }
            for port in object.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten() {
                remove(port, "", &["nodePort"]);
            }
        }
        ("batch", "Job") if object["spec"]["manualSelector"] != true => {
            remove(object, "/spec", &["selector"]);
            remove(object, "/spec/template/metadata/labels", JOB_LABELS);
            remove(object, "/metadata/labels", JOB_LABELS);
        }
        _ => {}
    }
}

fn remove(object: &mut Value, parent: &str, keys: &[&str]) {
    if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
        fields.retain(|key, _| !keys.contains(&key.as_str()));
    }
}
