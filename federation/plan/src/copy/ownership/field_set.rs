//! Arithmetic on the trees in `managedFields`, where an empty map is a member and `.` makes a parent one.

use crate::json::{Map, Value};

pub(super) fn is_empty(tree: &Value) -> bool {
    tree.as_object().is_none_or(Map::is_empty)
}

pub(super) fn unite(tree: &mut Value, other: Value) {
    let (Value::Object(tree), Value::Object(other)) = (tree, other) else { return };
    for (step, other) in other.into_inner() {
        let Some(own) = tree.get_mut(&step) else {
            tree.insert(step, other);
            continue;
        };
        let one_is_leaf = is_empty(own) != is_empty(&other);
        unite(own, other);
        if one_is_leaf && let Value::Object(own) = own {
            own.insert(".".into(), Value::empty_map());
        }
    }
}

/// The tree whose only member is at the end of `path`.
pub(super) fn only(path: &[String]) -> Value {
    path.iter().rev().fold(Value::empty_map(), |below, step| Value::from_iter([(step, below)]))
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

pub(super) fn count_leaves(tree: &Value) -> usize {
    let children = tree.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
    children.map(|(_, below)| count_leaves(below).max(1)).sum()
}

pub(super) fn is_leaf(tree: &Value) -> bool {
    tree.as_object().is_some_and(Map::is_empty)
}

pub(super) fn descend<'a>(trees: &[&'a Value], step: &str) -> Vec<&'a Value> {
    trees.iter().filter_map(|tree| tree.get(step)).collect()
}
