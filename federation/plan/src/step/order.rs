//! What the host wants of a member.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::marks::{
    ADOPT_ANNOTATION, DELETE_OPTION_ANNOTATION, FOREIGN_FIELDS_ANNOTATION, ON_IMMUTABLE_ANNOTATION, PAUSED_ANNOTATION,
    is_set,
};

use crate::{
    Manifest, Observed, SourceMark,
    gate::{DeleteOptions, Propagation, Removal},
    guard::{Cause, Causes},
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

/// How an order is to be carried out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ApplyOptions {
    pub paused: Option<PausedOn>,
    pub recreate_if_immutable: bool,
    pub undo_hand_edits: bool,
    /// An adoption may change the values of the member's object.
    pub overwrite: bool,
    /// The object's delete options leave a copy's dependents. A dry run, which has no permit, goes by this.
    pub orphans_dependents: bool,
    /// The holds of this copy that a person has approved.
    pub approved: Causes,
    /// An agent follows the order from memory, and the host may since have given a later one.
    pub remembered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PausedOn {
    Object,
    Cluster,
    Copy,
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

impl ApplyOptions {
    /// What a federated object with these annotations asks for.
    pub fn of(annotations: &BTreeMap<String, String>) -> Self {
        let annotation = |name: &str| annotations.get(name).map(String::as_str);
        let delete_options =
            annotation(DELETE_OPTION_ANNOTATION).and_then(|json| serde_json::from_str::<DeleteOptions>(json).ok());
        Self {
            paused: is_set(annotation(PAUSED_ANNOTATION)).then_some(PausedOn::Object),
            recreate_if_immutable: annotation(ON_IMMUTABLE_ANNOTATION) == Some("Recreate"),
            undo_hand_edits: annotation(FOREIGN_FIELDS_ANNOTATION) == Some("Remove"),
            overwrite: annotation(ADOPT_ANNOTATION) == Some("Overwrite"),
            orphans_dependents: delete_options
                .is_some_and(|delete_options| delete_options.propagation_policy == Propagation::Orphan),
            ..Self::default()
        }
    }

    /// An approval counts only while a manager vouches for the order.
    pub fn approves(self, cause: Cause) -> bool {
        self.approved.has(cause) && !self.remembered
    }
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
