//! How much of a revision one member's copies put to the test.

/// How much of a revision one member's copies put to the test.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    /// The most activity among the objects that the revision changes.
    pub(super) changed: Option<Activity>,
    /// The most activity among the objects that have replicas, whether or not the revision changes them.
    pub(super) workloads: Option<Activity>,
    /// The health of some changed object may be from before the change.
    pub(super) may_lag: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    /// Every copy is at no replicas.
    Idle,
    Active,
}

/// An object that is placed on a member, as far as [`Coverage`] is concerned.
#[derive(Clone, Copy, Debug)]
pub struct PlacedObject {
    /// The revision on trial differs from the stable one in this object.
    pub is_changed: bool,
    /// Its copy in some member has a number of replicas.
    pub is_workload: bool,
    /// Its copy in this member is known to have none.
    pub is_idle: bool,
    /// The status of its copy in this member does not show that a controller has seen the last write.
    pub may_lag: bool,
}

impl Coverage {
    /// The coverage of a member that runs what the revision changes.
    pub const FULL: Self = Self { changed: Some(Activity::Active), workloads: Some(Activity::Active), may_lag: false };

    pub fn add(&mut self, object: PlacedObject) {
        let activity = if object.is_idle { Activity::Idle } else { Activity::Active };
        self.changed = self.changed.max(object.is_changed.then_some(activity));
        self.workloads = self.workloads.max(object.is_workload.then_some(activity));
        self.may_lag |= object.is_changed && object.may_lag;
    }

    pub(super) fn merge(self, other: Self) -> Self {
        Self {
            changed: self.changed.max(other.changed),
            workloads: self.workloads.max(other.workloads),
            may_lag: self.may_lag || other.may_lag,
        }
    }
}
