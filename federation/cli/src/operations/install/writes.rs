//! All writes of one `install`. They are checked together, and only then made.

use anyhow::Result;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Namespace;
use serde_json::json;

use super::{crds, existing::Existing, orphan_policy, webhooks};
use crate::{
    client::{ObjectRef, Operation, PartialObject, PlannedWrite},
    operations::deploy::manager::ManagerManifests,
};

/// The writes, in the order in which they are made. Each has been checked as far as the host can before the first.
pub struct Writes {
    kubefeds_webhooks: Vec<PlannedWrite>,
    definitions: Vec<PlannedWrite>,
    namespace: PlannedWrite,
    has_orphan_policy: bool,
    /// The FederatedTypeConfigs and the KubeFedConfig.
    configs: Vec<PlannedWrite>,
    manager: Option<ManagerManifests>,
}

impl Writes {
    /// Adds what every installation needs to `configs` and `manager`, and fails if the host would refuse any of it.
    pub async fn check(
        found: &Existing<'_>,
        may_change_definitions: bool,
        configs: Vec<PlannedWrite>,
        manager: Option<ManagerManifests>,
    ) -> Result<Self> {
        let host = found.host;
        let kubefeds_webhooks = webhooks::removals(found).await?;
        let definitions = if may_change_definitions { crds::prepare(found).await? } else { Vec::new() };
        let namespace = ObjectRef::cluster_scoped::<Namespace>(found.namespace);
        let has_namespace = host.get::<PartialObject>(&namespace).await?.is_some();
        let namespace = namespace.planned(if has_namespace { Operation::Keep } else { Operation::Create(json!({})) });
        let has_orphan_policy = orphan_policy::may_write(found).await?;
        let policy = if has_orphan_policy { Vec::from(orphan_policy::writes(found).await?) } else { Vec::new() };
        for write in kubefeds_webhooks.iter().chain([&namespace]).chain(&policy) {
            write.dry_run(host).await?;
        }

        // A dry run of a config would be judged by a CRD or a webhook that is gone by the time of the write.
        let can_try_configs = !kubefeds_webhooks.iter().chain(&definitions).any(PlannedWrite::is_change);
        let check = async |write: &PlannedWrite| match can_try_configs {
            true => write.dry_run(host).await.map(drop),
            false => write.check_right(host).await,
        };
        try_join_all(configs.iter().map(check)).await?;
        Ok(Self { kubefeds_webhooks, definitions, namespace, has_orphan_policy, configs, manager })
    }

    pub async fn carry_out(self, found: &Existing<'_>) -> Result<()> {
        let host = found.host;
        for removal in self.kubefeds_webhooks {
            removal.carry_out(host).await?;
        }
        crds::apply(host, self.definitions).await?;
        self.namespace.carry_out(host).await?;
        // The policy names the namespace's UID, which may not have been known until now.
        let policy = if self.has_orphan_policy { Vec::from(orphan_policy::writes(found).await?) } else { Vec::new() };
        for write in policy.into_iter().chain(self.configs) {
            write.carry_out(host).await?;
        }
        match self.manager {
            Some(manager) => manager.apply(host).await,
            None => Ok(()),
        }
    }
}
