//! Finds out who writes the statuses on the host. Without a leader they stay as they are, however the members change.

use anyhow::Result;
use federation_manager::reading::{LOCK_NAME, kubefed_lease_seconds};
use federation_runtime::{
    Key, Resource,
    pki::{Seconds, now},
};
use k8s_openapi::api::coordination::v1::Lease;

use super::lease::{CLOCK_SECONDS, Renewal, is_held};
use crate::client::{Client, ObjectRef, PartialObject, if_allowed};

/// Who leads the installation.
#[derive(Clone, Copy, PartialEq)]
pub enum Leader {
    Manager,
    /// KubeFed renews its own lock, so a manager stands by even if it holds the Lease.
    KubeFed,
    Nobody {
        /// The time since the Lease was last renewed, unless it was released.
        silent_for: Option<Seconds>,
    },
}

impl Leader {
    pub async fn read(host: &Client, namespace: &str) -> Result<Self> {
        let time = host.server_time().await.unwrap_or_else(now);
        let of_lease = ObjectRef::namespaced::<Lease>(namespace, LOCK_NAME);

        let (lease, kubefed_leads) =
            tokio::try_join!(host.get::<Lease>(&of_lease), kubefed_leads(host, namespace, time))?;
        let lease = lease.unwrap_or_default();
        Ok(match is_held(&lease, time) {
            _ if kubefed_leads => Self::KubeFed,
            true => Self::Manager,
            false => Self::Nobody { silent_for: Renewal::of(&lease).map(|renewal| time - renewal.by_server) },
        })
    }

    /// The note to print beside statuses, if they may mislead. `leader` is `None` for a user who may not read the
    /// Lease.
    pub fn caveat(leader: Option<Self>) -> Option<&'static str> {
        match leader {
            Some(Self::Manager) => None,
            Some(Self::KubeFed) => Some("KubeFed leads, and its statuses say nothing of health"),
            Some(Self::Nobody { .. }) => {
                Some("no manager holds the Lease, so every status may be out of date; `federation doctor` says more")
            }
            None => {
                Some("you may not get the managers' Lease, so it is not known whether one keeps the statuses current")
            }
        }
    }
}

/// Whether KubeFed has lately renewed its lock, which is a ConfigMap or an Endpoints.
pub async fn kubefed_leads(host: &Client, namespace: &str, server_time: Seconds) -> Result<bool> {
    let [in_config_map, in_endpoints] =
        ["configmaps", "endpoints"].map(|it| is_kubefeds(host, namespace, it, server_time));
    let (in_config_map, in_endpoints) = tokio::try_join!(in_config_map, in_endpoints)?;
    Ok(in_config_map || in_endpoints)
}

/// Whether KubeFed has lately renewed the lock of this resource. The API server dates that write in `managedFields`.
async fn is_kubefeds(host: &Client, namespace: &str, plural: &str, server_time: Seconds) -> Result<bool> {
    let (resource, key) = (Resource::new("", "v1", plural), Key::new(Some(namespace), LOCK_NAME));
    let Some(lock) = if_allowed(host.get_raw(&resource, &key).await)?.flatten() else { return Ok(false) };
    let entries = serde_json::from_slice::<PartialObject>(&lock.json)?.metadata.managed_fields.unwrap_or_default();
    let written = entries.into_iter().filter_map(|entry| Some(entry.time?.0.as_second())).max();
    let renewal = kubefed_lease_seconds(&lock.meta).zip(written);
    Ok(renewal.is_some_and(|(seconds, written)| server_time - written <= i64::from(seconds) + CLOCK_SECONDS))
}
