//! What the host's controllers ask of a member, however it is reached.

use std::sync::Arc;

use federation_plan::{
    Problem,
    copy::{AdoptionPolicy, Desired, Observed, Removal},
    kinds::Target,
};
use federation_runtime::{Key, Priority, Resource};

/// The copies of one type in one member. No method waits, so a member cannot hold up its caller.
pub trait TypeSync: Send + Sync {
    /// Replaces the standing order for a copy. With `None`, whatever is there is left alone.
    fn set_desired(&self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority);

    /// Passes on the gate's answer to a report of `AwaitingPermit`. Any new order voids it.
    fn permit(&self, key: &Key, removal: Removal);

    /// How far the standing order has got.
    fn status(&self, key: &Key) -> SyncStatus;

    /// Whether an object that this federation manages is known to be there.
    fn has_copy(&self, key: &Key) -> bool;

    /// The health and status of that object, for types that have them.
    fn observed(&self, key: &Key) -> Option<Arc<Observed>>;

    /// Whether the member has said which copies it holds, so that any other is not there.
    fn is_listed(&self) -> bool;

    /// Every name that has an order or a copy.
    fn keys(&self) -> Vec<Key>;
}

#[derive(Clone, Debug)]
pub struct TypeSyncSpec {
    pub target: Target,
    pub resource: Resource,
    /// The only namespace to look at, in scope Namespaced.
    pub namespace: Option<String>,
    pub federation_id: Arc<str>,
    pub policy: AdoptionPolicy,
    pub collects_status: bool,
    /// No order will come, so nothing that only orders need is kept.
    pub observes_only: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncStatus {
    Pending,
    InSync,
    /// The copy runs once, has been created, and is gone.
    Finished,
    /// The member confirmed that it holds no copy.
    Gone,
    /// There is a copy to remove, and the gate has not yet permitted it.
    AwaitingPermit,
    Problem(Problem),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice<'a> {
    /// The report or what is observed has changed, or anything in a copy of a custom kind.
    Progress(&'a Key),
    /// A copy turned up for which there is no order.
    Unplanned(&'a Key),
    /// The copy has come or gone, or its report is `Pending` again. Only who mirrors the channel needs to know.
    Minor(&'a Key),
    /// The channel has come to be listed.
    Listed,
}

/// Called with the channel locked, so it must not call back into it.
pub type Notify = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

impl TypeSyncSpec {
    /// Whether metadata is not enough. It does not show the order of a list.
    pub(crate) fn reads_bodies(&self) -> bool {
        self.collects_status
            || self.target.has_health()
            || self.target.is_namespace()
            || (self.target.has_defaults() && !self.observes_only)
    }
}
