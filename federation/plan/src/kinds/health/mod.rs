//! Whether a copy does what it is for, going by its status.
//!
//! `built_in` has the rules for Kubernetes's own kinds. A custom kind is checked by `conventions`, unless `operators`
//! has a rule for it. The `spec.health` of a FederatedTypeConfig, which `declared` evaluates, replaces any of these.

mod assessment;
pub(crate) mod built_in;
mod check;
mod conventions;
mod declared;
mod input;
mod operators;
#[cfg(test)]
mod tests;

pub use self::assessment::Health;
pub(crate) use self::{
    check::Check,
    input::{HealthInput, Rule, SpecFields},
};
