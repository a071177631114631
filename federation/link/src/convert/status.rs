//! Converts the status of a copy.

use federation_deliver::SyncStatus;
use federation_plan::{
    Causes, Digest, Problem, Reason,
    copy::{Observed, Repair, flaws, ownership::writer_name},
    kinds::{Health, Target},
    shorten,
};
use prost::Message;

use crate::wire::{self, Progress};

/// The bound on a message is more than an object's status has room for.
const LONGEST_MESSAGE: usize = 4096;
/// The bound on a collected status is twice what `Observed` keeps.
const LARGEST_STATUS: usize = 128 << 10;

/// Writes the status of a copy. The caller adds the subscription, the key and `has_copy`.
pub(crate) fn write(serial: u64, sync_status: SyncStatus, observed: Option<&Observed>) -> wire::CopyStatus {
    let (progress, problem) = match sync_status {
        SyncStatus::Pending => (Progress::Pending, None),
        SyncStatus::InSync => (Progress::InSync, None),
        SyncStatus::Finished => (Progress::Finished, None),
        SyncStatus::Gone => (Progress::Gone, None),
        SyncStatus::AwaitingPermit => (Progress::AwaitingPermit, None),
        SyncStatus::Problem(Problem { reason, message, stalled, held_for }) => {
            let message = shorten(&message, LONGEST_MESSAGE);
            (
                Progress::Pending,
                Some(wire::Problem { reason: reason.as_str().into(), message, stalled, held_for: held_for.names() }),
            )
        }
    };
    let observed = observed.map(|observed| {
        let Observed { health, message, status, ran, repair, ignored_fields, has_replicas, may_lag, storage_class: _ } =
            observed;
        wire::Observed {
            knows_type_health: health.is_some(),
            may_lag: *may_lag,
            has_replicas: *has_replicas,
            health: health.map(|health| health.as_str().into()),
            message: message.as_deref().map(Into::into),
            status: status.as_deref().map(Into::into),
            ran: ran.map(|digest| digest.to_string()),
            ignored_fields: ignored_fields.to_vec(),
            repair: repair.as_deref().map(|it| wire::Repair {
                at: it.at,
                by: it.by.as_deref().map(Into::into),
                deleted: it.deleted,
            }),
        }
    });
    wire::CopyStatus { serial, progress: progress.into(), problem, observed, ..wire::CopyStatus::default() }
}

/// Hashes a status that has no subscription and no key. An empty status has the fingerprint 0, which also stands for
/// none at all.
pub(crate) fn fingerprint(status: &wire::CopyStatus) -> u64 {
    if *status == wire::CopyStatus::default() {
        return 0;
    }
    let mut short = [0; 8];
    blake3::Hasher::new().update(&status.encode_to_vec()).finalize_xof().fill(&mut short);
    u64::from_le_bytes(short)
}

/// A progress that this release does not know reads as `Pending`.
pub(crate) fn read_sync_status(status: &wire::CopyStatus) -> SyncStatus {
    if let Some(wire::Problem { reason, message, stalled, held_for }) = &status.problem {
        let reason = Reason::parse(reason).unwrap_or(Reason::UpdateFailed);
        // The other causes are the host's to find.
        let held_for = Causes::parse(held_for).among(Causes::OF_THE_COPY);
        return SyncStatus::Problem(Problem {
            reason,
            message: shorten(message, LONGEST_MESSAGE),
            stalled: *stalled,
            held_for,
        });
    }
    match status.progress() {
        Progress::Pending => SyncStatus::Pending,
        Progress::InSync => SyncStatus::InSync,
        Progress::Finished => SyncStatus::Finished,
        Progress::Gone => SyncStatus::Gone,
        Progress::AwaitingPermit => SyncStatus::AwaitingPermit,
    }
}

/// Discards the health that an agent reports without knowing the rules for the copy's type. A failure that it sees
/// stands.
pub(crate) fn discount_health(status: &mut wire::CopyStatus, target: &Target) {
    const UPGRADE: &str = "the agent is too old to judge this type; upgrade the agent";
    let observed = status.observed.as_ref();
    // No agent judges a copy that it has yet to write, so silence counts only for one that is in sync.
    let is_judgement = status.progress() == Progress::InSync || observed.is_some_and(|it| it.health.is_some());
    if !is_judgement || observed.is_some_and(|observed| observed.knows_type_health) {
        return;
    }
    if !target.has_health() {
        if let Some(observed) = status.observed.as_mut().filter(|observed| observed.health.is_some()) {
            (observed.health, observed.message) = (None, None);
        }
        return;
    }
    let observed = status.observed.get_or_insert_default();
    match observed.health.as_deref().and_then(Health::parse) {
        Some(_) if target.is_built_in() && target.declared_health().is_none() => return,
        Some(Health::Progressing | Health::Failed) => {}
        _ => observed.health = Some(Health::NotJudged.as_str().into()),
    }
    observed.message = Some(observed.message.take().map_or(UPGRADE.into(), |message| format!("{message}; {UPGRADE}")));
}

pub(crate) fn read_observed(observed: wire::Observed, collects_status: bool) -> Observed {
    Observed {
        health: observed.health.as_deref().and_then(Health::parse),
        message: observed.message.map(|message| shorten(&message, LONGEST_MESSAGE).into()),
        status: observed.status.filter(|status| collects_status && status.len() <= LARGEST_STATUS).map(Into::into),
        ran: observed.ran.as_deref().and_then(Digest::parse),
        ignored_fields: flaws::for_status(observed.ignored_fields.iter()).into(),
        has_replicas: observed.has_replicas,
        may_lag: observed.may_lag,
        // The agent has looked the class up.
        storage_class: None,
        // Status takes a year of four digits.
        repair: observed
            .repair
            .filter(|repair| repair.at >= 0)
            .map(|wire::Repair { at, by, deleted }| Repair { at, by: by.as_deref().map(writer_name), deleted }.into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Health::*, *};

    #[test]
    fn an_agent_that_does_not_know_the_rules_of_a_type_makes_no_copy_healthy() {
        let (widgets, deployments) =
            (Target::new("example.com", "v1", "Widget"), Target::new("apps", "v1", "Deployment"));
        let declared = deployments.clone().with_health(Some(&json!({"healthy": [{"condition": "Available"}]})));
        let without_health = widgets.clone().with_health(Some(&json!("None")));
        for (target, reported, expected) in [
            (&deployments, Some(Healthy), Some(Healthy)),
            (&declared, Some(Healthy), Some(NotJudged)),
            (&widgets, Some(Healthy), Some(NotJudged)),
            (&widgets, None, Some(NotJudged)),
            (&widgets, Some(Failed), Some(Failed)),
            (&without_health, Some(Progressing), None),
        ] {
            let health_after = |mut status: wire::CopyStatus| {
                discount_health(&mut status, target);
                status.observed.and_then(|observed| read_observed(observed, false).health)
            };
            let observed = reported.map(|health| Observed { health: Some(health), ..Observed::default() });
            let mut status = write(1, SyncStatus::InSync, observed.as_ref());
            if reported.is_some() {
                assert_eq!(health_after(status.clone()), reported);
            }
            if let Some(observed) = &mut status.observed {
                observed.knows_type_health = false;
            }
            assert_eq!(health_after(status), expected, "{target:?} {reported:?}");
        }
    }
}
