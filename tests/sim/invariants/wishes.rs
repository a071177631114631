//! What the host asks of each member, worked out from its stored objects alone.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use super::{Write, marks::*, protection::subject};
use crate::{
    server::{Kind, Object, kinds::*},
    setup::{SHOP, SYSTEM, TYPES},
    world::{CLUSTERS, HOST, World},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wish {
    Hold,
    Delete,
    /// The object stays, without our marks.
    Release,
    Paused,
}

/// What the host once held, and shows no more.
#[derive(Default)]
pub struct Past {
    pub federated_names: BTreeSet<String>,
    /// The latest FederatedNamespace was marked for orphaning.
    namespace_orphaned: bool,
    pub namespace_protected: bool,
    /// It has had the manager's finalizer.
    namespace_finalized: bool,
    /// The UIDs of the objects that were deleted with `--cascade=orphan`.
    pub orphaned_by_cascade: BTreeSet<String>,
    /// The UIDs of those that have since lost the orphan annotation, by which a person takes that request back.
    taken_back: BTreeSet<String>,
}

impl Past {
    pub fn note(&mut self, write: &Write) {
        let object = write.change.object();
        if write.change.before.is_none() && object.kind.is_federated() {
            self.federated_names.insert(object.name.clone());
        }
        if has_orphan_finalizer(object) {
            self.orphaned_by_cascade.insert(object.uid().into());
            self.taken_back.remove(object.uid());
        } else if write.change.before.as_ref().is_some_and(|before| is_set(before, ORPHAN)) && !is_set(object, ORPHAN) {
            self.taken_back.insert(object.uid().into());
        }
        if object.kind == &FEDERATED_NAMESPACE {
            let is_finalized = items(object.meta("finalizers")).any(|name| name != ORPHAN_FINALIZER);
            self.namespace_finalized = is_finalized || (self.namespace_finalized && write.change.before.is_some());
            // One that goes at once had no finalizer, so no manager may ever have seen its annotations.
            let counts = write.change.after.is_some() || object.is_deleting();
            self.namespace_orphaned = counts && self.is_orphaned(object);
            self.namespace_protected = counts && is_set(object, PROTECT);
        }
    }

    fn is_orphaned(&self, object: &Object) -> bool {
        is_set(object, ORPHAN)
            || (self.orphaned_by_cascade.contains(object.uid()) && !self.taken_back.contains(object.uid()))
    }
}

/// Every federated object, with the kind of its copies.
pub fn federated_objects(world: &World) -> Vec<(Arc<Object>, &'static Kind)> {
    let of_type = |(federated, target): (&Kind, &'static Kind)| {
        world.servers[HOST].all(federated).map(move |object| (object.clone(), target))
    };
    let deleted = crate::rollouts::tombstones(world).into_iter().map(|object| (object, &CONFIG_MAP));
    TYPES.into_iter().flat_map(of_type).chain(deleted).collect()
}

pub fn wish(world: &World, object: &Object, member: usize) -> Wish {
    let namespace = world.servers[HOST].get(&FEDERATED_NAMESPACE, SHOP, SHOP).filter(|it| !it.is_deleting());
    let is_placed = is_chosen(world, object, member) && namespace.is_some_and(|it| is_chosen(world, it, member));
    // A FederatedNamespace that never had our finalizer leaves no mark, so a person may be asked about its contents.
    let is_overruled = || {
        !world.witness.past.namespace_finalized
            && world.witness.answers.proceed.contains(&subject(object, CLUSTERS[member]))
    };
    if is_set(object, PAUSED) || is_set(registration(world, member), PAUSED) {
        Wish::Paused
    } else if is_placed && !object.is_deleting() {
        Wish::Hold
    } else if (object.is_deleting() && world.witness.past.is_orphaned(object))
        || (namespace.is_none() && world.witness.past.namespace_orphaned && !is_overruled())
    {
        Wish::Release
    } else {
        Wish::Delete
    }
}

fn registration(world: &World, member: usize) -> &Object {
    world.servers[HOST].get(&CLUSTER, SYSTEM, CLUSTERS[member]).expect("members never leave")
}

/// Whether the object's own placement includes the member.
pub fn is_chosen(world: &World, object: &Object, member: usize) -> bool {
    selects(world, &object.value["spec"]["placement"], member)
}

pub fn selects(world: &World, placement: &Value, member: usize) -> bool {
    let cluster = registration(world, member);
    if let Some(named) = placement["clusters"].as_array() {
        return named.iter().any(|named| named["name"] == cluster.name);
    }
    let selector = &placement["clusterSelector"];
    selector.is_object()
        && items(&selector["matchExpressions"]).all(|rule| {
            assert_eq!(rule["operator"], "In");
            items(&rule["values"]).any(|value| value.as_str() == cluster.label(rule["key"].as_str().unwrap()))
        })
}

/// The `data` that a copy is to have.
pub fn data(spec: &Value, member: usize) -> Value {
    let mut copy = spec["template"].clone();
    for entry in items(&spec["overrides"]).filter(|entry| entry["clusterName"] == CLUSTERS[member]) {
        for change in items(&entry["clusterOverrides"]) {
            *copy.pointer_mut(change["path"].as_str().unwrap()).unwrap() = change["value"].clone();
        }
    }
    copy["data"].take()
}

pub fn items(list: &Value) -> std::slice::Iter<'_, Value> {
    list.as_array().map(|items| items.iter()).unwrap_or_default()
}
