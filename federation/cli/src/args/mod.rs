//! What every command shares of its command line: the global flags, and the parsers of names.

pub mod global;
pub mod invocation;
pub mod names;
