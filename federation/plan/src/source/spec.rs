//! Decodes a federated object's spec, within the limits that hold for any fleet.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::federated::FederatedSpec;

use crate::{
    common::{Problem, Reason},
    json::nesting,
    limits::{MEMBERS, NESTING, OBJECT, OVERRIDES, least_size},
};

/// Decodes the JSON of a spec. The error gives the place but never the value, which may be part of a Secret.
pub fn decode_spec(json: &str) -> Result<FederatedSpec, Problem> {
    decode_within(json, || decode(json))
}

fn decode(json: &str) -> Result<FederatedSpec, Problem> {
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
fn decode_within(
    json: &str,
    decode: impl FnOnce() -> Result<FederatedSpec, Problem>,
) -> Result<FederatedSpec, Problem> {
    OBJECT.check("the object", json.len())?;
    NESTING.check("the spec", nesting(json))?;
    let spec = decode()?;
    OVERRIDES.check("the object", spec.overrides.as_ref().map_or(0, Vec::len))?;
    let named = spec.placement.iter().flat_map(|placement| placement.clusters.iter().flatten());
    check_members(json.len(), &spec, &named.map(|named| named.name.as_str()).collect())?;
    Ok(spec)
}

pub(crate) fn check_members(spec_bytes: usize, spec: &FederatedSpec, names: &BTreeSet<&str>) -> Result<(), Problem> {
    MEMBERS.check("the object", names.len())?;
    let selector = if let ChosenBy::Selector(json) = ChosenBy::of(spec) { Some(json) } else { None };
    OBJECT.check("the object", least_size(spec_bytes, selector.as_deref(), names.iter().copied()))
}

/// Whether the spec says where its copies go, even if that is nowhere.
pub(crate) fn has_placement(spec: &FederatedSpec) -> bool {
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
    pub fn of(spec: &FederatedSpec) -> Self {
        let by_selector = spec.placement.as_ref().filter(|placement| placement.clusters.is_none());
        let selector = by_selector.and_then(|placement| placement.cluster_selector.as_ref());
        selector.map_or(Self::Name, |selector| Self::Selector(serde_json::json!(selector).to_string().into()))
    }
}
