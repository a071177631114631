//! What revisions contain, and how the next one is made.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use federation_crds::rollout::{RolloutPolicyStatus as Status, ScheduledObject};
use serde::{Deserialize, Serialize};

use super::content::is_same;
use crate::common::{Digest, list};

/// A revision is not replaced to save fewer bytes, since its objects are then planned again.
const LEAST_SHARED: usize = 64 << 10;

/// The specs of a policy's objects at one time. It is a stored format, and has no `Debug`, because a spec may contain a
/// Secret.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// The objects, by UID.
    objects: BTreeMap<String, Entry>,
    /// By UID, the objects that this revision or an earlier one deletes, for as long as a member may return to them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    deleted: BTreeMap<String, Entry>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    name: String,
    /// The `plural.group` of the object's type. It is empty in revisions that our first version stored.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    resource: String,
    /// The object's spec as JSON. It is empty for a deleted object.
    spec: Arc<str>,
    /// The revision from which an object of this name has been under the policy without a break.
    since: i64,
    /// What every member had been given before that. It stands in for the object in older revisions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    earlier: Option<Arc<str>>,
    /// No member had a copy before `since`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    created: bool,
    /// The first revision without the object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted_in: Option<i64>,
}

/// An object that a policy selects, as it is declared now.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Selected {
    pub uid: String,
    /// `Kind/name`.
    pub name: String,
    /// The `plural.group` of its type, since two groups may share a kind.
    pub resource: String,
    pub spec: Arc<str>,
    /// The last spec that every member was given, if they all have the same.
    pub released: Option<Arc<str>>,
    /// Where a ReplicaSchedulingPreference sets its replicas.
    pub count_path: Option<String>,
    pub arrival: Arrival,
    /// It is being deleted, or only its tombstone is left.
    pub is_deleted: bool,
}

/// How an object has come under its policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arrival {
    /// It may have been delivered without the policy.
    #[default]
    Existing,
    /// It was created under the policy, and inherited no copy.
    Created,
    /// It had left this policy, and the members that were behind have been held since.
    Returned,
}

/// The revisions of one policy that have been read from the host.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct RevisionCache {
    revisions: BTreeMap<i64, ByAddress>,
    latest: i64,
    departed: BTreeSet<String>,
    absent: BTreeSet<String>,
    count_paths: BTreeMap<String, String>,
}

/// A revision that equals only itself, so that a cache with [a smaller one](Revision::sharing) replaces the earlier cache.
#[derive(Clone, Eq)]
struct ByAddress(Arc<Revision>);

impl PartialEq for ByAddress {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Revision {
    /// An equal revision that shares its specs with the declared objects, if that saves much memory. One that has been
    /// read from the host has a second copy of each.
    pub fn sharing(&self, objects: &[&Selected]) -> Option<Self> {
        let is_duplicate = |object: &&&Selected| {
            let stored = self.objects.get(&object.uid).map(|entry| &entry.spec);
            stored.is_some_and(|stored| !Arc::ptr_eq(stored, &object.spec) && *stored == object.spec)
        };
        let duplicates = Vec::from_iter(objects.iter().filter(is_duplicate));
        if duplicates.iter().map(|object| object.spec.len()).sum::<usize>() < LEAST_SHARED {
            return None;
        }
        let mut shared = self.clone();
        for object in duplicates {
            shared.objects.get_mut(&object.uid)?.spec = object.spec.clone();
        }
        Some(shared)
    }

    /// The entry of the object, or of the deleted one whose name it has taken, with the UID that it is stored under.
    fn find(&self, object: &Selected) -> Option<(&String, &Entry)> {
        let is_namesake = |(_, entry): &(&String, &Entry)| {
            entry.name == object.name && (entry.resource.is_empty() || entry.resource == object.resource)
        };
        let own = self.objects.get_key_value(&object.uid).or_else(|| self.deleted.get_key_value(&object.uid));
        own.or_else(|| self.objects.iter().chain(&self.deleted).find(is_namesake))
    }
}

impl RevisionCache {
    pub fn new(status: &Status, revisions: BTreeMap<i64, Arc<Revision>>) -> Self {
        Self {
            revisions: revisions.into_iter().map(|(number, revision)| (number, ByAddress(revision))).collect(),
            latest: status.latest_revision,
            departed: status.departed.iter().cloned().collect(),
            absent: status.absent.iter().cloned().collect(),
            count_paths: status.scheduled.iter().map(|it| (it.uid.clone(), it.replicas_path.clone())).collect(),
        }
    }

    fn revision(&self, number: i64) -> Option<&Revision> {
        self.revisions.get(&number).map(|revision| &*revision.0)
    }

    /// The object's entry in the latest revision, unless members may since have been given something else.
    fn find(&self, object: &Selected) -> Option<(&String, &Entry)> {
        let (uid, entry) = self.revision(self.latest)?.find(object)?;
        let has_left =
            self.departed.contains(uid) || (self.absent.contains(uid) && object.arrival != Arrival::Returned);
        (!has_left).then_some((uid, entry))
    }

    fn entry(&self, object: &Selected) -> Option<&Entry> {
        self.find(object).map(|(_, entry)| entry)
    }

    pub(super) fn has(&self, object: &Selected) -> bool {
        self.entry(object).is_some()
    }

    /// Whether the object is back, and status has yet to say so.
    pub(super) fn is_returning(&self, object: &Selected) -> bool {
        object.arrival == Arrival::Returned && self.absent.contains(&object.uid)
    }

    /// The first revision without the object, once its deletion is in one.
    pub fn deleted_in(&self, object: &Selected) -> Option<i64> {
        self.find(object).filter(|(uid, _)| object.is_deleted && **uid == object.uid)?.1.deleted_in
    }

    /// The spec for a member at this revision. With `None`, any copy there stays as it is, unless it is deleted.
    pub fn spec<'a>(&'a self, object: &'a Selected, revision: i64) -> Option<&'a Arc<str>> {
        match self.entry(object) {
            None => object.released.as_ref(),
            Some(entry) if revision < entry.since => entry.earlier.as_ref(),
            Some(_) => {
                let (_, entry) = self.revision(revision)?.find(object)?;
                entry.deleted_in.is_none().then_some(&entry.spec)
            }
        }
    }

    /// Where a preference sets, or has set, the object's replicas. The path outlasts the preference, whose last counts
    /// stay behind in the overrides and must not look like an edit.
    pub(super) fn count_path<'a>(&'a self, object: &'a Selected) -> Option<&'a str> {
        object.count_path.as_ref().or_else(|| self.count_paths.get(&object.uid)).map(String::as_str)
    }

    /// Whether this revision has the object as it is declared, or deletes an object that is deleted.
    pub fn is_current(&self, object: &Selected, revision: i64) -> bool {
        if object.is_deleted {
            return self.deleted_in(object).is_some_and(|first| first <= revision);
        }
        self.spec(object, revision).is_some_and(|spec| is_same(spec, &object.spec, self.count_path(object)))
    }

    /// Whether the objects are what the stable revision has, so that they have nothing to prove. A revision that merely
    /// knows nothing of an object does not prove that members can do without it.
    pub fn is_proven(&self, objects: &[&Selected], stable: i64) -> bool {
        let was_created_since = |object: &Selected| match self.entry(object) {
            Some(entry) => entry.created && stable < entry.since,
            None => object.arrival == Arrival::Created,
        };
        objects.iter().all(|object| self.is_current(object, stable) || (object.is_deleted && was_created_since(object)))
    }

    /// Whether a member gets something else of the object when it goes from one revision to the other.
    pub fn differs(&self, object: &Selected, one: i64, other: i64) -> bool {
        match (self.spec(object, one), self.spec(object, other)) {
            (Some(one), Some(other)) => !is_same(one, other, self.count_path(object)),
            (None, None) => self.is_current(object, one) != self.is_current(object, other),
            _ => true,
        }
    }

    /// The objects that call for a new revision, in words.
    pub fn changes(&self, objects: &[&Selected]) -> Option<String> {
        let changed = objects.iter().filter(|object| !self.has(object) || !self.is_current(object, self.latest));
        let names: Vec<_> =
            changed.map(|it| if it.is_deleted { format!("{} (deleted)", it.name) } else { it.name.clone() }).collect();
        list(names.iter().map(String::as_str))
    }

    /// For each revision that lacks some of the declared objects, their names.
    pub fn lacking(&self, objects: &[&Selected]) -> BTreeMap<i64, String> {
        let lacks = |revision: i64| {
            let missing = objects.iter().filter(|object| !object.is_deleted && self.spec(object, revision).is_none());
            Some((revision, list(missing.map(|object| &*object.name))?))
        };
        self.revisions.keys().copied().chain([0]).filter_map(lacks).collect()
    }

    /// The names of the deleted objects that this revision still has.
    pub fn undeleted(&self, objects: &[&Selected], revision: i64) -> Option<String> {
        let kept = objects.iter().filter(|object| self.deleted_in(object).is_some_and(|first| revision < first));
        list(kept.map(|object| &*object.name))
    }

    /// Whether the objects that have left were all added since the stable revision, and the rest is as that has it.
    /// `objects` must be all that the policy has.
    pub fn is_reverted(&self, objects: &[&Selected], stable: i64) -> bool {
        let Some(latest) = self.revision(self.latest) else { return false };
        let missing = self.missing(objects);
        let mut left = missing.iter().filter_map(|uid| latest.objects.get(*uid)).peekable();
        stable != self.latest
            && left.peek().is_some()
            && left.all(|entry| stable < entry.since && entry.earlier.is_none())
            && self.is_proven(objects, stable)
    }

    /// Whether an object has left or returned, and status does not say so yet.
    pub fn has_new_absences(&self, objects: &[&Selected]) -> bool {
        let missing = self.missing(objects);
        missing.len() != self.departed.len() + self.absent.len()
            || missing.iter().any(|uid| !self.departed.contains(*uid) && !self.absent.contains(*uid))
    }

    /// The UIDs of the latest revision's objects that none of `objects` stands for.
    fn missing(&self, objects: &[&Selected]) -> Vec<&String> {
        let present: BTreeSet<&String> = objects.iter().filter_map(|object| Some(self.find(object)?.0)).collect();
        let stored = self.revision(self.latest).into_iter().flat_map(|latest| latest.objects.keys());
        stored.filter(|uid| !present.contains(uid)).collect()
    }

    /// The revision after the latest. `oldest` is the oldest that a member has or may be given.
    pub fn next(&self, objects: &[&Selected], oldest: i64) -> Revision {
        let mut revision = Revision::default();
        for object in objects {
            let (since, earlier, created) = match self.entry(object) {
                Some(entry) => (entry.since, entry.earlier.clone().filter(|_| oldest < entry.since), entry.created),
                None => (self.latest + 1, object.released.clone(), object.arrival == Arrival::Created),
            };
            let entry = Entry {
                name: object.name.clone(),
                resource: object.resource.clone(),
                spec: if object.is_deleted { "".into() } else { object.spec.clone() },
                since,
                earlier,
                created,
                deleted_in: object.is_deleted.then(|| self.deleted_in(object).unwrap_or(self.latest + 1)),
            };
            let entries = if object.is_deleted { &mut revision.deleted } else { &mut revision.objects };
            entries.insert(object.uid.clone(), entry);
        }
        revision
    }
}

/// Notes in status which objects have left and which are scheduled. `objects` must be all that the policy has.
pub fn account_for(status: &mut Status, cache: &RevisionCache, objects: &[&Selected]) {
    (status.departed, status.absent) =
        cache.missing(objects).into_iter().cloned().partition(|uid| cache.departed.contains(uid));
    let scheduled = |object: &&Selected| {
        let mut scheduled = ScheduledObject::default();
        (scheduled.replicas_path, scheduled.uid) = (cache.count_path(object)?.into(), object.uid.clone());
        Some(scheduled)
    };
    let mut all: Vec<_> = objects.iter().filter_map(scheduled).collect();
    all.extend(status.scheduled.iter().filter(|it| status.absent.contains(&it.uid)).cloned());
    status.scheduled = all;
}

/// A short hash of these UIDs at these generations, in any order. `None` if there is no object.
pub fn fingerprint<'a>(objects: impl IntoIterator<Item = (&'a str, i64)>) -> Option<String> {
    let sorted: BTreeSet<String> =
        objects.into_iter().map(|(uid, generation)| format!("{uid}/{generation},")).collect();
    (!sorted.is_empty()).then(|| Digest::of(String::from_iter(sorted).as_bytes()).short())
}
