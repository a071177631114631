//! Everything that the controller knows, under one lock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_plan::guard::Approvals;
use federation_runtime::{
    Key,
    hash::{HashMap, HashSet},
};

use super::{member_changes::MemberChanges, tracked::Tracked};
use crate::shared::{
    federated::HostObject,
    members::MemberHandles,
    namespaces::{FederatedNamespace, key_for},
    preferences::Preference,
    rollouts::{Policies, StoredTombstone},
};

#[derive(Default)]
pub struct State {
    pub objects: HashMap<Key, Box<Tracked>>,
    pub handles: MemberHandles,
    pub member_changes: MemberChanges,
    pub namespaces: BTreeMap<Key, Arc<FederatedNamespace>>,
    /// The preferences that concern this type.
    pub preferences: BTreeMap<Key, Arc<Preference>>,
    pub policies: Policies,
    /// By namespace, the objects with an edit that waits until the policies are known to be as new as the edit.
    pub unconfirmed: HashMap<Key, Unconfirmed>,
    /// The tombstones of this type, by the key of the deleted object.
    pub tombstones: BTreeMap<Key, Arc<StoredTombstone>>,
    pub approvals: Arc<Approvals>,
    /// Names of copies that have no federated object, and are yet to be looked into.
    pub strays: HashSet<Key>,
    /// Names of copies for which the host has confirmed that there is no federated object.
    pub kept_strays: HashSet<Key>,
    /// Objects whose deletion waits for a member.
    pub blocked: HashSet<Key>,
    pub inputs: InputStatus,
}

#[derive(Clone, Copy)]
pub enum Input {
    Objects,
    Fleet,
    Namespaces,
    Preferences,
    Policies,
    Tombstones,
}

/// For each input, whether it has been listed once, and why it cannot be followed now.
#[derive(Default)]
pub struct InputStatus {
    listed: [bool; 6],
    troubles: [Option<String>; 6],
    /// Names of copies whose objects the first list has yet to show or to rule out.
    pub awaiting_list: HashSet<Key>,
}

/// The edits in one namespace, or the deletions in all, that wait for a list of policies.
#[derive(Default)]
pub struct Unconfirmed {
    pub edits: HashMap<Key, Edit>,
    pub failures: u32,
    /// The next list is queued for a certain time, which a further edit does not bring forward.
    pub is_scheduled: bool,
    /// The pause that the last list has set before the next.
    pub pause: Duration,
}

pub struct Edit {
    pub uid: Box<str>,
    pub generation: i64,
}

impl State {
    /// The tombstone through which the object is tracked, if the host has let the object go.
    pub fn tracked_tombstone(&self, key: &Key) -> Option<Arc<StoredTombstone>> {
        self.objects.get(key)?.object.declared.tombstone?;
        self.tombstones.get(key).cloned()
    }

    /// Tracks a deleted object through its tombstone, once the host has let the object go.
    pub fn track_tombstone(&mut self, key: &Key) {
        let Some(tombstone) = self.tombstones.get(key) else { return };
        let is_gone = match self.objects.get(key).map(|tracked| &tracked.object) {
            None => self.inputs.is_complete(),
            // Another finalizer may keep it on the host for any length of time.
            Some(object) => *object.declared.uid == tombstone.object.uid && !object.has_finalizer(),
        };
        if is_gone {
            self.objects.insert(key.clone(), Tracked::new(tombstone.host_object()).into());
        }
    }
}

impl InputStatus {
    pub fn has_listed(&self, input: Input) -> bool {
        self.listed[input as usize]
    }

    /// Returns whether this was the input's first list.
    pub fn set_listed(&mut self, input: Input) -> bool {
        !std::mem::replace(&mut self.listed[input as usize], true)
    }

    /// Records why an input cannot be followed, or that it can. Returns the first trouble of any input.
    pub fn set_trouble(&mut self, input: Input, trouble: Option<String>) -> Option<String> {
        self.troubles[input as usize] = trouble;
        self.troubles.iter().flatten().next().cloned()
    }

    pub fn is_complete(&self) -> bool {
        self.listed == [true; 6]
    }

    /// Whether every input but the objects has been listed. Before that, a plan would mistake "not yet listed" for "not
    /// there". A plan needs no object but its own.
    pub fn allow_plans(&self) -> bool {
        self.listed.iter().enumerate().all(|(input, listed)| *listed || input == Input::Objects as usize)
    }
}

/// The tombstone of an earlier object with this one's name, from which it has yet to inherit.
pub fn predecessor<'a>(
    tombstones: &'a BTreeMap<Key, Arc<StoredTombstone>>,
    key: &Key,
    object: &HostObject,
) -> Option<&'a Arc<StoredTombstone>> {
    tombstones.get(key).filter(|it| it.object.uid != *object.declared.uid)
}

/// The FederatedNamespace of the namespace that an object is in.
pub fn namespace_of<'a>(
    all: &'a BTreeMap<Key, Arc<FederatedNamespace>>,
    object: &Key,
) -> Option<&'a FederatedNamespace> {
    all.get(&key_for(object.namespace()?)).map(Arc::as_ref)
}
