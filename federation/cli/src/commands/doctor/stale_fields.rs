//! Checks for copies in which an earlier release has left fields that their templates have dropped.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_runtime::controller::conditions::some_of;

use super::finding::Finding;
use crate::fleet::{
    connection::MemberConnections,
    copies::{CopyFilter, FleetCopies},
    diff::{comparison::Comparer, extras::CopiesWithExtras, proposal::Proposal},
};

/// The part of a Job that cannot change after its creation.
///
/// Only a dry run of an update proves a field stale, and a member refuses that here. So a stale field in it counts as the
/// member's own, although the member can hardly have added it later.
const POD_TEMPLATE: &str = "/spec/template/";

pub(super) async fn check(comparer: &Comparer<'_>, connections: &MemberConnections) -> Result<Vec<Finding>> {
    let installation = comparer.installation;
    let unchecked =
        FleetCopies::read(installation, connections, &installation.types, None, CopyFilter::Unchecked).await;
    let mut unreachable: BTreeSet<_> = unchecked.unreachable().into_keys().map(String::from).collect();
    let mut found = Vec::new();
    if unchecked.answers().any(|answer| answer.keys.as_ref().is_some_and(|keys| !keys.is_empty())) {
        let comparison = comparer.compare(&Proposal::of_host(installation, None).await?, Some(&unchecked)).await?;
        unreachable.extend(comparison.unasked.iter().map(|member| member.cluster.to_string()));
        found = comparison.extra_fields;
    }
    let titles = |is_wanted: &dyn Fn(&CopiesWithExtras) -> bool| {
        let titles = some_of(found.iter().filter(|copies| is_wanted(copies)).map(CopiesWithExtras::title));
        (!titles.is_empty()).then_some(titles)
    };
    let stale = titles(&CopiesWithExtras::have_stale_fields).map(|titles| {
        let remedy = "`federation diff` names the fields; any edit of the template removes them, and may restart pods";
        Finding::failure(format!("these keep fields of an earlier template: {titles}"), remedy)
    });
    let doubtful = titles(&|copies| !copies.fields.doubtful.is_empty()).map(|titles| {
        let remedy = "`federation diff` names the fields; if one should go, delete it in the member";
        Finding::warning(format!("these were adopted, and may keep fields of an earlier template: {titles}"), remedy)
    });
    let is_job_with_extras = |copies: &CopiesWithExtras| {
        let runs_once = installation.types.iter().any(|it| it.target.kind == copies.kind && it.rules().runs_once());
        runs_once && copies.fields.foreign.iter().any(|path| path.starts_with(POD_TEMPLATE))
    };
    let jobs = titles(&is_job_with_extras).map(|titles| {
        let remedy = "`federation diff` names the fields; a Job's pod template cannot change, so they stay until the \
                      Job is replaced";
        Finding::warning(format!("these Jobs may keep fields of an earlier template: {titles}"), remedy)
    });
    let unreachable = (!unreachable.is_empty()).then(|| {
        Finding::skipped(format!("these do not answer, or their agents are too old: {}", some_of(&unreachable)))
    });
    Ok([stale, doubtful, jobs, unreachable].into_iter().flatten().collect())
}
