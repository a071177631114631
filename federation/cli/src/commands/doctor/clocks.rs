//! The clocks of the leader and of this machine, each against that of the host's API server.

use anyhow::{Context, Result};
use federation_manager::reading::LOCK_NAME;
use federation_runtime::pki::{Seconds, now};
use k8s_openapi::api::coordination::v1::Lease;

use super::{Finding, Patient};
use crate::object::ObjectRef;

/// Well above the time that a request takes, and well below the five minutes by which certificates are backdated.
const TOLERANCE: Seconds = 60;

pub(super) async fn check(Patient { host, installation, .. }: &Patient<'_>) -> Result<Vec<Finding>> {
    let server_time = host.server_time().await.context("the host's API server does not tell its time")?;
    let mut findings = Vec::from_iter(compare("this machine", now() - server_time));
    let lease = host.get::<Lease>(&ObjectRef::namespaced::<Lease>(&installation.namespace, LOCK_NAME)).await?;
    match lease.as_ref().and_then(Renewal::of) {
        Some(renewal) => findings.extend(compare("the leading manager", renewal.by_leader - renewal.by_server)),
        None => findings.push(Finding::skipped("no manager holds the Lease, so the managers' clocks are unknown")),
    }
    Ok(findings)
}

fn compare(owner: &str, lead: Seconds) -> Option<Finding> {
    let direction = if lead < 0 { "behind" } else { "ahead of" };
    let message = format!("the clock of {owner} is {} s {direction} that of the host's API server", lead.abs());
    let remedy = "synchronise both with NTP: the dates of certificates and tokens depend on them";
    (lead.abs() > TOLERANCE).then(|| Finding::warning(message, remedy))
}

/// When a Lease that is held was last renewed, by two clocks.
pub(super) struct Renewal {
    by_leader: Seconds,
    pub by_server: Seconds,
}

impl Renewal {
    /// The API server dates the entry of `managedFields` that owns `renewTime` whenever that field changes.
    pub fn of(lease: &Lease) -> Option<Self> {
        let spec = lease.spec.as_ref()?;
        spec.holder_identity.as_ref().filter(|holder| !holder.is_empty())?;
        let by_leader = spec.renew_time.as_ref()?.0.as_second();
        let mut entries = lease.metadata.managed_fields.iter().flatten();
        let owner = entries
            .find(|entry| entry.fields_v1.as_ref().is_some_and(|set| set.0["f:spec"]["f:renewTime"].is_object()));
        let by_server = owner.and_then(|entry| entry.time.as_ref()).map_or(by_leader, |time| time.0.as_second());
        Some(Self { by_leader, by_server })
    }
}
