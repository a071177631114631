//! Matches the items of a list with the steps that stand for them in a field set.
//!
//! A step is `k:` with the fields of an item's key, or `v:` with the item itself. A key carries its defaults, which an
//! item of a manifest may leave out.

use std::collections::HashMap;

use crate::{
    json::{Map, Value},
    render::may_be_default,
};

/// The key or the item in a step.
fn parse(step: &str) -> Option<Value> {
    Value::parse(step.strip_prefix("k:").or(step.strip_prefix("v:"))?).ok()
}

/// The names of the fields in a step's key. `None` for the step of a plain item.
fn key_names(step: &str) -> Option<Map> {
    Value::parse(step.strip_prefix("k:")?).ok()?.into_object()
}

/// What would follow the tag in the step of this item.
fn key_of(item: &Value, names: Option<&Map>) -> String {
    let Some(names) = names else { return item.to_string() };
    Value::from_iter(names.keys().filter_map(|name| Some((name, item.get(name)?.clone())))).to_string()
}

fn has_key_but_for_defaults(item: &Value, key: &Map) -> bool {
    key.iter().all(|(name, value)| item.get(name).map_or(may_be_default(name, value), |own| own == value))
}

/// For each item of a list, the step in `tree` that stands for it.
pub(super) fn steps_for<'a>(items: &[Value], tree: &'a Value) -> Vec<Option<&'a str>> {
    let steps: Vec<&str> = tree.as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
    indexes_among(items, &steps).into_iter().map(|index| Some(steps[index?])).collect()
}

/// For each item, the index of its step. Exact keys go first, and no step stands for two items.
fn indexes_among(items: &[Value], steps: &[&str]) -> Vec<Option<usize>> {
    let keys: Vec<_> = steps.iter().map(|step| parse(step)).collect();
    let texts = keys.iter().enumerate().rev().filter_map(|(index, key)| Some((key.as_ref()?.to_string(), index)));
    let mut unused: HashMap<String, usize> = texts.collect();
    // A key has only the fields that its item has, so the longest shows them all.
    let names = steps.iter().filter_map(|step| key_names(step)).max_by_key(Map::len);
    let mut found: Vec<_> = items.iter().map(|item| unused.remove(&key_of(item, names.as_ref()))).collect();
    let mut unused: Vec<usize> = unused.into_values().collect();
    unused.sort_unstable();
    let lacks_key = |item: &Value| names.iter().flat_map(Map::keys).any(|name| item.get(name).is_none());
    for (item, found) in items.iter().zip(&mut found).filter(|(item, found)| found.is_none() && lacks_key(item)) {
        let fits = |index: &usize| {
            keys[*index].as_ref().and_then(Value::as_object).is_some_and(|key| has_key_but_for_defaults(item, key))
        };
        *found = unused.iter().position(fits).map(|at| unused.remove(at));
    }
    found
}

/// The item of `list` for which `step` of `tree` stands.
pub(super) fn item_at<'a>(list: &'a Value, tree: &Value, step: &str) -> Option<&'a Value> {
    let items = list.as_array()?;
    items.get(steps_for(items, tree).iter().position(|found| *found == Some(step))?)
}

/// Where the item of one step is.
pub(super) fn position(items: &[Value], step: &str) -> Option<usize> {
    let Some(key) = key_names(step) else {
        return parse(step).and_then(|plain| items.iter().position(|it| *it == plain));
    };
    let exact = items.iter().position(|item| key.iter().all(|(name, value)| item.get(name) == Some(value)));
    exact.or_else(|| items.iter().position(|item| has_key_but_for_defaults(item, &key)))
}

/// The step of each item of a stored list. `None` unless one of the list's field sets has an item, and so shows its
/// key.
pub(super) fn item_steps(items: &[Value], trees: &[&Value]) -> Option<Vec<String>> {
    let mut steps = trees.iter().filter_map(|tree| tree.as_object()).flat_map(Map::keys);
    let example = steps.find(|step| step.starts_with("k:") || step.starts_with("v:"))?;
    let (tag, names) = (&example[..2], key_names(example));
    // The server escapes these, and a step has to be spelt as it spells it.
    let escaped = |key: String| key.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    Some(items.iter().map(|item| tag.to_owned() + &escaped(key_of(item, names.as_ref()))).collect())
}

/// For each item that is sent, its index in the stored list, which has these steps. Items of a list without keys go by
/// their name, or else by their index.
pub(super) fn counterparts(sent: &[Value], live: &[Value], steps: Option<&[String]>) -> Vec<Option<usize>> {
    let find = |(index, item): (usize, &Value)| match item.get("name") {
        Some(name) => live.iter().position(|other| other["name"] == *name),
        None => (index < live.len()).then_some(index),
    };
    match steps {
        Some(steps) => indexes_among(sent, &Vec::from_iter(steps.iter().map(String::as_str))),
        None => sent.iter().enumerate().map(find).collect(),
    }
}
