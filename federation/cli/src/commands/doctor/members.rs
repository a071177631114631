//! Checks the members: whether they answer, which types they serve, and which copies they have.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use federation_crds::{core::KubeFedCluster, marks::READMIT_ANNOTATION};
use federation_runtime::controller::conditions::some_of;
use kube::ResourceExt;

use super::{finding::Finding, input::CheckInput, objects};
use crate::fleet::{
    conditions,
    copies::{FleetCopies, TypeCopies},
    installation::Installation,
    overview::{HostList, Overview},
};

pub(super) fn reachability(input: &CheckInput<'_>, copies: &FleetCopies) -> Result<Vec<Finding>> {
    let (mut findings, unreachable) = (Vec::new(), copies.unreachable());
    for cluster in input.clusters()? {
        let name = cluster.name_any();
        let report = conditions::readiness(cluster);
        if let Some(waiting) = awaited_readmission(cluster) {
            findings.push(waiting);
        } else if !cluster.is_ready() {
            let cause = report.and_then(|it| it.message.as_deref()).unwrap_or("no manager has reported on it");
            let place = if cluster.spec.is_pull() {
                "its agent's pod and log"
            } else {
                "the way from the host to its API server"
            };
            let remedy =
                format!("check {place}; if the cluster is gone for good, run `federation unjoin {name} --force`");
            findings.push(Finding::failure(format!("{name} is not ready: {cause}"), remedy));
        } else if let Some(cause) = unreachable.get(&*name) {
            let remedy = format!("to check its types and strays, add a context named {name} to your kubeconfig");
            findings.push(Finding::warning(
                format!("{name} is reported ready, but cannot be asked from here: {cause}"),
                remedy,
            ));
        }
    }
    let none = || Finding::warning("there is no member", "add one with `federation join`");
    findings.extend(input.clusters()?.is_empty().then(none));
    Ok(findings)
}

fn awaited_readmission(cluster: &KubeFedCluster) -> Option<Finding> {
    let (name, ids) = (cluster.name_any(), cluster.readmission_requests());
    let id = ids.first()?;
    if ids.len() > 1 {
        return Some(Finding::failure(
            format!(
                "{name} is not ready: several callers ask to be readmitted as its agent, with the requests {}",
                ids.join(", ")
            ),
            format!(
                "a key of the member may be stolen; find the ID in its agent's log, and run `federation readmit {name} --request ID`"
            ),
        ));
    }
    let remedy = if cluster.annotations().get(READMIT_ANNOTATION).is_some_and(|approved| approved == id) {
        "the request has been approved, so let the agent call again".into()
    } else {
        format!(
            "if you expect this member back, run `federation readmit {name}`; if not, `federation unjoin {name} --force`"
        )
    };
    Some(Finding::failure(
        format!("{name} is not ready: its agent asks to be readmitted, with the request {id}"),
        remedy,
    ))
}

fn answers(copies: &FleetCopies) -> Result<impl Iterator<Item = TypeCopies<'_>>> {
    ensure!(copies.has_answers(), "no member could be asked");
    Ok(copies.answers())
}

/// The findings that say which members or objects are missing from a check that compares the two.
fn omissions(copies: &FleetCopies, overview: &Overview) -> Vec<Finding> {
    let unreachable = some_of(copies.unreachable().into_keys());
    let members =
        (!unreachable.is_empty()).then(|| Finding::skipped(format!("these could not be asked: {unreachable}")));
    members.into_iter().chain(objects::omission(overview)).collect()
}

/// Finds the types that a member does not serve although an object of that type is placed there.
pub(super) fn served_types(copies: &FleetCopies, overview: Option<&Overview>) -> Result<Vec<Finding>> {
    let overview = overview.context("the federated objects cannot be listed")?;
    let is_placed = |member: &str, type_: &str| {
        overview.rows().any(|row| row.type_name == *type_ && row.clusters.iter().any(|copy| copy.name == *member))
    };
    let mut lacking = BTreeMap::<_, Vec<_>>::new();
    for answer in answers(copies)?.filter(|it| it.keys.is_none() && is_placed(it.member, it.type_name)) {
        lacking.entry(answer.type_name).or_default().push(answer.member);
    }
    let finding = |(type_, members): (_, Vec<_>)| {
        Finding::warning(
            format!("{type_} is not served in {}", some_of(members)),
            "install its CRD there, or place no such object there",
        )
    };
    Ok(lacking.into_iter().map(finding).chain(omissions(copies, overview)).collect())
}

pub(super) fn strays(
    installation: &Installation,
    copies: &FleetCopies,
    overview: Option<&Overview>,
) -> Result<Vec<Finding>> {
    installation.require_settings()?;
    let overview = overview.context("the federated objects cannot be listed")?;
    let mut strays = Vec::new();
    for TypeCopies { member, type_name, keys } in answers(copies)? {
        let listed = overview.lists.iter().find_map(|read| match &read.list {
            HostList::Objects(type_) if type_.name == *type_name => Some((type_, read.namespace.as_deref())),
            _ => None,
        });
        let Some((type_, within)) = listed else { continue };
        for key in keys.iter().flatten() {
            let (namespace, name) = (key.namespace(), key.name());
            let is_synced = installation.settings.resource_sync.iter().any(|it| {
                (it.kind.plural(), &*it.name) == (type_name, name)
                    && it.member_namespaces.iter().any(|to| Some(&**to) == namespace)
            });
            let was_looked_for = within.is_none() || within == key.namespace();
            if was_looked_for && !is_synced && !overview.declares(type_name, key) {
                strays.push(format!("{} {} in {member}", type_.target.kind, type_.copy_key(key)));
            }
        }
    }
    let message = format!("these copies have no federated object, and are kept: {}", some_of(&strays));
    let found =
        (!strays.is_empty()).then(|| Finding::warning(message, "declare each again, or delete it in the member"));
    Ok(found.into_iter().chain(omissions(copies, overview)).collect())
}
