//! The paths in a member's refusal of an apply, and the record of them on a copy.

use federation_crds::marks::FLAWS_ANNOTATION;
use proptest::{prelude::*, sample::Index};

use super::inputs::*;
use crate::{
    copy::{
        CopyMetadata, CopyRecord,
        flaws::{FlawRecord, Flaws},
        ownership::Integrity,
    },
    json::{Value, json},
    render::Manifest,
    source::ApplyOptions,
    testing::{manifest, target},
};

const KEYS: &[&str] = &["name", "a", "a.b", "b", "x/y~", "[0]", "é"];

fn value_with(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    json_with(keys).prop_map(|value| Value::of(&value).unwrap())
}

/// Each field, as a server names it and as a JSON Pointer.
fn fields(value: &Value, path: &str, pointer: &str, found: &mut Vec<(String, String)>) {
    for (name, value) in value.as_object().into_iter().flatten() {
        let place = (format!("{path}.{name}"), format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1")));
        fields(value, &place.0, &place.1, found);
        found.push(place);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        fields(item, &format!("{path}[{index}]"), &format!("{pointer}/{index}"), found);
    }
}

fn widget(spec: Value) -> std::sync::Arc<Manifest> {
    let env = json!([{"name": "A", "value": CANARY}, {"name": "B"}, {"name": "A"}]);
    manifest("example.com", "Widget", json!({"spec": {"free": spec, "env": env}}))
}

fn refusal(complaint: &str) -> String {
    format!("failed to create typed patch object (shop/web; example.com/v1, Kind=Widget): {complaint}")
}

fn complaints() -> impl Strategy<Value = String> {
    one_of(&[
        r#".spec.env: duplicate entries for key [name="A"]"#,
        r#".spec.env: duplicate entries for key [port=80,protocol="TCP"]"#,
        r#".spec.env[name="A"].value: field not declared in schema"#,
        ".spec.free.a.b: field not declared in schema",
        ".spec.free[0]: field not declared in schema",
        ".metadata.annotations: field not declared in schema",
        ".metadata: field not declared in schema",
    ])
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn any_field_that_a_server_names_is_found(spec in value_with(KEYS), chosen: Index) {
        let (manifest, mut places, mut flaws) = (widget(spec), Vec::new(), Flaws::default());
        fields(&manifest.to_value()["spec"], ".spec", "/spec", &mut places);
        let (path, pointer) = chosen.get(&places);
        let refusal = refusal(&format!("{path}: field not declared in schema"));
        prop_assert!(flaws.learn(&manifest, &refusal));
        prop_assert_eq!(flaws.applicable(&manifest).to_value().pointer(pointer).cloned(), None);
    }

    #[test]
    fn no_refusal_is_learnt_from_twice_or_spoils_the_manifest(
        spec in value_with(KEYS), said in prop::collection::vec(damaged(complaints()), 1..4), mut live in value_with(&["spec", "env", "name"]),
    ) {
        let (manifest, refusal, mut flaws) = (widget(spec), refusal(&said.join("\n")), Flaws::default());
        flaws.learn(&manifest, &refusal);
        prop_assert!(!flaws.learn(&manifest, &refusal));
        flaws.restore_repeats(&manifest, &mut live);
        let applicable = flaws.applicable(&manifest).to_value();
        prop_assert_eq!(&applicable["kind"], "Widget");
        if let Some(annotation) = applicable["metadata"]["annotations"][FLAWS_ANNOTATION].as_str() {
            let record = FlawRecord::parse(annotation).unwrap();
            prop_assert!(!annotation.contains(CANARY) && !record.warning().contains(CANARY));
            prop_assert_eq!(record.applicable(&manifest).to_value(), applicable);
        }
    }

    #[test]
    fn no_record_of_flaws_passes_off_a_copy_that_we_do_not_own_as_intact(
        annotation in damaged(prop::collection::vec(one_of(&["/spec", "/spec/env/0", "/kind", "/metadata", "/metadata/annotations", "/metadata/labels", ""]), 0..4)
            .prop_map(|pointers| json!({"unknown": pointers, "repeated": pointers.chunks(2).skip(1).collect::<Vec<_>>()}).to_string())),
    ) {
        let annotations = [(FLAWS_ANNOTATION.into(), annotation)].into();
        let mut copy = CopyRecord::read("us", CopyMetadata { uid: "uid", labels: &[].into(), annotations: &annotations, terminating: false }, Integrity::observed(Vec::new(), None));
        copy.check(&target("example.com", "Widget"), &widget(json!({})), ApplyOptions::default(), None);
        prop_assert!(matches!(copy.integrity, Integrity::Drifted { .. }), "{copy:?}");
        prop_assert!(copy.flaws.is_none_or(|flaws| flaws.warning().len() < 6_000));
    }
}
