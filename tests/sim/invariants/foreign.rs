//! The manager changes nothing that is not its own.

use super::{Write, marks::*};
use crate::{
    actions::LOCAL_KEY,
    server::kinds::{CLUSTER, POLICY},
    world::{Author, CLUSTERS, HOST, World},
};

pub fn check(world: &mut World, Write { cluster, author, change }: &Write) -> Result<(), String> {
    let (Author::Manager { .. }, Some(before)) = (author, &change.before) else { return Ok(()) };
    let (after, place) = (change.after.as_deref(), CLUSTERS[*cluster]);
    let kept = after.filter(|after| after.is_deleting() == before.is_deleting());
    if *cluster == HOST {
        let is_declared = before.kind.is_federated() || [&CLUSTER, &POLICY].contains(&before.kind);
        let is_intact = kept.map_or(before.is_deleting(), |kept| {
            let mut annotations = before.meta("annotations").clone();
            if world.witness.past.orphaned_by_cascade.contains(before.uid()) && kept.annotation(ORPHAN) == Some("true")
            {
                annotations[ORPHAN] = "true".into();
            }
            kept.generation() == before.generation()
                && kept.meta("labels") == before.meta("labels")
                && *kept.meta("annotations") == annotations
        });
        return if is_declared && !is_intact { Err(format!("{before} was changed on the host")) } else { Ok(()) };
    }
    let may_adopt = world.setup.adopts && world.witness.past.federated_names.contains(&before.name);
    match owner(before) {
        Owner::Us => {}
        Owner::Nobody if may_adopt && kept.is_some_and(|kept| owner(kept) == Owner::Us) => world.count("adoption"),
        owner => return Err(format!("{before} in {place} was changed, though its owner is {owner:?}")),
    }
    let has_lost_field = kept.is_some_and(|kept| {
        kept.value["data"][LOCAL_KEY] != before.value["data"][LOCAL_KEY]
            || kept.meta("finalizers") != before.meta("finalizers")
    });
    if has_lost_field { Err(format!("{before} in {place} lost what the member had added")) } else { Ok(()) }
}
