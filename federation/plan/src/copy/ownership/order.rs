//! The order of our items in the keyed lists and the sets of a copy. Ownership does not show it, and it matters: init
//! containers run in order, and a variable can only refer to those before it.

use super::{
    entry::{FieldsEntry, ListOrder},
    field_set::is_empty,
    items::steps_for,
};
use crate::{common::fingerprint, json::Value};

/// Notes in our entry the order that `object`, which is the whole copy as JSON, gives its items.
pub fn note_order(entries: &mut [FieldsEntry], object: &[u8]) {
    let has_several_items =
        |entry: &&mut FieldsEntry| ["\"k:", "\"v:"].iter().any(|tag| entry.json().matches(tag).nth(1).is_some());
    if let Some(ours) = entries.iter_mut().find(|entry| entry.is_ours()).filter(has_several_items) {
        ours.orders = orders_in(&Value::parse(object).unwrap_or_default(), &ours.tree());
    }
}

pub(super) fn orders_in(object: &Value, tree: &Value) -> Vec<ListOrder> {
    let mut orders = Vec::new();
    collect(object, tree, &mut Vec::new(), &mut orders);
    orders
}

fn collect<'a>(value: &Value, tree: &'a Value, path: &mut Vec<&'a str>, orders: &mut Vec<ListOrder>) {
    let children: Vec<(&str, &Value)> = match value {
        // An atomic value has no items of ours, and may be most of the object.
        _ if is_empty(tree) => return,
        Value::Array(items) => {
            let found = steps_for(items, tree).into_iter().zip(items);
            found.filter_map(|(step, item)| Some((step?, item))).collect()
        }
        Value::Object(fields) => {
            let steps = tree.as_object().into_iter().flatten().map(|(step, _)| step.as_str());
            // The order of finalizers means nothing.
            let steps = steps.filter(|step| *step != "f:finalizers");
            steps.filter_map(|step| Some((step, fields.get(step.strip_prefix("f:")?)?))).collect()
        }
        _ => return,
    };
    if value.is_array() && children.len() > 1 {
        let keys: String = children.iter().map(|(step, _)| *step).collect();
        orders.push(ListOrder {
            path: path.iter().map(|&step| step.into()).collect(),
            order: fingerprint(keys.as_bytes()),
        });
    }
    for (step, child) in children {
        path.push(step);
        collect(child, &tree[step], path, orders);
        path.pop();
    }
}
