//! The one check through which every removal and every replacement passes.
//!
//! The plan that it is given must come from reads that were made for this check, and never from a cache. Where a read
//! fails there is no plan, and so no removal.

use federation_crds::{
    core::DeletionGuard,
    marks::{ORPHAN_ANNOTATION, PAUSED_ANNOTATION, PROTECT_ANNOTATION, is_set},
};

use super::{
    batch::BatchSize,
    case::{Case, Ground},
    facts::{Fact, Findings},
};
use crate::{
    common::{Cause, Causes, Problem, Reason},
    copy::{Removal, paused_problem},
    fleet::{Cluster, NamespaceSelector},
    guard::{Action, ApprovalAnswer},
    planner::{MemberPlan, Outcome, Phase, Plan, Why},
    schedule::{Placed, Placer},
    source::{DeleteOptions, PausedOn, Propagation, decode_spec},
};

/// What the review needs to know beyond the plan.
#[derive(Clone, Debug)]
pub struct RemovalFacts<'a> {
    pub settings: &'a DeletionGuard,
    /// The member is the host itself, whose Namespaces are never deleted.
    pub is_host: bool,
    pub findings: Findings,
}

/// The result of [`review_removal`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RemovalDecision {
    /// The member may remove the copy in this way.
    Permit(Removal),
    /// The copy stays. If the problem has causes it is a hold, which an approval ends.
    Refuse(Problem),
    /// The caller is to add this fact to the findings, and ask again.
    Need(Fact),
}

/// The result of looking up one [`Fact`].
pub enum LookUp {
    Size(BatchSize),
    Names(Vec<String>),
    /// The fact cannot be had, so the copy stays for this reason.
    Unavailable(Problem),
}

/// Repeats [`review_removal`] until it permits or refuses, and has `look_up` fetch each fact that it needs meanwhile.
/// `facts` keeps what was found. The outer error is that of a look-up.
pub async fn review_with_look_ups<Error, Found: Future<Output = Result<LookUp, Error>>>(
    plan: &Plan<'_>,
    member: &str,
    action: Action,
    facts: &mut RemovalFacts<'_>,
    mut look_up: impl FnMut(Fact) -> Found,
) -> Result<Result<Removal, Problem>, Error> {
    loop {
        match review_removal(plan, member, action, facts) {
            RemovalDecision::Permit(removal) => return Ok(Ok(removal)),
            RemovalDecision::Refuse(problem) => return Ok(Err(problem)),
            RemovalDecision::Need(fact) => match look_up(fact.clone()).await? {
                LookUp::Size(size) => facts.findings.batch = Some(size),
                LookUp::Names(names) => facts.findings.add_names(&fact, names),
                LookUp::Unavailable(problem) => return Ok(Err(problem)),
            },
        }
    }
}

/// Whether the member's copy may be deleted, to be gone or, for [`Action::Replace`], to be created again.
pub fn review_removal(plan: &Plan<'_>, member: &str, action: Action, facts: &RemovalFacts<'_>) -> RemovalDecision {
    let Some(planned) = plan.member(member) else {
        return RemovalDecision::Refuse(Problem::transient(
            Reason::Pending,
            "the member has left, and keeps its copies",
        ));
    };
    let removal = match plan.removal(planned, action) {
        Ok(Removal::Orphan) => return RemovalDecision::Permit(Removal::Orphan),
        Ok(removal) => removal,
        Err(problem) => return RemovalDecision::Refuse(problem),
    };
    let hold_state = plan.hold_state_with_slip(member, action, planned.slip.as_deref());
    if hold_state.answer == Some(ApprovalAnswer::Keep) && action == Action::Remove {
        return RemovalDecision::Permit(Removal::Orphan);
    }
    let slip = plan.slip_in_words(planned, hold_state.held_for).filter(|_| action == Action::Remove);
    // The host's own Namespace is only orphaned. A slip holds that too, since the removal of each object in it is
    // reviewed against its status.
    if facts.is_host && plan.source.target.is_namespace() && slip.is_none() {
        return RemovalDecision::Permit(removal);
    }
    let case = Case {
        settings: facts.settings,
        target: plan.source.target,
        member: planned.member,
        action,
        protection: plan.protection(),
        namespace: plan.source.namespace,
        namespace_state: plan.world.namespace,
        is_deleted: plan.inventory.deleting,
        indirect: plan.indirect_cause(planned.member).filter(|_| action == Action::Remove),
        orphans_dependents: matches!(&removal, Removal::Delete(it) if it.propagation_policy == Propagation::Orphan),
        slip,
        hold_state,
    };
    match (case.next_fact(&facts.findings), case.review(&facts.findings)) {
        (Some(fact), _) => RemovalDecision::Need(fact),
        (None, Ok(())) => RemovalDecision::Permit(removal),
        (None, Err(problem)) => RemovalDecision::Refuse(problem),
    }
}

impl Plan<'_> {
    /// Whether a hold for these causes can end with no change to any input of the plan, so that it has to be polled.
    pub fn may_clear_unnoticed(&self, held_for: Causes) -> bool {
        let Self { source, world, .. } = self;
        let may_be_for_claims = source.target.may_own_durable_claims()
            && (held_for.has(Cause::InUse) || held_for.has(Cause::NamespaceProtected));
        source.target.is_namespace() || source.target.is_definition() || world.namespace.type_lost || may_be_for_claims
    }

    /// The hold for a FederatedNamespace's slip, which stays in status until it is answered, even if the Namespace is
    /// not ours to delete. The removal of each object in the namespace is reviewed against that status.
    pub fn standing_hold(&self, planned: &MemberPlan<'_>) -> Option<Problem> {
        let (member, slip) = (planned.member, planned.slip.as_deref().filter(|_| self.source.target.is_namespace())?);
        self.inventory.listed_entry(&member.name)?;
        let words = format!("the namespace would leave the member, but {}", slip.describe(member, self.world.members));
        let is_answered = self.hold_state_with_slip(&member.name, Action::Remove, Some(slip)).answer.is_some();
        (!is_answered).then(|| Problem::held(Reason::RemovalHeld, slip.cause(), &words))
    }

    /// The removal that the host asks for, before the deletion guard is applied.
    fn removal(&self, planned: &MemberPlan<'_>, action: Action) -> Result<Removal, Problem> {
        let (options, namespace) = (self.source.options, self.world.namespace);
        if let Some(paused) = options.apply.paused.or(planned.member.paused.then_some(PausedOn::Cluster)) {
            return Err(paused_problem(paused, "the copy is to be removed"));
        }
        let outdated = || Err(Problem::transient(Reason::Pending, "the host no longer asks for this removal"));
        let as_annotated = || DeleteOptions::parse(options.delete_option.as_deref()).map(Removal::Delete);
        match (&self.phase, planned.why) {
            (Phase::Unusable(problem), _) => Err(problem.clone()),
            _ if action == Action::Replace => {
                let is_wanted = options.apply.recreate_if_immutable && planned.outcome == Outcome::Present;
                if is_wanted { as_annotated() } else { outdated() }
            }
            _ if planned.outcome != Outcome::Absent => outdated(),
            _ if options.orphan && (self.inventory.deleting || planned.why == Why::Purge) => Ok(Removal::Orphan),
            (_, Why::Purge) if namespace.keeps_copies || namespace.paused => Ok(Removal::Orphan),
            // A namespace that goes takes its preferences along, and with them what placed a workload.
            _ if namespace.orphaned => Ok(Removal::Orphan),
            _ if namespace.paused && self.indirect_cause(planned.member) == Some(Cause::NamespacePlacement) => {
                let message = format!(
                    "the copy is to be removed, but its FederatedNamespace has the annotation {PAUSED_ANNOTATION}"
                );
                Err(Problem::terminal(Reason::Paused, message))
            }
            (_, Why::Deleting | Why::StagedDeletion(_)) => as_annotated(),
            (_, Why::Placement(Placed::Barred)) if let NamespaceSelector::Invalid(cause) = &planned.member.admits => {
                let message = format!("the copy is left as it is until the KubeFedCluster is corrected: {cause}");
                Err(Problem::terminal(Reason::ComputePlacementFailed, message))
            }
            (_, Why::Placement(_)) if self.awaits_share(planned.member) => {
                let message = "the copy stays until the ReplicaSchedulingPreference has given the member its share";
                Err(Problem::transient(Reason::WaitingForRemoval, message))
            }
            _ => Ok(Removal::Delete(DeleteOptions::default())),
        }
    }

    /// Whether only a split that is out of date leaves the member out. Every eligible member gets a share, if only of
    /// 0, but the scheduler hears that a namespace or a label has been corrected no sooner than the guard does.
    fn awaits_share(&self, member: &Cluster) -> bool {
        self.placement().is_some_and(|it| it.choice.placer() != Placer::Owner) && self.indirect_cause(member).is_none()
    }

    /// The slip behind a removal, in the object or in its FederatedNamespace.
    fn slip_in_words(&self, planned: &MemberPlan<'_>, held_for: Causes) -> Option<Ground> {
        match &planned.slip {
            Some(slip) => {
                Some(Ground { cause: slip.cause(), words: slip.describe(planned.member, self.world.members) })
            }
            None if let Some(unreleased) = self.unreleased.as_ref().filter(|_| planned.why == Why::Deleting) => {
                Some(Ground { cause: Cause::Unreleased, words: unreleased.held_removal() })
            }
            None if matches!(planned.why, Why::Placement(_)) && !self.has_unplaced(planned) => {
                let (member, members) = (planned.member, self.world.members);
                let slip = self.world.namespace.declared.as_ref()?.slip(member, members, held_for)?;
                Some(Ground {
                    cause: slip.cause(),
                    words: format!("the FederatedNamespace's {}", slip.describe(member, members)),
                })
            }
            None => None,
        }
    }

    /// Why the object is protected. An annotation that was meant for it and was put into its template counts too.
    fn protection(&self) -> Option<String> {
        let in_template = || {
            let mut keys =
                [PROTECT_ANNOTATION, ORPHAN_ANNOTATION].into_iter().filter(|it| self.source.spec.contains(it));
            let key = keys.find(|key| {
                let template = decode_spec(self.source.spec).ok().and_then(|spec| spec.template).unwrap_or_default();
                // The orphan annotation never keeps a copy that is only unplaced.
                is_set(template["metadata"]["annotations"][*key].as_str())
                    && (*key == PROTECT_ANNOTATION || self.inventory.deleting)
            })?;
            Some(format!("has {key} in its template, where it may have been meant for the federated object"))
        };
        self.source.options.protection.as_deref().map(String::from).or_else(in_template)
    }
}
