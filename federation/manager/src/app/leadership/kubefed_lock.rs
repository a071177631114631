//! KubeFed's leader lock. KubeFed knows no Lease, so only this lock keeps the two programs from writing at once.
//!
//! The lock is never created here. Time stamps in it are never compared with our clock: a holder is live until its
//! record has stood unchanged for the lease, as measured on our monotonic clock.

use std::{sync::Arc, time::Duration};

use federation_crds::{core::ResourceLock, marks::FIELD_MANAGER};
use federation_runtime::{Api, ApiError, FenceHandle, Key, Meta, Request, Resource, controller::election::Timing};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    app::error::Error,
    framework::configuration::{Configuration, LOCK_NAME},
};

/// KubeFed's identities begin with a host name, which has no slash.
pub(super) const IDENTITY_PREFIX: &str = "federation/";
const RECORD_ANNOTATION: &str = "control-plane.alpha.kubernetes.io/leader";

/// The lock in both of its forms, since a running KubeFed may have read an earlier `resourceLock`.
pub(crate) struct KubeFedLock([Lock; 2]);

struct Lock {
    api: Api,
    configuration: watch::Receiver<Arc<Configuration>>,
    /// Whether we hold the Lease whenever we ask for this lock, so that no other manager of our kind can be acting.
    under_lease: bool,
    identity: String,
    resource: Resource,
    form: ResourceLock,
    state: LockState,
    failing: bool,
}

enum LockState {
    Unknown,
    Absent,
    /// Held by another until `expires`, unless `record` changes.
    Theirs {
        record: String,
        expires: Instant,
    },
    /// We may act until this moment, which is well before anyone else may.
    Ours {
        until: Instant,
    },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    holder_identity: String,
    lease_duration_seconds: u32,
    acquire_time: Option<String>,
    renew_time: Option<String>,
    leader_transitions: u32,
}

impl KubeFedLock {
    pub fn new(
        api: &Api,
        identity: &str,
        configuration: watch::Receiver<Arc<Configuration>>,
        lease: Option<&Key>,
    ) -> Self {
        Self([(ResourceLock::ConfigMaps, "configmaps"), (ResourceLock::Endpoints, "endpoints")].map(
            |(form, plural)| Lock {
                api: api.clone(),
                configuration: configuration.clone(),
                under_lease: lease.is_some(),
                identity: identity.into(),
                resource: Resource::new("", "v1", plural),
                form,
                state: LockState::Unknown,
                failing: false,
            },
        ))
    }

    /// Returns once the lock is ours, or does not exist.
    pub async fn acquire(&mut self) -> Result<(), Error> {
        loop {
            if let Some(refusal) = self.try_all().await.into_iter().find(|error| error.code() == Some(403)) {
                return Err(Error::Host { action: format!("use KubeFed's leader lock {LOCK_NAME:?}"), cause: refusal });
            }
            if self.may_act() {
                return Ok(());
            }
            sleep(self.pause()).await;
        }
    }

    /// Renews the lock and keeps its handle on the fence open, until acting is no longer safe.
    pub async fn keep(&mut self, handle: FenceHandle) {
        while self.may_act() {
            let deadline = self.0.iter().filter_map(Lock::ours_until).min();
            handle.open(deadline);
            let pause = deadline.map_or(Duration::MAX, |deadline| (deadline - Instant::now()) / 2).min(self.pause());
            let round = async {
                sleep(pause).await;
                self.try_all().await;
            };
            match deadline {
                Some(deadline) => drop(timeout_at(deadline, round).await),
                None => round.await,
            }
        }
    }

    /// Lets the next holder start at once. Call it only when nothing writes any more.
    pub async fn release(&self) {
        for lock in self.0.iter().filter(|lock| lock.ours_until().is_some()) {
            if let Err(error) = lock.release().await {
                tracing::warn!(%error, "cannot release KubeFed's leader lock; it will expire");
            }
        }
    }

    fn may_act(&self) -> bool {
        let allows = |lock: &Lock| match lock.state {
            LockState::Absent => true,
            LockState::Ours { until } => Instant::now() < until,
            LockState::Unknown | LockState::Theirs { .. } => false,
        };
        self.0.iter().all(allows)
    }

    fn pause(&self) -> Duration {
        self.0[0].timing().pause(self.0.iter().any(|lock| lock.failing))
    }

    async fn try_all(&mut self) -> Vec<ApiError> {
        join_all(self.0.iter_mut().map(Lock::try_once)).await.into_iter().filter_map(Result::err).collect()
    }
}

impl Lock {
    async fn try_once(&mut self) -> Result<(), ApiError> {
        let outcome = self.take_or_renew().await;
        if let Err(error) = &outcome
            && !self.failing
            && !error.is_conflict()
            && !matches!(self.state, LockState::Absent)
        {
            tracing::warn!(%error, "cannot read or renew KubeFed's leader lock");
        }
        // With no lock there is nothing to lose, and so no hurry.
        self.failing = outcome.is_err() && !matches!(self.state, LockState::Absent);
        outcome
    }

    async fn take_or_renew(&mut self) -> Result<(), ApiError> {
        let Some(meta) = self.read().await? else {
            // A live holder puts a deleted lock back at its next renewal.
            if !matches!(self.state, LockState::Theirs { expires, .. } if Instant::now() < expires) {
                self.state = LockState::Absent;
            }
            return Ok(());
        };
        let mut record = Record::of(&meta);
        if record.holder_identity != self.identity {
            let is_deposed = self.under_lease && record.holder_identity.starts_with(IDENTITY_PREFIX);
            if !record.holder_identity.is_empty() && !is_deposed && self.is_live(&meta, &record) {
                return Ok(());
            }
            if !matches!(self.state, LockState::Theirs { .. }) {
                self.state = LockState::Unknown;
            }
            record.holder_identity.clone_from(&self.identity);
            record.acquire_time = Some(time_stamp());
            record.leader_transitions = record.leader_transitions.saturating_add(1);
        }
        record.lease_duration_seconds = self.timing().lease_seconds();
        // Our time counts from before the request. Others count from when they see its effect, which is later.
        let until = Instant::now() + self.timing().renew_deadline;
        self.write(&meta, record).await?;
        if self.ours_until().is_none() {
            tracing::info!(form = self.resource.plural, "holding KubeFed's leader lock");
        }
        self.state = LockState::Ours { until };
        Ok(())
    }

    fn is_live(&mut self, meta: &Meta, record: &Record) -> bool {
        let text = meta.annotation(RECORD_ANNOTATION).unwrap_or_default();
        match &self.state {
            LockState::Theirs { record, expires } if record == text => return Instant::now() < *expires,
            LockState::Theirs { .. } => {}
            _ => tracing::info!(holder = ?record.holder_identity, "standing by while KubeFed's leader lock is live"),
        }
        let lease = self.timing().lease_duration.max(Duration::from_secs(record.lease_duration_seconds.into()));
        self.state = LockState::Theirs { record: text.into(), expires: Instant::now() + lease };
        true
    }

    async fn release(&self) -> Result<(), ApiError> {
        let Some(meta) = self.read().await? else { return Ok(()) };
        let record = Record::of(&meta);
        if record.holder_identity != self.identity {
            return Ok(());
        }
        self.write(&meta, Record { holder_identity: String::new(), lease_duration_seconds: 1, ..record }).await
    }

    async fn read(&self) -> Result<Option<Meta>, ApiError> {
        match self.send(Request::get(self.path())).await {
            Ok(meta) => Ok(Some(meta)),
            Err(error) if error.is_absent() => Ok(None),
            Err(error) if error.code() == Some(403) && !self.is_configured() && self.is_unseen() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The write succeeds only at the version that was read, so of two contenders one fails.
    async fn write(&self, read: &Meta, record: Record) -> Result<(), ApiError> {
        let record = json!(Record { renew_time: Some(time_stamp()), ..record }).to_string();
        let version = read.resource_version.to_string();
        let patch = json!({"metadata": {"resourceVersion": version, "annotations": {RECORD_ANNOTATION: record}}});
        self.send(Request::merge_patch(self.path(), FIELD_MANAGER, &patch)).await.map(drop)
    }

    async fn send(&self, request: Request) -> Result<Meta, ApiError> {
        Ok(Meta::of(&self.api.send_within(request.metadata(), self.timing().renew_deadline / 2).await?)?)
    }

    fn is_unseen(&self) -> bool {
        matches!(self.state, LockState::Unknown | LockState::Absent)
    }

    fn ours_until(&self) -> Option<Instant> {
        match self.state {
            LockState::Ours { until } => Some(until),
            _ => None,
        }
    }

    fn path(&self) -> String {
        self.resource.path(&Key::new(Some(&self.configuration.borrow().system_namespace), LOCK_NAME))
    }

    /// Whether the KubeFedConfig names this form of the lock. The other form is ignored where we may not read it.
    fn is_configured(&self) -> bool {
        self.form == self.configuration.borrow().spec.leader_elect.resource_lock()
    }

    fn timing(&self) -> Timing {
        self.configuration.borrow().election
    }
}

/// The seconds for which a renewal holds, if the lock's record names KubeFed as its holder.
pub fn kubefed_lease_seconds(lock: &Meta) -> Option<u32> {
    let Record { holder_identity, lease_duration_seconds, .. } = Record::of(lock);
    (!holder_identity.is_empty() && !holder_identity.starts_with(IDENTITY_PREFIX)).then_some(lease_duration_seconds)
}

impl Record {
    /// A record that cannot be read counts as somebody's, and so expires like any other.
    fn of(lock: &Meta) -> Self {
        let unreadable = |_| Self { holder_identity: "unknown".into(), ..Self::default() };
        lock.annotation(RECORD_ANNOTATION)
            .map(|text| serde_json::from_str(text).unwrap_or_else(unreadable))
            .unwrap_or_default()
    }
}

/// The time for a record. It has fractions of a second, because others see a renewal only as a change of the record.
fn time_stamp() -> String {
    format!("{:.6}", federation_runtime::simulation::now())
}
