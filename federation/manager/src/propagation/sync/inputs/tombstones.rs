//! Follows the tombstones of this type, through which deleted objects are tracked while their removal is staged.

use std::{collections::BTreeMap, sync::Arc};

use federation_runtime::{Key, Priority, controller::reflector::differences};

use crate::{
    propagation::sync::{Controller, state::Input},
    shared::rollouts::{StoredTombstone, Tombstones},
};

impl Controller {
    pub async fn follow_tombstones(&self, report: &impl Fn(Option<String>)) {
        let store = self.reporter.as_ref().map(|reporter| reporter.rollouts.tombstones.subscribe());
        let resource = self.federated.qualified_name();
        let replace = |all: Tombstones| {
            let own = all.values().flat_map(|decoded| decoded.iter()).filter(|it| it.data.resource == resource);
            self.replace_tombstones(own.map(|it| (it.object.key(), it.clone())).collect());
        };
        self.follow_input(Input::Tombstones, store, report, replace).await;
    }

    fn replace_tombstones(&self, current: BTreeMap<Key, Arc<StoredTombstone>>) {
        let mut state = self.state.lock();
        let before = std::mem::replace(&mut state.tombstones, current.clone());
        for key in differences(&before, &current) {
            let tracked = state.objects.get_mut(key).filter(|it| it.object.declared.tombstone.is_some());
            let Some(tracked) = tracked else {
                self.replan(&state.inputs, key, Priority::High);
                continue;
            };
            let Some(stored) = current.get(key).filter(|it| it.object.uid == *tracked.object.declared.uid) else {
                self.object_gone(&mut state, key.clone());
                continue;
            };
            // A tombstone that is not newer is the echo of our own write.
            if stored.object.resource_version.supersedes(tracked.object.version) {
                tracked.object = stored.host_object();
                tracked.plan_state.invalidate();
                self.replan(&state.inputs, key, Priority::High);
            }
        }
    }
}
