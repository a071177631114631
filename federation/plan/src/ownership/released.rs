//! What an apply would remove if we had first claimed more fields. A dry run cannot show that, since the claim is a write.

use serde_json::Value;

use super::{FieldsEntry, our_tree};

/// `applied` is the result of a dry run, with `entries` as its `managedFields`.
pub fn drop_released(applied: &mut Value, entries: &[FieldsEntry], claimed: &[FieldsEntry]) {
    let others = claimed.iter().filter(|entry| !entry.is_ours()).map(FieldsEntry::tree);
    let owners: Vec<_> = others.chain([our_tree(entries)]).collect();
    prune(applied, &our_tree(claimed), &owners.iter().collect::<Vec<_>>());
}

fn prune(value: &mut Value, claimed: &Value, owners: &[&Value]) {
    for (step, below) in claimed.as_object().into_iter().flatten() {
        let owners: Vec<_> = owners.iter().filter_map(|owner| owner.get(step)).collect();
        let is_member = below.as_object().is_some_and(|steps| steps.is_empty() || steps.contains_key("."));
        let goes = is_member && owners.is_empty();
        match (step.split_once(':'), &mut *value) {
            (Some(("f", name)), Value::Object(fields)) if goes => drop(fields.remove(name)),
            (Some(("f", name)), Value::Object(fields)) => {
                fields.get_mut(name).into_iter().for_each(|field| prune(field, below, &owners));
            }
            (Some(("k" | "v", key)), Value::Array(items)) => {
                let Ok(key) = serde_json::from_str(key) else { continue };
                match items.iter().position(|item| super::contains(item, &key)) {
                    Some(at) if goes => drop(items.remove(at)),
                    Some(at) => prune(&mut items[at], below, &owners),
                    None => {}
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_nobody_owns_afterwards_goes() {
        let entry = |manager: &str, tree: Value| -> FieldsEntry {
            serde_json::from_str(&json!({"manager": manager, "operation": "Apply", "fieldsV1": tree}).to_string())
                .unwrap()
        };
        let item = |name: &str| format!("k:{}", json!({"name": name}));
        let claimed = json!({"f:data": {"f:sent": {}, "f:dropped": {}, "f:shared": {}}, "f:env": {item("A"): {".": {}}, item("B"): {".": {}}}});
        let claimed = [entry("federation", claimed), entry("other", json!({"f:data": {"f:shared": {}}}))];
        let after = [entry("federation", json!({"f:data": {"f:sent": {}}, "f:env": {item("B"): {".": {}}}}))];
        let mut applied =
            json!({"data": {"sent": 1, "dropped": 2, "shared": 3, "free": 4}, "env": [{"name": "A"}, {"name": "B"}]});
        drop_released(&mut applied, &after, &claimed);
        assert_eq!(applied, json!({"data": {"sent": 1, "shared": 3, "free": 4}, "env": [{"name": "B"}]}));
    }
}
