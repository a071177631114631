//! Divides the bytes that an object's spec leaves for its status.

use federation_crds::federated::ClusterStatus;

use super::entry::Entry;
use crate::{
    json::WIDEST_ESCAPE,
    limits::{COLLECTED_BYTES, ENTRY_BYTES, OBJECT, least_size},
};

/// The most that a member's baseline adds to its entry.
const BASELINE_BYTES: usize = 80;

const MESSAGE_BYTES: usize = 64 << 10;

/// How many bytes of messages and of collected statuses all members together may add. Both shrink as the object nears
/// its limit.
pub(crate) struct StatusRoom {
    pub messages: usize,
    pub collected: usize,
    fits_every_baseline: bool,
}

impl StatusRoom {
    pub fn beside(spec_bytes: usize, selector: Option<&str>, entries: &[Entry]) -> Self {
        let spare = OBJECT.most.saturating_sub(least_size(spec_bytes, selector, entries.iter().map(|it| &*it.member)));
        let baselines = entries.iter().filter(|entry| !entry.baseline.is_empty()).count() * BASELINE_BYTES;
        let half = spare.saturating_sub(baselines) / 2;
        Self {
            messages: MESSAGE_BYTES.min(half / WIDEST_ESCAPE),
            collected: COLLECTED_BYTES.min(half),
            fits_every_baseline: baselines <= spare,
        }
    }

    /// Whether the entry can keep its baseline. At the very limit, one with a long hold or a Job's record cannot.
    pub fn fits_baseline(&self, entry: &ClusterStatus) -> bool {
        self.fits_every_baseline || {
            let mut counted = entry.clone();
            (counted.name, counted.message) = (String::new(), None);
            serde_json::json!(counted).to_string().len() <= ENTRY_BYTES - r#","message":"...""#.len()
        }
    }
}
