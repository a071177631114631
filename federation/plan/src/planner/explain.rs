//! Puts a plan into words, for status and for `federation explain`.

use super::plan::{MemberPlan, Outcome, Plan, Why};
use crate::{
    common::{Problem, Reason, did_you_mean},
    fleet::{Cluster, NamespaceSelector, why_no_match},
    schedule::{NamespacePlacement, Placed, Placer, Selection},
    source::has_placement,
};

/// Finding the nearest name goes through every member, so it is done only for an object with this few unknown names.
const MOST_SUGGESTIONS: usize = 10;

impl Plan<'_> {
    /// Why the member is, or is not, to have a copy.
    pub fn because(&self, MemberPlan { member, why, outcome, .. }: &MemberPlan<'_>) -> String {
        let (placement, placed) = match (self.placement(), why) {
            (Some(placement), Why::Placement(placed)) => (placement, *placed),
            (_, Why::Deleting) => return "the object is being deleted".into(),
            (_, Why::StagedDeletion(_)) if *outcome == Outcome::Absent => {
                return "the object is deleted, and so it is in this member's revision".into();
            }
            (_, Why::StagedDeletion(_)) => return "the object is deleted, but this member's turn has not come".into(),
            (_, Why::Purge) => return "the member is being unjoined".into(),
            _ => return String::new(),
        };
        let (selection, is_split) = (placement.choice.selection(), placement.choice.placer() != Placer::Owner);
        match (placed, &self.world.namespace.placement, &member.admits) {
            (Placed::Yes, ..) if is_split => "the split of its ReplicaSchedulingPreference lists it".into(),
            (Placed::No, ..) if is_split => {
                "the split of its ReplicaSchedulingPreference, which replaces the placement, leaves it out".into()
            }
            (Placed::Yes | Placed::No, ..) => match &placement.spec.placement {
                _ if !has_placement(&placement.spec) => "the object has no placement".into(),
                Some(both) if both.clusters.is_some() && both.cluster_selector.is_some() => {
                    format!("spec.{}, and clusterSelector is ignored beside it", explain_selection(selection, member))
                }
                _ => format!("spec.{}", explain_selection(selection, member)),
            },
            (
                Placed::OutsideNamespace,
                NamespacePlacement::Placed(namespace, _) | NamespacePlacement::Limited(namespace),
                _,
            ) => {
                format!("the object asks for it, but the FederatedNamespace's {}", explain_selection(namespace, member))
            }
            (Placed::OutsideNamespace, ..) => {
                "the object asks for it, but its namespace has no FederatedNamespace".into()
            }
            (Placed::Barred, _, NamespaceSelector::Invalid(cause)) => {
                format!("its KubeFedCluster is unusable: {cause}")
            }
            (
                Placed::Barred,
                NamespacePlacement::Itself(Some(labels)) | NamespacePlacement::Placed(_, Some(labels)),
                NamespaceSelector::Matching(selector),
            ) => {
                let miss = selector.miss(labels).unwrap_or_default();
                format!("its namespaceSelector keeps the namespace out: it {miss}")
            }
            (Placed::Barred, ..) => "it has a namespaceSelector, and the namespace's labels are unknown".into(),
        }
    }

    /// Each name in the placement that no member has, with the problem that status gives for it.
    pub fn unknown_member_problems(&self) -> impl Iterator<Item = (&str, Problem)> {
        let is_few = self.unknown_members().nth(MOST_SUGGESTIONS).is_none();
        self.unknown_members().map(move |name| {
            // A member that the edit has left out is the likeliest to have been meant.
            let (slipped, others): (Vec<_>, Vec<_>) =
                self.members.iter().filter(|_| is_few).partition(|it| it.slip.is_some());
            let hint = did_you_mean(name, slipped.iter().chain(&others).map(|it| &*it.member.name));
            let message = format!("no KubeFedCluster has this name{hint}; join it, or correct the placement");
            (name, Problem::terminal(Reason::UnknownCluster, message))
        })
    }

    /// Why the object's own placement asks for no member, if it asks for none.
    pub fn why_nowhere(&self) -> Option<String> {
        let placement = self.placement()?;
        match placement.choice.selection() {
            _ if self.members.iter().any(|it| it.why != Why::Placement(Placed::No)) => None,
            Selection::Matching(selector) => Some(why_no_match(selector, self.world.members)),
            _ if !has_placement(&placement.spec) => Some("the object has no placement".into()),
            Selection::Named(names) => names.is_empty().then(|| "spec.placement.clusters is empty".into()),
        }
    }

    /// What a user should know although nothing is wrong.
    pub fn remarks(&self) -> impl Iterator<Item = String> {
        let outside = match self.world.namespace.placement {
            NamespacePlacement::NotFederated => "the namespace has no FederatedNamespace",
            _ => "the FederatedNamespace is not placed there",
        };
        let absences = [(Placed::OutsideNamespace, outside), (Placed::Barred, "of their namespaceSelector")];
        let absences = absences.into_iter().filter_map(|(placed, cause)| {
            let left_out = self.members.iter().filter(|it| it.why == Why::Placement(placed));
            let names: Vec<&str> = left_out.map(|it| &*it.member.name).collect();
            (!names.is_empty()).then(|| format!("left out because {cause}: {:.300}", names.join(", ")))
        });
        let unknown = self.source.options.unknown.as_deref().map(String::from);
        unknown.into_iter().chain(self.why_nowhere()).chain(absences)
    }
}

/// Says why the selection includes the member, or why it does not.
fn explain_selection(selection: &Selection, member: &Cluster) -> String {
    match selection {
        Selection::Named(_) if selection.includes(member) => "placement.clusters names it".into(),
        Selection::Named(_) => "placement.clusters does not name it".into(),
        Selection::Matching(selector) if selector.is_empty() => "placement.clusterSelector matches every member".into(),
        Selection::Matching(selector) => match selector.miss(&member.labels) {
            Some(miss) => format!("placement.clusterSelector {miss}"),
            None => format!("placement.clusterSelector matches its labels: {selector}"),
        },
    }
}
