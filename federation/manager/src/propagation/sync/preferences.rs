//! How ReplicaSchedulingPreferences reach the objects of this type: from the cache for a plan, live for a removal.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{Problem, Reason};
use federation_runtime::{ApiError, Key, Priority};

use super::{Controller, State, inputs::Input};
use crate::shared::preferences::Preference;

impl Controller {
    pub(super) async fn follow_preferences(&self, report: &impl Fn(Option<String>)) {
        let Some(mut store) = self.scheduler.as_ref().map(|scheduler| scheduler.preferences.subscribe()) else {
            return self.input_listed(Input::Preferences);
        };
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(Input::Preferences, known.as_ref().err().cloned().flatten(), report);
            if let Ok(mut current) = known {
                current.retain(|_, preference| preference.claim.concerns(&self.federated_kind));
                self.replace_preferences(current);
                self.input_listed(Input::Preferences);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    fn replace_preferences(&self, current: BTreeMap<Key, Arc<Preference>>) {
        let mut state = self.state.lock();
        let State { objects, preferences, inputs, .. } = &mut *state;
        let differs = |key: &&Key| preferences.get(key).map(|old| &old.claim) != current.get(key).map(|new| &new.claim);
        for key in preferences.keys().chain(current.keys()).filter(differs) {
            if let Some(tracked) = objects.get_mut(key) {
                tracked.decided = false;
                self.replan(inputs, key, Priority::High);
            }
        }
        *preferences = current;
    }

    pub(super) fn wake_scheduler(&self, state: &State, key: &Key) {
        if let Some(scheduler) =
            self.scheduler.as_ref().filter(|_| state.inputs.is_complete() && state.preferences.contains_key(key))
        {
            scheduler.wake(key);
        }
    }

    /// The preference of this name that the host has now, or why its absence says nothing.
    pub(super) async fn read_preference(&self, key: &Key) -> Result<Result<Option<Preference>, Problem>, ApiError> {
        let mut found = None;
        if self.scheduler.is_some() {
            found =
                self.host.find(&Preference::resource(), key).await?.map(|(meta, json)| Preference::decode(meta, &json));
            if found.is_none() && self.preferences_are_going().await? {
                let message =
                    "the CRD of ReplicaSchedulingPreferences is being deleted, and one may have placed this copy";
                return Ok(Err(Problem::transient(Reason::RemovalHeld, message)));
            }
        }
        Ok(Ok(found))
    }

    /// Once the CRD has gone, reading a preference fails, which holds the removal too.
    async fn preferences_are_going(&self) -> Result<bool, ApiError> {
        let preferences = Preference::resource();
        Ok(self.may_read_definition(&preferences).await?
            && self.definition(&preferences).await?.is_none_or(|definition| definition.is_deleting()))
    }
}
