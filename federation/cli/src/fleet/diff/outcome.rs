//! What a comparison has found, in the form that `--output` prints.

use std::sync::Arc;

use federation_deliver::Effect;
use serde::Serialize;

use super::extras::CopiesWithExtras;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub changes: Vec<Change>,
    /// The number of copies that were compared and would stay as they are.
    pub unchanged: usize,
    pub nowhere: Vec<Unplaced>,
    pub extra_fields: Vec<CopiesWithExtras>,
    pub unasked: Vec<UnreachableMember>,
    pub unlisted: Vec<String>,
    /// What else could not be predicted, and why.
    pub unknown: Vec<String>,
    pub notes: Vec<String>,
}

impl Comparison {
    /// How many copies differ from their templates although no write is due.
    pub fn stale_copies(&self) -> usize {
        self.extra_fields.iter().filter(|copies| copies.have_stale_fields()).map(|copies| copies.clusters.len()).sum()
    }

    /// Lists a member as not fully compared. Only its first failure is kept.
    pub fn add_unreachable(&mut self, member: UnreachableMember) {
        if self.unasked.iter().all(|known| known.cluster != member.cluster) {
            self.unasked.push(member);
        }
    }

    pub fn is_complete(&self) -> bool {
        self.unasked.is_empty() && self.unlisted.is_empty() && self.unknown.is_empty()
    }
}

/// An object in the files that no member would get.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unplaced {
    pub kind: String,
    pub object: String,
    /// Whether the host does not have the object yet.
    pub is_new: bool,
    pub because: String,
}

/// One effect on the copies of one object, in the members where it is the same.
#[derive(Serialize)]
pub struct Change {
    pub kind: String,
    /// The copies' `namespace/name`, or only their name.
    pub object: String,
    pub clusters: Vec<Arc<str>>,
    pub effect: Effect,
    /// The causes of a hold, as the status would name them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    pub message: Option<String>,
    /// A unified diff of the live copy and the planned one.
    pub diff: Option<String>,
}

/// A member that could not be compared in full.
#[derive(Serialize)]
pub struct UnreachableMember {
    pub cluster: Arc<str>,
    pub copies: usize,
    pub cause: String,
}
