//! Collects the extra fields of copies, which are those that their templates lack.

use std::{collections::BTreeMap, sync::Arc};

use federation_deliver::ExtraFields;
use federation_runtime::controller::conditions::some_of;
use serde::Serialize;

use crate::fleet::snapshot::FederatedObject;

/// The copies of one object that have the same extra fields.
#[derive(Serialize)]
pub struct CopiesWithExtras {
    pub kind: String,
    /// The copies' `namespace/name`, or only their name.
    pub object: String,
    pub clusters: Vec<Arc<str>>,
    #[serde(flatten)]
    pub fields: ExtraFields,
}

/// The names of members, by the index of an object and by the extra fields that its copies have there.
#[derive(Default)]
pub struct ExtrasByObject(BTreeMap<(usize, ExtraFields), Vec<Arc<str>>>);

impl ExtrasByObject {
    pub fn add(&mut self, federated: usize, member: &Arc<str>, fields: ExtraFields) {
        if fields != ExtraFields::default() {
            self.0.entry((federated, fields)).or_default().push(member.clone());
        }
    }

    pub fn into_list(self, federated_objects: &[FederatedObject<'_>]) -> Vec<CopiesWithExtras> {
        let copies = |((at, fields), clusters): ((usize, ExtraFields), Vec<Arc<str>>)| {
            let FederatedObject { type_, key, .. } = &federated_objects[at];
            CopiesWithExtras {
                kind: type_.target.kind.clone(),
                object: type_.copy_key(key).to_string(),
                clusters,
                fields,
            }
        };
        self.0.into_iter().map(copies).collect()
    }
}

impl CopiesWithExtras {
    /// Whether the copies are known to differ from a first delivery.
    pub fn have_stale_fields(&self) -> bool {
        !self.fields.leftover.is_empty()
    }

    pub fn title(&self) -> String {
        format!("{} {} in {}", self.kind, self.object, some_of(&self.clusters))
    }
}
