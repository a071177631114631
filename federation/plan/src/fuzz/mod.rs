//! Hostile input for this crate's parsers. Those of field sets are tried in `ownership`.

#[path = "../../../../tests/fuzz/inputs.rs"]
pub mod inputs;
mod marks;
mod overrides;
mod refusals;
