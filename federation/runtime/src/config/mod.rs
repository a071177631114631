//! What a user gives a program: flags, manifests, kubeconfigs and other files.

pub mod files;
pub mod flags;
pub mod input;
pub mod kubeconfig;
