//! Reads an object and the inputs of its plan afresh from the host. Only what is read here can permit a removal.

use std::sync::Arc;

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
use futures::future::join_all;
use tokio::time::Instant;

use super::shared_reads::{SharedReads, Wanted, unconfirmed_by_host};
use crate::{
    propagation::{
        guard::ListedMembers,
        sync::{Controller, decision::StagedDeletion, member_changes::FleetVersion},
    },
    shared::{federated::HostObject, namespaces::key_for, preferences::Preference},
};

/// The removals of one object that wait for a permit.
pub struct RemovalRequest {
    pub key: Key,
    /// The mark of the decision that asks, which has the object's UID and generation.
    pub source: Arc<SourceMark>,
    /// The state of the members when the review began.
    pub fleet: FleetVersion,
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
    preference: Option<Arc<Preference>>,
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

/// An object that the host has just shown to be the one that its request is about.
struct ConfirmedObject {
    meta: Meta,
    object: HostObject,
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

    /// Answers each request, in their order. Every read begins after this call, so none is older than a request. The
    /// objects are read first, and then all that they share.
    pub async fn read_host(&self, requests: &[Arc<RemovalRequest>]) -> Vec<FreshState> {
        let asked = Instant::now();
        let objects = join_all(requests.iter().map(|request| self.confirm_object(request))).await;
        let mut wanted = Wanted::default();
        for (request, confirmed) in requests.iter().zip(&objects) {
            let Ok(Some(ConfirmedObject { object, .. })) = confirmed else { continue };
            wanted.members = true;
            wanted.policies.extend(request.staged.as_ref().map(|deletion| deletion.assignment.key.clone()));
            wanted.namespaces.extend(request.key.namespace().map(String::from));
            if object.declared.deleting {
                wanted.definition = true;
            } else if self.scheduler.is_some() {
                wanted.preferences.insert(request.key.clone());
            }
        }
        let shared = self.read_shared(wanted, asked).await;
        let state = |(request, confirmed): (&Arc<RemovalRequest>, _)| match confirmed {
            Ok(Some(confirmed)) => self.assemble(request, confirmed, &shared).unwrap_or_else(FreshState::Unusable),
            Ok(None) => FreshState::Outdated,
            Err(error) => FreshState::Unusable(unconfirmed_by_host::<ApiError>(error)),
        };
        requests.iter().zip(objects).map(state).collect()
    }

    /// `None` if the cache is not what the host has.
    async fn confirm_object(&self, request: &RemovalRequest) -> Result<Option<ConfirmedObject>, ApiError> {
        let RemovalRequest { key, source, version, .. } = request;
        let _turn = self.turn_to_read().await;
        let Some((meta, object)) = self.read_object(key, request).await? else { return Ok(None) };
        let is_outdated = (meta.uid.as_str(), meta.generation) != (source.uid(), source.generation())
            // An older version than ours means a restored host, which lacks part of what our inventory knows.
            || version.supersedes(meta.resource_version)
            // A state that the watch has yet to bring may have had the finalizer `orphan`.
            || (object.declared.deletion == Deletion::Cascading && object.version != *version);
        Ok((!is_outdated).then_some(ConfirmedObject { meta, object }))
    }

    fn assemble(
        &self,
        request: &RemovalRequest,
        ConfirmedObject { meta, object }: ConfirmedObject,
        shared: &SharedReads,
    ) -> Result<FreshState, Problem> {
        let mut staging = None;
        if let Some(deletion) = &request.staged {
            let assignment = &deletion.assignment;
            let found = shared.policies.get(&assignment.key)?.zip(assignment.revisions.as_ref().ok());
            let refreshed = found.and_then(|(policy, known)| {
                assignment.policy.refresh_assignments(&policy.meta, &policy.json, known, &meta.labels)
            });
            let Some(assignments) = refreshed else { return Ok(FreshState::Outdated) };
            staging = Some(Staging { deletion: deletion.clone(), assignments: Ok(assignments.into()) });
        }

        let mut preference = None;
        if object.declared.deleting {
            if shared.definition.get()?.is_going(meta.deletion_timestamp.as_ref()) {
                return Ok(FreshState::Abandon);
            }
        } else if self.scheduler.is_some() {
            preference = shared.preferences.get(&request.key)?.cloned();
            if preference.is_none() && *shared.preferences_are_going.get()? {
                let message =
                    "the CRD of ReplicaSchedulingPreferences is being deleted, and one may have placed this copy";
                return Err(Problem::transient(Reason::RemovalHeld, message));
            }
        }
        let (namespace, namespace_version) = match request.key.namespace() {
            Some(namespace) => match self.namespace_from(shared, namespace, meta.creation_timestamp)? {
                Some(read) => read,
                None => return Ok(FreshState::Outdated),
            },
            None => (NamespaceState::NONE, Version::default()),
        };
        let (members, asked) = (shared.members.get()?.clone(), shared.asked);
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
    fn namespace_from(
        &self,
        shared: &SharedReads,
        name: &str,
        object_created: Option<String>,
    ) -> Result<Option<(NamespaceState, Version)>, Problem> {
        let declared = shared.declarations.get(&key_for(name))?;
        let watched = self.state.lock().namespaces.get(&key_for(name)).map(|it| it.deletion);
        if declared.is_some_and(|it| it.deletion == Deletion::Cascading) && watched != Some(Deletion::Cascading) {
            return Ok(None);
        }
        let mut namespace = shared.namespace_state(self.role, name)?;
        if self.namespace_resource.is_some() && namespace.placement == NamespacePlacement::NotFederated {
            // A CRD that is younger than the object was deleted and installed again, and came back empty.
            namespace.type_lost = shared.namespace_definition.get()?.as_ref().is_none_or(|definition| {
                definition.is_deleting() || (declared.is_none() && definition.creation_timestamp > object_created)
            });
        }
        Ok(Some((namespace, declared.map(|it| it.version).unwrap_or_default())))
    }
}
