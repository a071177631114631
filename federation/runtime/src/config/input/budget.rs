//! The limits on input. They count over all files and documents that one command reads, in YAML and JSON alike.
//!
//! Each value is charged as it is decoded, so input that is past a limit is refused before it has filled the memory.

use std::cell::Cell;

pub(super) const SIZE_LIMIT_MIB: usize = 32;
pub(super) const DEPTH_LIMIT: usize = 64;
/// More than fits into an object that a server would store, but a `List` holds many. A key counts as a value.
pub(super) const VALUE_LIMIT: usize = 2_000_000;
/// Mappings have a limit of their own, because even a small one takes some 600 bytes. A document counts as one too.
const MAPPING_LIMIT: usize = 400_000;
/// How many values aliases may add. The limit is low, because a few lines can ask for any number.
pub(super) const ALIAS_VALUE_LIMIT: usize = 100_000;
/// How much text aliases may add.
const ALIAS_TEXT_LIMIT_MIB: usize = 64;
/// No text spells out more values than this in a byte, so any beyond that come from aliases.
const MAX_VALUES_PER_BYTE: usize = 2;

/// What the input has used so far.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    /// The size of the files, as they are stored.
    pub file_bytes: usize,
    /// The size of the text that has been given to a parser.
    pub source_bytes: usize,
    pub mappings: usize,
    pub values: usize,
    /// The size of the decoded strings.
    pub string_bytes: usize,
}

thread_local! {
    /// The budget of the parser that is running. The parsers' readers of several documents take no seed to carry it.
    static CURRENT: Cell<Budget> = Cell::default();
}

impl Budget {
    pub fn is_exceeded(&self) -> bool {
        self.values > VALUE_LIMIT.min(self.source_bytes * MAX_VALUES_PER_BYTE + ALIAS_VALUE_LIMIT)
            || self.mappings > MAPPING_LIMIT
            || self.string_bytes > self.source_bytes + (ALIAS_TEXT_LIMIT_MIB << 20)
    }

    /// Runs `parse`, and has every [`charge`] in it go to this budget.
    pub fn meter<T>(&mut self, parse: impl FnOnce() -> T) -> T {
        CURRENT.set(*self);
        let parsed = parse();
        *self = CURRENT.take();
        parsed
    }
}

/// Applies `cost` to the budget of the running parser, and fails if that is then exceeded.
pub(super) fn charge<E: serde::de::Error>(cost: impl FnOnce(&mut Budget)) -> Result<(), E> {
    let mut budget = CURRENT.get();
    cost(&mut budget);
    CURRENT.set(budget);
    if budget.is_exceeded() { Err(E::custom(past_limits())) } else { Ok(()) }
}

pub(super) fn past_limits() -> String {
    format!(
        "this is past the limits ({DEPTH_LIMIT} levels, and in the whole input {VALUE_LIMIT} values, {MAPPING_LIMIT} \
         mappings, and {ALIAS_VALUE_LIMIT} values or {ALIAS_TEXT_LIMIT_MIB} MiB from aliases): flatten or split it"
    )
}
