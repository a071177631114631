//! Decodes a federated object's spec, within the limits that hold for any fleet.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::Placement;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    common::{Problem, Reason},
    json::{Value, nesting},
    limits::{MEMBERS, NESTING, OBJECT, OVERRIDES, least_size},
};

/// A [`FederatedSpec`](federation_crds::federated::FederatedSpec) whose template and values are [`Value`]s of ours, so
/// that it takes little more memory than its JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "struct FederatedSpec")]
pub struct Spec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overrides: Option<Vec<Override>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retain_replicas: Option<bool>,
}

/// One entry of `spec.overrides`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Override {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_selector: Option<LabelSelector>,
    #[serde(default, deserialize_with = "without_spare_room", skip_serializing_if = "Option::is_none")]
    pub cluster_overrides: Option<Vec<PatchOperation>>,
}

/// A `Vec` that grows has room for four operations, and most entries have one.
fn without_spare_room<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<PatchOperation>>, D::Error> {
    Ok(Option::<Box<[PatchOperation]>>::deserialize(input)?.map(Vec::from))
}

/// One operation of an [`Override`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PatchOperation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub op: Option<String>,
    pub path: String,
    #[serde(default, deserialize_with = "Value::deserialize_as_text", skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_template: Option<String>,
}

/// Decodes the JSON of a spec. The error gives the place but never the value, which may be part of a Secret.
pub fn decode_spec(json: &str) -> Result<Spec, Problem> {
    decode_within(json, || decode(json))
}

fn decode(json: &str) -> Result<Spec, Problem> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let words = error.inner().to_string();
        let words = words.rsplit_once(" at line ").map_or(words.as_str(), |(words, _)| words);
        let cause = words.rsplit_once(", expected ").map_or(words.into(), |(_, wanted)| format!("expected {wanted}"));
        let place = match error.path().iter().len() {
            0 => "spec".into(),
            _ => format!("spec.{:.200}", error.path().to_string()),
        };
        Problem::terminal(Reason::ComputePlacementFailed, format!("{place} cannot be decoded: {cause}"))
    })
}

/// Decodes a spec, unless it is over a limit whatever the fleet is.
fn decode_within(json: &str, decode: impl FnOnce() -> Result<Spec, Problem>) -> Result<Spec, Problem> {
    OBJECT.check("the object", json.len())?;
    NESTING.check("the spec", nesting(json))?;
    let spec = decode()?;
    OVERRIDES.check("the object", spec.overrides.as_ref().map_or(0, Vec::len))?;
    let named = spec.placement.iter().flat_map(|placement| placement.clusters.iter().flatten());
    check_members(json.len(), &spec, &named.map(|named| named.name.as_str()).collect())?;
    Ok(spec)
}

pub(crate) fn check_members(spec_bytes: usize, spec: &Spec, names: &BTreeSet<&str>) -> Result<(), Problem> {
    MEMBERS.check("the object", names.len())?;
    let selector = if let ChosenBy::Selector(json) = ChosenBy::of(spec) { Some(json) } else { None };
    OBJECT.check("the object", least_size(spec_bytes, selector.as_deref(), names.iter().copied()))
}

/// Whether the spec says where its copies go, even if that is nowhere.
pub(crate) fn has_placement(spec: &Spec) -> bool {
    spec.placement.as_ref().is_some_and(|it| it.clusters.is_some() || it.cluster_selector.is_some())
}

/// How a spec chooses its members, for `status.selectedBy`.
#[derive(Clone, Debug, Default)]
pub enum ChosenBy {
    /// No choice was made, so status keeps the last one.
    #[default]
    Nothing,
    Name,
    /// By this selector, as JSON.
    Selector(Arc<str>),
}

impl ChosenBy {
    pub fn of(spec: &Spec) -> Self {
        let by_selector = spec.placement.as_ref().filter(|placement| placement.clusters.is_none());
        let selector = by_selector.and_then(|placement| placement.cluster_selector.as_ref());
        selector.map_or(Self::Name, |selector| Self::Selector(serde_json::json!(selector).to_string().into()))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use federation_crds::federated::default_types;
    use serde_json::{Value, json};

    use super::decode_spec;

    #[test]
    fn an_overrides_value_stays_text_unless_it_is_tiny_and_means_the_same() {
        for (value, is_text) in [
            (json!(null), false),
            (json!("a string is never kept as JSON"), false),
            (json!({"a": [1]}), false),
            (json!({"requests": {"memory": "64Mi"}}), true),
            (json!([{"name": "MODE", "value": null}]), true),
        ] {
            let spec = json!({"overrides": [{"clusterOverrides": [{"path": "/a", "value": value}]}]});
            let entries = decode_spec(&format!("{spec:#}")).unwrap().overrides.unwrap();
            let decoded = &entries[0].cluster_overrides.as_ref().unwrap()[0].value;
            assert_eq!(decoded.as_ref().is_some_and(|it| it.as_text().is_some()), is_text, "{value}");
            assert_eq!((json!(decoded), decoded.is_none()), (value.clone(), value.is_null()));
        }
    }

    #[test]
    fn a_spec_keeps_every_field_that_the_api_has() {
        let operation = json!({"op": "add", "path": "/a", "value": [1], "valueTemplate": "b"});
        let entry = json!({"clusterName": "a", "clusterSelector": {}, "clusterOverrides": [operation]});
        let spec = json!({"template": {"a": 1}, "placement": {}, "overrides": [entry], "retainReplicas": true});
        assert_eq!(json!(decode_spec(&spec.to_string()).unwrap()), spec);

        let definition = json!(default_types().iter().find(|it| it.has_replicas).unwrap().definition());
        let of_spec = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let of_entry = &of_spec["properties"]["overrides"]["items"];
        let of_operation = &of_entry["properties"]["clusterOverrides"]["items"];
        let names = |map: &Value| BTreeSet::from_iter(map.as_object().unwrap().keys().cloned());
        for (schema, example) in [(of_spec, &spec), (of_entry, &entry), (of_operation, &operation)] {
            assert_eq!(names(&schema["properties"]), names(example));
        }
    }
}
