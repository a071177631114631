//! Works out, by reads and dry runs alone, the apply that makes an existing copy equal to a first delivery.

use federation_plan::{
    copy::{
        Origin, may_be_kubefeds,
        ownership::{
            Extras, FieldsEntry, claim_hand_edits, retaining,
            takeover::{kubefed_owns_fields, take_over},
            with_retained_values,
        },
    },
    render::Manifest,
    replicas::{Scaling, replicas_path_in},
};
use federation_runtime::{ApiError, Key, Request, Resource};
use serde_json::{Value, json};

use super::dry_runner::{DryRunOutcome, DryRunner};
use crate::{
    cache::Decision,
    quirks::count_invalid_fields,
    syncer::{LiveObject, Syncer},
};

/// Bounds the dry runs that look for the foreign fields beside which a manifest is invalid.
const MOST_CANDIDATES: usize = 64;
/// The field manager of a dry run that only has the server describe an object.
const DESCRIBER: &str = "federation-dry-run";

/// How to update one copy.
pub(crate) struct PreparedUpdate<'a> {
    /// What the apply sends.
    pub manifest: Manifest,
    pub extras: Extras<'a>,
    /// The paths of the fields that an earlier version of ours has left in the copy. Only an edit of the template
    /// removes them.
    pub leftovers: Vec<String>,
    /// An apply alone would not give the right object.
    pub needs_plain_update: bool,
    /// The `managedFields` before the extras are claimed.
    entries: Vec<FieldsEntry>,
    /// `entries` differs from the copy's `managedFields`.
    has_moved_fields: bool,
}

impl PreparedUpdate<'_> {
    /// The `managedFields` that must be set before the apply, if any.
    pub fn claims(&self) -> Option<Vec<FieldsEntry>> {
        self.extras
            .claims(&self.manifest, &self.entries)
            .or_else(|| self.has_moved_fields.then(|| self.entries.clone()))
    }
}

impl Syncer {
    pub(crate) async fn prepare<'a>(&self, dry_runner: &DryRunner<'a>) -> Result<PreparedUpdate<'a>, ApiError> {
        let DryRunner { decision, write, live, .. } = *dry_runner;
        let mut moved = None;
        if live.entries().is_empty() && self.spec.target.has_defaults() {
            moved = Some(self.describe_fields(write.path, live).await?);
        }
        if write.copy.is_some_and(may_be_kubefeds) && kubefed_owns_fields(live.entries(), write.manifest) {
            let stored = match self.spec.target.has_defaults() {
                true => {
                    let updated = dry_runner
                        .update(dry_runner.body(&with_retained_values(write.manifest, &live.object))?)
                        .await?;
                    updated.into_iter().chain(dry_runner.create(dry_runner.body(write.manifest)?).await?).collect()
                }
                false => vec![Value::Null],
            };
            moved = Some(take_over(live.entries(), write.manifest, &live.object, &stored));
        }
        let entries = moved.as_deref().unwrap_or(live.entries());
        let manifest = retaining(write.manifest, &live.object, entries);
        let moved =
            claim_hand_edits(write.manifest, entries).filter(|_| decision.desired.options().undo_hand_edits).or(moved);
        let (has_moved_fields, entries) = (moved.is_some(), moved.unwrap_or_else(|| live.entries().into()));

        let mut extras = Extras::of(&self.spec.target, &manifest, &live.object, &entries);
        if let Some(pointer) = self.count_path(decision, &extras).await? {
            extras.keep_count(&pointer, &entries);
        }
        let mut prepared = PreparedUpdate {
            manifest,
            extras,
            leftovers: Vec::new(),
            needs_plain_update: false,
            entries,
            has_moved_fields,
        };
        if self.spec.target.has_defaults() {
            sort_out_defaults(dry_runner, &mut prepared).await?;
        }
        prepared.extras.keep_undecided();
        prepared.leftovers = prepared.extras.leftover_paths();
        if !prepared.leftovers.is_empty() && !is_edit(dry_runner) {
            prepared.extras.keep_leftovers();
            prepared.manifest.withhold_record();
        }
        Ok(prepared)
    }

    /// The `managedFields` of an object that has none. The server files all its fields under `before-first-apply`, and
    /// so tells which lists have keys.
    async fn describe_fields(&self, path: &str, live: &LiveObject) -> Result<Vec<FieldsEntry>, ApiError> {
        let LiveObject { object, observation } = live;
        let identity = json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": {"name": observation.meta.name}});
        let described = self.send_dry_run(Request::apply(path.into(), DESCRIBER, identity.to_string().into())).await?;
        let entries = described.ok().and_then(|object| object["metadata"].get("managedFields").map(Value::to_string));
        Ok(entries.as_deref().map(serde_json::from_str).transpose()?.unwrap_or_default())
    }

    /// Where the copy has its count of replicas. A CRD is read only when the template may have dropped that.
    async fn count_path(&self, decision: &Decision, extras: &Extras<'_>) -> Result<Option<String>, ApiError> {
        let resource = self.written_to(decision);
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

impl DryRunner<'_> {
    /// What the member would store after the update, or its refusal. Where the manifest is invalid only beside fields
    /// that the member has added, as with two handlers in one probe, `prepared` is changed to remove those.
    pub(crate) async fn resolve_conflicts(&self, prepared: &mut PreparedUpdate<'_>) -> Result<DryRunOutcome, ApiError> {
        let (body, mut extras) = (self.body(&prepared.manifest)?, prepared.extras.clone());
        let first = self.update(extras.with_kept_fields(body.clone())).await?;
        let Some(mut invalid_fields) = first.as_ref().err().and_then(count_invalid_fields) else { return Ok(first) };
        let candidates = extras.foreign_fields();
        if candidates.is_empty() || self.update(extras.with_protected_fields(body.clone())).await?.is_err() {
            return Ok(first);
        }
        for candidate in candidates.iter().take(MOST_CANDIDATES) {
            let rest = extras.without(candidate);
            match self.update(rest.with_kept_fields(body.clone())).await? {
                Ok(stored) => {
                    prepared.extras = rest;
                    return Ok(Ok(stored));
                }
                Err(error)
                    if let Some(fewer) = count_invalid_fields(&error).filter(|count| *count < invalid_fields) =>
                {
                    (extras, invalid_fields) = (rest, fewer);
                }
                Err(_) => {}
            }
        }
        Ok(first)
    }
}

/// Whether the write brings an edit of the federated object, and is no repair or change of a replica split.
fn is_edit(DryRunner { write, .. }: &DryRunner<'_>) -> bool {
    write.copy.is_some_and(|copy| {
        copy.digest != Some(write.manifest.digest())
            && !matches!(copy.origin, Origin::Ours { generation, .. } if generation == write.source.generation())
    })
}

/// Finds the defaults among the extras, and those that no longer hold. One dry run does for a copy that has no others.
async fn sort_out_defaults(dry_runner: &DryRunner<'_>, prepared: &mut PreparedUpdate<'_>) -> Result<(), ApiError> {
    let PreparedUpdate { manifest, extras, needs_plain_update, .. } = prepared;
    if !extras.has_undecided() && !extras.has_dropped() {
        return Ok(());
    }
    let body = dry_runner.body(manifest)?;
    let updated = dry_runner.update(extras.with_protected_fields(body.clone())).await?.ok();
    // A refused update tells no defaults, but a new object does. An immutable one may then be found to differ.
    let mut created = if updated.is_none() { dry_runner.create(body.clone()).await? } else { None };
    let mut is_explained = false;
    if let Some(stored) = updated.as_ref().or(created.as_ref()) {
        extras.find_defaults(stored);
        is_explained = !extras.has_undecided() || find_stale(dry_runner, extras, manifest, updated.as_ref()).await?;
    }
    if let Some(updated) = updated.as_ref().filter(|updated| extras.may_suppress_default(updated)) {
        let with_defaults = dry_runner.update(extras.with_kept_fields(body.clone())).await?.ok();
        extras.renew_suppressing_defaults(updated, with_defaults.as_ref());
    }
    // Without an answer about the earlier object, a new one still tells a stale default from a webhook's field.
    let mut has_suspects = extras.may_have_leftovers() || (!is_explained && extras.has_unowned());
    if let Some(updated) = &updated
        && (has_suspects || extras.has_dropped())
    {
        created = dry_runner.create(body).await?;
        if let Some(created) = created.as_ref().filter(|_| has_suspects) {
            extras.find_leftovers(updated, created);
            has_suspects = false;
        }
    }
    if let Some(created) = &created {
        *manifest = extras.as_first_delivered(manifest, updated.as_ref(), created);
    }
    if !is_explained {
        extras.leave_to_the_apply();
    }
    if has_suspects {
        manifest.withhold_record();
    }
    *needs_plain_update = updated.is_some_and(|updated| extras.would_nullify(&updated));
    Ok(())
}

/// Tries the fields that we sent before, in an update if the manifest was `updated`, or else in a new object. Returns
/// whether the member accepts them.
async fn find_stale(
    dry_runner: &DryRunner<'_>,
    extras: &mut Extras<'_>,
    manifest: &Manifest,
    updated: Option<&Value>,
) -> Result<bool, ApiError> {
    let store = async |object: Value| match updated {
        Some(_) => Ok(dry_runner.update(extras.with_protected_fields(object)).await?.ok()),
        None => dry_runner.create(object).await,
    };
    let earlier = match store(extras.earlier_object()).await? {
        None => store(extras.completed_earlier_object(manifest)).await?,
        stored => stored,
    };
    Ok(earlier.map(|stored| extras.find_stale(&stored)).is_some())
}
