//! Checks the federated objects, by their statuses.

use federation_crds::rollout::Phase;
use federation_plan::{Reason, status::Level};
use federation_runtime::{controller::conditions::some_of, simulation::now};
use k8s_openapi::jiff::Timestamp;

use super::finding::Finding;
use crate::fleet::{overview::Overview, rows::ObjectRow};

/// The manager's default for `--stuck-finalizer-age`.
const STUCK_SECONDS: i64 = 300;

/// Finds deletions that take too long. One that a member or a hold blocks counts as stuck from the start.
pub(super) fn stuck_deletions(overview: &Overview) -> Vec<Finding> {
    let is_stuck = |row: &ObjectRow| {
        let asked = row.deletion_timestamp.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
        asked.is_some_and(|asked| {
            row.status.level == Level::Problem || now().as_second() - asked.as_second() > STUCK_SECONDS
        })
    };
    let stuck: Vec<_> = overview
        .problems_first(is_stuck)
        .iter()
        .map(|row| format!("{} ({})", row.title(), row.status.reason))
        .collect();
    let remedy = "`federation explain` names what each waits for: a member that is away or paused, a hold, or something \
                  in the member that keeps the copy";
    let found = (!stuck.is_empty()).then(|| Finding::failure(format!("these do not go: {}", some_of(&stuck)), remedy));
    found.into_iter().chain(omission(overview)).collect()
}

/// The finding that some objects are left out, so that a clean check of the others does not pass for a check of all.
pub(super) fn omission(overview: &Overview) -> Option<Finding> {
    overview.is_partial.then(|| Finding::skipped("some federated objects are left out"))
}

/// Whether nothing is wrong with the object but a pause, which somebody has asked for.
fn is_only_paused(row: &ObjectRow) -> bool {
    let mut with_problems = row.clusters.iter().filter(|copy| copy.status.level == Level::Problem);
    row.status.reason == Reason::Paused.as_str() && with_problems.all(|copy| copy.status.reason == row.status.reason)
}

pub(super) fn problems(overview: &Overview) -> Vec<Finding> {
    let mut findings: Vec<_> = overview.notes.iter().map(Finding::skipped).collect();
    let with_problems =
        overview.problems_first(|row| row.status.level == Level::Problem && row.deletion_timestamp.is_none());
    let (paused, failing): (Vec<_>, Vec<_>) = with_problems.into_iter().partition(|row| is_only_paused(row));
    let policies = overview.rollouts.iter().filter(|(_, row)| row.status.phase == Some(Phase::Failed));
    let preferences = overview.preferences.values().filter(|row| row.status.level == Level::Problem);
    let failing = failing.iter().map(|row| format!("{} ({})", row.title(), row.status.reason));
    let failing = failing
        .chain(policies.map(|(key, _)| format!("RolloutPolicy {key} (Failed)")))
        .chain(preferences.map(|row| format!("{} ({})", row.title(), row.status.reason)));
    let (failing, paused) = (some_of(failing), some_of(paused.iter().map(|row| row.title())));
    if !failing.is_empty() {
        findings
            .push(Finding::failure(format!("these have problems: {failing}"), "`federation status` gives each cause"));
    }
    let unreported = some_of(overview.rows().filter(|row| row.status.reason == "NotObserved").map(ObjectRow::title));
    if !unreported.is_empty() {
        let message = format!("no manager has reported on the present spec of {unreported}");
        findings.push(Finding::warning(message, "if that lasts, see the checks `leader` and `types`"));
    }
    if !paused.is_empty() {
        let remedy = "when the time has come, remove the annotation kubefed.io/paused that `federation status` names";
        findings.push(Finding::warning(format!("these wait for the end of a pause: {paused}"), remedy));
    }
    if let holds @ [_, ..] = &overview.holds()[..] {
        let copies: usize = holds.iter().map(|group| group.copies.len()).sum();
        findings
            .push(Finding::warning(format!("copies that wait for an approval: {copies}"), "see `federation holds`"));
    }
    findings
}
