//! Creates the admission policy for `kubectl delete --cascade=orphan`, which a manager of scope Namespaced may not
//! create itself.

use anyhow::Result;
use federation_crds::core::Scope;
use federation_manager::{OrphanPolicy, Owned};
use k8s_openapi::api::core::v1::Namespace;

use super::existing::Existing;
use crate::client::{ObjectRef, PartialObject, resource_of};

pub async fn apply(Existing { host, namespace, scope, types, .. }: &Existing<'_>) -> Result<()> {
    for object in Owned::orphan_policy(namespace).map(ObjectRef::from) {
        if !(host.may("create", &object).await? && host.may("patch", &object).await?) {
            return Ok(());
        }
    }
    // In a dry run, the namespace may be still to come.
    let system_namespace = host.get::<PartialObject>(&ObjectRef::cluster_scoped::<Namespace>(namespace)).await?;
    let federated = types.iter().map(|config| &config.spec.federated_type);
    let policy = OrphanPolicy {
        system_namespace: namespace,
        system_namespace_uid: system_namespace.as_ref().map_or("", PartialObject::uid),
        is_confined: *scope == Scope::Namespaced,
        types: federated.map(resource_of).collect(),
    };
    for (object, fields) in policy.objects()? {
        host.apply(&object.into(), fields).await?;
    }
    Ok(())
}
