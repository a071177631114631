//! The state that the host wants for one copy in one member.

use std::sync::Arc;

use super::{
    observed::Observed,
    record::{CopyRecord, Origin},
};
use crate::{
    render::{Manifest, SourceMark},
    source::{ApplyOptions, DeleteOptions},
};

/// The desired state of one copy. Members with equal states share one `Arc`, until one of them has something to note in
/// it.
#[derive(Clone, Debug, PartialEq)]
pub enum Desired {
    /// The member is to have a copy of this manifest.
    Present {
        manifest: Arc<Manifest>,
        source: Arc<SourceMark>,
        options: ApplyOptions,
        history: History,
        replace: Replace,
    },
    /// The member is to have no copy. Without a `permit`, it only finds out whether it has one. `accounted` is false
    /// for a copy that the inventory does not list.
    Absent { source: Arc<SourceMark>, options: ApplyOptions, permit: Option<Arc<Removal>>, accounted: bool },
    /// No federated object has this name, so our label is taken off an object that no federation has marked.
    Disown,
}

/// What the inventory says of this manifest in this member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    Nothing,
    /// Somebody else's object was in the way, so the name is read before a create.
    Namesake,
    /// The manifest is of a kind that runs once, and has been created.
    Ran,
}

/// Whether the copy has to be deleted and created again, because the member refuses to update it.
#[derive(Clone, Debug, PartialEq)]
pub enum Replace {
    No,
    Needed,
    Permitted(Arc<Removal>),
}

impl Desired {
    pub fn options(&self) -> ApplyOptions {
        match self {
            Self::Present { options, .. } | Self::Absent { options, .. } => *options,
            Self::Disown => ApplyOptions::default(),
        }
    }

    pub fn manifest(&self) -> Option<&Arc<Manifest>> {
        match self {
            Self::Present { manifest, .. } => Some(manifest),
            _ => None,
        }
    }

    /// The removal that has been permitted, if any.
    pub fn permit(&self) -> Option<&Removal> {
        match self {
            Self::Present { replace: Replace::Permitted(permit), .. } | Self::Absent { permit: Some(permit), .. } => {
                Some(permit)
            }
            _ => None,
        }
    }

    /// Attaches a permit, if this state waits for one.
    pub fn attach_permit(&mut self, removal: Removal) {
        match self {
            Self::Present { replace: replace @ Replace::Needed, .. } => *replace = Replace::Permitted(removal.into()),
            Self::Absent { permit, .. } => *permit = Some(removal.into()),
            _ => {}
        }
    }

    /// Records that the manifest has run, if `observed` is a run of this very manifest.
    pub fn note_run(self: &mut Arc<Self>, observed: &Observed) {
        if matches!(&**self, Self::Present { manifest, .. } if observed.ran == Some(manifest.digest()))
            && let Self::Present { history, .. } = Arc::make_mut(self)
        {
            *history = History::Ran;
        }
    }

    /// Records whether the copy has to be replaced.
    pub fn set_replace(self: &mut Arc<Self>, found: Replace) {
        if matches!(&**self, Self::Present { replace, .. } if *replace != found)
            && let Self::Present { replace, .. } = Arc::make_mut(self)
        {
            *replace = found;
        }
    }

    /// Whether both states ask for the same. History is only advice, and comparing digests spares comparing manifests.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Present { manifest, source, options, replace, .. },
                Self::Present { manifest: m, source: s, options: t, replace: r, .. },
            ) => (manifest.digest(), source, options, replace) == (m.digest(), s, t, r),
            _ => self == other,
        }
    }
}

/// A permit from [`review_removal`](crate::prune::review_removal): how a member may remove its copy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    Delete(DeleteOptions),
    /// The object stays, and loses our marks.
    Orphan,
}

/// Which objects of one type in one member count as ours, or may become ours.
#[derive(Clone, Copy, Debug)]
pub struct AdoptionPolicy {
    /// An object of the member's own that has a copy's name becomes the copy.
    pub adopt: bool,
    /// An adoption may change the values of the member's object.
    pub overwrite: bool,
    /// The objects are the host's own Namespaces, which contain the federated objects. They are always adopted and
    /// never deleted.
    pub host_namespaces: bool,
    /// Even our label does not make an object ours: only our source annotation does.
    pub marked_only: bool,
}

impl AdoptionPolicy {
    /// Whether the object is a copy of ours under this policy.
    pub fn owns(self, copy: &CopyRecord) -> bool {
        copy.is_ours() && !(self.marked_only && copy.origin == Origin::Unmarked)
    }
}
