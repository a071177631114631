//! Finds a member that does not let a workload create its Pods, as under a full ResourceQuota. Such Pods never exist,
//! so only the workload's own status tells.

use super::pods::{Count, WAIT_FOR_ROOM_SECONDS};
use crate::json::Value;

/// A copy has fewer Pods than it is set to, and its controller cannot create more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shortfall {
    created: u32,
    /// Pods of an earlier template are being replaced, and each that ends makes room for another.
    is_updating: bool,
}

impl Shortfall {
    /// Reads the shortfall from a copy that is set to `wanted` replicas, if it has one.
    pub fn of(copy: &Value, wanted: u32) -> Option<Self> {
        let status = &copy["status"];
        let count = |field: &str| status[field].as_u64().and_then(|count| u32::try_from(count).ok()).unwrap_or(0);
        let has = |type_: &str, field: &str, value: &str| {
            status["conditions"].as_array().into_iter().flatten().any(|it| it["type"] == type_ && it[field] == value)
        };
        let created = count("replicas");
        let is_built_in = |kind: &str| copy["apiVersion"] == "apps/v1" && copy["kind"] == kind;
        // A StatefulSet has no such condition, but creates its next Pod at once unless it waits for those before.
        let is_refused = match is_built_in("StatefulSet") {
            true => {
                status["observedGeneration"] == copy["metadata"]["generation"]
                    && (copy["spec"]["podManagementPolicy"] == "Parallel" || count("availableReplicas") == created)
            }
            false => has("ReplicaFailure", "status", "True"),
        };
        let is_updating = is_built_in("Deployment")
            && count("updatedReplicas") < created
            && !has("Progressing", "reason", "ProgressDeadlineExceeded");
        (is_refused && created < wanted).then_some(Self { created, is_updating })
    }
}

impl Count {
    /// Takes a member for full once a shortfall has lasted as long as a Pod may wait for a node, since a quota may be
    /// about to be raised. `since` is `refused_since` of the count before. Times are Unix times.
    #[must_use]
    pub fn with_shortfall(self, shortfall: Option<Shortfall>, since: Option<i64>, now: i64) -> Self {
        let Some(Shortfall { created, is_updating }) = shortfall else { return self };
        let refused_since = since.or((!is_updating).then_some(now));
        let room = refused_since.filter(|since| now.saturating_sub(*since) > WAIT_FOR_ROOM_SECONDS).map(|_| created);
        Self { capacity: self.capacity.into_iter().chain(room).min(), refused_since, ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    #[test]
    fn a_member_is_full_once_it_has_refused_pods_for_over_a_minute() {
        let refused = json!([{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate"}]);
        let deployment = |created: u32, updated: u32, conditions: &Value| {
            let status = json!({"replicas": created, "updatedReplicas": updated, "conditions": conditions});
            json!({"apiVersion": "apps/v1", "kind": "Deployment", "status": status})
        };
        let stateful_set = |policy: &str, available: u32| {
            let (spec, status) =
                (json!({"podManagementPolicy": policy}), json!({"replicas": 1, "availableReplicas": available}));
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "spec": spec, "status": status})
        };
        for (copy, since, expected) in [
            (deployment(1, 1, &refused), None, (Some(100), None)),
            (deployment(1, 1, &refused), Some(40), (Some(40), None)),
            (deployment(1, 1, &refused), Some(39), (Some(39), Some(1))),
            (deployment(1, 1, &json!([])), Some(39), (None, None)),
            // Only the surge of an update is refused.
            (deployment(3, 0, &refused), Some(39), (None, None)),
            (deployment(2, 1, &refused), None, (None, None)),
            (deployment(1, 0, &refused), Some(39), (Some(39), Some(1))),
            (stateful_set("OrderedReady", 1), Some(39), (Some(39), Some(1))),
            (stateful_set("OrderedReady", 0), Some(39), (None, None)),
            (stateful_set("Parallel", 0), Some(39), (Some(39), Some(1))),
        ] {
            let count = Count::default().with_shortfall(Shortfall::of(&copy, 3), since, 100);
            assert_eq!((count.refused_since, count.capacity), expected, "{copy} {since:?}");
        }
    }
}
