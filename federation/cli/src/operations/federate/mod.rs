//! Turns ordinary objects into federated ones.

pub mod contents;
pub mod draft;
mod eligibility;
mod fields;
pub mod files;
pub mod hooks;
mod metadata;
pub mod placement;
mod template;
mod tracking;
