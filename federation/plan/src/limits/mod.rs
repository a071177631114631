//! What a federated object may ask for. `docs/reference/limits.md` gives the same figures, with the real use that they
//! exceed.
//!
//! Beyond a limit an object, or one member's copy, is unusable. Nothing is then written or removed for it.

use crate::common::{Problem, Reason};

/// The most that an object may have of something, with the words for the refusal.
pub struct Limit {
    pub most: usize,
    counted: &'static str,
    remedy: &'static str,
}

/// The size of an object. etcd stores 1.5 MiB, and status is the inventory, so it must always fit. The rest is for
/// metadata and conditions.
pub const OBJECT: Limit = Limit {
    most: 1_500 << 10,
    counted: "bytes for its spec and its members' status",
    remedy: "split it, or place it on fewer members",
};
/// The depth of a spec or a manifest. Our decoder takes 128 levels, and a copy's `managedFields` and a collected status
/// lie some levels further down.
pub const NESTING: Limit = Limit { most: 100, counted: "levels of nesting", remedy: "flatten it" };
pub const MEMBERS: Limit = Limit { most: 5_000, counted: "members", remedy: "place it on fewer" };
pub const OVERRIDES: Limit =
    Limit { most: 10_000, counted: "override entries", remedy: "let members share entries by clusterSelector" };
pub const OPERATIONS: Limit =
    Limit { most: 1_000, counted: "override operations", remedy: "replace a parent in one operation" };
/// The size of one manifest, which is what an API server takes in a request.
pub const MANIFEST: Limit =
    Limit { most: 3 << 20, counted: "bytes", remedy: "shorten the template, or what its overrides fill in" };
/// The size of all different manifests of one object. The manager renders them in one go, and keeps each in memory.
pub const VARIANTS: Limit = Limit {
    most: 128 << 20,
    counted: "bytes for all its different manifests",
    remedy: "move what differs between members into a smaller object",
};

/// The size of a member's entry in status with a hold or the record of a run, less its name, message and collected
/// status.
pub(crate) const ENTRY_BYTES: usize = 200;
pub(crate) const COLLECTED_BYTES: usize = 256 << 10;
pub(crate) const COLLECTED_BYTES_OF_ONE: usize = 64 << 10;

/// The text before the figure in a refusal. Admission cuts there, to recognise an old fault whose figure has changed.
pub(crate) const FOUND: &str = " (it has ";

impl Limit {
    pub(crate) fn check(&self, what: &str, found: usize) -> Result<(), Problem> {
        let Self { most, counted, remedy } = self;
        let message = || format!("{what} is over the limit of {most} {counted}{FOUND}{found}); {remedy}");
        if found <= *most { Ok(()) } else { Err(Problem::terminal(Reason::LimitExceeded, message())) }
    }
}

/// The size of an object with the smallest status that these members need. Status repeats the selector as a string, in
/// which each quote is escaped.
pub(crate) fn least_size<'a>(
    spec_bytes: usize,
    selector: Option<&str>,
    members: impl Iterator<Item = &'a str>,
) -> usize {
    spec_bytes + 2 * selector.map_or(0, str::len) + members.map(|name| name.len() + ENTRY_BYTES).sum::<usize>()
}

#[cfg(test)]
mod tests;
