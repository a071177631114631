//! The metadata that never passes from a template to a copy.

use federation_crds::marks::{
    DIGEST_ANNOTATION, FIELDS_ANNOTATION, FLAWS_ANNOTATION, PAUSED_ANNOTATION, SOURCE_ANNOTATION,
};

/// Found in templates that were exported from a live cluster. An apply that holds them is refused or never settles.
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

/// A pause is among them, because no later write could take it off the copy again.
pub(crate) const TOOL_ANNOTATIONS: [&str; 6] = [
    DIGEST_ANNOTATION,
    FIELDS_ANNOTATION,
    FLAWS_ANNOTATION,
    PAUSED_ANNOTATION,
    SOURCE_ANNOTATION,
    "kubectl.kubernetes.io/last-applied-configuration",
];
