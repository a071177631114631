//! Whether a federated type's CRD is going, which deletes its objects and must keep their copies.

use std::time::Duration;

use federation_crds::marks::FIELD_MANAGER;
use federation_runtime::{ApiError, Key, Meta, Priority, Request, Resource};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use crate::{propagation::sync::Controller, shared::preferences::Preference};

const DEFINITION_POLL: Duration = Duration::from_secs(2);

/// The state of a federated type's CRD.
pub enum DefinitionState {
    /// The CRD is gone or being deleted.
    Going,
    /// The CRD stays. The time of its creation is unknown to credentials that may not read it.
    InPlace { created: Option<String> },
}

impl DefinitionState {
    /// Whether the CRD is going. One that is younger than an object's deletion counts too: it has gone and been made
    /// again, and may have caused that deletion.
    pub fn is_going(&self, object_deleted: Option<&String>) -> bool {
        match self {
            Self::Going => true,
            Self::InPlace { created } => object_deleted.is_some() && created.as_ref() > object_deleted,
        }
    }
}

impl Controller {
    /// Lets go of objects that were already waiting for a member when their CRD was deleted. No event tells of that.
    pub async fn watch_for_lost_definition(&self) {
        loop {
            tokio::time::sleep(DEFINITION_POLL).await;
            if self.state.lock().blocked.is_empty() || !matches!(self.definition_is_going(None).await, Ok(true)) {
                continue;
            }
            let mut state = self.state.lock();
            for key in std::mem::take(&mut state.blocked) {
                if let Some(tracked) = state.objects.get_mut(&key).filter(|tracked| tracked.object.declared.deleting) {
                    tracked.abandoned = true;
                    self.host_queue.push(key, Priority::Low);
                }
            }
        }
    }

    pub async fn definition_is_going(&self, object_deleted: Option<String>) -> Result<bool, ApiError> {
        Ok(self.definition_state().await?.is_going(object_deleted.as_ref()))
    }

    pub async fn definition_state(&self) -> Result<DefinitionState, ApiError> {
        if self.may_read_definition(&self.federated).await? {
            match self.definition(&self.federated).await {
                Err(error) if error.code() == Some(403) => {}
                found => {
                    let staying = found?.filter(|definition| !definition.is_deleting());
                    let in_place =
                        |definition: Meta| DefinitionState::InPlace { created: definition.creation_timestamp };
                    return Ok(staying.map_or(DefinitionState::Going, in_place));
                }
            }
        }
        let is_going = self.type_takes_no_objects().await?;
        Ok(if is_going { DefinitionState::Going } else { DefinitionState::InPlace { created: None } })
    }

    /// Whether the CRD is going, for credentials that may not read CRDs. A server refuses any create, even a dry run,
    /// while the CRD is being deleted.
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

    /// Whether the CRD of preferences is being deleted. Once it has gone, reading a preference fails, which holds the
    /// removal too.
    pub async fn preferences_are_going(&self) -> Result<bool, ApiError> {
        let preferences = Preference::resource();
        Ok(self.may_read_definition(&preferences).await?
            && self.definition(&preferences).await?.is_none_or(|definition| definition.is_deleting()))
    }

    async fn may_read_definition(&self, of: &Resource) -> Result<bool, ApiError> {
        self.host.may_access("get", &Resource::of::<CustomResourceDefinition>(), Some(&of.qualified_name())).await
    }

    pub async fn definition(&self, of: &Resource) -> Result<Option<Meta>, ApiError> {
        let definitions = Resource::of::<CustomResourceDefinition>();
        self.host.find_meta(&definitions, &Key::new(None, &of.qualified_name())).await
    }
}
