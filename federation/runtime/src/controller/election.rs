//! Leader election on a Lease.
//!
//! Every write has the resourceVersion that was read as its precondition. Time stamps in the Lease are never compared
//! with our clock: a holder is live until its Lease has stood unchanged for the lease duration, on our monotonic clock.

use std::time::Duration;

use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};

use crate::{
    client::{Api, ApiError, FenceHandle, Key, Meta, Request, Resource, Version},
    controller::watch::{Event, Query, follow},
};

const FIELD_MANAGER: &str = "leader-election";
/// Tries in one retry period after a failure, so that one lost request does not cost the lead.
const TRIES_WHEN_FAILING: u32 = 5;
/// A round that ends this long after its time shows a process that was paused, or a link that hung.
const LATE_ROUND: Duration = Duration::from_secs(3);
/// How long a lapse counts for [`Election::was_out_of_touch`]. It is longer than pings take to find a dead connection.
const LAPSE_MEMORY: Duration = Duration::from_secs(30);
/// How long a 403 is retried. An API server that restarts refuses service accounts until it has read its roles.
const FORBIDDEN_TOLERANCE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// How long others wait after the last renewal that they saw.
    pub lease_duration: Duration,
    /// How long a leader acts after the last renewal that it sent.
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

impl Timing {
    pub fn lease_seconds(&self) -> u32 {
        u32::try_from(self.lease_duration.as_millis().div_ceil(1000)).unwrap_or(u32::MAX)
    }

    /// Returns the pause before the next round, which is shorter while rounds fail.
    pub fn pause(&self, failing: bool) -> Duration {
        self.retry_period / if failing { TRIES_WHEN_FAILING } else { 1 }
    }
}

/// Returns a name for this process that no other has, not even an earlier one in the same pod.
pub fn new_identity(program: &str) -> String {
    let machine = std::env::var("HOSTNAME").unwrap_or_else(|_| program.into());
    format!("{machine}_{:032x}", fastrand::u128(..))
}

/// One candidate. Give it a client of its own, so that no other load can delay a renewal.
pub struct Election {
    api: Api,
    key: Key,
    identity: String,
    /// The Lease as it was last read, while another candidate holds it.
    other_leader: Option<ObservedLease>,
    failing: bool,
    has_been_allowed: bool,
    /// When the next round should have ended.
    round_due: Option<Instant>,
    last_lapse: Option<Instant>,
    /// The version of our last write.
    last_written: Option<Version>,
}

struct ObservedLease {
    spec: LeaseSpec,
    expires: Instant,
}

impl Election {
    pub fn new(api: Api, key: Key, identity: String) -> Self {
        Self {
            api,
            key,
            identity,
            other_leader: None,
            failing: false,
            has_been_allowed: false,
            round_due: None,
            last_lapse: None,
            last_written: None,
        }
    }

    /// Whether a round has lately failed or come late. Other connections may then be dead and not know it yet.
    pub fn was_out_of_touch(&self) -> bool {
        self.last_lapse.is_some_and(|lapse| lapse.elapsed() < LAPSE_MEMORY)
    }

    /// Returns once the Lease is ours, with the moment until which we may act. Only missing rights end it early:
    /// at once if no round has ever succeeded, and otherwise when they stay missing.
    pub async fn acquire(&mut self, timing: impl Fn() -> Timing) -> Result<Instant, ApiError> {
        let changed = Notify::new();
        let watch = self.watch(&changed);
        let campaign = async {
            let mut refused_since = None;
            loop {
                match self.try_once(timing()).await {
                    Ok(Some(until)) => return Ok(until),
                    Err(error) if error.code() == Some(403) || error.missing_object().is_some() => {
                        let since = refused_since.get_or_insert_with(Instant::now);
                        if !self.has_been_allowed || since.elapsed() > FORBIDDEN_TOLERANCE {
                            return Err(error);
                        }
                    }
                    _ => refused_since = None,
                }
                let retry_at = Instant::now() + timing().pause(self.failing);
                let expiry = self.other_leader.as_ref().map(|lease| lease.expires).filter(|_| !self.failing);
                let _ = timeout_at(expiry.map_or(retry_at, |expiry| expiry.min(retry_at)), changed.notified()).await;
            }
        };
        tokio::select! {
            biased;
            outcome = campaign => outcome,
            never = watch => match never {},
        }
    }

    /// Renews the Lease and keeps `handle` open. It returns, and so closes the handle, once leading is no longer safe.
    pub async fn keep(&mut self, mut until: Instant, handle: FenceHandle, timing: impl Fn() -> Timing) {
        let taken = Notify::new();
        let watch = self.watch(&taken);
        let renew = async {
            while Instant::now() < until {
                handle.open(Some(until));
                // The deadline stems from the timing of the last renewal, which may have been a much shorter one.
                let pause = timing().pause(self.failing).min((until - Instant::now()) / 2);
                let _ = timeout(pause, taken.notified()).await;
                // A renewal whose answer is lost may still have told the others of a shorter lease.
                let timing = timing();
                until = until.min(Instant::now() + timing.renew_deadline);
                handle.open(Some(until));
                match timeout_at(until, self.try_once(timing)).await {
                    Ok(Ok(Some(renewed))) => until = renewed,
                    Ok(Err(_)) => {}
                    Ok(Ok(None)) | Err(_) => return,
                }
            }
        };
        tokio::select! {
            biased;
            () = renew => {}
            never = watch => match never {},
        }
    }

    /// Releases the Lease, so that the next leader starts at once. Call it only when nothing writes any more.
    pub async fn release(&self, deadline: Duration) -> Result<(), ApiError> {
        let Some(mut lease) = self.read(deadline).await? else { return Ok(()) };
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.take_if(|holder| *holder == self.identity).is_none() {
            return Ok(());
        }
        self.write(&lease, deadline).await.map(drop)
    }

    /// Watches the Lease, and notifies `changed` of any change but our own. This only saves time: each round reads the
    /// Lease afresh.
    fn watch<'a>(&self, changed: &'a Notify) -> impl Future<Output = std::convert::Infallible> + use<'a> {
        let (api, query, identity) =
            (self.api.clone(), Query::one(Resource::of::<Lease>(), &self.key), self.identity.clone());
        async move {
            loop {
                follow(&api, &query, |event| match event {
                    Event::Changed(json) | Event::Listed(json) if !is_held_by(json, &identity) => changed.notify_one(),
                    Event::Deleted(_) => changed.notify_one(),
                    _ => {}
                })
                .await;
            }
        }
    }

    /// Runs one round. Returns the moment until which we may act, or `None` while another candidate holds the Lease.
    async fn try_once(&mut self, timing: Timing) -> Result<Option<Instant>, ApiError> {
        let outcome = self.take_or_renew(timing).await;
        if let Err(error) = &outcome
            && !self.failing
            && !error.is_conflict()
        {
            tracing::warn!(lease = %self.key, %error, "cannot read or renew the Lease");
        }
        self.failing = outcome.is_err();
        self.has_been_allowed |= outcome.is_ok();
        let now = Instant::now();
        let is_late = self.round_due.replace(now + timing.retry_period + LATE_ROUND).is_some_and(|due| due < now);
        if is_late || outcome.as_ref().is_err_and(|error| !error.is_conflict()) {
            self.last_lapse = Some(now);
        }
        outcome
    }

    async fn take_or_renew(&mut self, timing: Timing) -> Result<Option<Instant>, ApiError> {
        let deadline = timing.renew_deadline / 2;
        let mut lease = self.read(deadline).await?.unwrap_or_default();
        let found = lease.metadata.resource_version.as_deref().map(Version::parse);
        // A Lease older than our last write means that the server was restored. Our caches may hold states that it has
        // lost, so the term has to end.
        if found.is_some_and(|found| self.last_written.take_if(|last_written| last_written.supersedes(found)).is_some())
        {
            tracing::warn!(lease = %self.key, "the Lease is older than our last renewal, as after a restore of the host");
            self.last_lapse = Some(Instant::now());
            return Ok(None);
        }
        if self.other_leader_is_live(&lease, timing) {
            return Ok(None);
        }
        let now = Some(MicroTime(crate::simulation::now()));
        let is_new = lease.metadata.resource_version.is_none();
        let spec = lease.spec.get_or_insert_default();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(spec.lease_transitions.unwrap_or(0).saturating_add((!is_new).into()));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(i32::try_from(timing.lease_seconds()).unwrap_or(i32::MAX));
        // The deadline counts from before the request. Other candidates count from when they see its effect, which is
        // later.
        let until = Instant::now() + timing.renew_deadline;
        self.last_written = Some(self.write(&lease, deadline).await?);
        self.other_leader = None;
        Ok(Some(until))
    }

    fn other_leader_is_live(&mut self, lease: &Lease, timing: Timing) -> bool {
        match (holder(lease), &lease.spec) {
            // A deleted Lease frees nobody: its holder acts until it notices.
            _ if lease.metadata.resource_version.is_none() => {}
            (Some(holder), Some(spec)) if holder != self.identity => {
                if self.other_leader.as_ref().is_none_or(|known| known.spec.holder_identity != spec.holder_identity) {
                    tracing::info!(leader = ?holder, "standing by");
                }
                if self.other_leader.as_ref().is_none_or(|known| known.spec != *spec) {
                    let theirs = spec.lease_duration_seconds.and_then(|seconds| u64::try_from(seconds).ok());
                    let duration = theirs.map_or(timing.lease_duration, Duration::from_secs);
                    self.other_leader = Some(ObservedLease { spec: spec.clone(), expires: Instant::now() + duration });
                }
            }
            _ => self.other_leader = None,
        }
        self.other_leader.as_ref().is_some_and(|lease| Instant::now() < lease.expires)
    }

    async fn read(&self, deadline: Duration) -> Result<Option<Lease>, ApiError> {
        match self.api.send_within(Request::get(Resource::of::<Lease>().path(&self.key)), deadline).await {
            Err(error) if error.is_absent() => Ok(None),
            found => Ok(Some(serde_json::from_slice(&found?)?)),
        }
    }

    async fn write(&self, lease: &Lease, deadline: Duration) -> Result<Version, ApiError> {
        let (leases, mut lease) = (Resource::of::<Lease>(), lease.clone());
        lease.metadata.name = Some(self.key.name().into());
        let body = serde_json::to_vec(&lease)?;
        let request = match lease.metadata.resource_version {
            Some(_) => Request::replace(leases.path(&self.key), FIELD_MANAGER, body),
            None => Request::create(leases.collection_path(self.key.namespace()), FIELD_MANAGER, body),
        };
        Ok(<Meta>::of(&self.api.send_within(request.metadata(), deadline).await?)?.resource_version)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn is_held_by(json: &[u8], identity: &str) -> bool {
    serde_json::from_slice(json).is_ok_and(|lease| holder(&lease) == Some(identity))
}
