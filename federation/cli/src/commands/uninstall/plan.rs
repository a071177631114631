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

use super::confirm::ObjectsToDelete;
use crate::{
    client::{Client, PartialObject, resource_of},
    fleet::types::configs::{crd_ref, is_federated},
    operations::disable::TypeRemoval,
};

/// The types and CRDs that an uninstall removes.
pub(super) struct Uninstall<'a> {
    pub removal: TypeRemoval<'a>,
    /// The enabled types. That of FederatedNamespaces comes last, since until then they say where the other objects
    /// belong.
    pub leaving: Vec<LeavingType>,
    /// The CRDs to delete once every type has been removed.
    pub other_crds: Vec<ApiResource>,
}

/// An enabled type, and what becomes of its CRD.
pub(super) struct LeavingType {
    pub config: FederatedTypeConfig,
    pub definition: CrdAction,
}

#[derive(PartialEq)]
pub(super) enum CrdAction {
    Delete,
    /// Keep it, for this reason.
    Keep(String),
    /// Keep it for another installation, along with all CRDs that `install` creates.
    KeepShared,
}

impl<'a> Uninstall<'a> {
    pub async fn read(host: &'a Client, namespace: &'a str) -> Result<Self> {
        let removal = TypeRemoval::read(host, namespace, |_| true).await?;
        let is_alone = removal.other_installation().is_none();
        let mut others: BTreeMap<_, _> = definitions().iter().map(|crd| (crd.name_any(), type_of(crd))).collect();
        let mut leaving = Vec::new();
        for config in &removal.leaving {
            let federated = &config.spec.federated_type;
            let is_common = others.contains_key(&federated.qualified_name());
            let definition = match is_common && !is_alone {
                true => CrdAction::KeepShared,
                false => removal.reason_to_keep(federated).await?.map_or(CrdAction::Delete, CrdAction::Keep),
            };
            leaving.push(LeavingType { config: config.clone(), definition });
        }
        for LeavingType { config, .. } in &leaving {
            others.remove(&config.spec.federated_type.qualified_name());
        }
        leaving.sort_by_key(|leaving_type| leaving_type.config.spec.targets_namespaces());
        match is_alone {
            true => others.extend(disabled_earlier(host, &removal).await?),
            false => others.clear(),
        }
        Ok(Self { removal, leaving, other_crds: others.into_values().collect() })
    }

    pub async fn federated_objects(&self, host: &Client) -> Result<ObjectsToDelete> {
        let deleted = self.leaving.iter().filter(|leaving_type| leaving_type.definition == CrdAction::Delete);
        let mut to_delete = ObjectsToDelete::default();
        for definition in deleted.map(|leaving_type| &leaving_type.config.spec.federated_type).chain(&self.other_crds) {
            let stored = host.get(&crd_ref(&definition.qualified_name())).await?;
            if let Some(resource) = stored.filter(is_federated).as_ref().map(type_of) {
                to_delete.add(&resource, host.list(&resource_of(&resource), None).await?);
            }
        }
        Ok(to_delete)
    }
}

/// The CRDs that `enable` made and `disable` left, by name.
async fn disabled_earlier(host: &Client, removal: &TypeRemoval<'_>) -> Result<BTreeMap<String, ApiResource>> {
    let is_handled =
        |name: &str| removal.leaving.iter().any(|config| config.spec.federated_type.qualified_name() == name);
    let mut found = BTreeMap::new();
    for partial in host.list::<PartialObject>(&Resource::of::<CustomResourceDefinition>(), None).await? {
        if partial.annotation(TARGET_TYPE_ANNOTATION).is_some() && !is_handled(partial.name()) {
            let definition = host.get::<CustomResourceDefinition>(&crd_ref(partial.name())).await?;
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
