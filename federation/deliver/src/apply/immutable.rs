//! Decides what follows when a member refuses an apply as immutable. Only an edit of such a field replaces a copy.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Problem, Reason,
    copy::{
        Desired, History, Replacement, clear_allocations,
        ownership::{FieldsEntry, has_same_content, infer_created, keep_rewritten, keep_taken},
    },
    json::Value,
    render::{Manifest, Preconditions},
};
use federation_runtime::{ApiError, Key, Request, Resource, controller::watch};

use super::write::Write;
use crate::{
    cache::Decision,
    quirks::{causes, has_only_immutable_causes, is_immutable, is_over_quota},
    syncer::{Failure, Syncer},
};

/// How the copy can still be brought up to date.
pub(crate) enum Remedy {
    /// Apply this manifest, which keeps what the member changed at creation.
    Apply(Manifest),
    /// Delete the copy and create it again. The member would accept the new one.
    Replace,
}

/// An apply that the member has refused as immutable.
pub(crate) struct Refused<'a> {
    pub write: &'a Write<'a>,
    pub error: ApiError,
    pub live: &'a Value,
    /// The `managedFields` that the apply met.
    pub entries: &'a [FieldsEntry],
}

impl Syncer {
    /// Finds out how the copy can still be brought up to date, by dry runs alone.
    pub(crate) async fn find_remedy(
        &self,
        key: &Key,
        decision: &Decision,
        refused: Refused<'_>,
    ) -> Result<Remedy, Failure> {
        let Refused { write, error, live, entries } = refused;
        let (Some(copy), Some(ordered)) = (write.copy, decision.desired.manifest()) else { return Err(error.into()) };
        let is_unedited = copy.digest.is_some_and(|digest| has_same_content(ordered, digest, live, entries));
        let new: Value = serde_json::from_slice(&ordered.body(write.source, &Preconditions::default()))?;
        let first_delivery = if is_unedited {
            None
        } else {
            let tried = self.create_under_another_name(key, decision, new.clone(), live).await?;
            tried.ok().or_else(|| infer_created(ordered, copy.digest?, live, entries))
        };
        let created = if is_unedited { Some(live) } else { first_delivery.as_ref() };

        let kept = keep_rewritten(write.manifest, live, created.unwrap_or(&Value::Null), entries);
        let kept = Some(kept).filter(|kept| created.is_some() && kept != write.manifest);
        let without_taken = keep_taken(kept.as_ref().unwrap_or(write.manifest), live, entries);
        let has_taken = without_taken != *kept.as_ref().unwrap_or(write.manifest);
        if let Some(kept) = kept
            && self.is_mutable(write, &kept).await?
        {
            return Ok(Remedy::Apply(kept));
        }
        if is_unedited || (has_taken && self.is_mutable(write, &without_taken).await?) {
            return Err(changed_in_member(&error).into());
        }
        if !(decision.desired.options().recreate_if_immutable && copy.is_ours() && self.spec.target.may_be_recreated())
        {
            return Err(error.into());
        }
        if matches!(decision.desired, Desired::Present { history: History::Ran, .. }) {
            return Err(would_not_be_created_again().into());
        }
        let resource = self.written_to(decision).qualified_name();
        self.check_creation(key, decision, &Replacement { resource: &resource, live, entries, new: &new }, &error)
            .await?;
        Ok(Remedy::Replace)
    }

    /// Fails with the member's refusal, unless it would accept the new copy once the old one is deleted.
    async fn check_creation(
        &self,
        key: &Key,
        decision: &Decision,
        replacement: &Replacement<'_>,
        refused_update: &ApiError,
    ) -> Result<(), ApiError> {
        let mut object = replacement.new.clone();
        // The refused update has validated the ports and addresses that this dry run leaves out.
        if has_only_immutable_causes(refused_update) {
            clear_allocations(&self.spec.target, &mut object, replacement.live);
        }
        let collection = self.written_to(decision).collection_path(key.namespace());
        let request = Request::create(collection, FIELD_MANAGER, object.to_string().into());
        match self.api.send(request.dry_run().metadata()).await {
            // The name is checked last, and quotas just before it, after validation and all other admission.
            Err(error) if error.already_exists() => Ok(()),
            Err(error) if is_over_quota(&error) && replacement.fits(&self.quotas(key).await?) => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    async fn quotas(&self, key: &Key) -> Result<Vec<Value>, ApiError> {
        let (all, mut quotas) =
            (watch::Query::all(Resource::new("", "v1", "resourcequotas"), key.namespace()), Vec::new());
        watch::list(&self.api, &all, |json| quotas.push(serde_json::from_slice(json))).await?;
        Ok(quotas.into_iter().collect::<Result<_, _>>()?)
    }

    /// Whether the copy can be changed into `manifest`.
    async fn is_mutable(&self, write: &Write<'_>, manifest: &Manifest) -> Result<bool, Failure> {
        match self.dry_run_apply(&Write { manifest, preconditions: Preconditions::default(), ..*write }).await {
            Err(Failure::Api(error)) if is_immutable(&error) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }
}

/// A Job is created once for each manifest, so deleting the copy would leave the member with none.
fn would_not_be_created_again() -> Problem {
    let message = "the copy is of another template, as after a restore, and this one has already run in the member; \
                   the copy is left as it is, so delete it there, or change the template to run it again";
    Problem::terminal(Reason::UpdateFailed, message)
}

fn changed_in_member(error: &ApiError) -> Problem {
    let field = causes(error).next().map_or("the copy", |cause| &cause.field);
    let message = format!(
        "{field:.200} was changed in the member and cannot be changed back, so the copy is left as it is; \
         take the contested field out of the template, or delete the copy there"
    );
    Problem::terminal(Reason::UpdateFailed, message)
}
