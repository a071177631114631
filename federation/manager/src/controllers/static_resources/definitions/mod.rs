//! Makes our CRDs again when they are deleted, and repairs them when they lose a part.

pub(crate) mod repair;
mod splits;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use federation_crds::{
    core::{FederatedTypeConfig, FederatedTypeConfigSpec, Scope},
    federated::{FederatedType, default_types},
    fixed_definitions,
    marks::{FIELD_MANAGER, TARGET_TYPE_ANNOTATION},
};
use federation_runtime::{
    ApiError, Key, Meta, Request, Resource,
    controller::{
        reflector::{Store, reflector},
        watch::{Query, list},
    },
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    framework::{
        controller::Context,
        owned_reconciler::{OwnedReconciler, ReconcileError, ReconcileResult},
    },
    host::{Generation, ignore_missing},
    shared::{preferences::Preference, type_configs::decode_type_config},
};

/// How long a CRD stays missing before it is made again. The review of a removal knows a CRD that was lost by its being
/// younger than an object, in whole seconds.
const ABSENCE: Duration = Duration::from_secs(3);

pub(super) fn resource() -> Resource {
    Resource::of::<CustomResourceDefinition>()
}

/// All that is kept of each CRD on the host.
#[derive(PartialEq)]
struct DefinitionMeta {
    /// Which generation of the CRD this is.
    generation: Generation,
    is_deleting: bool,
    /// The type config for which `enable` made it.
    made_for: Option<String>,
}

/// One of our CRDs.
#[derive(Clone, Default)]
struct OwnDefinition {
    /// The federated type that the CRD defines, or `None` for the fixed kinds.
    federated: Option<FederatedType>,
    made_by_enable: bool,
    /// The last generation that lacked nothing.
    found_complete: Option<Generation>,
    missing_since: Option<Instant>,
}

struct DefinitionReconciler<'a> {
    reconciler: OwnedReconciler<'a>,
    on_host: Store<DefinitionMeta>,
    /// The type configs whose propagation is on.
    enabled: Store<Option<FederatedTypeConfigSpec>>,
    known: Mutex<HashMap<String, OwnDefinition>>,
}

pub(super) async fn keep(context: &Context) {
    let reconciler = OwnedReconciler::new(context, "DefinitionNotKept");
    reconciler.await_access(&resource()).await;
    let decode = |meta: Meta, _: &[u8]| DefinitionMeta {
        is_deleting: meta.is_deleting(),
        made_for: meta.annotation(TARGET_TYPE_ANNOTATION).map(Into::into),
        generation: Generation::of(&meta),
    };
    let api = || context.host.api.clone();
    let (on_host, follow_definitions) =
        reflector(api(), Query { metadata_only: true, ..Query::all(resource(), None) }, decode);
    let (enabled, follow_configs) = reflector(api(), configs(context), enabled_spec);

    let mut known: HashMap<_, _> = fixed_definitions().map(|crd| (crd.name_any(), OwnDefinition::default())).collect();
    known.extend(default_types().into_iter().map(|each| (name_of(&each.config.spec), OwnDefinition::federated(each))));
    let definitions = DefinitionReconciler { reconciler, on_host, enabled, known: known.into() };
    tokio::join!(
        follow_definitions,
        follow_configs,
        definitions.reconciler.notice(definitions.on_host.clone()),
        definitions.reconciler.notice(definitions.enabled.clone()),
        definitions.reconciler.repeat(|| definitions.reconcile()),
    );
}

fn configs(context: &Context) -> Query {
    Query::all(Resource::of::<FederatedTypeConfig>(), Some(&context.host.system_namespace))
}

fn enabled_spec(meta: Meta, json: &[u8]) -> Option<FederatedTypeConfigSpec> {
    let config = decode_type_config(meta, json);
    config.spec.ok().filter(|spec| spec.propagation.is_enabled() && !config.meta.is_deleting())
}

fn name_of(spec: &FederatedTypeConfigSpec) -> String {
    spec.federated_type.qualified_name()
}

impl OwnDefinition {
    fn federated(federated: FederatedType) -> Self {
        Self { federated: Some(federated), ..Self::default() }
    }

    fn definition(&self, name: &str) -> Value {
        let Some(federated) = &self.federated else {
            return json!(fixed_definitions().find(|definition| definition.name_any() == name));
        };
        let mut definition = federated.definition();
        if self.made_by_enable {
            definition.annotations_mut().insert(TARGET_TYPE_ANNOTATION.into(), federated.config.name_any());
        }
        json!(definition)
    }

    /// Notes what only the CRD itself tells of a type that `enable` made.
    fn learn(&mut self, stored: &Value) {
        let Some(federated) = self.federated.as_mut().filter(|_| self.made_by_enable) else { return };
        let schema = &stored["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        federated.has_replicas |= schema.pointer("/properties/spec/properties/retainReplicas").is_some();
        let short_names = stored["spec"]["names"]["shortNames"].as_array().into_iter().flatten();
        federated.target_short_names =
            short_names.filter_map(|name| Some(name.as_str()?.strip_prefix('f')?.to_owned())).collect();
    }
}

impl DefinitionReconciler<'_> {
    async fn reconcile(&self) -> ReconcileResult {
        let Ok(on_host) = self.on_host.borrow().known() else { return Ok(None) };
        // The type configs are unknown while their own CRD is missing.
        let enabled = self.enabled.borrow().known().unwrap_or_default();
        let enabled: Vec<_> = enabled.values().filter_map(|spec| (**spec).as_ref()).collect();
        let (mut soonest, mut first_error) = (None, None);
        for (name, mut known) in self.own_definitions(&on_host, &enabled) {
            let is_wanted = known.federated.is_none() || enabled.iter().any(|spec| name_of(spec) == name);
            let missing_since = known.missing_since.take();
            let outcome = match on_host.get(&Key::new(None, &name)) {
                Some(found) if found.is_deleting || known.found_complete.as_ref() == Some(&found.generation) => Ok(()),
                Some(found) => {
                    self.check(&name, &mut known).await.map(|()| known.found_complete = Some(found.generation.clone()))
                }
                None if !is_wanted => Ok(()),
                None if missing_since.is_some_and(|since| since.elapsed() >= ABSENCE) => {
                    known.missing_since = missing_since;
                    self.restore(&name, &mut known).await
                }
                None => {
                    known.missing_since = missing_since.or(Some(Instant::now()));
                    soonest = Some(ABSENCE / 4);
                    Ok(())
                }
            };
            self.known.lock().insert(name, known);
            first_error = first_error.or(outcome.err());
        }
        first_error.map_or(Ok(soonest), Err)
    }

    /// Brings the set of our CRDs up to date. A type config can name any CRD, so one counts as ours only once it was
    /// seen with the mark of `enable`.
    fn own_definitions(
        &self,
        on_host: &BTreeMap<Key, Arc<DefinitionMeta>>,
        enabled: &[&FederatedTypeConfigSpec],
    ) -> HashMap<String, OwnDefinition> {
        let mut known = self.known.lock();
        known.retain(|name, known| !known.made_by_enable || enabled.iter().any(|spec| name_of(spec) == *name));
        for spec in enabled {
            let (name, target) = (name_of(spec), spec.target_type.qualified_name());
            if on_host.get(&Key::new(None, &name)).is_some_and(|found| found.made_for.as_ref() == Some(&target)) {
                let federated = FederatedType::new(FederatedTypeConfig::new(&target, (*spec).clone()));
                known
                    .entry(name)
                    .or_insert_with(|| OwnDefinition { made_by_enable: true, ..OwnDefinition::federated(federated) });
            }
        }
        known.clone()
    }

    async fn check(&self, name: &str, known: &mut OwnDefinition) -> Result<(), ReconcileError> {
        let (api, path) = (&self.reconciler.context.host.api, resource().path(&Key::new(None, name)));
        let failed = |error: ApiError| self.error_for(name, &error);
        let Some(json) = api.find(Request::get(&path)).await.map_err(failed)? else { return Ok(()) };
        let mut stored: Value = serde_json::from_slice(&json).map_err(|error| failed(error.into()))?;
        known.learn(&stored);
        if stored["metadata"]["deletionTimestamp"].is_null() && repair::repair(&mut stored, &known.definition(name)) {
            self.reconciler.confirm_installed().await?;
            self.reconciler.note_write(name, &stored["spec"]);
            let replace = Request::replace(path, FIELD_MANAGER, stored.to_string().into_bytes());
            api.send(replace.metadata()).await.map_err(failed)?;
            tracing::warn!("gave CustomResourceDefinition {name} back the parts that it lacked");
        }
        Ok(())
    }

    async fn restore(&self, name: &str, known: &mut OwnDefinition) -> Result<(), ReconcileError> {
        let host = &self.reconciler.context.host;
        let failed = |error: ApiError| self.error_for(name, &error);
        self.reconciler.confirm_installed().await?;
        // The configs are listed afresh, because `disable` and `uninstall` turn a type off just before they delete its
        // CRD.
        let mut enabled = Vec::new();
        let collect = |json: &[u8]| enabled.extend(Meta::of(json).ok().and_then(|meta| enabled_spec(meta, json)));
        ignore_missing(list(&host.api, &configs(self.reconciler.context), collect).await).map_err(failed)?;
        if known.federated.is_some() && !enabled.iter().any(|spec| name_of(spec) == name) {
            return Ok(());
        }
        if name == Preference::resource().qualified_name()
            && let Some(workload) = splits::first_dependent(host, &enabled).await.map_err(failed)?
        {
            return Err(ReconcileError::Failed(format!(
                "the CRD {name} is missing, and is not made again because {workload} would then lose copies that only \
                 its preference placed; add those members to its placement"
            )));
        }
        let definition = known.definition(name).to_string().into_bytes();
        let create = Request::create(resource().collection_path(None), FIELD_MANAGER, definition);
        host.api.send(create.metadata()).await.map_err(failed)?;
        known.missing_since = None;
        tracing::warn!("made CustomResourceDefinition {name} again; its objects were deleted with it");
        Ok(())
    }

    fn error_for(&self, name: &str, error: &ApiError) -> ReconcileError {
        self.reconciler.error_for(format!("CustomResourceDefinition {name}"), Scope::Cluster, error)
    }
}
