//! A federated object as the controller holds it, and what was last decided for it.

use std::{collections::BTreeSet, sync::Arc};

use federation_crds::{
    federated::FederatedStatus,
    marks::{DELETE_OPTION_ANNOTATION, ORPHAN_ANNOTATION, PROTECT_ANNOTATION, SYNC_FINALIZER, is_set},
};
use federation_plan::{
    Problem, Reason, Source,
    ledger::{Ledger, decode_status},
    rollout::Release,
    status::{ChosenBy, is_released},
    step::Terms,
};
use federation_runtime::{Meta, Priority, Version, store::Parts};
use serde::Deserialize;
use serde_json::json;
use tokio::time::Instant;

/// Spec and status stay JSON, which takes a fraction of the memory of their decoded forms. It has no `Debug`, because
/// the spec may hold a Secret.
pub(super) struct HostObject {
    pub version: Version,
    pub finalizers: Vec<String>,
    /// When its deletion was asked for, as Unix time.
    pub deleted_at: Option<i64>,
    pub declared: Declared,
    pub status: Box<str>,
}

/// All of an object that a plan or a removal depends on.
#[derive(PartialEq)]
pub(super) struct Declared {
    pub uid: Box<str>,
    pub generation: i64,
    pub deleting: bool,
    pub orphan: bool,
    pub protected: bool,
    pub terms: Terms,
    pub delete_option: Option<Box<str>>,
    /// JSON, or empty for none.
    pub labels: Box<str>,
    pub spec: Arc<str>,
}

impl HostObject {
    pub fn decode(meta: Meta, object: &[u8]) -> Self {
        let parts = Parts::of(object);
        let declared = Declared {
            uid: meta.uid.as_str().into(),
            generation: meta.generation,
            deleting: meta.is_deleting(),
            orphan: is_set(meta.annotation(ORPHAN_ANNOTATION)),
            protected: is_set(meta.annotation(PROTECT_ANNOTATION)),
            terms: Terms::of(&meta.annotations),
            delete_option: meta.annotation(DELETE_OPTION_ANNOTATION).map(Into::into),
            labels: if meta.labels.is_empty() { "".into() } else { json!(meta.labels).to_string().into() },
            spec: parts.spec().into(),
        };
        let status = parts.status().unwrap_or_default().into();
        let deleted_at = meta.deletion_timestamp.and_then(|at| Some(at.parse::<jiff::Timestamp>().ok()?.as_second()));
        Self { version: meta.resource_version, finalizers: meta.finalizers, deleted_at, declared, status }
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|finalizer| finalizer == SYNC_FINALIZER)
    }

    pub fn status(&self) -> FederatedStatus {
        decode_status(&self.status)
    }

    /// One whose status is behind goes ahead of those that only need checking.
    pub fn urgency(&self) -> Priority {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Progress {
            observed_generation: i64,
        }
        let observed = serde_json::from_str::<Progress>(&self.status).ok().map(|status| status.observed_generation);
        if observed == Some(self.declared.generation) { Priority::CatchUp } else { Priority::Fresh }
    }
}

pub(super) struct Tracked {
    pub object: HostObject,
    /// `None` until the first dispatch, which reads the ledger from the stored status.
    pub decision: Option<Decision>,
    /// The decision is for the object as it is now. Until then, nothing is written to the host.
    pub decided: bool,
    /// The last spec that every member was given. A RolloutPolicy that takes the object on starts from it.
    pub released: Option<Arc<str>>,
    /// The version that it had when the list in progress began, until that list has shown it.
    pub unlisted: Option<Version>,
    /// It was read ahead of the first list, which may so bring earlier states, as may the watch after it.
    pub is_ahead: bool,
    /// Its CRD is being deleted, so it goes and its copies stay.
    pub abandoned: bool,
    /// Since when a status write has been put off for results that are due.
    pub waiting_since: Option<Instant>,
    /// The version at which a status write has gone unanswered. While that is the object's, the write may yet land.
    pub unanswered: Option<Version>,
    /// Calls to the host that failed in a row.
    pub failures: u32,
}

impl Tracked {
    pub fn new(object: HostObject) -> Self {
        Self {
            object,
            decision: None,
            decided: false,
            released: None,
            unlisted: None,
            is_ahead: false,
            abandoned: false,
            waiting_since: None,
            unanswered: None,
            failures: 0,
        }
    }

    /// Whether the list or the watch is behind what was read ahead, in showing the object at this version.
    pub fn is_ahead_of(&self, version: Version) -> bool {
        self.is_ahead && !version.supersedes(self.object.version)
    }

    /// Until the first decision, only status can tell.
    pub fn recall_release(&mut self, status: &FederatedStatus) {
        if self.decision.is_none() && is_released(status, self.object.declared.generation) {
            self.released = Some(self.object.declared.spec.clone());
        }
    }

    /// These members have left. The ledger knows nothing of any that join under their names.
    pub fn forget_members(&mut self, names: &BTreeSet<Arc<str>>) {
        if let Some(decision) = self.decision.as_mut().filter(|_| !names.is_empty()) {
            decision.pairs.retain(|pair| !names.contains(&pair.member));
        }
    }
}

pub(super) struct Decision {
    /// Each dispatch makes a new one, so its address also tells whether a permit is still for this decision.
    pub source: Arc<Source>,
    pub priority: Priority,
    pub needs_finalizer: bool,
    pub failure: Option<Box<Problem>>,
    pub remark: Option<Box<str>>,
    pub chosen_by: ChosenBy,
    /// Under a RolloutPolicy.
    pub release: Option<Arc<Release>>,
    /// The members that were asked for or may hold a copy, sorted by name.
    pub pairs: Vec<Pair>,
    pub lull: Option<Box<Lull>>,
}

/// A time in which the members' answers are not gone through one by one.
pub(super) struct Lull {
    /// Its answer ends the lull early.
    pub member: Option<Arc<str>>,
    pub until: Instant,
}

impl Decision {
    pub fn gives_spec_to_all(&self) -> bool {
        self.failure.is_none() && self.release.as_ref().is_none_or(|release| release.is_whole())
    }

    pub fn pair_mut(&mut self, member: &str) -> Option<&mut Pair> {
        let place = self.pairs.binary_search_by(|pair| (*pair.member).cmp(member)).ok()?;
        self.pairs.get_mut(place)
    }

    pub fn announces(&self) -> bool {
        self.pairs.iter().any(|pair| matches!(pair.intent, Intent::Announce))
    }
}

pub(super) struct Pair {
    pub member: Arc<str>,
    pub intent: Intent,
    pub ledger: Ledger,
    /// A manager that took over now would count the member as a possible holder.
    pub recorded: bool,
    /// Why the gate gave no permit, or why the intent is `Unmet`.
    pub refusal: Option<Box<Refusal>>,
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub problem: Problem,
    /// Only a new decision can end it, so the gate need not be asked again.
    pub is_settled: bool,
}

impl From<Problem> for Refusal {
    fn from(problem: Problem) -> Self {
        Self { problem, is_settled: false }
    }
}

pub(super) enum Intent {
    Hold,
    /// Wanted, but the order waits until status lists the member.
    Announce,
    /// Wanted, but there is nothing to send or nowhere to send it. Any copy stays as it is.
    Unmet,
    /// Nobody can tell whether it is wanted. Any copy stays as it is.
    Frozen,
    Vacate {
        /// Why the member gets no copy although the object asks for it by name.
        denied: Option<Reason>,
        /// An edit of the selector has left it out.
        unplaced: bool,
    },
}
