//! What the host declares, and the plan that the controllers would make of it.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use federation_crds::{
    core::KubeFedCluster,
    federated::{FederatedSpec, FederatedStatus},
    marks::SYNC_FINALIZER,
};
use federation_manager::reading::{Declaration, Policy, Preference, Standing, by_age, read_member, unsynced_namespace};
use federation_plan::{
    Member, Placed, Problem, Reason,
    guard::{Choice, Placer, Surroundings},
    ledger::{Stored, decode_status},
    limits::check_spread,
    place,
};
use federation_runtime::{Key, Meta, Resource, store::Parts};
use futures::future::try_join_all;

use super::{
    installation::{Installation, Type},
    reader::Raw,
};
use crate::cluster::if_allowed;

pub type Objects = BTreeMap<Key, Raw>;

#[derive(Clone, Default)]
pub struct Declared {
    pub clusters: Objects,
    /// What a plan needs of `clusters`.
    pub members: BTreeMap<Arc<str>, Member>,
    /// The host's Namespaces.
    pub homes: BTreeMap<String, Raw>,
    /// By the name of their type.
    pub objects: BTreeMap<String, Objects>,
    pub preferences: Objects,
    pub policies: Objects,
}

/// One federated object.
pub struct Subject<'a> {
    pub type_: &'a Type,
    pub raw: &'a Raw,
    pub status: FederatedStatus,
    pub standing: Standing,
    /// The error freezes every copy.
    pub plan: Result<Plan, Problem>,
}

pub struct Plan {
    /// With any preference's split in it.
    pub spec: FederatedSpec,
    pub placer: Placer,
    pub choice: Choice,
    pub placed: BTreeMap<Arc<str>, Placed>,
}

fn by_key(all: Vec<Raw>) -> Objects {
    all.into_iter().map(|raw| (raw.meta.key(), raw)).collect()
}

impl Declared {
    /// All but the objects themselves, for one namespace or for all.
    pub async fn read_surroundings(&mut self, installation: &Installation, namespace: Option<&str>) -> Result<()> {
        let (reader, of_homes) = (&installation.reader, Resource::new("", "v1", "namespaces"));
        let list = async |resource: Option<Resource>| match resource {
            Some(resource) => reader.list(&resource, namespace).await,
            None => Ok(Vec::new()),
        };
        let homes = async {
            match namespace {
                Some(name) => Ok(Vec::from_iter(reader.get(&of_homes, &Key::new(None, name)).await?)),
                None => reader.list(&of_homes, None).await,
            }
        };
        let gates = installation.namespace_type();
        let (homes, declarations, preferences, policies) = tokio::try_join!(
            homes,
            list(gates.map(|gates| gates.resource())),
            list(installation.honours_splits().then(Preference::resource)),
            async { if_allowed(list(Some(Policy::resource())).await) },
        )?;
        self.homes.extend(homes.into_iter().map(|home| (home.meta.name.clone(), home)));
        gates.into_iter().zip([declarations]).for_each(|(gates, all)| self.add(gates, all));
        self.preferences.extend(by_key(preferences));
        self.policies.extend(by_key(policies.unwrap_or_default()));
        Ok(())
    }

    pub async fn read_members(&mut self, installation: &Installation) -> Result<()> {
        let all = installation.reader.list(&Resource::of::<KubeFedCluster>(), Some(&installation.namespace)).await?;
        all.into_iter().filter(|cluster| !cluster.meta.is_deleting()).for_each(|cluster| self.put_member(cluster));
        Ok(())
    }

    /// Returns the names of the types that the user may not list.
    pub async fn read_objects(
        &mut self,
        installation: &Installation,
        types: &[Arc<Type>],
        namespace: Option<&str>,
    ) -> Result<Vec<String>> {
        let list = async |type_: &Arc<Type>| {
            if_allowed(
                installation
                    .reader
                    .list(&type_.resource(), namespace.filter(|_| type_.federated.is_namespaced()))
                    .await,
            )
        };
        let mut denied = Vec::new();
        for (type_, all) in types.iter().zip(try_join_all(types.iter().map(list)).await?) {
            match all {
                Some(all) => self.add(type_, all),
                None => denied.push(type_.federated.plural_name.clone()),
            }
        }
        Ok(denied)
    }

    pub fn add(&mut self, type_: &Type, objects: Vec<Raw>) {
        self.objects.entry(type_.name.clone()).or_default().extend(by_key(objects));
    }

    pub fn put_member(&mut self, cluster: Raw) {
        self.members.insert(cluster.meta.name.as_str().into(), cluster.decode(read_member));
        self.clusters.insert(Key::new(None, &cluster.meta.name), cluster);
    }

    pub fn cluster(&self, name: &str) -> Option<KubeFedCluster> {
        serde_json::from_slice(&self.clusters.get(&Key::new(None, name))?.json).ok()
    }

    pub fn object(&self, type_: &Type, key: &Key) -> Option<&Raw> {
        self.objects.get(&type_.name)?.get(key)
    }

    pub fn standing(&self, installation: &Installation, type_: &Type, key: &Key) -> Standing {
        let Some(name) = key.namespace() else { return Standing { around: Surroundings::NONE, orphaned: false } };
        let declared = installation.namespace_type().and_then(|gates| self.object(gates, &Key::new(Some(name), name)));
        let declared = declared.map(|raw| raw.decode(Declaration::decode));
        Standing::of(
            installation.role_of(type_),
            declared.as_ref(),
            self.homes.get(name).map_or(&Meta::default(), |home| &home.meta),
        )
    }

    pub fn subject<'a>(&self, installation: &Installation, type_: &'a Type, raw: &'a Raw) -> Subject<'a> {
        let (key, parts) = (raw.meta.key(), Parts::of(&raw.json));
        let (status, standing) =
            (decode_status(parts.status().unwrap_or_default()), self.standing(installation, type_, &key));
        let preference = self.preferences.get(&key).map(|raw| raw.decode(Preference::decode));
        let plan = || {
            if let Some(cause) =
                type_.is_namespace().then(|| unsynced_namespace(&key, &installation.namespace)).flatten()
            {
                return Err(Problem::lasting(Reason::InvalidName, cause));
            }
            let (spec, placer) = Preference::schedule(preference.as_ref(), &type_.federated.kind, parts.spec())?;
            let choice = Choice::of(&spec, placer, &status, raw.meta.generation)?;
            let placed: BTreeMap<_, _> = {
                let rule = place(choice.selection(), &standing.around.gate)?;
                self.members.iter().map(|(name, member)| (name.clone(), rule(member))).collect()
            };
            let holders = self.members.values().filter(|member| placed[&member.name] == Placed::Yes);
            check_spread(parts.spec().len(), &spec, choice.selection(), holders)?;
            Ok(Plan { spec, placer, choice, placed })
        };
        Subject { type_, raw, plan: plan(), status, standing }
    }

    /// The policy that releases the object.
    pub fn policy_of(&self, type_: &Type, object: &Meta) -> Option<&Raw> {
        let namespace = object.namespace.as_deref().filter(|_| type_.target.is_namespaced())?;
        let near = self.policies.iter().filter(|(key, _)| key.namespace() == Some(namespace));
        let policies = near.map(|(key, raw)| (key.clone(), Arc::new(raw.decode(Policy::decode)))).collect();
        let (key, _) = by_age(&policies, namespace).into_iter().find(|(_, policy)| policy.selects(&object.labels))?;
        self.policies.get(key)
    }
}

impl Subject<'_> {
    pub fn stored(&self) -> Stored<'_> {
        let meta = &self.raw.meta;
        let has_finalizer = meta.finalizers.iter().any(|finalizer| finalizer == SYNC_FINALIZER);
        Stored { status: &self.status, generation: meta.generation, deleting: meta.is_deleting(), has_finalizer }
    }
}
