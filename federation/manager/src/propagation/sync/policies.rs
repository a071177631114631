//! How RolloutPolicies reach the objects of this type, and what goes back to them.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    Problem, Reason,
    rollout::{Arrival, RevisionAssignments, Selected, Unreleased, has_had_policy, is_unreleased},
    status::Summary,
};
use federation_runtime::{ApiError, Key, Priority, controller::reflector::differences};

use super::{Controller, State, decision::Tracked, inputs::Input};
use crate::{
    host::Host,
    shared::{
        federated::Declared,
        rollouts::{CopyReport, DeliveryReport, PlannedObject, Policies, Policy, by_age},
    },
};

/// What the policies have to say about an object.
pub(super) enum PolicySelection {
    Assignment(Assignment),
    Unselected,
    /// No policy can select an object of this type.
    NotApplicable,
    /// Its policy's grants are not known yet, or a successor to its deleted policy may yet come. Either brings a dispatch.
    Unknown,
}

/// The say that a policy has over an object.
pub(super) struct Assignment {
    pub key: Key,
    pub policy: Arc<Policy>,
    pub object: Selected,
    pub assignments: Result<Arc<RevisionAssignments>, Problem>,
}

impl Assignment {
    /// From then on, members may differ from each other.
    pub fn is_in_a_revision(&self) -> bool {
        self.assignments.as_ref().is_ok_and(|assignments| assignments.has(&self.object))
    }

    /// The grants as the host has them now, unless the policy no longer has a say over an object with these labels.
    pub async fn refresh_assignments(
        &self,
        host: &Host,
        labels: &BTreeMap<String, String>,
    ) -> Result<Option<RevisionAssignments>, ApiError> {
        let Ok(known) = &self.assignments else { return Ok(None) };
        host.refresh_assignments(&self.key, &self.policy.uid, known, labels).await
    }
}

fn labels_of(declared: &Declared) -> BTreeMap<String, String> {
    serde_json::from_str(&declared.labels).unwrap_or_default()
}

impl Controller {
    pub(super) async fn follow_policies(&self, report: &impl Fn(Option<String>)) {
        let Some(mut store) = self.reporter.as_ref().map(|reporter| reporter.rollouts.policies.subscribe()) else {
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
                    self.replan(inputs, key, Priority::High);
                }
            }
        }
        *policies = current;
    }

    /// Tells the policies that select the object of it, and returns the say of the oldest.
    pub(super) fn select_policy(
        &self,
        policies: &Policies,
        key: &Key,
        tracked: &Tracked,
        status: &FederatedStatus,
        count_path: Option<&str>,
    ) -> PolicySelection {
        let (Some(reporter), Some(namespace)) = (&self.reporter, key.namespace()) else {
            return PolicySelection::NotApplicable;
        };
        let Tracked { object, released, is_new, .. } = tracked;
        let Declared { uid, generation, deleting, spec, .. } = &object.declared;
        let mut selecting = by_age(policies, namespace);
        let labels = if selecting.is_empty() { BTreeMap::new() } else { labels_of(&object.declared) };
        selecting.retain(|(_, policy)| policy.selects(&labels) && (!deleting || object.has_finalizer()));
        let was_selected = !selecting.is_empty();
        // A deleted policy keeps the objects that it had, so that an edit which comes with its deletion is held. A
        // successor takes a released spec over at once.
        let has_successor = selecting.iter().any(|(_, policy)| !policy.is_gone);
        let lingers =
            !deleting && if has_successor { is_unreleased(status, *generation) } else { has_had_policy(status) };
        selecting.retain(|(_, policy)| !policy.is_gone || lingers);
        let Some((owner, policy)) = selecting.first() else {
            reporter.set_object(key, None);
            let is_edited = !deleting && status.observed_generation != Some(*generation);
            return if was_selected && is_edited { PolicySelection::Unknown } else { PolicySelection::Unselected };
        };
        let selected = Selected {
            uid: uid.to_string(),
            name: self.display_name(key),
            resource: self.federated.qualified_name(),
            spec: spec.clone(),
            released: released.clone(),
            count_path: count_path.map(Into::into),
            arrival: match is_new {
                _ if Unreleased::is_from(status, owner.name()) => Arrival::Returned,
                true => Arrival::Created,
                false => Arrival::Existing,
            },
            is_deleted: *deleting,
        };
        let policies = selecting.iter().map(|(key, policy)| ((*key).clone(), policy.uid.clone())).collect();
        reporter.set_object(
            key,
            Some(PlannedObject { policies, generation: *generation, labels, object: selected.clone() }),
        );
        let unusable = |cause| {
            let message =
                format!("copies stay as they are, because RolloutPolicy {:?} cannot work: {cause}", owner.name());
            Problem::transient(Reason::RolloutPending, message)
        };
        let Some(assignments) = policy.assignments.clone() else { return PolicySelection::Unknown };
        let (key, policy) = ((*owner).clone(), Arc::clone(policy));
        PolicySelection::Assignment(Assignment {
            key,
            policy,
            object: selected,
            assignments: assignments.map_err(unusable),
        })
    }

    /// Tells the policies that no object has this name.
    pub(super) fn withdraw_from_policies(&self, key: &Key) {
        if let Some(reporter) = &self.reporter {
            reporter.set_object(key, None);
        }
    }

    pub(super) fn report_to_policy(&self, key: &Key, summary: &Summary) {
        let (Some(reporter), Some(release)) = (&self.reporter, &summary.release) else { return };
        let name = self.display_name(key);
        let copies = summary.entries.iter().filter_map(|entry| {
            let (revision, _) = release.members.get(&entry.member)?;
            Some(CopyReport {
                member: entry.member.clone(),
                revision: *revision,
                state: entry.delivery_state(&name),
                health: entry.observed.as_ref().and_then(|observed| observed.health),
                may_lag: entry.observed.as_ref().is_some_and(|observed| observed.may_lag),
                has_replicas: entry.observed.as_ref().and_then(|observed| observed.has_replicas),
            })
        });
        let failure = summary.failure.as_ref().map(|problem| format!("{name}: {problem}"));
        let copies = copies.collect();
        reporter.report(key, DeliveryReport { object: name, failure, copies });
    }

    fn display_name(&self, key: &Key) -> String {
        format!("{}/{}", self.federated_kind, key.name())
    }
}
