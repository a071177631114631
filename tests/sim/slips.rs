//! Slips of the hand. Half of them are corrected soon, and the holds of the others are answered sooner or later.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    actions::{ANSWER_HOLD, answer_some_hold, in_rings, let_settle, some_copy, undo},
    faults::{Trouble, cast, leader},
    invariants::{
        marks::*,
        slips::{self, MISTYPED_KEYS},
        wishes::items,
    },
    rollouts::APP,
    server::{Call, Object, Verb, kinds::*},
    setup::{SHOP, SYSTEM},
    world::{CLUSTERS, HOST, Shared, Step, Take, World},
};

pub static STEPS: &[Step] = &[
    Step { name: "mistype a name in a placement", weight: 4, take: mistype_name },
    Step { name: "mistype a selector", weight: 4, take: mistype_selector },
    Step { name: "drop or empty a placement", weight: 2, take: drop_placement },
    Step { name: "mistype the name in an override", weight: 2, take: add_and_mistype_override },
    Step { name: "mistype an annotation, and delete", weight: 3, take: mistype_annotation },
    Step { name: "mistype a member's label", weight: 2, take: stock_member_and_mistype_label },
    Step { name: "delete with --cascade=orphan", weight: 2, take: delete_orphaning },
];

/// The objects with which a member is stocked. Five copies make a batch under any `bulkLimit`.
const STOCK: [&str; 5] = ["item-1", "item-2", "item-3", "item-4", "item-5"];

/// The word with a stray ending. It is new to the run, since a name that a spec already had is no slip.
fn mistyped(world: &mut World, word: &Value) -> Option<Value> {
    Some(format!("{}{}", word.as_str()?, world.rng.u16(..)).into())
}

/// An object that is not being deleted and has no slip in its placement.
fn some_object(world: &mut World, fits: impl Fn(&Value) -> bool) -> Option<Arc<Object>> {
    let mut all = [&FEDERATED_NAMESPACE, &FEDERATED_CONFIG_MAP].map(|kind| world.all(HOST, kind)).concat();
    all.retain(|it| !it.is_deleting() && !slips::has_mistyped_placement(world, it) && fits(&it.value["spec"]));
    world.rng.choice(all)
}

/// Leaves the manager time to do harm, and then may correct the slip or answer a hold. At times a new leader has to judge it.
fn follow_up(world: &mut World) -> Option<()> {
    if let Some(leader) = leader(world).filter(|_| world.one_in(5)) {
        leader.stop.cancel();
    }
    world.sequel.push_back(let_settle);
    match world.rng.u8(..4) {
        0 | 1 => world.sequel.push_back(|world| undo(world).map(|()| world.count("slip corrected"))),
        2 => world.sequel.push_back(|world| answer_some_hold(world).map(|()| world.count(ANSWER_HOLD))),
        _ => {}
    }
    Some(())
}

fn misplace(world: &mut World, object: &Object, placement: Value) -> Option<()> {
    slips::note_placement(world, object, &placement);
    let mut spec = object.value["spec"].clone();
    spec["placement"] = placement;
    spec.as_object_mut()?.retain(|_, field| !field.is_null());
    world.edit(HOST, object, |it| it["spec"] = spec)?;
    follow_up(world)
}

fn mistype_name(world: &mut World) -> Option<()> {
    let object = some_object(world, |spec| items(&spec["placement"]["clusters"]).len() > 0)?;
    let mut placement = object.value["spec"]["placement"].clone();
    let entry = world.rng.choice(placement["clusters"].as_array_mut()?)?;
    entry["name"] = mistyped(world, &entry["name"])?;
    misplace(world, &object, placement)
}

fn mistype_selector(world: &mut World) -> Option<()> {
    let object = some_object(world, |spec| spec["placement"]["clusterSelector"]["matchExpressions"].is_array())?;
    let mut placement = object.value["spec"]["placement"].clone();
    let rule = &mut placement["clusterSelector"]["matchExpressions"][0];
    let word = rule.pointer_mut(if world.rng.bool() { "/key" } else { "/values/0" })?;
    *word = mistyped(world, word)?;
    misplace(world, &object, placement)
}

/// The server leaves `{}` when it prunes a misspelt field.
fn drop_placement(world: &mut World) -> Option<()> {
    let object = some_object(world, |_| true)?;
    let placement = if world.rng.bool() { json!({}) } else { Value::Null };
    misplace(world, &object, placement)
}

fn add_and_mistype_override(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    let object = world.servers[HOST].get(&FEDERATED_CONFIG_MAP, SHOP, &copy.name)?.clone();
    let change = json!({"path": "/data/release", "value": format!("only-{}", world.rng.u32(..))});
    let overrides = json!([{"clusterName": CLUSTERS[member], "clusterOverrides": [change]}]);
    world.patch(HOST, &object, json!({"spec": {"overrides": overrides}}))?;
    world.sequel.extend([let_settle as Take, mistype_override]);
    Some(())
}

fn mistype_override(world: &mut World) -> Option<()> {
    let object = some_object(world, |spec| CLUSTERS.iter().any(|name| spec["overrides"][0]["clusterName"] == *name))?;
    let mut overrides = object.value["spec"]["overrides"].clone();
    overrides[0]["clusterName"] = mistyped(world, &overrides[0]["clusterName"])?;
    slips::note_override(world, &object, &overrides);
    world.patch(HOST, &object, json!({"spec": {"overrides": overrides}}))?;
    follow_up(world)
}

fn mistype_annotation(world: &mut World) -> Option<()> {
    let object = some_object(world, |_| true)?;
    let (key, value) = match world.rng.bool() {
        true => (world.rng.choice([PROTECT, ORPHAN])?, world.rng.choice(["yes", "1", "ture", ""])?),
        false => (world.rng.choice(MISTYPED_KEYS)?, "true"),
    };
    world.patch(HOST, &object, json!({"metadata": {"annotations": {key: value}}}))?;
    world.delete(HOST, &object)?;
    let_settle(world)
}

fn delete_orphaning(world: &mut World) -> Option<()> {
    let object = some_object(world, |_| true)?;
    let call = Call::new(Verb::Delete, object.kind, &object.namespace, &object.name);
    world.send(HOST, call, json!({"propagationPolicy": "Orphan"}))?;
    let_settle(world)
}

/// The host's garbage collector. It takes the finalizer `orphan` off as soon as the orphan policy allows that.
pub async fn collect_garbage(shared: Shared) {
    let orphaning = shared.lock().orphaning.clone();
    loop {
        orphaning.notified().await;
        let pause = shared.lock().millis(1..50);
        sleep(pause).await;
        let mut world = shared.lock();
        for object in [&FEDERATED_NAMESPACE, &FEDERATED_CONFIG_MAP].map(|kind| world.all(HOST, kind)).concat() {
            let others: Vec<_> = items(object.meta("finalizers")).filter(|name| *name != ORPHAN_FINALIZER).collect();
            if has_orphan_finalizer(&object) && (others.is_empty() || is_set(&object, ORPHAN)) {
                world.patch(HOST, &object, json!({"metadata": {"finalizers": others}}));
            }
        }
    }
}

fn stock_member_and_mistype_label(world: &mut World) -> Option<()> {
    let member = world.some(HOST, &CLUSTER)?;
    let spec = json!({"template": {"data": {"release": "stock"}}, "placement": in_rings(&[member.label("ring")?])});
    for name in &STOCK[..STOCK.len().min(world.setup.bulk_limit + 1)] {
        let object = json!({"metadata": {"labels": {APP: SHOP}}, "spec": spec});
        world.create(HOST, &FEDERATED_CONFIG_MAP, (SHOP, name), object);
    }
    world.sequel.extend([let_settle as Take, let_settle, mistype_label]);
    Some(())
}

/// Half of the time, a proxy then answers for one of the lists from which the batch is counted.
fn mistype_label(world: &mut World) -> Option<()> {
    let mut stocked =
        world.members().filter(|member| world.servers[*member].get(&CONFIG_MAP, SHOP, STOCK[0]).is_some());
    let member = stocked.next()?;
    let registration = world.servers[HOST].get(&CLUSTER, SYSTEM, CLUSTERS[member])?.clone();
    if let Some(kind) = world.rng.choice([&CLUSTER, &FEDERATED_CONFIG_MAP]).filter(|_| world.rng.bool()) {
        cast(world, HOST, Trouble::ListsNotFound(kind));
    }
    let ring = mistyped(world, &registration.meta("labels")["ring"])?;
    slips::note_label(world, member);
    world.patch(HOST, &registration, json!({"metadata": {"labels": {"ring": ring}}}))?;
    follow_up(world)
}
