//! When the review of an object's removals begins, and when it is repeated.

use std::{sync::Arc, time::Duration};

use federation_deliver::SyncStatus;
use federation_plan::{guard::Action, status::holds};
use federation_runtime::{Backoff, Key, Priority};
use tokio::time::Instant;

use super::evidence::{PendingRemoval, RemovalRequest};
use crate::{
    framework::metrics::Outcome,
    propagation::sync::{
        Controller,
        decision::{Intent, Review, ReviewRetry},
        state::State,
        tracked::Tracked,
    },
    shared::{members::MemberHandle, namespaces::FederatedNamespace},
};

/// One `kubectl delete` or `apply` takes no longer than this to reach the rest of an application's objects.
pub const QUIET_PERIOD: Duration = Duration::from_secs(2);
/// How long a review waits for members that have yet to ask for their permit, so that one read serves them all.
const WAIT_FOR_MEMBERS: Duration = Duration::from_secs(1);
/// How long the status waits for a review that has begun. Another member's first copy may wait for that status.
const STATUS_PATIENCE: Duration = Duration::from_secs(5);

/// The members that wait for a permit for one object.
#[derive(Default)]
pub struct Awaiting {
    pub members: Vec<Arc<str>>,
    /// Another member has a copy that is to go, and has not answered yet.
    pub expects_more: bool,
}

#[derive(PartialEq)]
pub enum ReviewStep {
    /// A review is about to begin or is under way. The status waits for it, and its end queues the object again.
    Pending,
    /// No review is due now, or one takes too long to wait for. The status may say how the last one has ended.
    NotAwaited,
}

impl Controller {
    /// Queues the review of the removals that are `awaiting` one, if it is due.
    pub fn ask_for_review(
        &self,
        key: &Key,
        tracked: &mut Tracked,
        awaiting: &Awaiting,
        namespace: Option<&FederatedNamespace>,
    ) -> ReviewStep {
        let Tracked { object, plan_state, removing_since, review_awaited_until, .. } = tracked;
        let (Some(decision), Some(since)) = (plan_state.current_mut(), *removing_since) else {
            return ReviewStep::NotAwaited;
        };
        if decision.members.iter().any(|decided| matches!(decided.review, Review::Queued | Review::UnderWay)) {
            match review_awaited_until.map(|until| until.saturating_duration_since(Instant::now())) {
                Some(Duration::ZERO) => return ReviewStep::NotAwaited,
                // This pass over the object has cleared the timer that the start of the review set.
                Some(rest) => self.host_queue.push_after(key.clone(), rest, decision.priority),
                None => {}
            }
            return ReviewStep::Pending;
        }
        let has_failed = |member: &Arc<str>| decision.member_mut(member).is_some_and(|it| it.review == Review::Failed);
        if awaiting.members.iter().all(has_failed)
            && let Some(retry) = decision.review_retry.as_ref().filter(|retry| retry.at > Instant::now())
        {
            self.host_queue.push_after(key.clone(), retry.at - Instant::now(), Priority::Low);
            return ReviewStep::NotAwaited;
        }

        // In a protected namespace, a review before the end of the quiet period could only ask for another one.
        let needs_quiet = object.declared.deleting
            && !self.target.is_namespace()
            && namespace.is_some_and(|namespace| namespace.marks.protect)
            && holds(&object.status()).next().is_none();
        let wait = match awaiting.expects_more {
            _ if needs_quiet => QUIET_PERIOD,
            true => WAIT_FOR_MEMBERS,
            false => Duration::ZERO,
        };
        if since + wait > Instant::now() {
            self.host_queue.push_after(key.clone(), since + wait - Instant::now(), decision.priority);
            return ReviewStep::Pending;
        }
        for member in &awaiting.members {
            if let Some(decided) = decision.member_mut(member) {
                decided.review = Review::Queued;
            }
        }
        *review_awaited_until = None;
        let is_retry = decision.review_retry.is_some();
        self.reviews.queue.push(key.clone(), if is_retry { Priority::Low } else { decision.priority });
        ReviewStep::Pending
    }

    /// Takes on the queued removals that still wait for a permit, if there are any.
    pub(super) fn begin_review(&self, key: &Key) -> Option<RemovalRequest> {
        let State { objects, handles, member_changes, .. } = &mut *self.state.lock();
        let Tracked { object, plan_state, removing_since, review_awaited_until, .. } = &mut **objects.get_mut(key)?;
        let (decision, copy) = (plan_state.reviewable_mut()?, self.copy_key(key)?);
        let mut removals = Vec::new();
        for decided in decision.members.iter_mut().filter(|decided| decided.review == Review::Queued) {
            let type_sync = handles.get(&decided.member).and_then(MemberHandle::type_sync);
            if type_sync.is_some_and(|type_sync| type_sync.status(&copy) == SyncStatus::AwaitingPermit) {
                let action = if matches!(decided.intent, Intent::Present) { Action::Replace } else { Action::Remove };
                removals.push(PendingRemoval { member: decided.member.clone(), action });
                decided.review = Review::UnderWay;
            } else {
                decided.review = Review::None;
            }
        }
        *review_awaited_until = Some(Instant::now() + STATUS_PATIENCE);
        self.host_queue.push_after(key.clone(), STATUS_PATIENCE, decision.priority);
        (!removals.is_empty()).then(|| RemovalRequest {
            key: key.clone(),
            source: decision.source.clone(),
            fleet: member_changes.version(),
            version: object.version,
            removals,
            since: removing_since.unwrap_or_else(Instant::now),
            is_of_tombstone: object.declared.tombstone.is_some(),
            staged: decision.staged_deletion.clone(),
        })
    }

    /// Sets the time at which what is still under way is tried again, and queues the object for its status.
    pub(super) fn end_review(&self, key: &Key) {
        let mut state = self.state.lock();
        let Some(Tracked { plan_state, removing_since, .. }) = state.objects.get_mut(key).map(Box::as_mut) else {
            return;
        };
        let Some(decision) = plan_state.last_mut() else { return };
        let mut has_failed = false;
        for decided in decision.members.iter_mut().filter(|decided| decided.review == Review::UnderWay) {
            (decided.review, has_failed) = (Review::Failed, true);
        }
        let failures = decision.review_retry.take().map_or(0, |retry| retry.failures) + 1;
        if has_failed {
            self.reconciles.begin().note(Outcome::NeedsRecheck);
            let at = Instant::now() + Backoff::DEFAULT.after(failures);
            let quiet = removing_since.map(|since| since + QUIET_PERIOD).filter(|quiet| *quiet > Instant::now());
            decision.review_retry = Some(ReviewRetry { at: quiet.map_or(at, |quiet| quiet.min(at)), failures }.into());
        }
        self.host_queue.push(key.clone(), decision.priority);
    }
}
