//! What an agent says of a copy.

use federation_deliver::Report;
use federation_plan::{
    Digest, Health, Observed, Problem, Reason, Repair, flaws, guard::Causes, ownership::writer_name, status::shorten,
};
use prost::Message;

use crate::wire::{self, Progress};

/// More than a status has room for.
const LONGEST_MESSAGE: usize = 4096;
/// Twice what `Observed` keeps.
const LARGEST_STATUS: usize = 128 << 10;

/// All of the message but the names of the channel and the copy.
pub(crate) fn write(serial: u64, report: Report, holds_copy: bool, observed: Option<&Observed>) -> wire::Sighting {
    let (progress, problem) = match report {
        Report::Pending => (Progress::Pending, None),
        Report::InSync => (Progress::InSync, None),
        Report::Spent => (Progress::Spent, None),
        Report::Gone => (Progress::Gone, None),
        Report::AwaitingPermit => (Progress::AwaitingPermit, None),
        Report::Problem(Problem { reason, message, stalled, refused, held_for }) => {
            let message = shorten(&message, LONGEST_MESSAGE);
            (
                Progress::Pending,
                Some(wire::Problem {
                    reason: reason.as_str().into(),
                    message,
                    stalled,
                    refused,
                    held_for: held_for.names(),
                }),
            )
        }
    };
    let observed = observed.map(|Observed { health, message, status, ran, repair, ignored_fields, has_replicas }| {
        wire::Observed {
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
    wire::Sighting { serial, progress: progress.into(), problem, holds_copy, observed, ..wire::Sighting::default() }
}

/// Of a message without its names. That of one which says nothing is 0, like that of none at all.
pub(crate) fn fingerprint(sighting: &wire::Sighting) -> u64 {
    if *sighting == wire::Sighting::default() {
        return 0;
    }
    let mut short = [0; 8];
    blake3::Hasher::new().update(&sighting.encode_to_vec()).finalize_xof().fill(&mut short);
    u64::from_le_bytes(short)
}

/// A progress that this release does not know reads as `Pending`.
pub(crate) fn read_report(sighting: &wire::Sighting) -> Report {
    if let Some(wire::Problem { reason, message, stalled, refused, held_for }) = &sighting.problem {
        let reason = Reason::parse(reason).unwrap_or(Reason::UpdateFailed);
        // The other causes are the host's to find.
        let held_for = Causes::parse(held_for).among(Causes::OF_THE_COPY);
        return Report::Problem(Problem {
            reason,
            message: shorten(message, LONGEST_MESSAGE),
            stalled: *stalled,
            refused: *refused,
            held_for,
        });
    }
    match sighting.progress() {
        Progress::Pending => Report::Pending,
        Progress::InSync => Report::InSync,
        Progress::Spent => Report::Spent,
        Progress::Gone => Report::Gone,
        Progress::AwaitingPermit => Report::AwaitingPermit,
    }
}

pub(crate) fn read_observed(observed: wire::Observed, collects_status: bool) -> Observed {
    Observed {
        health: observed.health.as_deref().and_then(Health::parse),
        message: observed.message.map(|message| shorten(&message, LONGEST_MESSAGE).into()),
        status: observed.status.filter(|status| collects_status && status.len() <= LARGEST_STATUS).map(Into::into),
        ran: observed.ran.as_deref().and_then(Digest::parse),
        ignored_fields: flaws::for_status(observed.ignored_fields.iter()).into(),
        has_replicas: observed.has_replicas,
        // Status takes a year of four digits.
        repair: observed
            .repair
            .filter(|repair| repair.at >= 0)
            .map(|wire::Repair { at, by, deleted }| Repair { at, by: by.as_deref().map(writer_name), deleted }.into()),
    }
}
