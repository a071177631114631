//! What an order would do to a copy. It takes the lane's own decision, and makes each write as a dry run.

use federation_plan::{
    Problem,
    copy::{Desired, Removal, Seen, Step, is_adoption, next_step, ownership::Integrity},
    render::{Preconditions, shown},
    source::{DeleteOptions, Propagation},
};
use federation_runtime::{ApiError, Key, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    apply::Live,
    failure::Failure,
    flawed::Write,
    immutable::{Refused, Remedy, is_immutable},
    preparation::Preparation,
    push::Copies,
    refusal::is_invalid,
    table::Job,
    trial::Trial,
    update::retired_version,
};

const MOST_PATHS: usize = 100;

/// It crosses the link as JSON, so its names are protocol. A Secret's values are masked before it is made.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DryRunResult {
    pub effect: Effect,
    pub before: Option<Value>,
    pub after: Option<Value>,
    pub message: Option<String>,
    /// The names of the causes, for [`Effect::Held`].
    pub causes: Vec<String>,
    /// For [`Effect::Create`]: the member does not have the namespace yet.
    pub lacks_namespace: bool,
    /// With [`Effect::Unchanged`], `None` comes only from an agent that is too old to look for such fields.
    pub extras: Option<ExtraFields>,
}

/// The paths of a copy's fields that its manifest lacks, and that are no defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct ExtraFields {
    /// The member has added these, and they stay.
    pub foreign: Vec<String>,
    /// These foreign ones may be from an earlier template, which an earlier release failed to remove.
    pub doubtful: Vec<String>,
    /// An earlier release has left these, and the next edit removes them.
    pub leftover: Vec<String>,
}

impl ExtraFields {
    fn of(Preparation { extras, leftovers, .. }: &Preparation<'_>, live: &Live) -> Self {
        let some = |mut paths: Vec<String>| {
            paths.truncate(MOST_PATHS);
            paths
        };
        let doubtful = some(extras.doubtful_paths(live.entries()));
        Self { foreign: some(extras.foreign_paths()), doubtful, leftover: some(leftovers.clone()) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Unchanged,
    Create,
    /// An object of the member's own becomes a copy.
    Adopt,
    Change,
    /// Deleted and created again.
    Replace,
    Remove,
    /// It stays, without our marks.
    #[serde(rename = "Release")]
    Orphan,
    /// It would wait for an approval.
    Held,
    /// A pause, or somebody else's object, is in the way.
    Blocked,
    Refused,
}

impl DryRunResult {
    pub fn of(effect: Effect, message: Option<String>) -> Self {
        Self { effect, message, ..Self::default() }
    }

    pub fn of_problem(problem: Problem, otherwise: Effect) -> Self {
        let effect = if problem.held_for.is_empty() { otherwise } else { Effect::Held };
        Self { causes: problem.held_for.names(), ..Self::of(effect, Some(problem.message)) }
    }
}

impl Copies {
    /// The gate and the guard are the caller's to ask.
    pub(crate) async fn rehearse(&self, key: &Key, mut order: Desired) -> Result<DryRunResult, ApiError> {
        order.attach_permit(Removal::Delete(DeleteOptions::default()));
        let mut job = Job { step: Step::Read, order, copy: None, version: Default::default(), repairs: false };
        let path = &self.written_to(&job).path(key);
        let json = match self.api.find(Request::get(path)).await {
            // The type is not served, which a create finds out too.
            Err(error) if error.is_not_served() => None,
            found => found?,
        };
        let live = json.as_deref().map(|json| self.decode_live(json)).transpose()?;
        // The caller names both the path and the kind, and only the kind decides what is masked.
        if live.as_ref().is_some_and(|Live { object: live, .. }| {
            !self.spec.target.has_secret_values() && live["kind"] == "Secret" && live["apiVersion"] == "v1"
        }) {
            return Err(ApiError::Transport(format!("{key} is a Secret, and no {}", self.spec.target.kind)));
        }
        job.copy = live.as_ref().map(|Live { sighting: found, object }| {
            let mut copy =
                found.record(&self.spec.federation_id, Integrity::observed(found.meta.managed_fields.clone(), None));
            if let Some(manifest) = job.order.manifest().filter(|manifest| copy.digest == Some(manifest.digest())) {
                copy.check(&self.spec.target, manifest, job.order.options().undo_hand_edits, Some(object));
            }
            copy
        });
        job.step = next_step(&job.order, &job.copy.clone().map_or(Seen::Absent, Seen::Present), self.spec.policy);

        let write = match &job.order {
            Desired::Present { manifest, source, .. } => {
                Some(Write { path, manifest, source, copy: job.copy.as_ref(), preconditions: Preconditions::default() })
            }
            _ => None,
        };
        let outcome = match (&job.step, &write, &live) {
            (Step::Create, Some(write), _) => self.try_create(write).await,
            (Step::Update, Some(write), Some(live)) => {
                self.try_update(&Trial { copies: self, key, job: &job, write, live }).await
            }
            (Step::InSync, Some(write), Some(live)) => {
                self.find_extras(&Trial { copies: self, key, job: &job, write, live }).await
            }
            (Step::Delete, ..) => Ok(DryRunResult::of(Effect::Remove, None)),
            (Step::Orphan, ..) => Ok(DryRunResult::of(Effect::Orphan, None)),
            (Step::Blocked(problem), ..) => Ok(DryRunResult::of_problem(problem.clone(), Effect::Blocked)),
            _ => Ok(DryRunResult { extras: Some(ExtraFields::default()), ..DryRunResult::default() }),
        };
        let mut forecast = match outcome {
            // With these the question has failed, and not the write.
            Err(Failure::Api(error))
                if matches!(error.code(), None | Some(401 | 429 | 502..)) || lacks_right(&error) =>
            {
                return Err(if self.spec.target.has_secret_values() {
                    ApiError::Transport(error.without_values())
                } else {
                    error
                });
            }
            Err(Failure::Api(error)) => DryRunResult::of_problem(self.explain(&job, &error), Effect::Refused),
            Err(Failure::Declined(problem)) => DryRunResult::of_problem(problem, Effect::Refused),
            Ok(forecast) => forecast,
        };
        if forecast.after.is_some() {
            [forecast.before, forecast.after] =
                shown::side_by_side(&self.spec.target, [live.map(|live| live.object), forecast.after]);
        }
        // Only our marks would be written.
        Ok(if forecast.after.is_some() && forecast.before == forecast.after && forecast.message.is_none() {
            DryRunResult { extras: forecast.extras, ..DryRunResult::default() }
        } else {
            forecast
        })
    }

    async fn try_create(&self, write: &Write<'_>) -> Result<DryRunResult, Failure> {
        let mut lacks_namespace = false;
        let untried = match self.dry_run(write).await {
            Ok(result) => result.warning(),
            Err(Failure::Api(error)) => match error.missing_object() {
                Some((plural @ ("namespaces" | "serviceaccounts"), name)) => {
                    lacks_namespace = plural == "namespaces";
                    Some(format!("no dry run is possible until the member has {plural}/{name}"))
                }
                _ => return Err(error.into()),
            },
            Err(declined) => return Err(declined),
        };
        // What the server would allocate differs from run to run, and says nothing about the change.
        Ok(DryRunResult {
            after: Some(write.manifest.to_value()),
            lacks_namespace,
            ..DryRunResult::of(Effect::Create, untried)
        })
    }

    async fn find_extras(&self, trial: &Trial<'_>) -> Result<DryRunResult, Failure> {
        let extras = ExtraFields::of(&self.prepare(trial).await?, trial.live);
        Ok(DryRunResult { extras: Some(extras), ..DryRunResult::default() })
    }

    async fn try_update(&self, trial: &Trial<'_>) -> Result<DryRunResult, Failure> {
        let mut preparation = self.prepare(trial).await?;
        match self.check_first_write(trial, &mut preparation).await {
            // Whoever answers the hold has to see all that the adoption would change.
            Err(Failure::Declined(hold)) if !hold.held_for.is_empty() => {
                let after = self.try_prepared(trial, preparation).await.ok().and_then(|forecast| forecast.after);
                Ok(DryRunResult { after, ..DryRunResult::of_problem(hold, Effect::Held) })
            }
            Err(failure) => Err(failure),
            Ok(()) => self.try_prepared(trial, preparation).await,
        }
    }

    async fn try_prepared(&self, trial: &Trial<'_>, mut preparation: Preparation<'_>) -> Result<DryRunResult, Failure> {
        let Trial { key, job, write, live, .. } = *trial;
        let manifest = &preparation.manifest.clone();
        let write = &Write { manifest, ..write.clone() };
        let applied = self.dry_run(write).await;
        let warning = applied.as_ref().ok().and_then(|result| result.warning());
        // A dry run of the apply cannot show what a claim brings about, since the claim is a write. A plain update can.
        let needs_claims = match &applied {
            Ok(_) => preparation.claims().is_some() || preparation.needs_plain_update,
            Err(Failure::Api(error)) => (is_invalid(error) && !is_immutable(error)) || retired_version(error).is_some(),
            Err(Failure::Declined(_)) => false,
        };
        let stored = match needs_claims {
            true => trial.resolve_conflicts(&mut preparation).await?.map_err(Failure::from),
            false => applied.map(|result| result.object),
        };
        let after = match stored {
            Err(Failure::Api(error)) if is_immutable(&error) => {
                let refused = Refused { write, error, live: &live.object, entries: live.entries() };
                let Remedy::Apply(kept) = self.find_remedy(key, job, refused).await? else {
                    let terms = job.order.options();
                    let propagation_policy =
                        if terms.orphans_dependents { Propagation::Orphan } else { Propagation::default() };
                    let options = DeleteOptions { propagation_policy, ..DeleteOptions::default() };
                    self.check_replacement(key, terms, live, &options).await?;
                    let message = "a field cannot be changed, so the live copy is set against the bare manifest";
                    return Ok(DryRunResult {
                        after: Some(manifest.to_value()),
                        ..DryRunResult::of(Effect::Replace, Some(message.into()))
                    });
                };
                self.dry_run(&Write { manifest: &kept, ..write.clone() }).await?.object
            }
            outcome => outcome?,
        };
        let effect = if write.copy.is_some_and(is_adoption) { Effect::Adopt } else { Effect::Change };
        let mut extras = ExtraFields::of(&preparation, live);
        // Those that the update removes show in its difference.
        let removed = preparation.extras.leftover_paths();
        extras.leftover.retain(|path| !removed.contains(path));
        Ok(DryRunResult { after: Some(after), extras: Some(extras), ..DryRunResult::of(effect, warning) })
    }
}

/// A refusal by RBAC is about who asks, who need not be the manager.
fn lacks_right(error: &ApiError) -> bool {
    error.code() == Some(403) && error.to_string().contains(" cannot patch resource ")
}
