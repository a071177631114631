//! What the host wants of a member.

use std::sync::Arc;

use super::{
    observed::Observed,
    record::{CopyRecord, Origin},
};
use crate::{
    render::{Manifest, SourceMark},
    source::{ApplyOptions, DeleteOptions},
};

/// Members that are given the same share one, until one of them has something to note in it.
#[derive(Clone, Debug, PartialEq)]
pub enum Desired {
    /// Hold this manifest.
    Present {
        manifest: Arc<Manifest>,
        source: Arc<SourceMark>,
        options: ApplyOptions,
        history: History,
        replace: Replace,
    },
    /// Hold no copy. Without a permit from the gate, this only finds out whether there is one. `accounted` is false for
    /// a copy that the ledger knows nothing of.
    Absent { source: Arc<SourceMark>, options: ApplyOptions, permit: Option<Arc<Removal>>, accounted: bool },
    /// No federated object has this name: take the label off an object that no federation has marked.
    Disown,
}

/// What the ledger says of this manifest in this member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    Nothing,
    /// Somebody else's object was in the way, so look before creating.
    Namesake,
    /// It runs once, and has been created.
    Ran,
}

/// Whether the copy has to go, because the member will not change it into the manifest.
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

    pub fn permit(&self) -> Option<&Removal> {
        match self {
            Self::Present { replace: Replace::Permitted(permit), .. } | Self::Absent { permit: Some(permit), .. } => {
                Some(permit)
            }
            _ => None,
        }
    }

    /// Attaches the gate's permit, if the order waits for one.
    pub fn attach_permit(&mut self, removal: Removal) {
        match self {
            Self::Present { replace: replace @ Replace::Needed, .. } => *replace = Replace::Permitted(removal.into()),
            Self::Absent { permit, .. } => *permit = Some(removal.into()),
            _ => {}
        }
    }

    /// Takes note if what was observed is a run of this very manifest.
    pub fn note_run(self: &mut Arc<Self>, observed: &Observed) {
        if matches!(&**self, Self::Present { manifest, .. } if observed.ran == Some(manifest.digest()))
            && let Self::Present { history, .. } = Arc::make_mut(self)
        {
            *history = History::Ran;
        }
    }

    /// Takes note that the copy has to go, or no longer has to.
    pub fn set_replace(self: &mut Arc<Self>, found: Replace) {
        if matches!(&**self, Self::Present { replace, .. } if *replace != found)
            && let Self::Present { replace, .. } = Arc::make_mut(self)
        {
            *replace = found;
        }
    }

    /// Whether both ask for the same. History is only advice, and comparing digests spares comparing manifests.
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Removal {
    Delete(DeleteOptions),
    /// Keep the object, and take our marks off it.
    Orphan,
}

/// What holds for all objects of a type in a member.
#[derive(Clone, Copy, Debug)]
pub struct AdoptionPolicy {
    pub adopt: bool,
    /// An adoption may change the values of the member's object.
    pub overwrite: bool,
    /// These are the host's own Namespaces, which hold the federated objects: always adopted, never deleted.
    pub host_namespaces: bool,
    /// Even our label does not make an object ours: only our source annotation does.
    pub marked_only: bool,
}

impl AdoptionPolicy {
    pub fn owns(self, copy: &CopyRecord) -> bool {
        copy.is_ours() && !(self.marked_only && copy.origin == Origin::Unmarked)
    }
}
