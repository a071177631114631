//! The installation's settings and types, as far as the user may read them.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail, ensure};
use federation_crds::core::{Feature, FederatedTypeConfig, KubeFedConfig, KubeFedConfigSpec, Scope};
use federation_deliver::Query;
use federation_manager::reading::{Enablement, NamespaceRole, decode_type_config, enablement, namespace_type};
use federation_runtime::{Key, Resource, controller::conditions::some_of};
use k8s_openapi::api::core::v1::Namespace;

use super::types::{configs::is_in_use, enabled::EnabledType, inference};
use crate::{
    args::global::CONTEXT_FLAG,
    client::{Client, if_allowed},
    terminal::suggest::suggestion,
};

/// An installation as the user may see it, for the commands that a tenant can run too. What the user may not read is
/// assumed, with a note.
#[derive(Clone)]
pub struct Installation {
    pub host: Client,
    /// The system namespace.
    pub namespace: String,
    /// The spec of the KubeFedConfig, or the defaults for a user who may not read it.
    pub settings: KubeFedConfigSpec,
    settings_are_assumed: bool,
    /// The types that are being synced, sorted by name.
    pub types: Vec<Arc<EnabledType>>,
    /// Whether the user may not list the type configs, so that `types` are those that the host serves.
    pub types_are_inferred: bool,
    /// The names of the types that are enabled, and yet are not being synced.
    pub unsynced: Vec<String>,
    /// The type of FederatedNamespaces in scope Namespaced, where they limit placement although they are not synced.
    limiting_type: Option<Arc<EnabledType>>,
    /// Notes on what had to be assumed, or is left out.
    pub notes: Vec<String>,
}

impl Installation {
    pub async fn read(host: &Client, namespace: &str) -> Result<Self> {
        let (of_settings, of_types) = (Resource::of::<KubeFedConfig>(), Resource::of::<FederatedTypeConfig>());
        let key = Key::new(Some(namespace), KubeFedConfig::NAME);
        let (settings, configs) =
            tokio::join!(host.get_raw(&of_settings, &key), host.list_raw(&of_types, Some(namespace)));
        let settings = if_allowed(settings)?;
        let settings_are_assumed = settings.is_none();
        let settings = match settings {
            Some(Some(stored)) => serde_json::from_slice::<KubeFedConfig>(&stored.json)?.spec,
            Some(None) => bail!(
                "federation is not installed here: there is no KubeFedConfig {key}\nRun `federation install`, or name the \
                 installation with {CONTEXT_FLAG} and --kubefed-namespace."
            ),
            None => KubeFedConfigSpec::new(Scope::Cluster),
        };
        let (mut notes, mut types, mut unsynced) = (Vec::new(), Vec::new(), Vec::new());
        let configs = if_allowed(configs)?;
        let (types_are_inferred, is_confined) = (configs.is_none(), settings.scope == Scope::Namespaced);
        let all: BTreeMap<_, _> =
            configs.iter().flatten().map(|it| (it.meta.key(), Arc::new(it.decode(decode_type_config)))).collect();
        for (key, config) in &all {
            match enablement(config, &all, settings.scope) {
                Enablement::Run => types.extend(config.spec.clone().map(EnabledType::of)),
                Enablement::Off => {}
                _ if config.spec.as_ref().is_ok_and(|spec| !is_in_use(spec, settings.scope)) => {}
                Enablement::Waiting | Enablement::Refused { .. } => unsynced.push(key.name().to_owned()),
            }
        }
        if !unsynced.is_empty() {
            notes.push(format!("left out, since they are enabled but not being synced: {}", some_of(&unsynced)));
        }
        if types_are_inferred {
            notes.push(format!(
                "you may not list the FederatedTypeConfigs in {namespace}, so every federated type that the host \
                 serves is taken to be synced"
            ));
            types = inference::served_types(host).await?;
        }
        let types = types.into_iter().map(Arc::new).collect();
        let limiting_type =
            namespace_type(&all, settings.scope).filter(|_| is_confined).map(EnabledType::of).map(Arc::new);
        Ok(Self {
            host: host.clone(),
            namespace: namespace.into(),
            settings,
            settings_are_assumed,
            types,
            types_are_inferred,
            unsynced,
            limiting_type,
            notes,
        })
    }

    /// Fails if the user may not list the type configs. Without them, a type that is switched off would pass for one
    /// that is delivered.
    pub fn require_type_configs(&self) -> Result<()> {
        ensure!(
            !self.types_are_inferred,
            "you may not list the FederatedTypeConfigs in {}, which tell what is synced\nGet that right granted.",
            self.namespace
        );
        Ok(())
    }

    /// Fails if the user may not read the KubeFedConfig. Without the federation's id, all its copies would pass for
    /// another federation's.
    pub fn require_settings(&self) -> Result<()> {
        ensure!(
            !self.settings_are_assumed,
            "you may not get the KubeFedConfig in {}, which tells whose a copy is\nGet that right granted.",
            self.namespace
        );
        Ok(())
    }

    /// Fails if the host has no namespace of this name. It passes for a user who may not read namespaces.
    pub async fn require_namespace(&self, name: Option<&str>) -> Result<()> {
        let Some(name) = name else { return Ok(()) };
        match if_allowed(self.host.get_raw(&Resource::of::<Namespace>(), &Key::new(None, name)).await)? {
            Some(None) => bail!(self.no_such_namespace(name).await),
            _ => Ok(()),
        }
    }

    pub async fn no_such_namespace(&self, name: &str) -> String {
        let known = self.host.list_raw(&Resource::of::<Namespace>(), None).await.unwrap_or_default();
        let known = known.iter().map(|found| (&*found.meta.name, &*found.meta.name));
        format!("the host has no namespace {name:?}.{}", suggestion(name, known))
    }

    /// The query for the copies in a namespace that are not labelled copies of the synced types.
    pub fn kept_copies_query(&self, namespace: &str) -> Query {
        Query::KeptCopies { namespace: namespace.into(), judged: self.types.iter().map(|it| it.name.clone()).collect() }
    }

    pub fn federation_id(&self) -> &str {
        self.settings.federation_id.as_deref().unwrap_or_default()
    }

    pub fn confined_to(&self) -> Option<&str> {
        (self.settings.scope == Scope::Namespaced).then_some(&self.namespace)
    }

    pub fn namespace_type(&self) -> Option<&Arc<EnabledType>> {
        self.types.iter().find(|each| each.is_namespace()).or(self.limiting_type.as_ref())
    }

    pub fn role_of(&self, type_: &EnabledType) -> NamespaceRole {
        NamespaceRole::of(&type_.target, self.settings.scope)
    }

    pub fn schedules_replicas(&self) -> bool {
        self.settings.is_enabled(Feature::SchedulerPreferences)
    }
}
