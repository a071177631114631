//! How a ReplicaSchedulingPreference splits the replicas of a workload among members.
//!
//! A [`Round`] checks the inputs and the result. `failover` tracks which members are available, and `pods` and
//! `refusals` count what runs and fits in each. `shares` computes the next split with the arithmetic of `divide`, and
//! `status` explains it. The planner then reads the stored [`Split`](crate::schedule::Split).

mod divide;
mod failover;
mod forecast;
mod inherit;
mod pods;
mod preferences;
mod refusals;
mod round;
mod scale;
mod shares;
mod status;

pub use self::{
    failover::{Availability, Failover, FleetAvailability, Reachability},
    forecast::forecast,
    pods::{Count, Pod},
    preferences::Preferences,
    refusals::Shortfall,
    round::{Round, Workload},
    scale::{Scaling, replicas_path_in},
    shares::{Candidate, CountResult, Trigger, awaited, schedule},
    status::{ready_condition, set_conditions, set_mirror_failure},
};
