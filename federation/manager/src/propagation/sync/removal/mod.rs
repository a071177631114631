//! Decides each removal of a copy.
//!
//! The caches only say when to ask. [`evidence`] reads the object and its inputs from the host afresh, the planner plans
//! from those alone, and [`review_removal`] permits or refuses. This module looks up the facts that the review asks for,
//! and passes its permit on to the member. No other code gives a permit.

mod definition;
pub mod evidence;

use std::{sync::Arc, time::Duration};

use federation_deliver::{Answer, Query};
use federation_plan::{
    Problem, Reason,
    copy::Removal,
    guard::Action,
    index::Group,
    planner::Plan,
    prune::{Fact, Findings, LookUp, RemovalDecision, RemovalFacts, review_removal, review_with_look_ups},
};
use federation_runtime::{Key, Priority};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use self::evidence::{Evidence, FreshState, PendingRemoval, RemovalRequest, unconfirmed, unconfirmed_by_host};
use super::{
    Controller,
    decision::{Intent, Refusal},
    state::State,
};
use crate::{
    propagation::guard::{FreshRead, InputVersions},
    shared::{fleet::Connectivity, members::MemberHandle},
};

const MEMBERS_AT_ONCE: usize = 8;
const OCCUPANTS_DEADLINE: Duration = Duration::from_secs(15);
/// One `kubectl delete` or `apply` takes no longer than this to reach the rest of an application's objects.
const QUIET_PERIOD: Duration = Duration::from_secs(2);

/// One question while it is being answered.
struct ReviewContext<'a> {
    key: &'a Key,
    request: &'a RemovalRequest,
    evidence: &'a Evidence,
    plan: Plan<'a>,
    /// The host as it is after a slow look-up.
    second_read: FreshRead<FreshState>,
}

#[derive(PartialEq)]
pub enum ReviewOutcome {
    /// Only a new decision can change the answer.
    Final,
    /// The review has to be repeated.
    Repeat,
}

/// A refusal that status does not show, and that is followed by another try.
fn not_yet(cause: &str) -> Problem {
    Problem::transient(Reason::Pending, cause)
}

impl Controller {
    pub async fn review_removals(&self, key: &Key, request: &RemovalRequest) -> ReviewOutcome {
        let evidence = match self.read_host(key, request).await {
            FreshState::Evidence(evidence) => evidence,
            FreshState::Outdated => return ReviewOutcome::Repeat,
            FreshState::Abandon => {
                self.abandon(key, request.source.uid());
                return ReviewOutcome::Final;
            }
            FreshState::Unusable(problem) => {
                for PendingRemoval { member, .. } in &request.removals {
                    self.apply_review(key, request, member, Err(problem.clone().into()));
                }
                return ReviewOutcome::Repeat;
            }
        };
        let members = evidence.members.all();
        let plan = self.plan_from(key, &evidence, &members);
        let context = &ReviewContext { key, request, evidence: &evidence, plan, second_read: FreshRead::default() };
        // Each review takes effect as it ends, so that no member waits for another's answer.
        let review = |PendingRemoval { member, action }| async move {
            self.apply_review(key, request, &member, self.review_removal_from(context, &member, action).await)
        };
        let outcomes: Vec<_> =
            stream::iter(request.removals.clone()).map(review).buffer_unordered(MEMBERS_AT_ONCE).collect().await;
        if outcomes.contains(&ReviewOutcome::Repeat) {
            return ReviewOutcome::Repeat;
        }
        let priority = self.state.lock().objects.get(key).and_then(|it| Some(it.plan_state.last()?.priority));
        self.host_queue.push(key.clone(), priority.unwrap_or(Priority::Low));
        ReviewOutcome::Final
    }

    /// Lets an object go without its copies, because only the deletion of its CRD has deleted it.
    pub fn abandon(&self, key: &Key, uid: &str) {
        let mut state = self.state.lock();
        if let Some(tracked) = state.objects.get_mut(key).filter(|it| *it.object.declared.uid == *uid) {
            tracked.abandoned = true;
            self.host_queue.push(key.clone(), Priority::High);
        }
    }

    /// Passes a permit on to the member, or records a refusal. Either counts only for the decision that asked for it.
    fn apply_review(
        &self,
        key: &Key,
        request: &RemovalRequest,
        member: &str,
        reviewed: Result<Removal, Refusal>,
    ) -> ReviewOutcome {
        let mut state = self.state.lock();
        let State { objects, handles, .. } = &mut *state;
        let decision = objects.get_mut(key).and_then(|tracked| tracked.plan_state.current_mut());
        let decision = decision.filter(|decision| Arc::ptr_eq(&decision.source, &request.source));
        let decided = decision.and_then(|decision| decision.member_mut(member));
        let (Some(decided), Some(type_sync), Some(copy)) =
            (decided, handles.get(member).and_then(MemberHandle::type_sync), self.copy_key(key))
        else {
            return ReviewOutcome::Final;
        };
        match reviewed {
            Ok(removal) => {
                decided.refusal = None;
                type_sync.permit(&copy, removal);
                ReviewOutcome::Final
            }
            // A standing hold outlasts a failed review. If the copy went meanwhile, no other review would bring it back.
            Err(refusal)
                if refusal.problem.held_for.is_empty()
                    && matches!(decided.intent, Intent::Absent { stays_listed: true, .. }) =>
            {
                ReviewOutcome::Repeat
            }
            Err(refusal) => {
                let outcome = if refusal.is_final { ReviewOutcome::Final } else { ReviewOutcome::Repeat };
                decided.refusal = (refusal.problem.reason != Reason::Pending).then(|| refusal.into());
                outcome
            }
        }
    }

    async fn review_removal_from(
        &self,
        context: &ReviewContext<'_>,
        name: &str,
        action: Action,
    ) -> Result<Removal, Refusal> {
        let ReviewContext { request, plan, .. } = context;
        let connectivity = self.state.lock().handles.get(name).map(|handle| handle.registered.connectivity.clone());
        let Some(Connectivity::Up { client, is_host }) = connectivity else {
            return Err(not_yet("the member is away").into());
        };
        // Only reads that began after the quiet period can show what arrived during it, however long they took.
        let is_quiet = context.evidence.asked >= request.since + QUIET_PERIOD;
        let findings = Findings { is_quiet, ..Findings::default() };
        let mut facts = RemovalFacts { settings: &self.host.config.deletion_guard, is_host, findings };
        let mut has_looked_up = false;
        let look_up = |fact| {
            has_looked_up = true;
            self.look_up(context, name, &*client, fact)
        };
        match review_with_look_ups(plan, name, action, &mut facts, look_up).await? {
            Ok(removal) if !has_looked_up => return Ok(removal),
            Ok(_) => {}
            Err(problem) => {
                let is_final = !problem.held_for.is_empty() && !plan.may_clear_unnoticed(problem.held_for);
                return Err(Refusal { problem, is_final });
            }
        }
        self.review_again(context, name, action, &facts).await
    }

    /// Repeats a review on a second read of the host. A look-up can take seconds, in which the removal may have been taken
    /// back without our watches showing it yet.
    async fn review_again(
        &self,
        context: &ReviewContext<'_>,
        name: &str,
        action: Action,
        facts: &RemovalFacts<'_>,
    ) -> Result<Removal, Refusal> {
        let ReviewContext { key, request, plan, .. } = context;
        match context.second_read.after(Instant::now(), self.read_host(key, request)).await {
            FreshState::Evidence(evidence) => {
                let members = evidence.members.all();
                let later = self.plan_from(key, &evidence, &members);
                // A count is of one cause, and says nothing of another that has taken its place.
                let cause = |plan: &Plan<'_>| plan.member(name).map(|planned| plan.indirect_cause(planned.member));
                // The count has read the member by itself, and may have seen labels that were changed and changed back.
                let is_count_current = facts.findings.batch.is_none()
                    || evidence.members.version_of(name) == context.evidence.members.version_of(name);
                match review_removal(&later, name, action, facts) {
                    RemovalDecision::Permit(removal) if is_count_current && cause(plan) == cause(&later) => Ok(removal),
                    _ => Err(not_yet("the host has changed").into()),
                }
            }
            FreshState::Unusable(problem) => Err(problem.into()),
            FreshState::Outdated | FreshState::Abandon => Err(not_yet("the host has changed").into()),
        }
    }

    async fn look_up(
        &self,
        ReviewContext { key, request, evidence, .. }: &ReviewContext<'_>,
        name: &str,
        client: &dyn federation_deliver::MemberClient,
        fact: Fact,
    ) -> Result<LookUp, Problem> {
        if let Some(query) = Query::of_fact(&fact, &self.target, key.name(), &self.host.federation_id) {
            let names = client.query(query, OCCUPANTS_DEADLINE).await.and_then(Answer::into_occupants);
            return names.map(LookUp::Names).map_err(|error| unconfirmed("the member says what is in it", error));
        }
        match fact {
            Fact::Count(group) => {
                let versions =
                    InputVersions { member: evidence.members.version_of(name), namespace: evidence.namespace_version };
                self.guard
                    .size(group, name, versions, evidence.asked)
                    .await
                    .map(LookUp::Size)
                    .map_err(unconfirmed_by_host)
            }
            Fact::Inside => {
                let index = self.guard.index(Some(key.name()), evidence.asked).await.map_err(unconfirmed_by_host)?;
                let inside = index.get(&Group::Namespace(key.name().into()), name);
                Ok(LookUp::Names(Vec::from_iter(inside.map(|copies| copies.example.clone()))))
            }
            _ => {
                self.host_queue.push_after(
                    (*key).clone(),
                    request.since + QUIET_PERIOD - Instant::now(),
                    Priority::Low,
                );
                Ok(LookUp::Unavailable(not_yet("other objects may be going too")))
            }
        }
    }
}
