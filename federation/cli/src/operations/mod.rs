//! The work of the commands that change clusters.

pub mod approvals;
pub mod deploy;
pub mod disable;
pub mod enable;
pub mod federate;
pub mod install;
pub mod join;
pub mod membership;
mod rbac;
