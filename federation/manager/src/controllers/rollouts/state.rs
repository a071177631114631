//! What is kept of a policy between reconciles. None of it is needed after a restart.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::rollout::{RolloutPolicyStatus as Status, SelectedType};
use federation_plan::rollout::{Revision, RevisionCache, Selected, needed};
use tokio::time::Instant;

use crate::shared::fleet::Connectivity;

#[derive(Default)]
pub(super) struct PolicyState {
    pub uid: String,
    pub failures: u32,
    /// The revisions that have been read, by number.
    pub revisions: BTreeMap<i64, LoadedRevision>,
    /// Since when status has not accounted for every object.
    pub behind_since: Option<Instant>,
    /// The selected objects when status last accounted for all, without the generations that an older policy releases.
    pub confirmed_extent: Option<Vec<SelectedType>>,
    pub narrowing: Option<Noticed>,
    /// The digests in status when unused revisions were last deleted.
    pub cleaned_up_for: Option<Vec<String>>,
    pub agents: ConfirmedAgents,
    /// Since when the members' results have been followed without a gap.
    pub listening_since: Option<jiff::Timestamp>,
}

pub(super) struct LoadedRevision {
    pub digest: String,
    pub revision: Arc<Revision>,
}

/// By member, the agents that need not be asked again while their revision and their connection stay the same.
pub(super) type ConfirmedAgents = BTreeMap<Arc<str>, ConfirmedAgent>;

pub(super) struct ConfirmedAgent {
    pub revision: i64,
    pub connectivity: Connectivity,
    /// The agent runs from a Deployment, so that a rollout can upgrade it.
    pub takes_part: bool,
}

/// When a generation of the policy was first found to let objects go.
pub(super) struct Noticed {
    pub generation: i64,
    pub at: Instant,
}

impl PolicyState {
    /// Drops the revisions' own copies of the specs that `objects` have too.
    pub fn share_specs(&mut self, objects: &[&Selected]) {
        for loaded in self.revisions.values_mut() {
            if let Some(shared) = loaded.revision.sharing(objects) {
                loaded.revision = shared.into();
            }
        }
    }

    pub fn revisions(&self, status: &Status) -> RevisionCache {
        let at_hand = needed(status)
            .into_iter()
            .filter_map(|number| Some((number, self.revisions.get(&number)?.revision.clone())));
        RevisionCache::new(status, at_hand.collect())
    }
}
