//! Copies in which an earlier release has left fields that their templates have dropped.

use std::collections::BTreeSet;

use anyhow::Result;
use federation_runtime::{config::kubeconfig::Kubeconfig, controller::conditions::some_of};

use super::finding::Finding;
use crate::fleet::{
    connection::{ConnectionOptions, Ways},
    copies,
    diff::{comparison::compare_copies, extras::CopiesWithExtras},
    installation::Installation,
};

pub(super) async fn check(
    installation: &Installation,
    kubeconfig: &Kubeconfig,
    reach: &ConnectionOptions,
    ways: &Ways,
) -> Result<Vec<Finding>> {
    let unchecked = copies::take_unchecked(installation, ways).await;
    let mut unasked: BTreeSet<_> =
        unchecked.iter().filter(|(_, it)| it.is_err()).map(|(name, _)| name.clone()).collect();
    let mut found = Vec::new();
    if unchecked.values().flatten().flat_map(|holdings| holdings.values().flatten()).any(|keys| !keys.is_empty()) {
        let outcome = compare_copies(installation, kubeconfig, reach, &unchecked).await?;
        unasked.extend(outcome.unasked.iter().map(|member| member.cluster.to_string()));
        found = outcome.extra_fields;
    }
    let titles = |is_wanted: fn(&CopiesWithExtras) -> bool| {
        let titles = some_of(found.iter().filter(|copies| is_wanted(copies)).map(CopiesWithExtras::title));
        (!titles.is_empty()).then_some(titles)
    };
    let wrong = titles(CopiesWithExtras::are_wrong).map(|titles| {
        let remedy = "`federation diff` names the fields; any edit of the template removes them, and may restart pods";
        Finding::failure(format!("these keep fields of an earlier template: {titles}"), remedy)
    });
    let doubtful = titles(|copies| !copies.fields.doubtful.is_empty()).map(|titles| {
        let remedy = "`federation diff` names the fields; if one should go, delete it in the member";
        Finding::warning(format!("these were adopted, and may keep fields of an earlier template: {titles}"), remedy)
    });
    let unasked = (!unasked.is_empty())
        .then(|| Finding::skipped(format!("these do not answer, or their agents are too old: {}", some_of(&unasked))));
    Ok([wrong, doubtful, unasked].into_iter().flatten().collect())
}
