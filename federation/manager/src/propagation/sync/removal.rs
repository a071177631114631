//! Has each removal reviewed, looks up what the review needs, and turns its answer into a permit or a refusal.

use std::{fmt::Display, sync::Arc, time::Duration};

use federation_deliver::{Answer, Query};
use federation_plan::{
    Problem, Reason,
    copy::Removal,
    guard::Action,
    index::Group,
    planner::Plan,
    prune::{Fact, Findings, LookUp, RemovalDecision, RemovalFacts, review_removal, review_with_look_ups},
    render::SourceMark,
};
use federation_runtime::{Key, Priority, Version};
use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::{
    Controller, State,
    decision::{Intent, Refusal},
    evidence::{Evidence, FreshState},
    tombstones::StagedDeletion,
};
use crate::{
    propagation::guard::{FreshRead, InputVersions},
    shared::{fleet::Connectivity, members::MemberHandle},
};

const MEMBERS_AT_ONCE: usize = 8;
const OCCUPANTS_DEADLINE: Duration = Duration::from_secs(15);
/// One `kubectl delete` or `apply` takes no longer than this to reach the rest of an application's objects.
const QUIET_PERIOD: Duration = Duration::from_secs(2);

pub(super) struct RemovalRequest {
    /// That of the decision which asks.
    pub source: Arc<SourceMark>,
    /// The latest that the object is known to have had.
    pub version: Version,
    pub members: Vec<(Arc<str>, Action)>,
    /// When the first of these removals was asked for.
    pub since: Instant,
    /// The object is tracked through its tombstone.
    pub is_of_tombstone: bool,
    pub staged: Option<Arc<StagedDeletion>>,
}

/// One question while it is being answered.
struct ReviewContext<'a> {
    key: &'a Key,
    request: &'a RemovalRequest,
    evidence: &'a Evidence,
    plan: Plan<'a>,
    /// The host as it is after a slow look-up.
    second_read: FreshRead<FreshState>,
}

type Reviewed = Result<Removal, Refusal>;

fn unconfirmed(who: &str, cause: impl Display) -> Problem {
    Problem::transient(Reason::DeletionFailed, format!("the copy is kept until {who}: {cause}"))
}

pub(super) fn unconfirmed_by_host(cause: impl Display) -> Problem {
    unconfirmed("the host confirms its removal", cause)
}

/// A refusal that status does not show, and that is followed by another try.
fn not_yet(cause: &str) -> Problem {
    Problem::transient(Reason::Pending, cause)
}

impl Controller {
    /// Returns whether the matter is settled. If not, it must be asked again.
    pub(super) async fn review_removals(&self, key: &Key, request: &RemovalRequest) -> bool {
        let evidence = match self.read_host(key, request).await {
            FreshState::Evidence(evidence) => evidence,
            FreshState::Outdated => return false,
            FreshState::Abandon => {
                self.abandon(key, request.source.uid());
                return true;
            }
            FreshState::Unusable(problem) => {
                for (member, _) in &request.members {
                    self.apply_review(key, request, member, Err(problem.clone().into()));
                }
                return false;
            }
        };
        let members = evidence.members.all();
        let plan = self.plan_from(key, &evidence, &members);
        let context = &ReviewContext { key, request, evidence: &evidence, plan, second_read: FreshRead::default() };
        // Each verdict takes effect as it comes, so that no member waits for another's answer.
        let review_removal_from = |(member, action): (Arc<str>, Action)| async move {
            self.apply_review(key, request, &member, self.review_removal_from(context, &member, action).await)
        };
        let outcomes: Vec<bool> = stream::iter(request.members.clone())
            .map(review_removal_from)
            .buffer_unordered(MEMBERS_AT_ONCE)
            .collect()
            .await;
        let settled = !outcomes.contains(&false);
        if settled {
            let priority =
                self.state.lock().objects.get(key).and_then(|tracked| Some(tracked.decision.as_ref()?.priority));
            self.host_queue.push(key.clone(), priority.unwrap_or(Priority::Low));
        }
        settled
    }

    pub(super) fn abandon(&self, key: &Key, uid: &str) {
        let mut state = self.state.lock();
        if let Some(tracked) = state.objects.get_mut(key).filter(|it| *it.object.declared.uid == *uid) {
            tracked.abandoned = true;
            self.host_queue.push(key.clone(), Priority::High);
        }
    }

    /// A verdict counts only for the decision that asked for it. Returns whether it is final.
    fn apply_review(&self, key: &Key, request: &RemovalRequest, member: &str, reviewed: Reviewed) -> bool {
        let mut state = self.state.lock();
        let State { objects, handles, .. } = &mut *state;
        let decision = objects.get_mut(key).filter(|tracked| tracked.decided).and_then(|it| it.decision.as_mut());
        let decision = decision.filter(|decision| Arc::ptr_eq(&decision.source, &request.source));
        let decided = decision.and_then(|decision| decision.member_mut(member));
        let (Some(decided), Some(type_sync), Some(copy)) =
            (decided, handles.get(member).and_then(MemberHandle::type_sync), self.copy_key(key))
        else {
            return true;
        };
        match reviewed {
            Ok(removal) => {
                decided.refusal = None;
                type_sync.permit(&copy, removal);
                true
            }
            // A standing hold outlasts a failed review. If the copy went meanwhile, no other review would bring it back.
            Err(refusal)
                if refusal.problem.held_for.is_empty()
                    && matches!(decided.intent, Intent::Absent { stays_listed: true, .. }) =>
            {
                false
            }
            Err(refusal) => {
                let is_final = refusal.is_final;
                decided.refusal = (refusal.problem.reason != Reason::Pending).then(|| refusal.into());
                is_final
            }
        }
    }

    async fn review_removal_from(&self, context: &ReviewContext<'_>, name: &str, action: Action) -> Reviewed {
        let ReviewContext { key, request, plan, .. } = context;
        let link = self.state.lock().handles.get(name).map(|handle| handle.registered.connectivity.clone());
        let Some(Connectivity::Up { client, is_host }) = link else { return Err(not_yet("the member is away").into()) };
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
        // A look-up can take seconds. The removal may have been taken back meanwhile, with our watches lagging.
        match context.second_read.after(Instant::now(), self.read_host(key, request)).await {
            FreshState::Evidence(evidence) => {
                let members = evidence.members.all();
                let later = self.plan_from(key, &evidence, &members);
                // A count is of one cause, and says nothing of another that has taken its place.
                let cause = |plan: &Plan<'_>| plan.member(name).map(|planned| plan.indirect_cause(planned.member));
                // The count has read the member by itself, and may have seen labels that were changed and changed back.
                let is_count_current = facts.findings.batch.is_none()
                    || evidence.members.version_of(name) == context.evidence.members.version_of(name);
                match review_removal(&later, name, action, &facts) {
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
        member: &dyn federation_deliver::MemberClient,
        fact: Fact,
    ) -> Result<LookUp, Problem> {
        if let Some(query) = Query::of_fact(&fact, &self.target, key.name(), &self.host.federation_id) {
            let names = member.query(query, OCCUPANTS_DEADLINE).await.and_then(Answer::into_occupants);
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
