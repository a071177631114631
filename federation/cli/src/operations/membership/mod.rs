//! What `join` creates and `unjoin` removes.
//!
//! Both can be interrupted at any point, and keep no state of their own. Every object that a join creates is annotated
//! with that join, so a later run can tell its own work from someone else's.

pub mod account;
pub mod agent;
pub mod namespace;
pub mod purge;
pub mod registration;
pub mod token;
pub mod verify;
