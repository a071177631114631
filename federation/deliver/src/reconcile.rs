//! The reconcile loop, which takes one copy step by step to its desired state.

use std::time::Duration;

use federation_plan::copy::{Desired, Removal, Step, ownership::Integrity};
use federation_runtime::{ApiError, Key, Priority, Request};

use crate::{
    cache::{Decision, Knowledge, Observation},
    syncer::{Failure, Syncer, log::log_in_span},
};

/// The most steps in one turn, which is enough for an adoption that meets a conflict. A copy that needs more goes to
/// the back of the queue.
const MAX_STEPS: usize = 8;

impl Syncer {
    /// One turn of a copy from the work queue. It ends when the copy needs no request, or a step fails.
    pub(crate) async fn reconcile(&self, key: Key) {
        let mut conflict = None;
        for taken in 0..=MAX_STEPS {
            let decision = {
                let mut cache = self.cache.lock();
                let knowledge = if taken == 0 { Knowledge::FromEarlierTurn } else { Knowledge::FromThisTurn };
                let Some(decision) = cache.decide(&key, knowledge) else { return cache.went_idle(&key) };
                decision
            };
            if taken == MAX_STEPS {
                return match conflict {
                    Some(problem) => self.cache.lock().failed(&key, &decision, problem, Duration::ZERO),
                    None => self.queue.push(key, Priority::High),
                };
            }
            match self.take_step(&key, &decision).await {
                Ok(()) if self.cache.lock().take_stop(&key) => return,
                Ok(()) => {}
                // The write's preconditions failed, so the copy is read and the step decided again.
                Err(Failure::Api(error)) if error.is_conflict() || error.is_absent() => {
                    conflict = Some(self.problem_of(&decision, &error));
                    self.cache.lock().outdated(&key, &decision);
                }
                Err(Failure::Declined(problem)) => {
                    return self.cache.lock().failed(&key, &decision, problem, Duration::ZERO);
                }
                Err(Failure::Api(error)) => {
                    let problem = self.problem_of(&decision, &error);
                    log_in_span!(DEBUG, self, Some(&key), reason = problem.reason.as_str(), "{problem}");
                    return self.cache.lock().failed(&key, &decision, problem, error.retry_after());
                }
            }
        }
    }

    async fn take_step(&self, key: &Key, decision: &Decision) -> Result<(), Failure> {
        let _timer = crate::metrics::time(&decision.step);
        match (&decision.step, &decision.desired, &decision.copy) {
            (Step::Create, Desired::Present { manifest, source, .. }, _) => {
                self.create(key, decision, manifest, source).await
            }
            (Step::Update, Desired::Present { manifest, source, .. }, Some(copy)) => {
                self.update(key, decision, copy, manifest, source).await
            }
            (Step::Delete, desired, Some(copy)) if let Some(Removal::Delete(options)) = desired.permit() => {
                if let Desired::Present { options: apply_options, .. } = desired {
                    // The deletion's precondition is this version, so a volume claim cannot be bound in between.
                    let path = self.written_to(decision).path(key);
                    let Some(live) = self.read_if_unchanged(key, decision, &path).await? else { return Ok(()) };
                    self.check_replacement(key, *apply_options, &live, options).await?;
                }
                Ok(self.delete(key, decision, copy, options).await?)
            }
            (Step::Orphan, _, Some(copy)) => Ok(self.orphan(key, decision, copy).await?),
            _ => Ok(self.read_copy(key, decision).await?),
        }
    }

    fn served_path(&self, key: &Key) -> String {
        self.served.lock().path(key)
    }

    /// Reads the copy into the cache. Values are read only where `managedFields` cannot show drift.
    async fn read_copy(&self, key: &Key, decision: &Decision) -> Result<(), ApiError> {
        let doubtful = decision.copy.as_ref().is_some_and(|copy| matches!(copy.integrity, Integrity::Doubtful { .. }));
        let request = match doubtful {
            true => self.get_whole(key, self.written_to(decision).path(key)),
            false if self.spec.reads_bodies() => self.get_whole(key, self.served_path(key)),
            false => Request::get(self.served_path(key)).metadata(),
        };
        match self.api.find(request).await? {
            None => self.cache.lock().not_found(key, decision),
            Some(object) => {
                let whole = doubtful.then(|| serde_json::from_slice(&object)).transpose()?;
                self.cache.lock().read(key, decision, Observation::decode(&self.spec, &object)?, whole.as_ref());
            }
        }
        Ok(())
    }
}
