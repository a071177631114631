//! Tells the kinds of a member's refusals apart.

use federation_runtime::ApiError;

/// How an API server words a refusal by admission. A webhook chooses its own code, which is 400 unless it does, and a
/// policy's is 422 by default, so the code does not tell these from an invalid object.
const BY_ADMISSION: [&str; 2] = ["admission webhook \"", "ValidatingAdmissionPolicy '"];
/// How it says that another Service has the node port or the address.
const TAKEN: &str = "is already allocated";

/// How it says, with the code 500, that two ports of one Service have one node port.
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
pub(crate) fn may_pass(error: &ApiError) -> bool {
    let ApiError::Refused(status) = error else { return false };
    let causes = || status.details.iter().flat_map(|details| &details.causes);
    // A cause with a field is the server's own validation, whose message quotes values that may hold any words.
    let mut invalid_fields = causes().filter(|cause| !cause.field.is_empty()).peekable();
    match invalid_fields.peek() {
        _ if status.message.starts_with(BY_ADMISSION[0]) => true,
        Some(_) => invalid_fields.all(|cause| cause.message.ends_with(TAKEN)),
        None => BY_ADMISSION.iter().any(|words| status.message.contains(words)),
    }
}
