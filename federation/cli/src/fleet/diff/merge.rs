//! Merges a file into an object's spec, labels and annotations, as an apply would.
//!
//! An apply removes a field only if an earlier apply has set it. Maps are merged, and lists are replaced.

use serde_json::{Map, Value, json};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CLIENT_SIDE: &str = "kubectl-client-side-apply";
/// The field manager of Helm 3, which writes by update, and still removes what its last release had set.
const HELM: &str = "helm";
const PARTS: [&[&str]; 3] = [&["spec"], &["metadata", "labels"], &["metadata", "annotations"]];

/// The record of what the last apply has set, at one place in the object.
#[derive(Clone)]
enum Applied<'a> {
    /// The annotation of a client-side apply.
    Values(Option<&'a Value>),
    /// The `fieldsV1` of the field manager that applies, and those of the others, with whom a field stays.
    Fields { own: &'a Value, others: Vec<&'a Value> },
    /// The file was read from the host, and so has a UID. It may be used to replace the object.
    Everything,
}

impl<'a> Applied<'a> {
    /// Finds the record. The applier is taken to be the field manager that owns most of what the file sets.
    fn of(stored: &'a Value, given: &Value, last_applied: &'a Value) -> Self {
        if given["metadata"].get("uid").is_some() {
            return Self::Everything;
        }
        let entries = || stored["metadata"]["managedFields"].as_array().into_iter().flatten();
        let applies = |entry: &&Value| {
            entry["operation"] == "Apply" || entry["manager"] == HELM || entry["manager"] == CLIENT_SIDE
        };
        let shares = entries().filter(applies).map(|entry| (overlap(&entry["fieldsV1"], given), entry));
        match shares.filter(|(share, _)| *share > 0).max_by_key(|(share, entry)| (*share, entry["time"].as_str())) {
            Some((_, applier)) if applier["manager"] != CLIENT_SIDE => {
                let others = entries().filter(|entry| *entry != applier).map(|entry| &entry["fieldsV1"]);
                Self::Fields { own: &applier["fieldsV1"], others: others.collect() }
            }
            _ => Self::Values(Some(last_applied)),
        }
    }

    fn below(&self, key: &str) -> Self {
        match self {
            Self::Values(values) => Self::Values(values.and_then(|values| values.get(key))),
            Self::Fields { own, others } => {
                let field = format!("f:{key}");
                Self::Fields { own: &own[&field], others: others.iter().filter_map(|it| it.get(&field)).collect() }
            }
            Self::Everything => Self::Everything,
        }
    }
}

/// The number of the file's values that a field set has.
fn overlap(fields: &Value, given: &Value) -> usize {
    match given.as_object().filter(|map| !map.is_empty()) {
        Some(map) => map.iter().filter_map(|(key, value)| Some(overlap(fields.get(format!("f:{key}"))?, value))).sum(),
        None => 1,
    }
}

/// Applies the file `given` to `object`. Returns the paths in the spec that stay although the file lacks them.
pub fn apply(object: &mut Value, given: &Value) -> Vec<String> {
    let stored = object.clone();
    let annotation = stored["metadata"]["annotations"][LAST_APPLIED].as_str();
    let last_applied: Value = annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let (applied, mut kept) = (Applied::of(&stored, given, &last_applied), Vec::new());
    for part in PARTS {
        let [stored, given] = [&stored, given].map(|whole| part.iter().fold(whole, |value, key| &value[key]));
        // A file for a KubeFedCluster or a Namespace may give only its labels.
        if *part == ["spec"] && given.is_null() {
            continue;
        }
        let applied = part.iter().fold(applied.clone(), |applied, key| applied.below(key));
        let merged = merge_maps(stored, given, &applied, &part.join("."), &mut kept);
        *part.iter().fold(&mut *object, |value, key| &mut value[key]) = merged.into();
    }
    kept.retain(|path| path.starts_with("spec."));
    kept
}

/// Merges the map `given` into the map `stored`, at `path`. A value that is no map counts as an empty one.
fn merge_maps(
    stored: &Value,
    given: &Value,
    applied: &Applied<'_>,
    path: &str,
    kept: &mut Vec<String>,
) -> Map<String, Value> {
    let mut merged = Map::new();
    for (key, old) in stored.as_object().into_iter().flatten().filter(|(key, _)| given.get(key).is_none()) {
        let path = format!("{path}.{key}");
        match applied.below(key) {
            Applied::Everything | Applied::Values(Some(_)) => {}
            Applied::Fields { own, others } if !own.is_null() && others.is_empty() => {}
            applied @ Applied::Fields { own, .. } if !own.is_null() && old.is_object() => {
                let rest = merge_maps(old, &Value::Null, &applied, &path, kept);
                merged.extend((!rest.is_empty()).then(|| (key.clone(), rest.into())));
            }
            _ => {
                merged.insert(key.clone(), old.clone());
                kept.push(path);
            }
        }
    }
    for (key, new) in given.as_object().into_iter().flatten() {
        let value = match (stored.get(key), new) {
            (Some(old @ Value::Object(_)), Value::Object(_)) => {
                json!(merge_maps(old, new, &applied.below(key), &format!("{path}.{key}"), kept))
            }
            (old, Value::Null) if old != Some(new) => continue,
            _ => new.clone(),
        };
        merged.insert(key.clone(), value);
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_applied_goes_when_the_file_drops_it_and_what_was_set_by_hand_stays() {
        let parts = |values: Value| json!({"metadata": {"labels": values}, "spec": {"template": values}});
        let entry = |manager, operation, keys: &[&str]| {
            let set = Value::from_iter(keys.iter().map(|key| (format!("f:{key}"), json!({}))));
            let fields = json!({"f:metadata": {"f:labels": set}, "f:spec": {"f:template": set}});
            json!({"manager": manager, "operation": operation, "fieldsV1": fields})
        };
        for (manager, operation) in [(CLIENT_SIDE, "Update"), (HELM, "Update"), ("flux", "Apply")] {
            let mut stored = parts(json!({"same": "1", "applied": "1", "hand": "1"}));
            stored["metadata"]["managedFields"] =
                json!([entry(manager, operation, &["same", "applied"]), entry("colleague", "Apply", &["hand"])]);
            if manager == CLIENT_SIDE {
                stored["metadata"]["annotations"][LAST_APPLIED] =
                    parts(json!({"same": "1", "applied": "1"})).to_string().into();
            }
            let mut exported = parts(json!({"same": "1"}));
            exported["metadata"]["uid"] = json!("1");
            for (given, expected) in [
                (parts(json!({"same": "2"})), json!({"same": "2", "hand": "1"})),
                (parts(json!({"same": "1", "applied": "2", "hand": null})), json!({"same": "1", "applied": "2"})),
                (exported, json!({"same": "1"})),
            ] {
                let mut after = stored.clone();
                let kept = apply(&mut after, &given);
                assert_eq!(
                    [&after["metadata"]["labels"], &after["spec"]["template"]],
                    [&expected; 2],
                    "{manager}: {given}"
                );
                assert_eq!(kept, Vec::from_iter(expected.get("hand").map(|_| "spec.template.hand")));
            }
        }
    }
}
