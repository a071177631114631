//! Works out, by reads and dry runs alone, the apply that makes an existing copy equal to a first delivery.

use federation_plan::{
    copy::{
        Origin, may_be_kubefeds,
        ownership::{
            Extras, FieldsEntry, UpdateMethod, claim_hand_edits, retaining,
            takeover::{kubefed_owns_fields, take_over},
            with_retained_values,
        },
    },
    json::Value,
    render::Manifest,
    replicas::{Scaling, replicas_path_in},
};
use federation_runtime::{ApiError, Key, Request, Resource};
use serde_json::json;

use super::dry_runner::{DryRunOutcome, DryRunner, RecallingDryRunner};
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
    pub method: UpdateMethod,
    /// The `managedFields` that must be set before the apply, if any.
    pub claims: Option<Vec<FieldsEntry>>,
    /// The `managedFields` before the extras are claimed.
    entries: Vec<FieldsEntry>,
    /// `entries` differs from the copy's `managedFields`.
    has_moved_fields: bool,
}

impl PreparedUpdate<'_> {
    /// Brings `claims` up to date with `extras`.
    fn compute_claims(&mut self) {
        let moved = || self.has_moved_fields.then(|| self.entries.clone());
        self.claims = self.extras.claims(&self.manifest, &self.entries).or_else(moved);
    }

    /// Whether a write has to come before the apply.
    pub fn needs_earlier_write(&self) -> bool {
        self.claims.is_some() || self.method == UpdateMethod::PlainUpdateFirst
    }
}

impl Syncer {
    /// Works out the update of the dry runner's copy.
    pub(crate) async fn prepare<'a>(&self, dry_runner: &DryRunner<'a>) -> Result<PreparedUpdate<'a>, ApiError> {
        let DryRunner { decision, write, live, .. } = *dry_runner;
        let target = &self.spec.target;
        let mut member = RecallingDryRunner::new(dry_runner);
        let mut moved = None;
        if live.entries().is_empty() && target.has_defaults() {
            moved = Some(self.describe_fields(write.path, live).await?);
        }
        if write.copy.is_some_and(may_be_kubefeds) && kubefed_owns_fields(live.entries(), write.manifest) {
            let stored = match target.has_defaults() {
                true => {
                    let update = dry_runner.body(&with_retained_values(write.manifest, &live.object))?;
                    member.try_and_remember(update, dry_runner.body(write.manifest)?).await?
                }
                false => vec![Value::Null],
            };
            moved = Some(take_over(live.entries(), write.manifest, &live.object, &stored));
        }
        let entries = moved.as_deref().unwrap_or(live.entries());
        let mut manifest = retaining(write.manifest, &live.object, entries);
        let moved =
            claim_hand_edits(write.manifest, entries).filter(|_| decision.desired.options().undo_hand_edits).or(moved);
        let (has_moved_fields, entries) = (moved.is_some(), moved.unwrap_or_else(|| live.entries().into()));

        let mut extras = Extras::of(target, &manifest, &live.object, &entries);
        if let Some(pointer) = self.count_path(decision, &extras).await? {
            extras.keep_count(&pointer, &entries);
        }
        let mut method = UpdateMethod::Apply;
        if target.has_defaults() && extras.needs_dry_runs() {
            let body = dry_runner.body(&manifest)?;
            method = extras.classify_defaults(&mut manifest, body, &member).await?;
        }
        extras.keep_undecided();
        let leftovers = extras.leftover_paths();
        if !leftovers.is_empty() && !is_edit(dry_runner) {
            extras.keep_leftovers();
            manifest.withhold_record();
        }
        let mut prepared =
            PreparedUpdate { manifest, extras, leftovers, method, claims: None, entries, has_moved_fields };
        prepared.compute_claims();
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
                    prepared.compute_claims();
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
