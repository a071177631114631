//! Decides each removal of a copy.
//!
//! The caches only say when to ask. [`evidence`] reads the object and its inputs from the host afresh, the planner plans
//! from those alone, and [`review_removal`] permits or refuses. This module looks up the facts that the review asks for,
//! and passes its permit on to the member. No other code gives a permit.
//!
//! [`schedule`] says when an object's review begins, and [`rounds`] lets the reviews of many objects share their reads.

mod definition;
mod evidence;
mod rounds;
mod schedule;
mod shared_reads;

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
use federation_runtime::{Key, Limiter, Priority, Queue, hash::HashMap};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};
use tracing::Instrument;

pub use self::schedule::{Awaiting, ReviewStep};
use self::{
    evidence::{Evidence, FreshState, PendingRemoval, RemovalRequest},
    rounds::{Pace, Rounds},
    schedule::QUIET_PERIOD,
    shared_reads::{unconfirmed, unconfirmed_by_host},
};
use super::{
    Controller,
    decision::{Intent, Refusal, Review},
    state::State,
};
use crate::{
    framework::spans,
    propagation::guard::{FreshRead, InputVersions},
    shared::{fleet::Connectivity, members::MemberHandle},
};

/// Each review has its object in memory.
const REVIEWS_AT_ONCE: usize = 64;
const MEMBERS_AT_ONCE: usize = 8;
const OCCUPANTS_DEADLINE: Duration = Duration::from_secs(15);
/// An older look-up permits nothing. A Namespace that was empty then may have been filled since.
const LOOK_UP_LIFE: Duration = Duration::from_secs(10);
/// A member that does not answer can keep only this many reviews for long. Any other gives up after `QUERY_PATIENCE`,
/// and is tried again later.
const QUERIES_PER_MEMBER: usize = 16;
const QUERY_PATIENCE: Duration = Duration::from_secs(2);

/// The reviews of one type.
#[derive(Default)]
pub struct Reviews {
    /// The objects with a member whose review is [`Review::Queued`].
    queue: Queue,
    first_reads: Rounds,
    /// The reads after a look-up wait behind no first read, so that what a member has answered does not age.
    second_reads: Rounds,
    /// The turn of the one read that needs no permit of the host's limiter.
    spare_read: tokio::sync::Mutex<()>,
    /// By member, the limit on its queries, for as long as there is one.
    queries: Mutex<HashMap<Box<str>, Arc<Semaphore>>>,
}

impl Reviews {
    /// The right to one query, unless the member is too slow with the earlier ones.
    async fn turn_to_query(&self, member: &str) -> Option<OwnedSemaphorePermit> {
        let limit = {
            let mut queries = self.queries.lock();
            queries.retain(|_, limit| Arc::strong_count(limit) > 1);
            queries.entry(member.into()).or_insert_with(|| Semaphore::new(QUERIES_PER_MEMBER).into()).clone()
        };
        timeout(QUERY_PATIENCE, limit.acquire_owned()).await.ok()?.ok()
    }
}

/// One question while it is being answered.
struct ReviewContext<'a> {
    key: &'a Key,
    request: &'a Arc<RemovalRequest>,
    evidence: &'a Evidence,
    plan: Plan<'a>,
    /// The host as it is after a slow look-up.
    second_read: FreshRead<FreshState>,
}

/// A refusal that status does not show, and that is followed by another try.
fn not_yet(cause: &str) -> Problem {
    Problem::transient(Reason::Pending, cause)
}

impl Controller {
    /// Works off the queue of reviews. A review holds a permit of the host's limiter only while it reads the host.
    pub async fn work_on_reviews(&self) {
        let limiter = Limiter::fixed(REVIEWS_AT_ONCE);
        let review = |key: Key, _| async move {
            if let Some(request) = self.begin_review(&key).map(Arc::new) {
                self.review_removals(&request).instrument(spans::object(&self.federated_kind, &key)).await;
            }
            self.end_review(&key);
        };
        let read = |requests: Vec<_>| async move { self.read_host(&requests).await };
        let Reviews { queue, first_reads, second_reads, .. } = &self.reviews;
        tokio::join!(
            queue.work(&limiter, review),
            first_reads.serve(Pace::Gathered, read),
            second_reads.serve(Pace::AtOnce, read),
        );
    }

    async fn review_removals(&self, request: &Arc<RemovalRequest>) {
        let key = &request.key;
        let evidence = match self.reviews.first_reads.read(request).await {
            FreshState::Evidence(evidence) => evidence,
            FreshState::Outdated => return,
            FreshState::Abandon => return self.abandon(key, request.source.uid()),
            FreshState::Unusable(problem) => {
                for PendingRemoval { member, .. } in &request.removals {
                    self.apply_review(request, member, Err(problem.clone().into()));
                }
                return;
            }
        };
        let members = evidence.members.all();
        let plan = self.plan_from(key, &evidence, &members);
        let context = &ReviewContext { key, request, evidence: &evidence, plan, second_read: FreshRead::default() };
        // Each review takes effect as it ends, so that no member waits for another's answer.
        let review = |PendingRemoval { member, action }| async move {
            self.apply_review(request, &member, self.review_removal_from(context, &member, action).await)
        };
        stream::iter(request.removals.clone()).for_each_concurrent(MEMBERS_AT_ONCE, review).await;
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
    /// A review that has to be repeated stays under way.
    fn apply_review(&self, request: &RemovalRequest, member: &str, reviewed: Result<Removal, Refusal>) {
        let mut state = self.state.lock();
        let State { objects, handles, member_changes, .. } = &mut *state;
        let Some(tracked) = objects.get_mut(&request.key) else { return };
        let decision = tracked.plan_state.reviewable_mut().filter(|it| !member_changes.has_changed(member, it.fleet));
        let may_be_slip = !tracked.object.declared.deleting
            && decision.as_ref().is_some_and(|decision| member_changes.is_redeclared(decision.fleet));
        let decided = decision.and_then(|it| it.member_mut(member)).filter(|it| it.review == Review::UnderWay);
        let (Some(decided), Some(type_sync), Some(copy)) =
            (decided, handles.get(member).and_then(MemberHandle::type_sync), self.copy_key(&request.key))
        else {
            return;
        };
        match reviewed {
            // Only the next plan tells whether the change to another member has made the removal a slip.
            Ok(_) if may_be_slip => {}
            Ok(removal) => {
                (decided.refusal, decided.review) = (None, Review::None);
                type_sync.permit(&copy, removal);
            }
            // A standing hold outlasts a failed review. If the copy went meanwhile, no other review would bring it back.
            Err(refusal)
                if refusal.problem.held_for.is_empty()
                    && matches!(decided.intent, Intent::Absent { stays_listed: true, .. }) => {}
            Err(mut refusal) => {
                refusal.is_final &= !(refusal.may_be_for_slip() && member_changes.is_redeclared(request.fleet));
                if refusal.is_final {
                    decided.review = Review::None;
                }
                decided.refusal = (refusal.problem.reason != Reason::Pending).then(|| refusal.into());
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
        let looked_up = Instant::now();
        match context.second_read.after(looked_up, self.reviews.second_reads.read(request)).await {
            FreshState::Evidence(_) if looked_up.elapsed() > LOOK_UP_LIFE => {
                Err(unconfirmed_by_host("it has answered too slowly").into())
            }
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
        ReviewContext { key, evidence, .. }: &ReviewContext<'_>,
        name: &str,
        client: &dyn federation_deliver::MemberClient,
        fact: Fact,
    ) -> Result<LookUp, Problem> {
        if let Some(query) = Query::of_fact(&fact, &self.target, key.name(), &self.host.federation_id) {
            let Some(_turn) = self.reviews.turn_to_query(name).await else {
                return Ok(LookUp::Unavailable(not_yet("the member has yet to answer earlier queries")));
            };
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
            _ => Ok(LookUp::Unavailable(not_yet("other objects may be going too"))),
        }
    }
}
