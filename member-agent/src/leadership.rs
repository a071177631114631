//! The agent acts in terms. One lasts while the member has the same join Secret and this replica holds the Lease.

use std::time::Duration;

use anyhow::{Result, anyhow};
use federation_link::joining::AGENT_NAME;
use federation_runtime::{
    Api, Fence, Key,
    controller::election::{Election, new_identity},
};
use tokio::{sync::watch, time::Instant};
use tracing::Instrument;

use crate::{
    agent::Agent,
    health::GaugeGuard,
    join_secret::{self, JoinSecret},
    term,
};

/// A Lease that cannot be released in this time is left to expire.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// Runs terms until the process is to end. The desired state is then stored, and the Lease released.
pub async fn run(agent: &Agent) -> Result<()> {
    let (publish, join_secret) = watch::channel(None);
    tokio::select! {
        outcome = run_terms(agent, join_secret) => outcome,
        () = join_secret::follow(agent, publish) => Ok(()),
    }
}

async fn run_terms(agent: &Agent, mut join_secret: watch::Receiver<Option<JoinSecret>>) -> Result<()> {
    // The election has a connection of its own with no rate limit, so that no other load can delay a renewal.
    let api = Api::new(agent.dialer.named("agent-leader-election"));
    let (lease, identity) = (Key::new(Some(&agent.system_namespace), AGENT_NAME), new_identity(AGENT_NAME));
    let mut election = agent.options.leader_elect.then(|| Election::new(api, lease, identity));
    while let Some(Ok(Some(current))) = agent
        .stopping
        .run_until_cancelled(async { join_secret.wait_for(Option::is_some).await.map(|it| it.clone()) })
        .await
    {
        let span = tracing::warn_span!("agent", cluster = current.settings.member);
        let mut later = join_secret.clone();
        let outcome = tokio::select! {
            outcome = lead(agent, election.as_mut(), &current, join_secret.clone()).instrument(span) => outcome,
            _ = later.wait_for(|now| now.as_ref().is_none_or(|now| now.uid != current.uid)) => Ok(()),
        };
        *agent.health.election_due.lock() = None;
        if let Some(election) = &election
            && let Err(error) = election.release(RELEASE_DEADLINE).await
        {
            tracing::debug!(%error, "cannot release the Lease; it will expire");
        }
        outcome?;
    }
    Ok(())
}

/// Takes the Lease and runs a term, until the Lease is lost or the process is to stop.
async fn lead(
    agent: &Agent,
    election: Option<&mut Election>,
    current: &JoinSecret,
    join_secret: watch::Receiver<Option<JoinSecret>>,
) -> Result<()> {
    let fence = Fence::default();
    let act = async {
        fence.opened().await;
        let _leading = GaugeGuard::new(&agent.health.leading);
        tracing::info!("promoted as leader");
        Box::pin(term::run(agent, &fence, current, join_secret)).await;
    };
    let Some(election) = election else {
        act.await;
        return Ok(());
    };
    let timing = || {
        let timing = agent.options.timing();
        *agent.health.election_due.lock() = Some(Instant::now() + timing.lease_duration * 4);
        timing
    };
    let lease = fence.add_handle();
    let Some(acquired) = agent.stopping.run_until_cancelled(election.acquire(timing)).await else { return Ok(()) };
    let until = acquired.map_err(|cause| anyhow!("cannot use the agent's Lease: {cause}; check the agent's rights"))?;
    tokio::select! {
        () = election.keep(until, lease, timing) => tracing::warn!("stopped acting, because the lead is no longer safely ours"),
        () = act => {}
    }
    Ok(())
}
