//! Fields that we set at creation, and that are the member's from then on.

use federation_crds::marks::MANAGED_LABEL;

use super::{
    entry::{FieldsEntry, our_tree},
    field_set::{descend, is_empty, is_leaf},
    items::{counterparts, item_steps, steps_for},
};
use crate::{
    json::{FieldPaths, Map, Value},
    render::{Manifest, TOOL_ANNOTATIONS},
};

/// The manifest for an apply to this copy, which leaves each retained field as it is.
///
/// Leaving a field out would remove it if we own it, or if it is part of an atomic value, so it is then sent with the
/// copy's value. Any other is left out, since sending it would claim it.
pub fn retaining(manifest: &Manifest, live: &Value, entries: &[FieldsEntry]) -> Manifest {
    let (ours, trees) = (our_tree(entries), Vec::from_iter(entries.iter().map(FieldsEntry::tree)));
    rewrite(manifest, Place { live, ours: &ours, trees: trees.iter().collect(), is_atomic: false })
}

/// The manifest for a plain update of this copy, to which the whole object is one value.
pub fn with_retained_values(manifest: &Manifest, live: &Value) -> Manifest {
    rewrite(manifest, Place { live, ours: &Value::Null, trees: Vec::new(), is_atomic: true })
}

fn rewrite(manifest: &Manifest, root: Place<'_>) -> Manifest {
    let mut sent = manifest.to_value();
    retain(&mut sent, &root, &manifest.retained_paths());
    // A path may name all labels or annotations, and our marks are never the member's.
    let mut labels = sent["metadata"]["labels"].as_object().cloned().unwrap_or_default();
    labels.insert(MANAGED_LABEL.into(), "true".into());
    sent["metadata"]["labels"] = labels.into();
    if let Some(Value::Object(annotations)) = sent["metadata"].get_mut("annotations") {
        annotations.retain(|name, _| !TOOL_ANNOTATIONS.contains(&name.as_str()));
    }
    manifest.with_content(sent)
}

/// One place in the copy and in its field sets. `live` and `ours` are null where they have nothing there.
struct Place<'a> {
    live: &'a Value,
    ours: &'a Value,
    trees: Vec<&'a Value>,
    /// The place is inside a value that an apply replaces whole.
    is_atomic: bool,
}

impl<'a> Place<'a> {
    fn has_atomic_children(&self) -> bool {
        self.is_atomic || self.trees.iter().any(|tree| is_leaf(tree))
    }

    fn child(&self, step: &str, live: &'a Value) -> Self {
        let (trees, is_atomic) = (descend(&self.trees, step), self.has_atomic_children());
        Self { live, ours: &self.ours[step], trees, is_atomic }
    }

    /// What is sent of a retained field.
    fn kept_value(&self) -> Option<Value> {
        (!self.live.is_null() && (self.is_atomic || !self.ours.is_null())).then(|| self.live.clone())
    }
}

fn retain(sent: &mut Value, place: &Place<'_>, paths: &FieldPaths<'_>) {
    match sent {
        Value::Object(fields) => retain_fields(fields, place, paths),
        Value::Array(items) => retain_items(items, place, paths),
        _ => {}
    }
}

fn retain_fields(fields: &mut Map, place: &Place<'_>, paths: &FieldPaths<'_>) {
    let unsent = place.live.as_object().into_iter().flat_map(Map::keys).filter(|name| !fields.contains_key(name));
    for name in Vec::from_iter(unsent.chain(fields.keys()).cloned()) {
        let paths = paths.field(&name);
        if paths.is_empty() {
            continue;
        }
        let place = place.child(&format!("f:{name}"), &place.live[&name]);
        let value = match fields.remove(&name) {
            _ if paths.is_reached() => place.kept_value(),
            Some(mut value) => {
                retain(&mut value, &place, &paths);
                Some(value)
            }
            // The manifest lacks a parent of the retained field.
            None => {
                let mut parent = if place.live.is_array() { Value::from(Vec::new()) } else { Map::new().into() };
                let empty = parent.clone();
                retain(&mut parent, &place, &paths);
                (parent != empty).then_some(parent)
            }
        };
        fields.extend(value.map(|value| (name, value)));
    }
}

fn retain_items(items: &mut Vec<Value>, place: &Place<'_>, paths: &FieldPaths<'_>) {
    let live = place.live.as_array().map_or(&[][..], Vec::as_slice);
    let steps = item_steps(live, &place.trees);
    let counterparts = counterparts(items, live, steps.as_deref());
    let place_of = |index: usize| place.child(steps.as_ref().map_or("", |steps| &steps[index]), &live[index]);
    let mut kept = Vec::new();
    for (index, counterpart) in counterparts.iter().enumerate() {
        let (paths, mut item) = (paths.item(items, index), items[index].clone());
        match counterpart.map(place_of) {
            place if paths.is_reached() => kept.extend(place.and_then(|place| place.kept_value())),
            // An item that the copy lacks is created now, with all its fields.
            None => kept.push(item),
            Some(place) => {
                retain(&mut item, &place, &paths);
                kept.push(item);
            }
        }
    }
    let unsent = (0..live.len()).filter(|index| !counterparts.contains(&Some(*index)));
    let retained = unsent.filter(|index| paths.unsent_item(&live[*index]).is_reached());
    kept.extend(retained.filter_map(|index| place_of(index).kept_value()));
    *items = kept;
}

/// Takes the fields that `paths` name out of a field set, and returns them. `sent` is the manifest at the same place.
pub(super) fn split_off(tree: &mut Value, sent: &Value, paths: &FieldPaths<'_>) -> Value {
    let items = sent.as_array().map_or(&[][..], Vec::as_slice);
    let sent_steps: Vec<_> = steps_for(items, tree).into_iter().map(|step| step.map(str::to_owned)).collect();
    let mut taken = Map::new();
    let Value::Object(steps) = tree else { return taken.into() };
    steps.retain(|step, below| {
        let (sent, paths) = match (step.split_once(':'), sent_steps.iter().position(|it| it.as_ref() == Some(step))) {
            (_, Some(index)) => (&items[index], paths.item(items, index)),
            (Some(("f", name)), _) => (&sent[name], paths.field(name)),
            (Some((_, key)), _) => (&Value::Null, paths.unsent_item(&serde_json::from_str(key).unwrap_or_default())),
            (None, _) => return true,
        };
        if paths.is_reached() {
            taken.insert(step.clone(), below.take());
            return false;
        }
        let part = if paths.is_empty() { Value::Null } else { split_off(below, sent, &paths) };
        if is_empty(&part) {
            return true;
        }
        taken.insert(step.clone(), part);
        // Left empty, it would read as owning the whole value.
        below.as_object().is_some_and(|steps| steps.keys().any(|step| step != "."))
    });
    taken.into()
}

pub(super) fn unretained_tree(entry: &FieldsEntry, manifest: &Manifest) -> Value {
    let mut tree = entry.tree();
    split_off(&mut tree, &manifest.to_value(), &manifest.retained_paths());
    tree
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{copy::ownership::tests::entry, json::json, testing::ignoring};

    #[test]
    fn a_retained_field_is_sent_only_where_leaving_it_out_would_remove_it() {
        let (a, b) = (r#"k:{"name":"a"}"#, r#"k:{"name":"b"}"#);
        let hook = |name: &str, ca: &str| json!({"name": name, "ca": ca});
        let sent =
            json!({"count": 1, "selector": {"app": "x"}, "hooks": [hook("a", ""), hook("b", ""), hook("c", "")]});
        let live = json!({"spec": {
            "count": 5, "selector": {"app": "x", "slot": "blue"}, "hooks": [hook("b", "B"), hook("a", "A")], "pull": ["p"],
        }});
        let ours = json!({"f:spec": {"f:hooks": {a: {"f:name": {}, "f:ca": {}}, b: {"f:name": {}}}, "f:pull": {}}});
        let theirs = json!({"f:spec": {"f:count": {}, "f:selector": {}, "f:hooks": {b: {"f:ca": {}}}}});
        let entries = [entry("federation", "Apply", ours), entry("injector", "Update", theirs)];
        for (path, field, expected) in [
            ("/spec/count", "count", Value::Null),
            ("/spec/selector", "selector", Value::Null),
            ("/spec/selector/slot", "selector", json!({"app": "x", "slot": "blue"})),
            ("/spec/pull", "pull", json!(["p"])),
            ("/spec/hooks/*/ca", "hooks", json!([hook("a", "A"), {"name": "b"}, hook("c", "")])),
            ("/spec/hooks/0/ca", "hooks", json!([hook("a", "A"), hook("b", ""), hook("c", "")])),
            ("/spec/hooks/[name=c]", "hooks", json!([hook("a", ""), hook("b", "")])),
            ("/spec/absent/field", "absent", Value::Null),
        ] {
            let manifest = ignoring(path, json!({"spec": sent}));
            assert_eq!(retaining(&manifest, &live, &entries).to_value()["spec"][field], expected, "{path}");
        }
    }

    #[test]
    fn our_marks_are_never_the_members() {
        let manifest = ignoring("/metadata/labels,/metadata/annotations", json!({}));
        let live = json!({"metadata": {"labels": {"a": "1"}, "annotations": {"kubefed.io/source": "old", "b": "2"}}});
        let metadata = &with_retained_values(&manifest, &live).to_value()["metadata"];
        assert_eq!(metadata["labels"], json!({"a": "1", MANAGED_LABEL: "true"}));
        assert_eq!(metadata["annotations"], json!({"b": "2", "kubefed.io/digest": manifest.digest().to_string()}));
    }
}
