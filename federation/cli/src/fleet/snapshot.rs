//! A snapshot of the host's objects, from which any of them can be planned as the controllers would.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use federation_crds::{core::KubeFedCluster, federated::FederatedStatus};
use federation_manager::reading::{
    Declaration, HostObject, Policy, Preference, StoredTombstone, by_age, namespace_state, read_member,
};
use federation_plan::{
    fleet::Cluster,
    inventory::InventoryState,
    kinds::Target,
    planner::{Plan, World, plan},
    replicas::Scaling,
    schedule::NamespaceState,
};
use federation_runtime::{Key, Meta, Resource, controller::watch::list};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;

use super::{
    installation::Installation,
    types::enabled::{EnabledType, ObjectId},
};
use crate::client::{RawObject, if_allowed};

pub type Objects = BTreeMap<Key, RawObject>;

/// The part of the host that has been read so far. `diff` edits one, to plan a host that does not exist yet.
#[derive(Clone, Default)]
pub struct Snapshot {
    pub clusters: Objects,
    /// The same members as in `clusters`, decoded for the planner.
    pub members: BTreeMap<Arc<str>, Cluster>,
    /// The host's Namespaces.
    pub namespaces: BTreeMap<String, RawObject>,
    /// The federated objects, by the name of their type.
    pub objects: BTreeMap<String, Objects>,
    pub preferences: Objects,
    pub policies: Objects,
    /// Whether the user may list RolloutPolicies, so that an object which none of `policies` selects is known to have
    /// none.
    pub knows_policies: bool,
    /// The tombstones, by the deleted object.
    tombstones: BTreeMap<ObjectId, Arc<StoredTombstone>>,
}

/// One federated object, with the inputs of its plan.
pub struct FederatedObject<'a> {
    pub type_: &'a EnabledType,
    pub raw: &'a RawObject,
    pub key: Key,
    pub status: FederatedStatus,
    object: HostObject,
    target: Target,
    namespace: NamespaceState,
    preference: Option<Preference>,
    is_unselected: bool,
    members: Vec<&'a Cluster>,
    system_namespace: &'a str,
}

fn by_key(all: Vec<RawObject>) -> Objects {
    all.into_iter().map(|raw| (raw.meta.key(), raw)).collect()
}

impl Snapshot {
    /// Reads the Namespaces, FederatedNamespaces, preferences and policies, for one namespace or for all.
    pub async fn read_context(&mut self, installation: &Installation, namespace: Option<&str>) -> Result<()> {
        let (host, of_namespaces) = (&installation.host, Resource::of::<Namespace>());
        let list = async |resource: Option<Resource>| match resource {
            Some(resource) => host.list_raw(&resource, namespace).await,
            None => Ok(Vec::new()),
        };
        let namespaces = async {
            match namespace {
                Some(name) => Ok(Vec::from_iter(host.get_raw(&of_namespaces, &Key::new(None, name)).await?)),
                None => host.list_raw(&of_namespaces, None).await,
            }
        };
        let namespace_type = installation.namespace_type();
        let (namespaces, declarations, preferences, policies) = tokio::try_join!(
            namespaces,
            list(namespace_type.map(|namespace_type| namespace_type.resource())),
            list(installation.schedules_replicas().then(Preference::resource)),
            async { if_allowed(list(Some(Policy::resource())).await) },
        )?;
        self.namespaces.extend(namespaces.into_iter().map(|found| (found.meta.name.clone(), found)));
        if let Some(namespace_type) = namespace_type {
            self.add(namespace_type, declarations);
        }
        self.preferences.extend(by_key(preferences));
        self.knows_policies = policies.is_some();
        self.policies.extend(by_key(policies.unwrap_or_default()));
        Ok(())
    }

    /// Adds the objects whose deletion is staged, if the user may read their tombstones. Each stands in where no object
    /// has its name.
    pub async fn read_tombstones(
        &mut self,
        installation: &Installation,
        is_wanted: impl Fn(&EnabledType, &Key) -> bool,
    ) -> Result<()> {
        let mut found = Vec::new();
        let keep = |json: &[u8]| found.extend(Meta::of(json).ok().and_then(|meta| StoredTombstone::decode(meta, json)));
        let listed = list(installation.host.api(), &StoredTombstone::query(&installation.namespace), keep).await;
        if_allowed(listed.map_err(|error| installation.host.error("list the tombstones", &error)))?;
        for stored in found {
            let key = stored.object.key();
            let type_ = installation.types.iter().find(|it| it.resource().qualified_name() == stored.data.resource);
            let Some(type_) = type_.filter(|type_| is_wanted(type_, &key)) else { continue };
            let is_gone =
                |raw: &RawObject| raw.meta.uid == stored.object.uid && !raw.decode(HostObject::decode).has_finalizer();
            if self.object(type_, &key).is_none_or(is_gone) {
                self.add(type_, Vec::from_iter(RawObject::of(&stored.object_json())));
            }
            self.tombstones.insert(type_.id(&key), stored);
        }
        Ok(())
    }

    /// Reads one object, with its Namespace and its FederatedNamespace.
    pub async fn read_object(&mut self, installation: &Installation, type_: &EnabledType, key: &Key) -> Result<()> {
        let host = &installation.host;
        self.add(type_, Vec::from_iter(host.get_raw(&type_.resource(), key).await?));
        let Some(name) = key.namespace() else { return Ok(()) };
        if self.object(type_, key).is_none() {
            self.read_tombstones(installation, |it, deleted| it.name == type_.name && deleted == key).await?;
        }
        if let Some(namespace_type) = installation.namespace_type().filter(|_| !type_.is_namespace()) {
            self.add(
                namespace_type,
                Vec::from_iter(host.get_raw(&namespace_type.resource(), &Key::new(Some(name), name)).await?),
            );
        }
        let found = host.get_raw(&Resource::of::<Namespace>(), &Key::new(None, name)).await?;
        self.namespaces.extend(found.map(|found| (name.into(), found)));
        Ok(())
    }

    pub async fn read_members(&mut self, installation: &Installation) -> Result<()> {
        let all = installation.host.list_raw(&Resource::of::<KubeFedCluster>(), Some(&installation.namespace)).await?;
        all.into_iter().filter(|cluster| !cluster.meta.is_deleting()).for_each(|cluster| self.put_member(cluster));
        Ok(())
    }

    /// Reads all objects of these types. Returns the names of the types that the user may not list.
    pub async fn read_objects(
        &mut self,
        installation: &Installation,
        types: &[Arc<EnabledType>],
        namespace: Option<&str>,
    ) -> Result<Vec<String>> {
        let list = async |type_: &Arc<EnabledType>| {
            if_allowed(
                installation
                    .host
                    .list_raw(&type_.resource(), namespace.filter(|_| type_.federated.is_namespaced()))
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

    pub fn add(&mut self, type_: &EnabledType, objects: Vec<RawObject>) {
        self.objects.entry(type_.name.clone()).or_default().extend(by_key(objects));
    }

    pub fn put_member(&mut self, cluster: RawObject) {
        self.members.insert(cluster.meta.name.as_str().into(), cluster.decode(read_member));
        self.clusters.insert(Key::new(None, &cluster.meta.name), cluster);
    }

    pub fn cluster(&self, name: &str) -> Option<KubeFedCluster> {
        serde_json::from_slice(&self.clusters.get(&Key::new(None, name))?.json).ok()
    }

    pub fn object(&self, type_: &EnabledType, key: &Key) -> Option<&RawObject> {
        self.objects.get(&type_.name)?.get(key)
    }

    /// What the object's Namespace and FederatedNamespace mean for its placement.
    pub fn namespace_state(&self, installation: &Installation, type_: &EnabledType, key: &Key) -> NamespaceState {
        let Some(name) = key.namespace() else { return NamespaceState::NONE };
        let declaration = installation
            .namespace_type()
            .and_then(|namespace_type| self.object(namespace_type, &Key::new(Some(name), name)));
        let declaration = declaration.map(|raw| raw.decode(Declaration::decode));
        namespace_state(
            installation.role_of(type_),
            declaration.as_ref(),
            self.namespaces.get(name).map_or(&Meta::default(), |found| &found.meta),
        )
    }

    /// Every object that has been read, in the order of the types.
    pub fn federated_objects<'a>(&'a self, installation: &'a Installation) -> Vec<FederatedObject<'a>> {
        let of_type = |type_: &'a Arc<EnabledType>| {
            let objects = self.objects.get(&type_.name).into_iter().flat_map(Objects::values);
            objects.map(move |raw| self.federated(installation, type_, raw))
        };
        installation.types.iter().flat_map(of_type).collect()
    }

    /// What the object's inventory says of the member.
    pub fn inventory_state(&self, plan: &Plan<'_>, member: &str) -> InventoryState {
        let cluster = self.clusters.get(&Key::new(None, member));
        plan.inventory
            .state_of(member, cluster.and_then(|it| it.meta.creation_timestamp.as_deref()).unwrap_or_default())
    }

    /// Gathers the inputs of one object's plan.
    pub fn federated<'a>(
        &'a self,
        installation: &'a Installation,
        type_: &'a EnabledType,
        raw: &'a RawObject,
    ) -> FederatedObject<'a> {
        let (key, mut object) = (raw.meta.key(), raw.decode(HostObject::decode));
        let mut status = object.status();
        match self.tombstones.get(&type_.id(&key)) {
            Some(stored) if stored.object.resource_version == raw.meta.resource_version && raw.meta.is_deleting() => {
                object = stored.host_object();
            }
            Some(stored)
                if stored.object.uid != raw.meta.uid && status.observed_generation.is_none_or(|it| it <= 0) =>
            {
                status = stored.inheritance().unwrap_or(status);
            }
            _ => {}
        }
        FederatedObject {
            type_,
            raw,
            status,
            is_unselected: self.knows_policies && self.policy_of(type_, &raw.meta).is_none(),
            object,
            target: type_.rules(),
            namespace: self.namespace_state(installation, type_, &key),
            preference: self
                .preferences
                .get(&key)
                .filter(|_| Scaling::may_apply_to(&type_.target))
                .map(|raw| raw.decode(Preference::decode)),
            members: self.members.values().collect(),
            system_namespace: &installation.namespace,
            key,
        }
    }

    /// The RolloutPolicy that selects the object.
    pub fn policy_of(&self, type_: &EnabledType, object: &Meta) -> Option<&RawObject> {
        let namespace = object.namespace.as_deref().filter(|_| type_.target.is_namespaced())?;
        let in_namespace = self.policies.iter().filter(|(key, _)| key.namespace() == Some(namespace));
        let policies = in_namespace.map(|(key, raw)| (key.clone(), Arc::new(raw.decode(Policy::decode)))).collect();
        self.policies.get(selecting_policy(&policies, namespace, &object.labels)?)
    }
}

/// The key of the RolloutPolicy that selects an object with these labels. Of several, the oldest wins.
pub fn selecting_policy<'a>(
    policies: &'a BTreeMap<Key, Arc<Policy>>,
    namespace: &'a str,
    labels: &BTreeMap<String, String>,
) -> Option<&'a Key> {
    by_age(policies, namespace).into_iter().find(|(_, policy)| policy.selects(labels)).map(|(key, _)| key)
}

impl FederatedObject<'_> {
    /// The planner's inputs without any rollout, so that every member gets the declared spec.
    pub fn world(&self) -> World<'_> {
        let schedule = self.preference.as_ref().map(|preference| &preference.claim);
        World {
            schedule,
            is_unselected: self.is_unselected,
            ..World::new(&self.members, self.system_namespace, &self.namespace)
        }
    }

    pub fn plan(&self) -> Plan<'_> {
        self.plan_in(self.world())
    }

    pub fn plan_in<'a>(&'a self, world: World<'a>) -> Plan<'a> {
        let source = self.object.source(&self.key, &self.type_.federated.kind, &self.target);
        plan(source, world, self.object.inventory(&self.status))
    }
}
