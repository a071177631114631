//! The holds that the statuses of federated objects tell of, and the approvals that answer them.

pub mod approvals;
mod grouping;

use anyhow::{Result, bail};
use federation_crds::federated::FederatedStatus;
use federation_plan::{
    guard::{Action, Approvals, Causes, ticket},
    status::holds,
};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

pub use self::grouping::{HeldCopy, Listing, group};
use crate::{cluster::Listed, host::Host, types};

#[derive(Deserialize)]
struct Federated {
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl Listed for Federated {
    const METADATA_ONLY: bool = false;
}

/// What the host has.
#[derive(Default)]
pub struct Found {
    pub waiting: Vec<HeldCopy>,
    /// Also of holds that are being carried out, or whose member is away.
    pub open_tickets: Vec<String>,
}

pub async fn read(host: &Host<'_>, approvals: &Approvals) -> Result<Found> {
    let mut found = Found::default();
    for config in types::configs(&host.cluster, Some(&host.namespace)).await? {
        let (target, federated) = (&config.spec.target_type, &config.spec.federated_type);
        if !config.spec.propagation.is_enabled() || (host.confined_to().is_some() && !target.is_namespaced()) {
            continue;
        }
        for Federated { metadata, status } in host.cluster.list_all(&federated.into(), host.confined_to()).await? {
            let status: FederatedStatus = serde_json::from_value(status).unwrap_or_default();
            let generation = metadata.generation.unwrap_or_default();
            let ticket =
                |member: &str, hold| ticket(metadata.uid.as_deref().unwrap_or_default(), generation, member, hold);
            let open = status.clusters.iter().filter_map(|entry| Some(ticket(&entry.name, entry.hold.as_ref()?)));
            found.open_tickets.extend(open);
            // A hold of an earlier generation says nothing of what would happen now.
            for (entry, hold) in holds(&status).filter(|_| status.observed_generation == Some(generation)) {
                let (Some(action), ticket) = (Action::of(hold), ticket(&entry.name, hold)) else { continue };
                found.waiting.push(HeldCopy {
                    kind: target.kind.clone(),
                    namespace: metadata.namespace.clone().filter(|_| target.is_namespaced()),
                    name: metadata.name.clone().unwrap_or_default(),
                    is_namespace: target.group.is_empty() && target.kind == "Namespace",
                    member: entry.name.clone(),
                    action,
                    causes: Causes::of(hold),
                    message: entry.message.clone().unwrap_or_default(),
                    answer: approvals.answer(&ticket),
                    ticket,
                });
            }
        }
    }
    Ok(found)
}

/// The listings with these ids, or an error if one is not there.
pub fn choose<'a>(all: &'a [Listing], ids: &[String]) -> Result<Vec<&'a Listing>> {
    if let Some(unknown) = ids.iter().find(|id| all.iter().all(|listing| !listing.id.eq_ignore_ascii_case(id))) {
        bail!(
            "there is no hold {unknown:?}: it has ended, or no longer covers the same copies\nRun `federation holds` \
             for the present ones."
        );
    }
    Ok(all.iter().filter(|listing| ids.iter().any(|id| listing.id.eq_ignore_ascii_case(id))).collect())
}
