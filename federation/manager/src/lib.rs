//! The manager: the host's controllers, and the process around them.
//!
//! Each module imports only those below it.
//!
//! | Module | Job |
//! |---|---|
//! | `app` | The process: start-up, leader election, supervision and the ports |
//! | `controllers` | The named controllers, one module each, and the list of them. None imports another |
//! | `propagation` | The sync and status controllers that run for each enabled type, and the deletion guard's lists |
//! | `framework` | What a controller declares and is given: descriptor, configuration, rights, metrics |
//! | `shared` | The host's objects in decoded form, and the indexes through which controllers inform each other |
//! | `host` | The client for the host cluster |
//!
//! To follow an edit to its members, or to see where a removal is decided, start at `propagation::sync`. To add a
//! controller, start at `controllers`.

mod app;
mod controllers;
mod framework;
mod host;
mod propagation;
mod shared;

pub use crate::{
    app::{Error, InitialConfig, Settings, run},
    controllers::{owned_objects, static_resources::OrphanPolicy},
    framework::{
        options::Options,
        owned::Owned,
        version::{BUILD, Build},
    },
};

/// How the controllers read the host's objects, for the commands that must come to the same conclusions.
pub mod reading {
    pub use crate::{
        app::leadership::kubefed_lock::kubefed_lease_seconds,
        controllers::static_resources::definitions::repair::repair,
        framework::configuration::LOCK_NAME,
        shared::{
            certificates::identity,
            federated::HostObject,
            fleet::read_member,
            namespaces::{Declaration, NamespaceRole, namespace_state},
            preferences::Preference,
            rollouts::{Policy, StoredTombstone, by_age, read_revision},
            type_configs::{Enablement, TypeConfig, decode_type_config, enablement, namespace_type},
        },
    };
}
