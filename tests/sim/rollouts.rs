//! The RolloutPolicy that one run in four has, and what people do about it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    actions::{create_namespace, edit_template, some_copy, toggle},
    faults::Crash,
    invariants::marks::*,
    server::{Call, Object, Refusal, kinds::*},
    setup::SHOP,
    world::{CLUSTERS, HOST, Step, World},
};

/// The label by which the policy selects.
pub const APP: &str = "app";
/// A key of a template's data. The member that it names refuses the copy.
const POISON: &str = "poison";

pub static STEPS: &[Step] = &[
    Step { name: "edit for a new revision", weight: 12, take: edit_template },
    Step { name: "make an edit that a member refuses", weight: 15, take: poison },
    Step { name: "let a rollout run", weight: 25, take: |world| linger(world, 1500..4000) },
    Step { name: "promote", weight: 30, take: promote },
    Step { name: "undo a rollout", weight: 4, take: undo },
    Step { name: "retry a rollout", weight: 3, take: retry },
    Step { name: "toggle the policy's pause", weight: 2, take: |world| toggle(world, &*policy(world)?, PAUSED) },
    Step { name: "move an object out of the policy or back", weight: 3, take: toggle_selection },
    Step { name: "crash in a rollout", weight: 6, take: crash_in_rollout },
];

pub fn policy(world: &World) -> Option<Arc<Object>> {
    world.servers[HOST].get(&POLICY, SHOP, SHOP).cloned()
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
    (call.body["data"][POISON] == CLUSTERS[cluster]).then(|| Refusal::new(422, "Invalid", "the data is poisoned"))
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
    ask(world, PROMOTE, &status["stage"])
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
