//! The inputs of one step of a rollout.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::{coverage::Coverage, delivery_state::DeliveryState, requests::Requests, rules::Rules};
use crate::fleet::Cluster;

/// All that one step of a rollout depends on, beside the policy's status.
pub struct RolloutInput<'a> {
    pub rules: &'a Rules,
    /// Every registered member.
    pub fleet: &'a [&'a Cluster],
    /// The members that take part, by name. `None` while some object has not been heard of.
    pub members: Option<&'a BTreeMap<String, Participant>>,
    /// Why no member may begin: an edit is being collected, or an object is unusable.
    pub blocked: Option<&'a str>,
    /// Since when `members` has been known and nothing has been blocked.
    pub listening_since: Option<Timestamp>,
    /// Whether the stable revision has anything to go back to.
    pub can_return: bool,
    /// By revision, the names of the objects that it does not have.
    pub lacking: &'a BTreeMap<i64, String>,
    /// The names of the deleted objects that some member's revision still has.
    pub undeleted: Option<&'a str>,
    pub requests: &'a Requests,
    pub now: Timestamp,
}

/// A member that has, or is to get, a copy of one of the policy's objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Participant {
    pub stage: String,
    /// The member's state under the revision that status gives it.
    pub state: DeliveryState,
    /// The member is away for a reason that says nothing of its workloads, so it does not count against
    /// `maxConcurrent`.
    pub excused: bool,
    pub coverage: Coverage,
}
