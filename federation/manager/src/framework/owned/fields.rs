//! Compares our fields with a stored object, and writes them into it beside those of others.

use serde_json::{Map, Value};

/// Fields to which nobody can add without changing what ours mean.
const WHOLE: [&str; 4] = ["clientConfig", "data", "objectSelector", "selector"];

/// Whether `stored` has every wanted field. Defaults and the fields that others add are no difference: some providers
/// add a selector to every webhook.
pub(super) fn covers(stored: &Value, wanted: &Value) -> bool {
    match (stored, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| match WHOLE.contains(&name.as_str()) {
            true => stored[name] == *wanted,
            false => covers(&stored[name], wanted),
        }),
        (Value::Array(stored), Value::Array(wanted)) => {
            stored.len() == wanted.len() && stored.iter().zip(wanted).all(|(stored, wanted)| covers(stored, wanted))
        }
        _ => stored == wanted,
    }
}

/// Writes the wanted fields into `stored`. A null unsets a field. A list is replaced, but an item that has a name keeps
/// what others added to it.
pub(super) fn merge(stored: &mut Value, wanted: Value) {
    *stored = match (stored.take(), wanted) {
        (old, Value::Object(fields)) => {
            let mut merged = if let Value::Object(old) = old { old } else { Map::new() };
            for (name, wanted) in fields {
                if wanted.is_null() {
                    merged.remove(&name);
                } else if WHOLE.contains(&name.as_str()) {
                    merged.insert(name, wanted);
                } else {
                    merge(merged.entry(name).or_insert(Value::Null), wanted);
                }
            }
            merged.into()
        }
        (old, Value::Array(items)) => {
            let merged = |wanted: Value| {
                let is_same = |old: &&Value| {
                    wanted["name"].is_string() && old["name"] == wanted["name"] && old["kind"] == wanted["kind"]
                };
                let mut item = old.as_array().into_iter().flatten().find(is_same).cloned().unwrap_or_default();
                merge(&mut item, wanted);
                item
            };
            items.into_iter().map(merged).collect()
        }
        (_, wanted) => wanted,
    };
}
