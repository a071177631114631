//! Decides what follows when a member refuses an apply as immutable. Only an edit of such a field replaces a copy.

use federation_crds::marks::FIELD_MANAGER;
use federation_plan::{
    Problem, Reason,
    copy::{
        Desired, History, Replacement, clear_allocations,
        ownership::{FieldsEntry, has_same_content, infer_created, keep_rewritten, keep_taken},
    },
    render::{Manifest, Preconditions},
};
use federation_runtime::{ApiError, Key, Request, Resource, controller::watch};
use kube::core::response::StatusCause;
use serde_json::Value;

use crate::{failure::Failure, flawed::Write, push::Copies, table::Job};

/// How Kubernetes's validation, and the rules in CRDs, say that a field cannot be changed. No cause has a type for it.
const IMMUTABLE: [&str; 6] =
    ["immutable", "may not change", "may not be changed", "cannot change", "cannot be changed", "updates to "];
/// How an API server begins a webhook's refusal, whose causes it passes on unread.
const WEBHOOK: &str = "admission webhook \"";

/// Whether the member's own validation has refused a change to a field. An admission policy's refusal has the same code,
/// but its cause has no type and no field.
pub(crate) fn is_immutable(error: &ApiError) -> bool {
    let ApiError::Refused(status) = error else { return false };
    status.code == 422
        && !status.message.starts_with(WEBHOOK)
        && causes(error).any(|cause| !cause.field.is_empty() && immutability(&cause.reason, &cause.message).is_some())
}

/// A refusal for which [`is_immutable`] holds, without the values that the server quotes. For a Job those are its whole
/// Pod template, which differs from member to member.
pub(crate) fn without_quoted_values(error: &ApiError) -> String {
    let describe = |cause: &StatusCause| {
        format!("{}: {}", cause.field, immutability(&cause.reason, &cause.message).unwrap_or(&cause.message))
    };
    causes(error).map(describe).collect::<Vec<_>>().join("; ")
}

/// The words in which a cause says that its field cannot be changed, if it does.
fn immutability<'a>(cause_type: &str, message: &'a str) -> Option<&'a str> {
    // The refused value, and a diff on further lines, come from the template and may hold any word.
    let detail = match cause_type {
        "FieldValueForbidden" => message.trim_start_matches("Forbidden: ").lines().next(),
        "FieldValueInvalid" => message.rsplit_once(": ").map(|(_, detail)| detail),
        _ => None,
    };
    detail.filter(|detail| IMMUTABLE.iter().any(|words| detail.contains(words)))
}

fn causes(error: &ApiError) -> impl Iterator<Item = &StatusCause> {
    let details = match error {
        ApiError::Refused(status) => status.details.as_ref(),
        _ => None,
    };
    details.into_iter().flat_map(|details| &details.causes)
}

/// Whether the refusal is a ResourceQuota's. A webhook's or a policy's message has other words in this place.
fn is_over_quota(error: &ApiError) -> bool {
    let message = error.to_string();
    error.code() == Some(403)
        && !message.starts_with(WEBHOOK)
        && message.split_once(" is forbidden: ").is_some_and(|(_, why)| why.starts_with("exceeded quota: "))
}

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

impl Copies {
    /// Makes only dry runs.
    pub(crate) async fn find_remedy(&self, key: &Key, job: &Job, refused: Refused<'_>) -> Result<Remedy, Failure> {
        let Refused { write, error, live, entries } = refused;
        let (Some(copy), Some(ordered)) = (write.copy, job.order.manifest()) else { return Err(error.into()) };
        let is_unedited = copy.digest.is_some_and(|digest| has_same_content(ordered, digest, live, entries));
        let new: Value = serde_json::from_slice(&ordered.body(write.source, &Preconditions::default()))?;
        let trial = if is_unedited {
            None
        } else {
            let tried = self.create_under_another_name(key, job, new.clone(), live).await?;
            tried.ok().or_else(|| infer_created(ordered, copy.digest?, live, entries))
        };
        let created = if is_unedited { Some(live) } else { trial.as_ref() };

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
        if !(job.order.options().recreate_if_immutable && copy.is_ours() && self.spec.target.may_be_recreated()) {
            return Err(error.into());
        }
        if matches!(job.order, Desired::Present { history: History::Ran, .. }) {
            return Err(would_not_be_created_again().into());
        }
        let resource = self.written_to(job).qualified_name();
        self.check_creation(key, job, &Replacement { resource: &resource, live, entries, new: &new }, &error).await?;
        Ok(Remedy::Replace)
    }

    /// Fails with the member's refusal, unless it would accept the new copy once the old one is deleted.
    async fn check_creation(
        &self,
        key: &Key,
        job: &Job,
        replacement: &Replacement<'_>,
        refused_update: &ApiError,
    ) -> Result<(), ApiError> {
        let mut object = replacement.new.clone();
        // The refused update has validated the ports and addresses that this dry run leaves out.
        if causes(refused_update).all(|cause| immutability(&cause.reason, &cause.message).is_some()) {
            clear_allocations(&self.spec.target, &mut object, replacement.live);
        }
        let collection = self.written_to(job).collection_path(key.namespace());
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
        match self.dry_run(&Write { manifest, preconditions: Preconditions::default(), ..*write }).await {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_servers_own_validation_can_say_that_a_field_is_immutable() {
        let (invalid, forbidden, ours) = ("FieldValueInvalid", "FieldValueForbidden", "Job \"x\" is invalid");
        for (message, cause_type, field, detail, expected) in [
            (ours, invalid, "spec.template", r#"Invalid value: {"a": "b"}: field is immutable"#, true),
            (ours, forbidden, "spec", "Forbidden: spec is immutable after creation\n- a: b", true),
            (ours, forbidden, "spec", "Forbidden: updates to statefulset spec for fields other than", true),
            (ours, invalid, "metadata.labels", r#"Invalid value: "immutable!": a valid label must be"#, false),
            (ours, "FieldValueNotSupported", "spec.mode", r#"Unsupported value: "x": supported: "immutable""#, false),
            ("\"x\" is forbidden", "", "", "ValidatingAdmissionPolicy denied request: updates to it are frozen", false),
            ("admission webhook \"freeze\" denied the request", forbidden, "spec", "Forbidden: immutable today", false),
        ] {
            let causes = json!([{"reason": cause_type, "field": field, "message": detail}]);
            let status = json!({"code": 422, "reason": "Invalid", "message": message, "details": {"causes": causes}});
            let error = ApiError::Refused(serde_json::from_value(status).unwrap());
            assert_eq!(is_immutable(&error), expected, "{detail}");
        }
    }
}
