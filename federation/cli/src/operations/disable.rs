//! Takes types out of an installation, with or without its manager, and keeps their copies.
//!
//! Federated objects are never deleted one by one, since a manager would then delete their copies. They go only with
//! their CRD, and the manager checks for that before every removal.

use std::time::Duration;

use anyhow::{Context, Result};
use federation_crds::{
    core::{ApiResource, ControllerState, FederatedTypeConfig, KubeFedConfig, Scope},
    marks::{SYNC_FINALIZER, TYPE_CONFIG_FINALIZER},
};
use federation_plan::source::without_overdue_orphan;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::deploy::rights::revoke_type;
use crate::{
    client::{Client, ObjectRef, PartialObject, if_allowed, is_missing, resource_of, status_code, wait_for},
    fleet::types::configs::{NOT_FEDERATED, config_ref, configs, crd_ref, full_name, is_federated, settings_ref},
};

const WRITES_AT_ONCE: usize = 16;
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(90);

/// An installation from which types are leaving, and what else on the host depends on them.
pub struct TypeRemoval<'a> {
    host: &'a Client,
    namespace: &'a str,
    pub settings: Option<KubeFedConfig>,
    pub leaving: Vec<FederatedTypeConfig>,
    /// The configs of every installation, less those that are leaving.
    staying: Vec<FederatedTypeConfig>,
    /// The KubeFedConfigs of all installations, or `None` if the user may not list beyond this namespace.
    installations: Option<Vec<KubeFedConfig>>,
}

impl<'a> TypeRemoval<'a> {
    pub async fn read(host: &'a Client, namespace: &'a str, leaves: impl Fn(&str) -> bool) -> Result<Self> {
        let settings = host.get(&settings_ref(namespace)).await?;
        let everywhere = if_allowed(tokio::try_join!(configs(host, None), host.list_valid::<KubeFedConfig>(None)))?;
        let (all, installations) = match everywhere {
            Some((all, installations)) => (all, Some(installations)),
            None => (configs(host, Some(namespace)).await?, None),
        };
        let (leaving, staying) = all
            .into_iter()
            .partition(|config| config.metadata.namespace.as_deref() == Some(namespace) && leaves(&config.name_any()));
        Ok(Self { host, namespace, settings, leaving, staying, installations })
    }

    /// Why the CRDs that all installations share must stay, if they must.
    pub fn other_installation(&self) -> Option<String> {
        let Some(installations) = &self.installations else {
            return Some("this context may not look for other installations".into());
        };
        let namespaces =
            installations.iter().map(ResourceExt::namespace).chain(self.staying.iter().map(ResourceExt::namespace));
        namespaces
            .flatten()
            .find(|namespace| namespace != self.namespace)
            .map(|namespace| format!("there is an installation in {namespace}"))
    }

    /// Why the CRD of a federated type must stay, if it must.
    pub async fn reason_to_keep(&self, federated: &ApiResource) -> Result<Option<String>> {
        if let Some(reason) = self.other_user(federated) {
            return Ok(Some(reason));
        }
        // Deleting an unrelated CRD would delete its objects.
        let stored = self.host.get(&crd_ref(&federated.qualified_name())).await?;
        Ok(stored.is_some_and(|stored| !is_federated(&stored)).then(|| NOT_FEDERATED.into()))
    }

    fn other_user(&self, federated: &ApiResource) -> Option<String> {
        let user = self.users(federated).next();
        let user = user.map(|config| format!("the FederatedTypeConfig {} uses it", full_name(config)));
        user.or_else(|| self.other_installation().filter(|_| self.installations.is_none()))
    }

    fn users(&self, federated: &ApiResource) -> impl Iterator<Item = &FederatedTypeConfig> {
        let name = federated.qualified_name();
        self.staying.iter().filter(move |config| config.spec.federated_type.qualified_name() == name)
    }

    fn is_synced_by_others(&self, federated: &ApiResource, object: &PartialObject) -> bool {
        self.users(federated).filter(|config| config.spec.propagation.is_enabled()).any(|config| {
            let namespace = &config.metadata.namespace;
            let mut installations = self.installations.iter().flatten().chain(&self.settings);
            *namespace == object.metadata.namespace
                || installations
                    .any(|found| found.metadata.namespace == *namespace && found.spec.scope == Scope::Cluster)
        })
    }

    fn config_ref(&self, config: &FederatedTypeConfig) -> ObjectRef {
        config_ref(self.namespace, &config.name_any())
    }

    /// Turns propagation off. Returns whether every config has reported, within `limit`, that its controller has
    /// stopped.
    pub async fn stop(&self, limit: Duration) -> Result<bool> {
        for config in self.leaving.iter().filter(|config| config.spec.propagation.is_enabled()) {
            self.host.merge_unreported(&self.config_ref(config), json!({"spec": {"propagation": "Disabled"}})).await?;
        }
        let runs = |config: &FederatedTypeConfig| {
            self.leaving.iter().any(|leaving| leaving.uid() == config.uid())
                && config
                    .status
                    .as_ref()
                    .is_some_and(|status| status.propagation_controller == ControllerState::Running)
        };
        let stopped = async || Ok((!configs(self.host, Some(self.namespace)).await?.iter().any(runs)).then_some(()));
        Ok(self.host.report.is_dry_run() || wait_for(limit, stopped).await?.is_some())
    }

    /// Takes our finalizer off the objects that no other installation syncs, so that nothing waits for a manager.
    pub async fn remove_finalizers(&self, federated: &ApiResource) -> Result<()> {
        let confined = self.settings.as_ref().is_some_and(|settings| settings.spec.scope == Scope::Namespaced);
        if self.host.report.is_dry_run() || (confined && !federated.is_namespaced()) {
            return Ok(());
        }
        let is_done = async || {
            Ok(self.remove_finalizers_once(federated, confined.then_some(self.namespace)).await?.then_some(()))
        };
        wait_for(REMOVAL_TIMEOUT, is_done).await?.with_context(|| {
            let name = federated.qualified_name();
            format!("the finalizers of {name} keep coming back: stop the manager, and run the command again")
        })
    }

    /// Makes one pass over the objects. Returns whether none had a finalizer to remove.
    async fn remove_finalizers_once(&self, federated: &ApiResource, namespace: Option<&str>) -> Result<bool> {
        let mut finalized: Vec<PartialObject> = self.host.list(&resource_of(federated), namespace).await?;
        finalized
            .retain(|object| has_finalizer(object, SYNC_FINALIZER) && !self.is_synced_by_others(federated, object));
        let remove_finalizers = async |object: &PartialObject| {
            let address = ObjectRef::new(federated, object.metadata.namespace.as_deref(), object.name());
            remove_finalizer(self.host, &address, object, SYNC_FINALIZER).await
        };
        stream::iter(&finalized).map(Ok).try_for_each_concurrent(WRITES_AT_ONCE, remove_finalizers).await?;
        Ok(finalized.is_empty())
    }

    /// Deletes a CRD, and with it every object of the type. Returns whether there was one.
    pub async fn remove_crd(&self, definition: &ApiResource) -> Result<bool> {
        let object = crd_ref(&definition.qualified_name());
        let Some(found) = self.host.get::<PartialObject>(&object).await? else { return Ok(false) };
        self.host.delete(&object, found.uid()).await?;
        self.wait_until_gone(&object, async |_| self.remove_finalizers_once(definition, None).await.map(drop)).await?;
        Ok(true)
    }

    pub async fn remove_config(&self, config: &FederatedTypeConfig) -> Result<()> {
        let object = self.config_ref(config);
        self.host.delete(&object, &config.uid().unwrap_or_default()).await?;
        self.wait_until_gone(&object, async |found| {
            remove_finalizer(self.host, &object, found, TYPE_CONFIG_FINALIZER).await
        })
        .await?;
        let scope = self.settings.as_ref().map(|settings| settings.spec.scope).unwrap_or_default();
        revoke_type(self.host, self.namespace, scope, &config.spec).await
    }

    async fn wait_until_gone(
        &self,
        object: &ObjectRef,
        unblock: impl AsyncFn(&PartialObject) -> Result<()>,
    ) -> Result<()> {
        if self.host.report.is_dry_run() {
            return Ok(());
        }
        let is_gone = async || match self.host.get::<PartialObject>(object).await? {
            Some(found) if found.metadata.deletion_timestamp.is_some() => unblock(&found).await.map(|()| None),
            _ => Ok(Some(())),
        };
        wait_for(REMOVAL_TIMEOUT, is_gone).await?.with_context(|| {
            format!(
                "{object} is still being deleted after {REMOVAL_TIMEOUT:?}\nLook for other controllers' finalizers on it \
                 or on its objects, and run the command again."
            )
        })
    }
}

fn has_finalizer(object: &PartialObject, finalizer: &str) -> bool {
    object.metadata.finalizers.iter().flatten().any(|each| each == finalizer)
}

/// Removes a finalizer. A conflict with another writer, such as a manager that does the same, is ignored, since the
/// caller looks again.
async fn remove_finalizer(host: &Client, address: &ObjectRef, object: &PartialObject, finalizer: &str) -> Result<()> {
    if !has_finalizer(object, finalizer) {
        return Ok(());
    }
    let deleted_at = object.metadata.deletion_timestamp.as_ref().map(|at| at.0.as_second());
    let finalizers = object.metadata.finalizers.as_deref().unwrap_or_default();
    let mut others = without_overdue_orphan(finalizers, deleted_at, Timestamp::now().as_second());
    others.retain(|each| each != finalizer);
    let patch = json!({"metadata": {"finalizers": others, "resourceVersion": object.metadata.resource_version}});
    match host.merge_unreported(address, patch).await {
        Err(error) if is_missing(&error) || status_code(&error) == Some(409) => Ok(()),
        outcome => outcome,
    }
}
