//! Reads the host afresh before any removal. The caches say when to ask, but only what is read here can permit.

use federation_crds::federated::FederatedStatus;
use federation_plan::{
    NamespaceGate, Problem,
    gate::Evidence,
    guard::{Choice, Surroundings},
};
use federation_runtime::{ApiError, Key, Version};
use serde_json::json;
use tokio::time::Instant;

use super::{
    Controller,
    object::{Declared, HostObject},
    verdict::Question,
};
use crate::{
    host::namespaces,
    namespaces::{Declaration, Standing, key_for},
};

pub(super) enum Reading {
    Facts(Box<Facts>),
    /// Nobody can tell where the object belongs.
    Unusable(Problem),
    /// The object is only going because its CRD is.
    Abandon,
    /// The cache is not what the host has, and will bring a new decision.
    Outdated,
}

/// What the host says of an object, for all members alike.
pub(super) struct Facts {
    pub declared: Declared,
    pub status: FederatedStatus,
    /// `None` if the object is being deleted.
    pub choice: Option<Choice>,
    pub standing: Standing,
    /// That of the FederatedNamespace.
    pub namespace_version: Version,
    /// When the reading began.
    pub asked: Instant,
    /// With any preference's split in it.
    scheduled_spec: String,
}

impl Facts {
    pub fn evidence(&self) -> Evidence<'_> {
        Evidence {
            spec: &self.scheduled_spec,
            deleting: self.declared.deleting,
            orphan: self.declared.orphan,
            terms: self.declared.terms,
            delete_option: self.declared.delete_option.as_deref(),
            namespace: self.standing.around.gate.clone(),
            namespace_orphaned: self.standing.orphaned,
        }
    }
}

impl Controller {
    pub(super) async fn read_host(
        &self,
        key: &Key,
        Question { source, version, .. }: &Question,
    ) -> Result<Reading, ApiError> {
        let asked = Instant::now();
        let Some((meta, json)) = self.host.find(&self.federated, key).await? else { return Ok(Reading::Outdated) };
        // An older version than ours means a restored host, of which our ledger knows too much.
        if (meta.uid.as_str(), meta.generation) != (source.uid(), source.generation())
            || version.supersedes(meta.resource_version)
        {
            return Ok(Reading::Outdated);
        }
        let (created, deleted) = (meta.creation_timestamp.clone(), meta.deletion_timestamp.clone());
        let object = HostObject::decode(meta, &json);
        let (status, declared) = (object.status(), object.declared);

        let (mut choice, mut scheduled_spec) = (None, String::new());
        if !declared.deleting {
            let scheduled = self.read_scheduled_spec(key, &declared.spec).await?.and_then(|(spec, placer)| {
                Ok((Some(Choice::of(&spec, placer, &status, declared.generation)?), json!(spec).to_string()))
            });
            (choice, scheduled_spec) = match scheduled {
                Ok(scheduled) => scheduled,
                Err(problem) => return Ok(Reading::Unusable(problem)),
            };
        // Read after the object, so that a CRD which caused the deletion is seen going.
        } else if self.definition_is_going(deleted).await? {
            return Ok(Reading::Abandon);
        }
        let (standing, namespace_version) = match key.namespace() {
            Some(namespace) => self.read_namespace(namespace, created).await?,
            None => (Standing { around: Surroundings::NONE, orphaned: false }, Version::default()),
        };
        Ok(Reading::Facts(
            Facts { declared, status, choice, standing, namespace_version, asked, scheduled_spec }.into(),
        ))
    }

    async fn read_namespace(
        &self,
        name: &str,
        object_created: Option<String>,
    ) -> Result<(Standing, Version), ApiError> {
        let (mut declared, mut version) = (None, Version::default());
        if let Some(resource) = &self.namespace_resource
            && let Some((meta, json)) = self.host.find(resource, &key_for(name)).await?
        {
            version = meta.resource_version;
            declared = Some(Declaration::decode(meta, &json));
        }
        let namespace = self.host.find_meta(&namespaces(), &Key::new(None, name)).await?.unwrap_or_default();
        let mut standing = Standing::of(self.role, declared.as_ref(), &namespace);
        if let (Some(resource), NamespaceGate::NotFederated) = (&self.namespace_resource, &standing.around.gate) {
            // A CRD that is younger than the object was deleted and installed again, and came back empty.
            standing.around.type_lost = self.definition(resource).await?.is_none_or(|definition| {
                definition.is_deleting() || (declared.is_none() && definition.creation_timestamp > object_created)
            });
        }
        Ok((standing, version))
    }
}
