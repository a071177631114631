//! A member is written to only from a revision that it has been given, and is given one only in its stage's turn.
//!
//! A write may land late, so a grant counts until the copy takes a write that was sent after it had ended.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use serde_json::Value;
use tokio::time::Instant;

use super::{
    Write,
    convergence::holds,
    marks::*,
    wishes::{data, items},
};
use crate::{
    rollouts::{APP, buried_in, policy},
    server::{Object, kinds::*},
    world::{Author, CLUSTERS, HOST, World},
};

#[derive(Default)]
pub struct Grants {
    /// The UIDs of the objects whose deletion was staged. A later object of the same name inherits their copies.
    pub deleted: BTreeSet<String>,
    /// What each revision held when status first named it.
    revisions: BTreeMap<i64, Value>,
    /// By member and revision: when the grant ended, if it has.
    given: BTreeMap<(usize, i64), Option<Instant>>,
    /// Every ring that a member has been in, since the manager's cache may lag.
    rings: BTreeSet<(String, String)>,
    /// By name, each spec that an object had while the policy did not select it.
    unstaged: Vec<(String, Value)>,
    /// By member and name: when the last write that the copy took was sent.
    written: BTreeMap<(usize, String), Instant>,
}

pub fn check(world: &mut World, Write { cluster, author, change }: &Write) -> Result<(), String> {
    let (object, grants) = (change.object(), &mut world.witness.grants);
    match (author, &change.after) {
        _ if !world.setup.is_staged => {}
        _ if let Some(deleted) = buried_in(object) => {
            grants.deleted.insert(deleted.uid().into());
            return if change.after.is_none() { check_no_copy_is_left(world, &deleted) } else { Ok(()) };
        }
        _ if object.kind == &CLUSTER => {
            grants.rings.extend(object.label("ring").map(|ring| (object.name.clone(), ring.into())));
            note_grants(world);
        }
        _ if object.kind == &FEDERATED_CONFIG_MAP && object.label(APP).is_none() => {
            grants.unstaged.push((object.name.clone(), object.value["spec"].clone()));
        }
        (Author::Manager { .. }, Some(after)) if object.kind == &POLICY => {
            check_turn(world, &change.before.as_ref().expect("managers create no policy").value["status"], after)?;
            note_grants(world);
        }
        (Author::Manager { .. }, None) if object.kind == &SECRET => {
            world.count("revision pruned");
            let status = &policy(world).expect("the policy stays").value["status"];
            items(&status["revisions"]).try_for_each(|record| read_revision(world, record).map(drop))?;
        }
        (Author::Manager { sent }, Some(copy)) if *cluster != HOST && copy.kind == &CONFIG_MAP => {
            let is_new = change.before.as_ref().is_none_or(|before| before.value["data"] != copy.value["data"]);
            return if is_new { check_copy(world, *cluster, copy, *sent) } else { Ok(()) };
        }
        _ => {}
    }
    Ok(())
}

/// A tombstone goes only when its copies have, or a new object has inherited them.
fn check_no_copy_is_left(world: &mut World, deleted: &Object) -> Result<(), String> {
    world.count("staged deletion ended");
    let has_heir = world.servers[HOST].get(&FEDERATED_CONFIG_MAP, &deleted.namespace, &deleted.name).is_some();
    let holds_copy = |member: &usize| {
        let copy = world.servers[*member].get(&CONFIG_MAP, &deleted.namespace, &deleted.name);
        copy.is_some_and(|copy| owner(copy) == Owner::Us)
    };
    match world.members().find(holds_copy).filter(|_| !has_heir && !world.witness.restores.has_happened) {
        Some(member) => Err(format!("the tombstone of {deleted} is gone, and has left a copy in {}", CLUSTERS[member])),
        None => Ok(()),
    }
}

fn check_copy(world: &mut World, member: usize, copy: &Object, sent: Instant) -> Result<(), String> {
    let grants = &mut world.witness.grants;
    let before = grants.written.insert((member, copy.name.clone()), sent).map(|before| before.min(sent));
    let counts = |((to, _), ended): &(&(usize, i64), &Option<Instant>)| {
        *to == member && ended.zip(before).is_none_or(|(ended, before)| ended >= before)
    };
    let name = format!("FederatedConfigMap/{}", copy.name);
    let spec_in = |number: &i64| {
        let entry = grants.revisions.get(number)?["objects"].as_object()?.values().find(|it| it["name"] == name)?;
        serde_json::from_str(entry["spec"].as_str()?).ok()
    };
    let staged = grants.given.iter().filter(counts).filter_map(|((_, number), _)| spec_in(number));
    let unstaged = grants.unstaged.iter().filter(|(name, _)| *name == copy.name).map(|(_, spec)| spec.clone());
    if !staged.chain(unstaged).any(|spec: Value| holds(copy, &data(&spec, member))) {
        return Err(format!("{copy} in {} was set to {}", CLUSTERS[member], copy.value["data"]));
    }
    let declared = world.servers[HOST].get(&FEDERATED_CONFIG_MAP, &copy.namespace, &copy.name);
    if declared.is_some_and(|declared| !holds(copy, &data(&declared.value["spec"], member))) {
        world.count("write of an older revision");
    }
    Ok(())
}

/// Checks a new status against the one before it.
fn check_turn(world: &mut World, before: &Value, policy: &Object) -> Result<(), String> {
    let status = &policy.value["status"];
    for record in items(&status["revisions"]) {
        let revision = read_revision(world, record)?;
        world.witness.grants.revisions.insert(record["number"].as_i64().unwrap(), revision);
    }
    let is_stored = |number: &Value| *number == 0 || items(&status["revisions"]).any(|it| it["number"] == *number);
    if !is_stored(&status["stableRevision"]) || !items(&status["clusters"]).all(|it| is_stored(&it["revision"])) {
        return Err(format!("a revision that is needed has been pruned: {status}"));
    }
    if status["failure"].is_string() && status["run"] != before["run"] {
        world.count("rollback");
    }
    let is_open = |status: &Value, stage: &Value| items(&status["openStages"]).any(|open| open == stage);
    for member in items(&status["clusters"]).filter(|member| member["revision"] != status["stableRevision"]) {
        let had_it = |old: &Value| (&old["name"], &old["revision"]) == (&member["name"], &member["revision"]);
        let is_its_turn = member["revision"] == status["revision"] && is_open(status, &member["stage"]);
        // A member that status did not list had the revision of its stage.
        let had_it_unlisted = !items(&before["clusters"]).any(|old| old["name"] == member["name"])
            && is_open(before, &member["stage"])
            && member["revision"] == before["revision"];
        // A member that is away goes back to the stable revision, and the same write may make another one stable.
        let is_recalled = is_away(member) && member["revision"] == before["stableRevision"];
        if !is_its_turn && !had_it_unlisted && !is_recalled && !items(&before["clusters"]).any(had_it) {
            return Err(format!("{member} is out of turn in {status}"));
        }
    }
    let prod = &policy.value["spec"]["stages"][1];
    if is_open(status, &prod["name"]) && !(is_open(before, &prod["name"]) && before["revision"] == status["revision"]) {
        world.count("revision given to a stage");
        let mut canaries = items(&status["clusters"]).filter(|member| member["stage"] == "canary");
        let is_through = |it: &Value| is_away(it) || (it["state"] == "Done" && it["revision"] == status["revision"]);
        let is_proven =
            items(&status["revisions"]).any(|it| it["number"] == status["revision"] && it["outcome"] == "Complete");
        let is_promoted =
            policy.annotation(PROMOTE).is_some_and(|it| it.ends_with(&format!("/{}/prod", status["run"])));
        if !canaries.all(is_through) || (prod["approval"] == true && !is_promoted && !is_proven) {
            return Err(format!("prod has begun too early: {status}"));
        }
    }
    Ok(())
}

fn is_away(member: &Value) -> bool {
    member["state"] == "Unreachable" || member["state"] == "Paused"
}

fn note_grants(world: &mut World) {
    let Some(policy) = policy(world) else { return };
    let (status, members, grants) = (&policy.value["status"], world.members(), &mut world.witness.grants);
    let mut current = BTreeSet::new();
    for member in members {
        let name = CLUSTERS[member];
        let is_in = |stage: &Value| {
            let mut rings = grants.rings.iter().filter(|(of, _)| of == name).map(|(_, ring)| ring.as_str());
            rings.any(|ring| *stage == ring || (*stage == "rest" && !["canary", "prod"].contains(&ring)))
        };
        let revisions = match items(&status["clusters"]).find(|listed| listed["name"] == name) {
            Some(listed) => vec![&listed["revision"]],
            None if items(&status["openStages"]).any(is_in) => vec![&status["stableRevision"], &status["revision"]],
            None => vec![&status["stableRevision"]],
        };
        current.extend(revisions.into_iter().filter_map(|revision| Some((member, revision.as_i64()?))));
    }
    for (_, ended) in grants.given.iter_mut().filter(|(grant, _)| !current.contains(*grant)) {
        ended.get_or_insert_with(Instant::now);
    }
    grants.given.extend(current.into_iter().map(|grant| (grant, None)));
}

fn read_revision(world: &World, record: &Value) -> Result<Value, String> {
    let ending = format!("-{}-{}-0", record["number"], record["digest"].as_str().unwrap());
    let part = world.servers[HOST].all(&SECRET).find(|secret| secret.name.ends_with(&ending));
    let part = part.ok_or(format!("status names {record}, which is not stored"))?;
    let packed = BASE64_STANDARD.decode(part.value["data"]["part"].as_str().unwrap()).unwrap();
    Ok(serde_json::from_reader(GzDecoder::new(&packed[..])).unwrap())
}
