//! How ReplicaSchedulingPreferences reach the objects of this type: from the cache for a plan, live for a removal.

use std::collections::BTreeMap;

use federation_plan::{Problem, Reason, decode_spec, replicas::Claim};
use federation_runtime::{ApiError, Key, Priority};
use serde_json::json;

use super::{Controller, State, inputs::Input};
use crate::replicas::Preference;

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
                self.replace_claims(current.into_iter().map(|(key, each)| (key, each.claim.clone())).collect());
                self.input_listed(Input::Preferences);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    fn replace_claims(&self, current: BTreeMap<Key, Claim>) {
        let mut state = self.state.lock();
        let State { objects, claims, inputs, .. } = &mut *state;
        for key in claims.keys().chain(current.keys()).filter(|key| claims.get(key) != current.get(key)) {
            if let Some(tracked) = objects.get_mut(key) {
                tracked.decided = false;
                self.replan(inputs, key, Priority::Fresh);
            }
        }
        *claims = current;
    }

    pub(super) fn wake_scheduler(&self, state: &State, key: &Key) {
        if let Some(scheduler) =
            self.scheduler.as_ref().filter(|_| state.inputs.is_complete() && state.claims.contains_key(key))
        {
            scheduler.wake(key);
        }
    }

    /// The JSON of `spec` under the preference that the host has now. `None` if there is no preference.
    pub(super) async fn read_scheduled_spec(
        &self,
        key: &Key,
        spec: &str,
    ) -> Result<Option<Result<String, Problem>>, ApiError> {
        if self.scheduler.is_none() {
            return Ok(None);
        }
        let found = self.host.find(&Preference::resource(), key).await?;
        if found.is_none() && self.preferences_are_going().await? {
            let message = "the CRD of ReplicaSchedulingPreferences is being deleted, and one may have placed this copy";
            return Ok(Some(Err(Problem::passing(Reason::RemovalHeld, message))));
        }
        Ok(found.map(|(meta, json)| {
            let claim = Preference::decode(meta, &json).claim;
            Ok(json!(claim.apply(&self.federated_kind, decode_spec(spec)?)?).to_string())
        }))
    }

    /// Once the CRD has gone, reading a preference fails, which holds the removal too.
    async fn preferences_are_going(&self) -> Result<bool, ApiError> {
        let preferences = Preference::resource();
        Ok(self.reaches_definition(&preferences).await?
            && self.definition(&preferences).await?.is_none_or(|definition| definition.is_deleting()))
    }
}
