//! What the host's controllers ask of a member. `federation-link` implements the same traits for a pull member.

mod client;
mod dry_run_result;
mod query;
mod type_sync;

pub use self::{
    client::MemberClient,
    dry_run_result::{DryRunResult, Effect, ExtraFields},
    query::{Answer, MAX_PODS, Query},
    type_sync::{Notice, Notify, SyncStatus, TypeSync, TypeSyncSpec},
};
