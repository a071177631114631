//! Works out, by reads and dry runs alone, the apply that makes an existing copy equal to a first delivery.

use federation_plan::{
    Manifest,
    ownership::{
        Extras, FieldsEntry, claim_hand_edits, retaining,
        takeover::{kubefed_owns_fields, may_be_kubefeds, take_over},
        with_retained_values,
    },
    replicas::{Scaling, replicas_path_in},
};
use federation_runtime::{ApiError, Key, Request, Resource};
use serde_json::{Value, json};

use crate::{
    apply::Live,
    dry_run::{Trial, Tried},
    immutable::is_immutable,
    push::Copies,
    table::Job,
};

/// Bounds the dry runs that look for the foreign fields beside which a manifest is invalid.
const MOST_SUSPECTS: usize = 64;
/// The field manager of a dry run that only has the server describe an object.
const DESCRIBER: &str = "federation-dry-run";

/// How to update one copy.
pub(crate) struct Preparation<'a> {
    /// What the apply sends.
    pub manifest: Manifest,
    pub extras: Extras<'a>,
    /// The `managedFields` before the extras are claimed.
    entries: Vec<FieldsEntry>,
    /// Those differ from the copy's.
    has_moved_fields: bool,
}

impl Preparation<'_> {
    /// The `managedFields` that must be set before the apply, if any.
    pub fn claims(&self) -> Option<Vec<FieldsEntry>> {
        self.extras
            .claims(&self.manifest, &self.entries)
            .or_else(|| self.has_moved_fields.then(|| self.entries.clone()))
    }
}

impl Copies {
    pub(crate) async fn prepare<'a>(&self, trial: &Trial<'a>) -> Result<Preparation<'a>, ApiError> {
        let Trial { job, write, live, .. } = *trial;
        let mut moved = None;
        if live.entries().is_empty() && self.spec.target.has_defaults() {
            moved = Some(self.describe_fields(write.path, live).await?);
        }
        if write.copy.is_some_and(may_be_kubefeds) && kubefed_owns_fields(live.entries(), write.manifest) {
            // This is what KubeFed's next write would have stored.
            let rehearsed = trial.update(trial.body(&with_retained_values(write.manifest, &live.object))?).await?.ok();
            moved = Some(take_over(live.entries(), write.manifest, &live.object, rehearsed.as_ref()));
        }
        let entries = moved.as_deref().unwrap_or(live.entries());
        let manifest = retaining(write.manifest, &live.object, entries);
        let moved = claim_hand_edits(write.manifest, entries).filter(|_| job.order.terms().undo_hand_edits).or(moved);
        let (has_moved_fields, entries) = (moved.is_some(), moved.unwrap_or_else(|| live.entries().into()));

        let mut extras = Extras::of(&self.spec.target, &manifest, &live.object, &entries);
        if let Some(pointer) = self.count_path(job, &extras).await? {
            extras.keep_count(&pointer, &entries);
        }
        let mut preparation = Preparation { manifest, extras, entries, has_moved_fields };
        if self.spec.target.has_defaults() {
            sort_out_defaults(trial, &mut preparation).await?;
        }
        preparation.extras.keep_undecided();
        Ok(preparation)
    }

    /// The `managedFields` of an object that has none. The server files all its fields under `before-first-apply`, and
    /// so tells which lists have keys.
    async fn describe_fields(&self, path: &str, live: &Live) -> Result<Vec<FieldsEntry>, ApiError> {
        let Live { object, sighting } = live;
        let identity = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": sighting.meta.name}});
        let described = self.try_out(Request::apply(path.into(), DESCRIBER, identity.to_string().into())).await?;
        let entries = described.ok().and_then(|object| object["metadata"].get("managedFields").map(Value::to_string));
        Ok(entries.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// Where the copy has its count of replicas. A CRD is read only when the template may have dropped that.
    async fn count_path(&self, job: &Job, extras: &Extras<'_>) -> Result<Option<String>, ApiError> {
        let resource = self.written_to(job);
        match Scaling::of(&resource.group, &resource.plural) {
            Scaling::At(pointer) => Ok(Some(pointer.into())),
            Scaling::AsDefined if extras.has_dropped_number() => {
                let definitions = Resource::new("apiextensions.k8s.io", "v1", "customresourcedefinitions");
                match self.api.find(Request::get(definitions.path(&Key::new(None, &resource.qualified_name())))).await {
                    Ok(None) => Ok(None),
                    Ok(Some(json)) => Ok(replicas_path_in(&serde_json::from_slice(&json)?, &resource.version)),
                    // In scope Namespaced no CRD may be read, and nearly every kind that scales has its count here.
                    Err(error) if error.code() == Some(403) => Ok(Some("/spec/replicas".into())),
                    Err(error) => Err(error),
                }
            }
            _ => Ok(None),
        }
    }
}

impl Trial<'_> {
    /// What the member would store after the update, or its refusal. Where the manifest is invalid only beside fields
    /// that the member has added, as with two handlers in one probe, `preparation` is changed to remove those.
    pub(crate) async fn resolve_conflicts(&self, preparation: &mut Preparation<'_>) -> Result<Tried, ApiError> {
        let (body, mut extras) = (self.body(&preparation.manifest)?, preparation.extras.clone());
        let first = self.update(extras.with_kept_fields(body.clone())).await?;
        let Some(mut faults) = first.as_ref().err().and_then(count_invalid_fields) else { return Ok(first) };
        let suspects = extras.foreign_fields();
        if suspects.is_empty() || self.update(extras.with_members_fields(body.clone())).await?.is_err() {
            return Ok(first);
        }
        for suspect in suspects.iter().take(MOST_SUSPECTS) {
            let rest = extras.without(suspect);
            match self.update(rest.with_kept_fields(body.clone())).await? {
                Ok(stored) => {
                    preparation.extras = rest;
                    return Ok(Ok(stored));
                }
                Err(error) if let Some(fewer) = count_invalid_fields(&error).filter(|count| *count < faults) => {
                    (extras, faults) = (rest, fewer);
                }
                Err(_) => {}
            }
        }
        Ok(first)
    }
}

/// Finds the defaults among the extras, and those that no longer hold. One dry run does unless the copy has others.
async fn sort_out_defaults(trial: &Trial<'_>, preparation: &mut Preparation<'_>) -> Result<(), ApiError> {
    let Preparation { manifest, extras, .. } = preparation;
    if !extras.has_undecided() {
        return Ok(());
    }
    let body = trial.body(manifest)?;
    let updated = trial.update(extras.with_members_fields(body.clone())).await?.ok();
    // A refused update tells no defaults, but a new object does. An immutable one may then be found to differ.
    let created = if updated.is_none() { trial.create(body.clone()).await? } else { None };
    let Some(stored) = updated.as_ref().or(created.as_ref()) else {
        extras.leave_to_the_apply();
        return Ok(());
    };
    extras.find_defaults(stored);
    if extras.has_undecided() {
        let store = async |object: Value| match updated {
            Some(_) => Ok::<_, ApiError>(trial.update(extras.with_members_fields(object)).await?.ok()),
            None => trial.create(object).await,
        };
        let earlier = match store(extras.earlier_object()).await? {
            None => store(extras.completed_earlier_object(manifest)).await?,
            stored => stored,
        };
        match earlier {
            Some(stored) => extras.find_stale(&stored),
            None => extras.leave_to_the_apply(),
        }
    }
    if let Some(updated) = updated.filter(|updated| extras.may_have_leftovers() || extras.has_survivors(updated))
        && let Some(created) = trial.create(body).await?
    {
        if extras.may_have_leftovers() {
            extras.find_leftovers(&updated, &created);
        }
        *manifest = extras.resetting_survivors(manifest, &updated, &created);
    }
    Ok(())
}

/// How many fields the member's validation has refused. `None` for any other refusal, which no removal can end.
fn count_invalid_fields(error: &ApiError) -> Option<usize> {
    let ApiError::Refused(status) = error else { return None };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    Some(causes.count()).filter(|count| *count > 0 && status.code == 422 && !is_immutable(error))
}
