//! Steps that set a fault and then do what it endangers. By chance alone, the two would meet once in thousands of runs.

use crate::{
    actions::*,
    faults::{Crash, Trouble, cast, leader},
    server::kinds::*,
    world::{HOST, Step, Take, World},
};

pub static PLOTS: &[Step] = &[
    Step { name: "crash while placing, and take it back", weight: 4, take: crash_while_placing },
    Step { name: "change the host behind a lagging watch", weight: 3, take: change_host_unseen },
    Step { name: "delete a copy behind a lagging watch", weight: 2, take: delete_copy_unseen },
    Step { name: "hide a kind from a new leader", weight: 3, take: hide_kind_from_new_leader },
];

pub fn one_of(world: &mut World, takes: &[Take]) -> Take {
    takes[world.rng.usize(..takes.len())]
}

/// Leaves a copy of which the host's present state says nothing.
fn crash_while_placing(world: &mut World) -> Option<()> {
    world.weather.crash = Some(Crash { spared: 0, in_members_only: true });
    one_of(world, &[move_object, move_object, relabel_member, relabel_member, move_namespace])(world)?;
    let sequel = [&[undo as Take, delete_object][..], &[undo], &[delete_object]][world.rng.usize(..3)];
    world.sequel.extend(sequel);
    Some(())
}

/// Leaves the manager with a mix of old and new.
fn change_host_unseen(world: &mut World) -> Option<()> {
    let kind = [&CLUSTER, &FEDERATED_CONFIG_MAP, &FEDERATED_NAMESPACE, &POLICY]
        [world.rng.usize(..3 + usize::from(world.setup.is_staged))];
    cast(world, HOST, Trouble::StaleWatch(kind))?;
    for _ in 0..2 {
        let take = one_of(world, &[rename_ring, rename_ring, relabel_member, move_object, delete_object]);
        world.sequel.push_back(take);
    }
    Some(())
}

/// If the watch then expires, only the next list tells of it, by leaving the copy out.
fn delete_copy_unseen(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    cast(world, member, Trouble::StaleWatch(&CONFIG_MAP))?;
    world.delete(member, &copy)
}

/// A first list is all that a new leader knows of a kind.
fn hide_kind_from_new_leader(world: &mut World) -> Option<()> {
    let kinds = [&CLUSTER, &FEDERATED_CONFIG_MAP, &FEDERATED_NAMESPACE, &TYPE_CONFIG];
    let kind = if world.setup.is_staged { &POLICY } else { world.rng.choice(kinds)? };
    leader(world)?.stop.cancel();
    cast(world, HOST, Trouble::KindNotFound(kind))?;
    world.sequel.push_back(edit_template);
    Some(())
}
