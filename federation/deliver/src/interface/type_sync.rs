//! The interface through which a controller syncs the copies of one type to one member.

use std::sync::Arc;

use federation_plan::{
    Problem,
    copy::{AdoptionPolicy, Desired, Observed, Removal},
    kinds::Target,
};
use federation_runtime::{Key, Priority, Resource};

/// The copies of one type in one member. No method waits, so a slow member cannot delay the caller.
pub trait TypeSync: Send + Sync {
    /// Replaces the desired state of a copy. With `None`, the object in the member is left alone.
    fn set_desired(&self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority);

    /// Allows the removal that [`SyncStatus::AwaitingPermit`] has asked for. A new desired state voids the permit.
    fn permit(&self, key: &Key, removal: Removal);

    /// How far the copy has got towards its desired state.
    fn status(&self, key: &Key) -> SyncStatus;

    /// Whether the member is known to have an object of this name that this federation manages.
    fn has_copy(&self, key: &Key) -> bool;

    /// The copy's health and collected status, for types that have them.
    fn observed(&self, key: &Key) -> Option<Arc<Observed>>;

    /// Whether the member's copies have been listed, so that a name without a copy is known to have none.
    fn is_listed(&self) -> bool;

    /// Every name that has a desired state or a copy.
    fn keys(&self) -> Vec<Key>;
}

/// The type that a [`TypeSync`] is for, and the settings that hold for all its copies.
#[derive(Clone, Debug)]
pub struct TypeSyncSpec {
    pub target: Target,
    pub resource: Resource,
    /// The only namespace to look at, in scope Namespaced.
    pub namespace: Option<String>,
    pub federation_id: Arc<str>,
    pub policy: AdoptionPolicy,
    pub collects_status: bool,
    /// The caller sets no desired state, so the cache keeps nothing that only writes need.
    pub observes_only: bool,
}

/// How far one copy has got towards its desired state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SyncStatus {
    /// There is no result for the present desired state yet.
    Pending,
    InSync,
    /// The copy runs once, has been created, and is gone.
    Finished,
    /// The member confirmed that it has no copy.
    Gone,
    /// The copy has to be removed or replaced, and waits for [`TypeSync::permit`].
    AwaitingPermit,
    Problem(Problem),
}

/// A change that a [`TypeSync`] announces to its controller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice<'a> {
    /// The copy's [`SyncStatus`] or [`Observed`] state has changed, or any field of a copy of a custom kind.
    Progress(&'a Key),
    /// A copy has appeared that has no desired state.
    Unplanned(&'a Key),
    /// The copy has appeared or gone, or its status is `Pending` again. Only an agent needs this, to keep the manager's
    /// cache current.
    Minor(&'a Key),
    /// The answer of [`TypeSync::is_listed`] may have changed.
    Listed,
}

/// Receives each [`Notice`]. It is called with the cache locked, so it must not call the [`TypeSync`].
pub type Notify = Arc<dyn Fn(Notice<'_>) + Send + Sync>;

impl TypeSyncSpec {
    /// Whether watches and reads need whole objects. Metadata shows neither health nor the order of a list.
    pub(crate) fn reads_bodies(&self) -> bool {
        self.collects_status
            || self.target.has_health()
            || self.target.is_namespace()
            || (self.target.has_defaults() && !self.observes_only)
    }
}
