//! Has one member dry-run the desired states of its copies, and has the removals among them reviewed.

use std::collections::BTreeMap;

use federation_deliver::{DryRunResult, Effect};
use federation_plan::{
    copy::Desired,
    index::Index,
    inventory::InventoryState,
    planner::{Phase, Plan},
};
use federation_runtime::ApiError;
use futures::{StreamExt, stream};

use super::guard::{NamespaceContents, RemovalReviewer};
use crate::fleet::{
    connection::{MemberConnection, sync_spec},
    installation::Installation,
    snapshot::{FederatedObject, Snapshot},
};

const DRY_RUNS_AT_ONCE: usize = 8;
/// After so many failures in a row, a member gets no further dry run.
const MAX_CONSECUTIVE_FAILURES: usize = DRY_RUNS_AT_ONCE;

/// One copy to dry-run.
pub struct DryRunRequest {
    /// The index of its object in [`DryRunner::objects`].
    pub object: usize,
    pub desired: Desired,
}

/// What one member has answered.
#[derive(Default)]
pub struct MemberResults {
    /// By the index of the object.
    pub results: BTreeMap<usize, DryRunResult>,
    /// Why some requests have no result.
    pub failure: Option<String>,
}

pub struct DryRunner<'a> {
    pub installation: &'a Installation,
    pub snapshot: &'a Snapshot,
    pub objects: &'a [FederatedObject<'a>],
    /// One plan for each of `objects`.
    pub plans: &'a [Plan<'a>],
    /// The counts by which the deletion guard judges a batch of removals.
    pub index: Index,
    /// The UID of the host's system namespace, if the user may read it.
    pub host_id: Option<String>,
}

impl DryRunner<'_> {
    pub async fn run(
        &self,
        member: &str,
        connection: &MemberConnection,
        requests: Vec<DryRunRequest>,
    ) -> MemberResults {
        let is_host = self.host_id.is_some()
            && self.snapshot.cluster(member).is_some_and(|it| it.cluster_id() == self.host_id.as_deref());
        let (mut answered, mut failures) = (MemberResults::default(), 0);
        // Namespaces go last, since a copy that stays in one keeps it.
        let (namespaces, others): (Vec<_>, Vec<_>) =
            requests.into_iter().partition(|request| self.objects[request.object].type_.is_namespace());
        for requests in [others, namespaces] {
            let frozen = self.plans.iter().filter(|plan| {
                matches!(plan.phase, Phase::Unusable(_))
                    && self.snapshot.inventory_state(plan, member) != InventoryState::Clear
            });
            let so_far = answered.results.iter().map(|(object, result)| (&self.plans[*object], result));
            let contents = &NamespaceContents::of(so_far).with_frozen(frozen);
            let Self { installation, index, .. } = self;
            let reviewer = &RemovalReviewer { installation, index, member, is_host, connection, contents };
            let run = |request: DryRunRequest| async move { (request.object, self.run_one(reviewer, request).await) };
            let mut outcomes = stream::iter(requests).map(run).buffer_unordered(DRY_RUNS_AT_ONCE);
            while failures < MAX_CONSECUTIVE_FAILURES
                && let Some((object, outcome)) = outcomes.next().await
            {
                failures = if outcome.is_ok() { 0 } else { failures + 1 };
                match outcome {
                    Ok(result) => drop(answered.results.insert(object, result)),
                    Err(error) => answered.failure = Some(error.to_string()),
                }
            }
        }
        answered
    }

    async fn run_one(&self, reviewer: &RemovalReviewer<'_>, request: DryRunRequest) -> Result<DryRunResult, ApiError> {
        let (FederatedObject { type_, key, .. }, plan) = (&self.objects[request.object], &self.plans[request.object]);
        let mut spec = sync_spec(self.installation, type_);
        spec.policy.host_namespaces = reviewer.is_host && type_.is_namespace();
        let is_removal = matches!(request.desired, Desired::Absent { .. });
        let result = reviewer.connection.dry_run(spec, type_.copy_key(key), request.desired).await?;
        let planned = plan.member(reviewer.member).filter(|_| !is_removal);
        match result.effect {
            Effect::Unchanged => Ok(result),
            _ if let Some(hold) = planned.and_then(|it| plan.hold_unless_equal(it.member)) => {
                Ok(DryRunResult::of_problem(hold, Effect::Held))
            }
            Effect::Create if result.lacks_namespace && plan.world.namespace.paused => {
                let message =
                    "the member lacks the namespace, and will not get it while the FederatedNamespace is paused";
                Ok(DryRunResult::of(Effect::Refused, Some(message.into())))
            }
            Effect::Remove | Effect::Replace => reviewer.review(plan, result).await,
            // The host's own Namespace is orphaned, where any other would be deleted.
            Effect::Orphan if is_removal => reviewer.review(plan, result).await,
            _ => Ok(result),
        }
    }
}
