//! The lists of fields and of labels and annotations, from `federation-crds`.

use federation_crds::definitions;
use serde_json::{Value, json};

use super::{
    generated::{Documented, Section, documented_lines, table},
    read,
};

/// All federated kinds share one schema, and this one also has `retainReplicas`.
const FEDERATED_SAMPLE: &str = "FederatedDeployment";
const FIRST_KINDS: [&str; 6] = [
    FEDERATED_SAMPLE,
    "KubeFedCluster",
    "RolloutPolicy",
    "ReplicaSchedulingPreference",
    "FederatedTypeConfig",
    "KubeFedConfig",
];
const UNUSED_KINDS: [&str; 2] = ["PropagatedVersion", "ClusterPropagatedVersion"];
/// These fields repeat the spec of a KubeFedConfig, and the status of a Service.
const REPEATED_SCHEMAS: [&str; 2] = ["status.effectiveConfiguration", "clusterStatus[].status"];

/// The name of a type that the page does not take apart, because Kubernetes or another row describes its fields.
fn well_known(schema: &Value) -> Option<&'static str> {
    let has = |field| schema["properties"][field].is_object();
    if has("matchExpressions") { Some("label selector") } else { has("lastTransitionTime").then_some("condition") }
}

fn type_of(schema: &Value) -> String {
    match (well_known(schema), schema["type"].as_str()) {
        (Some(name), _) => name.into(),
        (_, Some("array")) => format!("list of {}", type_of(&schema["items"])),
        _ if schema["additionalProperties"].is_object() => {
            format!("map of {}", type_of(&schema["additionalProperties"]))
        }
        (_, Some(name)) => name.into(),
        _ if schema["x-kubernetes-int-or-string"] == true => "integer or string".into(),
        _ => "any".into(),
    }
}

fn meaning_of(field: &Value) -> String {
    let code = |value: &Value| format!("`{}`", value.as_str().map_or_else(|| value.to_string(), String::from));
    let mut text = field["description"].as_str().unwrap_or_default().to_owned();
    if let Some(values) = field["enum"].as_array().or(field["items"]["enum"].as_array()) {
        let values: Vec<_> = values.iter().filter(|value| !value.is_null() && *value != "").map(code).collect();
        if !values.iter().all(|value| text.contains(value)) {
            text += &format!(" Values: {}.", values.join(", "));
        }
    }
    if let (Some(least), Some(most)) = (field["minimum"].as_f64(), field["maximum"].as_f64()) {
        text += &format!(" From {least} to {most}.");
    }
    if !matches!(field["default"], Value::Null | Value::Object(_) | Value::Array(_)) {
        text += &format!(" Default: {}.", code(&field["default"]));
    }
    text
}

/// Adds a row for each field beneath `path`, parents first.
fn list_fields(schema: &Value, path: &str, rows: &mut Vec<[String; 3]>) {
    if schema.is_null() || well_known(schema).is_some() || REPEATED_SCHEMAS.contains(&path) {
        return;
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        let is_required = schema["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let required = if is_required { ", required" } else { "" };
        rows.push([format!("`{path}`"), type_of(field) + required, meaning_of(field)]);
        list_fields(field, &path, rows);
    }
    list_fields(&schema["items"], &format!("{path}[]"), rows);
    list_fields(&schema["additionalProperties"], &format!("{path}.*"), rows);
}

#[test]
fn the_list_of_fields_is_current() {
    let mut crds: Vec<_> = definitions().into_iter().map(|crd| crd.spec).collect();
    crds.retain(|crd| crd.group != "types.kubefed.io" || crd.names.kind == FEDERATED_SAMPLE);
    crds.retain(|crd| !UNUSED_KINDS.contains(&crd.names.kind.as_str()));
    crds.sort_by_key(|crd| FIRST_KINDS.iter().position(|kind| *kind == crd.names.kind).unwrap_or(usize::MAX));

    let mut text = String::new();
    for crd in crds {
        let version = &crd.versions[0];
        let mut schema = json!(version.schema)["openAPIV3Schema"].take();
        schema.sort_all_objects();
        let (title, about) = match crd.names.kind.as_str() {
            FEDERATED_SAMPLE => (
                "Federated objects",
                "Every `Federated<Kind>` has these fields. Only a kind with replicas has `spec.retainReplicas`.",
            ),
            kind => (kind, schema["description"].as_str().unwrap()),
        };
        text += &format!("## {title}\n\n{about}\n\n`apiVersion: {}/{}`\n\n", crd.group, version.name);
        for (name, part) in schema["properties"].as_object().unwrap() {
            let mut rows = Vec::new();
            list_fields(part, name, &mut rows);
            if !rows.is_empty() {
                text += &format!("{}\n", table(["Field", "Type", "Meaning"], rows));
            }
        }
    }
    Section { page: "api.md", name: "kinds" }.expect(&text);
}

#[test]
fn the_list_of_labels_and_annotations_is_current() {
    let source = read("crds/src/marks.rs");
    let mut rows: Vec<_> = documented_lines(&source)
        .into_iter()
        .filter_map(|Documented { line, comment }| {
            let name = line.strip_prefix("pub const ")?.split('"').nth(1)?;
            name.contains("kubefed.io/").then(|| [format!("`{name}`"), comment])
        })
        .collect();
    rows.sort();
    Section { page: "annotations.md", name: "marks" }.expect(&table(["Name", "Meaning"], rows));
}
