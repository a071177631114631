//! Gives a CRD back what it has lost, and takes nothing from it.
//!
//! Only adding means that managers of two releases cannot undo each other, and that no stored object loses a field.
//! Validation rules are left as they are, because a newer release may have relaxed them.

use serde_json::Value;

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

/// Returns whether it changed `stored`.
pub fn repair(stored: &mut Value, ours: &Value) -> bool {
    let ours = &ours["spec"]["versions"][0];
    let Some(versions) = stored.pointer_mut("/spec/versions").and_then(Value::as_array_mut) else { return false };
    let is_served = versions.iter().any(|version| version["served"] == true);
    let Some(version) = versions.iter_mut().find(|version| version["name"] == ours["name"]) else { return false };
    let before = version.clone();
    if !is_served {
        version["served"] = true.into();
    }
    fill(version, ours, "additionalPrinterColumns");
    if ours["subresources"]["status"].is_object() {
        fill(&mut version["subresources"], &ours["subresources"], "status");
    }
    if let Some(schema) = version.pointer_mut("/schema/openAPIV3Schema") {
        widen(schema, &ours["schema"]["openAPIV3Schema"]);
    }
    *version != before
}

fn fill(stored: &mut Value, ours: &Value, field: &str) {
    if stored[field].is_null() && !ours[field].is_null() {
        stored[field] = ours[field].clone();
    }
}

fn widen(stored: &mut Value, ours: &Value) {
    // Naming a field where any is kept would start to prune beneath it.
    if !stored.is_object() || stored["type"] != ours["type"] || stored[KEEPS_UNKNOWN] == true {
        return;
    }
    if ours[KEEPS_UNKNOWN] == true {
        stored[KEEPS_UNKNOWN] = true.into();
    }
    if let (Some(Value::Array(allowed)), Some(ours)) = (stored.get_mut("enum"), ours["enum"].as_array()) {
        let lost: Vec<_> = ours.iter().filter(|value| !allowed.contains(value)).cloned().collect();
        allowed.extend(lost);
    }
    for beneath in ["items", "additionalProperties"] {
        if stored["properties"].is_null() {
            fill(stored, ours, beneath);
        }
        if let Some(stored) = stored.get_mut(beneath) {
            widen(stored, &ours[beneath]);
        }
    }
    if stored["additionalProperties"].is_null() {
        for (name, field) in ours["properties"].as_object().into_iter().flatten() {
            fill(&mut stored["properties"], &ours["properties"], name);
            widen(&mut stored["properties"][name], field);
        }
    }
}

#[cfg(test)]
mod tests {
    use federation_crds::{definitions, federated::default_types};
    use serde_json::json;

    use super::*;

    const SPEC: &str = "/schema/openAPIV3Schema/properties/spec";

    #[test]
    fn our_own_definitions_need_nothing() {
        assert!(definitions().iter().all(|ours| !repair(&mut json!(ours), &json!(ours))));
    }

    #[test]
    fn what_is_lost_comes_back_and_what_is_new_or_relaxed_stays() {
        let ours = json!(default_types()[1].definition());
        let fields = format!("{SPEC}/properties");
        let open = json!({"type": "object", KEEPS_UNKNOWN: true});
        for (parent, field, value, is_repaired) in [
            (fields.clone(), "placement", None, true),
            (format!("{fields}/overrides/items/properties"), "clusterSelector", None, true),
            (format!("{fields}/template"), KEEPS_UNKNOWN, None, true),
            (SPEC.into(), "properties", None, true),
            (String::new(), "subresources", None, true),
            (String::new(), "additionalPrinterColumns", None, true),
            (String::new(), "served", Some(json!(false)), true),
            (fields.clone(), "newer", Some(json!({"type": "string"})), false),
            (fields.clone(), "placement", Some(open), false),
            (format!("{fields}/overrides/items"), "x-kubernetes-validations", None, false),
            (String::new(), "additionalPrinterColumns", Some(json!([{"name": "Newer"}])), false),
            (String::new(), "name", Some(json!("v2")), false),
        ] {
            let mut stored = ours.clone();
            let fields = stored.pointer_mut(&format!("/spec/versions/0{parent}")).unwrap().as_object_mut().unwrap();
            match value {
                Some(value) => drop(fields.insert(field.into(), value)),
                None => assert!(fields.remove(field).is_some(), "{parent} has no {field}"),
            }
            let expected = if is_repaired { ours.clone() } else { stored.clone() };
            assert_eq!(repair(&mut stored, &ours), is_repaired, "{parent}/{field}");
            assert!(stored == expected, "{parent}/{field}");
        }
    }

    #[test]
    fn two_releases_agree_after_one_write() {
        let release = |values: &[&str], field: &str| {
            let fields = json!({"mode": {"type": "string", "enum": values}, field: {"type": "string"}});
            let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
            json!({"spec": {"versions": [{"name": "v1", "served": true, "schema": schema}]}})
        };
        let (old, new) = (release(&["Push", "Off"], "dropped"), release(&["Push", "Pull"], "added"));
        let mut stored = new.clone();
        assert_eq!([&old, &new, &old].map(|ours| repair(&mut stored, ours)), [true, false, false]);
    }
}
