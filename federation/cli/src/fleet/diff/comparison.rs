//! Compares a proposal with the members: plans every object, dry-runs what could differ, and sums up the results.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use federation_crds::federated::ClusterStatus;
use federation_deliver::{DryRunResult, Effect};
use federation_plan::{
    Problem, Reason,
    copy::Desired,
    index::Index,
    planner::{Phase, Plan},
};
use federation_runtime::{Key, Resource, config::kubeconfig::Kubeconfig};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;

use super::{
    changes::{self, CopyResult},
    desired::{DesiredStates, desired_states, is_same},
    dry_runs::{DryRunRequest, DryRunner, MemberResults},
    extras::ExtrasByObject,
    guard::refusal,
    outcome::{Comparison, UnreachableMember},
    proposal::Proposal,
    strays, unplaced,
};
use crate::{
    client::if_allowed,
    fleet::{
        connection::{self, ConnectionOptions, MemberConnections},
        copies::{CopyFilter, FleetCopies},
        installation::Installation,
        snapshot::{FederatedObject, Snapshot},
    },
};

/// What a comparison reads the fleet with.
pub struct Comparer<'a> {
    pub installation: &'a Installation,
    pub kubeconfig: &'a Kubeconfig,
    pub options: &'a ConnectionOptions,
}

/// The copies that a proposal could change.
#[derive(Default)]
struct Candidates {
    /// The dry runs to make, by member.
    requests: BTreeMap<Arc<str>, Vec<DryRunRequest>>,
    /// The results that are known so far, by the index of the object.
    results: BTreeMap<usize, Vec<CopyResult>>,
}

impl Comparer<'_> {
    /// Compares the proposal with the members. With `only`, no other copy gets a dry run.
    pub async fn compare(&self, proposal: &Proposal, only: Option<&FleetCopies>) -> Result<Comparison> {
        let (installation, snapshot) = (self.installation, &proposal.after);
        let objects = &snapshot.federated_objects(installation);
        let plans = &objects.iter().map(FederatedObject::plan).collect::<Vec<_>>();

        // Without files, every member is searched for copies that the host has no record of.
        let has_files = proposal.before.is_some();
        let mut connections = self.connect(snapshot, |_| !has_files).await;
        let (types, namespace) = (proposal.searched(installation), proposal.namespace.as_deref());
        let copies = FleetCopies::read(installation, &connections, &types, namespace, CopyFilter::All).await;
        let Candidates { mut requests, mut results } = self.candidates(proposal, objects, plans, &copies);
        if let Some(only) = only {
            for (member, requests) in &mut requests {
                requests.retain(|it| only.keys(member, objects[it.object].type_).contains(&objects[it.object].key));
            }
        }
        connections.extend(self.connect(snapshot, |name| has_files && requests.contains_key(name)).await);

        let (index, host_id) = (self.index(proposal, plans), self.host_id().await?);
        let runner = DryRunner { installation, snapshot, objects, plans, index, host_id };
        let run = async |(member, requests): (Arc<str>, Vec<DryRunRequest>)| {
            let failed = |cause: String| MemberResults { failure: Some(cause), ..MemberResults::default() };
            let count = requests.len();
            let answered = match connections.get(&*member) {
                Some(Ok(connection)) => runner.run(&member, connection, requests).await,
                Some(Err(cause)) => failed(cause.to_string()),
                None => failed("its KubeFedCluster cannot be decoded".into()),
            };
            (member, count, answered)
        };
        let (mut comparison, mut extras) = (known_from_host(proposal, objects, plans), ExtrasByObject::default());
        for (member, count, answered) in join_all(requests.into_iter().map(run)).await {
            if let Some(cause) = answered.failure {
                let copies = count - answered.results.len();
                comparison.add_unreachable(UnreachableMember { cluster: member.clone(), copies, cause });
            }
            if answered.results.iter().any(|(object, result)| is_from_old_agent(&objects[*object], result)) {
                comparison.unknown.push(format!("whether copies in {member} keep stale defaults: upgrade its agent"));
            }
            for (object, mut result) in answered.results {
                let fields = result.extras.take().unwrap_or_default();
                match result.effect {
                    Effect::Unchanged => comparison.unchanged += usize::from(fields.leftover.is_empty()),
                    _ => results.entry(object).or_default().push(CopyResult { member: Some(member.clone()), result }),
                }
                extras.add(object, &member, fields);
            }
        }
        comparison.extra_fields = extras.into_list(objects);
        comparison.notes.extend(rollout_notes(snapshot, results.keys().map(|object| &objects[*object])));
        for (object, results) in results {
            comparison.changes.extend(changes::of_object(&objects[object], results)?);
        }

        let strays = strays::dry_run(installation, snapshot, &connections, &copies).await;
        comparison.changes.extend(strays.changes);
        for member in strays.unreachable {
            comparison.add_unreachable(member);
        }
        for (member, cause) in copies.unreachable() {
            comparison.add_unreachable(UnreachableMember {
                cluster: member.into(),
                copies: 0,
                cause: cause.to_string(),
            });
        }
        Ok(comparison)
    }

    async fn connect(&self, snapshot: &Snapshot, is_wanted: impl Fn(&str) -> bool) -> MemberConnections {
        let names = snapshot.members.keys().filter(|name| is_wanted(name));
        let clusters: Vec<_> = names.filter_map(|name| snapshot.cluster(name)).collect();
        connection::connect_all(self.installation, self.kubeconfig, self.options, &clusters).await
    }

    /// The UID of the host's system namespace, if the user may read it.
    async fn host_id(&self) -> Result<Option<String>> {
        let Installation { host, namespace, .. } = self.installation;
        let found = host.get_raw(&Resource::of::<Namespace>(), &Key::new(None, namespace)).await;
        Ok(if_allowed(found)?.flatten().map(|namespace| namespace.meta.uid))
    }

    /// Counts the copies as the deletion guard would, with the proposal applied.
    fn index(&self, proposal: &Proposal, plans: &[Plan<'_>]) -> Index {
        let mut index = Index::default();
        match &proposal.counted {
            Some(counted) => {
                counted.federated_objects(self.installation).iter().for_each(|it| it.plan().count_into(&mut index));
            }
            None => plans.iter().for_each(|plan| plan.count_into(&mut index)),
        }
        index
    }

    /// Finds the copies that need a dry run. An object that the files do not name is compared with its earlier plan, and
    /// needs one only where the two differ.
    fn candidates(
        &self,
        proposal: &Proposal,
        objects: &[FederatedObject<'_>],
        plans: &[Plan<'_>],
        copies: &FleetCopies,
    ) -> Candidates {
        let (installation, mut candidates) = (self.installation, Candidates::default());
        for (index, (object, plan)) in objects.iter().zip(plans).enumerate() {
            let id = object.type_.id(&object.key);
            if proposal.unknown_splits.contains(&id) {
                continue;
            }
            let (mut earlier_states, mut earlier_problem) = (DesiredStates::new(), None);
            if let Some(before) = proposal.before.as_ref().filter(|_| !proposal.named.contains(&id))
                && let Some(raw) = before.object(object.type_, &object.key)
            {
                let object = before.federated(installation, object.type_, raw);
                let plan = object.plan();
                earlier_states = desired_states(installation, before, &object, &plan, copies);
                earlier_problem = frozen_by(&plan).cloned();
            }
            if let Some(problem) = frozen_by(plan).filter(|problem| earlier_problem.as_ref() != Some(problem)) {
                let result = DryRunResult::of(Effect::Refused, Some(format!("no member would be touched: {problem}")));
                candidates.results.entry(index).or_default().push(CopyResult { member: None, result });
            }
            for (member, desired) in desired_states(installation, &proposal.after, object, plan, copies) {
                // Even with the same desired state, a pending removal may now go ahead or be held for other causes, and
                // a copy that could not be created may now get its namespace.
                let has_failed = |entry: &ClusterStatus| {
                    *entry.name == *member && entry.status.as_deref() == Some(Reason::CreationFailed.as_str())
                };
                let is_pending =
                    matches!(desired, Ok(Desired::Absent { .. })) || object.status.clusters.iter().any(has_failed);
                if !is_pending && is_same(earlier_states.get(&member), &desired) {
                    continue;
                }
                match desired {
                    Ok(desired) => {
                        candidates.requests.entry(member).or_default().push(DryRunRequest { object: index, desired })
                    }
                    Err(problem) => {
                        let result = refusal(plan, &member, problem, Effect::Refused);
                        candidates.results.entry(index).or_default().push(CopyResult { member: Some(member), result });
                    }
                }
            }
        }
        candidates
    }
}

/// The part of a comparison that needs no member.
fn known_from_host(proposal: &Proposal, objects: &[FederatedObject<'_>], plans: &[Plan<'_>]) -> Comparison {
    let named = objects.iter().zip(plans).filter(|(object, _)| proposal.named.contains(&object.type_.id(&object.key)));
    let refused = proposal.refused_preferences.iter().map(|(key, cause)| changes::of_refused_preference(key, cause));
    Comparison {
        changes: refused.collect(),
        nowhere: named.filter_map(|(object, plan)| unplaced::find(object, plan)).collect(),
        unknown: proposal.unknown.clone(),
        unlisted: proposal.unlisted.clone(),
        notes: proposal.notes.clone(),
        ..Comparison::default()
    }
}

fn frozen_by<'a>(plan: &'a Plan<'_>) -> Option<&'a Problem> {
    match &plan.phase {
        Phase::Unusable(problem) => Some(problem),
        _ => None,
    }
}

/// Whether the result comes from an agent that is too old to look for stale defaults, in a kind that may have some.
fn is_from_old_agent(object: &FederatedObject<'_>, result: &DryRunResult) -> bool {
    result.effect == Effect::Unchanged && result.extras.is_none() && object.type_.rules().has_defaults()
}

/// One note for each RolloutPolicy that selects some of the changed objects.
fn rollout_notes<'a>(snapshot: &Snapshot, changed: impl Iterator<Item = &'a FederatedObject<'a>>) -> Vec<String> {
    let policies = changed.filter_map(|object| snapshot.policy_of(object.type_, &object.raw.meta));
    let keys: BTreeSet<_> = policies.map(|policy| policy.meta.key()).collect();
    keys.iter().map(|key| format!("RolloutPolicy {key} releases edits in stages; this is where they end")).collect()
}
