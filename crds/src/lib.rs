//! API types, schemas, defaults and validation of the federation API.

pub mod federated;
pub mod marks;
