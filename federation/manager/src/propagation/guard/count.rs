//! Lists the host afresh, and counts over all types. A type whose controller has not started yet counts too.

use std::collections::HashMap;

use federation_crds::core::{Feature, KubeFedCluster};
use federation_plan::{
    index::Index,
    kinds::Target,
    planner::{World, plan},
    schedule::NamespaceState,
};
use federation_runtime::{
    ApiError, Key, Meta, Resource,
    controller::watch::{Query, list},
};

use super::{Guard, ListError, ListedMembers};
use crate::{
    host::{ignore_missing, namespaces, resource_of},
    shared::{
        federated::HostObject,
        fleet::read_member,
        namespaces::{Declaration, NamespaceRole, key_for, namespace_state},
        preferences::Preference,
        rollouts::StoredTombstone,
        type_configs::{Enablement, enablement, namespace_resource},
    },
};

fn failed(resource: &Resource, cause: ApiError) -> ListError {
    ListError::Failed { resource: resource.qualified_name(), cause: cause.into() }
}

impl Guard {
    /// Lists the members. One whose KubeFedCluster is being deleted has left.
    pub(super) async fn list_members(&self) -> Result<ListedMembers, ListError> {
        let mut members = Vec::new();
        let keep = |meta: Meta, json: &[u8]| {
            let version = meta.resource_version;
            members.extend((!meta.is_deleting()).then(|| (read_member(meta, json), version)));
        };
        self.each(Query::all(Resource::of::<KubeFedCluster>(), Some(&self.host.system_namespace)), keep).await?;
        members.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
        Ok(ListedMembers(members))
    }

    /// Plans every object in `scope`, and enters its copies into an index.
    pub(super) async fn count(&self, scope: Option<&str>) -> Result<Index, ListError> {
        let configs = self.configs.borrow().known().map_err(|_| ListError::TypesUnknown)?;

        let members = self.list_members().await?;
        let members = &members.all();
        let mut declarations = HashMap::new();
        if let Some(resource) = namespace_resource(&configs, self.host.config.scope) {
            let keep = |meta: Meta, json: &[u8]| drop(declarations.insert(meta.key(), Declaration::decode(meta, json)));
            self.each(Query::all(resource, scope), keep).await?;
        }
        let host_namespaces = self.host_namespaces(scope).await?;
        let mut preferences = HashMap::new();
        if self.host.config.is_enabled(Feature::SchedulerPreferences) {
            let keep = |meta: Meta, json: &[u8]| drop(preferences.insert(meta.key(), Preference::decode(meta, json)));
            self.each(Query::all(Preference::resource(), scope), keep).await?;
        }

        // The copies of a deleted object are in their namespaces until their members' turns.
        let mut tombstones = Vec::new();
        let keep = |meta: Meta, json: &[u8]| tombstones.extend(StoredTombstone::decode(meta, json));
        self.each(StoredTombstone::query(&self.host.system_namespace), keep).await?;
        tombstones.retain(|it| scope.is_none_or(|scope| it.object.namespace.as_deref() == Some(scope)));

        let mut index = Index::default();
        let running =
            configs.values().filter(|config| enablement(config, &configs, self.host.config.scope) == Enablement::Run);
        let specs = running.filter_map(|config| config.spec.as_ref().ok());
        let specs: Vec<_> = specs.filter(|spec| scope.is_none() || spec.federated_type.is_namespaced()).collect();
        for spec in specs {
            let target = Target::new(&spec.target_type.group, &spec.target_type.version, &spec.target_type.kind);
            let role = NamespaceRole::of(&spec.target_type, self.host.config.scope);
            let mut count = |key: Key, object: HostObject| {
                let host_namespace = key.namespace().and_then(|name| host_namespaces.get(name));
                let namespace = host_namespace.map_or(NamespaceState::NONE, |host_namespace| {
                    namespace_state(role, declarations.get(&key_for(&host_namespace.name)), host_namespace)
                });
                let schedule = preferences.get(&key).map(|preference| &preference.claim);
                let world = World { schedule, ..World::new(members, &self.host.system_namespace, &namespace) };
                let source = object.source(&key, &spec.federated_type.kind, &target);
                plan(source, world, object.inventory(&object.status())).count_into(&mut index);
            };
            let resource = resource_of(&spec.federated_type);
            for deleted in tombstones.iter().filter(|it| it.data.resource == resource.qualified_name()) {
                count(deleted.object.key(), deleted.host_object());
            }
            let count_listed = |meta: Meta, json: &[u8]| count(meta.key(), HostObject::decode(meta, json));
            self.each(Query::all(resource, scope), count_listed).await?;
        }
        Ok(index)
    }

    /// The host's Namespaces in `scope`. A confined installation may read its own, but may list none.
    async fn host_namespaces(&self, scope: Option<&str>) -> Result<HashMap<String, Meta>, ListError> {
        let mut all = HashMap::new();
        let mut keep = |meta: Meta| drop(all.insert(meta.name.clone(), meta));
        match scope {
            Some(name) => {
                let found = self.host.find_meta(&namespaces(), &Key::new(None, name)).await;
                if let Some(namespace) = found.map_err(|error| failed(&namespaces(), error))? {
                    keep(namespace);
                }
            }
            None => {
                self.each(Query { metadata_only: true, ..Query::all(namespaces(), None) }, |meta, _| keep(meta)).await?
            }
        }
        Ok(all)
    }

    /// Calls `handle` for each object of a list. A type that is not served has no objects.
    async fn each(&self, query: Query, mut handle: impl FnMut(Meta, &[u8])) -> Result<(), ListError> {
        let listed = list(&self.host.api, &query, |json| {
            if let Ok(meta) = Meta::of(json) {
                handle(meta, json);
            }
        });
        ignore_missing(listed.await).map_err(|error| failed(&query.resource, error))
    }
}
