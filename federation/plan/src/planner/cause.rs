//! Tells a removal that the object's owner asked for from one with an indirect cause, such as a member's labels.

use super::plan::{Plan, Why};
use crate::{
    common::Cause,
    fleet::Cluster,
    schedule::{Choice, Exclusion, NamespaceState},
};

/// The host's namespace controller waits five seconds before it deletes what is in a namespace. An object that was
/// deleted within this many seconds of its namespace was therefore named by a person, as in `kubectl delete -f`.
const DELETED_BY_NAME_WITHIN: i64 = 2;

impl Plan<'_> {
    /// The cause that takes the member's copy although the object's owner did not ask for that, if there is one.
    pub fn indirect_cause(&self, member: &Cluster) -> Option<Cause> {
        let namespace = self.world.namespace;
        let is_deleted_by_name = (self.source.deleted_at.zip(namespace.deleted_at))
            .is_some_and(|(own, of_namespace)| own <= of_namespace + DELETED_BY_NAME_WITHIN);
        let planned = self.member(&member.name);
        match planned.map(|planned| planned.why) {
            // A slip is an edit, also where status no longer shows that there was one.
            _ if planned.is_some_and(|planned| planned.slip.is_some()) && namespace.deleted_at.is_none() => None,
            _ if self.inventory.deleting && is_deleted_by_name => None,
            Some(Why::Purge) => Some(Cause::Purge),
            Some(Why::Placement(_)) if self.inventory.deleting => namespace.departure(member),
            _ if self.inventory.deleting => indirect_cause(None, namespace, member),
            _ => indirect_cause(self.placement().map(|placement| &placement.choice), namespace, member),
        }
    }
}

/// The indirect cause that takes an object's copy from a member, if there is one. An object that is being deleted has
/// no `choice`.
fn indirect_cause(choice: Option<&Choice>, namespace: &NamespaceState, member: &Cluster) -> Option<Cause> {
    let Some(choice) = choice else { return namespace.deleted_at.map(|_| Cause::NamespaceDeletion) };
    match (choice.exclusion(member), namespace.departure(member)) {
        (Some(Exclusion::Owner), _) if namespace.deleted_at.is_none() => None,
        (Some(Exclusion::Labels), None) => Some(Cause::MemberLabels),
        (_, departure) => departure,
    }
}
