//! Follows the ReplicaSchedulingPreferences that concern this type.

use std::{collections::BTreeMap, sync::Arc};

use federation_runtime::{Key, Priority};

use crate::{
    propagation::sync::{
        Controller,
        state::{Input, State},
    },
    shared::preferences::Preference,
};

impl Controller {
    pub async fn follow_preferences(&self, report: &impl Fn(Option<String>)) {
        let store = self.scheduler.as_ref().map(|scheduler| scheduler.preferences.subscribe());
        self.follow_input(Input::Preferences, store, report, |current| self.replace_preferences(current)).await;
    }

    fn replace_preferences(&self, mut current: BTreeMap<Key, Arc<Preference>>) {
        current.retain(|_, preference| preference.claim.concerns(&self.federated_kind));
        let mut state = self.state.lock();
        let State { objects, preferences, inputs, .. } = &mut *state;
        let differs = |key: &&Key| preferences.get(key).map(|old| &old.claim) != current.get(key).map(|new| &new.claim);
        for key in preferences.keys().chain(current.keys()).filter(differs) {
            if let Some(tracked) = objects.get_mut(key) {
                tracked.plan_state.invalidate();
                self.replan(inputs, key, Priority::High);
            }
        }
        *preferences = current;
    }

    pub fn wake_scheduler(&self, state: &State, key: &Key) {
        if let Some(scheduler) =
            self.scheduler.as_ref().filter(|_| state.inputs.is_complete() && state.preferences.contains_key(key))
        {
            scheduler.wake(key);
        }
    }
}
