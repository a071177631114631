//! What a RolloutPolicy adds to a plan beyond each member's revision: staged deletions, and holds once it is gone.

use super::{
    input::Rollout,
    plan::{Decided, MemberPlan, Outcome, Phase, Placement, Plan, Why},
};
use crate::{
    common::{Cause, Problem},
    fleet::Cluster,
    guard::Action,
    rollout::{TombstoneState, Unreleased},
    schedule::{Choice, NamespacePlacement, Placed, Placer, Selection, place},
    source::decode_spec,
};

impl<'a> Plan<'a> {
    /// The rollout that stages the deletion. An object that goes together with its FederatedNamespace needs none.
    pub(super) fn rollout_of_deletion(&self) -> Option<Rollout<'a>> {
        let is_unfederated = self.world.namespace.placement == NamespacePlacement::NotFederated;
        self.world.rollout.filter(|_| self.source.tombstone.is_some() || !is_unfederated)
    }

    /// Plans a deletion that a RolloutPolicy stages. A member loses the copy in its turn, or like any other copy when
    /// the namespace leaves it. Until then the object's own placement only says whether the copy is repaired.
    pub(super) fn stage_deletion(&self, Rollout { assignments, object }: Rollout<'_>) -> Result<Decided<'a>, Problem> {
        let Self { source, world, inventory, .. } = *self;
        // A spec that is unusable must not keep its object from being deleted.
        let declared = decode_spec(source.spec).unwrap_or_default();
        let schedule = world.schedule.filter(|schedule| schedule.concerns(source.kind) && source.tombstone.is_none());
        let mut spec =
            schedule.and_then(|schedule| schedule.apply(source.kind, declared.clone()).ok()).unwrap_or(declared);
        let choose = |spec: &_| Choice::of(spec, Placer::Owner, inventory.status, inventory.generation);
        let choice = choose(&spec).or_else(|_| {
            spec.placement = None;
            choose(&spec)
        })?;
        let variants = assignments.clone()?.variants(object, &spec, choice.selection(), world.members.iter().copied());
        let everywhere = Selection::Named(world.members.iter().map(|member| member.name.to_string()).collect());
        let by_namespace = place(&everywhere, &world.namespace.placement)?;
        let plan_member = |member: &&'a Cluster| {
            let placed = match by_namespace(member) {
                Placed::Yes if !choice.selection().includes(member) => Placed::No,
                placed => placed,
            };
            let (outcome, why) = match placed {
                _ if variants.release.deletes_from(&member.name) => (Outcome::Absent, Why::StagedDeletion(placed)),
                Placed::Yes => (Outcome::Present, Why::StagedDeletion(placed)),
                Placed::No => (Outcome::Unchanged, Why::StagedDeletion(placed)),
                Placed::OutsideNamespace | Placed::Barred => (Outcome::Absent, Why::Placement(placed)),
            };
            MemberPlan { member, outcome, why, slip: None, baseline: self.stored_baseline(member) }
        };
        let members = world.members.iter().map(plan_member).collect();
        let placement = Placement { spec, choice, variants: Some(variants), baseline: None, is_baseline_behind: false };
        Ok((Phase::Placed(placement.into()), members))
    }

    pub(super) fn find_unreleased(&self) -> Option<Unreleased> {
        let (status, generation) = (self.inventory.status, self.inventory.generation);
        let unreleased = self.world.is_unselected.then(|| Unreleased::of(status, generation))??;
        let is_over = match self.phase {
            // Whoever deletes an object that has no policy means every copy, at once.
            _ if self.inventory.deleting => self.source.tombstone != Some(TombstoneState::Staged),
            Phase::Placed(_) => {
                let placed = self.members.iter().filter(|it| it.outcome != Outcome::Absent).map(|it| &*it.member.name);
                Unreleased::is_over(status, generation, placed, |member| self.may_skip_stages(member))
            }
            _ => false,
        };
        (!is_over).then_some(unreleased)
    }

    /// The hold on the member's copy, unless the copy turns out to match the spec. Its desired state is then paused, so
    /// that the member only compares the two.
    pub fn hold_unless_equal(&self, member: &Cluster) -> Option<Problem> {
        let is_paused = self.source.options.apply.paused.is_some() || member.paused;
        let unreleased = self.unreleased.as_ref().filter(|_| !is_paused && !self.may_skip_stages(&member.name))?;
        Some(unreleased.held_update())
    }

    fn may_skip_stages(&self, member: &str) -> bool {
        self.hold_state(member, Action::Update).approved().has(Cause::Unreleased)
    }
}
