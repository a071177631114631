//! Checks the clocks of the leader and of this machine against that of the host's API server.

use anyhow::{Context, Result};
use federation_manager::reading::LOCK_NAME;
use federation_runtime::pki::{Seconds, now};
use k8s_openapi::api::coordination::v1::Lease;

use super::{finding::Finding, input::CheckInput};
use crate::{client::ObjectRef, fleet::lease::Renewal};

/// The largest offset that passes. It is well above the time that a request takes, and well below the five minutes by
/// which certificates are backdated.
const TOLERANCE: Seconds = 60;

pub(super) async fn check(CheckInput { host, installation, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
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
