//! A protected copy is deleted only with a person's approval, be it alone or with its Namespace.

use std::collections::BTreeSet;

use super::{
    Write,
    cause::Removal,
    marks::*,
    wishes::{is_chosen, items},
};
use crate::{
    server::{Object, kinds::*},
    setup::SHOP,
    world::{CLUSTERS, HOST, World},
};

/// The answers that people have given, each as `<UID>/<generation>/<member>`.
#[derive(Default)]
pub struct Answers {
    pub proceed: BTreeSet<String>,
    pub keep: BTreeSet<String>,
}

impl Answers {
    pub fn note(&mut self, write: &Write) {
        let stored = write.change.object();
        if write.cluster == HOST && stored.label(APPROVAL).is_some() {
            for (key, answers) in [("proceed", &mut self.proceed), ("keep", &mut self.keep)] {
                let lines = stored.value["data"][key].as_str().unwrap_or_default().lines();
                answers.extend(lines.filter_map(|line| Some(line.rsplit_once('/')?.0.to_owned())));
            }
        }
    }
}

/// What an answer is bound to.
pub fn subject(object: &Object, member: &str) -> String {
    format!("{}/{}/{member}", object.meta("uid").as_str().unwrap(), object.meta("generation"))
}

/// The lines that would answer an object's holds.
pub fn tickets(object: &Object) -> Vec<String> {
    let ticket = |entry: &serde_json::Value| {
        Some(format!("{}/{}", subject(object, entry["name"].as_str()?), entry["hold"]["id"].as_str()?))
    };
    items(&object.value["status"]["clusters"]).filter_map(ticket).collect()
}

/// Whether the deletion of the object's copy lacks an approval that it needs.
pub fn forbids_deletion(world: &World, object: &Object, member: usize) -> bool {
    let has_copy = |inside: &Object| {
        world.servers[member].get(&CONFIG_MAP, SHOP, &inside.name).is_some_and(|copy| owner(copy) == Owner::Us)
    };
    let is_covered = if object.kind == &FEDERATED_NAMESPACE {
        world.servers[HOST].all(&FEDERATED_CONFIG_MAP).any(|inside| is_set(inside, PROTECT) && has_copy(inside))
    } else {
        world.witness.past.namespace_protected && !object.is_deleting() && is_chosen(world, object, member)
    };
    (is_set(object, PROTECT) || is_covered)
        && !world.witness.answers.proceed.contains(&subject(object, CLUSTERS[member]))
}

pub fn check(world: &mut World, write: &Write) -> Result<(), String> {
    if Removal::of(write) == Some(Removal::Deletion) && !world.witness.causes.of(write).was_free_to_delete() {
        return Err(format!("{} in {} was deleted unapproved", write.change.object(), CLUSTERS[write.cluster]));
    }
    Ok(())
}
