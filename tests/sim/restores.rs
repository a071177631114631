//! Clusters that are restored from an etcd snapshot.

use crate::{
    actions::*,
    faults::{Trouble, cast, leader},
    invariants,
    plots::one_of,
    world::{CLUSTERS, HOST, Step, Take, World},
};

pub static STEPS: &[Step] = &[
    Step { name: "restore the host", weight: 1, take: restore_host },
    Step { name: "restore the host to before some edits", weight: 3, take: edit_and_restore_host },
    Step { name: "restore a member", weight: 2, take: restore_member },
];

/// The invariant of stages cannot follow revision numbers that are used twice, so a host with a policy is never restored.
fn may_restore_host(world: &World) -> Option<()> {
    (!world.setup.is_staged).then_some(())
}

fn restore_host(world: &mut World) -> Option<()> {
    may_restore_host(world)?;
    world.snapshot = some_earlier_version(world, HOST);
    restore_host_from_snapshot(world)
}

fn edit_and_restore_host(world: &mut World) -> Option<()> {
    may_restore_host(world)?;
    world.sequel.extend([let_settle as Take, take_snapshot]);
    // A label alone places copies that no generation tells of.
    for _ in 0..world.rng.u8(1..=3) {
        let edit = one_of(world, &[edit_template, move_object, relabel_member, relabel_member, create_object]);
        world.sequel.push_back(edit);
    }
    world.sequel.extend([let_settle as Take, restore_host_from_snapshot]);
    Some(())
}

fn take_snapshot(world: &mut World) -> Option<()> {
    world.snapshot = world.servers[HOST].history.len();
    Some(())
}

fn restore_host_from_snapshot(world: &mut World) -> Option<()> {
    restore(world, HOST, world.snapshot)?;
    match leader(world).filter(|_| world.rng.bool()) {
        Some(leader) => leader.kill(),
        None => world.count("restore beneath a running manager"),
    }
    Some(())
}

fn restore_member(world: &mut World) -> Option<()> {
    let member = world.some_member();
    let version = some_earlier_version(world, member);
    // An agent runs in its member, and so starts again with the state that the snapshot has.
    world.agents.get(&member).inspect(|agent| agent.process.kill());
    restore(world, member, version)
}

fn some_earlier_version(world: &mut World, cluster: usize) -> usize {
    let server = &world.servers[cluster];
    world.rng.usize(server.installed_at..=server.history.len())
}

/// The API servers restart, so every connection breaks, unless a balancer lets a member's old one drain. Half of the restores raise etcd's revision, as Kubernetes advises.
fn restore(world: &mut World, cluster: usize, version: usize) -> Option<()> {
    let undone = world.servers[cluster].history[version..].to_vec();
    world.servers[cluster].restore(version);
    if world.rng.bool() {
        world.servers[cluster].raise_version(version + undone.len() + 1);
    }
    world.trace(format_args!("-- {} is back at version {version}", CLUSTERS[cluster]));
    invariants::note_restore(world, cluster, &undone);
    world.namespace_deleted.notify_one();
    world.orphaning.notify_one();
    world.servers[cluster].has_drained = cluster != HOST && world.rng.bool();
    if !world.servers[cluster].has_drained {
        return cast(world, cluster, Trouble::Resets);
    }
    world.count("restore behind a balancer");
    world.watchers.iter().for_each(|watcher| watcher.wake(cluster));
    Some(())
}
