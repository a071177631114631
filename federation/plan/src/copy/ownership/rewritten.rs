//! Tells an edit of the template from what the member has made of a field, when the member refuses an apply as
//! immutable.
//!
//! A field that admission rewrote at creation is still in our `managedFields` entry. One that somebody changed later is
//! in that writer's entry.

use federation_crds::marks::MANAGED_LABEL;

use super::{
    entry::{FieldsEntry, our_tree},
    field_set::is_leaf,
    items::{item_at, steps_for},
};
use crate::{
    common::Digest,
    json::{Map, Value},
    render::{Manifest, TOOL_ANNOTATIONS},
};

/// Bounds the search for the fields that an edit has changed, which tries every subset of those that differ.
const MOST_DIFFERENCES: u32 = 6;

/// Whether the copy, which has this digest, was written from a manifest that differs from `manifest` in nothing but
/// labels and annotations. False if that cannot be proved.
pub fn has_same_content(manifest: &Manifest, digest: Digest, live: &Value, entries: &[FieldsEntry]) -> bool {
    let tree = our_tree(entries);
    let sent = |field: &str| -> Map {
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

/// What the member would make of `manifest` at creation, for when it refuses the dry run, as a full quota does.
///
/// A field of ours differs from the manifest because of an edit, or because the member has rewritten it. The copy's
/// digest tells which, once a guess at the earlier manifest matches it. `None` if no guess does.
pub fn infer_created(manifest: &Manifest, digest: Digest, live: &Value, entries: &[FieldsEntry]) -> Option<Value> {
    let (sent, mut owned) = (manifest.to_value(), our_tree(entries));
    owned.as_object_mut()?.remove("f:metadata");
    // The object with our fields alone. A set bit takes one differing field from the manifest, and not from the copy.
    let guess = |from_manifest: u32| {
        let mut choices = Choices { from_manifest, made: 0 };
        let mut object = project(live, &sent, &owned, &mut choices);
        for field in ["apiVersion", "kind", "metadata"] {
            object[field] = sent[field].clone();
        }
        (object, choices.made)
    };
    let (_, differences) = guess(0);
    if differences > MOST_DIFFERENCES || !live.is_object() {
        return None;
    }
    let was_sent = |bits: &u32| has_same_content(&manifest.with_content(guess(*bits).0), digest, live, entries);
    (0..1 << differences).find(was_sent).map(|rewritten| guess(!rewritten).0)
}

struct Choices {
    from_manifest: u32,
    /// How many differing fields have been met.
    made: u32,
}

/// The fields of `live` that are in `owned`, with the values that `choices` takes from `sent`.
fn project(live: &Value, sent: &Value, owned: &Value, choices: &mut Choices) -> Value {
    match live {
        _ if is_leaf(owned) && (sent.is_null() || sent == live) => live.clone(),
        _ if is_leaf(owned) => {
            let is_from_manifest = choices.from_manifest.checked_shr(choices.made).is_some_and(|bits| bits & 1 == 1);
            choices.made += 1;
            if is_from_manifest { sent.clone() } else { live.clone() }
        }
        Value::Object(fields) => {
            let field = |(name, value): (&String, &Value)| {
                Some((name.clone(), project(value, &sent[name], owned.get(format!("f:{name}"))?, choices)))
            };
            fields.iter().filter_map(field).collect()
        }
        Value::Array(items) => {
            let item = |(step, item): (Option<&str>, &Value)| {
                Some(project(item, item_at(sent, owned, step?).unwrap_or(&Value::Null), &owned[step?], choices))
            };
            steps_for(items, owned).into_iter().zip(items).filter_map(item).collect()
        }
        _ => live.clone(),
    }
}

/// The manifest with the copy's value in each field of ours that is the same in `created`, which is what the member
/// makes of this manifest at creation.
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
    for other_writer in entries.iter().filter(|entry| entry.is_other_writer() && entry.time >= our_entry.time) {
        keep_content(&mut sent, Place { live, created: live, owned: &other_writer.tree(), excepted: &ours });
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
            for (step, item) in steps_for(items, place.owned).into_iter().zip(items.iter_mut()) {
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
    use super::*;
    use crate::{json::json, testing::manifest};

    fn entry(manager: &str, tree: Value) -> FieldsEntry {
        serde_json::from_str(&json!({"manager": manager, "operation": "Apply", "fieldsV1": tree}).to_string()).unwrap()
    }

    #[test]
    fn the_digest_tells_an_edited_field_from_a_rewritten_one() {
        let claim = |class: &str, size: u8| json!({"spec": {"class": class, "size": size}});
        let entries = [entry("federation", json!({"f:spec": {"f:class": {}, "f:size": {}}}))];
        let earlier = manifest("", "Pod", claim("standard", 1));
        let mut live = earlier.to_value();
        live["spec"] = json!({"class": "local", "size": 1, "mode": "default"});
        for (edited, created) in [(claim("standard", 2), claim("local", 2)), (claim("fast", 1), Value::Null)] {
            let inferred = infer_created(&manifest("", "Pod", edited), earlier.digest(), &live, &entries);
            assert_eq!(inferred.unwrap_or_default()["spec"], created["spec"]);
        }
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
