//! The labels and annotations that an object has once a file is applied.

use serde_json::{Map, Value};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Both are an object's `metadata`. What an earlier apply set goes unless the file repeats it. A file that was read from
/// the host, and so has a UID, may be used to replace the object, and is taken as the whole of its marks.
pub(super) fn apply(stored: &mut Value, given: &Value) {
    let last_applied: Value = stored["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|json| serde_json::from_str(json).ok())
        .unwrap_or_default();
    for part in ["labels", "annotations"] {
        let is_replaced = given.get("uid").is_some();
        let was_applied = |key: &str| {
            let owns =
                |entry: &Value| entry["fieldsV1"]["f:metadata"][format!("f:{part}")][format!("f:{key}")].is_object();
            let mut entries = stored["managedFields"].as_array().into_iter().flatten();
            last_applied["metadata"][part].get(key).is_some()
                || entries.any(|entry| entry["operation"] == "Apply" && owns(entry))
        };
        let kept = stored[part].as_object().into_iter().flatten().filter(|(key, _)| !is_replaced && !was_applied(key));
        let all = kept.chain(given[part].as_object().into_iter().flatten());
        let mut marks: Map<_, _> = all.map(|(key, value)| (key.clone(), value.clone())).collect();
        marks.retain(|_, value| !value.is_null());
        stored[part] = marks.into();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_was_applied_goes_when_the_file_drops_it_and_what_was_set_by_hand_stays() {
        let marks = json!({"client": "1", "server": "1", "hand": "1"});
        let owned = |operation, key: &str| {
            let fields = json!({"f:labels": {key: {}}, "f:annotations": {key: {}}});
            json!({"operation": operation, "fieldsV1": {"f:metadata": fields}})
        };
        let entries = [owned("Apply", "f:server"), owned("Update", "f:hand")];
        let mut stored = json!({"labels": marks, "annotations": marks, "managedFields": entries});
        stored["annotations"][LAST_APPLIED] =
            json!({"metadata": {"labels": {"client": "1"}, "annotations": {"client": "1"}}}).to_string().into();
        let both = |marks: Value| json!({"labels": marks, "annotations": marks});
        for (given, expected) in [
            (json!({}), json!({"hand": "1"})),
            (both(json!({"server": "2"})), json!({"hand": "1", "server": "2"})),
            (both(json!({"hand": null})), json!({})),
            (json!({"uid": "1"}), json!({})),
        ] {
            let mut after = stored.clone();
            apply(&mut after, &given);
            after["annotations"].as_object_mut().unwrap().remove(LAST_APPLIED);
            assert_eq!((&after["labels"], &after["annotations"]), (&expected, &expected), "{given}");
        }
    }
}
