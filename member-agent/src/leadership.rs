//! The agent acts in terms. One lasts while the member has the same join Secret and this replica holds the Lease.

use std::time::Duration;

use anyhow::{Result, anyhow};
use federation_link::joining::AGENT_NAME;
use federation_runtime::{
    Api, Fence, Key,
    controller::election::{Election, new_identity},
};
use tokio::{sync::watch, time::Instant};

use crate::{
    Agent, duty,
    health::Raised,
    joined::{self, Joined},
};

/// A Lease that cannot be released in this time is left to expire.
const RELEASE_DEADLINE: Duration = Duration::from_secs(2);

/// Returns when the process is to end, with its orders stored and its Lease released.
pub async fn run(agent: &Agent) -> Result<()> {
    let (publish, joined) = watch::channel(None);
    tokio::select! {
        outcome = run_terms(agent, joined) => outcome,
        () = joined::follow(agent, publish) => Ok(()),
    }
}

async fn run_terms(agent: &Agent, mut joined: watch::Receiver<Option<Joined>>) -> Result<()> {
    // A connection of its own with no rate limit, so that no other load can delay a renewal.
    let api = Api::new(agent.dialer.named("agent-leader-election"));
    let (lease, identity) = (Key::new(Some(&agent.system_namespace), AGENT_NAME), new_identity(AGENT_NAME));
    let mut election = agent.options.leader_elect.then(|| Election::new(api, lease, identity));
    while let Some(Ok(Some(Joined { uid, .. }))) =
        agent.stopping.run_until_cancelled(async { joined.wait_for(Option::is_some).await.map(|it| it.clone()) }).await
    {
        let mut later = joined.clone();
        let outcome = tokio::select! {
            outcome = lead(agent, election.as_mut(), &uid, joined.clone()) => outcome,
            _ = later.wait_for(|now| now.as_ref().is_none_or(|now| now.uid != uid)) => Ok(()),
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

/// Takes the Lease and does the agent's duty, until the Lease is lost or the process is to stop.
async fn lead(
    agent: &Agent,
    election: Option<&mut Election>,
    join_uid: &str,
    joined: watch::Receiver<Option<Joined>>,
) -> Result<()> {
    let fence = Fence::default();
    let act = async {
        fence.opened().await;
        let _leading = Raised::new(&agent.health.leading);
        tracing::info!("promoted as leader");
        Box::pin(duty::run(agent, &fence, join_uid, joined)).await;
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
    let bolt = fence.add_handle();
    let Some(acquired) = agent.stopping.run_until_cancelled(election.acquire(timing)).await else { return Ok(()) };
    let until = acquired.map_err(|cause| anyhow!("cannot use the agent's Lease: {cause}; check the agent's rights"))?;
    tokio::select! {
        () = election.keep(until, bolt, timing) => tracing::warn!("stopped acting, because the lead is no longer safely ours"),
        () = act => {}
    }
    Ok(())
}
