//! What people and other programs do to the host and the members.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    invariants::{
        marks::*,
        protection::tickets,
        wishes::{federated_objects, items},
    },
    rollouts::APP,
    server::{Object, kinds::*},
    setup::{SHOP, SYSTEM},
    world::{CLUSTERS, HOST, Step, Take, World},
};

/// A key that people add to copies, and that no template has.
pub const LOCAL_KEY: &str = "local";

pub const ANSWER_HOLD: &str = "answer a hold";
const CREATE_NAMESPACE: &str = "create the FederatedNamespace";

pub static ACTIONS: &[Step] = &[
    Step { name: "create an object", weight: 5, take: create_object },
    Step { name: "edit a template", weight: 4, take: edit_template },
    Step { name: "move an object", weight: 6, take: move_object },
    Step { name: "delete an object", weight: 4, take: delete_object },
    Step { name: "relabel a member", weight: 5, take: relabel_member },
    Step { name: "move a member to a new ring, with its objects", weight: 3, take: rename_ring },
    Step { name: "undo an edit", weight: 2, take: undo },
    Step { name: CREATE_NAMESPACE, weight: 4, take: create_namespace },
    Step { name: "move the FederatedNamespace", weight: 2, take: move_namespace },
    Step { name: "delete the FederatedNamespace", weight: 1, take: delete_namespace },
    Step { name: "toggle orphaning", weight: 2, take: |world| toggle_on_object(world, ORPHAN) },
    Step { name: "toggle an object's pause", weight: 1, take: |world| toggle_on_object(world, PAUSED) },
    Step { name: "toggle a member's pause", weight: 1, take: toggle_member_pause },
    Step { name: "toggle protection", weight: 3, take: |world| toggle_on_object(world, PROTECT) },
    Step { name: ANSWER_HOLD, weight: 3, take: answer_some_hold },
    Step { name: "edit a copy", weight: 2, take: edit_copy },
    Step { name: "delete a copy", weight: 3, take: delete_copy },
    Step { name: "delete a member's namespace", weight: 1, take: delete_member_namespace },
    Step { name: "toggle a copy's finalizer", weight: 1, take: toggle_finalizer },
    Step { name: "opt a copy out", weight: 1, take: opt_out },
    Step { name: "put a foreign object in a member", weight: 3, take: plant_foreign_object },
];

/// Undoes what would rightly keep the fleet from converging.
pub fn lift_obstacles(world: &mut World) {
    for kind in [&FEDERATED_NAMESPACE, &FEDERATED_CONFIG_MAP, &CLUSTER, &POLICY] {
        for paused in world.all(HOST, kind).iter().filter(|object| is_set(object, PAUSED)) {
            toggle(world, paused, PAUSED);
        }
    }
    for member in world.members() {
        for copy in world.all(member, &CONFIG_MAP).iter().filter(|copy| !copy.meta("finalizers").is_null()) {
            world.patch(member, copy, json!({"metadata": {"finalizers": null}}));
        }
    }
}

/// Gives the manager time to deliver what has been declared, before the next step.
pub fn let_settle(world: &mut World) -> Option<()> {
    world.respite = world.millis(300..1000);
    Some(())
}

/// Answers every hold that has no answer yet.
pub fn answer_holds(world: &mut World) {
    for ticket in open_holds(world) {
        answer(world, &ticket);
    }
}

fn open_holds(world: &World) -> Vec<String> {
    let host = &world.servers[HOST];
    let is_open = |ticket: &String| host.get(&CONFIG_MAP, SYSTEM, &approval_name(ticket)).is_none();
    federated_objects(world).iter().flat_map(|(object, _)| tickets(object)).filter(is_open).collect()
}

fn approval_name(ticket: &str) -> String {
    ticket.replace('/', "-")
}

pub fn answer_some_hold(world: &mut World) -> Option<()> {
    let open = open_holds(world);
    let ticket = world.rng.choice(open)?;
    answer(world, &ticket)
}

fn answer(world: &mut World, ticket: &str) -> Option<()> {
    // A copy that is still placed cannot be kept unmanaged.
    let is_update = |entry: &Value| {
        entry["hold"]["action"] == "Update" && entry["hold"]["id"].as_str().is_some_and(|id| ticket.ends_with(id))
    };
    let holds_update =
        federated_objects(world).iter().any(|(it, _)| items(&it.value["status"]["clusters"]).any(is_update));
    let answer = if !holds_update && world.one_in(4) { "keep" } else { "proceed" };
    world.count("hold answered");
    let approval = json!({"metadata": {"labels": {APPROVAL: "v1"}}, "data": {answer: ticket}});
    world.create(HOST, &CONFIG_MAP, (SYSTEM, &approval_name(ticket)), approval)
}

pub fn some_ring(world: &mut World) -> &'static str {
    ["canary", "prod"][world.rng.usize(..2)]
}

fn some_placement(world: &mut World) -> Value {
    match world.rng.u8(..5) {
        0 => json!({"clusterSelector": {}}),
        1 | 2 => in_rings(&[some_ring(world)]),
        _ => {
            let chosen = CLUSTERS[world.members()].iter().filter(|_| world.rng.u8(..3) > 0);
            json!({"clusters": chosen.map(|name| json!({"name": name})).collect::<Value>()})
        }
    }
}

pub fn in_rings(rings: &[&str]) -> Value {
    json!({"clusterSelector": {"matchExpressions": [{"key": "ring", "operator": "In", "values": rings}]}})
}

/// A value that is new to the run, so that a copy shows which edit it has.
fn fresh_value(world: &mut World) -> String {
    format!("{:08x}", world.rng.u32(..))
}

fn some_content(world: &mut World) -> (Value, Value) {
    let mut data = json!({"release": fresh_value(world)});
    if world.rng.bool() {
        data["extra"] = fresh_value(world).into();
    }
    let change = json!({"path": "/data/release", "value": fresh_value(world)});
    let entry = json!({"clusterName": CLUSTERS[world.some_member()], "clusterOverrides": [change]});
    (json!({"data": data}), world.one_in(4).then_some(entry).into_iter().collect())
}

pub fn create_object(world: &mut World) -> Option<()> {
    let name = world.rng.choice(world.setup.names)?;
    let (template, overrides) = some_content(world);
    let spec = json!({"template": template, "overrides": overrides, "placement": some_placement(world)});
    let annotations = json!({PROTECT: world.one_in(8).to_string()});
    world.create(
        HOST,
        &FEDERATED_CONFIG_MAP,
        (SHOP, name),
        json!({"metadata": {"labels": {APP: SHOP}, "annotations": annotations}, "spec": spec}),
    )
}

pub fn edit_template(world: &mut World) -> Option<()> {
    let (object, content) = (world.some(HOST, &FEDERATED_CONFIG_MAP)?, some_content(world));
    world.edit(HOST, &object, |it| (it["spec"]["template"], it["spec"]["overrides"]) = content)
}

fn place(world: &mut World, object: &Object, placement: Value) -> Option<()> {
    world.edit(HOST, object, |it| it["spec"]["placement"] = placement)
}

pub fn move_object(world: &mut World) -> Option<()> {
    let (object, placement) = (world.some(HOST, &FEDERATED_CONFIG_MAP)?, some_placement(world));
    place(world, &object, placement)
}

pub fn delete_object(world: &mut World) -> Option<()> {
    let object = world.some(HOST, &FEDERATED_CONFIG_MAP)?;
    world.delete(HOST, &object)
}

pub fn relabel_member(world: &mut World) -> Option<()> {
    let member = world.some(HOST, &CLUSTER)?;
    let ring = if member.label("ring")? == "prod" { "canary" } else { "prod" };
    world.patch(HOST, &member, json!({"metadata": {"labels": {"ring": ring}}}))
}

/// The careful way to rename a label: no state on the way unplaces the member. A mix of old and new states does.
pub fn rename_ring(world: &mut World) -> Option<()> {
    let member = world.some(HOST, &CLUSTER)?;
    let (old, new) = (member.label("ring")?, fresh_value(world));
    let select = |world: &mut World, from: &str, to: &[&str]| {
        for object in [&FEDERATED_NAMESPACE, &FEDERATED_CONFIG_MAP].map(|kind| world.all(HOST, kind)).concat() {
            let rings = &object.value["spec"]["placement"]["clusterSelector"]["matchExpressions"][0]["values"];
            if rings.as_array().is_some_and(|rings| rings.contains(&from.into())) {
                place(world, &object, in_rings(to));
            }
        }
    };
    select(world, old, &[old, &new]);
    world.patch(HOST, &member, json!({"metadata": {"labels": {"ring": new}}}))?;
    select(world, &new, &[&new]);
    Some(())
}

/// Takes back the latest change to a spec or to labels on the host.
pub fn undo(world: &mut World) -> Option<()> {
    let host = &world.servers[HOST];
    let earlier = host.history.iter().rev().find_map(|change| {
        let (before, after) = change.before.as_ref().zip(change.after.as_ref())?;
        let is_edit = before.value["spec"] != after.value["spec"] || before.meta("labels") != after.meta("labels");
        (is_edit && before.kind != &LEASE).then(|| before.clone())
    })?;
    let object = host.get(earlier.kind, &earlier.namespace, &earlier.name)?.clone();
    world.edit(HOST, &object, |it| {
        (it["spec"], it["metadata"]["labels"]) = (earlier.value["spec"].clone(), earlier.meta("labels").clone());
    })
}

fn namespace_placement(world: &mut World) -> Value {
    if world.one_in(3) { some_placement(world) } else { json!({"clusterSelector": {}}) }
}

pub fn create_namespace(world: &mut World) -> Option<()> {
    let spec = json!({"placement": namespace_placement(world)});
    world.create(HOST, &FEDERATED_NAMESPACE, (SHOP, SHOP), json!({"spec": spec}))
}

pub fn move_namespace(world: &mut World) -> Option<()> {
    let (object, placement) = (world.some(HOST, &FEDERATED_NAMESPACE)?, namespace_placement(world));
    place(world, &object, placement)
}

fn delete_namespace(world: &mut World) -> Option<()> {
    let object = world.some(HOST, &FEDERATED_NAMESPACE)?;
    if world.rng.bool() {
        world
            .sequel
            .extend([let_settle as Take, |world| create_namespace(world).map(|()| world.count(CREATE_NAMESPACE))]);
    }
    world.delete(HOST, &object)
}

pub fn toggle(world: &mut World, object: &Object, annotation: &str) -> Option<()> {
    let value = (!is_set(object, annotation)).then_some("true");
    world.patch(HOST, object, json!({"metadata": {"annotations": {annotation: value}}}))
}

fn toggle_on_object(world: &mut World, annotation: &str) -> Option<()> {
    let kind = if world.one_in(3) { &FEDERATED_NAMESPACE } else { &FEDERATED_CONFIG_MAP };
    let object = world.some(HOST, kind)?;
    toggle(world, &object, annotation)
}

fn toggle_member_pause(world: &mut World) -> Option<()> {
    let member = world.some(HOST, &CLUSTER)?;
    toggle(world, &member, PAUSED)
}

pub fn some_copy(world: &mut World) -> Option<(usize, Arc<Object>)> {
    let member = world.some_member();
    Some((member, world.some(member, &CONFIG_MAP)?))
}

fn edit_copy(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    let key = if world.one_in(3) { LOCAL_KEY } else { "release" };
    let value = (!world.one_in(4)).then(|| fresh_value(world));
    world.patch(member, &copy, json!({"data": {key: value}}))
}

fn delete_copy(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    world.delete(member, &copy)
}

fn delete_member_namespace(world: &mut World) -> Option<()> {
    let member = world.some_member();
    let namespace = world.servers[member].get(&NAMESPACE, "", SHOP)?.clone();
    world.delete(member, &namespace)
}

fn toggle_finalizer(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    let finalizers = copy.meta("finalizers").is_null().then_some(["example.com/backup"]);
    world.patch(member, &copy, json!({"metadata": {"finalizers": finalizers}}))
}

fn opt_out(world: &mut World) -> Option<()> {
    let (member, copy) = some_copy(world)?;
    world.patch(member, &copy, json!({"metadata": {"labels": {MANAGED: "false"}}}))
}

/// Mostly under a name that the federation uses, and at times in place of a copy.
fn plant_foreign_object(world: &mut World) -> Option<()> {
    let member = world.some_member();
    let name = if world.one_in(4) { "bystander" } else { world.rng.choice(world.setup.names)? };
    if let Some(copy) = world.servers[member].get(&CONFIG_MAP, SHOP, name).cloned().filter(|_| world.rng.bool()) {
        world.delete(member, &copy);
    }
    let metadata = match world.rng.u8(..3) {
        0 => json!({}),
        1 => json!({"labels": {MANAGED: "false"}}),
        _ => json!({"labels": {MANAGED: "true"}, "annotations": {SOURCE: "another-federation/7/1"}}),
    };
    world.create(member, &CONFIG_MAP, (SHOP, name), json!({"metadata": metadata, "data": {LOCAL_KEY: "theirs"}}))
}
