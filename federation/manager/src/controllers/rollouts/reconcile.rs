//! One pass over one policy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::rollout::{RolloutPolicy, RolloutPolicySpec, RolloutPolicyStatus as Status};
use federation_plan::{
    ReadyCondition,
    rollout::{
        Requests, Revision, RevisionAssignments, RevisionCache, RolloutInput, Rules, advance, describe, forget, needed,
        not_judged, prune, refuse, set_overlap,
    },
};
use federation_runtime::{ApiError, Key, Meta, Warning, controller::reflector::Parts, simulation};
use kube::Resource as _;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Controller,
    agents::{self, Confirmed, Round},
    intake::{Intake, Selection},
    members::{Outlook, Participants, healths},
    selector_edits::{Noticed, SLIP_POLL, SelectorEdit},
};
use crate::{
    host::now,
    shared::rollouts::{Policy, StoredPolicy, by_age, read_revision},
};

/// What is kept of a policy between passes. None of it is needed after a restart.
#[derive(Default)]
pub(super) struct Memory {
    pub uid: String,
    pub failures: u32,
    /// By number, each with its digest.
    pub revisions: BTreeMap<i64, (String, Arc<Revision>)>,
    /// Since when status has not accounted for every object.
    pub behind_since: Option<Instant>,
    pub narrowing: Option<Noticed>,
    /// The digests in status when the stored revisions were last swept.
    swept: Option<Vec<String>>,
    agents: Confirmed,
    listening_since: Option<jiff::Timestamp>,
}

/// What a pass has found, apart from the policy itself.
struct Survey {
    intake: Intake,
    members: Option<Participants>,
    blocked: Option<String>,
    can_return: bool,
    lacking: BTreeMap<i64, String>,
    undeleted: Option<String>,
    /// When to look again although no event says so.
    pause: Option<Duration>,
}

impl Memory {
    pub fn library(&self, status: &Status) -> RevisionCache {
        let at_hand =
            needed(status).into_iter().filter_map(|number| Some((number, self.revisions.get(&number)?.1.clone())));
        RevisionCache::new(status, at_hand.collect())
    }
}

impl Controller {
    /// Returns when the next pass is due.
    pub(super) async fn reconcile(&self, key: &Key, memory: &mut Memory) -> Result<Option<Duration>, ApiError> {
        let Some((meta, json)) = self.host.find(&Policy::resource(), key).await? else {
            *memory = Memory { failures: memory.failures, ..Memory::default() };
            self.releases.board.lock().edited.remove(key);
            self.sweep(key, None).await?;
            return self.end_deletions(key).await;
        };
        if memory.uid != meta.uid {
            *memory = Memory { uid: meta.uid.clone(), ..Memory::default() };
        }
        let StoredPolicy { meta, spec, status } = StoredPolicy::decode(meta, &json);
        if status.is_none() && Parts::of(&json).status().is_some() {
            // Starting afresh would forget which member has what.
            self.releases.publish(key, &meta.uid, Err("its status is of a newer manager".into()));
            return Ok(None);
        }
        let stored = status.unwrap_or_default();
        let mut status = stored.clone();
        if let Err(error) = self.load_revisions(&meta, &mut status, memory).await {
            let cause = format!("its revisions cannot be read: {}", error.without_values());
            self.releases.publish(key, &meta.uid, Err(cause.into()));
            return Err(error);
        }
        let in_system_namespace = key.namespace() == Some(&self.host.system_namespace);
        let usable = spec.and_then(|spec| Ok((Rules::of(&spec, in_system_namespace)?, spec)));
        let grant = |status: &Status, memory: &Memory| {
            let rules = usable.as_ref().ok().map(|(rules, _)| rules.clone());
            let grants = Arc::new(RevisionAssignments::new(key.name(), status, rules, memory.library(status)));
            self.releases.publish(key, &meta.uid, Ok(grants.clone()));
            grants
        };
        let grants = grant(&stored, memory);

        status.observed_generation = Some(meta.generation);
        let mut pause = None;
        match (&usable, self.older_policy_for_agents(key)) {
            (Err(cause), _) => refuse(&mut status, "InvalidSpec", cause, &now()),
            (_, Some(older)) => {
                let cause = format!("the older policy {older:?} upgrades the agents; delete one of the two");
                refuse(&mut status, "OlderPolicy", &cause, &now());
            }
            (Ok((rules, spec)), None) => {
                match self.judge_selector(&meta, rules.selector.as_ref(), &stored, memory).await? {
                    SelectorEdit::Recent(pause) => return Ok(Some(pause)),
                    SelectorEdit::Slip(cause) => {
                        refuse(&mut status, "SelectorSlip", &cause, &now());
                        pause = Some(SLIP_POLL);
                    }
                    SelectorEdit::Accepted => {
                        let Ok(fleet) = self.fleet.borrow().known() else { return Ok(None) };
                        let outlook = Outlook { fleet: &fleet, rules, status: &stored, grants: &grants };
                        let survey = self.survey(&meta, spec, outlook, &mut status, memory).await;
                        pause = step(&meta, outlook, survey, &mut status, memory);
                    }
                }
            }
        }
        if status != stored {
            self.write_status(&meta, &stored, &status).await?;
            grant(&status, memory);
        }
        let digests: Vec<_> = status.revisions.iter().map(|record| record.digest.clone()).collect();
        if memory.swept.as_ref() != Some(&digests) {
            self.sweep(key, Some((&meta.uid, &status))).await?;
            memory.swept = Some(digests);
        }
        Ok(pause)
    }

    /// Has those at hand that members are served from, and the one that an undo asks for.
    async fn load_revisions(&self, policy: &Meta, status: &mut Status, memory: &mut Memory) -> Result<(), ApiError> {
        let mut wanted = needed(status);
        wanted.extend(Requests::read(&policy.annotations, &policy.uid, status.run).undo);
        let records: Vec<_> = status.revisions.iter().filter(|it| wanted.contains(&it.number)).cloned().collect();
        memory
            .revisions
            .retain(|number, (digest, _)| records.iter().any(|it| (it.number, &it.digest) == (*number, &*digest)));
        for record in records {
            if memory.revisions.contains_key(&record.number) {
                continue;
            }
            if let Some(revision) =
                read_revision(&self.host.api, &self.host.system_namespace, &policy.uid, &record).await?
            {
                memory.revisions.insert(record.number, (record.digest, revision.into()));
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
        let policies = self.releases.policies.borrow();
        let policies = policies.synced().filter(|all| all.get(key).is_some_and(|own| own.is_for_agents))?;
        let (oldest, _) = by_age(policies, key.namespace()?).into_iter().find(|(_, policy)| policy.is_for_agents)?;
        (oldest != key).then(|| oldest.name().into())
    }

    /// Looks at the members, and takes any edit into `status`.
    async fn survey(
        &self,
        policy: &Meta,
        spec: &RolloutPolicySpec,
        outlook: Outlook<'_>,
        status: &mut Status,
        memory: &mut Memory,
    ) -> Survey {
        let Some(selector) = &outlook.rules.selector else {
            let object = &agents::selected(spec.agent_image.as_deref().unwrap_or_default());
            let round = Round { outlook, policy_uid: &policy.uid, library: &memory.library(status), object };
            let (members, pause) = self.ask_agents(&round, &mut memory.agents).await;
            let intake = self.cut(policy, &[object], status, memory).await;
            (status.selected, status.selected_by) = (Vec::new(), None);
            return Survey {
                intake,
                members: Some(members),
                blocked: None,
                can_return: true,
                lacking: BTreeMap::new(),
                undeleted: None,
                pause,
            };
        };
        let mut entries = self.releases.board.lock().selected_by(&policy.key(), &policy.uid);
        // The board has the objects of the earlier selector too, until status has the edited one.
        entries.retain(|entry| selector.matches(&entry.posting.labels));
        let entries = &entries;
        let (own, taken): (Vec<_>, Vec<_>) =
            entries.iter().partition(|entry| *entry.posting.policies[0].1 == policy.uid);
        let objects = &own.iter().map(|entry| &entry.posting.object).collect::<Vec<_>>();
        let selection = Selection { selector, selected_by: json!(spec.selector).to_string(), entries, objects };
        let intake = self.take_in(policy, selection, status, memory).await;
        let is_whole = matches!(intake, Intake::Whole);
        if is_whole {
            let taken = taken.iter().map(|it| (it.posting.object.name.clone(), it.posting.policies[0].0.name().into()));
            set_overlap(status, &taken.collect::<Vec<_>>(), &now());
        }
        let library = memory.library(status);
        // What fails meanwhile is a failure all the same.
        let is_taking_in = matches!(intake, Intake::Waiting { verdict: Some(_), .. });
        let unusable = own.iter().find_map(|entry| entry.findings.as_ref()?.failure.clone());
        let members = outlook.holders(&policy.uid, &own, status, &library).filter(|_| is_whole || is_taking_in);
        if members.is_some() {
            status.not_judged = not_judged(&status.not_judged, healths(&own).into_iter());
        }
        Survey {
            intake,
            members,
            blocked: unusable.or(is_taking_in.then(|| "an edit is being taken in".into())),
            can_return: objects.iter().any(|object| library.spec(object, status.stable_revision).is_some()),
            lacking: library.lacking(objects),
            undeleted: status.clusters.iter().map(|it| it.revision).min().and_then(|at| library.undeleted(objects, at)),
            pause: None,
        }
    }

    /// Holds only for the policy as it was read. This write is what gives a member its revision.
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
            tracing::info!(policy = %policy.key(), "{}", status.message);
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
    outlook: Outlook<'_>,
    survey: Survey,
    status: &mut Status,
    memory: &mut Memory,
) -> Option<Duration> {
    let Survey { intake, members, blocked, can_return, lacking, undeleted, pause } = survey;
    let (upcoming, next_intake) = match intake {
        Intake::Whole => (None, None),
        Intake::Waiting { verdict, pause } => (verdict, Some(pause)),
    };
    let is_listening = members.is_some() && blocked.is_none();
    memory.listening_since = is_listening.then(|| memory.listening_since.unwrap_or_else(simulation::now));
    let fleet: Vec<_> = outlook.fleet.values().map(|registered| &registered.member).collect();
    let facts = RolloutInput {
        fleet: &fleet,
        listening_since: memory.listening_since,
        rules: outlook.rules,
        members: members.as_ref(),
        blocked: blocked.as_deref(),
        can_return,
        lacking: &lacking,
        undeleted: undeleted.as_deref(),
        requests: &Requests::read(&policy.annotations, &policy.uid, status.run),
        now: simulation::now(),
    };
    let due = advance(status, &facts).map(|due| due.duration_since(facts.now).try_into().unwrap_or_default());
    // A restart is at rest: while the objects are being read again, what status says still stands.
    if upcoming.is_some() || members.is_some() || status != outlook.status {
        prune(status, outlook.rules);
        let reading =
            || members.is_none().then(|| ReadyCondition::waiting("Collecting", "reading the selected objects"));
        describe(status, &facts, upcoming.or_else(reading), &now());
    }
    [due, next_intake, pause].into_iter().flatten().min()
}
