//! An object that the policy selects is never planned as if it had none.
//!
//! A manager that takes a failed list of policies for an empty one loses no copy at first, because it holds the edits of
//! an object that has lost its policy. So the mistake shows only in the condition `Released`.

use super::{Write, wishes::items};
use crate::{
    rollouts::APP,
    server::{Object, kinds::FEDERATED_CONFIG_MAP},
    world::{Author, World},
};

/// A status write holds only at the version that was planned, so the label that it finds is the one that the manager saw.
pub fn check(world: &mut World, Write { author, change, .. }: &Write) -> Result<(), String> {
    let (Author::Manager { .. }, Some(before), Some(after)) = (author, &change.before, &change.after) else {
        return Ok(());
    };
    let is_selected = world.setup.is_staged
        && after.kind == &FEDERATED_CONFIG_MAP
        && after.label(APP).is_some()
        && !after.is_deleting();
    if is_selected && is_under_policy(before) && !is_under_policy(after) {
        return Err(format!("{after} has lost its policy: {}", after.value["status"]["conditions"]));
    }
    Ok(())
}

fn is_under_policy(object: &Object) -> bool {
    let released = items(&object.value["status"]["conditions"]).find(|condition| condition["type"] == "Released");
    released
        .and_then(|condition| condition["message"].as_str())
        .is_some_and(|words| !words.contains("no longer selects"))
}
