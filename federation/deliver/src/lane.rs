//! Takes one copy step by step to where its order wants it.

use std::time::Duration;

use federation_crds::marks::ON_IMMUTABLE_ANNOTATION;
use federation_plan::{
    Problem, Reason,
    copy::{CopyRecord, Desired, Removal, Step, ownership::Integrity},
};
use federation_runtime::{ApiError, Key, Priority, Request, Resource};

use crate::{
    failure::Failure,
    flawed::is_flaw,
    immutable::{is_immutable, without_quoted_values},
    observe::not_served,
    push::Copies,
    refusal::may_pass,
    sighting::Observation,
    table::Job,
};

/// Enough for an adoption that meets a conflict. An object that needs more goes to the back of the queue.
const MAX_STEPS: usize = 8;

impl Copies {
    pub(crate) async fn deliver(&self, key: Key) {
        let mut conflict = None;
        for taken in 0..=MAX_STEPS {
            let job = {
                let mut table = self.table.lock();
                let Some(job) = table.job(&key, taken == 0) else { return table.rested(&key) };
                job
            };
            if taken == MAX_STEPS {
                return match conflict {
                    Some(problem) => self.table.lock().failed(&key, &job, problem, Duration::ZERO),
                    None => self.queue.push(key, Priority::High),
                };
            }
            match self.take_step(&key, &job).await {
                Ok(()) if self.table.lock().take_halt(&key) => return,
                Ok(()) => {}
                // Every write states what it was decided on. Where that no longer holds, decide again.
                Err(Failure::Api(error)) if error.is_conflict() || error.is_absent() => {
                    conflict = Some(self.explain(&job, &error));
                    self.table.lock().outdated(&key, &job);
                }
                Err(Failure::Declined(problem)) => {
                    return self.table.lock().failed(&key, &job, problem, Duration::ZERO);
                }
                Err(Failure::Api(error)) => {
                    let problem = self.explain(&job, &error);
                    tracing::debug!(%key, reason = problem.reason.as_str(), "{problem}");
                    return self.table.lock().failed(&key, &job, problem, error.retry_after());
                }
            }
        }
    }

    async fn take_step(&self, key: &Key, job: &Job) -> Result<(), Failure> {
        let _timer = crate::metrics::time(&job.step);
        match (&job.step, &job.order, &job.copy) {
            (Step::Create, Desired::Present { manifest, source, .. }, _) => {
                self.create(key, job, manifest, source).await
            }
            (Step::Update, Desired::Present { manifest, source, .. }, Some(copy)) => {
                self.update(key, job, copy, manifest, source).await
            }
            (Step::Delete, order, Some(copy)) if let Some(Removal::Delete(options)) = order.permit() => {
                if let Desired::Present { options: terms, .. } = order {
                    // The deletion's precondition is this version, so a claim cannot be bound in between.
                    let path = self.written_to(job).path(key);
                    let Some(live) = self.read_as_judged(key, job, &path).await? else { return Ok(()) };
                    self.check_replacement(key, *terms, &live, options).await?;
                }
                Ok(self.delete(key, job, copy, options).await?)
            }
            (Step::Orphan, _, Some(copy)) => Ok(self.release(key, job, copy).await?),
            _ => Ok(self.look(key, job).await?),
        }
    }

    async fn look(&self, key: &Key, job: &Job) -> Result<(), ApiError> {
        let doubtful = job.copy.as_ref().is_some_and(|copy| matches!(copy.integrity, Integrity::Doubtful { .. }));
        let request = match doubtful {
            true => Request::get(self.written_to(job).path(key)),
            false => self.lean(Request::get(self.served.lock().path(key))),
        };
        match self.api.find(request).await? {
            None => self.table.lock().not_found(key, job),
            Some(object) => {
                let whole = doubtful.then(|| serde_json::from_slice(&object)).transpose()?;
                self.table.lock().read(key, job, Observation::decode(&self.spec, &object)?, whole.as_ref());
            }
        }
        Ok(())
    }

    /// The type at the version of the job's manifest.
    pub(crate) fn written_to(&self, job: &Job) -> Resource {
        match &job.order {
            Desired::Present { manifest, .. } => self.spec.resource.at_version(manifest.version()),
            _ => self.spec.resource.clone(),
        }
    }

    pub(crate) fn explain(&self, job: &Job, error: &ApiError) -> Problem {
        let (failed, timed_out) = match job.step {
            Step::Create => (Reason::CreationFailed, Reason::CreationTimedOut),
            Step::Update => (Reason::UpdateFailed, Reason::UpdateTimedOut),
            Step::Delete => (Reason::DeletionFailed, Reason::DeletionTimedOut),
            Step::Orphan => (Reason::LabelRemovalFailed, Reason::LabelRemovalTimedOut),
            _ => (Reason::RetrievalFailed, Reason::RetrievalFailed),
        };
        // Admission sees the stored object on a delete too, and may quote it.
        let message = match error {
            _ if self.spec.target.has_secret_values() => error.without_values(),
            _ if is_immutable(error) => without_quoted_values(error),
            _ => error.to_string(),
        };
        match (error, error.code(), error.missing_object()) {
            (ApiError::Deadline(_), ..) => Problem::transient(timed_out, message),
            (_, _, Some(("namespaces", name))) => {
                Problem::transient(failed, format!("namespace {name:?} does not exist in the member"))
            }
            (_, _, Some(("serviceaccounts", name))) => {
                Problem::transient(failed, format!("ServiceAccount {name:?} does not exist in the member"))
            }
            _ if is_immutable(error)
                && job.copy.as_ref().is_some_and(CopyRecord::is_ours)
                && self.spec.target.may_be_recreated()
                && !job.order.options().recreate_if_immutable =>
            {
                let remedy =
                    format!("undo the change, or allow deleting the copy with {ON_IMMUTABLE_ANNOTATION}=Recreate");
                Problem::terminal(failed, format!("a field cannot be changed; {remedy}: {message}"))
            }
            (ApiError::NotServed(_), ..) => not_served(&self.written_to(job)),
            _ if may_pass(error) => Problem::transient(failed, message),
            (_, Some(400 | 413 | 422), _) => Problem::terminal(failed, message),
            // An apply answers 500 to a value of the wrong type.
            _ if is_flaw(error) || error.is_too_large() => Problem::terminal(failed, message),
            _ => Problem::transient(failed, message),
        }
    }
}
