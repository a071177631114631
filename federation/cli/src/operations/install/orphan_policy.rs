//! Creates the admission policy for `kubectl delete --cascade=orphan`, which a manager of scope Namespaced may not
//! create itself.

use anyhow::Result;
use federation_crds::core::Scope;
use federation_manager::{OrphanPolicy, Owned};
use k8s_openapi::api::core::v1::Namespace;

use super::existing::Existing;
use crate::client::{ObjectRef, Operation, PartialObject, PlannedWrite, resource_of};

/// Stands for the UID of a system namespace that is still to come, since an owner reference needs one even in a dry run.
const PENDING_UID: &str = "00000000-0000-0000-0000-000000000000";

pub async fn may_write(Existing { host, namespace, .. }: &Existing<'_>) -> Result<bool> {
    for object in Owned::orphan_policy(namespace).map(ObjectRef::from) {
        if !(host.may("create", &object).await? && host.may("patch", &object).await?) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The writes of the policy and its binding. The system namespace, as it is now, is their owner.
pub async fn writes(Existing { host, namespace, scope, types, .. }: &Existing<'_>) -> Result<[PlannedWrite; 2]> {
    let system_namespace = host.get::<PartialObject>(&ObjectRef::cluster_scoped::<Namespace>(namespace)).await?;
    let federated = types.iter().map(|config| &config.spec.federated_type);
    let policy = OrphanPolicy {
        system_namespace: namespace,
        system_namespace_uid: system_namespace.as_ref().map_or(PENDING_UID, PartialObject::uid),
        is_confined: *scope == Scope::Namespaced,
        types: federated.map(resource_of).collect(),
    };
    Ok(policy.objects()?.map(|(object, fields)| ObjectRef::from(object).planned(Operation::Apply(fields))))
}
