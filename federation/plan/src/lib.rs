//! Every decision of the federation, as pure functions: no I/O and no clock.
//!
//! # Where an edit goes
//!
//! 1. [`source`] decodes the federated object, and [`inventory`] reads from its status where copies may exist.
//! 2. [`planner::plan`] decides which members get a copy, and why. It asks [`schedule`] for the placement, [`guard`]
//!    whether the edit looks like a mistake, and [`rollout`] for each member's revision.
//! 3. [`planner::PlanRenderer`] has [`render`] make the manifests, and gives each member a [`copy::Desired`] state.
//! 4. [`copy::next_step`] compares that state with what the member has. `federation-deliver` carries the step out.
//! 5. [`status::compose`] sums up the members' results.
//!
//! # Where a removal is decided
//!
//! In [`prune::review_removal`], and nowhere else. A plan can only mark a copy as unwanted. `next_step` then waits for
//! a permit, which `review_removal` issues for a plan made from fresh reads, unless the deletion guard holds the
//! removal.
//!
//! # Modules
//!
//! Each module imports only from those above it.
//!
//! | Module | Subject |
//! |---|---|
//! | `common` | [`Problem`], [`Digest`], [`Selector`] and the other types at the root of this crate |
//! | [`limits`] | How large an object may be |
//! | [`json`] | Values, pointers, patches and paths |
//! | [`kinds`] | The rules, health and schema of each kind |
//! | [`fleet`] | Members, with their readiness, credentials and agents |
//! | [`source`] | A federated object's spec and annotations |
//! | [`render`] | Templates, overrides and manifests |
//! | [`schedule`] | Which members an object belongs on |
//! | [`copy`] | One copy in one member: its next step, drift and field ownership |
//! | [`inventory`] | Which members may have a copy |
//! | [`guard`] | Slips, holds and approvals |
//! | [`replicas`] | The split of a ReplicaSchedulingPreference |
//! | [`rollout`] | The revisions and stages of a RolloutPolicy |
//! | [`status`] | A federated object's status |
//! | [`index`] | Groups of objects across types |
//! | [`planner`] | The plan for one object |
//! | [`prune`] | Whether a copy may be removed |
//! | [`admission`] | The webhook's checks |
//! | [`resource_sync`] | The Secrets and ConfigMaps that the KubeFedConfig has copied |

pub mod admission;
mod common;
pub mod copy;
pub mod fleet;
#[cfg(test)]
mod fuzz;
pub mod guard;
pub mod index;
pub mod inventory;
pub mod json;
pub mod kinds;
pub mod limits;
pub mod planner;
pub mod prune;
pub mod render;
pub mod replicas;
pub mod resource_sync;
pub mod rollout;
pub mod schedule;
pub mod source;
pub mod status;
#[cfg(test)]
mod testing;

pub use self::common::{
    Cause, Causes, Digest, InvalidSelector, Problem, ReadyCondition, Reason, Selector, did_you_mean, nearest, shorten,
    without_copies, without_remedy,
};
