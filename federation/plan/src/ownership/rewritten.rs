//! Tells an edit of the template from what the member has made of a field, when the member refuses an apply as immutable.
//!
//! A field that admission rewrote at creation is still in our `managedFields` entry. One that somebody changed later is in
//! that writer's entry.

use federation_crds::marks::MANAGED_LABEL;
use serde_json::{Map, Value};

use super::{
    FieldsEntry,
    coverage::is_leaf,
    items::{item_at, steps_for},
    our_tree,
};
use crate::{Digest, Manifest, render::TOOL_ANNOTATIONS};

/// Whether the copy, which has this digest, was written from a manifest that differs from `manifest` in nothing but
/// labels and annotations. False if that cannot be proved.
pub fn has_same_content(manifest: &Manifest, digest: Digest, live: &Value, entries: &[FieldsEntry]) -> bool {
    let tree = our_tree(entries);
    let sent = |field: &str| -> Map<String, Value> {
        // Between a claim and its apply, our label has no owner.
        let is_ours = |key: &str| {
            key == MANAGED_LABEL || tree["f:metadata"][format!("f:{field}")].get(format!("f:{key}")).is_some()
        };
        let is_mark = |key: &str| TOOL_ANNOTATIONS.contains(&key);
        let all = live["metadata"][field].as_object().into_iter().flatten();
        all.filter(|(key, _)| is_ours(key) && !is_mark(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    digest == manifest.digest() || digest == manifest.digest_with(sent("labels"), sent("annotations"))
}

/// The manifest with the copy's value in each field of ours that is the same in `created`, which is what the member makes
/// of this manifest at creation.
pub fn keep_rewritten(manifest: &Manifest, live: &Value, created: &Value, entries: &[FieldsEntry]) -> Manifest {
    let mut sent = manifest.to_value();
    keep_content(&mut sent, Place { live, created, owned: &our_tree(entries), excepted: &Value::Null });
    manifest.with_content(sent)
}

/// The manifest with the copy's value in each field that another writer has taken from us.
pub fn keep_taken(manifest: &Manifest, live: &Value, entries: &[FieldsEntry]) -> Manifest {
    let (mut sent, ours) = (manifest.to_value(), our_tree(entries));
    // Without an entry of ours, as after a restore by a backup tool, no field has been taken from it.
    let Some(our_entry) = entries.iter().find(|entry| entry.is_ours()) else { return manifest.with_content(sent) };
    // An apply takes every field that it sends, so an earlier writer has only fields that we have never sent.
    for rival in entries.iter().filter(|entry| entry.is_rival() && entry.time >= our_entry.time) {
        keep_content(&mut sent, Place { live, created: live, owned: &rival.tree(), excepted: &ours });
    }
    manifest.with_content(sent)
}

/// One place in two objects and two field sets. Each is null where it has nothing there.
#[derive(Clone, Copy)]
struct Place<'a> {
    live: &'a Value,
    created: &'a Value,
    /// The fields that may keep their value.
    owned: &'a Value,
    /// The fields that may not, although they are in `owned`.
    excepted: &'a Value,
}

impl<'a> Place<'a> {
    fn field(self, name: &str) -> Self {
        let step = format!("f:{name}");
        Self {
            live: &self.live[name],
            created: &self.created[name],
            owned: &self.owned[&step],
            excepted: &self.excepted[&step],
        }
    }

    fn item(self, step: &str) -> Self {
        let find = |list: &'a Value| item_at(list, self.owned, step).unwrap_or(&Value::Null);
        Self {
            live: find(self.live),
            created: find(self.created),
            owned: &self.owned[step],
            excepted: &self.excepted[step],
        }
    }
}

fn keep_content(sent: &mut Value, root: Place<'_>) {
    let metadata = sent["metadata"].take();
    keep(sent, root);
    sent["metadata"] = metadata;
}

fn keep(sent: &mut Value, place: Place<'_>) {
    match sent {
        _ if is_leaf(place.owned) && place.excepted.is_null() && place.live == place.created => {
            sent.clone_from(place.live)
        }
        Value::Object(fields) => fields.retain(|name, value| {
            let was_null = value.is_null();
            keep(value, place.field(name));
            // The member has dropped the field.
            was_null || !value.is_null()
        }),
        Value::Array(items) => {
            for (step, item) in steps_for(items, place.owned).into_iter().zip(items) {
                if let Some(place) = step.map(|step| place.item(step)).filter(|place| !place.live.is_null()) {
                    keep(item, place);
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::manifest;

    fn entry(manager: &str, tree: Value) -> FieldsEntry {
        serde_json::from_str(&json!({"manager": manager, "operation": "Apply", "fieldsV1": tree}).to_string()).unwrap()
    }

    #[test]
    fn a_field_keeps_its_value_only_if_a_new_copy_would_get_that_value() {
        let container = json!({r#"k:{"name":"main"}"#: {".": {}, "f:name": {}, "f:image": {}}});
        let owned = json!({"f:spec": {"f:class": {}, "f:size": {}, "f:dropped": {}, "f:containers": container}});
        let spec = |class: &str, size: u8, image: &str| json!({"class": class, "size": size, "containers": [{"name": "main", "image": image}]});
        let mut template = json!({"spec": spec("fast", 2, "shop")});
        (template["spec"]["dropped"], template["spec"]["added"]) = (1.into(), 1.into());
        let live = json!({"spec": spec("local", 1, "mirror/shop")});
        let created = json!({"spec": spec("local", 2, "mirror/shop")});
        let kept = keep_rewritten(&manifest("", "Pod", template), &live, &created, &[entry("federation", owned)]);
        let mut expected = spec("local", 2, "mirror/shop");
        expected["added"] = 1.into();
        assert_eq!(kept.to_value()["spec"], expected);
    }

    #[test]
    fn a_field_that_we_share_has_not_been_taken() {
        let manifest = manifest("", "Pod", json!({"spec": {"shared": 2, "taken": 2}}));
        let live = json!({"spec": {"shared": 1, "taken": 1}});
        let theirs = entry("queue", json!({"f:spec": {"f:shared": {}, "f:taken": {}}}));
        let entries = [theirs, entry("federation", json!({"f:spec": {"f:shared": {}}}))];
        assert_eq!(keep_taken(&manifest, &live, &entries).to_value()["spec"], json!({"shared": 2, "taken": 1}));
        assert_eq!(keep_taken(&manifest, &live, &entries[..1]), *manifest);
    }

    #[test]
    fn the_digest_proves_that_only_labels_and_annotations_were_edited() {
        let with = |team: &str, class: &str| {
            let template = json!({"metadata": {"labels": {"team": team}}, "spec": {"class": class, "volumeName": "v"}});
            manifest("", "PersistentVolumeClaim", template)
        };
        let old = with("shop", "fast");
        let mut live = old.to_value();
        (live["spec"]["class"], live["metadata"]["labels"]["local"]) = ("rewritten".into(), "x".into());
        let labels = json!({"f:team": {}, "f:kubefed.io/managed": {}});
        let owned = json!({"f:metadata": {"f:labels": labels, "f:annotations": {"f:kubefed.io/digest": {}}}});
        let entries = [entry("federation", owned)];
        for (team, class, expected) in [("shop", "fast", true), ("bank", "fast", true), ("shop", "slow", false)] {
            assert_eq!(has_same_content(&with(team, class), old.digest(), &live, &entries), expected, "{team} {class}");
        }
    }
}
