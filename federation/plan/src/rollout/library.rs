//! What revisions hold, and how the next one is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_crds::rollout::ScheduledObject;
use serde::{Deserialize, Serialize};

use super::{Status, content::is_same};
use crate::{Digest, conditions::list};

/// A stored format. It has no `Debug`, because a spec may hold a Secret.
#[derive(Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// By UID: an object that is deleted and created again has no past.
    objects: BTreeMap<String, Entry>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    name: String,
    /// JSON.
    spec: Arc<str>,
    /// The revision from which the object has been under the policy without a break.
    since: i64,
    /// What every member had been given before that. It stands in for the object in older revisions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier: Option<Arc<str>>,
}

/// An object as it is declared now.
#[derive(Clone, PartialEq, Eq)]
pub struct Selected {
    pub uid: String,
    /// For people: `Kind/name`.
    pub name: String,
    pub spec: Arc<str>,
    /// The last spec that every member was given, if they all have the same.
    pub released: Option<Arc<str>>,
    /// Where a ReplicaSchedulingPreference sets its replicas.
    pub count_path: Option<String>,
}

/// The revisions of one policy that are at hand.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Library {
    revisions: BTreeMap<i64, Arc<Revision>>,
    latest: i64,
    departed: BTreeSet<String>,
    count_paths: BTreeMap<String, String>,
}

impl Library {
    pub fn new(status: &Status, revisions: BTreeMap<i64, Arc<Revision>>) -> Self {
        Self {
            revisions,
            latest: status.latest_revision,
            departed: status.departed.iter().cloned().collect(),
            count_paths: status.scheduled.iter().map(|it| (it.uid.clone(), it.replicas_path.clone())).collect(),
        }
    }

    fn entry(&self, uid: &str) -> Option<&Entry> {
        self.revisions.get(&self.latest)?.objects.get(uid).filter(|_| !self.departed.contains(uid))
    }

    pub(super) fn has(&self, object: &Selected) -> bool {
        self.entry(&object.uid).is_some()
    }

    /// The spec for a member at this revision. With `None`, any copy there stays as it is.
    pub fn spec<'a>(&'a self, object: &'a Selected, revision: i64) -> Option<&'a Arc<str>> {
        match self.entry(&object.uid) {
            None => object.released.as_ref(),
            Some(entry) if revision < entry.since => entry.earlier.as_ref(),
            Some(_) => Some(&self.revisions.get(&revision)?.objects.get(&object.uid)?.spec),
        }
    }

    /// It outlasts the preference, whose last counts stay behind in the overrides and must not look like an edit.
    pub(super) fn count_path<'a>(&'a self, object: &'a Selected) -> Option<&'a str> {
        object.count_path.as_ref().or_else(|| self.count_paths.get(&object.uid)).map(String::as_str)
    }

    /// Whether this revision has the object as it is declared.
    pub fn is_current(&self, object: &Selected, revision: i64) -> bool {
        self.spec(object, revision).is_some_and(|spec| is_same(spec, &object.spec, self.count_path(object)))
    }

    /// The objects that call for a new revision, in words.
    pub fn changes(&self, objects: &[&Selected]) -> Option<String> {
        let changed = objects.iter().filter(|object| !self.has(object) || !self.is_current(object, self.latest));
        list(changed.map(|object| &*object.name))
    }

    /// For each revision that lacks some of the objects, their names.
    pub fn lacking(&self, objects: &[&Selected]) -> BTreeMap<i64, String> {
        let lacks = |revision: i64| {
            let missing = objects.iter().filter(|object| self.spec(object, revision).is_none());
            Some((revision, list(missing.map(|object| &*object.name))?))
        };
        self.revisions.keys().copied().chain([0]).filter_map(lacks).collect()
    }

    /// Whether deleting objects has left just what the stable revision has. `objects` must be all that the policy has.
    pub fn is_reverted(&self, objects: &[&Selected], stable: i64) -> bool {
        let has_lost_some = self.revisions.get(&self.latest).is_some_and(|latest| latest.objects.len() > objects.len());
        stable != self.latest && has_lost_some && objects.iter().all(|object| self.is_current(object, stable))
    }

    /// The revision after the latest. `oldest` is the oldest that a member holds or may be given.
    pub fn next(&self, objects: &[&Selected], oldest: i64) -> Revision {
        let entry = |object: &&Selected| {
            let (since, earlier) = match self.entry(&object.uid) {
                Some(entry) => (entry.since, entry.earlier.clone().filter(|_| oldest < entry.since)),
                None => (self.latest + 1, object.released.clone()),
            };
            (object.uid.clone(), Entry { name: object.name.clone(), spec: object.spec.clone(), since, earlier })
        };
        Revision { objects: objects.iter().map(entry).collect() }
    }
}

/// Notes in status which objects have left and which are scheduled. `objects` must be all that the policy has.
pub fn account_for(status: &mut Status, library: &Library, objects: &[&Selected]) {
    let present: BTreeSet<&str> = objects.iter().map(|object| &*object.uid).collect();
    let stored = library.revisions.get(&library.latest).into_iter().flat_map(|latest| latest.objects.keys());
    status.departed =
        stored.filter(|uid| !present.contains(uid.as_str()) || library.departed.contains(*uid)).cloned().collect();
    let scheduled = |object: &&Selected| {
        let mut scheduled = ScheduledObject::default();
        (scheduled.replicas_path, scheduled.uid) = (library.count_path(object)?.into(), object.uid.clone());
        Some(scheduled)
    };
    status.scheduled = objects.iter().filter_map(scheduled).collect();
}

/// Stands for these UIDs at these generations, in any order. `None` for no object.
pub fn fingerprint<'a>(objects: impl IntoIterator<Item = (&'a str, i64)>) -> Option<String> {
    let sorted: BTreeSet<String> =
        objects.into_iter().map(|(uid, generation)| format!("{uid}/{generation},")).collect();
    (!sorted.is_empty()).then(|| Digest::of(String::from_iter(sorted).as_bytes()).short())
}
