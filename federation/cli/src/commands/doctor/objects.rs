//! The federated objects.

use federation_plan::status::standing::Level;
use federation_runtime::{conditions::some_of, simulation::now};
use k8s_openapi::jiff::Timestamp;

use super::Finding;
use crate::fleet::overview::{ObjectRow, Overview};

/// The manager's default for `--stuck-finalizer-age`.
const STUCK_SECONDS: i64 = 300;

/// One that a member or a hold keeps back is stuck from the start.
pub(super) fn stuck_deletions(overview: &Overview) -> Vec<Finding> {
    let is_stuck = |row: &ObjectRow| {
        let asked = row.deletion_timestamp.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
        asked.is_some_and(|asked| {
            row.standing.level == Level::Problem || now().as_second() - asked.as_second() > STUCK_SECONDS
        })
    };
    let stuck: Vec<_> = overview
        .problems_first(is_stuck)
        .iter()
        .map(|row| format!("{} ({})", row.title(), row.standing.reason))
        .collect();
    let remedy = "`federation explain` names what each waits for. Bring that member back or unjoin it, answer the hold, or \
                  take the finalizers off the copy";
    Vec::from_iter(
        (!stuck.is_empty()).then(|| Finding::failure(format!("these do not go: {}", some_of(&stuck)), remedy)),
    )
}

pub(super) fn troubles(overview: &Overview) -> Vec<Finding> {
    let mut findings: Vec<_> = overview.notes.iter().map(Finding::skipped).collect();
    let troubled =
        overview.problems_first(|row| row.standing.level == Level::Problem && row.deletion_timestamp.is_none());
    if !troubled.is_empty() {
        let message = format!("these have problems: {}", some_of(troubled.iter().map(|row| row.title())));
        findings.push(Finding::warning(message, "`federation status` gives each cause"));
    }
    if let holds @ [_, ..] = &overview.holds()[..] {
        let copies: usize = holds.iter().map(|listing| listing.copies.len()).sum();
        findings
            .push(Finding::warning(format!("copies that wait for an approval: {copies}"), "see `federation holds`"));
    }
    findings
}
