//! One member: connection, health, watches, lane, apply, drift and removal.

mod apply;
mod connection;
mod credentials;
mod dry_run;
mod failure;
mod first_write;
mod flawed;
mod health;
mod immutable;
mod lane;
mod member;
mod metrics;
mod observe;
mod occupants;
mod preparation;
mod push;
mod query;
mod refusal;
mod rehearsal;
mod remove;
mod renewal;
mod sighting;
mod storage_classes;
mod table;
mod trial;
mod update;
mod volumes;

pub use connection::{Connection, SettingsError};
pub use credentials::Credentials;
pub use health::{Probe, ProbeError, Topology};
pub use member::{MemberClient, Notice, Notify, SyncStatus, TypeSync, TypeSyncSpec};
pub use metrics::KUBEFED_BUCKETS;
pub use push::PushMember;
pub use query::{Answer, MAX_PODS, Query};
pub use rehearsal::{DryRunResult, Effect, ExtraFields};
pub use renewal::{Joined, RenewalError};
