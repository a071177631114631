//! Which CRDs an uninstall deletes, and which federated objects go with them.

use std::collections::BTreeMap;

use anyhow::Result;
use federation_crds::{
    core::{ApiResource, FederatedTypeConfig, Scope},
    definitions,
    marks::TARGET_TYPE_ANNOTATION,
};
use federation_runtime::Resource;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::ResourceExt;

use super::confirm::Losses;
use crate::{
    client::{Client, PartialObject, resource_of},
    fleet::types::configs::{definition_ref, is_federated},
    operations::disable::Retirement,
};

pub(super) struct Plan<'a> {
    pub retirement: Retirement<'a>,
    /// FederatedNamespaces come last: until then they say where the other objects belong.
    pub departures: Vec<Departure>,
    /// The CRDs that go once every type has.
    pub other_definitions: Vec<ApiResource>,
}

/// An enabled type, and what becomes of its CRD.
pub(super) struct Departure {
    pub config: FederatedTypeConfig,
    pub definition: Fate,
}

#[derive(PartialEq)]
pub(super) enum Fate {
    Deleted,
    /// With the reason.
    Kept(String),
    /// Kept for another installation, along with all CRDs that `install` makes.
    Common,
}

impl<'a> Plan<'a> {
    pub async fn read(host: &'a Client, namespace: &'a str) -> Result<Self> {
        let retirement = Retirement::survey(host, namespace, |_| true).await?;
        let is_alone = retirement.other_installation().is_none();
        let mut others: BTreeMap<_, _> = definitions().iter().map(|crd| (crd.name_any(), type_of(crd))).collect();
        let mut departures = Vec::new();
        for config in &retirement.leaving {
            let federated = &config.spec.federated_type;
            let is_common = others.contains_key(&federated.qualified_name());
            let definition = match is_common && !is_alone {
                true => Fate::Common,
                false => retirement.reason_to_keep(federated).await?.map_or(Fate::Deleted, Fate::Kept),
            };
            departures.push(Departure { config: config.clone(), definition });
        }
        for Departure { config, .. } in &departures {
            others.remove(&config.spec.federated_type.qualified_name());
        }
        departures.sort_by_key(|departure| departure.config.spec.targets_namespaces());
        match is_alone {
            true => others.extend(disabled_earlier(host, &retirement).await?),
            false => others.clear(),
        }
        Ok(Self { retirement, departures, other_definitions: others.into_values().collect() })
    }

    pub async fn federated_objects(&self, host: &Client) -> Result<Losses> {
        let deleted = self.departures.iter().filter(|departure| departure.definition == Fate::Deleted);
        let mut losses = Losses::default();
        for definition in deleted.map(|departure| &departure.config.spec.federated_type).chain(&self.other_definitions)
        {
            let stored = host.get(&definition_ref(&definition.qualified_name())).await?;
            if let Some(resource) = stored.filter(is_federated).as_ref().map(type_of) {
                losses.add(&resource, host.list(&resource_of(&resource), None).await?);
            }
        }
        Ok(losses)
    }
}

/// The CRDs that `enable` made and `disable` left.
async fn disabled_earlier(host: &Client, retirement: &Retirement<'_>) -> Result<Vec<(String, ApiResource)>> {
    let is_handled =
        |name: &str| retirement.leaving.iter().any(|config| config.spec.federated_type.qualified_name() == name);
    let mut found = Vec::new();
    for head in host.list::<PartialObject>(&Resource::of::<CustomResourceDefinition>(), None).await? {
        if head.annotation(TARGET_TYPE_ANNOTATION).is_some() && !is_handled(head.name()) {
            let definition = host.get::<CustomResourceDefinition>(&definition_ref(head.name())).await?;
            found.extend(definition.map(|crd| (crd.name_any(), type_of(&crd))));
        }
    }
    Ok(found)
}

fn type_of(definition: &CustomResourceDefinition) -> ApiResource {
    let spec = &definition.spec;
    let version = spec.versions.first().map_or("", |version| &version.name);
    let scope = if spec.scope == "Namespaced" { Scope::Namespaced } else { Scope::Cluster };
    let mut resource = ApiResource::new(&spec.group, version, &spec.names.kind, scope);
    resource.plural_name.clone_from(&spec.names.plural);
    resource
}
