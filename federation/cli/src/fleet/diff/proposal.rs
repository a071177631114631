//! The host as it is, and as it would be with the files applied.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_runtime::Key;

use crate::fleet::{
    installation::Installation,
    snapshot::Snapshot,
    types::enabled::{EnabledType, ObjectId},
};

/// The input of a comparison.
#[derive(Default)]
pub struct Proposal {
    /// The host as it is. It is `None` without files, when every object is compared.
    pub before: Option<Snapshot>,
    pub after: Snapshot,
    /// `after` with the rest of the host added, if the guard would count copies beyond those that are compared.
    pub counted: Option<Snapshot>,
    /// The only namespace that is compared, if there are no files and one is named.
    pub namespace: Option<String>,
    /// The objects in the files. They are compared even if the files change nothing.
    pub named: BTreeSet<ObjectId>,
    /// The types that matter, but that the user may not list.
    pub unlisted: Vec<String>,
    /// Whether the files have more than preferences, and so may change which members a split can use.
    pub may_move_members: bool,
    /// The preferences in the files.
    pub named_preferences: BTreeSet<Key>,
    /// The preferences in the files that the scheduler would refuse, each with the cause.
    pub refused_preferences: BTreeMap<Key, String>,
    /// The workloads whose split cannot be predicted. They are not compared.
    pub unknown_splits: BTreeSet<ObjectId>,
    /// What cannot be predicted, and why.
    pub unknown: Vec<String>,
    pub notes: Vec<String>,
}

impl Proposal {
    /// The types of which every object in `namespace` has been read.
    pub fn searched(&self, installation: &Installation) -> Vec<Arc<EnabledType>> {
        let is_read = |type_: &&Arc<EnabledType>| {
            self.after.objects.contains_key(&type_.name) && (self.namespace.is_none() || type_.target.is_namespaced())
        };
        installation.types.iter().filter(is_read).cloned().collect()
    }
}
