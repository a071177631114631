//! Reads the objects that the files do not name, but that the deletion guard would count together with the files'
//! removals.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_plan::{Cause, index::Group, inventory::InventoryState, planner::Outcome, prune::removal_group};

use super::proposal::Proposal;
use crate::{
    client::if_allowed,
    fleet::{installation::Installation, snapshot::Snapshot},
};

/// How much of the host has been listed, or has to be.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum ListScope {
    Namespace(String),
    Host,
}

/// Adds those objects to the proposal. The objects of a namespace are compared too, since a Namespace waits for them.
/// Those of the rest of the host are only counted.
pub async fn read(installation: &Installation, proposal: &mut Proposal, listed: &BTreeSet<ListScope>) -> Result<()> {
    if listed.contains(&ListScope::Host) {
        return Ok(());
    }
    let mut is_complete = true;
    let namespaced: Vec<_> = installation.types.iter().filter(|it| it.target.is_namespaced()).cloned().collect();
    for scope in needed(installation, &proposal.after).difference(listed) {
        let ListScope::Namespace(name) = scope else { continue };
        let mut stored = Snapshot::default();
        is_complete &= stored.read_objects(installation, &namespaced, Some(name)).await?.is_empty();
        proposal.before.iter_mut().chain([&mut proposal.after]).for_each(|snapshot| fill(snapshot, &stored));
    }
    if needed(installation, &proposal.after).contains(&ListScope::Host) {
        let (mut stored, scope) = (Snapshot::default(), installation.confined_to());
        is_complete &= if_allowed(stored.read_context(installation, scope).await)?.is_some()
            && stored.read_objects(installation, &installation.types, scope).await?.is_empty();
        fill(proposal.counted.insert(proposal.after.clone()), &stored);
    }
    if !is_complete {
        let cause = "whether what is shown as removed would be held: you may not list all that the guard counts";
        proposal.unknown.push(cause.into());
    }
    Ok(())
}

/// The lists that the review of the pending removals needs, beyond the objects themselves.
fn needed(installation: &Installation, snapshot: &Snapshot) -> BTreeSet<ListScope> {
    let mut scopes = BTreeSet::new();
    for federated in snapshot.federated_objects(installation) {
        let plan = federated.plan();
        let leaving = plan.members.iter().filter(|planned| {
            planned.outcome == Outcome::Absent
                && snapshot.inventory_state(&plan, &planned.member.name) != InventoryState::Clear
        });
        let own_contents = federated.type_.is_namespace().then_some(Cause::NamespacePlacement);
        for cause in leaving.flat_map(|planned| [plan.indirect_cause(planned.member), own_contents]).flatten() {
            scopes.insert(match removal_group(cause, plan.source.namespace) {
                Group::Removal { namespace: Some(name), .. } => ListScope::Namespace(name.to_string()),
                _ => ListScope::Host,
            });
        }
    }
    scopes
}

/// Adds the stored objects that `snapshot` lacks. Those that it has may have been edited, and stay.
fn fill(snapshot: &mut Snapshot, stored: &Snapshot) {
    let mut all = stored.clone();
    for (type_name, objects) in std::mem::take(&mut snapshot.objects) {
        all.objects.entry(type_name).or_default().extend(objects);
    }
    all.namespaces.append(&mut snapshot.namespaces);
    all.preferences.append(&mut snapshot.preferences);
    (snapshot.objects, snapshot.namespaces, snapshot.preferences) = (all.objects, all.namespaces, all.preferences);
}
