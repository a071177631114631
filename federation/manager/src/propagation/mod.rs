//! The controllers that run for each enabled type. The controller `types` starts and stops them.

pub mod guard;
pub mod status;
pub mod sync;
