//! Every decision that rests on the wording of an API server's error.
//!
//! Kubernetes gives many different refusals one code and no typed cause, so only the message tells them apart. A new
//! version of Kubernetes may change that text, and this file is then the place to look. The field paths in a refusal
//! for which [`is_shape_error`] is true are matched against the manifest by [`federation_plan::copy::flaws`].

use federation_plan::copy::flaws::is_shape_refusal;
use federation_runtime::ApiError;
use kube::core::response::StatusCause;

/// How an API server words a refusal by admission. A webhook chooses its own code, which is 400 unless it does, and a
/// policy's is 422 by default, so the code does not tell these from an invalid object.
const BY_ADMISSION: [&str; 2] = ["admission webhook \"", "ValidatingAdmissionPolicy '"];
/// How an API server says that another Service has the node port or the address.
const ALREADY_ALLOCATED: &str = "is already allocated";

/// How an API server says, with the code 500, that two ports of one Service have the same node port.
const REPEATED_NODE_PORT: &str = "duplicate nodePort";

/// Whether the member has found the object invalid.
pub(crate) fn is_invalid(error: &ApiError) -> bool {
    error.code() == Some(422) || (error.code() == Some(500) && error.to_string().contains(REPEATED_NODE_PORT))
}

/// Whether validation or admission has refused the object, as opposed to a failure of the request.
pub(crate) fn is_rejected(error: &ApiError) -> bool {
    is_invalid(error) || matches!(error.code(), Some(400 | 403))
}

/// Whether the member has refused a write because of its own state, and not because the object is invalid. A freeze may
/// end, a policy may get its parameter, and the holder of a port may be pruned, all without an edit of this object.
pub(crate) fn is_transient(error: &ApiError) -> bool {
    let ApiError::Refused(status) = error else { return false };
    let causes = || status.details.iter().flat_map(|details| &details.causes);
    // A cause with a field is the server's own validation, whose message quotes values that may contain any words.
    let mut invalid_fields = causes().filter(|cause| !cause.field.is_empty()).peekable();
    match invalid_fields.peek() {
        _ if status.message.starts_with(BY_ADMISSION[0]) => true,
        Some(_) => invalid_fields.all(|cause| cause.message.ends_with(ALREADY_ALLOCATED)),
        None => BY_ADMISSION.iter().any(|words| status.message.contains(words)),
    }
}

/// How Kubernetes's validation, and the rules in CRDs, say that a field cannot be changed. No cause has a type for it.
const IMMUTABLE: [&str; 6] =
    ["immutable", "may not change", "may not be changed", "cannot change", "cannot be changed", "updates to "];

/// How an API server begins a webhook's refusal, whose causes it passes on unread.
const WEBHOOK: &str = "admission webhook \"";

/// Whether the member's own validation has refused a change to a field. An admission policy's refusal has the same
/// code, but its cause has no type and no field.
pub(crate) fn is_immutable(error: &ApiError) -> bool {
    let ApiError::Refused(status) = error else { return false };
    status.code == 422
        && !status.message.starts_with(WEBHOOK)
        && causes(error).any(|cause| !cause.field.is_empty() && immutability(&cause.reason, &cause.message).is_some())
}

/// A refusal for which [`is_immutable`] is true, without the values that the server quotes. For a Job those are its
/// whole Pod template, which differs from member to member.
pub(crate) fn without_quoted_values(error: &ApiError) -> String {
    let describe = |cause: &StatusCause| {
        format!("{}: {}", cause.field, immutability(&cause.reason, &cause.message).unwrap_or(&cause.message))
    };
    causes(error).map(describe).collect::<Vec<_>>().join("; ")
}

/// The part of a cause's message that says that its field cannot be changed, if there is one.
fn immutability<'a>(cause_type: &str, message: &'a str) -> Option<&'a str> {
    // The refused value, and a diff on further lines, come from the template and may contain any word.
    let detail = match cause_type {
        "FieldValueForbidden" => message.trim_start_matches("Forbidden: ").lines().next(),
        "FieldValueInvalid" => message.rsplit_once(": ").map(|(_, detail)| detail),
        _ => None,
    };
    detail.filter(|detail| IMMUTABLE.iter().any(|words| detail.contains(words)))
}

pub(crate) fn causes(error: &ApiError) -> impl Iterator<Item = &StatusCause> {
    let details = match error {
        ApiError::Refused(status) => status.details.as_ref(),
        _ => None,
    };
    details.into_iter().flat_map(|details| &details.causes)
}

/// Whether a ResourceQuota has refused the object. A webhook or a policy has other words after "is forbidden".
pub(crate) fn is_over_quota(error: &ApiError) -> bool {
    let message = error.to_string();
    error.code() == Some(403)
        && !message.starts_with(WEBHOOK)
        && message.split_once(" is forbidden: ").is_some_and(|(_, why)| why.starts_with("exceeded quota: "))
}

/// Whether an apply failed because the manifest does not fit the type's schema. The server answers that with a 500.
pub(crate) fn is_shape_error(error: &ApiError) -> bool {
    error.code() == Some(500) && is_shape_refusal(&error.to_string())
}

/// How a server says that `managedFields` names a version which the type's CRD no longer has.
const RETIRED_VERSION: &str = "request to convert CR to an invalid group/version: ";

/// The API version that made an apply fail, because `managedFields` names it and the CRD no longer has it.
pub(crate) fn retired_version(error: &ApiError) -> Option<String> {
    let message = error.to_string();
    let is_part = |letter: char| letter.is_ascii_alphanumeric() || "-./".contains(letter);
    message.split_once(RETIRED_VERSION)?.1.split(|letter| !is_part(letter)).next().map(Into::into)
}

/// Whether RBAC has refused the patch. That says something about the caller, and nothing about the object.
pub(crate) fn lacks_right(error: &ApiError) -> bool {
    error.code() == Some(403) && error.to_string().contains(" cannot patch resource ")
}

/// How many fields the member's validation has refused. `None` for any other refusal, which removing a field cannot
/// end.
pub(crate) fn count_invalid_fields(error: &ApiError) -> Option<usize> {
    let ApiError::Refused(status) = error else { return None };
    let causes = status.details.iter().flat_map(|details| &details.causes);
    (is_invalid(error) && !is_immutable(error)).then(|| causes.count().max(1))
}

/// Whether the server refuses an apply that names a resource version for an object that does not exist yet.
pub(crate) fn refuses_version_on_create(error: &ApiError) -> bool {
    !error.is_conflict() && error.to_string().contains("resourceVersion should not be set")
}

/// Whether every cause of the refusal is an immutable field, so that the rest of the object has passed validation.
pub(crate) fn has_only_immutable_causes(error: &ApiError) -> bool {
    causes(error).all(|cause| immutability(&cause.reason, &cause.message).is_some())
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
