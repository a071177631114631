//! The RolloutPolicies as the sync controllers see them: what each selects, and which revision it assigns to each
//! member.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::rollout::{RolloutPolicy, RolloutPolicySpec, RolloutPolicyStatus};
use federation_plan::{
    Selector,
    rollout::{PolicyNamespace, RevisionAssignments, Rules},
};
use federation_runtime::{
    Key, Meta, Resource,
    controller::{
        reflector::{Contents, Object},
        watch::{Event, Query, follow, log_failure},
    },
};
use futures::{StreamExt, channel::mpsc};
use tokio_util::time::DelayQueue;

use super::Rollouts;
use crate::host::Host;

/// How long a deleted policy stays in force for objects that are not deleted. When it goes together with its objects or
/// is replaced, nothing is to be held in between, and an edit meanwhile is to reach its successor or be held.
const LINGER: Duration = Duration::from_secs(5);

#[derive(Clone, PartialEq)]
pub struct Policy {
    pub uid: Arc<str>,
    pub generation: i64,
    /// Its creation time, by which the older of two wins.
    created: Option<String>,
    selector: Option<Selector>,
    /// The selector in status, while it differs. An edit lets no object go until the controller has accepted it.
    earlier: Option<Selector>,
    pub is_for_agents: bool,
    pub is_gone: bool,
    /// Which revision each member gets. `None` until the revisions have been read. An error says why they will not be.
    pub assignments: Option<Result<Arc<RevisionAssignments>, Arc<str>>>,
}

pub(crate) type StoredPolicy = Object<RolloutPolicySpec, RolloutPolicyStatus>;

pub(crate) type Policies = BTreeMap<Key, Arc<Policy>>;

impl Policy {
    pub fn resource() -> Resource {
        Resource::of::<RolloutPolicy>()
    }

    pub fn decode(meta: Meta, json: &[u8]) -> Self {
        let StoredPolicy { meta, spec, status } = StoredPolicy::decode(meta, json);
        let is_for_agents = spec.as_ref().is_ok_and(|spec| spec.agent_image.is_some());
        // A mistyped selector must not let the objects go.
        let accepted = status.and_then(|status| Selector::from_json(&status.selected_by?));
        let selector = spec.ok().and_then(|spec| Selector::parse(&spec.selector?).ok()).or_else(|| accepted.clone());
        let selector = selector.filter(|_| !is_for_agents);
        Self {
            uid: meta.uid.into(),
            generation: meta.generation,
            created: meta.creation_timestamp,
            earlier: accepted.filter(|accepted| selector.as_ref().is_some_and(|edited| edited != accepted)),
            selector,
            is_for_agents,
            is_gone: false,
            assignments: None,
        }
    }

    /// The selector, as the `labelSelector` of a request.
    pub(crate) fn label_selector(&self) -> String {
        self.selector.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    pub fn selects(&self, labels: &BTreeMap<String, String>) -> bool {
        self.selector.iter().chain(&self.earlier).any(|selector| selector.matches(labels))
    }

    /// Brings the `known` assignments up to date with a fresh read of this policy. `None` if another policy has its name,
    /// or it no longer selects an object with these labels.
    pub(crate) fn refresh_assignments(
        &self,
        meta: &Meta,
        json: &[u8],
        known: &RevisionAssignments,
        labels: &BTreeMap<String, String>,
    ) -> Option<RevisionAssignments> {
        let is_same = meta.uid == *self.uid && Self::decode(meta.clone(), json).selects(labels);
        let StoredPolicy { spec, status, .. } = StoredPolicy::decode(meta.clone(), json);
        let rules = spec.ok().and_then(|spec| Rules::of(&spec, PolicyNamespace::Other).ok());
        status.filter(|_| is_same).map(|status| known.refreshed(&status, rules))
    }
}

/// The policies of a namespace, the oldest first.
pub fn by_age<'a>(policies: &'a Policies, namespace: &str) -> Vec<(&'a Key, &'a Arc<Policy>)> {
    if policies.is_empty() {
        return Vec::new();
    }
    let from = policies.range(Key::new(Some(namespace), "")..);
    let mut found: Vec<_> = from.take_while(|(key, _)| key.namespace() == Some(namespace)).collect();
    found.sort_by_key(|(_, policy)| &policy.created);
    found
}

impl Rollouts {
    /// Keeps `policies` current. If no controller will assign revisions, `unattended` says why.
    pub async fn follow(&self, host: &Host, unattended: Option<Arc<str>>) {
        // A standby's cache could lack a new policy at the very moment that it takes over.
        self.policies.send_replace(Contents::Unknown(None));
        host.leading().await;
        let (tell_gone, mut gone) = mpsc::unbounded();
        let decode = |json: &[u8]| {
            let meta = <Meta>::of(json).ok()?;
            Some((meta.key(), Policy { assignments: unattended.clone().map(Err), ..Policy::decode(meta, json) }))
        };
        let mut listed = BTreeMap::new();
        let query = Query::all(Policy::resource(), host.confined_to());
        let linger = |is_gone: &dyn Fn(&Key) -> bool| drop(tell_gone.unbounded_send(self.mark_gone(is_gone)));
        let watch = follow(&host.api, &query, |event| match event {
            Event::ListStarted => listed.clear(),
            Event::Listed(json) => listed.extend(decode(json)),
            Event::Changed(json) => self.enter(decode(json)),
            Event::Deleted(json) => {
                if let Some((gone, _)) = decode(json) {
                    linger(&|key| *key == gone);
                }
            }
            Event::ListDone => {
                linger(&|key| !listed.contains_key(key));
                self.enter(std::mem::take(&mut listed));
            }
            Event::ListContinues { .. } | Event::Watching => {}
            // Until `install` or the manager adds the CRD, there can be no policy. Those that are known stay.
            Event::Failed { error, .. } if error.is_not_served() => self.enter([]),
            Event::Failed { error, failures } => {
                let problem = format!("cannot watch {}: {error}", query.resource.qualified_name());
                log_failure(&problem, error, failures);
                self.policies.send_if_modified(|contents| match contents {
                    Contents::Unknown(known) => known.replace(problem.clone()) != Some(problem),
                    Contents::Synced(_) => false,
                });
            }
        });
        let mut lingering = DelayQueue::new();
        let let_go = async {
            loop {
                tokio::select! {
                    biased;
                    Some(all) = gone.next() => for each in all {
                        lingering.insert(each, LINGER);
                    },
                    Some(due) = lingering.next() => self.remove(due.get_ref()),
                }
            }
        };
        tokio::join!(watch, let_go);
    }

    /// Marks policies as deleted, and returns the keys of those that were not marked yet.
    fn mark_gone(&self, is_gone: impl Fn(&Key) -> bool) -> Vec<Key> {
        let mut marked = Vec::new();
        self.policies.send_if_modified(|contents| {
            let Contents::Synced(all) = contents else { return false };
            for (key, policy) in all.iter_mut().filter(|(key, policy)| !policy.is_gone && is_gone(key)) {
                Arc::make_mut(policy).is_gone = true;
                self.wake(key);
                marked.push(key.clone());
            }
            !marked.is_empty()
        });
        marked
    }

    /// Adds or updates policies. The first call must have all of them.
    fn enter(&self, policies: impl IntoIterator<Item = (Key, Policy)>) {
        self.policies.send_if_modified(|contents| {
            let (mut all, mut is_news) = match std::mem::replace(contents, Contents::Unknown(None)) {
                Contents::Synced(all) => (all, false),
                Contents::Unknown(_) => (BTreeMap::new(), true),
            };
            for (key, mut policy) in policies {
                if let Some(known) = all.get(&key).filter(|known| known.uid == policy.uid) {
                    policy.assignments.clone_from(&known.assignments);
                }
                self.wake(&key);
                is_news |= all.get(&key).is_none_or(|known| **known != policy);
                all.insert(key, policy.into());
            }
            *contents = Contents::Synced(all);
            is_news
        });
    }

    fn remove(&self, key: &Key) {
        self.policies.send_if_modified(|contents| match contents {
            Contents::Synced(all) if all.get(key).is_some_and(|known| known.is_gone) => all.remove(key).is_some(),
            _ => false,
        });
        self.wake(key);
        // A younger policy for agents may have waited for this one.
        self.wake_where(|policy| policy.is_for_agents);
    }

    /// Gives the sync controllers a policy's assignments. An error does not replace earlier assignments, so members
    /// keep to the last that are known.
    pub(crate) fn publish(&self, key: &Key, uid: &str, assignments: Result<Arc<RevisionAssignments>, Arc<str>>) {
        self.policies.send_if_modified(|contents| {
            let Contents::Synced(all) = contents else { return false };
            let Some(policy) = all.get_mut(key).filter(|policy| *policy.uid == *uid) else { return false };
            let is_news = policy
                .assignments
                .as_ref()
                .is_none_or(|old| *old != assignments && (assignments.is_ok() || old.is_err()));
            if is_news {
                Arc::make_mut(policy).assignments = Some(assignments);
            }
            is_news
        });
    }
}
