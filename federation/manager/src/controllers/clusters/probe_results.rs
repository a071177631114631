//! What the monitors have found: each member's connectivity, and which cluster each name stands for.

use std::collections::HashMap;

use federation_crds::marks::CLUSTER_ID_ANNOTATION;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::status::Unready;
use crate::shared::fleet::{ClusterObject, Connectivity};

#[derive(Default)]
pub(super) struct ProbeResults {
    connectivity: Mutex<HashMap<String, Connectivity>>,
    /// The one name of each cluster, which is the first. Under two names, a cluster would be told both to have a copy
    /// and to remove it.
    names_by_id: Mutex<HashMap<String, String>>,
    changed: Notify,
}

impl ProbeResults {
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn connectivity(&self, name: &str) -> Connectivity {
        self.connectivity.lock().get(name).cloned().unwrap_or(Connectivity::Probing)
    }

    pub fn set_connectivity(&self, name: &str, connectivity: Connectivity) {
        if self.connectivity.lock().insert(name.into(), connectivity.clone()) != Some(connectivity) {
            self.changed.notify_one();
        }
    }

    pub fn remove(&self, name: &str) {
        self.connectivity.lock().remove(name);
        self.names_by_id.lock().retain(|_, holder| holder != name);
    }

    /// Enters the identities on record before any probe, so that after a restart no newcomer wins by answering first.
    pub fn reserve_recorded_ids<'a>(&self, clusters: impl Iterator<Item = &'a ClusterObject>) {
        let mut recorded: Vec<_> = clusters
            .filter_map(|cluster| {
                let probed = cluster.status.as_ref().and_then(|status| status.cluster_id.as_deref());
                let id = probed.or(cluster.meta.annotation(CLUSTER_ID_ANNOTATION))?;
                Some((probed.is_none(), &cluster.meta.creation_timestamp, &cluster.meta.name, id))
            })
            .collect();
        recorded.sort();
        let mut names = self.names_by_id.lock();
        for (_, _, name, id) in recorded {
            names.entry(id.into()).or_insert_with(|| name.clone());
        }
    }

    /// Records that `name` stands for the cluster `id`. It fails if another name does already.
    pub fn claim(&self, name: &str, id: &str) -> Result<(), Unready> {
        let mut names = self.names_by_id.lock();
        match names.get(id) {
            Some(holder) if holder == name => {}
            Some(holder) => return Err(Unready::Duplicate(holder.clone())),
            None => {
                names.retain(|_, holder| holder != name);
                names.insert(id.into(), name.into());
            }
        }
        Ok(())
    }
}
