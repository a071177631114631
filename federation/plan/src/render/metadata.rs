//! The metadata that never passes from a template to a copy.

use federation_crds::marks::{
    DIGEST_ANNOTATION, FIELDS_ANNOTATION, FLAWS_ANNOTATION, PAUSED_ANNOTATION, SOURCE_ANNOTATION,
};

/// The fields that a server writes. Templates exported from a live cluster have them, and an apply with them is refused
/// or never converges.
pub(crate) const SERVER_METADATA: [&str; 10] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];

/// The annotations that we or kubectl write on an object. `kubefed.io/paused` is among them, because no later write
/// could take it off the copy again.
pub(crate) const TOOL_ANNOTATIONS: [&str; 6] = [
    DIGEST_ANNOTATION,
    FIELDS_ANNOTATION,
    FLAWS_ANNOTATION,
    PAUSED_ANNOTATION,
    SOURCE_ANNOTATION,
    "kubectl.kubernetes.io/last-applied-configuration",
];
