//! One round of scheduling for one preference, apart from how the members are counted. The scheduler and `federation
//! diff` both go through here.

use federation_crds::{
    federated::FederatedStatus,
    scheduling::{
        ClusterPreference, ClusterShare, ReplicaSchedulingPreferenceSpec, ReplicaSchedulingPreferenceStatus as Status,
    },
};
use serde_json::json;

use super::{
    inherit::inherit,
    preferences::{Preferences, eligible},
    shares::Trigger,
    status::summarise,
};
use crate::{
    common::{Causes, ReadyCondition, Selector},
    fleet::{Cluster, UnknownName, is_member},
    schedule::{NamespaceState, Split},
    source,
};

/// The federated object whose replicas a preference splits.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub spec: &'a source::Spec,
    pub status: &'a FederatedStatus,
    pub namespace: &'a NamespaceState,
}

/// The checked inputs for the next split of one preference.
pub struct Round<'a> {
    spec: &'a ReplicaSchedulingPreferenceSpec,
    generation: i64,
    stored: &'a Status,
    workload: Workload<'a>,
    /// Every member, sorted by name.
    members: &'a [&'a Cluster],
    pub preferences: Preferences,
    /// The members that can get replicas. There is at least one.
    pub eligible: Vec<&'a Cluster>,
    pub trigger: Trigger,
}

impl Trigger {
    /// Why a preference of this generation, with this `stored` status, is scheduled.
    pub fn of(spec: &ReplicaSchedulingPreferenceSpec, generation: i64, stored: &Status) -> Self {
        match Split::of(stored).filter(|_| stored.target_kind.as_ref() == Some(&spec.target_kind)) {
            None => Self::First,
            Some(_) if stored.scheduled_generation == Some(generation) => Self::Routine,
            Some(_) => Self::Edited,
        }
    }
}

impl<'a> Round<'a> {
    /// Checks the inputs. It fails where there can be no new split, and the stored one then stays in force.
    pub fn begin(
        spec: &'a ReplicaSchedulingPreferenceSpec,
        generation: i64,
        stored: &'a Status,
        workload: Workload<'a>,
        members: &'a [&'a Cluster],
    ) -> Result<Self, ReadyCondition> {
        let preferences = Preferences::of(spec)?;
        let eligible = eligible(
            members.iter().copied(),
            workload.spec,
            spec.intersect_with_cluster_selector,
            &workload.namespace.placement,
        )?;
        preferences.require_any(&eligible)?;
        let trigger = Trigger::of(spec, generation, stored);
        Ok(Self { spec, generation, stored, workload, members, preferences, eligible, trigger })
    }

    /// Where a copy has its replicas, if a split for this kind has been stored.
    pub fn stored_path(&self) -> Option<&'a str> {
        self.stored.replicas_path.as_deref().filter(|_| self.trigger != Trigger::First)
    }

    /// The shares that the round starts from.
    pub fn previous(&self, path: &str) -> Vec<ClusterShare> {
        match self.trigger {
            Trigger::First => inherit(self.workload.spec, self.workload.status, path, &self.eligible),
            _ => self.stored.clusters.clone(),
        }
    }

    /// The status with the new `shares`, unless they follow from a slip.
    pub fn finish(
        &self,
        path: &str,
        previous: &[ClusterShare],
        shares: Vec<ClusterShare>,
    ) -> Result<Status, ReadyCondition> {
        for before in previous {
            let after = shares.binary_search_by(|it| it.name.cmp(&before.name)).ok().map(|at| &shares[at]);
            if after.is_none_or(|after| after.target_replicas < before.target_replicas) {
                self.refuse_slip(&before.name)?;
            }
            if before.target_replicas > 0 && after.is_some_and(|after| after.target_replicas == 0) {
                self.refuse_empty_entry(&before.name)?;
            }
        }
        let mut status = self.stored.clone();
        status.scheduled_generation = Some(self.generation);
        status.target_kind = Some(self.spec.target_kind.clone());
        status.named_clusters = Some(self.preferences.names().map(Into::into).collect());
        status.selected_by = self.selector_json();
        (status.replicas_path, status.summary, status.clusters) = (Some(path.into()), Some(summarise(&shares)), shares);
        Ok(status)
    }

    /// Fails if the member, which loses replicas, was left out by an edit that also brought in an unknown name.
    fn refuse_slip(&self, name: &str) -> Result<(), ReadyCondition> {
        let Some(member) = self.members.iter().find(|member| *member.name == *name) else { return Ok(()) };
        let declared = self.workload.namespace.declared.as_ref();
        if let Some(slip) = declared.and_then(|declared| declared.slip(member, self.members, Causes::NONE)) {
            let words = slip.describe(member, self.members);
            let message = format!("{name} would lose its replicas, but the FederatedNamespace's {words}");
            return Err(ReadyCondition::stalled(slip.cause().as_str(), message));
        }
        let Some((field, unknown)) = self.mistyped_name(member).or_else(|| self.mistyped_label(member)) else {
            return Ok(());
        };
        let words = unknown.describe([*member].into_iter().chain(self.members.iter().copied()));
        let message = format!(
            "{name} would lose replicas, but {field} may be mistyped: {words}; correct it, or make the edit without it first"
        );
        Err(ReadyCondition::stalled("UnknownName", message))
    }

    /// Fails if the member, which loses all its replicas, has an entry with no field, as when the server prunes a
    /// misspelt one.
    fn refuse_empty_entry(&self, name: &str) -> Result<(), ReadyCondition> {
        let entry = self.spec.clusters.get_key_value(name).or(self.spec.clusters.get_key_value("*"));
        let is_empty = |entry: &ClusterPreference| entry.weight.or(entry.min_replicas).or(entry.max_replicas).is_none();
        let Some((key, _)) = entry.filter(|(_, entry)| is_empty(entry) && self.trigger == Trigger::Edited) else {
            return Ok(());
        };
        let message =
            format!("{name} would lose its replicas, but spec.clusters.{key} is empty; only `weight: 0` says none");
        Err(ReadyCondition::stalled("MissingField", message))
    }

    fn mistyped_name(&self, member: &Cluster) -> Option<(&'static str, UnknownName)> {
        let named = self.stored.named_clusters.as_ref().filter(|_| self.trigger != Trigger::First);
        let was_named = |name: &str| named.is_some_and(|named| named.iter().any(|it| it == name));
        let is_dropped = !self.spec.clusters.contains_key(&*member.name)
            && (was_named(&member.name) || !self.preferences.covers(&member.name));
        let mut new = self.preferences.names().filter(|name| !is_member(self.members, name) && !was_named(name));
        let unknown = (is_dropped && self.trigger != Trigger::Routine).then(|| new.next())??;
        Some(("spec.clusters", UnknownName::Member(unknown.into())))
    }

    fn mistyped_label(&self, member: &Cluster) -> Option<(&'static str, UnknownName)> {
        let earlier = Selector::from_json(self.stored.selected_by.as_deref()?)?;
        let selector = Selector::from_json(&self.selector_json()?)?;
        let mut unknown = UnknownName::brought_in(&selector, Some(&earlier), self.members).into_iter();
        Some(("the workload's clusterSelector", unknown.find(|name| name.excludes(&selector, member))?))
    }

    fn selector_json(&self) -> Option<String> {
        let selector = self.workload.spec.placement.as_ref()?.cluster_selector.as_ref()?;
        self.spec.intersect_with_cluster_selector.then(|| json!(selector).to_string())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{replicas::forecast::forecast, source::decode_spec, testing::member};

    /// The status after a round for these preferences, on a workload that selects these values of `city`.
    fn next(stored: &Status, clusters: &Value, cities: &[&str]) -> Result<Status, ReadyCondition> {
        let spec = json!({"targetKind": "K", "totalReplicas": 6, "rebalance": true, "clusters": clusters, "intersectWithClusterSelector": true});
        let selector = json!({"matchExpressions": [{"key": "city", "operator": "In", "values": cities}]});
        let workload = decode_spec(&json!({"placement": {"clusterSelector": selector}}).to_string()).unwrap();
        let workload =
            Workload { spec: &workload, status: &FederatedStatus::default(), namespace: &NamespaceState::NONE };
        let members = ["lima", "oslo"].map(|name| member(name, &[("city", name)]));
        let (spec, members) = (serde_json::from_value(spec).unwrap(), Vec::from_iter(&members));
        let round = Round::begin(&spec, stored.scheduled_generation.unwrap_or(0) + 1, stored, workload, &members)?;
        let (previous, ready) = (round.previous("/r"), Vec::from_iter(round.eligible.iter().map(|it| (*it, true))));
        round.finish("/r", &previous, forecast(&round.preferences, "key", round.trigger, previous.clone(), &ready))
    }

    #[test]
    fn a_preference_that_is_created_again_starts_from_the_split_that_is_held() {
        let spec =
            json!({"targetKind": "K", "totalReplicas": 6, "clusters": {"lima": {"weight": 1}, "olso": {"weight": 1}}});
        let held = ["lima", "oslo"].map(|name| json!({"name": name, "baseline": {"replicas": 3}}));
        let status = &serde_json::from_value(json!({"clusters": held})).unwrap();
        let workload = Workload { spec: &Default::default(), status, namespace: &NamespaceState::NONE };
        let members = ["lima", "oslo"].map(|name| member(name, &[]));
        let (spec, stored, members) =
            (serde_json::from_value(spec).unwrap(), Status::default(), Vec::from_iter(&members));
        let round = Round::begin(&spec, 1, &stored, workload, &members).unwrap();
        let (previous, ready) = (round.previous("/r"), Vec::from_iter(members.iter().map(|it| (*it, true))));
        let shares = forecast(&round.preferences, "key", round.trigger, previous.clone(), &ready);
        assert_eq!(round.finish("/r", &previous, shares).unwrap_err().reason, "UnknownName");
    }

    #[test]
    fn a_split_stays_when_an_edit_brings_in_an_unknown_name_and_takes_replicas() {
        let weights =
            |all: &[(&str, i64)]| Value::from_iter(all.iter().map(|(name, weight)| (*name, json!({"weight": weight}))));
        let (both, even) = (&["lima", "oslo"][..], weights(&[("lima", 1), ("oslo", 1)]));
        for (before, after, cities, expected) in [
            (&even, weights(&[("lima", 1), ("olso", 1)]), both, r#"named "olso" (did you mean "oslo"?)"#),
            (&weights(&[("*", 1), ("oslo", 5)]), weights(&[("*", 1), ("olso", 5)]), both, "oslo would lose replicas"),
            (&even, even.clone(), &["lima", "olso"], "the workload's clusterSelector may be mistyped"),
            (&even, json!({"lima": {"weight": 1}, "oslo": {}}), both, "spec.clusters.oslo is empty"),
            (&even, weights(&[("lima", 1), ("oslo", 0)]), both, "lima=6 oslo=0"),
            (&even, even.clone(), &["lima"], "lima=6"),
            (&even, weights(&[("lima", 1)]), both, "lima=6"),
            (&even, weights(&[("lima", 2), ("oslo", 1), ("soon", 1)]), both, "lima=4 oslo=2"),
            (&weights(&[("gone", 1), ("lima", 1), ("oslo", 1)]), weights(&[("gone", 1), ("lima", 1)]), both, "lima=6"),
        ] {
            let stored = next(&Status::default(), before, both).unwrap();
            let found =
                next(&stored, &after, cities).map_or_else(|condition| condition.message, |it| it.summary.unwrap());
            assert!(found.contains(expected), "{after}: {found}");
        }
    }
}
