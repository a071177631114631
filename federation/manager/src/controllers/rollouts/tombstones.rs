//! What becomes of the tombstones of a policy that is deleted.

use std::time::Duration;

use federation_runtime::{
    ApiError, Key, Meta,
    controller::{
        reflector::{Contents, differences},
        watch::{Query, list},
    },
};
use serde_json::json;

use super::Controller;
use crate::{host::ignore_missing, shared::rollouts::Tombstones};

/// How often to look whether the objects of a deleted policy have gone too.
const OBJECTS_POLL: Duration = Duration::from_secs(5);

impl Controller {
    /// Wakes the policy of each tombstone that comes or goes, which may be a policy that no longer exists.
    pub(super) async fn follow_tombstones(&self) {
        let (mut store, mut known) = (self.rollouts.tombstones.subscribe(), Tombstones::new());
        store.mark_changed();
        while store.changed().await.is_ok() {
            let current = match &*store.borrow_and_update() {
                Contents::Synced(all) => all.clone(),
                Contents::Unknown(_) => continue,
            };
            for key in differences(&known, &current).filter(|key| known.contains_key(key) != current.contains_key(key))
            {
                if let Some(policy) = known.get(key).or(current.get(key)).and_then(|it| it.as_ref().as_ref()?.policy())
                {
                    self.rollouts.wake(&policy);
                }
            }
            known = current;
        }
    }

    /// Lets the deletions that a deleted policy had recorded go ahead, once all its other objects are deleted too. Until
    /// then they are held, since members that are behind may need the copies. Returns when to look again.
    pub(super) async fn end_deletions(&self, policy: &Key) -> Result<Option<Duration>, ApiError> {
        let nearby = self.rollouts.tombstones_in(policy.namespace()).unwrap_or_default();
        let own: Vec<_> = nearby.iter().filter(|it| it.policy().as_ref() == Some(policy)).collect();
        let mut selectors: Vec<_> = own.iter().map(|it| &it.data.selector).collect();
        selectors.sort();
        selectors.dedup();
        for selector in selectors {
            if self.may_have_objects(policy, selector).await? {
                return Ok(Some(OBJECTS_POLL));
            }
        }
        for stored in own {
            self.host.patch_tombstone(stored, stored.object.resource_version, json!({"policy": null})).await?;
        }
        Ok(None)
    }

    async fn may_have_objects(&self, policy: &Key, selector: &str) -> Result<bool, ApiError> {
        let Some(types) = self.rollouts.types.lock().clone() else { return Ok(true) };
        let mut found = false;
        for resource in types {
            let all = Query::all(resource, policy.namespace());
            let query = Query { label_selector: Some(selector.into()), metadata_only: true, ..all };
            let note = |json: &[u8]| found |= <Meta>::of(json).ok().is_none_or(|meta| !meta.is_deleting());
            ignore_missing(list(&self.host.api, &query, note).await)?;
            if found {
                break;
            }
        }
        Ok(found)
    }
}
