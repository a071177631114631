//! Once the faults are over, the members come to hold what the host asks for, and status says so.

use serde_json::Value;

use super::{
    marks::*,
    slips::MISTYPED_KEYS,
    wishes::{Wish, data, federated_objects, items, wish},
};
use crate::{
    actions::LOCAL_KEY,
    server::{Kind, Object, kinds::*},
    setup::{SHOP, TYPES},
    world::{CLUSTERS, HOST, World},
};

pub const NAME: &str = "the fleet converges";

/// Gives the first thing that is still amiss.
pub fn check(world: &World) -> Result<(), String> {
    let host = &world.servers[HOST];
    for cluster in host.all(&CLUSTER) {
        if cluster.value["status"]["conditions"][0]["reason"] != "ClusterReady" {
            return Err(format!("{cluster} is not ready"));
        }
    }
    for config in host.all(&TYPE_CONFIG) {
        if config.value["status"]["conditions"][0]["status"] != "True" {
            return Err(format!("{config} is not ready"));
        }
    }
    if let Some(policy) = host.all(&POLICY).find(|policy| policy.value["status"]["phase"] != "Complete") {
        return Err(format!("{policy} has not ended: {}", policy.value["status"]));
    }
    if let Some((declared, home)) = host.get(&FEDERATED_NAMESPACE, SHOP, SHOP).zip(host.get(&NAMESPACE, "", SHOP)) {
        let is_wished =
            |wish| is_set(declared, wish) || (wish == PROTECT && MISTYPED_KEYS.iter().any(|key| is_set(declared, key)));
        let differs = |(wish, mark): &(&'static str, &str)| is_wished(*wish) != is_set(home, mark);
        if let Some((_, mark)) = [(ORPHAN, KEEP_CONTENTS), (PROTECT, PROTECT_CONTENTS)].into_iter().find(differs) {
            return Err(format!("{mark} on the host's {home} is out of date"));
        }
    }
    for (object, target) in federated_objects(world) {
        if crate::rollouts::has_tombstone(world, &object) {
            continue;
        } else if object.is_deleting() {
            return Err(format!("{object} is still being deleted: {}", object.value["status"]["clusters"]));
        } else if object.value["status"]["observedGeneration"] != *object.meta("generation") {
            return Err(format!("the status of {object} is behind"));
        }
        for member in world.members() {
            let mut entries = items(&object.value["status"]["clusters"]);
            let entry = entries.find(|entry| entry["name"] == CLUSTERS[member]).unwrap_or(&Value::Null);
            check_pair(world, &object, target, member, entry)
                .map_err(|fault| format!("{object} in {}: {fault}; its status there is {entry}", CLUSTERS[member]))?;
        }
    }
    if world.witness.restores.has_happened {
        return Ok(());
    }
    for ((federated, target), member) in TYPES.iter().flat_map(|it| world.members().map(move |member| (it, member))) {
        let mut copies = world.servers[member].all(target).filter(|copy| owner(copy) == Owner::Us);
        if let Some(stray) = copies.find(|copy| host.get(federated, SHOP, &copy.name).is_none()) {
            return Err(format!("{stray} in {} has no federated object", CLUSTERS[member]));
        }
    }
    Ok(())
}

fn check_pair(world: &World, object: &Object, target: &Kind, member: usize, entry: &Value) -> Result<(), &'static str> {
    let copy = world.servers[member].get(target, SHOP, &object.name);
    let reason = entry["status"].as_str();
    if wish(world, object, member) != Wish::Hold {
        return match copy.is_some_and(|copy| owner(copy) == Owner::Us) {
            true => Err("the copy is still there"),
            false if entry.is_null() || reason == Some("NamespaceNotFederated") => Ok(()),
            false => Err("the member is still listed"),
        };
    }
    let copy = copy.filter(|copy| !copy.is_deleting()).ok_or("the copy is missing")?;
    let reasons: &[_] = match owner(copy) {
        Owner::Us if holds(copy, &data(&object.value["spec"], member)) => &[None],
        Owner::Us => return Err("the copy has other data"),
        Owner::Nobody if world.setup.adopts => return Err("the object there is not adopted"),
        Owner::Nobody => &[Some("AlreadyExists")],
        Owner::OptedOut => &[Some("ManagedLabelFalse"), Some("AlreadyExists")],
        Owner::AnotherFederation => &[Some("OwnedElsewhere")],
    };
    if !entry.is_null() && reasons.contains(&reason) { Ok(()) } else { Err("the status is wrong") }
}

pub fn holds(copy: &Object, wanted: &Value) -> bool {
    let mut found = copy.value["data"].clone();
    found.as_object_mut().map(|found| found.remove(LOCAL_KEY));
    found == *wanted
}
