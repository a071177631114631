//! What a policy's status and annotations tell someone who waits for the end of a rollout.

use std::collections::BTreeMap;

use federation_crds::rollout::{Phase, RolloutPolicyStatus as Status};

use super::{requests::Requests, run::find_record};

type Annotations = BTreeMap<String, String>;

/// Whether the manager is gathering edits, so that the members' states are still those of the run before.
pub fn is_collecting(status: &Status) -> bool {
    status.conditions.iter().any(|condition| condition.reason == "Collecting")
}

/// Whether the policy is `Complete` only because no member takes part.
pub fn reaches_no_member(status: &Status) -> bool {
    status.phase == Some(Phase::Complete) && status.clusters.is_empty()
}

/// Whether an undo or a retry has been asked for, and is yet to begin its run.
pub fn has_pending_request(annotations: &Annotations, uid: &str, status: &Status) -> bool {
    let requests = Requests::read(annotations, uid, status.run);
    requests.retry || valid_undo(&requests, status).is_some()
}

/// The run that a person's undo has begun or is about to begin, unless another run has followed.
pub fn run_of_undo(annotations: &Annotations, uid: &str, status: &Status) -> Option<i64> {
    if valid_undo(&Requests::read(annotations, uid, status.run), status).is_some() {
        return Some(status.run + 1);
    }
    // An undo after a failure leaves the failure in status, so only the request tells it from a rollback.
    let was_requested = Requests::read(annotations, uid, status.run - 1).undo == Some(status.revision);
    let has_no_other_cause = status.failure.is_none() && status.revision != status.latest_revision;
    (was_requested || has_no_other_cause).then_some(status.run)
}

/// The revision that an undo asks for, if members can be brought to it.
pub(super) fn valid_undo(requests: &Requests, status: &Status) -> Option<i64> {
    let exists = |number: &i64| *number == status.stable_revision || find_record(status, *number).is_some();
    requests.undo.filter(exists).filter(|revision| *revision != status.revision)
}

#[cfg(test)]
mod tests {
    use federation_crds::marks::UNDO_ANNOTATION;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_undo_is_told_from_a_rollback() {
        for (revision, failure, request, expected) in [
            (1, None, "", Some(5)),
            (1, Some("failed"), "", None),
            (1, Some("failed"), "uid/4/1", Some(5)),
            (1, Some("failed"), "uid/2/1", None),
            (2, Some("failed"), "uid/5/1", Some(6)),
            (2, None, "uid/5/7", None),
            (2, None, "other/5/1", None),
        ] {
            let status =
                json!({"run": 5, "revision": revision, "stableRevision": 1, "latestRevision": 2, "failure": failure});
            let (status, annotations) =
                (serde_json::from_value(status).unwrap(), [(UNDO_ANNOTATION.into(), request.into())].into());
            assert_eq!(run_of_undo(&annotations, "uid", &status), expected, "{revision} {failure:?} {request}");
            assert_eq!(has_pending_request(&annotations, "uid", &status), expected == Some(6));
        }
    }
}
