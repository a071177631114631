//! The RolloutPolicy that one run in four has, and what people do about it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    actions::{create_namespace, edit_template, some_copy, toggle},
    faults::Crash,
    invariants::{marks::*, wishes::items},
    server::{Call, Object, Refusal, kinds::*},
    setup::{SHOP, SYSTEM},
    world::{CLUSTERS, HOST, Step, World},
};

/// The label by which the policy selects.
pub const APP: &str = "app";
/// A key of a template's data. The member that it names refuses the copy.
const POISON: &str = "poison";
const TOMBSTONE: &str = "kubefed.io/tombstone";

pub static STEPS: &[Step] = &[
    Step { name: "edit for a new revision", weight: 12, take: edit_template },
    Step { name: "make an edit that a member refuses", weight: 15, take: poison },
    Step { name: "let a rollout run", weight: 25, take: |world| linger(world, 1500..4000) },
    Step { name: "promote", weight: 30, take: promote },
    Step { name: "undo a rollout", weight: 4, take: undo },
    Step { name: "retry a rollout", weight: 20, take: retry },
    Step { name: "toggle the policy's pause", weight: 2, take: |world| toggle(world, &*policy(world)?, PAUSED) },
    Step { name: "move an object out of the policy or back", weight: 3, take: toggle_selection },
    Step { name: "crash in a rollout", weight: 6, take: crash_in_rollout },
];

pub fn policy(world: &World) -> Option<Arc<Object>> {
    world.servers[HOST].get(&POLICY, SHOP, SHOP).cloned()
}

/// The deleted object that a ConfigMap on the host stands for, if it is a tombstone.
pub fn buried_in(config_map: &Object) -> Option<Arc<Object>> {
    config_map.label(TOMBSTONE)?;
    let part = |key: &str| serde_json::from_str::<Value>(config_map.value["data"][key].as_str()?).ok();
    let mut object = part("object")?;
    object["status"] = part("status")?;
    Some(Object::detached(&FEDERATED_CONFIG_MAP, object).into())
}

/// The deleted objects that the host has let go, and whose names no other object has taken.
pub fn tombstones(world: &World) -> Vec<Arc<Object>> {
    let host = &world.servers[HOST];
    let stored = host.all(&CONFIG_MAP).filter(|it| it.namespace == SYSTEM).filter_map(|it| buried_in(it));
    stored.filter(|it| host.get(&FEDERATED_CONFIG_MAP, SHOP, &it.name).is_none()).collect()
}

pub fn has_tombstone(world: &World, object: &Object) -> bool {
    tombstones(world).iter().any(|it| it.uid() == object.uid())
}

pub fn create_policy(world: &mut World) -> Option<()> {
    let mut stage = |ring: &str, approval: bool| {
        let (soak, limit) = (format!("{}ms", world.rng.u32(..3) * 700), world.rng.u8(1..=2));
        let selector = json!({"matchLabels": {"ring": ring}});
        json!({"name": ring, "clusterSelector": selector, "soak": soak, "maxConcurrent": limit, "approval": approval && world.one_in(3)})
    };
    let stages = [stage("canary", false), stage("prod", true)];
    let spec = json!({
        "selector": {"matchLabels": {APP: SHOP}},
        "stages": stages,
        "progressDeadline": format!("{}s", world.rng.u8(3..30)),
        "onFailure": if world.one_in(3) { "Pause" } else { "Rollback" },
        "revisionHistoryLimit": world.rng.u8(1..=3),
    });
    world.create(HOST, &POLICY, (SHOP, SHOP), json!({"spec": spec}))
}

/// As a member's admission would.
pub fn refusal(cluster: usize, call: &Call) -> Option<Refusal> {
    let operation = call.body.as_array().and_then(|operations| operations.iter().find(|it| it["path"] == "/data"));
    let data = operation.map_or(&call.body["data"], |operation| &operation["value"]);
    (data[POISON] == CLUSTERS[cluster]).then(|| Refusal::new(422, "Invalid", "the data is poisoned"))
}

fn poison(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    let object = world.servers[HOST].get(&FEDERATED_CONFIG_MAP, SHOP, &copy.name)?.clone();
    world.patch(HOST, &object, json!({"spec": {"template": {"data": {POISON: CLUSTERS[member]}}}}))?;
    linger(world, 2000..5000)
}

/// Most pauses between steps are shorter than the wait for a revision.
fn linger(world: &mut World, millis: std::ops::Range<u64>) -> Option<()> {
    world.respite = world.millis(millis);
    Some(())
}

fn ask(world: &mut World, annotation: &str, subject: &Value) -> Option<()> {
    let policy = policy(world)?;
    let subject = subject.as_str().map_or_else(|| subject.to_string(), Into::into);
    let request = format!("{}/{}/{subject}", policy.meta("uid").as_str()?, policy.value["status"]["run"]);
    world.patch(HOST, &policy, json!({"metadata": {"annotations": {annotation: request}}}))
}

fn status(world: &World) -> Option<Value> {
    Some(policy(world)?.value["status"].clone())
}

fn promote(world: &mut World) -> Option<()> {
    let status = status(world).filter(|status| status["phase"] == "AwaitingApproval")?;
    let (stage, is_open) = (status["stage"].as_str()?, items(&status["openStages"]).any(|it| *it == status["stage"]));
    ask(world, PROMOTE, &json!(if is_open { format!("{stage}/unproven") } else { stage.into() }))
}

fn undo(world: &mut World) -> Option<()> {
    let status = status(world)?;
    let revision = world.rng.choice(status["revisions"].as_array()?)?;
    ask(world, "kubefed.io/undo", &revision["number"])
}

fn retry(world: &mut World) -> Option<()> {
    let status = status(world).filter(|status| status["phase"] == "Failed" || status["phase"] == "RolledBack")?;
    ask(world, "kubefed.io/retry", &status["latestRevision"])
}

fn toggle_selection(world: &mut World) -> Option<()> {
    let object = world.some(HOST, &FEDERATED_CONFIG_MAP)?;
    let value = object.label(APP).is_none().then_some(SHOP);
    world.patch(HOST, &object, json!({"metadata": {"labels": {APP: value}}}))
}

/// After any of the writes that an edit leads to: a part, the status, or a copy.
fn crash_in_rollout(world: &mut World) -> Option<()> {
    edit_template(world)?;
    world.weather.crash = Some(Crash { spared: world.rng.u8(..10), in_members_only: false });
    linger(world, 2000..4000)
}

/// Undoes what would rightly keep a rollout from ending.
pub fn lift_obstacles(world: &mut World) {
    if !world.setup.is_staged {
        return;
    }
    for object in world.all(HOST, &FEDERATED_CONFIG_MAP) {
        world.patch(HOST, &object, json!({"spec": {"template": {"data": {POISON: null}}}}));
    }
    for member in world.members() {
        for stranger in world.all(member, &CONFIG_MAP).iter().filter(|object| owner(object) != Owner::Us) {
            world.delete(member, stranger);
        }
    }
}

/// Does what the rollout waits for.
pub fn attend(world: &mut World) {
    if world.setup.is_staged {
        create_namespace(world);
        promote(world).or_else(|| retry(world));
    }
}
