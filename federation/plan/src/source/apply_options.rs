//! The options under which a member applies or removes a copy.

use std::collections::BTreeMap;

use federation_crds::marks::{
    ADOPT_ANNOTATION, DELETE_OPTION_ANNOTATION, FOREIGN_FIELDS_ANNOTATION, ON_IMMUTABLE_ANNOTATION, PAUSED_ANNOTATION,
    UNKNOWN_FIELDS_ANNOTATION, is_set,
};

use super::delete_options::{DeleteOptions, Propagation};
use crate::common::{Cause, Causes};

/// The one value of `kubefed.io/unknown-fields`.
pub const IGNORE_UNKNOWN_FIELDS: &str = "Ignore";

/// How a member is to reach a desired state. Most options come from the federated object's annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    pub paused: Option<PausedOn>,
    /// A copy may be deleted and created again to change an immutable field.
    pub recreate_if_immutable: bool,
    /// Fields that people have added to the copy are removed.
    pub undo_hand_edits: bool,
    /// An adoption may change the values of the member's object.
    pub overwrite: bool,
    /// The copy is written without the fields that the member does not know.
    pub ignore_unknown_fields: bool,
    /// The object's delete options leave a copy's dependents. A dry run, which has no permit, goes by this.
    pub orphans_dependents: bool,
    /// The holds of this copy that a person has approved.
    pub approved: Causes,
    /// An agent follows the desired state from its own store, and the host may have a later one by now.
    pub remembered: bool,
}

/// Which object has the annotation `kubefed.io/paused`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PausedOn {
    Object,
    Cluster,
    Copy,
}

impl ApplyOptions {
    /// What a federated object with these annotations asks for.
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        let annotation = |name: &str| annotations.get(name).map(String::as_str);
        let delete_options =
            annotation(DELETE_OPTION_ANNOTATION).and_then(|json| serde_json::from_str::<DeleteOptions>(json).ok());
        Self {
            paused: is_set(annotation(PAUSED_ANNOTATION)).then_some(PausedOn::Object),
            recreate_if_immutable: annotation(ON_IMMUTABLE_ANNOTATION) == Some("Recreate"),
            undo_hand_edits: annotation(FOREIGN_FIELDS_ANNOTATION) == Some("Remove"),
            overwrite: annotation(ADOPT_ANNOTATION) == Some("Overwrite"),
            ignore_unknown_fields: annotation(UNKNOWN_FIELDS_ANNOTATION) == Some(IGNORE_UNKNOWN_FIELDS),
            orphans_dependents: delete_options
                .is_some_and(|delete_options| delete_options.propagation_policy == Propagation::Orphan),
            ..Self::default()
        }
    }

    /// Whether a person has approved the hold for this cause. An approval counts only while a manager confirms the
    /// desired state.
    pub fn approves(self, cause: Cause) -> bool {
        self.approved.has(cause) && !self.remembered
    }
}
