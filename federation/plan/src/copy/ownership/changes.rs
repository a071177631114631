//! Finds the values of an object that an apply would change or remove. What the apply only adds is no change.

use super::{
    entry::{FieldsEntry, our_tree},
    field_set::is_leaf,
    items::{item_at, steps_for},
};
use crate::json::{Value, escape};

/// The top-level fields that are not compared. Of the metadata, an apply changes only labels and annotations.
const NOT_COMPARED: [&str; 4] = ["apiVersion", "kind", "metadata", "status"];

/// One value that an apply would change or remove.
#[derive(Debug, PartialEq, Eq)]
pub struct Change {
    /// A JSON Pointer into the object as it is now.
    pub pointer: String,
    pub is_removal: bool,
}

/// Compares `live` with the result of a dry run. The result's `entries` tell which maps and lists are merged, and which
/// are one value: another key in a ConfigMap is an addition, but another key in a Service's selector is a change.
pub fn changed_values(live: &Value, applied: &Value, entries: &[FieldsEntry]) -> Vec<Change> {
    let (tree, mut changes) = (our_tree(entries), Vec::new());
    for (name, value) in compared(live) {
        compare(value, applied.get(name), &tree[format!("f:{name}")], format!("/{}", escape(name)), &mut changes);
    }
    changes
}

/// Compares `live` with the bare manifest, for an apply that no dry run can try.
pub fn differing_values(live: &Value, sent: &Value) -> Vec<Change> {
    fn descend(live: &Value, sent: &Value, pointer: String, changes: &mut Vec<Change>) {
        match live {
            Value::Object(fields) => {
                for (name, value) in fields {
                    descend(value, &sent[name], format!("{pointer}/{}", escape(name)), changes);
                }
            }
            _ if contains(live, sent) => {}
            _ => changes.push(Change { pointer, is_removal: false }),
        }
    }
    let mut changes = Vec::new();
    for (name, value) in compared(live) {
        descend(value, &sent[name], format!("/{}", escape(name)), &mut changes);
    }
    changes
}

fn compared(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(name, _)| !NOT_COMPARED.contains(&name.as_str()))
}

/// Adds the changes at one place. `tree` is what we own there after the apply, or null.
fn compare(live: &Value, applied: Option<&Value>, tree: &Value, pointer: String, changes: &mut Vec<Change>) {
    match (live, applied) {
        _ if live.is_null() || applied == Some(live) => {}
        (Value::Object(fields), Some(applied @ Value::Object(_))) if !is_leaf(tree) => {
            for (name, value) in fields {
                let below = format!("{pointer}/{}", escape(name));
                compare(value, applied.get(name), &tree[format!("f:{name}")], below, changes);
            }
        }
        (Value::Array(items), Some(applied @ Value::Array(results))) if !is_leaf(tree) => {
            for (index, (item, step)) in items.iter().zip(steps_for(items, tree)).enumerate() {
                let below = format!("{pointer}/{index}");
                match step {
                    Some(step) => compare(item, item_at(applied, tree, step), &tree[step], below, changes),
                    // Items that share a key come back from the manifest, without their defaults.
                    None if results.iter().any(|result| contains(item, result)) => {}
                    None => changes.push(Change { pointer: below, is_removal: true }),
                }
            }
        }
        _ => changes.push(Change { pointer, is_removal: applied.is_none() }),
    }
}

/// Whether `live` has all of `sent`, and perhaps defaults beside it.
pub fn contains(live: &Value, sent: &Value) -> bool {
    match (sent, live) {
        (Value::Null, _) => true,
        _ if sent.as_text().is_some_and(|text| live.as_text() == Some(text)) => true,
        (Value::Object(fields), _) => fields.iter().all(|(name, sent)| contains(&live[name], sent)),
        (Value::Array(sent), Value::Array(live)) => {
            sent.len() == live.len() && live.iter().zip(sent).all(|(live, sent)| contains(live, sent))
        }
        _ => sent == live,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    #[test]
    fn an_addition_is_a_change_only_inside_an_atomic_value() {
        let item = json!({".": {}, "f:name": {}, "f:value": {}});
        let env = json!({r#"k:{"name":"A"}"#: item, r#"k:{"name":"B"}"#: item});
        let tree = json!({"f:spec": {"f:data": {"f:a": {}, "f:b": {}}, "f:selector": {}, "f:args": {}, "f:env": env}});
        let entry = json!({"manager": "federation", "operation": "Apply", "fieldsV1": tree}).to_string();
        let entries = [serde_json::from_str(&entry).unwrap()];
        let (a, b, c) = (
            json!({"name": "A", "value": "1"}),
            json!({"name": "B", "value": "2"}),
            json!({"name": "C", "value": "3"}),
        );
        let spec = json!({"data": {"a": "1", "own": "x"}, "selector": {"app": "x"}, "args": ["a"], "env": [c, a]});
        let live = json!({"metadata": {"labels": {"team": "x"}}, "spec": spec});
        for (field, value, expected) in [
            ("data", json!({"a": "1", "b": "2", "own": "x"}), ""),
            ("data", json!({"a": "2", "own": "x"}), "/spec/data/a"),
            ("data", json!({"a": "1"}), "-/spec/data/own"),
            ("selector", json!({"app": "x", "tier": "y"}), "/spec/selector"),
            ("args", json!(["a", "b"]), "/spec/args"),
            ("env", json!([b, c, a]), ""),
            ("env", json!([b, c, {"name": "A", "value": "9"}]), "/spec/env/1/value"),
            ("env", json!([a]), "-/spec/env/0"),
            ("other", json!(1), ""),
        ] {
            let mut applied = json!({"metadata": {"labels": {"team": "y"}}, "spec": spec});
            applied["spec"][field] = value;
            let describe = |change: &Change| format!("{}{}", if change.is_removal { "-" } else { "" }, change.pointer);
            let found: Vec<_> = changed_values(&live, &applied, &entries).iter().map(describe).collect();
            assert_eq!(found.join(" "), expected, "{applied}");
        }
    }
}
