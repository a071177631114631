//! Applies a document of the files to the stored object, and refuses unknown fields.

use anyhow::{Result, anyhow, bail};
use federation_runtime::{config::input::Document, controller::conditions::some_of};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::merge;
use crate::client::RawObject;

const TOP_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

#[derive(serde::Deserialize)]
struct WithSpec<Spec> {
    spec: Option<Spec>,
}

pub fn required_spec<Spec: DeserializeOwned>(document: &Document) -> Result<Spec> {
    let spec = document.decode::<WithSpec<Spec>>()?.spec;
    spec.ok_or_else(|| anyhow!("{}: the object has no spec, so the host would refuse it", document.origin))
}

/// The stored object with the document applied. A note names what stays in the spec although the document lacks it.
pub fn edited<Spec: DeserializeOwned + Serialize>(
    stored: Option<&RawObject>,
    document: &Document,
    notes: &mut Vec<String>,
) -> Result<RawObject> {
    let (given, understood) = (&document.value, json!(document.decode::<WithSpec<Spec>>()?.spec));
    let at_top = given.as_object().into_iter().flatten().find(|(name, _)| !TOP_FIELDS.contains(&name.as_str()));
    let in_spec = || Some([vec!["spec".to_owned()], unknown_field(&given["spec"], &understood)?].concat());
    if let Some(path) = at_top.map(|(name, _)| vec![name.clone()]).or_else(in_spec) {
        bail!(
            "{}: there is no field {}: check its spelling and indentation",
            document.origin.at(&path),
            path.join(".")
        );
    }
    let new = || json!({"metadata": {"name": given["metadata"]["name"], "namespace": given["metadata"]["namespace"]}, "spec": {}});
    let mut object: Value = stored.map_or(Ok(new()), |stored| serde_json::from_slice(&stored.json))?;
    let before = object["spec"].clone();
    let mut kept = merge::apply(&mut object, given);
    if stored.is_none() && !understood.is_null() {
        object["spec"] = understood.clone();
    }
    if stored.is_none() || object["spec"] != before {
        object["metadata"]["generation"] = json!(stored.map_or(0, |stored| stored.meta.generation) + 1);
    }
    // A default that the server has filled in would come back, so it is not reported as kept.
    let pointer = |path: &str| path.trim_start_matches("spec").replace('.', "/");
    kept.retain(|path| understood.pointer(&pointer(path)).is_none_or(|it| before.pointer(&pointer(path)) != Some(it)));
    if !kept.is_empty() {
        notes.push(format!(
            "{}: an apply keeps these, which no earlier apply has set: {}. Write null to remove one",
            document.origin,
            some_of(&kept)
        ));
    }
    RawObject::of(object.to_string().as_bytes())
        .ok_or_else(|| anyhow!("{}: the metadata cannot be decoded", document.origin))
}

/// The path of a field that decoding has dropped. A misspelt placement would otherwise read as no placement, and so as
/// a removal.
fn unknown_field(given: &Value, understood: &Value) -> Option<Vec<String>> {
    let says_nothing = |value: &Value| [json!(null), json!(false), json!(""), json!([]), json!({})].contains(value);
    let below: Vec<(String, &Value, Option<&Value>)> = match given {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), value, understood.get(name))).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(at, value)| (at.to_string(), value, understood.get(at))).collect()
        }
        _ => Vec::new(),
    };
    below.into_iter().find_map(|(step, given, understood)| match understood {
        Some(understood) => unknown_field(given, understood).map(|rest| [vec![step], rest].concat()),
        // An empty object is not harmless: an empty selector matches everything, and is never dropped if it is spelt
        // right.
        None => (!says_nothing(given) || (given.is_object() && step != "clusters" && step != "secretRef"))
            .then(|| vec![step]),
    })
}
