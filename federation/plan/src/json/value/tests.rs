use proptest::prelude::*;

use super::{decode::LARGE_DOCUMENT, *};
use crate::testing::seeded;

/// JSON as anybody may write it: with spaces, escapes, keys out of order or twice, and numbers of every sort.
fn any_text() -> impl Strategy<Value = String> {
    let string = r#"([ab"\\,:{}\[\]<é\n]|x{100}){0,4}"#
        .prop_map(|text| serde_json::Value::from(text).to_string().replace('<', r"\u003c"))
        .boxed();
    let plain = prop_oneof![r"null|true|false|-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,20})?(e-?[0-9]{1,2})?", string.clone()];
    plain.prop_recursive(5, 60, 6, move |inner| {
        let entry = (string.clone(), inner.clone()).prop_map(|(key, value)| format!("{key} : {value}"));
        prop_oneof![
            prop::collection::vec(inner, 0..6).prop_map(|items| format!("[ {} ]", items.join(", "))),
            prop::collection::vec(entry, 0..6).prop_map(|entries| format!("{{{}}}", entries.join(" ,"))),
        ]
    })
}

fn as_large_document(json: &str) -> String {
    json.to_owned() + &" ".repeat(LARGE_DOCUMENT)
}

fn decode_all(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(decode_all),
        Value::Object(fields) => fields.values_mut().for_each(decode_all),
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

    #[test]
    fn a_value_prints_as_serde_json_does_however_much_of_it_is_decoded(json in any_text()) {
        let expected = serde_json::from_str::<serde_json::Value>(&json).unwrap().to_string();
        let (small, large) = (Value::parse(&json).unwrap(), Value::parse(as_large_document(&json)).unwrap());
        let mut decoded = large.clone();
        decode_all(&mut decoded);
        for value in [&small, &large, &decoded] {
            prop_assert_eq!(&value.to_string(), &expected);
            prop_assert!(*value == large && *value == small);
        }
    }
}

#[test]
fn a_large_document_is_refused_where_a_small_one_is() {
    for json in ["", "{", "[1,]", "1 2", "1e999", r#"["\ud800"]"#, &("[".repeat(128) + &"]".repeat(128))] {
        assert!(serde_json::from_str::<serde_json::Value>(json).is_err(), "{json}");
        assert!(Value::parse(json).is_err() && Value::parse(as_large_document(json)).is_err(), "{json}");
    }
}

#[test]
fn an_edit_decodes_only_its_own_path_and_leaves_clones_alone() {
    let bulk = vec![r#"{"a":1}"#; 5_000].join(",");
    let original = Value::parse(format!(r#"{{"spec":{{"bulk":[{bulk}],"mode":"first"}}}}"#)).unwrap();
    let mut edited = original.clone();
    edited["spec"]["mode"] = "second".into();
    assert_eq!(edited["spec"]["bulk"].as_text(), Some(&*format!("[{bulk}]")));
    assert_eq!([&original["spec"]["mode"], &edited["spec"]["mode"]], ["first", "second"]);
    assert_ne!(original, Value::parse(edited.to_string()).unwrap());
    assert_eq!(edited["spec"]["bulk"].beginning(2).unwrap().to_string(), r#"[{"a":1},{"a":1}]"#);
}

#[test]
fn the_dense_items_of_a_large_list_stay_text_when_the_list_is_decoded() {
    for (item, is_text) in [
        ("[0]", false),
        ("[[[[0]]]]", true),
        ("[0,0,0,0]", true),
        (r#"{"name":"http","port":80}"#, false),
        (r#"{"a":{"b":{"c":[]}}}"#, false),
    ] {
        let list = Value::parse(as_large_document(&format!("[{}]", [item; 200].join(",")))).unwrap();
        assert_eq!((list[199].as_text().is_some(), &*list[199].to_string()), (is_text, item));
    }
}

#[test]
fn pointers_lead_where_those_of_serde_json_do() {
    let json = r#"{"a/b":[0,{"~":1,"":2}],"0":3}"#;
    let (ours, theirs) = (Value::parse(json).unwrap(), serde_json::from_str::<serde_json::Value>(json).unwrap());
    for pointer in ["", "/", "0", "/0", "/0/0", "/a~1b/0", "/a~1b/01", "/a~1b/+1", "/a~1b/1/~0", "/a~1b/1/"] {
        let expected = theirs.pointer(pointer).map(ToString::to_string);
        assert_eq!(ours.pointer(pointer).map(ToString::to_string), expected, "{pointer}");
        assert_eq!(ours.clone().pointer_mut(pointer).map(|it| it.to_string()), expected, "{pointer}");
    }
}
