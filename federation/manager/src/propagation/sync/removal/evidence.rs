//! Reads an object and the inputs of its plan afresh from the host. Only what is read here can permit a removal.

use std::{fmt::Display, sync::Arc};

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    Problem, Reason,
    fleet::Cluster,
    guard::{Action, Approvals},
    planner::{Plan, Rollout, World, plan},
    render::SourceMark,
    rollout::RevisionAssignments,
    schedule::{NamespacePlacement, NamespaceState},
    source::Deletion,
};
use federation_runtime::{ApiError, Key, Meta, Version};
use tokio::time::Instant;

use crate::{
    host::namespaces,
    propagation::{
        guard::ListedMembers,
        sync::{Controller, decision::StagedDeletion},
    },
    shared::{
        federated::{HostObject, deletion_of},
        namespaces::{Declaration, key_for, namespace_state},
        preferences::Preference,
    },
};

/// The removals of one object that wait for a permit.
pub struct RemovalRequest {
    /// The mark of the decision that asks, which identifies that decision.
    pub source: Arc<SourceMark>,
    /// The latest version that the object is known to have had.
    pub version: Version,
    pub removals: Vec<PendingRemoval>,
    /// When the first of these removals was asked for.
    pub since: Instant,
    /// The object is tracked through its tombstone.
    pub is_of_tombstone: bool,
    pub staged: Option<Arc<StagedDeletion>>,
}

#[derive(Clone)]
pub struct PendingRemoval {
    pub member: Arc<str>,
    /// Whether the copy goes for good, or to be created anew.
    pub action: Action,
}

/// What a fresh read of the host has found.
#[derive(Clone)]
pub enum FreshState {
    Evidence(Arc<Evidence>),
    /// The host could not be read, or nobody can tell where the object belongs.
    Unusable(Problem),
    /// The object is only going because its CRD is.
    Abandon,
    /// The cache is not what the host has, and will bring a new decision.
    Outdated,
}

/// The inputs of an object's plan, as the host has them.
pub struct Evidence {
    object: HostObject,
    status: FederatedStatus,
    preference: Option<Preference>,
    namespace: NamespaceState,
    approvals: Arc<Approvals>,
    staging: Option<Staging>,
    pub members: Arc<ListedMembers>,
    /// The version of the FederatedNamespace.
    pub namespace_version: Version,
    /// When the read began.
    pub asked: Instant,
}

/// The policy that stages a deletion, with the revisions that its status gives the members now.
struct Staging {
    deletion: Arc<StagedDeletion>,
    assignments: Result<Arc<RevisionAssignments>, Problem>,
}

impl Controller {
    /// Plans from the evidence alone. `members` must be those of the evidence.
    pub fn plan_from<'a>(&'a self, key: &'a Key, evidence: &'a Evidence, members: &'a [&'a Cluster]) -> Plan<'a> {
        let Evidence { object, status, preference, namespace, approvals, staging, .. } = evidence;
        let world = World {
            schedule: preference.as_ref().map(|preference| &preference.claim),
            rollout: staging
                .as_ref()
                .map(|it| Rollout { assignments: &it.assignments, object: &it.deletion.assignment.object }),
            is_unselected: object.declared.tombstone.is_some() && staging.is_none(),
            approvals,
            ..World::new(members, &self.host.system_namespace, namespace)
        };
        plan(object.source(key, &self.federated_kind, &self.target), world, object.inventory(status))
    }

    pub async fn read_host(&self, key: &Key, request: &RemovalRequest) -> FreshState {
        let fresh = self.try_read_host(key, request).await;
        fresh.unwrap_or_else(|error| FreshState::Unusable(unconfirmed_by_host(error)))
    }

    async fn try_read_host(&self, key: &Key, request: &RemovalRequest) -> Result<FreshState, ApiError> {
        let (asked, RemovalRequest { source, version, .. }) = (Instant::now(), request);
        let Some((meta, object)) = self.read_object(key, request).await? else { return Ok(FreshState::Outdated) };
        // An older version than ours means a restored host, which lacks part of what our inventory knows.
        if (meta.uid.as_str(), meta.generation) != (source.uid(), source.generation())
            || version.supersedes(meta.resource_version)
        {
            return Ok(FreshState::Outdated);
        }
        let (created, deleted) = (meta.creation_timestamp.clone(), meta.deletion_timestamp.clone());
        let mut staging = None;
        if let Some(deletion) = &request.staged {
            let Some(assignments) = deletion.assignment.refresh_assignments(&self.host, &meta.labels).await? else {
                return Ok(FreshState::Outdated);
            };
            staging = Some(Staging { deletion: deletion.clone(), assignments: Ok(assignments.into()) });
        }

        // A state that the watch has yet to bring may have had the finalizer `orphan`.
        if object.declared.deletion == Deletion::Cascading && object.version != *version {
            return Ok(FreshState::Outdated);
        }

        let mut preference = None;
        if !object.declared.deleting {
            if self.scheduler.is_some() {
                let found = self.host.find(&Preference::resource(), key).await?;
                preference = found.map(|(meta, json)| Preference::decode(meta, &json));
                if preference.is_none() && self.preferences_are_going().await? {
                    let message =
                        "the CRD of ReplicaSchedulingPreferences is being deleted, and one may have placed this copy";
                    return Ok(FreshState::Unusable(Problem::transient(Reason::RemovalHeld, message)));
                }
            }
        // The CRD is read after the object, so that a CRD which caused the deletion is seen going.
        } else if self.definition_is_going(deleted).await? {
            return Ok(FreshState::Abandon);
        }
        let (namespace, namespace_version) = match key.namespace() {
            Some(namespace) => match self.read_namespace(namespace, created).await? {
                Some(read) => read,
                None => return Ok(FreshState::Outdated),
            },
            None => (NamespaceState::NONE, Version::default()),
        };
        let members = match self.guard.members(asked).await {
            Ok(members) => members,
            Err(error) => return Ok(FreshState::Unusable(unconfirmed_by_host(error))),
        };
        let (status, approvals) = (object.status(), self.guard.approvals.borrow().clone());
        let evidence =
            Evidence { object, status, preference, namespace, approvals, staging, members, namespace_version, asked };
        Ok(FreshState::Evidence(evidence.into()))
    }

    /// Reads the object or its tombstone. A tombstone counts only while no other object has its name, since that object
    /// inherits the copies.
    async fn read_object(&self, key: &Key, request: &RemovalRequest) -> Result<Option<(Meta, HostObject)>, ApiError> {
        let found = self.host.find(&self.federated, key).await?;
        if !request.is_of_tombstone {
            return Ok(found.map(|(meta, json)| (meta.clone(), HostObject::decode(meta, &json))));
        }
        if found.is_some_and(|(meta, _)| meta.uid != request.source.uid() || !meta.is_deleting()) {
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
        let mut namespace = namespace_state(self.role, declared.as_ref(), &namespace);
        if let (Some(resource), NamespacePlacement::NotFederated) = (&self.namespace_resource, &namespace.placement) {
            // A CRD that is younger than the object was deleted and installed again, and came back empty.
            namespace.type_lost = self.definition(resource).await?.is_none_or(|definition| {
                definition.is_deleting() || (declared.is_none() && definition.creation_timestamp > object_created)
            });
        }
        Ok(Some((namespace, version)))
    }
}

pub fn unconfirmed(who: &str, cause: impl Display) -> Problem {
    Problem::transient(Reason::DeletionFailed, format!("the copy is kept until {who}: {cause}"))
}

pub fn unconfirmed_by_host(cause: impl Display) -> Problem {
    unconfirmed("the host confirms its removal", cause)
}
