//! `federation status --check`

use anyhow::{Result, ensure};
use federation_crds::rollout::Phase;
use federation_plan::{rollout::selects_nothing, status::Level};
use federation_runtime::controller::conditions::some_of;

use super::shown::Shown;
use crate::fleet::{leader::Leader, rows::RolloutRow};

/// Whether the policy has released all that it selects, and selects something.
pub(super) fn is_at_rest(row: &RolloutRow) -> bool {
    row.is_observed() && row.status.phase == Some(Phase::Complete) && !selects_nothing(&row.status)
}

/// Fails unless everything shown is well. `unsynced` are the enabled types that no controller syncs.
pub(super) fn require_well(shown: &Shown<'_>, unsynced: &[String], leader: Option<Leader>) -> Result<()> {
    let members =
        shown.members.iter().filter(|it| it.status.level != Level::Ok).map(|it| format!("member {}", it.name));
    let objects = shown.objects.iter().filter(|it| it.status.level != Level::Ok).map(|it| it.title());
    let preferences = shown.preferences.iter().filter(|it| it.status.level != Level::Ok).map(|it| it.title());
    let rollouts = shown.rollouts.iter().filter(|it| !is_at_rest(it)).map(|it| format!("RolloutPolicy {}", it.name));
    let holds = shown.holds.iter().map(|it| format!("hold {}", it.id));
    let types = unsynced.iter().map(|name| format!("type {name}"));
    let unwell = some_of(members.chain(types).chain(objects).chain(preferences).chain(rollouts).chain(holds));
    ensure!(unwell.is_empty(), "not well: {unwell}");
    ensure!(!shown.stale, "no manager holds the Lease, so nothing is known to be well\nRun `federation doctor`.");
    ensure!(leader != Some(Leader::KubeFed), "KubeFed leads, and its statuses say nothing of health");
    Ok(())
}
