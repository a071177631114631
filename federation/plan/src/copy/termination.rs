//! Why a Namespace that is being deleted does not go, going by the conditions that its member's controller writes.

use serde::Deserialize;

use crate::common::{Problem, Reason, shorten};

const QUOTED_BYTES: usize = 400;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    message: String,
}

/// What keeps a terminating Namespace with this `status`, and the remedy. `None` while its contents are simply going.
pub fn namespace_obstacle(status: &str) -> Option<String> {
    let Status { conditions } = serde_json::from_str(status).ok()?;
    let message_of = |name: &str| {
        let found = conditions.iter().find(|it| it.r#type == name && it.status == "True")?;
        Some(shorten(&found.message, QUOTED_BYTES))
    };
    let discovery = message_of("NamespaceDeletionDiscoveryFailure")
        .or_else(|| message_of("NamespaceDeletionGroupVersionParsingFailure"))
        .map(|cause| format!("the member's API discovery fails, so mend or delete that APIService ({cause})"));
    // This condition quotes admission webhooks, which may quote a Secret.
    let contents = message_of("NamespaceDeletionContentFailure")
        .map(|_| "the member fails to delete some of its contents; the Namespace's status there says why".to_owned());
    let finalizers = message_of("NamespaceFinalizersRemaining").map(|cause| format!("its contents wait ({cause})"));
    let obstacles: Vec<_> = [discovery, contents, finalizers].into_iter().flatten().collect();
    (!obstacles.is_empty()).then(|| obstacles.join("; "))
}

/// The problem of a terminating Namespace, with its `obstacle` in place of the general cause.
pub fn with_obstacle(problem: Problem, obstacle: &str) -> Problem {
    match problem.reason {
        Reason::WaitingForRemoval => {
            Problem { message: format!("the Namespace is being deleted in the member, but {obstacle}"), ..problem }
        }
        _ => problem,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_true_condition_is_an_obstacle() {
        for (type_, truth, expected) in [
            ("NamespaceDeletionDiscoveryFailure", "True", Some("that APIService (words)")),
            ("NamespaceDeletionDiscoveryFailure", "False", None),
            ("NamespaceDeletionContentFailure", "True", Some("status there says why")),
            ("NamespaceFinalizersRemaining", "True", Some("its contents wait (words)")),
            ("NamespaceContentRemaining", "True", None),
        ] {
            let status = json!({"conditions": [{"type": type_, "status": truth, "message": "words"}]});
            match (namespace_obstacle(&status.to_string()), expected) {
                (Some(found), Some(expected)) => assert!(found.ends_with(expected), "{found}"),
                (found, expected) => assert_eq!(found.as_deref(), expected, "{type_}"),
            }
        }
    }
}
