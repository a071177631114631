//! Compares a policy's status with the federated objects of its namespace, as far as the user may list them.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_crds::rollout::{RolloutPolicy, RolloutPolicyStatus as Status, SelectedType};
use federation_plan::{
    Selector,
    inventory::decode_status,
    rollout::{Unreleased, fingerprint},
    status::{holds, is_stalled},
};
use federation_runtime::{Meta, Resource, controller::reflector::Parts};
use futures::future::try_join_all;
use kube::ResourceExt;

use crate::client::{Client, ListFilter, PartialObject, if_allowed, is_missing};

/// The objects that have not reached their members, although the policy has nothing left to release.
#[derive(Default)]
pub struct Unfinished {
    /// The selected objects with a copy that waits for an approval.
    pub held: Vec<String>,
    /// The objects that left the policy before every member had their spec, and that wait for a person.
    pub departed: Vec<String>,
    /// The objects that have left the policy, and whose status has yet to report on their copies.
    pub undecided: Vec<String>,
    /// The types that the user may not list, although they may have such objects.
    pub unlisted: BTreeSet<String>,
}

fn selector_of(policy: &RolloutPolicy) -> Option<Selector> {
    Selector::parse(policy.spec.selector.as_ref()?).ok()
}

fn resource_of(selected: &SelectedType) -> Resource {
    let (group, version) = selected.api_version.split_once('/').unwrap_or_default();
    Resource::new(group, version, &selected.resource)
}

/// Whether the policy's status is about the present generations of the selected objects. A type that cannot be listed
/// passes here, and [`unfinished`] names it.
pub async fn are_accounted_for(host: &Client, policy: &RolloutPolicy, status: &Status) -> Result<bool> {
    let Some(selector) = selector_of(policy) else { return Ok(true) };
    let (labels, namespace) = (selector.to_string(), policy.namespace().unwrap_or_default());
    let agrees = async |selected: &SelectedType| {
        let objects = match host.select(&resource_of(selected), &namespace, ListFilter::Labels(&labels)).await {
            Err(error) if is_missing(&error) => Ok(Vec::new()),
            outcome => outcome,
        };
        anyhow::Ok(if_allowed(objects)?.is_none_or(|objects: Vec<PartialObject>| {
            let living = objects.iter().filter(|object| object.metadata.deletion_timestamp.is_none());
            fingerprint(living.map(|object| (object.uid(), object.metadata.generation.unwrap_or_default())))
                == selected.digest
        }))
    };
    Ok(!try_join_all(status.selected.iter().map(agrees)).await?.contains(&false))
}

pub async fn unfinished(host: &Client, policy: &RolloutPolicy, status: &Status) -> Result<Unfinished> {
    let mut found = Unfinished::default();
    let Some(selector) = selector_of(policy) else { return Ok(found) };
    let (namespace, name) = (policy.namespace(), policy.name_any());
    let list = async |selected| if_allowed(host.list_raw(&resource_of(selected), namespace.as_deref()).await);
    let lists = try_join_all(status.selected.iter().map(list)).await?;
    let has_departures = !status.departed.is_empty() || !status.absent.is_empty();
    for (selected, objects) in status.selected.iter().zip(lists) {
        if objects.is_none() && (selected.digest.is_some() || has_departures) {
            found.unlisted.insert(selected.resource.clone());
        }
        for raw in objects.into_iter().flatten() {
            let Meta { labels, generation, .. } = &raw.meta;
            let own = decode_status(Parts::of(&raw.json).status().unwrap_or_default());
            let is_current = own.observed_generation == Some(*generation);
            let is_held = is_current && holds(&own).next().is_some();
            let has_departed = Unreleased::of(&own, *generation).is_some_and(|it| it.policy == name);
            let list = match selector.matches(labels) {
                true if is_held => &mut found.held,
                false
                    if has_departed
                        && is_current
                        && Unreleased::is_from(&own, &name)
                        && (is_held || is_stalled(&own)) =>
                {
                    &mut found.departed
                }
                false if has_departed => &mut found.undecided,
                _ => continue,
            };
            list.push(format!("{}/{}", selected.resource, raw.meta.name));
        }
    }
    Ok(found)
}
