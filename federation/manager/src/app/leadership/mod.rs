//! Runs the controllers in terms. A term begins as a standby, is promoted at most once, and ends when the lead is lost
//! or the host turns out to have been restored.
//!
//! Nothing that a term decided outlives it: the next one lists the host afresh.

pub(crate) mod kubefed_lock;

use std::{sync::Arc, time::Duration};

use federation_runtime::{
    Api, Fence, FenceHandle, Key,
    controller::election::{Election, new_identity},
};
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use self::kubefed_lock::{IDENTITY_PREFIX, KubeFedLock};
use super::{
    error::{Error, ending},
    term::Term,
};
use crate::framework::{
    configuration::{Configuration, LOCK_NAME},
    metrics,
    process::{Installation, Process},
};

/// A lock that cannot be released in this time is left to expire.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// Why a replica gives up its Lease.
enum End {
    Exit(Result<(), Error>),
    /// The configuration names another Lease now.
    LeaseMoved,
}

/// This replica, as a candidate for one Lease.
struct Candidate<'a> {
    process: &'a Arc<Process>,
    installation: &'a Installation,
    election: Option<Election>,
    kubefed_lock: KubeFedLock,
    has_led: bool,
}

/// Returns when the process is to end, with its writes drained and its locks released.
pub(crate) async fn run_terms(process: &Arc<Process>, installation: &Installation) -> Result<(), Error> {
    let identity = format!("{IDENTITY_PREFIX}{}", new_identity("manager"));
    // The election has a connection of its own with no rate limit, so that no other load can delay a renewal.
    let api = Api::new(installation.dialer.named("leader-election"));
    let mut configuration = installation.configuration.subscribe();
    loop {
        let lease = configuration.borrow_and_update().lease_key();
        let mut candidate = Candidate {
            process,
            installation,
            election: lease.clone().map(|key| Election::new(api.clone(), key, identity.clone())),
            kubefed_lock: KubeFedLock::new(&api, &identity, configuration.clone(), lease.as_ref()),
            has_led: false,
        };
        let end = loop {
            if let Some(end) = candidate.run_term(&mut configuration, lease.as_ref()).await {
                break end;
            }
        };
        candidate.release().await;
        if let End::Exit(outcome) = end {
            return outcome;
        }
    }
}

impl Candidate<'_> {
    /// Runs one term. Returns `None` if the next is to follow under the same Lease.
    async fn run_term(
        &mut self,
        configuration: &mut watch::Receiver<Arc<Configuration>>,
        lease: Option<&Key>,
    ) -> Option<End> {
        let (process, fence, restored) = (self.process, Fence::default(), CancellationToken::new());
        let handles = [fence.add_handle(), fence.add_handle()];
        let mut term = Term::begin(process, fence.clone(), restored.clone());
        let mut end = None;
        let wind_down = async {
            end = Some(tokio::select! {
                biased;
                outcome = ending(process) => End::Exit(outcome),
                _ = configuration.wait_for(|now| now.lease_key().as_ref() != lease) => End::LeaseMoved,
            });
            let limit = *process.options.borrow().drain_timeout;
            if !fence.drain(limit).await {
                tracing::warn!("gave up on writes that took longer than --drain-timeout");
            }
        };
        let led = tokio::select! {
            biased;
            () = wind_down => Ok(()),
            () = restored.cancelled() => Ok(()),
            led = self.lead(handles, &mut term) => led,
        };
        term.end().await;
        match led {
            Err(error) => return Some(End::Exit(Err(error))),
            Ok(()) if end.is_some() => {}
            Ok(()) if restored.is_cancelled() => tracing::warn!("stopped every controller, to list the host afresh"),
            Ok(()) => tracing::warn!("stopped every controller, because the lead is no longer safely ours"),
        }
        end
    }

    /// Takes the Lease and then KubeFed's lock, and returns when either is lost.
    async fn lead(&mut self, [lease_handle, lock_handle]: [FenceHandle; 2], term: &mut Term) -> Result<(), Error> {
        let Self { process, installation, election, kubefed_lock, has_led } = self;
        let leading = metrics::LEADING.with([LOCK_NAME]);
        let lead = async |was_out_of_touch| {
            kubefed_lock.acquire().await?;
            // Caches of unknown age must not be led from: a copy whose object is long gone would be made again.
            if was_out_of_touch || term.has_broken_watches() {
                tracing::info!("listing the host again before leading, because the caches may be behind");
                term.restart().await;
            }
            leading.set(1.0);
            tracing::info!("promoted as leader");
            kubefed_lock.keep(lock_handle).await;
            Ok(())
        };
        let Some(election) = election else {
            *process.health.election_due.lock() = None;
            lease_handle.open(None);
            return lead(false).await;
        };
        let timing = || {
            let timing = installation.configuration.borrow().election;
            *process.health.election_due.lock() = Some(Instant::now() + timing.lease_duration * 4);
            timing
        };
        let action = "use the leader's Lease".into();
        let until = election.acquire(timing).await.map_err(|cause| Error::Host { action, cause })?;
        *has_led = true;
        let lead = lead(election.was_out_of_touch());
        tokio::select! {
            biased;
            () = election.keep(until, lease_handle, timing) => Ok(()),
            outcome = lead => outcome,
        }
    }

    async fn release(&self) {
        // The Lease is released last, so that the next leader finds both locks free.
        let _ = timeout(RELEASE_DEADLINE, self.kubefed_lock.release()).await;
        if let Some(election) = &self.election
            && let Err(error) = election.release(RELEASE_DEADLINE).await
            && self.has_led
        {
            tracing::warn!(%error, "cannot release the Lease; it will expire");
        }
    }
}
