//! Which manifests of a Job have run in a member, so that a rollback runs none of them again.

use federation_crds::federated::{ClusterStatus, FederatedStatus, Run};

use crate::{common::Digest, copy::Observed, inventory::stored_entry, kinds::Health};

/// The most runs in one entry: one for each revision that a policy can keep, and the one on trial.
const MOST_RUNS: usize = 21;
/// The stable revision's run and the one on trial are kept however little room a status has.
const FEWEST_RUNS: usize = 2;
const RUN_BYTES: usize = 64;

/// The run of `wanted`, if another manifest has been created in the member since. `observed` may be ahead of status.
pub(crate) fn earlier_run(entry: &ClusterStatus, observed: Option<&Observed>, wanted: Digest) -> Option<Run> {
    let recorded = entry.created_digest.as_deref().and_then(Digest::parse);
    let latest = observed.and_then(|observed| observed.ran).or(recorded)?;
    find(entry, wanted).filter(|_| latest != wanted).cloned()
}

/// Whether some member's latest run is another in `after` than in `before`, which may make its order a repeat.
pub fn has_replaced_run(before: &FederatedStatus, after: &FederatedStatus) -> bool {
    let mut with_earlier_runs = after.clusters.iter().filter(|new| new.runs.len() > 1);
    with_earlier_runs
        .any(|new| stored_entry(before, &new.name).is_some_and(|old| old.created_digest != new.created_digest))
}

/// Whether the run that the entry names as its latest was seen to succeed, if the entry lists it.
pub(crate) fn has_succeeded(entry: &ClusterStatus) -> Option<bool> {
    Some(find(entry, Digest::parse(entry.created_digest.as_deref()?)?)?.succeeded)
}

fn find(entry: &ClusterStatus, manifest: Digest) -> Option<&Run> {
    entry.runs.iter().find(|run| run.digest == manifest.short())
}

/// The runs after `old`, the latest last. `room` is the number of bytes that they may take.
pub(crate) fn runs_after(old: Option<&ClusterStatus>, observed: Option<&Observed>, room: usize) -> Vec<Run> {
    let mut runs = old.map(|old| old.runs.clone()).unwrap_or_default();
    let mut note = |manifest: Digest, succeeded: bool| {
        let digest = manifest.short();
        if runs.last().is_none_or(|last| last.digest != digest) {
            runs.retain(|run| run.digest != digest);
            let mut run = Run::default();
            run.digest = digest;
            runs.push(run);
        }
        if let Some(last) = runs.last_mut() {
            last.succeeded |= succeeded;
        }
    };
    // The Job ran before it came under a policy.
    if let Some(old) = old.filter(|old| old.runs.is_empty())
        && let Some(manifest) = old.created_digest.as_deref().and_then(Digest::parse)
    {
        note(manifest, old.health.as_deref() == Some(Health::Healthy.as_str()));
    }
    if let Some(Observed { ran: Some(manifest), health, .. }) = observed {
        note(*manifest, *health == Some(Health::Healthy));
    }
    runs.split_off(runs.len().saturating_sub((room / RUN_BYTES).clamp(FEWEST_RUNS, MOST_RUNS)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seen(manifest: &str, health: Health) -> Observed {
        Observed { ran: Some(Digest::of(manifest.as_bytes())), health: Some(health), ..Observed::default() }
    }

    #[test]
    fn a_manifest_has_run_before_once_another_has_been_created_after_it() {
        let mut entry = ClusterStatus::default();
        (entry.created_digest, entry.health) = (Some(Digest::of(b"2").to_string()), Some("Healthy".into()));
        entry.runs = runs_after(Some(&entry), None, 4096);
        let third = seen("3", Health::Failed);
        let outcome = |entry: &ClusterStatus, observed, manifest: &str| {
            earlier_run(entry, observed, Digest::of(manifest.as_bytes())).map(|run| run.succeeded)
        };
        assert_eq!([outcome(&entry, None, "2"), outcome(&entry, Some(&third), "2")], [None, Some(true)]);

        entry.runs = runs_after(Some(&entry), Some(&third), 4096);
        entry.created_digest = third.ran.map(|digest| digest.to_string());
        assert_eq!(["1", "2", "3"].map(|manifest| outcome(&entry, None, manifest)), [None, Some(true), None]);
        assert_eq!(has_succeeded(&entry), Some(false));

        entry.runs = runs_after(Some(&entry), Some(&seen("4", Health::Healthy)), 0);
        assert_eq!((entry.runs.len(), outcome(&entry, None, "2")), (FEWEST_RUNS, None));
    }
}
