//! Pull members: the sync, replica and rollout tests once more, and what only an agent has.

#![allow(clippy::duplicate_mod, reason = "the same tests are compiled with other fixtures")]

mod failover;
mod fixtures;
mod isolation;
mod joining;
mod mishaps;
mod offline;
mod readmission;
mod renewal;
#[cfg(feature = "all-pull-tests")]
#[path = "../replicas/mod.rs"]
mod replicas;
#[path = "../rollouts/mod.rs"]
#[cfg(feature = "all-pull-tests")]
mod rollouts;
mod stand_in;
#[cfg(feature = "all-pull-tests")]
#[path = "../sync/mod.rs"]
mod sync;
mod upgrades;

/// Health, and whether a Job runs again, depend on what an agent reports, so these run every time.
#[cfg(not(feature = "all-pull-tests"))]
#[path = "../rollouts"]
mod rollouts {
    mod health;
    mod jobs;

    use super::fixtures;
}

/// All of them take too long for every run. These are the ones about losing a copy, leaving it wrong or showing a secret.
#[cfg(not(feature = "all-pull-tests"))]
#[path = "../sync"]
mod sync {
    mod adoption;
    mod deletion;
    mod equality;
    mod forecasts;
    mod holds;
    mod ignored_fields;
    mod replacement;
    mod secrecy;
    mod slips;
    mod unknown_fields;
    mod webhooks;

    use super::fixtures;
}
