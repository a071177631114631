//! Slips that take a member out of a placement.

use federation_crds::federated::FederatedStatus;

use super::kind::Slip;
use crate::{
    common::{Causes, Selector},
    fleet::{Cluster, UnknownName, is_member},
    guard::approval::{Action, Approvals},
    inventory::stored_entry,
    schedule::{Choice, DeclaredNamespace, Placer, Selection},
};

/// The signs of a slip in one placement, whichever member is asked about.
pub(crate) struct PlacementCheck {
    /// The names that are new since the baseline, and point at nothing.
    unknown: Vec<UnknownName>,
    /// A slip that concerns every member that is left out.
    general: Option<Slip>,
}

impl PlacementCheck {
    /// Compares `choice` with the `status` of the object whose placement it is.
    pub fn new(choice: &Choice, status: &FederatedStatus, members: &[&Cluster]) -> Self {
        let (mut unknown, mut general) = (Vec::new(), None);
        match choice.selection() {
            _ if choice.placer() != Placer::Owner => {}
            _ if !choice.is_declared() => general = Some(Slip::NoPlacement),
            Selection::Named(names) => {
                // Status lists every name that was asked for, so a retired member's name is not new.
                let was_named = |name: &String| {
                    stored_entry(status, name).is_some_and(|entry| !entry.suspect)
                        || status.baseline.clusters.contains(name)
                };
                let new = names.iter().filter(|name| !is_member(members, name) && !was_named(name));
                unknown.extend(new.cloned().map(UnknownName::Member));
            }
            Selection::Matching(selector) => {
                let earlier = status.selected_by.as_deref().and_then(Selector::from_json);
                if earlier.as_ref() != Some(selector) {
                    unknown = UnknownName::brought_in(selector, earlier.as_ref(), members);
                    general = (!members.iter().any(|member| selector.matches(&member.labels))).then_some(Slip::NoMatch);
                }
            }
        }
        Self { unknown, general }
    }

    /// The slip that leaves the member out, unless an earlier edit had taken it out on purpose.
    pub fn slip(&self, choice: &Choice, status: &FederatedStatus, member: &Cluster) -> Option<Slip> {
        let selection = choice.selection();
        let has_slip = !self.unknown.is_empty() || self.general.is_some();
        if !has_slip || selection.includes(member) || stored_entry(status, &member.name).is_some_and(|it| it.unplaced) {
            return None;
        }
        let excludes = |name: &&UnknownName| match selection {
            Selection::Named(_) => true,
            Selection::Matching(selector) => name.excludes(selector, member),
        };
        self.unknown.iter().find(excludes).cloned().map(Slip::PlacementName).or_else(|| self.general.clone())
    }
}

impl DeclaredNamespace {
    /// The slip that takes the namespace from the member, unless the FederatedNamespace's editor has approved it. That
    /// approval covers what is in the namespace. `held_for` are the causes for which such an object is held already.
    pub(crate) fn slip(&self, member: &Cluster, members: &[&Cluster], held_for: Causes) -> Option<Slip> {
        let choice = self.choice.as_ref()?;
        let slip_since = |status| PlacementCheck::new(choice, status, members).slip(choice, status, member);
        // Once the Namespace has been kept its status moves on, and what was held with it has to stay held.
        let no_status = FederatedStatus::default();
        let still_held = || slip_since(&no_status).filter(|slip| held_for.has(slip.cause()));
        let approved = Approvals::none().hold_state(self.held(), &member.name, Action::Remove).approved();
        let is_approved = |slip: &Slip| approved.has(slip.cause()) || self.held().approves_edit(slip.cause());
        slip_since(&self.status).or_else(still_held).filter(|slip| !is_approved(slip))
    }
}
