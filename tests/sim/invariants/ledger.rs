//! A federated object goes only when its copies have, or a tombstone stands for it. Nothing would remove them afterwards.

use super::{Write, marks::*};
use crate::{
    rollouts::tombstones,
    setup::{SHOP, TYPES},
    world::{CLUSTERS, World},
};

pub fn check(world: &mut World, Write { change, .. }: &Write) -> Result<(), String> {
    let object = change.object();
    let Some((_, target)) = TYPES.iter().find(|(federated, _)| change.after.is_none() && *federated == object.kind)
    else {
        return Ok(());
    };
    let holds_copy = |member: &usize| {
        world.servers[*member].get(target, SHOP, &object.name).is_some_and(|copy| owner(copy) == Owner::Us)
    };
    // An object that goes before it has inherited the copies of its predecessor leaves them to that one's tombstone.
    let is_covered = || tombstones(world).iter().any(|it| it.kind == object.kind && it.name == object.name);
    match world.members().find(holds_copy).filter(|_| !world.witness.restores.has_happened && !is_covered()) {
        Some(member) => Err(format!("{object} is gone, and has left a copy in {}", CLUSTERS[member])),
        None => Ok(()),
    }
}
