//! Turns a plan into the desired state of each member.

use std::sync::Arc;

use federation_crds::federated::Run;

use super::plan::{MemberPlan, Outcome, Plan, Why};
use crate::{
    common::{Cause, Causes, Problem, Reason},
    copy::{Desired, History, Observed, Replace},
    fleet::Cluster,
    guard::Action,
    inventory::{Inventory, InventoryState, stored_entry},
    render::{Manifest, Renderer, SourceMark},
    rollout::{StagedRenderer, earlier_run},
    source::{ApplyOptions, PausedOn},
};

/// Renders the manifests of one plan. Members with equal results share one.
pub struct PlanRenderer<'p> {
    plan: &'p Plan<'p>,
    /// The mark that each write leaves on its copy.
    source: Arc<SourceMark>,
    renderer: Option<StagedRenderer<'p>>,
}

impl Plan<'_> {
    /// The mark that this federation's writes for the plan leave on a copy.
    pub fn mark(&self, federation: Arc<str>) -> Arc<SourceMark> {
        self.inventory.mark(federation, self.source.uid)
    }
}

impl Inventory<'_> {
    /// The same mark as [`Plan::mark`], for the object with this UID before it has a plan.
    pub fn mark(&self, federation: Arc<str>, uid: &str) -> Arc<SourceMark> {
        SourceMark::new(federation, uid, self.generation).ignoring(self.status.ignored_fields.clone()).into()
    }
}

impl<'p> PlanRenderer<'p> {
    pub fn new(plan: &'p Plan<'p>, source: Arc<SourceMark>) -> Self {
        Self::sharing(plan, source, None)
    }

    /// A renderer whose manifests share their text with the object's spec, if the caller keeps that in any case.
    pub fn sharing(plan: &'p Plan<'p>, source: Arc<SourceMark>, kept_spec: Option<&'p Arc<str>>) -> Self {
        let object = plan.source;
        let count = plan.world.schedule.and_then(|schedule| schedule.replicas_path(object.kind));
        let renderer = plan.placement().map(|placement| {
            StagedRenderer::new(&placement.spec, placement.variants.as_ref(), |spec| {
                Renderer::new(object.target, object.copy_namespace(), object.name, spec)
                    .ignoring(object.options, count)
                    .sharing(kept_spec)
            })
        });
        Self { plan, source, renderer }
    }

    /// What a user should know about a template that renders all the same.
    pub fn remark(&self) -> Option<&'static str> {
        self.renderer.as_ref()?.declared.remark()
    }

    /// The manifest of a member that the object is placed on, or why any copy there stays as it is.
    pub fn render(&mut self, planned: &MemberPlan<'_>) -> Result<Arc<Manifest>, Problem> {
        let Some(renderer) = &mut self.renderer else {
            return Err(Problem::transient(Reason::Pending, "any copy is left as it is until the object is usable"));
        };
        if matches!(planned.why, Why::StagedDeletion(_)) && planned.outcome == Outcome::Unchanged {
            let message = "the object is deleted; any copy stays as it is until this member's turn";
            return Err(Problem::transient(Reason::RolloutPending, message));
        }
        let manifest = renderer.render(planned.member)?;
        let Some(slip) = &planned.slip else { return Ok(manifest) };
        let words = format!("{}, but {}", slip.loss(), slip.describe(planned.member, self.plan.world.members));
        // One approval answers both, since a member has only one hold.
        let unreleased = self.plan.hold_unless_equal(planned.member).map(|hold| hold.held_for).unwrap_or_default();
        Err(Problem::held(Reason::UpdateHeld, unreleased | slip.cause().into(), &words))
    }

    /// The run that `desired` would repeat, if a rollout has returned the member to a Job that has run there. The
    /// member then gets no desired state. `observed` is what it last reported of its copy.
    pub fn repeated_run(&self, member: &Cluster, desired: &Desired, observed: Option<&Observed>) -> Option<Run> {
        let release = self.plan.placement()?.variants.as_ref().map(|variants| &variants.release);
        let entry = stored_entry(self.plan.inventory.status, &member.name)?;
        earlier_run(entry, observed, desired.manifest()?.digest())
            .filter(|_| release.is_none_or(|release| !release.brings_edit_to(&member.name)))
    }

    /// The desired state of a member that is to have a copy. `listed` is what the inventory says of the member.
    pub fn present(&mut self, planned: &MemberPlan<'_>, listed: InventoryState) -> Result<Desired, Problem> {
        let manifest = self.render(planned)?;
        // A status that is yet to be rewritten may list a copy that has since been removed. The copy of a deleted
        // object comes back only in a rollback, which repeats no run.
        let history = match listed {
            InventoryState::Clear if !self.plan.inventory.deleting => History::Nothing,
            _ => self.plan.inventory.history(&planned.member.name, manifest.digest()),
        };
        let mut options = self.options(planned.member, Action::Update);
        options.paused = options.paused.or(self.plan.hold_unless_equal(planned.member).map(|_| PausedOn::Object));
        Ok(Desired::Present { manifest, source: self.source.clone(), options, history, replace: Replace::No })
    }

    /// What the inventory says of a member that is to have no copy, once deletion and approvals are counted in.
    pub fn accounted(&self, member: &Cluster, listed: InventoryState) -> InventoryState {
        let is_approved = || self.plan.hold_state(&member.name, Action::Remove).approved().has(Cause::Unaccounted);
        // Whoever deletes an object means every copy of it.
        if listed == InventoryState::Unaccounted && (self.plan.inventory.deleting || is_approved()) {
            InventoryState::Listed
        } else {
            listed
        }
    }

    /// The desired state of a member that is to have no copy. `None` if it is known to have none. The state never
    /// carries a permit, so any change to an input has the removal reviewed again.
    pub fn absent(&self, member: &Cluster, listed: InventoryState) -> Option<Desired> {
        (listed != InventoryState::Clear).then(|| Desired::Absent {
            source: self.source.clone(),
            options: self.options(member, Action::Remove),
            permit: None,
            accounted: self.accounted(member, listed) == InventoryState::Listed,
        })
    }

    fn options(&self, member: &Cluster, action: Action) -> ApplyOptions {
        let own = self.plan.source.options.apply;
        let is_inherited = stored_entry(self.plan.inventory.status, &member.name).is_some_and(|entry| entry.inherited);
        // A copy that was written for the deleted object of this name is no sign of a restore.
        let inherited = if is_inherited { Cause::NewerCopy.into() } else { Causes::NONE };
        ApplyOptions {
            paused: own.paused.or(member.paused.then_some(PausedOn::Cluster)),
            approved: self.plan.hold_state(&member.name, action).approved().among(Causes::OF_THE_COPY) | inherited,
            ..own
        }
    }
}
