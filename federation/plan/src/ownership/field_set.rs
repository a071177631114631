//! Arithmetic on the trees in `managedFields`, where an empty map is a member and `.` makes a parent one.

use serde_json::{Map, Value, json};

pub(super) fn is_empty(tree: &Value) -> bool {
    tree.as_object().is_none_or(Map::is_empty)
}

pub(super) fn unite(tree: &mut Value, other: Value) {
    let (Value::Object(tree), Value::Object(other)) = (tree, other) else { return };
    for (step, other) in other {
        let Some(own) = tree.get_mut(&step) else {
            tree.insert(step, other);
            continue;
        };
        let one_is_leaf = is_empty(own) != is_empty(&other);
        unite(own, other);
        if one_is_leaf && let Value::Object(own) = own {
            own.insert(".".into(), json!({}));
        }
    }
}

/// The tree whose only member is at the end of `path`.
pub(super) fn only(path: &[String]) -> Value {
    path.iter().rev().fold(json!({}), |below, step| json!({step: below}))
}

/// Removes all at the end of `path`, and each parent that would be left to read as a member.
pub(super) fn remove(tree: &mut Value, path: &[String]) {
    let (Value::Object(tree), Some((step, rest))) = (tree, path.split_first()) else { return };
    let Some(below) = tree.get_mut(step).filter(|below| rest.is_empty() || !is_empty(below)) else { return };
    remove(below, rest);
    if rest.is_empty() || below.as_object().is_some_and(|steps| steps.keys().all(|step| step == ".")) {
        tree.remove(step);
    }
}

/// Whether the tree has anything at or below `path`.
pub(super) fn has(tree: &Value, path: &[String]) -> bool {
    path.iter().try_fold(tree, |tree, step| tree.get(step)).is_some()
}

/// Removes the members of `other`, and returns whether the tree had any.
pub(super) fn subtract(tree: &mut Value, other: &Value) -> bool {
    let Value::Object(steps) = tree else { return false };
    let mut has_changed = false;
    steps.retain(|step, below| {
        let Some(other) = other.get(step) else { return true };
        let goes = match is_empty(below) {
            true => is_empty(other) || other.get(".").is_some(),
            false => {
                has_changed |= subtract(below, other);
                is_empty(below)
            }
        };
        has_changed |= goes;
        !goes
    });
    has_changed
}

/// The step of each item of a list. `None` unless one of the list's field sets has an item, and so shows its key.
pub(super) fn item_steps(items: &[Value], trees: &[&Value]) -> Option<Vec<String>> {
    let mut steps = trees.iter().filter_map(|tree| tree.as_object()).flat_map(Map::keys);
    let example = steps.find(|step| step.starts_with("k:") || step.starts_with("v:"))?;
    let Some(key) = example.strip_prefix("k:") else {
        return Some(items.iter().map(|item| format!("v:{item}")).collect());
    };
    let names: Map<String, Value> = serde_json::from_str(key).ok()?;
    let key_of =
        |item: &Value| -> Value { names.keys().filter_map(|name| Some((name, item.get(name)?.clone()))).collect() };
    // The server escapes these, and a step has to be spelt as it spells it.
    let escaped = |key: String| key.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    Some(items.iter().map(|item| format!("k:{}", escaped(key_of(item).to_string()))).collect())
}

pub(super) fn count_leaves(tree: &Value) -> usize {
    let children = tree.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
    children.map(|(_, below)| count_leaves(below).max(1)).sum()
}
