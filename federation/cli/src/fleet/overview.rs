//! Reads members, objects and rollouts into rows, from their statuses on the host.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use federation_crds::{
    core::KubeFedCluster,
    marks::{MANAGED_LABEL, TOMBSTONE_LABEL},
    rollout::RolloutPolicy,
    scheduling::ReplicaSchedulingPreference,
};
use federation_manager::reading::{Policy, StoredTombstone};
use federation_runtime::{Key, Meta, Resource, controller::conditions::some_of};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    holds::{self, HoldGroup},
    installation::Installation,
    rows::{MemberRow, ObjectRow, PreferenceRow, RolloutRow},
    snapshot::selecting_policy,
    types::enabled::{EnabledType, ObjectId},
};
use crate::client::if_allowed;

/// One list on the host.
#[derive(Clone, PartialEq)]
pub enum HostList {
    Members,
    Policies,
    Preferences,
    Objects(Arc<EnabledType>),
    /// The system namespace's ConfigMaps, for the deleted objects of these types in one namespace or in all.
    Tombstones {
        types: Vec<Arc<EnabledType>>,
        namespace: Option<String>,
    },
}

/// A list that has been read, and the namespace that it is limited to.
#[derive(Clone)]
pub struct ScopedList {
    pub list: HostList,
    pub namespace: Option<String>,
}

/// How much of one list the user may read.
enum Access {
    /// The user may read all that was asked for, which is this namespace or, with `None`, every one.
    Whole(Option<String>),
    /// The user may read only the namespace of their context.
    ContextNamespace,
    Denied,
}

/// Which objects an overview covers.
#[derive(Clone)]
pub struct Selection {
    /// The only namespace, or `None` for all.
    pub namespace: Option<String>,
    pub only: Option<Arc<EnabledType>>,
    /// The namespace to fall back on if the user may not list across namespaces.
    pub context_namespace: String,
}

/// The fleet as the statuses on the host describe it. No member is contacted.
#[derive(Default)]
pub struct Overview {
    pub members: BTreeMap<Key, MemberRow>,
    /// The federated objects of all types.
    pub objects: BTreeMap<ObjectId, ObjectRow>,
    pub rollouts: BTreeMap<Key, RolloutRow>,
    pub preferences: BTreeMap<Key, PreferenceRow>,
    /// Whether some of the selected objects may be missing. A note says why.
    pub is_partial: bool,
    /// The objects whose deletion is staged, by the key of their tombstone.
    deletions: BTreeMap<Key, ObjectRow>,
    /// What is missing from the overview, and why.
    pub notes: Vec<String>,
    /// The lists that the overview is made of.
    pub lists: Vec<ScopedList>,
    /// The same policies as in `rollouts`, as the manager decodes them.
    policies: BTreeMap<Key, Arc<Policy>>,
}

impl HostList {
    pub fn resource(&self) -> Resource {
        match self {
            Self::Members => Resource::of::<KubeFedCluster>(),
            Self::Policies => Resource::of::<RolloutPolicy>(),
            Self::Preferences => Resource::of::<ReplicaSchedulingPreference>(),
            Self::Objects(type_) => type_.resource(),
            Self::Tombstones { .. } => StoredTombstone::resource(),
        }
    }
}

impl Overview {
    /// Lists the host once. What the user may not list is left out, with a note.
    pub async fn read(installation: &Installation, selection: &Selection) -> Result<Self> {
        let namespace = selection.namespace.as_deref().or(installation.confined_to());
        let overview = Self::read_within(installation, selection, namespace).await?;
        anyhow::ensure!(
            overview.lists.iter().any(|read| matches!(read.list, HostList::Objects(_)))
                || installation.types.is_empty(),
            "you may not list these federated objects in {}; choose another namespace, or get the right granted",
            namespace.unwrap_or(&selection.context_namespace)
        );
        Ok(overview)
    }

    async fn read_within(installation: &Installation, selection: &Selection, namespace: Option<&str>) -> Result<Self> {
        let chosen = |each: &&Arc<EnabledType>| match &selection.only {
            Some(only) => *only == **each,
            None => each.federated.is_namespaced() || namespace.is_none(),
        };
        let objects = installation.types.iter().filter(chosen);
        let objects =
            objects.map(|each| (HostList::Objects(each.clone()), namespace.filter(|_| each.federated.is_namespaced())));
        let types = installation.types.iter().filter(chosen).cloned().collect();
        let tombstones = HostList::Tombstones { types, namespace: namespace.map(Into::into) };
        let system = Some(&*installation.namespace);
        let fixed = [(HostList::Members, system), (HostList::Policies, namespace), (tombstones, system)];
        let overview = Mutex::new(Self { notes: installation.notes.clone(), ..Self::default() });
        let try_list = async |list: &HostList, within: Option<&str>| {
            let resource = list.resource();
            let listed =
                installation.host.for_each_raw(&resource, within, |json| drop(overview.lock().put(list, json)));
            anyhow::Ok(if_allowed(listed.await)?.is_some())
        };
        let read = async |(list, within): (HostList, Option<&str>)| {
            let is_namespaced = !matches!(&list, HostList::Objects(type_) if !type_.federated.is_namespaced());
            let access = if try_list(&list, within).await? {
                Access::Whole(within.map(String::from))
            } else if within.is_none() && is_namespaced && try_list(&list, Some(&selection.context_namespace)).await? {
                Access::ContextNamespace
            } else {
                Access::Denied
            };
            anyhow::Ok((list, access))
        };
        let preferences = installation.schedules_replicas().then_some((HostList::Preferences, namespace));
        let outcomes = try_join_all(fixed.into_iter().chain(objects).chain(preferences).map(read)).await?;
        let mut overview = overview.into_inner();
        overview.is_partial = selection.only.is_none() && !installation.unsynced.is_empty();
        let (mut denied, mut narrowed) = (Vec::new(), Vec::new());
        for (list, access) in outcomes {
            overview.is_partial |= matches!(list, HostList::Objects(_)) && !matches!(access, Access::Whole(_));
            match access {
                Access::Whole(within) => overview.lists.push(ScopedList { list, namespace: within }),
                Access::ContextNamespace => {
                    narrowed.push(list.resource().plural);
                    overview.lists.push(ScopedList { list, namespace: Some(selection.context_namespace.clone()) });
                }
                // Only an administrator can answer a tombstone's holds, and a tenant sees them in the policy's status.
                Access::Denied if matches!(list, HostList::Tombstones { .. }) => {}
                Access::Denied => denied.push(list.resource().plural),
            }
        }
        if !denied.is_empty() {
            overview.notes.push(format!("left out, since you may not list them: {}", some_of(&denied)));
        }
        if !narrowed.is_empty() {
            let (context_namespace, types) = (&selection.context_namespace, some_of(&narrowed));
            overview
                .notes
                .push(format!("you may not list across namespaces, so this is {context_namespace} alone for {types}"));
        }
        Ok(overview)
    }

    /// Adds or replaces the row of an object in `list`. Returns its key, unless it cannot be decoded.
    pub fn put(&mut self, list: &HostList, json: &[u8]) -> Option<Key> {
        #[derive(Deserialize)]
        struct WithStatus<'a> {
            metadata: Meta,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let WithStatus { metadata, status } = serde_json::from_slice(json).ok()?;
        let key = metadata.key();
        match list {
            HostList::Members => drop(self.members.insert(key.clone(), MemberRow::of(metadata, json))),
            HostList::Policies => {
                let RolloutPolicy { spec, status, .. } = serde_json::from_slice(json).ok()?;
                let (stages, status) =
                    (spec.stages.into_iter().map(|stage| stage.name).collect(), status.unwrap_or_default());
                self.policies.insert(key.clone(), Policy::decode(metadata.clone(), json).into());
                self.rollouts.insert(
                    key.clone(),
                    RolloutRow {
                        namespace: metadata.namespace,
                        name: metadata.name,
                        stages,
                        generation: metadata.generation,
                        status,
                    },
                );
            }
            HostList::Preferences => drop(self.preferences.insert(key.clone(), PreferenceRow::of(metadata, json))),
            HostList::Objects(type_) => {
                let row = ObjectRow::of(type_, metadata, status.map_or("", RawValue::get));
                self.objects.insert(type_.id(&key), row);
            }
            HostList::Tombstones { types, namespace } => {
                let is_tombstone =
                    metadata.labels.contains_key(TOMBSTONE_LABEL) && !metadata.labels.contains_key(MANAGED_LABEL);
                let stored = StoredTombstone::decode(metadata, json).filter(|_| is_tombstone)?;
                let type_ = types.iter().find(|it| it.resource().qualified_name() == stored.data.resource)?;
                if namespace.is_none() || *namespace == stored.object.namespace {
                    let row = ObjectRow::of(type_, stored.object.clone(), &stored.data.status);
                    self.deletions.insert(key.clone(), row);
                }
            }
        }
        Some(key)
    }

    pub fn remove(&mut self, list: &HostList, key: Key) {
        match list {
            HostList::Members => drop(self.members.remove(&key)),
            HostList::Policies => {
                self.rollouts.remove(&key);
                self.policies.remove(&key);
            }
            HostList::Preferences => drop(self.preferences.remove(&key)),
            HostList::Tombstones { .. } => drop(self.deletions.remove(&key)),
            HostList::Objects(type_) => drop(self.objects.remove(&type_.id(&key))),
        }
    }

    pub fn keys(&self, list: &HostList) -> Vec<Key> {
        match list {
            HostList::Members => self.members.keys().cloned().collect(),
            HostList::Policies => self.rollouts.keys().cloned().collect(),
            HostList::Preferences => self.preferences.keys().cloned().collect(),
            HostList::Tombstones { .. } => self.deletions.keys().cloned().collect(),
            HostList::Objects(type_) => {
                self.objects.keys().filter(|id| id.type_name == type_.name).map(|id| id.key.clone()).collect()
            }
        }
    }

    /// The objects on the host, and the deleted ones with a copy that is held.
    pub fn rows(&self) -> impl Iterator<Item = &ObjectRow> {
        let is_on_host =
            |row: &ObjectRow| self.objects.contains_key(&ObjectId { key: row.key(), type_name: row.type_name.clone() });
        self.objects.values().chain(self.deletions.values().filter(move |row| !row.held.is_empty() && !is_on_host(row)))
    }

    /// Whether the host has the object, or has it on record as a deletion that is staged.
    pub fn declares(&self, type_name: &str, key: &Key) -> bool {
        self.objects.contains_key(&ObjectId { key: key.clone(), type_name: type_name.into() })
            || self.deletions.values().any(|row| row.type_name == type_name && row.key() == *key)
    }

    /// The key of the RolloutPolicy that selects the object, if the user may list it.
    pub fn policy_of<'a>(&'a self, row: &'a ObjectRow) -> Option<&'a Key> {
        selecting_policy(&self.policies, row.namespace.as_deref()?, row.labels.as_ref()?)
    }

    pub fn problems_first(&self, is_wanted: impl Fn(&ObjectRow) -> bool) -> Vec<&ObjectRow> {
        let mut rows: Vec<_> = self.rows().filter(|row| is_wanted(row)).collect();
        rows.sort_by_key(|row| (row.status.level, !row.status.is_not_judged()));
        rows
    }

    /// Every member that is registered, or that one of these objects names.
    pub fn columns<'a>(&'a self, rows: &[&'a ObjectRow]) -> Vec<&'a str> {
        let named = rows.iter().flat_map(|row| &row.clusters).map(|copy| &*copy.name);
        let all: BTreeSet<_> = self.members.values().map(|member| &*member.name).chain(named).collect();
        all.into_iter().collect()
    }

    pub fn holds(&self) -> Vec<HoldGroup> {
        let held = self.objects.values().chain(self.deletions.values()).flat_map(|row| &row.held);
        holds::group_holds(held.cloned().collect())
    }
}
