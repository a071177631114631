//! Everything that is written to the terminal or read from it. Text from a cluster is escaped here, so that it cannot
//! control the terminal.

pub mod output;
pub mod program;
pub mod prompt;
pub mod screen;
pub mod suggest;
