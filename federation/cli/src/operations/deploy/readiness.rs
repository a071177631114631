//! Works out from a Deployment, its ReplicaSets and its pods why it is not ready.

use std::fmt;

use federation_plan::shorten;
use serde_json::Value;

use crate::terminal::output::inert;

const REVISION: &str = "deployment.kubernetes.io/revision";
const LONGEST_QUOTE: usize = 600;

/// Why a Deployment is not ready. Where several causes apply, the first in this order is reported.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum UnreadyCause {
    InvalidImage(String),
    CannotPull {
        image: String,
        cause: String,
    },
    CannotStart {
        pod: String,
        cause: String,
    },
    Crashes {
        pod: String,
        exit: String,
        log: String,
    },
    Unschedulable {
        pod: String,
        cause: String,
    },
    /// Pod Security, a quota or another admission rule refuses the pods.
    Refused(String),
    NotReady {
        pod: String,
        log: String,
    },
    Starting {
        pod: String,
    },
    NoNode {
        pod: String,
    },
    Paused,
    Rolling,
    Unobserved,
    Hidden,
}

pub fn is_rolled_out(deployment: &Value) -> bool {
    let count = |field: &str| deployment["status"][field].as_i64().unwrap_or(0);
    let wanted = deployment["spec"]["replicas"].as_i64().unwrap_or(1);
    is_observed(deployment) && ["replicas", "updatedReplicas", "availableReplicas"].map(count) == [wanted; 3]
}

fn is_observed(deployment: &Value) -> bool {
    deployment["status"]["observedGeneration"].as_i64() >= deployment["metadata"]["generation"].as_i64()
}

/// Finds the cause. Only the present revision counts, since the pods of an earlier one may fail for what has just been
/// corrected.
pub fn find(deployment: &Value, sets: &[Value], pods: &[Value]) -> UnreadyCause {
    if deployment["spec"]["paused"] == true {
        return UnreadyCause::Paused;
    }
    let revision = |object: &Value| object["metadata"]["annotations"][REVISION].clone();
    let present = sets.iter().find(|set| is_owned_by(set, deployment) && revision(set) == revision(deployment));
    let Some(present) = present.filter(|_| is_observed(deployment)) else { return UnreadyCause::Unobserved };
    let refusal = condition(present, "ReplicaFailure", "True").map(|it| UnreadyCause::Refused(text(&it["message"])));
    let pods = pods.iter().filter(|pod| is_owned_by(pod, present) && pod["metadata"]["deletionTimestamp"].is_null());
    pods.filter_map(of_pod).chain(refusal).min().unwrap_or(UnreadyCause::Rolling)
}

fn of_pod(found: &Value) -> Option<UnreadyCause> {
    let pod = text(&found["metadata"]["name"]);
    if condition(found, "Ready", "True").is_some() {
        return None;
    }
    if let Some(unscheduled) = condition(found, "PodScheduled", "False") {
        return Some(UnreadyCause::Unschedulable { pod, cause: text(&unscheduled["message"]) });
    }
    let containers =
        items(&found["status"]["initContainerStatuses"]).chain(items(&found["status"]["containerStatuses"]));
    let worst = containers.filter(|each| each["ready"] != true).map(|each| of_container(pod.clone(), each)).min();
    let is_placed = found["spec"]["nodeName"].is_string();
    worst.or(Some(if is_placed { UnreadyCause::Starting { pod } } else { UnreadyCause::NoNode { pod } }))
}

fn of_container(pod: String, status: &Value) -> UnreadyCause {
    let (image, waiting) = (text(&status["image"]), &status["state"]["waiting"]);
    let cause = format!("{}: {}", text(&waiting["reason"]), text(&waiting["message"]));
    let ended = status["state"].get("terminated").or(status["lastState"].get("terminated"));
    match (waiting["reason"].as_str(), ended) {
        (Some("InvalidImageName"), _) => UnreadyCause::InvalidImage(image),
        (Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "RegistryUnavailable"), _) => {
            UnreadyCause::CannotPull { image, cause }
        }
        (Some(reason), _) if reason.ends_with("Error") => UnreadyCause::CannotStart { pod, cause },
        (_, Some(ended)) => {
            let exit = format!("{} ({})", ended["exitCode"], text(&ended["reason"]));
            UnreadyCause::Crashes { pod, exit, log: text(&ended["message"]) }
        }
        _ if status["state"]["running"].is_object() => UnreadyCause::NotReady { pod, log: String::new() },
        _ => UnreadyCause::Starting { pod },
    }
}

impl UnreadyCause {
    /// Whether the cause is a fault, and not a step that every rollout passes through.
    pub fn is_fault(&self) -> bool {
        !matches!(
            self,
            Self::NotReady { .. } | Self::Starting { .. } | Self::NoNode { .. } | Self::Rolling | Self::Unobserved
        )
    }

    pub fn remedy(&self) -> &'static str {
        match self {
            Self::InvalidImage(_) => "Correct --image.",
            Self::CannotPull { .. } => {
                "Name an image that the nodes can pull with --image, or give --image-pull-secret."
            }
            Self::Crashes { log, .. } | Self::NotReady { log, .. } if last_error_line(log).contains("forbidden") => {
                "Its service account lacks that right: look for what removes or overrides its roles."
            }
            Self::Crashes { .. } | Self::NotReady { .. } => "Read the rest with `kubectl logs`.",
            Self::Unschedulable { .. } | Self::NoNode { .. } => "Make room for it on a node, or add one.",
            Self::Refused(_) => "Have that rule admit the pods.",
            Self::CannotStart { .. } | Self::Starting { .. } => "Read the pod's Events with `kubectl describe`.",
            Self::Paused => "Resume it with `kubectl rollout resume`.",
            Self::Rolling => "Allow a longer --timeout.",
            Self::Unobserved => "Check the cluster's controller manager, and the Deployment's Events.",
            Self::Hidden => "Have someone who may do so look at its pods.",
        }
    }
}

impl fmt::Display for UnreadyCause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quote =
            |log| Some(last_error_line(log)).filter(|line| !line.is_empty()).map(|line| format!("; it says: {line}"));
        let said = match self {
            Self::InvalidImage(image) => format!("{image} is not the name of an image"),
            Self::CannotPull { image, cause } => format!("the image {image} cannot be pulled: {cause}"),
            Self::CannotStart { pod, cause } => format!("pod {pod} cannot start: {cause}"),
            Self::Crashes { pod, exit, log } => {
                format!("pod {pod} exits with {exit}{}", quote(log).unwrap_or_default())
            }
            Self::Unschedulable { pod, cause } => format!("pod {pod} cannot be scheduled: {cause}"),
            Self::Refused(cause) => format!("the cluster refuses its pods: {cause}"),
            Self::NotReady { pod, log } => format!("pod {pod} runs but is not ready{}", quote(log).unwrap_or_default()),
            Self::Starting { pod } => format!("pod {pod} is still pulling its image or being set up"),
            Self::NoNode { pod } => format!("no scheduler has given pod {pod} a node"),
            Self::Paused => "its rollout is paused".into(),
            Self::Rolling => "its pods are still being created or replaced".into(),
            Self::Unobserved => "the cluster has made no ReplicaSet for it".into(),
            Self::Hidden => "this context may not list pods and ReplicaSets to see why".into(),
        };
        formatter.write_str(&shorten(&inert(&said), LONGEST_QUOTE))
    }
}

/// The last error or warning in a log or, without one, its last line.
fn last_error_line(log: &str) -> &str {
    let mut lines = log.lines().map(str::trim).filter(|line| !line.is_empty()).rev();
    let is_error = |line: &&str| line.starts_with("error") || line.contains(" ERROR ") || line.contains(" WARN ");
    lines.clone().find(is_error).or(lines.next()).unwrap_or_default()
}

fn is_owned_by(object: &Value, owner: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"]).any(|reference| reference["uid"] == owner["metadata"]["uid"])
}

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&object["status"]["conditions"]).find(|each| each["type"] == kind && each["status"] == status)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn object(uid: &str, owner: &str, revision: &str, status: Value) -> Value {
        let metadata = json!({
            "name": uid, "uid": uid, "generation": 2, "ownerReferences": [{"uid": owner}], "annotations": {REVISION: revision},
        });
        json!({"metadata": metadata, "spec": {"replicas": 2, "nodeName": "node"}, "status": status})
    }

    fn container(state: Value, last: Value) -> Value {
        json!({"containerStatuses": [{"image": "x:1", "state": state, "lastState": last}]})
    }

    fn waiting(reason: &str) -> Value {
        container(json!({"waiting": {"reason": reason, "message": "why"}}), json!({}))
    }

    #[test]
    fn the_worst_pod_of_the_present_revision_is_named() {
        let deployment = object("deployment", "", "2", json!({"observedGeneration": 2}));
        let sets = [object("old", "deployment", "1", json!({})), object("new", "deployment", "2", json!({}))];
        let log = "1 INFO starting\nerror: no \u{1b}[2Jway\n\nTry --help.\n";
        let crashed = json!({"terminated": {"exitCode": 1, "reason": "Error", "message": log}});
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let full = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no room"}]});
        for (status, expected) in [
            (waiting("ImagePullBackOff"), "the image x:1 cannot be pulled: ImagePullBackOff: why"),
            (waiting("InvalidImageName"), "x:1 is not the name of an image"),
            (waiting("CreateContainerConfigError"), "pod b cannot start: CreateContainerConfigError: why"),
            (
                container(json!({"waiting": {"reason": "CrashLoopBackOff"}}), crashed),
                r"pod b exits with 1 (Error); it says: error: no \u{1b}[2Jway",
            ),
            (container(killed, json!({})), "pod b exits with 137 (OOMKilled)"),
            (full, "pod b cannot be scheduled: no room"),
            (container(json!({"running": {}}), json!({})), "pod b runs but is not ready"),
            (
                json!({"conditions": [{"type": "Ready", "status": "True"}]}),
                "pod a is still pulling its image or being set up",
            ),
        ] {
            let pods = [
                object("stale", "old", "", waiting("InvalidImageName")),
                object("a", "new", "", waiting("ContainerCreating")),
                object("b", "new", "", status),
            ];
            assert_eq!(find(&deployment, &sets, &pods).to_string(), expected);
        }
    }

    #[test]
    fn old_pods_that_are_ready_do_not_make_a_rollout_complete() {
        for (observed, all, updated, available, expected) in
            [(2, 2, 2, 2, true), (1, 2, 2, 2, false), (2, 3, 1, 2, false), (2, 3, 2, 2, false), (2, 2, 2, 1, false)]
        {
            let status = json!({
                "observedGeneration": observed, "replicas": all, "updatedReplicas": updated, "availableReplicas": available,
            });
            assert_eq!(is_rolled_out(&object("deployment", "", "2", status.clone())), expected, "{status}");
        }
    }
}
