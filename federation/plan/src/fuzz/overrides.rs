//! Patch paths, value templates and whole specs, which any tenant can write.

use proptest::{prelude::*, sample::Index};

use super::inputs::*;
use crate::{
    json::{
        Value, json, nesting,
        patch::{Op, apply},
        stored_length,
    },
    render::Renderer,
    schedule::NamespacePlacement,
    source::decode_spec,
    testing::{member, render, target},
};

const KEYS: &[&str] = &["a", "name", "0", "-", "", "~1/", "[name=a]", "é\"{"];
const FIELDS: &[&str] = &["metadata", "name", "labels", "annotations", "data", "stringData", "type", "apiVersion", "a"];

fn value_with(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    json_with(keys).prop_map(|value| Value::of(&value).unwrap())
}

/// Each place in `value`, as a JSON Pointer and in one of our spellings, which `style` chooses.
fn places(value: &Value, style: usize) -> Vec<(String, String)> {
    let escape = |key: &str| key.replace('~', "~0").replace('/', "~1");
    let mut children: Vec<(String, String, &Value)> = Vec::new();
    children.extend(value.as_object().into_iter().flatten().map(|(key, child)| (escape(key), escape(key), child)));
    let items = value.as_array().map_or(&[][..], Vec::as_slice);
    for (index, item) in items.iter().enumerate() {
        let is_first = |name: &&str| items.iter().position(|other| other["name"] == *name) == Some(index);
        let spelt = match item["name"].as_str().filter(is_first) {
            Some(name) if style > 0 => format!("[name={}]", escape(name)),
            _ if style == 1 => format!("-{}", items.len() - index),
            _ => index.to_string(),
        };
        children.push((index.to_string(), spelt, item));
    }
    let beneath = children.into_iter().flat_map(|(plain, spelt, child)| {
        let all = [Default::default()].into_iter().chain(places(child, style));
        all.map(move |(pointer, path): (String, String)| (format!("/{plain}{pointer}"), format!("/{spelt}{path}")))
    });
    beneath.collect()
}

/// A document, and one of its places.
fn targets() -> impl Strategy<Value = (Value, (String, String))> {
    (value_with(KEYS), value_with(KEYS), any::<Index>(), 0..3_usize).prop_map(|(free, item, chosen, style)| {
        let document = json!({"free": free, "list": [{"name": "a/b=c"}, item, {"name": "~", "a": free}]});
        let place = chosen.get(&places(&document, style)).clone();
        (document, place)
    })
}

/// A template, and what member `oslo` makes of it.
fn templates() -> impl Strategy<Value = (String, String)> {
    let pieces = vec![
        ("${cluster.name}", "oslo"),
        ("${cluster.labels.example.com/ring}", "${cluster.name}"),
        ("${HOME}", "${HOME}"),
        ("$", "$"),
        ("} ", "} "),
        (" hunter2 ", " hunter2 "),
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..5).prop_map(|pieces| pieces.into_iter().unzip())
}

fn filled(template: &str) -> Result<String, String> {
    let operations = json!([{"path": "/text", "valueTemplate": template}]);
    let spec = json!({"overrides": [{"clusterName": "oslo", "clusterOverrides": operations}]});
    let member = member("oslo", &[("example.com/ring", "${cluster.name}")]);
    let manifest = render(&target("", "Box"), &spec, &member).map_err(|problem| problem.message)?;
    Ok(manifest.to_value()["text"].as_str().unwrap().into())
}

/// With the canary only where a Secret's values go.
fn specs() -> impl Strategy<Value = Value> {
    let path = prop::collection::vec(one_of(FIELDS), 0..3)
        .prop_map(|keys| keys.iter().map(|key| format!("/{key}")).collect::<String>());
    let op = one_of(&["add", "replace", "", "remove", "copy"]);
    let operation =
        (op, path, value_with(FIELDS)).prop_map(|(op, path, value)| json!({"op": op, "path": path, "value": value}));
    let operations = prop_oneof![8 => prop::collection::vec(operation, 0..3).prop_map(Value::from), 1 => value_with(FIELDS).prop_map(|junk| json!([{"path": {"a": junk}}])), 1 => Just(json!(CANARY))];
    let entry = (one_of(&["a", "b", ""]), operations).prop_map(|(name, operations)| match name.as_str() {
        "" => json!({"clusterSelector": {"matchLabels": {"ring": "1"}}, "clusterOverrides": operations}),
        name => json!({"clusterName": name, "clusterOverrides": operations}),
    });
    let template = prop_oneof![value_with(FIELDS), Just(json!({"data": {}, "stringData": {"a": CANARY}}))];
    (template, prop::collection::vec(entry, 0..3))
        .prop_map(|(template, overrides)| json!({"template": template, "placement": {"clusterSelector": {}}, "overrides": overrides}))
}

/// All that the webhook and status would say of the spec.
fn words_about(spec: &str) -> Vec<String> {
    let (target, members) = (target("", "Secret"), [member("a", &[("ring", "1")]), member("b", &[])]);
    let review = crate::testing::admit(&target, spec, Some(&members), &NamespacePlacement::Open, None);
    let mut words = [review.faults, review.doubts].concat();
    let Ok(spec) = decode_spec(spec) else { return words };
    let mut renderer = Renderer::new(&target, Some("shop"), "web", &spec);
    for member in &members {
        let rendered = renderer.render(member);
        assert_eq!(rendered, Renderer::new(&target, Some("shop"), "web", &spec).render(member), "sharing changed it");
        match rendered.map(|manifest| manifest.to_value()) {
            Ok(copy) => assert_eq!(
                json!([copy["kind"], copy["metadata"]["namespace"], copy["metadata"]["name"]]),
                json!(["Secret", "shop", "web"])
            ),
            Err(problem) => words.push(problem.message),
        }
    }
    words
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn every_spelling_of_a_path_leads_where_its_json_pointer_does((document, (pointer, path)) in targets()) {
        let (mut patched, mut expected) = (document.clone(), document.clone());
        let old = std::mem::replace(expected.pointer_mut(&pointer).unwrap(), "new".into());
        prop_assert_eq!(apply(&mut patched, Op::Replace, &path, "new".into()), Ok(()));
        prop_assert_eq!(&patched, &expected);

        patched = document.clone();
        prop_assert_eq!(apply(&mut patched, Op::Remove, &path, Value::Null), Ok(()));
        prop_assert_eq!(apply(&mut patched, Op::Add, &pointer, old), Ok(()));
        prop_assert_eq!(patched, document);
    }

    #[test]
    fn a_damaged_path_changes_one_place_or_none(
        (document, path) in targets().prop_flat_map(|(document, (_, path))| (Just(document), damaged(Just(path)))),
        op in prop::sample::select(&[Op::Add, Op::Remove, Op::Replace][..]),
    ) {
        let mut patched = document.clone();
        match apply(&mut patched, op, &path, "new".into()) {
            Ok(()) if op == Op::Remove => prop_assert!(patched.to_string().len() < document.to_string().len()),
            Ok(()) => {
                prop_assert_eq!(patched.to_string().matches("\"new\"").count(), 1);
                prop_assert!(patched.to_string().len() <= document.to_string().len() + json!(path).to_string().len() + 7);
            }
            Err(error) => prop_assert!(patched == document && (!error.to_string().contains(CANARY) || path.contains("hunte")), "{error}"),
        }
    }

    #[test]
    fn a_template_is_filled_in_once_and_otherwise_kept((template, expected) in templates()) {
        prop_assert_eq!(filled(&template), Ok(expected));
    }

    #[test]
    fn a_damaged_template_grows_no_more_than_its_variables_and_is_not_quoted(template in damaged(templates().prop_map(|it| it.0))) {
        match filled(&template) {
            Ok(text) => {
                let has_variable = template.contains("${cluster.");
                prop_assert!(text.len() <= template.len() && (text == template || has_variable));
            }
            Err(error) => prop_assert!(!error.contains(" hunter2"), "{error}"),
        }
    }

    #[test]
    fn nothing_that_is_said_of_a_spec_quotes_a_value(spec in specs()) {
        let words = words_about(&spec.to_string());
        prop_assert!(!words.concat().contains(CANARY), "{words:?}");
    }

    #[test]
    fn a_damaged_spec_is_refused_briefly_or_renders_the_same_object(spec in damaged(specs().prop_map(|spec| spec.to_string()))) {
        prop_assert!(words_about(&spec).iter().all(|words| words.len() < 1_000));
    }

    #[test]
    fn json_is_measured_as_text_as_it_would_be_decoded(text in damaged(value_with(KEYS).prop_map(|value| value.to_string()))) {
        prop_assert!(nesting(&text) <= text.len() && (text.len()..=text.len() * 6).contains(&stored_length(&text)));
        if let Ok(value) = Value::parse(&text) {
            prop_assert_eq!(nesting(&value.to_string()), depth(&value));
            prop_assert!(nesting(&text) >= depth(&value));
        }
    }
}
