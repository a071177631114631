//! How RolloutPolicies reach the objects of this type, and what goes back to them.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::{
    Problem, Reason,
    rollout::{Grants, Selected, Sight},
    status::Summary,
};
use federation_runtime::{Key, Priority, store::differences};

use super::{
    Controller, State,
    inputs::Input,
    object::{Declared, Tracked},
};
use crate::rollouts::{Findings, Policies, Posting, by_age};

/// The say that a policy has over an object.
pub(super) struct Mandate {
    pub policy: Key,
    pub object: Selected,
    /// `None` until they are known.
    pub grants: Option<Result<Arc<Grants>, Problem>>,
}

impl Mandate {
    /// From then on, members may differ from each other.
    pub fn is_in_a_revision(&self) -> bool {
        matches!(&self.grants, Some(Ok(grants)) if grants.has(&self.object))
    }
}

fn labels_of(declared: &Declared) -> BTreeMap<String, String> {
    serde_json::from_str(&declared.labels).unwrap_or_default()
}

impl Controller {
    pub(super) async fn follow_policies(&self, report: &impl Fn(Option<String>)) {
        let Some(mut store) = self.desk.as_ref().map(|desk| desk.releases.policies.subscribe()) else {
            return self.input_listed(Input::Policies);
        };
        loop {
            let known = store.borrow_and_update().known();
            self.input_trouble(Input::Policies, known.as_ref().err().cloned().flatten(), report);
            if let Ok(current) = known {
                self.replace_policies(current);
                self.input_listed(Input::Policies);
            }
            if store.changed().await.is_err() {
                return;
            }
        }
    }

    fn replace_policies(&self, current: Policies) {
        let mut state = self.state.lock();
        let State { objects, policies, inputs, .. } = &mut *state;
        for changed in differences(policies, &current) {
            for (key, tracked) in objects.iter_mut().filter(|(key, _)| key.namespace() == changed.namespace()) {
                let labels = labels_of(&tracked.object.declared);
                if policies.get(changed).into_iter().chain(current.get(changed)).any(|it| it.selects(&labels)) {
                    tracked.decided = false;
                    self.replan(inputs, key, Priority::Fresh);
                }
            }
        }
        *policies = current;
    }

    /// Tells the policies that select the object of it, and returns the say of the oldest.
    pub(super) fn consult_policies(
        &self,
        policies: &Policies,
        key: &Key,
        tracked: Option<&Tracked>,
        count_path: Option<&str>,
    ) -> Option<Mandate> {
        let desk = self.desk.as_ref()?;
        let mut selecting = by_age(policies, key.namespace()?);
        let tracked = tracked.filter(|tracked| !selecting.is_empty() && !tracked.object.declared.deleting);
        let labels = tracked.map(|tracked| labels_of(&tracked.object.declared)).unwrap_or_default();
        selecting.retain(|(_, policy)| policy.selects(&labels));
        let (Some(Tracked { object, released, .. }), Some((owner, policy))) = (tracked, selecting.first()) else {
            desk.post(key, None);
            return None;
        };
        let selected = Selected {
            uid: object.declared.uid.to_string(),
            name: self.name_for_people(key),
            spec: object.declared.spec.clone(),
            released: released.clone(),
            count_path: count_path.map(Into::into),
        };
        let policies = selecting.iter().map(|(key, policy)| ((*key).clone(), policy.uid.clone())).collect();
        desk.post(key, Some(Posting { policies, generation: object.declared.generation, object: selected.clone() }));
        let unusable = |cause| {
            let message =
                format!("copies stay as they are, because RolloutPolicy {:?} cannot work: {cause}", owner.name());
            Problem::passing(Reason::RolloutPending, message)
        };
        let grants = policy.grants.clone().map(|grants| grants.map_err(unusable));
        Some(Mandate { policy: (*owner).clone(), object: selected, grants })
    }

    pub(super) fn report_to_policy(&self, key: &Key, summary: &Summary) {
        let (Some(desk), Some(release)) = (&self.desk, &summary.release) else { return };
        let name = self.name_for_people(key);
        let members = summary.entries.iter().filter_map(|entry| {
            let (revision, _) = release.members.get(&entry.member)?;
            Some((entry.member.clone(), *revision, Sight::of(entry, &name)))
        });
        let failure = summary.failure.as_ref().map(|problem| format!("{name}: {problem}"));
        desk.report(key, Findings { failure, members: members.collect() });
    }

    fn name_for_people(&self, key: &Key) -> String {
        format!("{}/{}", self.federated_kind, key.name())
    }
}
