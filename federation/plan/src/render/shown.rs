//! Copies as people are shown them: without bookkeeping, and without the values of a Secret.

use federation_crds::marks::PAUSED_ANNOTATION;

use super::metadata::{SERVER_METADATA, TOOL_ANNOTATIONS};
use crate::{json::Value, kinds::Target};

pub const MASK: &str = "***";
/// All that a Secret has besides its values.
const OPEN_FIELDS: [&str; 5] = ["apiVersion", "immutable", "kind", "metadata", "type"];

/// One copy, without bookkeeping and secret values.
pub fn alone(target: &Target, object: Value) -> Value {
    let [_, shown] = side_by_side(target, [None, Some(object)]);
    shown.unwrap_or_default()
}

/// A copy before and after a change. A masked value still shows whether it has changed.
pub fn side_by_side(target: &Target, mut sides: [Option<Value>; 2]) -> [Option<Value>; 2] {
    sides.iter_mut().flatten().for_each(tidy);
    if !target.has_secret_values() {
        return sides;
    }
    let [before, after] = sides.clone();
    for (side, (other, label)) in sides.iter_mut().zip([(after, "before"), (before, "after")]) {
        let other = other.unwrap_or_default();
        let fields = side.iter_mut().filter_map(Value::as_object_mut).flatten();
        for (field, values) in fields.filter(|(field, _)| !OPEN_FIELDS.contains(&field.as_str())) {
            let Value::Object(values) = values else {
                *values = MASK.into();
                continue;
            };
            for (key, value) in values.iter_mut() {
                let differs = other[field].get(key).is_some_and(|other| other != value);
                *value = if differs { format!("{MASK} ({label})") } else { MASK.into() }.into();
            }
        }
    }
    sides
}

fn tidy(object: &mut Value) {
    let Some(fields) = object.as_object_mut() else { return };
    fields.remove("status");
    if let Some(metadata) = fields.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|field, _| field == "ownerReferences" || !SERVER_METADATA.contains(&field.as_str()));
        if let Some(annotations) = metadata.get_mut("annotations").and_then(Value::as_object_mut) {
            // Tools other than kubectl keep a copy of the whole object in an annotation too.
            let is_kept_copy = |value: &Value| value.as_str().is_some_and(|text| text.contains(r#""kind":"Secret""#));
            annotations.retain(|name, value| {
                (name == PAUSED_ANNOTATION || !TOOL_ANNOTATIONS.contains(&name.as_str())) && !is_kept_copy(value)
            });
        }
        metadata.retain(|_, value| value.as_object().is_none_or(|map| !map.is_empty()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{json::json, testing::target};

    #[test]
    fn a_secret_shows_which_keys_change_and_no_value() {
        let secret = |data: Value| {
            let annotations = json!({"kapp.k14s.io/original": json!({"kind": "Secret", "data": data}).to_string()});
            Some(
                json!({"metadata": {"uid": "1", "annotations": annotations}, "type": "Opaque", "data": data, "strngData": "x"}),
            )
        };
        let sides =
            [secret(json!({"same": "a", "edited": "b", "gone": "c"})), secret(json!({"same": "a", "edited": "d"}))];
        let shown = |data| Some(json!({"metadata": {}, "type": "Opaque", "data": data, "strngData": "***"}));
        let before = shown(json!({"same": "***", "edited": "*** (before)", "gone": "***"}));
        let after = shown(json!({"same": "***", "edited": "*** (after)"}));
        assert_eq!(side_by_side(&target("", "Secret"), sides), [before, after]);
    }
}
