//! Reads the host afresh before any removal, and turns the gate's answer into permits.
//!
//! The caches say when to ask. Only what is read here can permit.

use std::{sync::Arc, time::Duration};

use federation_crds::{core::KubeFedCluster, marks::FIELD_MANAGER};
use federation_plan::{
    NamespaceGate, Problem, Reason, Source,
    gate::{Evidence, Purpose, Removal, decide},
};
use federation_runtime::{ApiError, Key, Meta, Priority, Request, Resource};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::{Controller, State, object::HostObject};
use crate::{
    clusters::member_of,
    host::namespaces,
    namespaces::{FederatedNamespace, keeps_contents, key_for},
    seats::Seat,
};

const READS_AT_ONCE: usize = 8;
const DEFINITION_POLL: Duration = Duration::from_secs(2);

enum Answer {
    /// One verdict for each member that was asked about.
    Verdicts(Vec<Result<Removal, Problem>>),
    /// The object is only going because its CRD is.
    Abandon,
    /// The cache is behind, and will bring a new decision.
    Outdated,
}

impl Controller {
    /// Returns whether the matter is settled. If not, it must be asked again.
    pub(super) async fn ask_gate(
        &self,
        key: &Key,
        uid: &str,
        source: &Arc<Source>,
        members: &[(Arc<str>, Purpose)],
    ) -> bool {
        let answer = self.read_and_decide(key, (uid, source.generation()), members).await.unwrap_or_else(|error| {
            let message = format!("the copy is kept until the host confirms its removal: {error}");
            Answer::Verdicts(vec![Err(Problem::passing(Reason::DeletionFailed, message)); members.len()])
        });

        let mut state = self.state.lock();
        let State { objects, seats, .. } = &mut *state;
        let Some(tracked) = objects.get_mut(key).filter(|tracked| tracked.decided) else { return true };
        let Some(decision) = tracked.decision.as_mut().filter(|decision| Arc::ptr_eq(&decision.source, source)) else {
            return true;
        };
        let verdicts = match answer {
            Answer::Verdicts(verdicts) => verdicts,
            Answer::Outdated => return false,
            Answer::Abandon => {
                tracked.abandoned = true;
                self.settle.push(key.clone(), Priority::Fresh);
                return true;
            }
        };
        let mut settled = true;
        for ((member, _), verdict) in members.iter().zip(verdicts) {
            let pair = decision.pairs.iter_mut().find(|pair| pair.member == *member);
            let (Some(pair), Some(channel), Some(copy)) =
                (pair, seats.get(member).and_then(Seat::channel), self.copy_key(key))
            else {
                continue;
            };
            match verdict {
                Ok(removal) => channel.permit(&copy, removal),
                Err(problem) => {
                    settled = false;
                    pair.refusal = (problem.reason != Reason::Pending).then(|| problem.into());
                }
            }
        }
        if settled {
            self.settle.push(key.clone(), decision.priority);
        }
        settled
    }

    async fn read_and_decide(
        &self,
        key: &Key,
        planned: (&str, i64),
        members: &[(Arc<str>, Purpose)],
    ) -> Result<Answer, ApiError> {
        let Some((meta, json)) = self
            .host
            .find(&self.federated, key)
            .await?
            .filter(|(meta, _)| (meta.uid.as_str(), meta.generation) == planned)
        else {
            return Ok(Answer::Outdated);
        };
        let (created, deleted) = (meta.creation_timestamp.clone(), meta.deletion_timestamp.clone());
        let declared = HostObject::decode(meta, &json).declared;
        // Read after the object, so that a CRD which caused the deletion is seen going.
        if declared.deleting && self.definition_is_going(deleted).await? {
            return Ok(Answer::Abandon);
        }
        let scheduled = if declared.deleting { None } else { self.read_scheduled_spec(key, &declared.spec).await? };
        let scheduled = match scheduled.transpose() {
            Ok(scheduled) => scheduled,
            Err(problem) => return Ok(Answer::Verdicts(vec![Err(problem); members.len()])),
        };
        let mut evidence = Evidence {
            spec: scheduled.as_deref().unwrap_or(&declared.spec),
            deleting: declared.deleting,
            orphan: declared.orphan,
            terms: declared.terms,
            delete_option: declared.delete_option.as_deref(),
            namespace: NamespaceGate::Open,
            namespace_orphaned: false,
            namespace_type_lost: false,
        };
        if let (Some(resource), Some(namespace)) = (&self.namespace_resource, key.namespace()) {
            self.read_namespace(resource, namespace, created, &mut evidence).await?;
        }

        let evidence = &evidence;
        let verdict = |(name, purpose): (Arc<str>, Purpose)| async move {
            let key = Key::new(Some(&self.host.system_namespace), &name);
            Ok::<_, ApiError>(match self.host.find_meta(&Resource::of::<KubeFedCluster>(), &key).await? {
                Some(cluster) if !cluster.is_deleting() => decide(evidence, &member_of(&cluster), purpose),
                _ => Err(Problem::passing(Reason::Pending, "the member has left, and keeps its copies")),
            })
        };
        stream::iter(members.to_vec()).map(verdict).buffered(READS_AT_ONCE).try_collect().await.map(Answer::Verdicts)
    }

    async fn read_namespace(
        &self,
        resource: &Resource,
        namespace: &str,
        object_created: Option<String>,
        evidence: &mut Evidence<'_>,
    ) -> Result<(), ApiError> {
        let found = self
            .host
            .find(resource, &key_for(namespace))
            .await?
            .map(|(meta, json)| FederatedNamespace::decode(meta, &json));
        let orphan = found.as_ref().map(|found| found.orphan);
        evidence.namespace = found.map_or(NamespaceGate::NotFederated, |found| found.gate);
        let unfederated = evidence.namespace == NamespaceGate::NotFederated;

        if orphan != Some(false) {
            // Read second, because the mark is set before the FederatedNamespace goes.
            let host_namespace =
                self.host.find_meta(&namespaces(), &Key::new(None, namespace)).await?.unwrap_or_default();
            let going = unfederated || host_namespace.is_deleting();
            evidence.namespace_orphaned = going && orphan.unwrap_or_else(|| keeps_contents(&host_namespace));
        }
        if unfederated {
            // A CRD that is younger than the object was deleted and installed again, and came back empty.
            evidence.namespace_type_lost = self.definition(resource).await?.is_none_or(|definition| {
                definition.is_deleting() || (orphan.is_none() && definition.creation_timestamp > object_created)
            });
        }
        Ok(())
    }

    /// Lets go of objects that were already waiting for a member when their CRD was deleted. No event tells of that.
    pub(super) async fn watch_for_lost_definition(&self) {
        loop {
            tokio::time::sleep(DEFINITION_POLL).await;
            if self.state.lock().blocked.is_empty() || !matches!(self.definition_is_going(None).await, Ok(true)) {
                continue;
            }
            let mut state = self.state.lock();
            for key in std::mem::take(&mut state.blocked) {
                if let Some(tracked) = state.objects.get_mut(&key).filter(|tracked| tracked.object.declared.deleting) {
                    tracked.abandoned = true;
                    self.settle.push(key, Priority::CatchUp);
                }
            }
        }
    }

    /// A CRD that is younger than an object's deletion has gone and been made again, and may have caused it.
    async fn definition_is_going(&self, object_deleted: Option<String>) -> Result<bool, ApiError> {
        if !self.reaches_definition(&self.federated).await? {
            return self.type_takes_no_objects().await;
        }
        match self.definition(&self.federated).await {
            Err(error) if error.code() == Some(403) => self.type_takes_no_objects().await,
            found => Ok(found?.is_none_or(|definition| {
                definition.is_deleting() || (object_deleted.is_some() && definition.creation_timestamp > object_deleted)
            })),
        }
    }

    /// For credentials that may not read CRDs: a server refuses any create, even a dry run, while the CRD is being deleted.
    async fn type_takes_no_objects(&self) -> Result<bool, ApiError> {
        let (api_version, kind) = (self.federated.api_version(), &self.federated_kind);
        let trial =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"generateName": "trial-"}, "spec": {}});
        let collection = self.federated.collection_path(Some(&self.host.system_namespace));
        let request = Request::create(collection, FIELD_MANAGER, trial.to_string().into_bytes()).query("dryRun", "All");
        match self.host.api.send(request.metadata()).await {
            Err(error) if error.to_string().contains("custom resource definition is terminating") => Ok(true),
            // Validation and admission come after that check.
            Err(error)
                if matches!(error.code(), Some(400 | 422)) || error.to_string().contains("is being terminated") =>
            {
                Ok(false)
            }
            outcome => outcome.map(|_| false),
        }
    }

    pub(super) async fn reaches_definition(&self, of: &Resource) -> Result<bool, ApiError> {
        self.host.reaches("get", &Resource::of::<CustomResourceDefinition>(), Some(&of.qualified_name())).await
    }

    pub(super) async fn definition(&self, of: &Resource) -> Result<Option<Meta>, ApiError> {
        let definitions = Resource::of::<CustomResourceDefinition>();
        self.host.find_meta(&definitions, &Key::new(None, &of.qualified_name())).await
    }
}
