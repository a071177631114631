//! The labels and annotations that a federated object takes from its source.
//!
//! Policies select the federated object, and the manager and deployment tools read its annotations, not its template's.

use std::collections::BTreeMap;

use federation_crds::marks::{
    ACCOUNT_ANNOTATION, ALLOW_SYNC_ANNOTATION, EARLIER_IMAGE_ANNOTATION, ORPHAN_ANNOTATION, POLICY_MARK,
    PROTECT_ANNOTATION, TARGET_TYPE_ANNOTATION, TOKEN_DIGEST_ANNOTATION, TOKEN_LIFETIME_ANNOTATION,
};
use serde_json::{Value, json};

use super::{
    fields::marks_of,
    template::is_tool_annotation,
    tracking::{INSTANCE_LABEL, is_applied_by_argo},
};
use crate::operations::membership::registration::JOINED_BY_ANNOTATION;

pub(super) const OUR_PREFIX: &str = "kubefed.io/";
/// Our annotations that describe an ordinary object. Any other is passed on, so that the manager reports a misspelt one.
const NOT_FOR_FEDERATED_OBJECTS: [&str; 8] = [
    ACCOUNT_ANNOTATION,
    ALLOW_SYNC_ANNOTATION,
    EARLIER_IMAGE_ANNOTATION,
    JOINED_BY_ANNOTATION,
    POLICY_MARK,
    TARGET_TYPE_ANNOTATION,
    TOKEN_DIGEST_ANNOTATION,
    TOKEN_LIFETIME_ANNOTATION,
];

const ARGO_OPTIONS: &str = "argocd.argoproj.io/sync-options";

/// Another tool's instruction not to delete an object.
struct Retention {
    key: &'static str,
    value: &'static str,
    /// Our annotation with the same meaning.
    equivalent: &'static str,
}

const RETENTIONS: [Retention; 9] = [
    Retention { key: "helm.sh/resource-policy", value: "keep", equivalent: ORPHAN_ANNOTATION },
    Retention { key: ARGO_OPTIONS, value: "Delete=false", equivalent: ORPHAN_ANNOTATION },
    Retention { key: ARGO_OPTIONS, value: "Prune=false", equivalent: ORPHAN_ANNOTATION },
    Retention { key: ARGO_OPTIONS, value: "Delete=confirm", equivalent: PROTECT_ANNOTATION },
    Retention { key: ARGO_OPTIONS, value: "Prune=confirm", equivalent: PROTECT_ANNOTATION },
    Retention { key: "kustomize.toolkit.fluxcd.io/prune", value: "disabled", equivalent: ORPHAN_ANNOTATION },
    Retention { key: "kapp.k14s.io/delete-strategy", value: "orphan", equivalent: ORPHAN_ANNOTATION },
    Retention { key: "cli-utils.sigs.k8s.io/on-remove", value: "keep", equivalent: ORPHAN_ANNOTATION },
    Retention { key: "client.lifecycle.config.k8s.io/deletion", value: "detach", equivalent: ORPHAN_ANNOTATION },
];

/// The `metadata` of the federated object, without its name and namespace. `template` is the one made of `source`.
pub(super) fn of(source: &Value, template: &Value) -> Value {
    let mut metadata = json!({});
    for (field, marks) in [("labels", labels(source, template)), ("annotations", annotations(source))] {
        if !marks.is_empty() {
            metadata[field] = json!(marks);
        }
    }
    metadata
}

fn labels(source: &Value, template: &Value) -> BTreeMap<String, String> {
    let mut labels = marks_of(template, "labels");
    labels.retain(|key, _| !key.starts_with(OUR_PREFIX));
    // The template may keep this label. Argo CD could still take the federated object for one that it has applied.
    if is_applied_by_argo(source) {
        labels.remove(INSTANCE_LABEL);
    }
    labels
}

fn annotations(source: &Value) -> BTreeMap<String, String> {
    let (labels, annotations) = (marks_of(source, "labels"), marks_of(source, "annotations"));
    let mut taken = annotations.clone();
    taken.retain(|key, _| {
        key.starts_with(OUR_PREFIX) && !is_tool_annotation(key) && !NOT_FOR_FEDERATED_OBJECTS.contains(&key.as_str())
    });
    for Retention { key, value, equivalent } in RETENTIONS {
        // Flux also reads its instruction from a label. Only Argo CD's value is a list, whose other items are left out.
        let mut items =
            [&annotations, &labels].into_iter().filter_map(|marks| marks.get(key)).flat_map(|it| it.split(','));
        if items.any(|item| item.trim().eq_ignore_ascii_case(value)) {
            taken.insert(equivalent.into(), "true".into());
            taken
                .entry(key.into())
                .and_modify(|list| *list = format!("{list},{value}"))
                .or_insert_with(|| value.into());
        }
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taken(metadata: Value) -> Value {
        let source = json!({"metadata": metadata});
        of(&source, &source)
    }

    #[test]
    fn labels_are_taken_unless_they_would_make_the_object_somebody_elses() {
        let ordinary = json!({"app": "shop", INSTANCE_LABEL: "shop"});
        let mut labels = ordinary.clone();
        labels["kubefed.io/approval"] = "x".into();
        assert_eq!(taken(json!({"labels": labels})), json!({"labels": ordinary}));
        let by_argo = json!({"labels": labels, "managedFields": [{"manager": "argocd-controller"}]});
        assert_eq!(taken(by_argo), json!({"labels": {"app": "shop"}}));
    }

    #[test]
    fn lifecycle_annotations_are_taken_and_other_tools_are_translated() {
        let flux = "kustomize.toolkit.fluxcd.io/prune";
        let ours =
            json!({PROTECT_ANNOTATION: "true", "kubefed.io/on-immutable": "Recreate", "kubefed.io/orphaned": "y"});
        for (annotations, expected) in [
            (ours.clone(), ours),
            (json!({"team": "a", "kubefed.io/digest": "v1:0", ALLOW_SYNC_ANNOTATION: "true"}), Value::Null),
            (
                json!({"helm.sh/resource-policy": " Keep"}),
                json!({"helm.sh/resource-policy": "keep", ORPHAN_ANNOTATION: "true"}),
            ),
            (
                json!({flux: "disabled", ORPHAN_ANNOTATION: "false"}),
                json!({flux: "disabled", ORPHAN_ANNOTATION: "true"}),
            ),
            (json!({flux: "enabled", ARGO_OPTIONS: "Replace=true"}), Value::Null),
            (
                json!({ARGO_OPTIONS: "Force=true, Prune=confirm, Delete=false"}),
                json!({ARGO_OPTIONS: "Delete=false,Prune=confirm", ORPHAN_ANNOTATION: "true", PROTECT_ANNOTATION: "true"}),
            ),
        ] {
            assert_eq!(taken(json!({"annotations": annotations}))["annotations"], expected, "{annotations}");
        }
        assert_eq!(taken(json!({"labels": {flux: "disabled"}}))["annotations"][ORPHAN_ANNOTATION], "true");
    }
}
