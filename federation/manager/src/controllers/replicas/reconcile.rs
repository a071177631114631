//! Reconciles one preference.

use federation_crds::scheduling::{ClusterShare, ReplicaSchedulingPreferenceStatus as Status};
use federation_plan::{
    ReadyCondition,
    fleet::Cluster,
    inventory::decode_status,
    replicas::{
        self, Availability, Candidate, Count, CountResult, Preferences, Round, Trigger, awaited, ready_condition,
        schedule, set_conditions, set_mirror_failure,
    },
    schedule::{NamespacePlacement, NamespaceState, Split},
    source::decode_spec,
};
use federation_runtime::{ApiError, Key, controller::reflector::Parts};
use futures::future::join_all;

use super::{
    Controller,
    fleet::ScheduledMember,
    host_calls::Workload,
    queries::{ScaledCopy, replicas_path},
};
use crate::{
    host::now,
    shared::{
        namespaces::{Declaration, key_for},
        preferences::{Preference, StoredPreference, WorkloadType},
    },
};

#[derive(Default)]
pub(super) struct Reconciled {
    /// Something may change of which no event will tell.
    pub needs_recheck: bool,
    pub wrote: bool,
}

struct Scheduled {
    /// The `Ready` condition. `None` where the split stands and too little is known to say anything new about it.
    ready: Option<ReadyCondition>,
    needs_recheck: bool,
    to_mirror: Option<Workload>,
}

/// Why there is no new split. The last one stays in force.
enum NoSplit {
    /// An input has not been listed yet. Its arrival queues the preference again.
    NotSynced,
    /// The cause ends with an event that queues the preference again.
    Blocked(ReadyCondition),
    Retry(ReadyCondition),
}

impl From<ReadyCondition> for NoSplit {
    fn from(ready: ReadyCondition) -> Self {
        Self::Blocked(ready)
    }
}

impl Controller {
    pub(super) async fn reconcile(&self, key: &Key) -> Result<Reconciled, ApiError> {
        let Some((meta, json)) = self.read(&Preference::resource(), key).await? else {
            return Ok(Reconciled::default());
        };
        let mut stored = StoredPreference::decode(meta, &json);
        let mut status = stored.status.clone().unwrap_or_default();
        let without_split = |ready, needs_recheck| Scheduled { ready: Some(ready), needs_recheck, to_mirror: None };
        let Scheduled { ready, needs_recheck, to_mirror } = match self.split(key, &stored, &mut status).await {
            Ok(scheduled) => scheduled,
            Err(NoSplit::NotSynced) => return Ok(Reconciled::default()),
            Err(NoSplit::Blocked(ready)) => without_split(ready, false),
            Err(NoSplit::Retry(ready)) => without_split(ready, true),
        };
        if let Some(ready) = ready {
            set_conditions(&mut status, &ready, stored.meta.generation, &now());
        }
        // The status is written first, because a mirror of a split that was never stored would outlive the preference.
        let wrote = self.write_status(&mut stored, &status).await?;

        let mirrored = match to_mirror.zip(Split::of(&status)) {
            Some((workload, split)) => self.mirror(workload, &split).await,
            None => Ok(()),
        };
        let failure = match mirrored {
            Err(error) if error.is_conflict() || error.is_missing() => {
                return Ok(Reconciled { needs_recheck: true, wrote });
            }
            mirrored => mirrored.err().map(|error| error.to_string()),
        };
        set_mirror_failure(&mut status, failure.as_deref(), &now());
        self.write_status(&mut stored, &status).await?;
        Ok(Reconciled { needs_recheck: needs_recheck || failure.is_some(), wrote })
    }

    /// Puts the next split into `status`, which is left alone on failure.
    async fn split(&self, key: &Key, stored: &StoredPreference, status: &mut Status) -> Result<Scheduled, NoSplit> {
        let spec = stored.spec.as_ref().map_err(|cause| ReadyCondition::stalled("InvalidSpec", cause))?;
        // An invalid spec is reported before whatever else is missing.
        Preferences::of(spec)?;
        let kind = self.workload_type(&spec.target_kind)?;
        let workload = self.read_workload(&kind, key).await?;
        let fleet = self.fleet.lock().clone().ok_or(NoSplit::NotSynced)?;
        let members: Vec<_> = fleet.members.values().map(|member| &member.registered.cluster).collect();
        let before = status.clone();
        let namespace = &self.namespace_state(&kind, key, &members).await?;
        let planned = replicas::Workload { spec: &workload.spec, status: &workload.status, namespace };
        let round = Round::begin(spec, stored.meta.generation, &before, planned, &members)?;
        let (preferences, trigger) = (&round.preferences, round.trigger);
        let scheduled: Vec<&ScheduledMember> =
            round.eligible.iter().filter_map(|member| fleet.members.get(&member.name)).collect();

        let look_up = || replicas_path(&self.host, &kind.target, &scheduled);
        let path = match round.stored_path() {
            Some(path) if trigger == Trigger::Routine => path.into(),
            Some(path) => look_up().await.unwrap_or_else(|_| path.into()),
            None => look_up().await.map_err(NoSplit::Retry)?,
        };
        let is_awaited = |member: &&ScheduledMember| {
            member.availability == Availability::Probing && preferences.covers(&member.registered.cluster.name)
        };
        if trigger == Trigger::First && scheduled.iter().any(is_awaited) {
            // A first split that did not know what runs in that member could move those replicas.
            return Err(ReadyCondition::waiting("Pending", "waiting for the first health check of a member").into());
        }
        let previous = round.previous(&path);

        let copy = ScaledCopy { target: &kind.target, key, path: &path };
        let may_run_replicas = |name: &str| match trigger {
            Trigger::First => preferences.covers(name),
            _ => replicas_of(&previous, name) > 0,
        };
        let candidates = self.count_candidates(&scheduled, copy, &previous, may_run_replicas).await;
        let shares = schedule(preferences, &key.to_string(), trigger, &previous, &candidates);
        if shares.is_empty() {
            let message = "no eligible member has been ready for availableDelay; their KubeFedClusters give the cause";
            return Err(ReadyCondition::waiting("ClusterNotReady", message).into());
        }

        if let Some(name) = awaited(preferences, &previous, &shares, &candidates).filter(|_| trigger == Trigger::Edited)
        {
            let message = format!("the edit needs {name}, and waits until that has been ready for availableDelay");
            return Err(ReadyCondition::waiting("Pending", message).into());
        }

        // With members unknown, an unchanged split keeps its conditions. Each start of the manager would otherwise reword them,
        // and then word them back.
        let is_news = trigger != Trigger::Routine || shares != previous || !is_partly_known(&candidates);
        let needs_recheck = !is_at_rest(&candidates, &shares);
        let ready = is_news.then(|| ready_condition(preferences, &shares, &candidates, fleet.frozen));

        // No event tells the scheduler that the hold on a FederatedNamespace has been answered.
        *status = round.finish(&path, &previous, shares).map_err(NoSplit::Retry)?;
        Ok(Scheduled { ready, needs_recheck, to_mirror: (spec.mirror != Some(false)).then_some(workload) })
    }

    /// Counts the workload's replicas in each member. A ready member that cannot have any is not asked.
    async fn count_candidates(
        &self,
        members: &[&ScheduledMember],
        copy: ScaledCopy<'_>,
        previous: &[ClusterShare],
        may_run_replicas: impl Fn(&str) -> bool,
    ) -> Vec<Candidate> {
        let candidates = members.iter().map(|member| async {
            let name = member.registered.cluster.name.clone();
            let count = if member.is_up() && !may_run_replicas(&name) {
                CountResult::Counted(Count::default())
            } else {
                let refused_since = share_of(previous, &name).and_then(|share| share.pods_refused_since.as_ref());
                member.count_replicas(&self.host, copy, refused_since.map(|since| since.0.as_second())).await
            };
            Candidate { name, availability: member.availability, count }
        });
        join_all(candidates).await
    }

    /// What the workload's namespace says. Only where the cached placement leaves a member out is the FederatedNamespace
    /// read, whose status tells whether it does so by a slip.
    async fn namespace_state(
        &self,
        kind: &WorkloadType,
        key: &Key,
        members: &[&Cluster],
    ) -> Result<NamespaceState, NoSplit> {
        let scope = self.host.config.scope;
        let (Some(namespaces), Some(name)) = (&kind.namespaces, key.namespace()) else {
            return Ok(NamespaceState::NONE);
        };
        let cached = namespaces.store.borrow().synced().ok_or(NoSplit::NotSynced)?.get(&key_for(name)).cloned();
        let placement =
            cached.as_ref().map_or(NamespacePlacement::NotFederated, |it| it.placement.clone()).in_scope(scope);
        if !members.iter().any(|member| placement.leaves_out(member)) {
            return Ok(NamespaceState::of(placement));
        }
        let found = self.read(&namespaces.resource, &key_for(name)).await.map_err(|error| {
            let message = format!("cannot read the FederatedNamespace on the host: {error}");
            NoSplit::Retry(ReadyCondition::waiting("RetrievalFailed", message))
        })?;
        // The placement must come from the same read. A slip that has been corrected since it was cached would otherwise
        // leave the member out, and no longer show as a slip.
        let found = found.map(|(meta, json)| Declaration::decode(meta, &json));
        let labels = cached.and_then(|it| it.labels.clone());
        let placement =
            found.as_ref().map_or(NamespacePlacement::NotFederated, |it| it.placement(labels)).in_scope(scope);
        Ok(NamespaceState { declared: found.map(|it| it.declared), ..NamespaceState::of(placement) })
    }

    fn workload_type(&self, kind: &str) -> Result<WorkloadType, NoSplit> {
        let types = self.scheduler.types.lock();
        let mut matching = types.as_ref().ok_or(NoSplit::NotSynced)?.iter().filter(|each| each.federated_kind == kind);
        let message = match (matching.next(), matching.next()) {
            (Some(only), None) => return Ok(only.clone()),
            (None, _) => {
                format!("no enabled namespaced type has the kind {kind:?}; enable it, or correct spec.targetKind")
            }
            (Some(_), Some(_)) => format!("several enabled types have the kind {kind:?}; disable all but one"),
        };
        Err(ReadyCondition::stalled("UnknownTargetKind", message).into())
    }

    async fn read_workload(&self, kind: &WorkloadType, key: &Key) -> Result<Workload, NoSplit> {
        let name = format!("{} \"{key}\"", kind.federated_kind);
        let found = self.read(&kind.federated, key).await.map_err(|error| {
            NoSplit::Retry(ReadyCondition::waiting(
                "RetrievalFailed",
                format!("cannot read {name} on the host: {error}"),
            ))
        })?;
        let (meta, json) = found.filter(|(meta, _)| !meta.is_deleting()).ok_or_else(|| {
            ReadyCondition::waiting(
                "TargetNotFound",
                format!("there is no {name}; a preference has the name of its workload"),
            )
        })?;
        let parts = Parts::of(&json);
        let spec = decode_spec(parts.spec())
            .map_err(|problem| ReadyCondition::stalled("ComputePlacementFailed", format!("{name}: {problem}")))?;
        let status = decode_status(parts.status().unwrap_or_default());
        Ok(Workload { path: kind.federated.path(key), version: meta.resource_version, spec, status })
    }
}

fn is_up(candidate: &Candidate) -> bool {
    matches!(candidate.availability, Availability::Recent | Availability::Available)
}

/// Whether every member that is up runs exactly its share, with all of it ready.
fn is_at_rest(candidates: &[Candidate], shares: &[ClusterShare]) -> bool {
    candidates.iter().filter(|each| is_up(each)).all(|each| {
        each.count == CountResult::Counted(Count { ready: replicas_of(shares, &each.name), ..Count::default() })
    })
}

/// Whether a member has yet to be probed, or is up and was not asked.
fn is_partly_known(candidates: &[Candidate]) -> bool {
    candidates
        .iter()
        .any(|each| each.availability == Availability::Probing || (is_up(each) && each.count == CountResult::Unasked))
}

/// `shares` must be sorted by name.
fn share_of<'a>(shares: &'a [ClusterShare], member: &str) -> Option<&'a ClusterShare> {
    shares.binary_search_by(|share| share.name.as_str().cmp(member)).ok().map(|at| &shares[at])
}

fn replicas_of(shares: &[ClusterShare], member: &str) -> u32 {
    share_of(shares, member).map_or(0, |share| share.replicas)
}
