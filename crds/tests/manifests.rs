//! The chart's CRDs and default types are generated from this crate.

use std::{collections::BTreeMap, fs, path::Path};

use federation_crds::{definitions, federated::default_types};
use serde_json::Value;

const REGENERATE: &str = "UPDATE_MANIFESTS=1 cargo test -p federation-crds --test manifests";

/// The CRD that a server before 1.30 refuses, for its `optionalOldSelf`.
const NEEDS_1_30: &str = "federatedtypeconfigs.core.kubefed.io";
/// Helm creates a chart's CRDs in the order of their files, and checks `kubeVersion` only afterwards. With this before
/// that CRD's name, an old host gets no object, and Helm's error names the cause.
const FIRST_FILE: &str = "0-needs-kubernetes-1.30-or-later.";

#[test]
fn the_checked_in_manifests_are_current() {
    let yaml = |documents: Vec<Value>| {
        let body: String =
            documents.iter().map(|doc| format!("---\n{}", serde_saphyr::to_string(doc).unwrap())).collect();
        format!("# Generated; do not edit. To regenerate: {REGENERATE}\n{body}")
    };
    let mut wanted = BTreeMap::new();
    for crd in definitions() {
        let name = crd.metadata.name.as_deref().unwrap();
        let file = format!("crds/{}{name}.yaml", if name == NEEDS_1_30 { FIRST_FILE } else { "" });
        wanted.insert(file, yaml(vec![sorted(&crd)]));
    }
    wanted.insert("base/default-types.yaml".into(), yaml(default_types().iter().map(|t| sorted(&t.config)).collect()));

    let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("../config/chart");
    if std::env::var_os("UPDATE_MANIFESTS").is_some() {
        fs::remove_dir_all(chart.join("crds")).ok();
        fs::create_dir_all(chart.join("crds")).unwrap();
        wanted.iter().for_each(|(file, text)| fs::write(chart.join(file), text).unwrap());
    }
    for (file, text) in &wanted {
        let found = fs::read_to_string(chart.join(file)).unwrap_or_default().replace("\r\n", "\n");
        assert!(found == *text, "config/chart/{file} is stale; run: {REGENERATE}");
    }
    for entry in fs::read_dir(chart.join("crds")).unwrap() {
        let file = format!("crds/{}", entry.unwrap().file_name().display());
        assert!(wanted.contains_key(&file), "config/chart/{file} is no longer generated; run: {REGENERATE}");
    }
}

/// Key order would otherwise depend on which features of `serde_json` the build has.
fn sorted(object: &impl serde::Serialize) -> Value {
    let mut value = serde_json::json!(object);
    value.sort_all_objects();
    value
}

#[test]
fn every_field_has_a_description() {
    fn undescribed(schema: &Value, path: &str, found: &mut Vec<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            if field["description"].as_str().is_none_or(str::is_empty) {
                found.push(path.clone());
            }
            for nested in [field, &field["items"], &field["additionalProperties"]] {
                undescribed(nested, &path, found);
            }
        }
    }
    let mut found = Vec::new();
    for crd in definitions() {
        undescribed(&sorted(&crd.spec.versions[0].schema)["openAPIV3Schema"], &crd.spec.names.kind, &mut found);
    }
    assert_eq!(found, Vec::<String>::new());
}
