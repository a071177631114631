//! Moves the fields of a copy from KubeFed's `managedFields` entry to ours.
//!
//! KubeFed wrote with plain updates, so its entry also owns all that the server defaulted. While it stands, no field
//! that we stop sending can go. One write ends it, before our first apply, so a crash in between loses nothing:
//!
//! | KubeFed's field | Becomes |
//! |---|---|
//! | We send it | Ours |
//! | The template has dropped it since | Ours, so the apply removes it |
//! | The server fills it in | Nobody's, as on a copy that we created |
//! | An annotation or finalizer that we do not send | Left, since a member's controller may have the same manager name |

use federation_crds::marks::FIELD_MANAGER;

use super::{
    entry::{FieldsEntry, with_ours},
    field_set::is_empty,
    items::item_at,
};
use crate::{
    json::{Map, Value},
    render::Manifest,
};

/// KubeFed's field managers. A Go program's field manager is its file name, and KubeFed's one binary runs under both.
const KUBEFED_MANAGERS: [&str; 2] = ["controller-manager", "hyperfed"];
const NEVER_ERASED_BY_KUBEFED: [&str; 2] = ["f:annotations", "f:finalizers"];

/// Whether there is anything to take over.
pub fn kubefed_owns_fields(entries: &[FieldsEntry], manifest: &Manifest) -> bool {
    entries.iter().filter(|entry| is_kubefeds(entry)).any(|entry| {
        let mut tree = entry.tree();
        split_off_marks(&mut tree, &manifest.to_value());
        !is_empty(&tree)
    })
}

/// The entries after the takeover.
///
/// `dry_runs` has what the member would store for `manifest`, in a plain update and in a new object. A field that we do
/// not send is a default if all of them have its value. For a kind without defaults, [`Value::Null`] stands for them.
/// If the member would refuse both, every such field stays as it is.
pub fn take_over(entries: &[FieldsEntry], manifest: &Manifest, live: &Value, dry_runs: &[Value]) -> Vec<FieldsEntry> {
    let sent = manifest.to_value();
    let last_write = entries.iter().filter(|entry| is_kubefeds(entry)).map(|entry| &entry.time).max().unwrap_or(&None);
    // The maker of an object that KubeFed adopted still owns the fields that its updates happened not to change.
    let was_overwritten =
        |entry: &FieldsEntry| entry.is_plain_update() && entry.time.is_some() && entry.time < *last_write;
    let (old, mut entries): (Vec<_>, Vec<_>) =
        entries.iter().cloned().partition(|entry| is_kubefeds(entry) || was_overwritten(entry));
    for mut entry in old {
        let mut tree = entry.tree();
        let left = split_off_marks(&mut tree, &sent);
        let dry_runs: Vec<_> = dry_runs.iter().filter(|_| is_kubefeds(&entry)).map(Some).collect();
        let claimed = claim(&tree, Some(&sent), Some(live), &dry_runs);
        entries = with_ours(entries, manifest, claimed);
        if !is_empty(&left) {
            entry.set_tree(&Value::from_iter([("f:metadata", left)]));
            entries.push(entry);
        }
    }
    entries
}

pub(super) fn is_kubefeds(entry: &FieldsEntry) -> bool {
    KUBEFED_MANAGERS.contains(&entry.manager.as_str()) && entry.is_plain_update()
}

/// Takes the annotations and finalizers that we do not send out of `tree`, and returns them.
fn split_off_marks(tree: &mut Value, sent: &Value) -> Value {
    let mut left = Value::empty_map();
    for field in NEVER_ERASED_BY_KUBEFED {
        let Some(metadata) = tree.get_mut("f:metadata").and_then(Value::as_object_mut) else { break };
        let Some(marks) = metadata.remove(field) else { continue };
        let sent = &sent["metadata"][&field[2..]];
        let steps = marks.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
        let (ours, theirs): (Map, Map) = steps
            .map(|(step, leaf)| (step.clone(), leaf.clone()))
            .partition(|(step, _)| child(sent, &marks, step).is_some());
        if !ours.is_empty() {
            metadata.insert(field.into(), ours.into());
        }
        if !theirs.is_empty() {
            left[field] = theirs.into();
        }
    }
    if let Value::Object(root) = tree {
        root.retain(|step, below| step != "f:metadata" || !is_empty(below));
    }
    left
}

/// The part of `tree` that we send, or that a dry run's result lacks or has another value for.
fn claim(tree: &Value, sent: Option<&Value>, live: Option<&Value>, dry_runs: &[Option<&Value>]) -> Value {
    let mut claimed = Map::new();
    for (step, below) in tree.as_object().into_iter().flatten().filter(|(step, _)| *step != ".") {
        let sent = sent.and_then(|sent| child(sent, tree, step));
        let kept: Vec<_> = dry_runs.iter().map(|dry_runs| child((*dry_runs)?, tree, step)).collect();
        let live = live.and_then(|live| child(live, tree, step));
        let was_dropped =
            sent.is_none() && kept.iter().any(|kept| kept.is_none() || (is_empty(below) && *kept != live));
        let ours = if was_dropped { below.clone() } else { claim(below, sent, live, &kept) };
        if sent.is_some() || was_dropped || !is_empty(&ours) {
            claimed.insert(step.clone(), ours);
        }
    }
    if tree.get(".").is_some() && !claimed.is_empty() {
        claimed.insert(".".into(), Value::empty_map());
    }
    claimed.into()
}

/// What one step of `tree` stands for in `value`.
fn child<'a>(value: &'a Value, tree: &Value, step: &str) -> Option<&'a Value> {
    match (value, step.strip_prefix("f:")) {
        (Value::Array(_), None) => item_at(value, tree, step),
        (_, name) => value.get(name?),
    }
}

/// Whether we or KubeFed have written the object, whatever has become of its label since.
pub fn was_federated(entries: &[FieldsEntry]) -> bool {
    entries.iter().any(|entry| entry.manager == FIELD_MANAGER || is_kubefeds(entry))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        copy::ownership::entry::{our_tree, owns},
        json::json,
        testing::manifest,
    };

    fn entry(manager: &str, tree: Value) -> FieldsEntry {
        let text = json!({"manager": manager, "operation": "Update", "apiVersion": "v1", "fieldsV1": tree}).to_string();
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn sent_and_dropped_fields_become_ours_defaults_nobodys_and_marks_stay() {
        let port = r#"k:{"port":80,"protocol":"TCP"}"#;
        let labels = json!({"f:kubefed.io/managed": {}});
        let kubefed = entry(
            "hyperfed",
            json!({
                "f:metadata": {"f:labels": labels, "f:annotations": {".": {}, "f:sent": {}, "f:theirs": {}}},
                "f:spec": {"f:type": {}, "f:externalIPs": {}, "f:ports": {port: {".": {}, "f:port": {}, "f:protocol": {}}}},
            }),
        );
        let entries = [kubefed, entry("cloud", json!({"f:spec": {"f:loadBalancerClass": {}}}))];
        let template = json!({"metadata": {"annotations": {"sent": "1"}}, "spec": {"ports": [{"port": 80}]}});
        let manifest = manifest("", "Service", template);
        let mut dry_runs = manifest.to_value();
        dry_runs["spec"] = json!({"type": "ClusterIP", "ports": [{"port": 80, "protocol": "TCP"}]});
        assert!(kubefed_owns_fields(&entries, &manifest));

        let mut live = dry_runs.clone();
        let after = take_over(&entries, &manifest, &live, std::slice::from_ref(&dry_runs));
        let mut ours = json!({
            "f:metadata": {"f:labels": labels, "f:annotations": {"f:sent": {}}},
            "f:spec": {"f:externalIPs": {}, "f:ports": {port: {".": {}, "f:port": {}}}},
        });
        assert_eq!(our_tree(&after), ours);
        assert_eq!(after[0].tree(), entries[1].tree());
        assert_eq!(after[2].tree(), json!({"f:metadata": {"f:annotations": {"f:theirs": {}}}}));
        assert!(!kubefed_owns_fields(&after, &manifest));

        live["spec"]["type"] = "LoadBalancer".into();
        assert!(owns(&take_over(&entries, &manifest, &live, std::slice::from_ref(&dry_runs)), "/spec/type"));

        ours["f:spec"].as_object_mut().unwrap().remove("f:externalIPs");
        assert_eq!(our_tree(&take_over(&entries, &manifest, &live, &[])), ours);
    }

    #[test]
    fn what_kubefed_overwrote_on_adoption_is_taken_too_but_not_what_came_later() {
        let at = |second: u8, manager, field: &str| FieldsEntry {
            time: Some(format!("2026-01-01T00:00:0{second}Z")),
            ..entry(manager, json!({"f:data": {field: {}}}))
        };
        let entries =
            [at(1, "kubectl-create", "f:a"), at(2, "controller-manager", "f:b"), at(3, "kubectl-edit", "f:c")];
        let after = take_over(
            &entries,
            &manifest("", "ConfigMap", json!({"data": {"a": "", "b": "", "c": ""}})),
            &Value::Null,
            &[],
        );
        assert_eq!(our_tree(&after), json!({"f:data": {"f:a": {}, "f:b": {}}}));
        assert_eq!((after.len(), after[0].tree()), (2, entries[2].tree()));
    }
}
