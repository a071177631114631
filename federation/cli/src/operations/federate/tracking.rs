//! The labels by which a deployment tool finds what it has applied.
//!
//! The tool prunes an object that has such a label and is not in its source. On the host that would be the federated
//! object, and in a member the copy, if an application of the same name runs there.

use serde_json::Value;

/// The prefixes of the labels that serve no other purpose.
const TRACKING_LABELS: [&str; 7] = [
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/instance",
    "helm.toolkit.fluxcd.io/name",
    "kapp.k14s.io/",
    "kustomize.toolkit.fluxcd.io/name",
    "objectset.rio.cattle.io/",
    "tanka.dev/environment",
];
/// An ordinary label of charts, which is also how Argo CD 2 tracks the objects that it has applied.
pub(super) const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Takes the tracking labels off an object.
pub(super) fn remove_labels(object: &mut Value) {
    // Where Argo CD tracks by its annotation, the label is the chart's own, and a selector may need it.
    let is_tracked_by_instance = is_applied_by_argo(object) && !has_tracking_id(object);
    if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
        labels.retain(|key, _| !TRACKING_LABELS.iter().any(|start| key.starts_with(start)));
        if is_tracked_by_instance {
            labels.remove(INSTANCE_LABEL);
        }
    }
}

pub(super) fn is_applied_by_argo(object: &Value) -> bool {
    let mut writers = object["metadata"]["managedFields"].as_array().into_iter().flatten();
    has_tracking_id(object)
        || writers.any(|entry| entry["manager"].as_str().is_some_and(|manager| manager.starts_with("argocd")))
}

fn has_tracking_id(object: &Value) -> bool {
    object["metadata"]["annotations"]["argocd.argoproj.io/tracking-id"].is_string()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_instance_label_goes_only_where_argo_tracks_by_it() {
        let by_annotation = json!({"argocd.argoproj.io/tracking-id": "shop:/ConfigMap:shop/flags"});
        for (manager, annotations, expected) in [
            ("helm", json!({}), json!({"app": "shop", INSTANCE_LABEL: "shop"})),
            ("argocd-controller", json!({}), json!({"app": "shop"})),
            ("argocd-controller", by_annotation, json!({"app": "shop", INSTANCE_LABEL: "shop"})),
        ] {
            let mut labels = json!({"app": "shop", INSTANCE_LABEL: "shop"});
            for key in [
                "kustomize.toolkit.fluxcd.io/namespace",
                "helm.toolkit.fluxcd.io/name",
                "applyset.kubernetes.io/part-of",
            ] {
                labels[key] = "x".into();
            }
            let mut object = json!({"metadata": {"labels": labels, "annotations": annotations, "managedFields": [{"manager": manager}]}});
            remove_labels(&mut object);
            assert_eq!(object["metadata"]["labels"], expected, "{manager} {annotations}");
        }
    }
}
