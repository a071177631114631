//! Reads the metadata of an object that is held as JSON.

use std::collections::BTreeMap;

use serde_json::Value;

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// An object's `labels` or `annotations`.
pub fn marks_of(object: &Value, field: &str) -> BTreeMap<String, String> {
    let marks = object["metadata"][field].as_object().into_iter().flatten();
    marks.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into())).collect()
}
