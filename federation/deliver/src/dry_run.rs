//! What a desired state would do to a copy. The step is the one that the reconcile loop would take, and each write is a
//! dry run.

use federation_plan::{
    copy::{Desired, Removal, Seen, Step, is_adoption, next_step, ownership::Integrity},
    render::{Preconditions, shown},
    source::{DeleteOptions, Propagation},
};
use federation_runtime::{ApiError, Key, Request};

use crate::{
    apply::{DryRunner, PreparedUpdate, Refused, Remedy, Write},
    cache::Decision,
    interface::{DryRunResult, Effect, ExtraFields},
    quirks::{is_immutable, is_invalid, lacks_right, retired_version},
    syncer::{Failure, LiveObject, Syncer},
};

const MOST_PATHS: usize = 100;

impl ExtraFields {
    fn of(PreparedUpdate { extras, leftovers, .. }: &PreparedUpdate<'_>, live: &LiveObject) -> Self {
        let some = |mut paths: Vec<String>| {
            paths.truncate(MOST_PATHS);
            paths
        };
        let doubtful = some(extras.doubtful_paths(live.entries()));
        Self { foreign: some(extras.foreign_paths()), doubtful, leftover: some(leftovers.clone()) }
    }
}

impl Syncer {
    /// Finds the effect of `desired`. A removal counts as permitted, so the caller has to review it.
    pub(crate) async fn dry_run(&self, key: &Key, mut desired: Desired) -> Result<DryRunResult, ApiError> {
        desired.attach_permit(Removal::Delete(DeleteOptions::default()));
        let mut decision =
            Decision { step: Step::Read, desired, copy: None, version: Default::default(), is_repair: false };
        let path = &self.written_to(&decision).path(key);
        let json = match self.api.find(Request::get(path)).await {
            // The type is not served, which a create finds out too.
            Err(error) if error.is_not_served() => None,
            found => found?,
        };
        let live = json.as_deref().map(|json| self.decode_live(json)).transpose()?;
        // The caller names both the path and the kind, and only the kind decides what is masked.
        if live.as_ref().is_some_and(|LiveObject { object: live, .. }| {
            !self.spec.target.has_secret_values() && live["kind"] == "Secret" && live["apiVersion"] == "v1"
        }) {
            return Err(ApiError::Transport(format!("{key} is a Secret, and no {}", self.spec.target.kind)));
        }
        decision.copy = live.as_ref().map(|LiveObject { observation: found, object }| {
            let mut copy =
                found.record(&self.spec.federation_id, Integrity::observed(found.meta.managed_fields.clone(), None));
            if let Some(manifest) =
                decision.desired.manifest().filter(|manifest| copy.digest == Some(manifest.digest()))
            {
                copy.check(&self.spec.target, manifest, decision.desired.options(), Some(object));
            }
            copy
        });
        decision.step =
            next_step(&decision.desired, &decision.copy.clone().map_or(Seen::Absent, Seen::Present), self.spec.policy);

        let write = match &decision.desired {
            Desired::Present { manifest, source, options, .. } => Some(Write {
                path,
                manifest,
                source,
                options: *options,
                copy: decision.copy.as_ref(),
                preconditions: Preconditions::default(),
            }),
            _ => None,
        };
        let outcome = match (&decision.step, &write, &live) {
            (Step::Create, Some(write), _) => self.try_create(write).await,
            (Step::Update, Some(write), Some(live)) => {
                self.try_update(&DryRunner { syncer: self, key, decision: &decision, write, live }).await
            }
            (Step::InSync, Some(write), Some(live)) => {
                self.find_extras(&DryRunner { syncer: self, key, decision: &decision, write, live }).await
            }
            (Step::Delete, ..) => Ok(DryRunResult::of(Effect::Remove, None)),
            (Step::Orphan, ..) => Ok(DryRunResult::of(Effect::Orphan, None)),
            (Step::Blocked(problem), ..) => Ok(DryRunResult::of_problem(problem.clone(), Effect::Blocked)),
            _ => Ok(DryRunResult { extras: Some(ExtraFields::default()), ..DryRunResult::default() }),
        };
        let mut result = match outcome {
            // These errors are failures of the request, and say nothing about the write.
            Err(Failure::Api(error))
                if matches!(error.code(), None | Some(401 | 429 | 502..)) || lacks_right(&error) =>
            {
                return Err(if self.spec.target.has_secret_values() {
                    ApiError::Transport(error.without_values())
                } else {
                    error
                });
            }
            Err(Failure::Api(error)) => DryRunResult::of_problem(self.problem_of(&decision, &error), Effect::Refused),
            Err(Failure::Declined(problem)) => DryRunResult::of_problem(problem, Effect::Refused),
            Ok(result) => result,
        };
        if result.after.is_some() {
            [result.before, result.after] =
                shown::side_by_side(&self.spec.target, [live.map(|live| live.object), result.after]);
        }
        // Only our marks would be written.
        Ok(if result.after.is_some() && result.before == result.after && result.message.is_none() {
            DryRunResult { extras: result.extras, ..DryRunResult::default() }
        } else {
            result
        })
    }

    async fn try_create(&self, write: &Write<'_>) -> Result<DryRunResult, Failure> {
        let mut lacks_namespace = false;
        let untried = match self.dry_run_apply(write).await {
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

    async fn find_extras(&self, dry_runner: &DryRunner<'_>) -> Result<DryRunResult, Failure> {
        let extras = ExtraFields::of(&self.prepare(dry_runner).await?, dry_runner.live);
        Ok(DryRunResult { extras: Some(extras), ..DryRunResult::default() })
    }

    async fn try_update(&self, dry_runner: &DryRunner<'_>) -> Result<DryRunResult, Failure> {
        let mut prepared = self.prepare(dry_runner).await?;
        match self.check_first_write(dry_runner, &mut prepared).await {
            // Whoever answers the hold has to see all that the adoption would change.
            Err(Failure::Declined(hold)) if !hold.held_for.is_empty() => {
                let after = self.try_prepared(dry_runner, prepared).await.ok().and_then(|result| result.after);
                Ok(DryRunResult { after, ..DryRunResult::of_problem(hold, Effect::Held) })
            }
            Err(failure) => Err(failure),
            Ok(()) => self.try_prepared(dry_runner, prepared).await,
        }
    }

    async fn try_prepared(
        &self,
        dry_runner: &DryRunner<'_>,
        mut prepared: PreparedUpdate<'_>,
    ) -> Result<DryRunResult, Failure> {
        let DryRunner { key, decision, write, live, .. } = *dry_runner;
        let manifest = &prepared.manifest.clone();
        let write = &Write { manifest, ..write.clone() };
        let applied = self.dry_run_apply(write).await;
        let warning = applied.as_ref().ok().and_then(|result| result.warning());
        // A dry run of the apply cannot show what a claim brings about, since the claim is a write. A plain update can.
        let needs_claims = match &applied {
            Ok(_) => prepared.needs_earlier_write(),
            Err(Failure::Api(error)) => (is_invalid(error) && !is_immutable(error)) || retired_version(error).is_some(),
            Err(Failure::Declined(_)) => false,
        };
        let stored = match needs_claims {
            true => dry_runner.resolve_conflicts(&mut prepared).await?.map_err(Failure::from),
            false => applied.map(|result| result.object),
        };
        let after = match stored {
            Err(Failure::Api(error)) if is_immutable(&error) => {
                let refused = Refused { write, error, live: &live.object, entries: live.entries() };
                let Remedy::Apply(kept) = self.find_remedy(key, decision, refused).await? else {
                    let apply_options = decision.desired.options();
                    let propagation_policy =
                        if apply_options.orphans_dependents { Propagation::Orphan } else { Propagation::default() };
                    let options = DeleteOptions { propagation_policy, ..DeleteOptions::default() };
                    self.check_replacement(key, apply_options, live, &options).await?;
                    let message = "a field cannot be changed, so the live copy is set against the bare manifest";
                    return Ok(DryRunResult {
                        after: Some(manifest.to_value()),
                        ..DryRunResult::of(Effect::Replace, Some(message.into()))
                    });
                };
                self.dry_run_apply(&Write { manifest: &kept, ..write.clone() }).await?.object
            }
            outcome => outcome?,
        };
        let effect = if write.copy.is_some_and(is_adoption) { Effect::Adopt } else { Effect::Change };
        let mut extras = ExtraFields::of(&prepared, live);
        // Those that the update removes show in its difference.
        let removed = prepared.extras.leftover_paths();
        extras.leftover.retain(|path| !removed.contains(path));
        Ok(DryRunResult { after: Some(after), extras: Some(extras), ..DryRunResult::of(effect, warning) })
    }
}
