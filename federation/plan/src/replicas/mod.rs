//! How the replicas of a workload are split among members.
//!
//! `failover` judges the members and `pods` and `refusals` count what runs and fits in them.
//! `schedule` takes the last split to the next, with the arithmetic of `planner`, and `status` explains it.
//! `overlay` puts a split into the workload's spec.

mod failover;
mod forecast;
mod inherit;
mod overlay;
mod planner;
mod pods;
mod preferences;
mod refusals;
mod round;
mod scale;
mod schedule;
mod status;

pub use failover::{Availability, Failover, FleetAvailability, Reachability};
pub use forecast::forecast;
pub(crate) use inherit::DeclaredReplicas;
pub use overlay::{ReplicaSchedule, Split, overlay};
pub use pods::{Count, Pod};
pub use preferences::Preferences;
pub use refusals::Shortfall;
pub use round::{Round, Workload};
pub use scale::{Scaling, replicas_path_in};
pub use schedule::{Candidate, CountResult, Trigger, awaited, schedule};
pub use status::{ready_condition, set_conditions, set_mirror_failure};
