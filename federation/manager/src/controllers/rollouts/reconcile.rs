//! Reconciles one policy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::rollout::{RolloutPolicy, RolloutPolicySpec, RolloutPolicyStatus as Status};
use federation_plan::{
    ReadyCondition,
    rollout::{
        PolicyNamespace, Requests, RevisionAssignments, RolloutInput, Rules, advance, describe, forget, needed,
        not_judged, prune, refuse, set_overlap,
    },
};
use federation_runtime::{ApiError, Key, Meta, Warning, controller::reflector::Parts, simulation};
use kube::Resource as _;
use serde_json::{Value, json};

use super::{
    Controller,
    agents::{self, AgentPoll, PollResult},
    edits::{Collection, Selection},
    members::{MemberContext, Participants, healths},
    revisions::LivePolicy,
    selector_edits::{SLIP_POLL, SelectorEdit},
    state::{LoadedRevision, PolicyState},
};
use crate::{
    host::now,
    shared::rollouts::{Policy, StoredPolicy, by_age, read_revision},
};

/// What a reconcile has found, apart from the policy itself.
struct Observations {
    collection: Collection,
    members: Option<Participants>,
    blocked: Option<String>,
    can_return: bool,
    lacking: BTreeMap<i64, String>,
    undeleted: Option<String>,
    /// When to look again although no event says so.
    pause: Option<Duration>,
}

impl Controller {
    /// Returns when the next reconcile is due.
    pub(super) async fn reconcile(
        &self,
        key: &Key,
        policy_state: &mut PolicyState,
    ) -> Result<Option<Duration>, ApiError> {
        let Some((meta, json)) = self.host.find(&Policy::resource(), key).await? else {
            *policy_state = PolicyState { failures: policy_state.failures, ..PolicyState::default() };
            self.rollouts.index.lock().edited.remove(key);
            self.delete_unused_revisions(key, None).await?;
            return self.end_deletions(key).await;
        };
        if policy_state.uid != meta.uid {
            *policy_state = PolicyState { uid: meta.uid.clone(), ..PolicyState::default() };
        }
        let StoredPolicy { meta, spec, status } = StoredPolicy::decode(meta, &json);
        if status.is_none() && Parts::of(&json).status().is_some() {
            // Starting afresh would forget which member has what.
            self.rollouts.publish(key, &meta.uid, Err("its status is of a newer manager".into()));
            return Ok(None);
        }
        let stored = status.unwrap_or_default();
        let mut status = stored.clone();
        if let Err(error) = self.load_revisions(&meta, &mut status, policy_state).await {
            let cause = format!("its revisions cannot be read: {}", error.without_values());
            self.rollouts.publish(key, &meta.uid, Err(cause.into()));
            return Err(error);
        }
        let policy_namespace = PolicyNamespace::of(key.namespace(), &self.host.system_namespace);
        let usable =
            spec.and_then(|spec| Ok((Rules::of(&spec, policy_namespace).map_err(|error| error.to_string())?, spec)));
        let assign = |status: &Status, policy_state: &PolicyState| {
            let rules = usable.as_ref().ok().map(|(rules, _)| rules.clone());
            let assignments =
                Arc::new(RevisionAssignments::new(key.name(), status, rules, policy_state.revisions(status)));
            self.rollouts.publish(key, &meta.uid, Ok(assignments.clone()));
            assignments
        };
        let assignments = assign(&stored, policy_state);

        status.observed_generation = Some(meta.generation);
        let mut pause = None;
        match (&usable, self.older_policy_for_agents(key)) {
            (Err(cause), _) => refuse(&mut status, "InvalidSpec", cause, &now()),
            (_, Some(older)) => {
                let cause = format!("the older policy {older:?} upgrades the agents; delete one of the two");
                refuse(&mut status, "OlderPolicy", &cause, &now());
            }
            (Ok((rules, spec)), None) => {
                match self.review_selector_edit(&meta, rules.selector.as_ref(), &stored, policy_state).await? {
                    SelectorEdit::Recent(pause) => return Ok(Some(pause)),
                    SelectorEdit::Slip(cause) => {
                        refuse(&mut status, "SelectorSlip", &cause, &now());
                        pause = Some(SLIP_POLL);
                    }
                    SelectorEdit::Accepted => {
                        let Ok(fleet) = self.fleet.borrow().known() else { return Ok(None) };
                        let context =
                            MemberContext { fleet: &fleet, rules, status: &stored, assignments: &assignments };
                        let observations = self.observe(&meta, spec, context, &mut status, policy_state).await;
                        pause = step(&meta, context, observations, &mut status, policy_state);
                    }
                }
            }
        }
        if status != stored {
            self.write_status(&meta, &stored, &status).await?;
        }
        assign(&status, policy_state);
        self.clean_up_revisions(&meta, &status, policy_state).await?;
        Ok(pause)
    }

    /// Deletes the stored revisions that `status` no longer names, if its revisions have changed since the last time.
    async fn clean_up_revisions(
        &self,
        policy: &Meta,
        status: &Status,
        policy_state: &mut PolicyState,
    ) -> Result<(), ApiError> {
        let digests: Vec<_> = status.revisions.iter().map(|record| record.digest.clone()).collect();
        if policy_state.cleaned_up_for.as_ref() != Some(&digests) {
            self.delete_unused_revisions(&policy.key(), Some(LivePolicy { uid: &policy.uid, status })).await?;
            policy_state.cleaned_up_for = Some(digests);
        }
        Ok(())
    }

    /// Reads the revisions that members are served from, and the one that an undo asks for.
    async fn load_revisions(
        &self,
        policy: &Meta,
        status: &mut Status,
        policy_state: &mut PolicyState,
    ) -> Result<(), ApiError> {
        let mut wanted = needed(status);
        wanted.extend(Requests::read(&policy.annotations, &policy.uid, status.run).undo);
        let records: Vec<_> = status.revisions.iter().filter(|it| wanted.contains(&it.number)).cloned().collect();
        policy_state
            .revisions
            .retain(|number, loaded| records.iter().any(|it| it.number == *number && it.digest == loaded.digest));
        for record in records {
            if policy_state.revisions.contains_key(&record.number) {
                continue;
            }
            if let Some(revision) =
                read_revision(&self.host.api, &self.host.system_namespace, &policy.uid, &record).await?
            {
                policy_state
                    .revisions
                    .insert(record.number, LoadedRevision { digest: record.digest, revision: revision.into() });
            } else {
                forget(status, record.number);
                let message =
                    format!("revision {} is no longer stored; members that hold it stay as they are", record.number);
                self.warn(policy, "RevisionLost", message);
            }
        }
        Ok(())
    }

    fn older_policy_for_agents(&self, key: &Key) -> Option<String> {
        let policies = self.rollouts.policies.borrow();
        let policies = policies.synced().filter(|all| all.get(key).is_some_and(|own| own.is_for_agents))?;
        let (oldest, _) = by_age(policies, key.namespace()?).into_iter().find(|(_, policy)| policy.is_for_agents)?;
        (oldest != key).then(|| oldest.name().into())
    }

    /// Looks at the members, and takes any edit into `status`.
    async fn observe(
        &self,
        policy: &Meta,
        spec: &RolloutPolicySpec,
        context: MemberContext<'_>,
        status: &mut Status,
        policy_state: &mut PolicyState,
    ) -> Observations {
        let Some(selector) = &context.rules.selector else {
            return self.observe_agents(policy, spec, context, status, policy_state).await;
        };
        let mut entries = self.rollouts.index.lock().selected_by(&policy.key(), &policy.uid);
        // The index has the objects of the earlier selector too, until status has the edited one.
        entries.retain(|entry| selector.matches(&entry.planned.labels));
        let entries = &entries;
        let (own, taken): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| *entry.planned.policies[0].uid == policy.uid);
        let objects = &own.iter().map(|entry| &entry.planned.object).collect::<Vec<_>>();
        policy_state.share_specs(objects);
        let selection = Selection { selector, selected_by: json!(spec.selector).to_string(), entries, objects };
        let collection = self.collect_edits(policy, selection, status, policy_state).await;
        let is_complete = matches!(collection, Collection::Complete);
        if is_complete {
            let taken =
                taken.iter().map(|it| (it.planned.object.name.clone(), it.planned.policies[0].key.name().into()));
            set_overlap(status, &taken.collect::<Vec<_>>(), &now());
        }
        let revisions = policy_state.revisions(status);
        // The members are still followed while edits are collected, since what fails meanwhile is a failure all the
        // same.
        let is_collecting = matches!(collection, Collection::Waiting { ready: Some(_), .. });
        let unusable = own.iter().find_map(|entry| entry.report.as_ref()?.failure.clone());
        let members =
            context.participants(&policy.uid, &own, status, &revisions).filter(|_| is_complete || is_collecting);
        if members.is_some() {
            status.not_judged = not_judged(&status.not_judged, healths(&own).into_iter());
        }
        let earliest = status.clusters.iter().map(|it| it.revision).min();
        Observations {
            collection,
            members,
            blocked: unusable.or(is_collecting.then(|| "an edit is being taken in".into())),
            can_return: objects.iter().any(|object| revisions.spec(object, status.stable_revision).is_some()),
            lacking: revisions.lacking(objects),
            undeleted: earliest.and_then(|at| revisions.undeleted(objects, at)),
            pause: None,
        }
    }

    /// The same for a policy that upgrades agents, whose one object is their image.
    async fn observe_agents(
        &self,
        policy: &Meta,
        spec: &RolloutPolicySpec,
        context: MemberContext<'_>,
        status: &mut Status,
        policy_state: &mut PolicyState,
    ) -> Observations {
        let object = &agents::selected(spec.agent_image.as_deref().unwrap_or_default());
        let poll = AgentPoll { context, policy_uid: &policy.uid, revisions: &policy_state.revisions(status), object };
        let PollResult { participants, next_poll } = self.ask_agents(&poll, &mut policy_state.agents).await;
        let collection = self.create_revision(policy, &[object], status, policy_state).await;
        (status.selected, status.selected_by) = (Vec::new(), None);
        Observations {
            collection,
            members: Some(participants),
            blocked: None,
            can_return: true,
            lacking: BTreeMap::new(),
            undeleted: None,
            pause: next_poll,
        }
    }

    /// Writes the status, which is what gives a member its revision. The write succeeds only for the policy as it was
    /// read.
    async fn write_status(&self, policy: &Meta, stored: &Status, status: &Status) -> Result<(), ApiError> {
        let mut change = json!(status);
        for (field, _) in json!(stored).as_object().into_iter().flatten() {
            if change.get(field).is_none() {
                change[field] = Value::Null;
            }
        }
        let patch = json!({"metadata": {"resourceVersion": policy.resource_version.to_string()}, "status": change});
        self.host.patch(Policy::resource().status_path(&policy.key()), &patch).await?;
        if let Some(failure) = status.failure.as_ref().filter(|_| status.failure != stored.failure) {
            self.warn(policy, "RolloutFailed", failure.clone());
        }
        if (status.phase, status.revision) != (stored.phase, stored.revision) {
            tracing::info!("{}", status.message);
        }
        Ok(())
    }

    fn warn(&self, policy: &Meta, reason: &str, message: String) {
        let (resource, kind) = (Policy::resource(), RolloutPolicy::kind(&()));
        self.events.warn(Warning::new(&resource, &kind, &policy.key(), &policy.uid, reason, message));
    }
}

/// Takes `status` a step further, and returns when the next is due.
fn step(
    policy: &Meta,
    context: MemberContext<'_>,
    observations: Observations,
    status: &mut Status,
    policy_state: &mut PolicyState,
) -> Option<Duration> {
    let Observations { collection, members, blocked, can_return, lacking, undeleted, pause } = observations;
    let (upcoming, next_collection) = match collection {
        Collection::Complete => (None, None),
        Collection::Waiting { ready, pause } => (ready, Some(pause)),
    };
    let is_listening = members.is_some() && blocked.is_none();
    policy_state.listening_since = is_listening.then(|| policy_state.listening_since.unwrap_or_else(simulation::now));
    let fleet: Vec<_> = context.fleet.values().map(|registered| &registered.cluster).collect();
    let input = RolloutInput {
        fleet: &fleet,
        listening_since: policy_state.listening_since,
        rules: context.rules,
        members: members.as_ref(),
        blocked: blocked.as_deref(),
        can_return,
        lacking: &lacking,
        undeleted: undeleted.as_deref(),
        requests: &Requests::read(&policy.annotations, &policy.uid, status.run),
        now: simulation::now(),
    };
    let due = advance(status, &input).map(|due| due.duration_since(input.now).try_into().unwrap_or_default());
    // A restart writes nothing: while the objects are being read again, what status says still stands.
    if upcoming.is_some() || members.is_some() || status != context.status {
        prune(status, context.rules);
        let reading =
            || members.is_none().then(|| ReadyCondition::waiting("Collecting", "reading the selected objects"));
        describe(status, &input, upcoming.or_else(reading), &now());
    }
    [due, next_collection, pause].into_iter().flatten().min()
}
