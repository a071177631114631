//! An object that no policy selects any more, although some member has not been given its spec.
//!
//! Nothing is left of the policy, so all follows from the condition `Released`, which stays false for as long as this
//! lasts. Each copy that differs from the spec is held.

use federation_crds::federated::FederatedStatus;

use crate::{
    common::{Cause, Problem, Reason},
    guard::Action,
    inventory::{RELEASED, condition, stored_entry, was_planned},
};

/// The reason of the condition `Released` meanwhile.
pub(crate) const NO_POLICY: &str = "NoPolicy";

/// The policy that an object has left before its spec was through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unreleased {
    pub policy: String,
}

/// Whether status tells of a policy that has not given this generation to every member.
pub fn is_unreleased(status: &FederatedStatus, generation: i64) -> bool {
    condition(status, RELEASED).is_some_and(|it| it.status != "True" || it.observed_generation != Some(generation))
}

/// Whether status tells of a policy at all.
pub fn has_had_policy(status: &FederatedStatus) -> bool {
    condition(status, RELEASED).is_some()
}

impl Unreleased {
    /// Reads from the status of an object that no policy selects whether it has left one too early.
    pub fn of(status: &FederatedStatus, generation: i64) -> Option<Self> {
        is_unreleased(status, generation).then(|| Self { policy: last_policy(status).unwrap_or_default().into() })
    }

    /// Whether status says that the object has been held ever since it left this policy.
    pub fn is_from(status: &FederatedStatus, policy: &str) -> bool {
        condition(status, RELEASED).is_some_and(|it| it.reason.as_deref() == Some(NO_POLICY))
            && last_policy(status) == Some(policy)
    }

    /// Whether each of the members that the object is `placed` on has its spec, or is approved to get it.
    pub(crate) fn is_over<'a>(
        status: &FederatedStatus,
        generation: i64,
        mut placed: impl Iterator<Item = &'a str>,
        is_approved: impl Fn(&str) -> bool,
    ) -> bool {
        // A copy whose removal is held may yet be placed again.
        let is_in_doubt =
            status.clusters.iter().any(|it| it.hold.as_ref().and_then(Action::of) == Some(Action::Remove));
        let has_spec = |member: &str| stored_entry(status, member).is_some_and(|entry| entry.status.is_none());
        status.observed_generation == Some(generation)
            && was_planned(status)
            && !is_in_doubt
            && placed.all(|member| has_spec(member) || is_approved(member))
    }

    /// What status says of a member whose copy is not known to match the spec.
    pub fn held_update(&self) -> Problem {
        let words = format!(
            "the member would get a spec that has not passed the stages of RolloutPolicy {:?}, which was deleted \
             or no longer selects the object. The copy that it has would be overwritten, and no rollback could bring \
             it back; restore the policy or the label, or approve",
            self.policy
        );
        Problem::held(Reason::UpdateHeld, Cause::Unreleased, &words)
    }

    /// Why the removal of a deleted object's copy is held.
    pub(crate) fn held_removal(&self) -> String {
        format!(
            "its deletion has not passed the stages of RolloutPolicy {:?}, which was deleted or no longer selects it. \
             The member would lose a copy that it may still use, and no rollback could bring it back",
            self.policy
        )
    }

    pub(crate) fn message(&self) -> String {
        format!(
            "RolloutPolicy {:?} was deleted or no longer selects the object, and has not given this spec to every member",
            self.policy
        )
    }
}

/// The name of the policy that the object was last under. Every message of the condition `Released` quotes it first.
fn last_policy(status: &FederatedStatus) -> Option<&str> {
    condition(status, RELEASED)?.message.as_deref()?.split('"').nth(1)
}
