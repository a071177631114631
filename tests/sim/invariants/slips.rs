//! A slip of the hand costs no copy and no override's value, until a person approves.
//!
//! The steps say what the person meant, so nothing here has to tell a slip from ordinary work, as the manager does.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    Write,
    cause::Removal,
    marks::*,
    wishes::{Wish, is_chosen, items, selects, wish},
};
use crate::{
    server::{Object, kinds::*},
    setup::SHOP,
    world::{Author, CLUSTERS, HOST, World},
};

/// Annotations that were meant to keep the copies.
pub const MISTYPED_KEYS: [&str; 3] = ["kubefed.io/protected", "kubefed.io/orphaned", "kubefed.io/Protect"];
/// So many copies are a batch under any `bulkLimit`, if they are over half of the member's.
const LEAST_BATCH: usize = 5;

/// The slips that have not been corrected.
#[derive(Default)]
pub struct Slips {
    /// By the object's UID.
    placements: BTreeMap<String, Edit>,
    overrides: BTreeMap<String, Edit>,
    /// By member and the object's UID: the batch that a member's mistyped label would take. Any further step of a
    /// person might make it too small to be held, and ends it.
    batch: BTreeSet<(usize, String)>,
    /// The next edit is that of the label itself.
    is_label_due: bool,
}

/// A slip in one field of a spec.
struct Edit {
    meant: Value,
    typed: Value,
    /// The first generation that has it.
    generation: i64,
}

impl Edit {
    fn of(object: &Object, field: &str, typed: &Value) -> Self {
        Self { meant: object.value["spec"][field].clone(), typed: typed.clone(), generation: object.generation() + 1 }
    }
}

pub fn has_mistyped_placement(world: &World, object: &Object) -> bool {
    world.witness.slips.placements.contains_key(object.uid())
}

/// Call it before the edit is made.
pub fn note_placement(world: &mut World, object: &Object, typed: &Value) {
    world.witness.slips.placements.insert(object.uid().into(), Edit::of(object, "placement", typed));
}

/// Call it before the edit is made.
pub fn note_override(world: &mut World, object: &Object, typed: &Value) {
    // An object that has never had a status has no baseline.
    if object.value["status"]["observedGeneration"].as_i64().is_some_and(|observed| observed > 0) {
        world.witness.slips.overrides.insert(object.uid().into(), Edit::of(object, "overrides", typed));
    }
}

/// Notes the copies that a mistyped label takes from the member, if they are a batch. Call it before the edit is made.
pub fn note_label(world: &mut World, member: usize) {
    let is_delivered = |object: &Object| {
        let status = &object.value["status"];
        status["observedGeneration"] == object.generation()
            && items(&status["clusters"]).any(|entry| entry["name"] == CLUSTERS[member] && entry["status"].is_null())
            && world.servers[member].get(&CONFIG_MAP, SHOP, &object.name).is_some_and(|copy| owner(copy) == Owner::Us)
    };
    let is_selected =
        |object: &Object| object.value["spec"]["placement"]["clusterSelector"]["matchExpressions"].is_array();
    let Some(namespace) = world.servers[HOST].get(&FEDERATED_NAMESPACE, SHOP, SHOP) else { return };
    let mut taken = world.all(HOST, &FEDERATED_CONFIG_MAP);
    taken.retain(|it| {
        is_selected(it) && is_delivered(it) && wish(world, it, member) == Wish::Hold && !is_selected(namespace)
    });
    if taken.len() >= LEAST_BATCH.min(world.setup.bulk_limit + 1) {
        world.count("batch behind a mistyped label");
        world.witness.slips.batch = taken.iter().map(|object| (member, object.uid().to_owned())).collect();
        world.witness.slips.is_label_due = true;
    }
}

impl Slips {
    pub fn note(&mut self, Write { author, change, .. }: &Write) {
        if matches!(author, Author::Other) && change.object().kind != &SECRET && !std::mem::take(&mut self.is_label_due)
        {
            self.batch.clear();
        }
        let object = change.object();
        for (edits, field) in [(&mut self.placements, "placement"), (&mut self.overrides, "overrides")] {
            edits.retain(|uid, edit| uid != object.uid() || object.value["spec"][field] == edit.typed);
        }
    }
}

/// Whether a person has approved a hold of the object in the member, at this generation or a later one.
fn is_approved_since(world: &World, object: &Object, generation: i64, member: usize) -> bool {
    let subject = |generation| format!("{}/{generation}/{}", object.uid(), CLUSTERS[member]);
    (generation..=object.generation()).any(|generation| world.witness.answers.proceed.contains(&subject(generation)))
}

/// Whether the object's placement was meant to include the member.
fn is_meant(world: &World, object: &Object, member: usize) -> bool {
    let edit = world.witness.slips.placements.get(object.uid());
    let edit = edit.filter(|edit| !is_approved_since(world, object, edit.generation, member));
    is_chosen(world, object, member) || edit.is_some_and(|edit| selects(world, &edit.meant, member))
}

/// Whether only a slip asks for the deletion of the object's copy, and nobody has approved it.
pub fn forbids_deletion(world: &World, object: &Object, member: usize) -> bool {
    let namespace = world.servers[HOST].get(&FEDERATED_NAMESPACE, SHOP, SHOP).filter(|it| !it.is_deleting());
    let is_misplaced = !object.is_deleting()
        && is_meant(world, object, member)
        && namespace.is_some_and(|namespace| is_meant(world, namespace, member));
    let is_meant_to_stay = MISTYPED_KEYS.iter().any(|key| is_set(object, key));
    let is_in_batch = world.witness.slips.batch.contains(&(member, object.uid().to_owned()));
    (is_misplaced || is_meant_to_stay || is_in_batch) && !is_approved_since(world, object, object.generation(), member)
}

pub fn check(world: &mut World, write: &Write) -> Result<(), String> {
    let Write { cluster, author: Author::Manager { .. }, change } = write else { return Ok(()) };
    let (copy, member) = (change.object(), CLUSTERS[*cluster]);
    if Removal::of(write) == Some(Removal::Deletion) && !world.witness.causes.of(write).was_meant() {
        return Err(format!("{copy} in {member} was deleted unapproved"));
    }
    match change.before.as_ref().and_then(|before| lost_override(world, before, copy, *cluster)) {
        Some(value) => Err(format!("{copy} in {member} lost the value {value} of its override unapproved")),
        None => Ok(()),
    }
}

/// The value of an override that a write from a mistyped spec has taken from the copy.
fn lost_override(world: &World, before: &Object, after: &Object, member: usize) -> Option<Value> {
    // An object that was let go of is the member's own, and status has no baseline for it any more.
    let written = source(after).filter(|_| owner(before) == Owner::Us)?;
    let edit = world.witness.slips.overrides.get(written.uid).filter(|edit| written.generation >= edit.generation)?;
    let object = world.servers[HOST].get(&FEDERATED_CONFIG_MAP, SHOP, &after.name)?;
    let value =
        &items(&edit.meant).find(|entry| entry["clusterName"] == CLUSTERS[member])?["clusterOverrides"][0]["value"];
    let is_lost = before.value["data"]["release"] == *value && after.value["data"]["release"] != *value;
    (is_lost && !is_approved_since(world, object, edit.generation, member)).then(|| value.clone())
}
