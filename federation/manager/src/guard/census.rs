//! Lists the host afresh, and counts over all types. A type whose controller has not started yet counts too.

use std::collections::{BTreeMap, HashMap};

use federation_crds::{core::KubeFedCluster, marks::SYNC_FINALIZER};
use federation_plan::{
    Target,
    guard::{Choice, Counted, Surroundings, Tally},
    ledger::{Stored, decode_status},
};
use federation_runtime::{
    Key, Meta, Resource,
    store::Parts,
    watch::{Query, list},
};

use super::Guard;
use crate::{
    clusters::read_member,
    host::{ignore_missing, namespaces},
    namespaces::{Declaration, Role, Standing, key_for},
    replicas::Preference,
    seats::resource_of,
    types::{Verdict, judge, namespace_resource},
};

impl Guard {
    pub(super) async fn census(&self, scope: Option<&str>) -> Result<Tally, String> {
        let configs = self.configs.borrow().known().map_err(|_| "the FederatedTypeConfigs are not listed yet")?;
        let confined = self.host.confined_to().is_some();

        let mut members = BTreeMap::new();
        let clusters = Query::all(Resource::of::<KubeFedCluster>(), Some(&self.host.system_namespace));
        self.each(clusters, |meta, json| drop(members.insert(meta.name.as_str().into(), read_member(meta, json))))
            .await?;
        let mut declarations = HashMap::new();
        if let Some(resource) = namespace_resource(&configs).filter(|_| !confined) {
            let keep = |meta: Meta, json: &[u8]| drop(declarations.insert(meta.key(), Declaration::decode(meta, json)));
            self.each(Query::all(resource, scope), keep).await?;
        }
        let homes = self.host_namespaces(scope).await?;
        let mut preferences = HashMap::new();
        if self.honours_splits {
            let keep = |meta: Meta, json: &[u8]| drop(preferences.insert(meta.key(), Preference::decode(meta, json)));
            self.each(Query::all(Preference::resource(), scope), keep).await?;
        }

        let mut tally = Tally::default();
        let running = configs.values().filter(|config| judge(config, &configs, confined) == Verdict::Run);
        let specs = running.filter_map(|config| config.spec.as_ref().ok());
        let specs: Vec<_> = specs.filter(|spec| scope.is_none() || spec.federated_type.is_namespaced()).collect();
        for spec in specs {
            let target = Target::new(&spec.target_type.group, &spec.target_type.version, &spec.target_type.kind);
            let role = Role::of(&target, spec.target_type.is_namespaced() && !confined);
            let count = |meta: Meta, json: &[u8]| {
                let (parts, namespace) = (Parts::of(json), meta.namespace.as_deref());
                let around = namespace.and_then(|name| homes.get(name)).map_or(Surroundings::NONE, |home| {
                    Standing::of(role, declarations.get(&key_for(&home.name)), home).around
                });
                let status = decode_status(parts.status().unwrap_or_default());
                let scheduled =
                    Preference::schedule(preferences.get(&meta.key()), &spec.federated_type.kind, parts.spec());
                let choice = scheduled.and_then(|(spec, placer)| Choice::of(&spec, placer, &status, meta.generation));
                let has_finalizer = meta.finalizers.iter().any(|finalizer| finalizer == SYNC_FINALIZER);
                let object = Counted {
                    namespace,
                    content: (role != Role::Itself).then_some((&spec.federated_type.kind, &meta.name)),
                    stored: Stored {
                        status: &status,
                        generation: meta.generation,
                        deleting: meta.is_deleting(),
                        has_finalizer,
                    },
                    choice: choice.as_ref().ok().filter(|_| !meta.is_deleting()),
                };
                tally.add(&object, &around, &members);
            };
            self.each(Query::all(resource_of(&spec.federated_type), scope), count).await?;
        }
        Ok(tally)
    }

    /// An installation that is confined to one may read that one, but list none.
    async fn host_namespaces(&self, scope: Option<&str>) -> Result<HashMap<String, Meta>, String> {
        let mut all = HashMap::new();
        let mut keep = |meta: Meta| drop(all.insert(meta.name.clone(), meta));
        match scope {
            Some(name) => {
                let found = self.host.find_meta(&namespaces(), &Key::new(None, name)).await;
                found.map_err(|error| format!("cannot read the namespace: {error}"))?.into_iter().for_each(keep);
            }
            None => {
                self.each(Query { metadata_only: true, ..Query::all(namespaces(), None) }, |meta, _| keep(meta)).await?
            }
        }
        Ok(all)
    }

    /// A type that is not served has no objects.
    async fn each(&self, query: Query, mut handle: impl FnMut(Meta, &[u8])) -> Result<(), String> {
        let listed =
            list(&self.host.api, &query, |json| Meta::of(json).into_iter().for_each(|meta| handle(meta, json)));
        ignore_missing(listed.await)
            .map_err(|error| format!("cannot list {}: {error}", query.resource.qualified_name()))
    }
}
