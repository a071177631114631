//! Field sets, against a model in which they are sets of paths, and as any writer may leave them.

use std::collections::BTreeSet;

use federation_crds::marks::FIELD_MANAGER;
use proptest::{prelude::*, sample::Index};

use super::{
    by_hand::claim_hand_edits,
    entry::{FieldsEntry, owns},
    extras::Extras,
    field_set::*,
    handover::{without_our_updates, without_shared_fields},
    integrity::Integrity,
    retained::retaining,
    takeover::*,
    *,
};
use crate::{
    fuzz::inputs::*,
    json::{Value, json},
    source::ApplyOptions,
    testing::{manifest, target},
};

type Path = Vec<String>;

#[rustfmt::skip]
const STEPS: &[&str] = &[
    ".", "f:spec", "f:metadata", "f:labels", "f:annotations", "f:finalizers", "f:ports", "f:name", "f:clusterIP", "f:",
    r#"k:{"name":"a"}"#, r#"k:{"name":80}"#, "k:{}", "k:[]", "k:{", "k:", "v:80", "v:", "i:0", "é", "",
];
const FIELDS: &[&str] = &["ports", "name", "clusterIP", ""];

fn value_with(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    json_with(keys).prop_map(|value| Value::of(&value).unwrap())
}

fn paths() -> impl Strategy<Value = Path> {
    prop::collection::vec(one_of(&["f:a", "f:b", r#"k:{"name":"a"}"#]), 1..4)
}

fn tree_of(paths: &BTreeSet<Path>) -> Value {
    let mut tree = json!({});
    paths.iter().for_each(|path| unite(&mut tree, only(path)));
    tree
}

fn members(tree: &Value) -> BTreeSet<Path> {
    let steps = tree.as_object().into_iter().flatten().filter(|(step, _)| *step != ".");
    let beneath = steps.flat_map(|(step, below)| {
        let itself = (is_empty(below) || below.get(".").is_some()).then(Vec::new);
        itself.into_iter().chain(members(below)).map(move |rest| [vec![step.clone()], rest].concat())
    });
    beneath.collect()
}

/// Maps, atomic lists and lists keyed by name.
fn specs() -> impl Strategy<Value = Value> {
    prop::sample::select(vec![json!(1), json!({}), json!([1, 2])]).prop_recursive(3, 16, 3, |inner| {
        let keyed = |(name, rest)| json!({"name": name, "rest": rest});
        let entries = || prop::collection::btree_map(one_of(&["a", "b/~", "\"é", ".", ""]), inner.clone(), 1..4);
        prop_oneof![
            entries().prop_map(Value::from_iter),
            entries().prop_map(move |items| items.into_iter().map(keyed).collect::<Value>()),
        ]
    })
}

/// What a server records of an apply of `value`.
fn recorded(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields.iter().map(|(name, value)| (format!("f:{name}"), recorded(value))).collect(),
        Value::Array(items) if items[0].is_object() => {
            items.iter().map(|item| (format!("k:{}", json!({"name": item["name"]})), recorded(item))).collect()
        }
        _ => json!({}),
    }
}

fn entry(manager: &str, operation: &str, tree: &Value) -> FieldsEntry {
    let time = format!("2026-01-01T00:00:{:02}Z", manager.len());
    let entry = json!({"manager": manager, "operation": operation, "time": time, "fieldsV1": tree});
    serde_json::from_str(&entry.to_string()).unwrap()
}

fn any_entries() -> impl Strategy<Value = Vec<FieldsEntry>> {
    let tree = prop_oneof![
        value_with(STEPS),
        (value_with(STEPS), value_with(STEPS))
            .prop_map(|(spec, metadata)| json!({"f:spec": spec, "f:metadata": metadata})),
        value_with(STEPS).prop_map(|ports| json!({"f:spec": {"f:ports": ports}})),
    ];
    let one = (one_of(&[FIELD_MANAGER, "kubectl-edit", "hyperfed", "helm"]), one_of(&["Apply", "Update"]), tree);
    prop::collection::vec(one.prop_map(|(manager, operation, tree)| entry(&manager, &operation, &tree)), 0..4)
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn uniting_and_removing_are_those_of_sets(
        one in prop::collection::btree_set(paths(), 0..6), other in prop::collection::btree_set(paths(), 0..6), gone in paths(),
    ) {
        let (mut tree, both) = (tree_of(&one), &one | &other);
        unite(&mut tree, tree_of(&other));
        prop_assert_eq!(&members(&tree), &both);
        prop_assert_eq!(&tree, &tree_of(&both));

        remove(&mut tree, &gone);
        let left = members(&tree);
        prop_assert!(left.is_subset(&both));
        for path in both.iter().filter(|path| !gone.starts_with(path) || **path == gone) {
            prop_assert_eq!(left.contains(path), !path.starts_with(&gone), "{:?}", path);
        }
    }

    #[test]
    fn the_loss_of_any_one_field_is_drift(spec in specs(), chosen: Index) {
        let manifest = manifest("", "Box", json!({"spec": spec}));
        let is_intact = |tree: &Value| {
            let mut integrity = Integrity::observed(vec![entry(FIELD_MANAGER, "Apply", tree)], None);
            integrity.check(&target("", "Box"), &manifest, ApplyOptions::default());
            matches!(integrity, Integrity::Intact { .. })
        };
        let mut tree = recorded(&manifest.to_value());
        prop_assert!(is_intact(&tree));
        let fields: Vec<_> = members(&tree).into_iter().filter(|path| path[0] == "f:spec").collect();
        remove(&mut tree, chosen.get::<Path>(&fields));
        prop_assert!(!is_intact(&tree));
    }

    #[test]
    fn nonsense_is_never_intact_and_no_rewrite_of_it_touches_a_bystander(
        mut entries in any_entries(), spec in value_with(FIELDS), live in value_with(FIELDS), undo_hand_edits: bool,
    ) {
        let ports = |spec| json!({"spec": {"clusterIP": "10.0.0.1", "ports": [{"name": "a", "rest": spec}, spec]}});
        let (manifest, live) = (manifest("", "Service", ports(&spec)), ports(&live));
        let mut integrity = Integrity::observed(entries.clone(), None);
        integrity.check(&target("", "Service"), &manifest, ApplyOptions { undo_hand_edits, ..ApplyOptions::default() });
        integrity.compare(&manifest, &live);
        // Only an entry that owns our label and annotations whole could cover them.
        let owns_marks = owns(&entries, "/metadata");
        prop_assert!(owns_marks || matches!(integrity, Integrity::Drifted { .. }), "{integrity:?}");

        let mut bystander = entry("kubectl-status", "Update", &recorded(&manifest.to_value()["metadata"]));
        bystander.subresource = Some("status".into());
        entries.push(bystander.clone());
        let size = |entries: &[FieldsEntry]| json!(entries).to_string().len();
        let repeated = ["f:spec", "f:ports", r#"k:{"name":"a"}"#].map(String::from);
        for rewritten in [
            claim_hand_edits(&manifest, &entries),
            {
                let mut extras = Extras::of(&target("", "Service"), &retaining(&manifest, &live, &entries), &live, &entries);
                extras.find_stale(&extras.with_kept_fields(extras.completed_earlier_object(&manifest)));
                extras.keep_undecided();
                extras.claims(&manifest, &entries)
            },
            without_shared_fields(&entries),
            repeats::set_apart(&entries, &manifest, &[&repeated]),
            without_our_updates(&entries),
            Some(take_over(&entries, &manifest, &live, std::slice::from_ref(&live))).filter(|_| kubefed_owns_fields(&entries, &manifest)),
        ].into_iter().flatten() {
            prop_assert!(rewritten.iter().any(|entry| json!(entry) == json!(bystander)));
            prop_assert!(size(&rewritten) <= 2 * size(&entries) + 300);
        }
    }
}
