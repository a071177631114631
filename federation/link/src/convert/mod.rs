//! Converts between messages and the types of `federation_deliver`. Whatever is read here has come from another machine,
//! so it is checked and bounded.

pub(crate) mod desired;
mod key;
pub(crate) mod questions;
pub(crate) mod status;

pub(crate) use key::read_key;
