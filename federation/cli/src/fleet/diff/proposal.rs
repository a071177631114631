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

#[derive(Default)]
pub struct Proposal {
    /// `None` without files, when every object is compared.
    pub before: Option<Snapshot>,
    pub after: Snapshot,
    /// `after` with the rest of the host, where the guard would count copies beyond those that are compared.
    pub counted: Option<Snapshot>,
    /// Without files: the only namespace that is compared.
    pub namespace: Option<String>,
    /// The objects in the files, by the name of their type. They are compared even if the files change nothing.
    pub named: BTreeSet<ObjectId>,
    /// The types that matter, but that the user may not list.
    pub unlisted: Vec<String>,
    /// Whether the files have more than preferences, and so may change which members a split can use.
    pub may_move_members: bool,
    /// The preferences in the files.
    pub named_preferences: BTreeSet<Key>,
    /// Those of them that the scheduler would refuse, each with the cause.
    pub refused_preferences: BTreeMap<Key, String>,
    /// The workloads whose split cannot be foretold, by the name of their type. They are not compared.
    pub unknown_splits: BTreeSet<ObjectId>,
    /// What cannot be foretold, and why.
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
