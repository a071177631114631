//! What a federated object may ask for. `docs/reference/limits.md` gives the same figures, with the real use that they exceed.
//!
//! Beyond a limit an object, or one member's copy, is unusable. Nothing is then written or removed for it.

mod measure;

use std::collections::BTreeSet;

use federation_crds::federated::{ClusterStatus, FederatedSpec};

pub(crate) use self::measure::{nesting, stored_length};
use crate::{
    Cluster, Manifest, Problem, Reason, Selection,
    overrides::Overrides,
    status::{ChosenBy, Entry},
};

pub struct Limit {
    pub most: usize,
    counted: &'static str,
    remedy: &'static str,
}

/// etcd stores 1.5 MiB, and status is the ledger, so it must always fit. The rest is for metadata and conditions.
pub const OBJECT: Limit = Limit {
    most: 1_500 << 10,
    counted: "bytes for its spec and its members' status",
    remedy: "split it, or place it on fewer members",
};
/// Our decoder takes 128, and a copy's `managedFields` and a collected status lie some levels further down.
pub const NESTING: Limit = Limit { most: 100, counted: "levels of nesting", remedy: "flatten it" };
pub const MEMBERS: Limit = Limit { most: 5_000, counted: "members", remedy: "place it on fewer" };
pub const OVERRIDES: Limit =
    Limit { most: 10_000, counted: "override entries", remedy: "let members share entries by clusterSelector" };
pub const OPERATIONS: Limit =
    Limit { most: 1_000, counted: "override operations", remedy: "replace a parent in one operation" };
/// What an API server takes in a request.
pub const MANIFEST: Limit =
    Limit { most: 3 << 20, counted: "bytes", remedy: "shorten the template, or what its overrides fill in" };
/// The manager holds each different manifest, and renders them all in one go.
pub const VARIANTS: Limit = Limit {
    most: 128 << 20,
    counted: "bytes for all its different manifests",
    remedy: "move what differs between members into a smaller object",
};

/// A member's entry in status with a hold or the record of a run, less its name, its message and its collected status.
const ENTRY_BYTES: usize = 200;
/// The most that a member's baseline adds to its entry.
const BASELINE_BYTES: usize = 80;
const MESSAGE_BYTES: usize = 64 << 10;
pub(crate) const COLLECTED_BYTES: usize = 256 << 10;
pub(crate) const COLLECTED_BYTES_OF_ONE: usize = 64 << 10;

/// What stands before the figure that was found, so that a fault can be known again when that has changed.
pub(crate) const FOUND: &str = " (it has ";

impl Limit {
    pub(crate) fn check(&self, subject: &str, found: usize) -> Result<(), Problem> {
        let Self { most, counted, remedy } = self;
        let message = || format!("{subject} is over the limit of {most} {counted}{FOUND}{found}); {remedy}");
        if found <= *most { Ok(()) } else { Err(Problem::terminal(Reason::LimitExceeded, message())) }
    }
}

/// Decodes a spec, unless it is over a limit whatever the fleet is.
pub(crate) fn decode_within(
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

/// Whether an object with so long a spec can go to the members that it is `placed` on, and to any others that it names.
/// Nothing is rendered to find that out.
pub fn check_spread<'a>(
    spec_bytes: usize,
    spec: &FederatedSpec,
    selection: &Selection,
    placed: impl Iterator<Item = &'a Cluster> + Clone,
) -> Result<(), Problem> {
    let placed_names: BTreeSet<&str> = placed.clone().map(|member| &*member.name).collect();
    check_members(spec_bytes, spec, &placed_names)?;
    let Some(entries) = spec.overrides.as_deref() else { return Ok(()) };
    let others = selection.names().filter(|name| !placed_names.contains(name));
    let others: Vec<_> = others.map(|name| Cluster { name: name.into(), ..Cluster::default() }).collect();
    let members: Vec<&Cluster> = placed.collect::<Vec<_>>().into_iter().chain(&others).collect();
    let template_bytes = spec.template.as_ref().map_or(0, |template| template.to_string().len());
    VARIANTS.check("the object", Overrides::new(entries).bytes_of_variants(template_bytes, &members))
}

pub(crate) fn check_manifest(manifest: &Manifest) -> Result<(), Problem> {
    MANIFEST.check("this member's manifest", manifest.json().len())?;
    NESTING.check("this member's manifest", nesting(manifest.json()))
}

fn check_members(spec_bytes: usize, spec: &FederatedSpec, names: &BTreeSet<&str>) -> Result<(), Problem> {
    MEMBERS.check("the object", names.len())?;
    let selector = if let ChosenBy::Selector(json) = ChosenBy::of(spec) { Some(json) } else { None };
    OBJECT.check("the object", least_size(spec_bytes, selector.as_deref(), names.iter().copied()))
}

/// Status repeats the selector as a string, in which each quote is escaped.
fn least_size<'a>(spec_bytes: usize, selector: Option<&str>, members: impl Iterator<Item = &'a str>) -> usize {
    spec_bytes + 2 * selector.map_or(0, str::len) + members.map(|name| name.len() + ENTRY_BYTES).sum::<usize>()
}

/// What all members together may add to an object's status. Both shrink as the object nears its limit.
pub(crate) struct StatusRoom {
    pub messages: usize,
    pub collected: usize,
    fits_every_baseline: bool,
}

impl StatusRoom {
    pub fn beside(spec_bytes: usize, selector: Option<&str>, entries: &[Entry]) -> Self {
        let spare = OBJECT.most.saturating_sub(least_size(spec_bytes, selector, entries.iter().map(|it| &*it.member)));
        let baselines = entries.iter().filter(|entry| !entry.baseline.is_empty()).count() * BASELINE_BYTES;
        let half = spare.saturating_sub(baselines) / 2;
        Self {
            messages: MESSAGE_BYTES.min(half / measure::WIDEST_ESCAPE),
            collected: COLLECTED_BYTES.min(half),
            fits_every_baseline: baselines <= spare,
        }
    }

    /// Whether the entry can keep its baseline. At the very limit, one with a long hold or a Job's record cannot.
    pub fn fits_baseline(&self, entry: &ClusterStatus) -> bool {
        self.fits_every_baseline || {
            let mut counted = entry.clone();
            (counted.name, counted.message) = (String::new(), None);
            serde_json::json!(counted).to_string().len() <= ENTRY_BYTES - r#","message":"...""#.len()
        }
    }
}

#[cfg(test)]
mod tests;
