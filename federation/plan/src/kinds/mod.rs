//! What is known about the kinds that copies can have: their special rules, health and schema.
//!
//! A rule for a built-in kind goes into `table`. Other modules ask a [`Target`], and never compare kinds themselves.

mod abridged;
pub mod ambient;
mod health;
mod normalise;
mod schema;
mod secret;
mod table;
mod target;

pub use self::{abridged::Abridged, health::Health, schema::Shape, target::Target};
pub(crate) use self::{
    health::{HealthInput, SpecFields},
    secret::{InvalidSecret, encoded_string_data},
    table::{is_allocation, is_built_in},
};
