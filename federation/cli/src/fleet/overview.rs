//! Members, objects and rollouts, as their statuses on the host have them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use federation_crds::{
    core::{ClusterCondition, KubeFedCluster},
    federated::ClusterStatus,
    marks::{MANAGED_LABEL, PAUSED_ANNOTATION, TOMBSTONE_LABEL, is_set},
    rollout::{RolloutPolicy, RolloutPolicyStatus},
    scheduling::ReplicaSchedulingPreference,
};
use federation_manager::reading::StoredTombstone;
use federation_plan::{
    guard::Approvals,
    inventory::decode_status,
    status::{DisplayStatus, Level},
};
use federation_runtime::{Key, Meta, Resource, controller::conditions::some_of};
use futures::future::try_join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{
    holds::{self, HeldCopy, Listing},
    installation::Installation,
    types::enabled::Type,
};
use crate::client::if_allowed;

/// One list on the host.
#[derive(Clone, PartialEq)]
pub enum Source {
    Members,
    Policies,
    Preferences,
    Objects(Arc<Type>),
    /// The system namespace's ConfigMaps, for the deleted objects of these types in one namespace or in all.
    Tombstones {
        types: Vec<Arc<Type>>,
        namespace: Option<String>,
    },
}

/// How much of one list the user may read.
enum Access {
    /// All that was asked for, which is this namespace or every one.
    Whole(Option<String>),
    /// Only the namespace of the user's context.
    HomeOnly,
    Denied,
}

/// What to look at.
#[derive(Clone)]
pub struct Scope {
    /// `None` for all.
    pub namespace: Option<String>,
    pub only: Option<Arc<Type>>,
    /// Where to look if the user may not list across namespaces.
    pub home: String,
}

#[derive(Default)]
pub struct Overview {
    pub members: BTreeMap<Key, MemberRow>,
    /// By the name of the type, too.
    pub objects: BTreeMap<(Key, String), ObjectRow>,
    pub rollouts: BTreeMap<Key, RolloutRow>,
    pub preferences: BTreeMap<Key, PreferenceRow>,
    /// Some federated objects in the scope may be missing from it. A note says why.
    pub is_partial: bool,
    /// The objects whose deletion is staged, by the key of their tombstone.
    deletions: BTreeMap<Key, ObjectRow>,
    /// What is missing from it, and why.
    pub notes: Vec<String>,
    /// The lists that it is made of, each with its namespace.
    pub sources: Vec<(Source, Option<String>)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberRow {
    pub name: String,
    pub ready: bool,
    #[serde(flatten)]
    pub standing: DisplayStatus,
    pub mode: &'static str,
    pub kubernetes_version: Option<String>,
    pub agent_version: Option<String>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectRow {
    #[serde(rename = "type")]
    pub type_name: String,
    /// That of its copies.
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub standing: DisplayStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<String>,
    pub clusters: Vec<CopyRow>,
    #[serde(skip)]
    held: Vec<HeldCopy>,
}

#[derive(Serialize)]
pub struct CopyRow {
    pub name: String,
    #[serde(flatten)]
    pub standing: DisplayStatus,
}

#[derive(Serialize)]
pub struct RolloutRow {
    pub namespace: Option<String>,
    pub name: String,
    /// The declared ones, in order.
    pub stages: Vec<String>,
    pub generation: i64,
    pub status: RolloutPolicyStatus,
}

#[derive(Serialize)]
pub struct PreferenceRow {
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub standing: DisplayStatus,
}

impl Source {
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
    /// What the user may not list is left out, with a note.
    pub async fn read(installation: &Installation, scope: &Scope) -> Result<Self> {
        let namespace = scope.namespace.as_deref().or(installation.confined_to());
        let overview = Self::read_within(installation, scope, namespace).await?;
        anyhow::ensure!(
            overview.sources.iter().any(|(source, _)| matches!(source, Source::Objects(_)))
                || installation.types.is_empty(),
            "you may not list these federated objects in {}; choose another namespace, or get the right granted",
            namespace.unwrap_or(&scope.home)
        );
        Ok(overview)
    }

    async fn read_within(installation: &Installation, scope: &Scope, namespace: Option<&str>) -> Result<Self> {
        let chosen = |each: &&Arc<Type>| match &scope.only {
            Some(only) => *only == **each,
            None => each.federated.is_namespaced() || namespace.is_none(),
        };
        let objects = installation.types.iter().filter(chosen);
        let objects =
            objects.map(|each| (Source::Objects(each.clone()), namespace.filter(|_| each.federated.is_namespaced())));
        let types = installation.types.iter().filter(chosen).cloned().collect();
        let tombstones = Source::Tombstones { types, namespace: namespace.map(Into::into) };
        let system = Some(&*installation.namespace);
        let fixed = [(Source::Members, system), (Source::Policies, namespace), (tombstones, system)];
        let overview = Mutex::new(Self { notes: installation.notes.clone(), ..Self::default() });
        let list = async |source: &Source, within: Option<&str>| {
            let resource = source.resource();
            let listed =
                installation.host.for_each_raw(&resource, within, |json| drop(overview.lock().put(source, json)));
            anyhow::Ok(if_allowed(listed.await)?.is_some())
        };
        let read = async |(source, within): (Source, Option<&str>)| {
            let is_namespaced = !matches!(&source, Source::Objects(type_) if !type_.federated.is_namespaced());
            let access = if list(&source, within).await? {
                Access::Whole(within.map(String::from))
            } else if within.is_none() && is_namespaced && list(&source, Some(&scope.home)).await? {
                Access::HomeOnly
            } else {
                Access::Denied
            };
            anyhow::Ok((source, access))
        };
        let preferences = installation.honours_splits().then_some((Source::Preferences, namespace));
        let outcomes = try_join_all(fixed.into_iter().chain(objects).chain(preferences).map(read)).await?;
        let mut overview = overview.into_inner();
        overview.is_partial = scope.only.is_none() && !installation.unsynced.is_empty();
        let (mut denied, mut narrowed) = (Vec::new(), Vec::new());
        for (source, access) in outcomes {
            overview.is_partial |= matches!(source, Source::Objects(_)) && !matches!(access, Access::Whole(_));
            match access {
                Access::Whole(within) => overview.sources.push((source, within)),
                Access::HomeOnly => {
                    narrowed.push(source.resource().plural);
                    overview.sources.push((source, Some(scope.home.clone())));
                }
                // Only an administrator can answer a tombstone's holds, and a tenant sees them in the policy's status.
                Access::Denied if matches!(source, Source::Tombstones { .. }) => {}
                Access::Denied => denied.push(source.resource().plural),
            }
        }
        if !denied.is_empty() {
            overview.notes.push(format!("left out, since you may not list them: {}", some_of(&denied)));
        }
        if !narrowed.is_empty() {
            let (home, types) = (&scope.home, some_of(&narrowed));
            overview.notes.push(format!("you may not list across namespaces, so this is {home} alone for {types}"));
        }
        Ok(overview)
    }

    /// Returns the key, unless the object cannot be decoded.
    pub fn put(&mut self, source: &Source, json: &[u8]) -> Option<Key> {
        #[derive(Deserialize)]
        struct Stored<'a> {
            metadata: Meta,
            #[serde(borrow)]
            status: Option<&'a RawValue>,
        }
        let Stored { metadata, status } = serde_json::from_slice(json).ok()?;
        let key = metadata.key();
        match source {
            Source::Members => drop(self.members.insert(key.clone(), MemberRow::of(metadata, json))),
            Source::Policies => {
                let RolloutPolicy { spec, status, .. } = serde_json::from_slice(json).ok()?;
                let (stages, status) =
                    (spec.stages.into_iter().map(|stage| stage.name).collect(), status.unwrap_or_default());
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
            Source::Preferences => drop(self.preferences.insert(key.clone(), PreferenceRow::of(metadata, json))),
            Source::Objects(type_) => {
                let row = ObjectRow::of(type_, metadata, status.map_or("", RawValue::get));
                self.objects.insert((key.clone(), type_.name.clone()), row);
            }
            Source::Tombstones { types, namespace } => {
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

    pub fn remove(&mut self, source: &Source, key: Key) {
        match source {
            Source::Members => drop(self.members.remove(&key)),
            Source::Policies => drop(self.rollouts.remove(&key)),
            Source::Preferences => drop(self.preferences.remove(&key)),
            Source::Tombstones { .. } => drop(self.deletions.remove(&key)),
            Source::Objects(type_) => drop(self.objects.remove(&(key, type_.name.clone()))),
        }
    }

    pub fn keys(&self, source: &Source) -> Vec<Key> {
        match source {
            Source::Members => self.members.keys().cloned().collect(),
            Source::Policies => self.rollouts.keys().cloned().collect(),
            Source::Preferences => self.preferences.keys().cloned().collect(),
            Source::Tombstones { .. } => self.deletions.keys().cloned().collect(),
            Source::Objects(type_) => {
                self.objects.keys().filter(|(_, of)| *of == type_.name).map(|(key, _)| key.clone()).collect()
            }
        }
    }

    /// The objects on the host, and the deleted ones with a copy that is held.
    pub fn rows(&self) -> impl Iterator<Item = &ObjectRow> {
        let is_on_host = |row: &ObjectRow| self.objects.contains_key(&(row.key(), row.type_name.clone()));
        self.objects.values().chain(self.deletions.values().filter(move |row| !row.held.is_empty() && !is_on_host(row)))
    }

    /// Whether the host has the object, or has it on record as a deletion that is staged.
    pub fn declares(&self, type_name: &str, key: &Key) -> bool {
        self.objects.contains_key(&(key.clone(), type_name.into()))
            || self.deletions.values().any(|row| row.type_name == type_name && row.key() == *key)
    }

    pub fn problems_first(&self, is_wanted: impl Fn(&ObjectRow) -> bool) -> Vec<&ObjectRow> {
        let mut rows: Vec<_> = self.rows().filter(|row| is_wanted(row)).collect();
        rows.sort_by_key(|row| (row.standing.level, !row.standing.is_not_judged()));
        rows
    }

    /// Every member that is registered, or that one of these objects names.
    pub fn columns<'a>(&'a self, rows: &[&'a ObjectRow]) -> Vec<&'a str> {
        let named = rows.iter().flat_map(|row| &row.clusters).map(|copy| &*copy.name);
        let all: BTreeSet<_> = self.members.values().map(|member| &*member.name).chain(named).collect();
        all.into_iter().collect()
    }

    pub fn holds(&self) -> Vec<Listing> {
        let held = self.objects.values().chain(self.deletions.values()).flat_map(|row| &row.held);
        holds::group(held.cloned().collect())
    }
}

impl MemberRow {
    fn of(meta: Meta, json: &[u8]) -> Self {
        let cluster = serde_json::from_slice::<KubeFedCluster>(json).ok();
        let (status, ready) = (
            cluster.as_ref().and_then(|it| it.status.as_ref()),
            cluster.as_ref().is_some_and(KubeFedCluster::is_ready),
        );
        let condition = |name| cluster.as_ref()?.condition(name);
        let is_true = |condition: &&ClusterCondition| condition.status == "True";
        let from = |level, it: &ClusterCondition| {
            DisplayStatus::new(level, it.reason.as_deref().unwrap_or(&it.type_), it.message.as_deref())
        };
        let standing = match (ready, condition(ClusterCondition::CREDENTIALS_EXPIRING).filter(is_true)) {
            (false, _) => match condition(ClusterCondition::READY).or(status.and_then(|it| it.conditions.first())) {
                Some(cause) => from(Level::Problem, cause),
                None => DisplayStatus::new(Level::Waiting, "NotObserved", Some("no manager has reported on it yet")),
            },
            (_, Some(expiring)) => from(Level::Problem, expiring),
            _ if status.and_then(|it| it.observed_generation).is_some_and(|seen| seen != meta.generation) => {
                DisplayStatus::new(
                    Level::Waiting,
                    "NotObserved",
                    Some("no manager has reported on this generation yet"),
                )
            }
            _ if is_set(meta.annotation(PAUSED_ANNOTATION)) => {
                DisplayStatus::new(Level::Waiting, "Paused", Some("nothing is written to it"))
            }
            _ => DisplayStatus::new(Level::Ok, "Ready", None),
        };
        Self {
            ready,
            standing,
            mode: if cluster.as_ref().is_some_and(|it| it.spec.is_pull()) { "Pull" } else { "Push" },
            kubernetes_version: status.and_then(|it| it.kubernetes_version.clone()),
            agent_version: status.and_then(|it| it.agent.as_ref()?.version.clone()),
            labels: meta.labels,
            name: meta.name,
        }
    }
}

impl PreferenceRow {
    fn of(meta: Meta, json: &[u8]) -> Self {
        let status = serde_json::from_slice::<ReplicaSchedulingPreference>(json).ok().and_then(|it| it.status);
        let conditions =
            status.filter(|it| it.observed_generation == Some(meta.generation)).unwrap_or_default().conditions;
        let levels = [("Stalled", Level::Problem), ("Reconciling", Level::Waiting), ("Ready", Level::Ok)];
        let standing = levels.into_iter().find_map(|(type_, level)| {
            let found = conditions.iter().find(|it| it.type_ == type_ && it.status == "True")?;
            Some(DisplayStatus::new(level, &found.reason, Some(&found.message)))
        });
        let unseen = || {
            DisplayStatus::new(Level::Waiting, "NotObserved", Some("no manager has reported on this generation yet"))
        };
        Self { standing: standing.unwrap_or_else(unseen), namespace: meta.namespace, name: meta.name }
    }

    pub fn title(&self) -> String {
        format!("ReplicaSchedulingPreference {}", Key::new(self.namespace.as_deref(), &self.name))
    }
}

impl ObjectRow {
    fn of(type_: &Type, meta: Meta, status: &str) -> Self {
        let status = decode_status(status);
        let copy = |entry: &ClusterStatus| CopyRow {
            name: entry.name.clone(),
            standing: DisplayStatus::of_copy_at(entry, &status, meta.generation),
        };
        Self {
            type_name: type_.name.clone(),
            kind: type_.target.kind.clone(),
            standing: DisplayStatus::of_object(&status, meta.generation),
            clusters: status.clusters.iter().map(copy).collect(),
            held: holds::held_copies(
                &type_.target,
                &type_.federated,
                &meta.key(),
                (&meta.uid, meta.generation),
                &status,
                &Approvals::default(),
            ),
            deletion_timestamp: meta.deletion_timestamp,
            namespace: meta.namespace,
            name: meta.name,
        }
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    pub fn title(&self) -> String {
        format!(
            "{} {}",
            self.kind,
            Key::new(self.namespace.as_deref().filter(|_| self.type_name != "namespaces"), &self.name)
        )
    }
}
