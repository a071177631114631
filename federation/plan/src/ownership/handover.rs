//! Rewrites of `managedFields` that let the next apply do what it otherwise could not.

use serde_json::{Value, json, value::to_raw_value};

use super::{
    FieldsEntry,
    coverage::steps_for,
    field_set::{only, unite},
};
use crate::Manifest;

/// Entries in which we own the list items that stand in the place of ours, or `None` if there are none.
///
/// When somebody changes an item's key, such as a Service's port number, an apply adds ours beside theirs, and the
/// server refuses the pair for having one name. Once we own theirs, the apply swaps the two in one step.
pub fn claim_displaced(manifest: &Manifest, live: &Value, entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let sent = manifest.to_value();
    let mut entries = entries.to_vec();
    let mut claimed = Vec::new();
    for entry in entries.iter_mut().filter(|entry| entry.is_rival()) {
        let mut tree = entry.tree();
        take_displaced(&sent, live, &mut tree, &mut Vec::new(), &mut claimed);
        entry.fields = to_raw_value(&tree).ok();
    }
    let mut fields = json!({});
    for path in &claimed {
        unite(&mut fields, only(path));
    }
    (!claimed.is_empty()).then(|| super::with_ours(entries, manifest, fields))
}

fn take_displaced(sent: &Value, live: &Value, tree: &mut Value, path: &mut Vec<String>, taken: &mut Vec<Vec<String>>) {
    let mut children: Vec<(String, &Value, &Value)> = Vec::new();
    match (sent, live) {
        (Value::Object(fields), _) => {
            children.extend(fields.iter().map(|(name, sent)| (format!("f:{name}"), sent, &live[name])));
        }
        (Value::Array(sent), Value::Array(live)) => {
            let theirs = tree.clone();
            let sent_steps = steps_for(sent, &theirs);
            for (step, item) in steps_for(live, &theirs).into_iter().zip(live) {
                let Some(step) = step.filter(|step| step.starts_with("k:")) else { continue };
                if let Some(same) = sent_steps.iter().position(|sent_step| *sent_step == Some(step)) {
                    children.push((step.into(), &sent[same], item));
                } else if sent
                    .iter()
                    .any(|ours| ours["name"] == item["name"] && !live.iter().any(|other| super::contains(other, ours)))
                {
                    tree.as_object_mut().and_then(|steps| steps.remove(step));
                    taken.push([path.as_slice(), &[step.into()]].concat());
                }
            }
        }
        _ => {}
    }
    for (step, sent, live) in children {
        let Some(child) = tree.get_mut(&step).filter(|child| **child != json!({})) else { continue };
        path.push(step.clone());
        take_displaced(sent, live, child, path, taken);
        path.pop();
        // Left empty, it would read as owning the whole list.
        if *child == json!({}) {
            tree.as_object_mut().and_then(|steps| steps.remove(&step));
        }
    }
}

/// The entries without the one that a plain create of ours left, or `None` if there is none.
///
/// Its fields would otherwise stay when a later apply drops them.
pub fn without_our_updates(entries: &[FieldsEntry]) -> Option<Vec<FieldsEntry>> {
    let others = || entries.iter().filter(|entry| !entry.is_our_update()).cloned().collect();
    entries.iter().any(FieldsEntry::is_our_update).then(others)
}
