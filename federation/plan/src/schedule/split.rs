//! Puts a split of replicas into the spec of a workload. The planner and the scheduler's mirror both do that here.

use std::collections::{BTreeMap, BTreeSet};

use federation_crds::{federated::ClusterReference, scheduling::ReplicaSchedulingPreferenceStatus};

use crate::{
    common::{Problem, Reason},
    source::{Override, PatchOperation, Spec},
};

/// The members that get a copy of a workload, and the replicas of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Split {
    kind: String,
    path: String,
    replicas: BTreeMap<String, u32>,
}

/// What a ReplicaSchedulingPreference decides for the workload of its name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaSchedule {
    pub target_kind: String,
    pub split: Option<Split>,
    /// The preference keeps to the members that the workload's selector matches.
    pub follows_selector: bool,
}

impl Split {
    pub fn of(status: &ReplicaSchedulingPreferenceStatus) -> Option<Self> {
        let replicas = status.clusters.iter().map(|share| (share.name.clone(), share.replicas)).collect();
        let split = Self { kind: status.target_kind.clone()?, path: status.replicas_path.clone()?, replicas };
        // No split is ever empty, and one that has been emptied by hand must not remove every copy.
        (!split.replicas.is_empty()).then_some(split)
    }

    pub(crate) fn path(&self) -> &str {
        &self.path
    }

    pub(crate) fn replicas_of(&self, member: &str) -> Option<u32> {
        self.replicas.get(member).copied()
    }
}

impl ReplicaSchedule {
    /// Where the copies of a workload of this kind have the counts of the split.
    pub fn replicas_path(&self, kind: &str) -> Option<&str> {
        self.split_of(kind).map(Split::path)
    }

    pub(crate) fn split_of(&self, kind: &str) -> Option<&Split> {
        self.split.as_ref().filter(|split| split.kind == kind)
    }

    /// Whether the preference applies to workloads of this kind. A split stays in force until another replaces it, so
    /// that a mistyped `targetKind` moves nothing.
    pub fn concerns(&self, kind: &str) -> bool {
        self.target_kind == kind || self.split.as_ref().is_some_and(|split| split.kind == kind)
    }

    /// The spec by which a workload of this kind is placed. It fails while a split is due but not known.
    pub fn apply(&self, kind: &str, mut spec: Spec) -> Result<Spec, Problem> {
        match &self.split {
            Some(split) if split.kind == kind => overlay(&mut spec, split),
            _ if self.target_kind == kind => {
                let message =
                    "copies stay as they are until the ReplicaSchedulingPreference has a split; see its status";
                return Err(Problem::transient(Reason::Pending, message));
            }
            _ => {}
        }
        Ok(spec)
    }
}

/// Places the workload on the members of the split, each with its replicas. What is already right keeps its order.
pub fn overlay(spec: &mut Spec, split: &Split) {
    let placed = spec.placement.get_or_insert_default().clusters.get_or_insert_default();
    if !placed.iter().map(|each| &each.name).collect::<BTreeSet<_>>().into_iter().eq(split.replicas.keys()) {
        *placed = split.replicas.keys().map(ClusterReference::new).collect();
    }

    let entries = spec.overrides.get_or_insert_default();
    let mut without_entry = split.replicas.clone();
    for entry in entries.iter_mut() {
        let Some(name) = entry.cluster_name.as_ref().filter(|name| !name.is_empty()) else { continue };
        match without_entry.remove(name) {
            Some(replicas) => set_replicas(entry, &split.path, replicas),
            None => {
                if let Some(operations) = &mut entry.cluster_overrides {
                    operations.retain(|each| each.path != split.path);
                }
            }
        }
    }
    for (name, replicas) in without_entry {
        let mut entry = Override { cluster_name: Some(name), ..Override::default() };
        set_replicas(&mut entry, &split.path, replicas);
        entries.push(entry);
    }
}

fn set_replicas(entry: &mut Override, path: &str, replicas: u32) {
    let mut wanted =
        PatchOperation { path: path.into(), value: Some(i64::from(replicas).into()), ..PatchOperation::default() };
    let operations = entry.cluster_overrides.get_or_insert_default();
    match operations.iter_mut().find(|operation| operation.path == path) {
        Some(found) => {
            wanted.op = found.op.take().filter(|op| op != "remove");
            *found = wanted;
        }
        None => operations.push(wanted),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn split() -> Split {
        let replicas = [("a".into(), 4), ("b".into(), 0), ("c".into(), 1)].into();
        Split { kind: "K".into(), path: "/n".into(), replicas }
    }

    fn overlaid(spec: &Value) -> Value {
        let mut spec = serde_json::from_value(spec.clone()).unwrap();
        overlay(&mut spec, &split());
        json!(spec)
    }

    #[test]
    fn only_the_list_and_the_replicas_change_and_only_once() {
        let image = json!({"path": "/image", "value": "shop:2"});
        let count = |replicas| json!({"path": "/n", "value": replicas});
        let named = |name, operations| json!({"clusterName": name, "clusterOverrides": operations});
        let by_label = json!({"clusterSelector": {}, "clusterOverrides": [count(7)]});
        let declared = json!({"placement": {"clusterSelector": {}}, "overrides": [
            named("x", json!([count(2), image])), named("b", json!([{"op": "remove", "path": "/n"}, image])),
            by_label, named("a", json!([image])),
        ]});
        let mut expected = json!({
            "placement": {"clusterSelector": {}, "clusters": [{"name": "a"}, {"name": "b"}, {"name": "c"}]},
            "overrides": [
                named("x", json!([image])), named("b", json!([count(0), image])),
                by_label, named("a", json!([image, count(4)])), named("c", json!([count(1)])),
            ],
        });
        assert_eq!(overlaid(&declared), expected);
        expected["placement"]["clusters"].as_array_mut().unwrap().reverse();
        assert_eq!(overlaid(&expected), expected);
    }

    #[test]
    fn a_retargeted_preference_keeps_its_old_workload_and_freezes_the_new_one() {
        let schedule = ReplicaSchedule { target_kind: "New".into(), split: Some(split()), follows_selector: false };
        let placed = |kind| schedule.apply(kind, Spec::default()).map(|spec| spec.placement.is_some()).ok();
        assert_eq!(["K", "New", "Other"].map(placed), [Some(true), None, Some(false)]);
    }
}
