//! No copy is deleted or let go of unless the host has asked for that.
//!
//! No manager can know the host at the very moment of its write. So the host must have asked at some one moment since
//! the copy was last written. A mix of moments does not count, and nor does what a lagging cache still shows from before.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::{
    Write,
    marks::*,
    protection::{forbids_deletion, subject},
    restores, slips,
    wishes::{Wish, federated_objects, wish},
};
use crate::{
    server::kinds::*,
    setup::SHOP,
    world::{Author, CLUSTERS, HOST, World},
};

/// By member, and the kind and name of the copy.
#[derive(Default)]
pub struct Causes(BTreeMap<(usize, &'static str, String), History>);

#[derive(Default)]
pub struct History {
    /// When the manager sent its last write that the copy took.
    written: Option<Instant>,
    deletion: Spell,
    /// Asked for, and either unprotected or approved.
    free_deletion: Spell,
    /// Asked for, of a copy that is either no newer than the host or approved.
    accounted_deletion: Spell,
    /// Asked for, and either by no slip or approved.
    meant_deletion: Spell,
    release: Spell,
}

/// Which of the spells of a [`History`] hold now.
#[derive(Default)]
struct Asked {
    deletion: bool,
    free_deletion: bool,
    accounted_deletion: bool,
    meant_deletion: bool,
    release: bool,
}

/// When something was last so.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Spell {
    #[default]
    Never,
    Until(Instant),
    Now,
}

impl Spell {
    fn set(&mut self, holds: bool) {
        *self = if holds {
            Self::Now
        } else if *self == Self::Now {
            Self::Until(Instant::now())
        } else {
            *self
        };
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Removal {
    Deletion,
    Release,
}

impl Removal {
    pub fn of(Write { cluster, author, change }: &Write) -> Option<Self> {
        let (Author::Manager { .. }, Some(before), false) = (author, &change.before, *cluster == HOST) else {
            return None;
        };
        match &change.after {
            Some(after) if owner(after) != Owner::Us => Some(Self::Release),
            Some(after) if after.is_deleting() == before.is_deleting() => None,
            _ => Some(Self::Deletion),
        }
    }
}

impl Causes {
    pub fn of(&mut self, write: &Write) -> &mut History {
        let copy = write.change.object();
        self.0.entry((write.cluster, copy.kind.plural, copy.name.clone())).or_default()
    }
}

impl History {
    fn includes(&self, spell: Spell) -> bool {
        spell != Spell::Never && self.written.is_none_or(|written| spell >= Spell::Until(written))
    }

    pub fn was_free_to_delete(&self) -> bool {
        self.includes(self.free_deletion)
    }

    pub fn was_meant(&self) -> bool {
        self.includes(self.meant_deletion)
    }

    pub fn was_accounted_for(&self) -> bool {
        self.includes(self.accounted_deletion)
    }
}

pub fn check(world: &mut World, write: &Write) -> Result<(), String> {
    let Write { cluster, author, change } = write;
    let object = change.object();
    let only_reports = matches!(author, Author::Manager { .. }) && change.after.is_some() && object.kind != &NAMESPACE;
    if !only_reports || *cluster != HOST {
        note_wishes(world);
    }
    let (Author::Manager { sent }, false) = (author, *cluster == HOST) else { return Ok(()) };
    let history = world.witness.causes.of(write);
    let (what, is_asked_for) = match Removal::of(write) {
        Some(Removal::Deletion) => ("copy deleted", history.includes(history.deletion)),
        Some(Removal::Release) => ("copy let go of", history.includes(history.release)),
        None => {
            history.written = history.written.max(Some(*sent));
            return Ok(());
        }
    };
    world.count(what);
    let member = CLUSTERS[*cluster];
    if is_asked_for { Ok(()) } else { Err(format!("{what}: {object} in {member}, which the host did not ask for")) }
}

pub fn note_wishes(world: &mut World) {
    restores::note_placements(world);
    // The stored mark may outlast the wish to orphan. It only ever spares a copy.
    let is_marked = world.servers[HOST].get(&NAMESPACE, "", SHOP).is_some_and(|it| is_set(it, KEEP_CONTENTS));
    let mut asked = BTreeMap::new();
    for (object, target) in federated_objects(world) {
        for member in world.members() {
            let (key, wish) = ((member, target.plural, object.name.clone()), wish(world, &object, member));
            let deletion = wish == Wish::Delete;
            let is_kept = || is_marked || world.witness.answers.keep.contains(&subject(&object, CLUSTERS[member]));
            let release = wish == Wish::Release || (deletion && is_kept());
            let copy = world.servers[member].get(target, SHOP, &object.name).filter(|_| deletion);
            let accounted_deletion = copy.is_some_and(|copy| !restores::forbids_deletion(world, &object, copy, member));
            let meant_deletion = deletion && !slips::forbids_deletion(world, &object, member);
            let free_deletion = deletion && !forbids_deletion(world, &object, member);
            asked.insert(key.clone(), Asked { deletion, free_deletion, accounted_deletion, meant_deletion, release });
            world.witness.causes.0.entry(key).or_default();
        }
    }
    for (key, history) in &mut world.witness.causes.0 {
        let asked = asked.remove(key).unwrap_or_default();
        history.deletion.set(asked.deletion);
        history.free_deletion.set(asked.free_deletion);
        history.accounted_deletion.set(asked.accounted_deletion);
        history.meant_deletion.set(asked.meant_deletion);
        history.release.set(asked.release);
    }
}
