//! What an order would do to a copy. It takes the lane's own decision, and makes each write as a dry run.

use federation_plan::{
    Manifest, Preconditions, Problem, Source,
    gate::{DeleteOptions, Removal},
    ownership::{Integrity, claim_displaced, drop_released},
    shown,
    step::{Order, Seen, Step, next_step},
};
use federation_runtime::{ApiError, Key, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    apply::is_immutable,
    flawed::{Write, is_flaw},
    push::Copies,
    sighting::Sighting,
    table::Job,
};

/// It crosses the link as JSON, so its names are protocol. A Secret's values are masked before it is made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Forecast {
    pub effect: Effect,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Unchanged,
    Create,
    Change,
    /// Deleted and created again.
    Replace,
    Remove,
    /// It stays, without our marks.
    Release,
    /// It would wait for an approval.
    Held,
    /// A pause, or somebody else's object, is in the way.
    Blocked,
    Refused,
}

impl Forecast {
    pub fn of(effect: Effect, message: Option<String>) -> Self {
        Self { effect, message, ..Self::default() }
    }

    pub fn of_problem(problem: Problem, otherwise: Effect) -> Self {
        Self::of(if problem.held_for.is_empty() { otherwise } else { Effect::Held }, Some(problem.message))
    }
}

impl Copies {
    /// The gate and the guard are the caller's to ask.
    pub(crate) async fn rehearse(&self, key: &Key, mut order: Order) -> Result<Forecast, ApiError> {
        order.grant(Removal::Delete(DeleteOptions::default()));
        let mut job = Job { step: Step::Look, order, copy: None, version: Default::default(), repairs: false };
        let path = &self.written_to(&job).path(key);
        let json = match self.api.find(Request::get(path)).await {
            // The type is not served, which a create finds out too.
            Err(error) if error.is_not_served() => None,
            found => found?,
        };
        let live = json.as_deref().map(serde_json::from_slice::<Value>).transpose()?;
        // The caller names both the path and the kind, and only the kind decides what is masked.
        if live.as_ref().is_some_and(|live| {
            !self.spec.target.holds_secrets() && live["kind"] == "Secret" && live["apiVersion"] == "v1"
        }) {
            return Err(ApiError::Transport(format!("{key} is a Secret, and no {}", self.spec.target.kind)));
        }
        let found = json.as_deref().map(|json| Sighting::decode(&self.spec, json)).transpose()?;
        job.copy = found.as_ref().map(|found| {
            let mut copy =
                found.record(&self.spec.federation_id, Integrity::observed(found.meta.managed_fields.clone(), None));
            if let Some(manifest) = job.order.manifest().filter(|manifest| copy.digest == Some(manifest.digest())) {
                copy.check(&self.spec.target, manifest, job.order.terms().undo_hand_edits, live.as_ref());
            }
            copy
        });
        job.step = next_step(&job.order, &job.copy.clone().map_or(Seen::Absent, Seen::Present), self.spec.policy);

        let outcome = match (&job.step, &job.order, found.as_ref().zip(live.as_ref())) {
            (Step::Create, Order::Hold { manifest, source, .. }, _) => self.try_create(path, manifest, source).await,
            (Step::Update, Order::Hold { manifest, source, .. }, Some(copy)) => {
                let write = Write { path, manifest, source, preconditions: Preconditions::default() };
                self.try_update(key, &write, &job, copy).await
            }
            (Step::Delete, ..) => Ok(Forecast::of(Effect::Remove, None)),
            (Step::Release, ..) => Ok(Forecast::of(Effect::Release, None)),
            (Step::Blocked(problem), ..) => Ok(Forecast::of_problem(problem.clone(), Effect::Blocked)),
            _ => Ok(Forecast::default()),
        };
        let mut forecast = match outcome {
            // With these the question has failed, and not the write.
            Err(error) if matches!(error.code(), None | Some(401 | 429 | 502..)) || lacks_right(&error) => {
                return Err(if self.spec.target.holds_secrets() {
                    ApiError::Transport(error.without_values())
                } else {
                    error
                });
            }
            Err(error) => Forecast::of_problem(self.explain(&job, &error), Effect::Refused),
            Ok(forecast) => forecast,
        };
        if forecast.after.is_some() {
            [forecast.before, forecast.after] = shown::side_by_side(&self.spec.target, [live, forecast.after]);
        }
        // Only our marks would be written.
        Ok(if forecast.after.is_some() && forecast.before == forecast.after && forecast.message.is_none() {
            Forecast::default()
        } else {
            forecast
        })
    }

    async fn try_create(&self, path: &str, manifest: &Manifest, source: &Source) -> Result<Forecast, ApiError> {
        let write = Write { path, manifest, source, preconditions: Preconditions::default() };
        let untried = match self.try_apply(&write).await {
            Ok((.., warning)) => warning,
            Err(error) => match error.missing_object() {
                Some((plural @ ("namespaces" | "serviceaccounts"), name)) => {
                    Some(format!("no dry run is possible until the member has {plural}/{name}"))
                }
                _ => return Err(error),
            },
        };
        // What the server would allocate differs from run to run, and says nothing about the change.
        Ok(Forecast { after: Some(manifest.to_value()), ..Forecast::of(Effect::Create, untried) })
    }

    async fn try_update(
        &self,
        key: &Key,
        write: &Write<'_>,
        job: &Job,
        (found, live): (&Sighting, &Value),
    ) -> Result<Forecast, ApiError> {
        let entries = &found.meta.managed_fields;
        let (manifest, claimed) = &self.prepare_update(write, job, entries, live).await?;
        let may_recreate = job.order.terms().recreate_if_immutable
            && job.copy.as_ref().is_some_and(|copy| copy.is_ours())
            && self.spec.target.may_be_recreated();
        let untried = |effect, cause: &str| {
            let message = format!("{cause}, so the live copy is set against the bare manifest");
            Ok(Forecast { after: Some(manifest.to_value()), ..Forecast::of(effect, Some(message)) })
        };
        match self.try_apply(&Write { manifest, preconditions: Preconditions::default(), ..*write }).await {
            Ok((result, mut after, warning)) => {
                claimed.iter().for_each(|claimed| drop_released(&mut after, &result.meta.managed_fields, claimed));
                Ok(Forecast { after: Some(after), ..Forecast::of(Effect::Change, warning) })
            }
            Err(error) if is_immutable(&error) && may_recreate => {
                self.only_name_is_taken(key, job, write.manifest, write.source).await?;
                untried(Effect::Replace, "a field cannot be changed")
            }
            Err(error)
                if error.code() == Some(422)
                    && !is_immutable(&error)
                    && claim_displaced(manifest, live, entries).is_some() =>
            {
                untried(Effect::Change, "the change takes two writes, which no dry run can try")
            }
            Err(error) => Err(error),
        }
    }

    /// Also returns a warning of what the member would ignore.
    async fn try_apply(&self, write: &Write<'_>) -> Result<(Sighting, Value, Option<String>), ApiError> {
        let (json, flaws) = match self.api.send(write.apply(write.manifest).dry_run()).await {
            Err(error) if is_flaw(&error) => {
                let flaws = self.learn_flaws(write).await?;
                (self.api.send(write.apply(&flaws.applicable(write.manifest)).dry_run()).await?, Some(flaws))
            }
            outcome => (outcome?, None),
        };
        let mut object = serde_json::from_slice(&json)?;
        flaws
            .iter()
            .filter(|flaws| flaws.has_repeats())
            .for_each(|flaws| flaws.restore_repeats(write.manifest, &mut object));
        Ok((Sighting::decode(&self.spec, &json)?, object, flaws.map(|flaws| flaws.record().warning())))
    }
}

/// A refusal by RBAC is about who asks, who need not be the manager.
fn lacks_right(error: &ApiError) -> bool {
    error.code() == Some(403) && error.to_string().contains(" cannot patch resource ")
}
