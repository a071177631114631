//! What must hold whatever happens. Nothing here uses the product's code: the rules are those in the manual.

mod cause;
pub mod convergence;
mod foreign;
mod ledger;
pub mod marks;
pub mod protection;
pub mod quiet;
mod restores;
mod selection;
pub mod slips;
mod stages;
pub mod wishes;

use crate::{
    server::Change,
    world::{Author, HOST, World},
};

#[derive(Debug)]
pub struct Violation {
    pub invariant: &'static str,
    pub message: String,
}

/// What the invariants remember.
#[derive(Default)]
pub struct Witness {
    pub activity: quiet::Activity,
    answers: protection::Answers,
    causes: cause::Causes,
    grants: stages::Grants,
    past: wishes::Past,
    restores: restores::Restores,
    slips: slips::Slips,
}

impl Witness {
    pub fn has_seen_restore(&self) -> bool {
        self.restores.has_happened
    }
}

/// A change that a server has just stored.
pub struct Write {
    pub cluster: usize,
    pub author: Author,
    pub change: Change,
}

type Check = fn(&mut World, &Write) -> Result<(), String>;

/// Checked after every write. `convergence` and `quiet` are checked once the faults are over.
const AFTER_EACH_WRITE: &[(&str, Check)] = &[
    ("no foreign object is touched", foreign::check),
    ("no removal without cause", cause::check),
    ("no protected copy is deleted unapproved", protection::check),
    ("no slip loses a copy", slips::check),
    ("no restore loses a copy", restores::check),
    ("no copy outlives its object", ledger::check),
    ("no member runs a revision that its stage has not been given", stages::check),
    ("no object loses a policy that selects it", selection::check),
];

impl Write {
    pub fn check(&self, world: &mut World) {
        world.witness.past.note(self);
        world.witness.answers.note(self);
        world.witness.slips.note(self);
        for (invariant, check) in AFTER_EACH_WRITE {
            if let Err(message) = check(world, self) {
                world.fail(invariant, message);
            }
        }
    }
}

/// Tells the invariants that a server has been restored, and which of its changes that has undone.
pub fn note_restore(world: &mut World, cluster: usize, undone: &[Change]) {
    if cluster == HOST {
        world.witness.past.orphaned_by_cascade.clear();
        for change in world.servers[HOST].history.clone() {
            world.witness.past.note(&Write { cluster, author: Author::Other, change });
        }
    }
    world.witness.slips = slips::Slips::default();
    restores::note_restore(world, cluster, undone);
    cause::note_wishes(world);
}
