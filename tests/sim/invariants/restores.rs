//! A host that has gone back deletes no copy that it does not know of, and overwrites no newer one, until a person approves.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Write,
    cause::Removal,
    convergence::holds,
    marks::*,
    protection::subject,
    wishes::{Wish, federated_objects, items, wish},
};
use crate::{
    actions::LOCAL_KEY,
    server::{Change, Object, kinds::*},
    world::{Author, CLUSTERS, HOST, World},
};

#[derive(Default)]
pub struct Restores {
    /// After any restore, a member may hold copies whose objects the host does not have.
    pub has_happened: bool,
    /// By member and the object's UID: copies that were placed after the host's snapshot, and not again since the restore.
    unaccounted: BTreeSet<(usize, String)>,
    /// By member and name: the data that was last delivered, which a person may have edited since.
    delivered: BTreeMap<(usize, String), Value>,
}

fn lists(object: &Object, member: usize) -> bool {
    items(&object.value["status"]["clusters"]).any(|entry| entry["name"] == CLUSTERS[member])
}

pub fn note_restore(world: &mut World, cluster: usize, undone: &[Change]) {
    world.witness.restores.has_happened = true;
    world.witness.restores.delivered.retain(|(member, _), _| *member != cluster);
    for (object, _) in federated_objects(world).into_iter().filter(|_| cluster == HOST) {
        let Some(latest) = undone.iter().rev().map(Change::object).find(|it| it.uid() == object.uid()) else {
            continue;
        };
        let is_current = object.value["status"]["observedGeneration"] == *object.meta("generation");
        for member in world.members() {
            let key = (member, object.uid().to_owned());
            if is_current && lists(latest, member) && !lists(&object, member) {
                world.witness.restores.unaccounted.insert(key);
            } else {
                world.witness.restores.unaccounted.remove(&key);
            }
        }
    }
}

/// Forgets the copies that the host has placed again.
pub fn note_placements(world: &mut World) {
    for (member, uid) in world.witness.restores.unaccounted.clone() {
        let is_accounted_for = |object: &Object| object.uid() == uid && wish(world, object, member) == Wish::Hold;
        if federated_objects(world).iter().any(|(object, _)| is_accounted_for(object)) {
            world.witness.restores.unaccounted.remove(&(member, uid));
        }
    }
}

/// Whether the copy was written for a later generation than this one, or for another object.
fn is_ahead(copy: &Object, uid: &str, generation: i64) -> bool {
    source(copy).is_some_and(|source| source.uid != uid || source.generation > generation)
}

/// Whether the deletion of this copy of the object lacks an approval that it needs.
pub fn forbids_deletion(world: &World, object: &Object, copy: &Object, member: usize) -> bool {
    // Whoever deletes an object asks for all of its copies to go.
    let is_unaccounted =
        !object.is_deleting() && world.witness.restores.unaccounted.contains(&(member, object.uid().to_owned()));
    let is_inherited = source(copy).is_some_and(|source| world.witness.grants.deleted.contains(source.uid));
    (is_unaccounted || (is_ahead(copy, object.uid(), object.generation()) && !is_inherited))
        && !world.witness.answers.proceed.contains(&subject(object, CLUSTERS[member]))
}

pub fn check(world: &mut World, write: &Write) -> Result<(), String> {
    let Write { cluster, author: Author::Manager { .. }, change } = write else { return Ok(()) };
    let (copy, member) = (change.object(), CLUSTERS[*cluster]);
    if Removal::of(write) == Some(Removal::Deletion) && !world.witness.causes.of(write).was_accounted_for() {
        return Err(format!("{copy} in {member} was deleted unapproved"));
    }
    // A rollout gives a member older generations on purpose.
    let is_delivery = *cluster != HOST && copy.kind == &CONFIG_MAP && !world.setup.is_staged;
    let Some(written) = change.after.as_deref().and_then(source).filter(|_| is_delivery) else { return Ok(()) };
    let mut data = copy.value["data"].clone();
    data.as_object_mut().map(|data| data.remove(LOCAL_KEY));
    let earlier = world.witness.restores.delivered.insert((*cluster, copy.name.clone()), data);
    let overwrites_newer =
        change.before.as_ref().is_some_and(|before| is_ahead(before, written.uid, written.generation))
            && earlier.is_some_and(|earlier| !holds(copy, &earlier));
    if !overwrites_newer {
        return Ok(());
    }
    world.count("newer copy overwritten");
    match world.witness.answers.proceed.contains(&format!("{}/{}/{member}", written.uid, written.generation)) {
        true => Ok(()),
        false => Err(format!("{copy} in {member} was overwritten unapproved, with generation {}", written.generation)),
    }
}
