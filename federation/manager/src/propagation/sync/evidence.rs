//! Reads the host afresh before any removal. The caches say when to ask, but only what is read here can permit.

use std::sync::Arc;

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    Problem,
    fleet::Cluster,
    guard::Approvals,
    planner::{Plan, Rollout, World, plan},
    rollout::RevisionAssignments,
    schedule::{NamespacePlacement, NamespaceState},
    source::Deletion,
};
use federation_runtime::{ApiError, Key, Meta, Version};
use tokio::time::Instant;

use super::{
    Controller,
    tombstones::StagedDeletion,
    verdict::{Question, unconfirmed_by_host},
};
use crate::{
    host::namespaces,
    propagation::guard::Members,
    shared::{
        federated::{HostObject, deletion_of},
        namespaces::{Declaration, key_for, surroundings},
        preferences::Preference,
    },
};

#[derive(Clone)]
pub(super) enum Reading {
    Evidence(Arc<Evidence>),
    /// The host could not be read, or nobody can tell where the object belongs.
    Unusable(Problem),
    /// The object is only going because its CRD is.
    Abandon,
    /// The cache is not what the host has, and will bring a new decision.
    Outdated,
}

/// The inputs of an object's plan, as the host has them.
pub(super) struct Evidence {
    object: HostObject,
    status: FederatedStatus,
    preference: Option<Preference>,
    namespace: NamespaceState,
    approvals: Arc<Approvals>,
    staging: Option<Staging>,
    pub members: Arc<Members>,
    /// That of the FederatedNamespace.
    pub namespace_version: Version,
    /// When the reading began.
    pub asked: Instant,
}

/// The policy that stages a deletion, with the revisions that its status gives the members now.
struct Staging {
    deletion: Arc<StagedDeletion>,
    grants: Result<Arc<RevisionAssignments>, Problem>,
}

impl Controller {
    /// `members` are those of the evidence.
    pub(super) fn plan_from<'a>(
        &'a self,
        key: &'a Key,
        evidence: &'a Evidence,
        members: &'a [&'a Cluster],
    ) -> Plan<'a> {
        let Evidence { object, status, preference, namespace, approvals, staging, .. } = evidence;
        let world = World {
            schedule: preference.as_ref().map(|preference| &preference.claim),
            rollout: staging
                .as_ref()
                .map(|it| Rollout { assignments: &it.grants, object: &it.deletion.mandate.object }),
            is_unselected: object.declared.tombstone.is_some() && staging.is_none(),
            approvals,
            ..World::new(members, &self.host.system_namespace, namespace)
        };
        plan(object.source(key, &self.federated_kind, &self.target), world, object.inventory(status))
    }

    pub(super) async fn read_host(&self, key: &Key, question: &Question) -> Reading {
        let reading = self.try_read_host(key, question).await;
        reading.unwrap_or_else(|error| Reading::Unusable(unconfirmed_by_host(error)))
    }

    async fn try_read_host(&self, key: &Key, question: &Question) -> Result<Reading, ApiError> {
        let (asked, Question { source, version, .. }) = (Instant::now(), question);
        let Some((meta, object)) = self.read_object(key, question).await? else { return Ok(Reading::Outdated) };
        // An older version than ours means a restored host, of which our ledger knows too much.
        if (meta.uid.as_str(), meta.generation) != (source.uid(), source.generation())
            || version.supersedes(meta.resource_version)
        {
            return Ok(Reading::Outdated);
        }
        let (created, deleted) = (meta.creation_timestamp.clone(), meta.deletion_timestamp.clone());
        let mut staging = None;
        if let Some(deletion) = &question.staged {
            let Some(grants) = deletion.mandate.refresh_grants(&self.host, &meta.labels).await? else {
                return Ok(Reading::Outdated);
            };
            staging = Some(Staging { deletion: deletion.clone(), grants: Ok(grants.into()) });
        }

        // A state that the watch has yet to bring may have had the finalizer `orphan`.
        if object.declared.deletion == Deletion::Cascading && object.version != *version {
            return Ok(Reading::Outdated);
        }

        let mut preference = None;
        if !object.declared.deleting {
            preference = match self.read_preference(key).await? {
                Ok(found) => found,
                Err(problem) => return Ok(Reading::Unusable(problem)),
            };
        // Read after the object, so that a CRD which caused the deletion is seen going.
        } else if self.definition_is_going(deleted).await? {
            return Ok(Reading::Abandon);
        }
        let (namespace, namespace_version) = match key.namespace() {
            Some(namespace) => match self.read_namespace(namespace, created).await? {
                Some(read) => read,
                None => return Ok(Reading::Outdated),
            },
            None => (NamespaceState::NONE, Version::default()),
        };
        let members = match self.guard.members(asked).await {
            Ok(members) => members,
            Err(error) => return Ok(Reading::Unusable(unconfirmed_by_host(error))),
        };
        let (status, approvals) = (object.status(), self.guard.approvals.borrow().clone());
        let evidence =
            Evidence { object, status, preference, namespace, approvals, staging, members, namespace_version, asked };
        Ok(Reading::Evidence(evidence.into()))
    }

    /// A tombstone counts only while no other object has its name, since that one inherits the copies.
    async fn read_object(&self, key: &Key, question: &Question) -> Result<Option<(Meta, HostObject)>, ApiError> {
        let found = self.host.find(&self.federated, key).await?;
        if !question.is_of_tombstone {
            return Ok(found.map(|(meta, json)| (meta.clone(), HostObject::decode(meta, &json))));
        }
        if found.is_some_and(|(meta, _)| meta.uid != question.source.uid() || !meta.is_deleting()) {
            return Ok(None);
        }
        let stored = self.host.find_tombstone(&self.federated.qualified_name(), key).await?;
        Ok(stored.map(|stored| (stored.object.clone(), stored.host_object())))
    }

    /// `None` while the FederatedNamespace may have been deleted with `--cascade=orphan`, and does not say so yet.
    async fn read_namespace(
        &self,
        name: &str,
        object_created: Option<String>,
    ) -> Result<Option<(NamespaceState, Version)>, ApiError> {
        let (mut declared, mut version) = (None, Version::default());
        if let Some(resource) = &self.namespace_resource
            && let Some((meta, json)) = self.host.find(resource, &key_for(name)).await?
        {
            let watched = self.state.lock().namespaces.get(&key_for(name)).map(|it| it.deletion);
            if deletion_of(&meta) == Deletion::Cascading && watched != Some(Deletion::Cascading) {
                return Ok(None);
            }
            version = meta.resource_version;
            declared = Some(Declaration::decode(meta, &json));
        }
        let namespace = self.host.find_meta(&namespaces(), &Key::new(None, name)).await?.unwrap_or_default();
        let mut around = surroundings(self.role, declared.as_ref(), &namespace);
        if let (Some(resource), NamespacePlacement::NotFederated) = (&self.namespace_resource, &around.placement) {
            // A CRD that is younger than the object was deleted and installed again, and came back empty.
            around.type_lost = self.definition(resource).await?.is_none_or(|definition| {
                definition.is_deleting() || (declared.is_none() && definition.creation_timestamp > object_created)
            });
        }
        Ok(Some((around, version)))
    }
}
