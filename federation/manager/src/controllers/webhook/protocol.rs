//! AdmissionReview, with the objects left as text. kube's types would decode both of them into trees.

use federation_plan::admission::Review;
use serde::Deserialize;
use serde_json::{json, value::RawValue};

const MOST_SHOWN: usize = 10;
/// An API server cuts every warning to this length once their sum is large.
const LONGEST_WARNING: usize = 256;
const LONGEST_FAULT: usize = 500;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AdmissionRequest<'a> {
    uid: String,
    pub resource: GroupResource,
    #[serde(borrow)]
    pub object: Option<&'a RawValue>,
    #[serde(borrow)]
    pub old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
pub(super) struct GroupResource {
    #[serde(default)]
    pub group: String,
    pub resource: String,
}

impl<'a> AdmissionRequest<'a> {
    pub fn of(body: &'a [u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Envelope<'a> {
            #[serde(borrow)]
            request: AdmissionRequest<'a>,
        }
        serde_json::from_slice::<Envelope<'a>>(body).ok().map(|envelope| envelope.request)
    }

    pub fn answer(&self, review: &Review) -> Vec<u8> {
        let warnings = shown(&review.doubts, LONGEST_WARNING);
        let mut response = json!({"uid": self.uid, "allowed": review.faults.is_empty(), "warnings": warnings});
        if !review.faults.is_empty() {
            response["status"] = refusal(&shown(&review.faults, LONGEST_FAULT).join("; "));
        }
        envelope(&response)
    }
}

/// The answer to a body that is no AdmissionReview. It says nothing of the body, which may hold a Secret.
pub(super) fn unreadable() -> Vec<u8> {
    let status = json!({"code": 400, "message": "the body is not an admission.k8s.io/v1 AdmissionReview"});
    envelope(&json!({"uid": "", "allowed": false, "status": status}))
}

/// The status of a refusal. Its code is 403, as with KubeFed's webhook.
fn refusal(message: &str) -> serde_json::Value {
    json!({"code": 403, "reason": "Forbidden", "message": message})
}

fn envelope(response: &serde_json::Value) -> Vec<u8> {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string().into()
}

/// Limits findings in number and length, and replaces control characters. They quote the author's keys and paths, and
/// end up in a header and on a terminal.
fn shown(findings: &[String], longest: usize) -> Vec<String> {
    let inert = |letter: char| if letter.is_control() { char::REPLACEMENT_CHARACTER } else { letter };
    let lines = findings.iter().take(MOST_SHOWN).map(|finding| finding.chars().map(inert).take(longest).collect());
    let more = findings.len().checked_sub(MOST_SHOWN).filter(|more| *more > 0);
    lines.chain(more.map(|more| format!("and {more} more"))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_are_few_short_and_inert() {
        let findings: Vec<_> = (0..12).map(|_| format!("\u{1b}[2J\n{}", "é".repeat(300))).collect();
        let lines = shown(&findings, LONGEST_WARNING);
        assert_eq!((lines.len(), lines[10].as_str()), (11, "and 2 more"));
        assert!(lines[0].starts_with("\u{fffd}[2J\u{fffd}é") && lines[0].chars().count() == LONGEST_WARNING);
    }
}
