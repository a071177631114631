//! Reads the objects that the files do not name, where the guard would judge a removal together with theirs.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_plan::{Cause, index::Group, inventory::InventoryState, planner::Outcome, prune::removal_group};

use super::proposal::Proposal;
use crate::{
    client::if_allowed,
    fleet::{installation::Installation, snapshot::Declared},
};

/// How much of the host has been listed, or has to be.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Namespace(String),
    Host,
}

/// The objects of a namespace are compared too, since a Namespace waits for them. Those beyond are only counted.
pub async fn read(installation: &Installation, proposal: &mut Proposal, listed: &BTreeSet<Extent>) -> Result<()> {
    if listed.contains(&Extent::Host) {
        return Ok(());
    }
    let mut is_complete = true;
    let namespaced: Vec<_> = installation.types.iter().filter(|it| it.target.is_namespaced()).cloned().collect();
    for extent in needed(installation, &proposal.after).difference(listed) {
        let Extent::Namespace(name) = extent else { continue };
        let mut stored = Declared::default();
        is_complete &= stored.read_objects(installation, &namespaced, Some(name)).await?.is_empty();
        proposal.before.iter_mut().chain([&mut proposal.after]).for_each(|declared| fill(declared, &stored));
    }
    if needed(installation, &proposal.after).contains(&Extent::Host) {
        let (mut stored, scope) = (Declared::default(), installation.confined_to());
        is_complete &= if_allowed(stored.read_surroundings(installation, scope).await)?.is_some()
            && stored.read_objects(installation, &installation.types, scope).await?.is_empty();
        fill(proposal.counted.insert(proposal.after.clone()), &stored);
    }
    if !is_complete {
        let cause = "whether what is shown as removed would be held: you may not list all that the guard counts";
        proposal.unknown.push(cause.into());
    }
    Ok(())
}

/// What the review of each pending removal looks at, beyond the object itself.
fn needed(installation: &Installation, declared: &Declared) -> BTreeSet<Extent> {
    let mut extents = BTreeSet::new();
    for subject in declared.subjects(installation) {
        let plan = subject.plan();
        let leaving = plan.members.iter().filter(|planned| {
            planned.outcome == Outcome::Absent && declared.ledger(&plan, &planned.member.name) != InventoryState::Clear
        });
        let own_contents = subject.type_.is_namespace().then_some(Cause::NamespacePlacement);
        for cause in leaving.flat_map(|planned| [plan.indirect_cause(planned.member), own_contents]).flatten() {
            extents.insert(match removal_group(cause, plan.source.namespace) {
                Group::Removal { namespace: Some(name), .. } => Extent::Namespace(name.to_string()),
                _ => Extent::Host,
            });
        }
    }
    extents
}

/// Adds what `declared` lacks. What it has may have been edited, and stays.
fn fill(declared: &mut Declared, stored: &Declared) {
    let mut all = stored.clone();
    for (type_name, objects) in std::mem::take(&mut declared.objects) {
        all.objects.entry(type_name).or_default().extend(objects);
    }
    all.homes.append(&mut declared.homes);
    all.preferences.append(&mut declared.preferences);
    (declared.objects, declared.homes, declared.preferences) = (all.objects, all.homes, all.preferences);
}
