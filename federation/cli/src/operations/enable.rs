//! Makes types federated: a CRD and a type config for each. All are checked before any is written.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{ApiResource, FederatedTypeConfig, KubeFedConfig, Scope},
    federated::{FederatedType, default_types},
    marks::TARGET_TYPE_ANNOTATION,
};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::deploy::rights::grant_type;
use crate::{
    client::{
        Client,
        discovery::{Discovery, ServedType},
        if_allowed, status_code, wait_for,
    },
    fleet::types::{
        configs::{config_ref, crd_ref, full_name, settings_ref, visible_configs},
        federated_api::FederatedApi,
        replicas::has_replicas,
    },
    terminal::output::{self, inert},
};

const SERVING_TIMEOUT: Duration = Duration::from_secs(30);
const OTHER_GROUP: &str = "Give this type a group of its own with `federation enable --federated-group`.";

/// Works out the federated type for a type that the host serves.
pub async fn describe(
    host: &Client,
    discovery: &Discovery,
    target: &ServedType,
    api: FederatedApi,
) -> Result<FederatedType> {
    if let Some(verb) = ["create", "list", "watch", "patch", "delete"].into_iter().find(|verb| !target.allows(verb)) {
        bail!("{} cannot be federated, because its API has no {verb}", target.resource.qualified_name());
    }
    let mut described = api.federate(&target.resource);
    let federated = &described.config.spec.federated_type;
    // A server refuses a whole CRD for one short name that its group has already.
    let is_free = |short: &&String| {
        !others_in_group(discovery, federated).any(|other| other.short_names.contains(&format!("f{short}")))
    };
    described.target_short_names = target.short_names.iter().filter(is_free).cloned().collect();
    described.has_replicas = has_replicas(host, &target.resource).await?;
    Ok(described)
}

fn others_in_group<'c>(discovery: &'c Discovery, of: &'c ApiResource) -> impl Iterator<Item = &'c ServedType> {
    discovery
        .preferred()
        .filter(|other| other.resource.group == of.group && other.resource.plural_name != of.plural_name)
}

/// The CRD, marked with its target, so that a type of the same name cannot take it once the type config is gone.
pub fn definition(described: &FederatedType) -> Value {
    let mut definition = described.definition();
    definition.annotations_mut().insert(TARGET_TYPE_ANNOTATION.into(), described.config.name_any());
    json!(definition)
}

/// Writes the roles, the CRD and the type config of each type.
pub async fn enable(host: &Client, namespace: &str, discovery: &Discovery, types: &[FederatedType]) -> Result<()> {
    let Some(settings) = host.get::<KubeFedConfig>(&settings_ref(namespace)).await? else {
        bail!(
            "federation is not installed in namespace {namespace} of context {:?}\nRun `federation install` there, or \
             name the installation with --host-cluster-context and --kubefed-namespace.",
            host.name()
        );
    };
    let configs = visible_configs(host, namespace).await?;
    let own_config = |described: &FederatedType| {
        let name = format!("{namespace}/{}", described.config.name_any());
        configs.iter().find(|config| full_name(config) == name)
    };
    let mut crd_states = Vec::new();
    for described in types {
        let spec = &described.config.spec;
        if settings.spec.scope == Scope::Namespaced && spec.federated_scope() == Scope::Cluster {
            bail!(
                "{} is cluster-scoped, and the installation in {namespace} has the scope Namespaced\nEnable it in an \
                 installation of scope Cluster.",
                described.config.name_any()
            );
        }
        check_config(&described.config, own_config(described))?;
        check_name_conflicts(
            &described.config,
            configs.iter().chain(types.iter().map(|other| &other.config)),
            discovery,
        )?;
        crd_states.push(check_crd(host, discovery, &described.config, own_config(described)).await?);
    }

    for (described, crd) in types.iter().zip(crd_states) {
        grant_type(host, namespace, settings.spec.scope, &described.config.spec).await?;
        write_crd(host, described, crd).await?;
        let (name, spec) = (described.config.name_any(), &described.config.spec);
        let object = config_ref(namespace, &name);
        // An existing config is merged into, so that its settings for status stay.
        let done = match own_config(described) {
            Some(_) => host.merge_unreported(&object, json!({"spec": spec})).await.map(|()| "updated")?,
            None => host.create(&object, json!({"spec": spec})).await.map(|_| "created")?,
        };
        host.report.say(format_args!("federatedtypeconfig.core.kubefed.io/{name} {done} in namespace {namespace}"))?;
    }
    Ok(())
}

fn check_config(wanted: &FederatedTypeConfig, existing: Option<&FederatedTypeConfig>) -> Result<()> {
    let Some(existing) = existing else { return Ok(()) };
    let (name, has) = (existing.name_any(), &existing.spec.federated_type);
    if existing.metadata.deletion_timestamp.is_some() {
        bail!("the FederatedTypeConfig {name} is being deleted\nFinish that with `federation disable {name}` first.");
    }
    if *has != wanted.spec.federated_type {
        bail!(
            "{name} is already federated as {} in version {}\nPass that --federated-group and --federated-version, or \
             run `federation disable {name}` first.",
            has.qualified_name(),
            has.version
        );
    }
    Ok(())
}

fn check_name_conflicts<'c>(
    wanted: &FederatedTypeConfig,
    configs: impl Iterator<Item = &'c FederatedTypeConfig>,
    discovery: &Discovery,
) -> Result<()> {
    let federated = &wanted.spec.federated_type;
    let clashes = |other: &ApiResource| {
        other.group == federated.group && (other.plural_name == federated.plural_name || other.kind == federated.kind)
    };
    let defaults = default_types();
    let configs: Vec<_> = configs.collect();
    let mut configs = configs.into_iter().chain(defaults.iter().map(|default| &default.config));
    let owner = configs.find(|other| other.name_any() != wanted.name_any() && clashes(&other.spec.federated_type));
    let owner = owner.map(ResourceExt::name_any).or_else(|| {
        others_in_group(discovery, federated)
            .find(|other| clashes(&other.resource))
            .map(|other| other.resource.qualified_name())
    });
    match owner {
        Some(owner) => bail!("{} in {} already belongs to {owner}\n{OTHER_GROUP}", federated.kind, federated.group),
        None => Ok(()),
    }
}

/// Whether the CRD of a federated type is there before `enable` writes it.
#[derive(Clone, Copy, PartialEq)]
enum CrdState {
    Absent,
    Present,
}

/// Checks that an existing CRD is this type's to update. `own_config` is the type's config, if it is enabled already.
async fn check_crd(
    host: &Client,
    discovery: &Discovery,
    wanted: &FederatedTypeConfig,
    own_config: Option<&FederatedTypeConfig>,
) -> Result<CrdState> {
    let federated = &wanted.spec.federated_type;
    let object = crd_ref(&federated.qualified_name());
    let Some(readable) = if_allowed(host.get::<CustomResourceDefinition>(&object).await)? else {
        return Ok(discovery
            .find(&object.name, Some(&federated.version))
            .map_or(CrdState::Absent, |_| CrdState::Present));
    };
    let Some(existing) = readable else { return Ok(CrdState::Absent) };
    if existing.metadata.deletion_timestamp.is_some() {
        bail!("{object} is being deleted\nRun the command again when it has gone.");
    }
    let target = existing.annotations().get(TARGET_TYPE_ANNOTATION);
    if let Some(other) = target.filter(|target| own_config.is_none() && **target != wanted.name_any()) {
        bail!("{object} already belongs to {}\n{OTHER_GROUP}", inert(other));
    }
    let spec = &existing.spec;
    let same_shape = spec.names.kind == federated.kind && spec.scope == federated.scope.to_string();
    if !same_shape || spec.versions.iter().any(|version| version.name != federated.version) {
        bail!("{object} exists with another kind, scope or version\n{OTHER_GROUP}");
    }
    Ok(CrdState::Present)
}

async fn write_crd(host: &Client, described: &FederatedType, crd: CrdState) -> Result<()> {
    let federated = &described.config.spec.federated_type;
    let object = crd_ref(&federated.qualified_name());
    match host.apply(&object, definition(described)).await {
        // Someone with rights in one namespace can use a CRD that an administrator has made.
        Err(error) if crd == CrdState::Present && status_code(&error) == Some(403) => {
            output::note(format_args!("{object} is used as it is, because this context may not update it"));
            return Ok(());
        }
        outcome => outcome?,
    }
    if !host.report.is_dry_run() {
        // The wait is for discovery, because that is where a `kubectl apply` straight after this will look.
        let is_served =
            async || Ok(Discovery::read(host).await?.find(&object.name, Some(&federated.version)).ok().map(drop));
        wait_for(SERVING_TIMEOUT, is_served)
            .await?
            .with_context(|| format!("{object} is not served after {SERVING_TIMEOUT:?}: look at its status"))?;
    }
    let done = if crd == CrdState::Present { "updated" } else { "created" };
    host.report.say(format_args!("customresourcedefinition.apiextensions.k8s.io/{} {done}", object.name))
}
