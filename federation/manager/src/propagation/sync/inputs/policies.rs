//! How RolloutPolicies reach the objects of this type, and what goes back to them.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    Problem, Reason,
    rollout::{Arrival, Selected, Unreleased, has_had_policy, is_unreleased},
    status::Summary,
};
use federation_runtime::{Key, Priority, controller::reflector::differences};

use crate::{
    propagation::sync::{
        Controller,
        decision::Assignment,
        state::{Input, State},
        tracked::Tracked,
    },
    shared::{
        federated::Declared,
        rollouts::{CopyReport, DeliveryReport, PlannedObject, Policies, PolicyRef, by_age},
    },
};

/// Whether a RolloutPolicy selects an object.
pub enum PolicySelection {
    Assigned(Assignment),
    Unselected,
    /// No policy can select an object of this type.
    NotApplicable,
    /// The policy's revisions are not known yet, or a successor to a deleted policy may yet come. Either queues the
    /// object again.
    Unknown,
}

fn labels_of(declared: &Declared) -> BTreeMap<String, String> {
    serde_json::from_str(&declared.labels).unwrap_or_default()
}

impl Controller {
    pub async fn follow_policies(&self, report: &impl Fn(Option<String>)) {
        let store = self.reporter.as_ref().map(|reporter| reporter.rollouts.policies.subscribe());
        self.follow_input(Input::Policies, store, report, |current| self.replace_policies(current)).await;
    }

    fn replace_policies(&self, current: Policies) {
        let mut state = self.state.lock();
        let State { objects, policies, inputs, .. } = &mut *state;
        for changed in differences(policies, &current) {
            for (key, tracked) in objects.iter_mut().filter(|(key, _)| key.namespace() == changed.namespace()) {
                let labels = labels_of(&tracked.object.declared);
                if policies.get(changed).into_iter().chain(current.get(changed)).any(|it| it.selects(&labels)) {
                    tracked.plan_state.invalidate();
                    self.replan(inputs, key, Priority::High);
                }
            }
        }
        *policies = current;
    }

    /// Enters the object in the rollout index, and returns its assignment under the oldest policy that selects it.
    pub fn select_policy(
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
        let policies =
            selecting.iter().map(|(key, policy)| PolicyRef { key: (*key).clone(), uid: policy.uid.clone() }).collect();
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
        PolicySelection::Assigned(Assignment {
            key,
            policy,
            object: selected,
            revisions: assignments.map_err(unusable),
        })
    }

    /// Takes an object that has gone out of the rollout index.
    pub fn withdraw_from_policies(&self, key: &Key) {
        if let Some(reporter) = &self.reporter {
            reporter.set_object(key, None);
        }
    }

    pub fn report_to_policy(&self, key: &Key, summary: &Summary) {
        let (Some(reporter), Some(release)) = (&self.reporter, &summary.release) else { return };
        let name = self.display_name(key);
        let copies = summary.entries.iter().filter_map(|entry| {
            let revision = &release.members.get(&entry.member)?.revision;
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
