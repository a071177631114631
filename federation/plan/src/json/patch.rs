//! KubeFed's dialect of JSON Patch, which no crate speaks: `replace` adds a missing key, and indexes may be negative.
//!
//! Errors name paths, never values.

use super::{pointer::unescape, value::Value};
use crate::{common::Problem, limits::NESTING};

/// The operations that an override may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Add,
    Remove,
    Replace,
}

/// Why an operation cannot be applied.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PatchError {
    #[error("{0:?} is not an operation; use add, remove or replace")]
    UnknownOp(String),
    #[error("the path must begin with \"/\"")]
    RelativePath,
    #[error(transparent)]
    TooDeep(Problem),
    #[error("/{0} does not exist in the template")]
    MissingParent(String),
    #[error("there is nothing to remove at that path")]
    NothingToRemove,
    #[error("the list has no item {item} (its length is {length})")]
    MissingItem { item: String, length: usize },
    #[error("/{0} is neither an object nor a list")]
    ScalarParent(String),
}

impl Op {
    pub fn parse(op: Option<&str>) -> Result<Self, PatchError> {
        match op.unwrap_or_default() {
            "add" => Ok(Self::Add),
            "remove" => Ok(Self::Remove),
            "" | "replace" => Ok(Self::Replace),
            other => Err(PatchError::UnknownOp(other.into())),
        }
    }
}

/// Applies one operation. The document is unchanged if that fails.
pub(crate) fn apply(document: &mut Value, op: Op, path: &str, value: Value) -> Result<(), PatchError> {
    if path.is_empty() && op != Op::Remove {
        *document = value;
        return Ok(());
    }
    let segments: Vec<&str> = path.strip_prefix('/').ok_or(PatchError::RelativePath)?.split('/').collect();
    // One operation after another could otherwise nest until the stack is full.
    NESTING.check("the path", segments.len()).map_err(PatchError::TooDeep)?;
    let Some((last, parents)) = segments.split_last() else { return Ok(()) };
    let mut parent = document;
    for (depth, segment) in parents.iter().enumerate() {
        let missing = || PatchError::MissingParent(segments[..=depth].join("/"));
        parent = match parent {
            Value::Object(fields) => fields.get_mut(&unescape(segment)),
            Value::Array(items) => position(items, segment, 0).and_then(|index| items.get_mut(index)),
            _ => None,
        }
        .ok_or_else(missing)?;
    }
    match (parent, op) {
        (Value::Object(fields), Op::Remove) => {
            fields.remove(&unescape(last)).ok_or(PatchError::NothingToRemove)?;
        }
        (Value::Object(fields), _) => drop(fields.insert(unescape(last), value)),
        (Value::Array(items), Op::Add) if *last == "-" => items.push(value),
        (Value::Array(items), _) => {
            let index = position(items, last, usize::from(op == Op::Add))
                .ok_or_else(|| PatchError::MissingItem { item: (*last).into(), length: items.len() })?;
            match op {
                Op::Add => items.insert(index, value),
                Op::Remove => drop(items.remove(index)),
                Op::Replace => items[index] = value,
            }
        }
        _ => return Err(PatchError::ScalarParent(parents.join("/"))),
    }
    Ok(())
}

/// The index that a segment names, where `spare` more places follow the last item.
pub(crate) fn position(items: &[Value], segment: &str, spare: usize) -> Option<usize> {
    if let Some(keyed) = segment.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let keyed = unescape(keyed);
        let (key, wanted) = keyed.split_once('=')?;
        return items.iter().position(|item| match item.get(key) {
            Some(Value::String(text)) => text == wanted,
            Some(Value::Number(number)) => number.to_string() == wanted,
            _ => false,
        });
    }
    let places = items.len() + spare;
    let index: isize = segment.parse().ok()?;
    let index = if index < 0 { places.checked_sub(index.unsigned_abs())? } else { index.unsigned_abs() };
    (index < places).then_some(index)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Op::*, *};
    use crate::{json::json, testing::seeded};

    fn document() -> Value {
        json!({"map": {"k": 1}, "list": [{"name": "a"}, {"name": "b", "port": 80}]})
    }

    #[test]
    fn patches_as_kubefed_does() {
        let (a, b) = (json!({"name": "a"}), json!({"name": "b", "port": 80}));
        for (op, path, at, expected) in [
            (Replace, "/map/k", "/map", json!({"k": 9})),
            (Replace, "/map/new", "/map", json!({"k": 1, "new": 9})),
            (Add, "/map/a~1b~01", "/map", json!({"k": 1, "a/b~1": 9})),
            (Remove, "/map/k", "/map", json!({})),
            (Add, "/list/-", "/list", json!([a, b, 9])),
            (Add, "/list/-1", "/list", json!([a, b, 9])),
            (Add, "/list/2", "/list", json!([a, b, 9])),
            (Add, "/list/0", "/list", json!([9, a, b])),
            (Replace, "/list/-1", "/list", json!([a, 9])),
            (Remove, "/list/-2", "/list", json!([b])),
            (Replace, "/list/-1/port", "/list/1/port", json!(9)),
            (Replace, "/list/[name=b]/port", "/list/1/port", json!(9)),
            (Remove, "/list/[port=80]", "/list", json!([a])),
            (Replace, "", "", json!(9)),
        ] {
            let mut patched = document();
            apply(&mut patched, op, path, json!(9)).unwrap();
            assert_eq!(patched.pointer(at), Some(&expected), "{op:?} {path}");
        }
    }

    #[test]
    fn errors_name_what_is_missing() {
        for (op, path, words) in [
            (Add, "/no/such/key", "/no does not exist"),
            (Replace, "/list/[name=c]/port", "/list/[name=c] does not exist"),
            (Remove, "/map/other", "nothing to remove"),
            (Replace, "/list/2", "no item 2"),
            (Add, "/list/3", "no item 3"),
            (Remove, "/list/-3", "no item -3"),
            (Replace, "/list/-", "no item -"),
            (Add, "/map/k/deeper", "/map/k is neither"),
            (Add, "map", "must begin with"),
            (Remove, "", "must begin with"),
        ] {
            let error = apply(&mut document(), op, path, json!(9)).unwrap_err().to_string();
            assert!(error.contains(words), "{op:?} {path}: {error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_failed_operation_changes_nothing(
            op in prop::sample::select(vec![Add, Remove, Replace]),
            path in r"(/(map|list|k|name|-|-?[0-9]{1,20}|\[name=.?\]|\[.?|~.?|)){0,4}",
        ) {
            let mut patched = document();
            let failed = apply(&mut patched, op, &path, json!(9)).is_err();
            prop_assert_eq!(patched == document(), failed);
        }
    }
}
