//! Upgrades a fleet that the last release has filled. `docs/reference/testing/suites.md` has the command.
//!
//! Only the old manager, command and agent are used. The control planes are this release's.

#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "helpers fail their test by panicking")]

#[allow(dead_code, reason = "it is shared with the integration tests")]
#[path = "../integration/fixtures.rs"]
mod fixtures;
mod fleet;
mod leftovers;
mod release;
#[allow(dead_code, reason = "it is shared with the integration tests")]
#[path = "../integration/releases.rs"]
mod releases;

use federation_testkit::Federation;

use self::{
    fleet::{Fleet, Snapshot},
    leftovers::Leftovers,
    release::{Installed, last_release},
    releases::*,
};

/// For the shared fixtures.
const BINARY: &str = env!("CARGO_BIN_EXE_federation");

#[tokio::test]
async fn an_upgrade_loses_recreates_and_releases_nothing_and_the_old_agent_goes_on() {
    let installed = Installed::from(&last_release());
    let f = Federation::setup(installed.path("federation")).members(&["a", "b"]).taking_agents().start().await;
    f.join_pull("c").await;
    f.wait_until_ready("c").await;
    let fleet = Fleet::fill(&f).await;
    let leftovers = Leftovers::leave(&f).await;
    let before = Snapshot::take(&f, &fleet).await;

    // The CRDs and the manager go first, and the old agent stays connected.
    installed.upgrade("federation");
    f.cli(["install", "--no-workload"]).await.success();
    f.manager.restart().await;
    fleet.deliver_and_remove(&f, "by-the-old-agent").await;
    Snapshot::take(&f, &fleet).await.assert_same_as(&before);

    // The new agent repairs drift from the orders that the old one stored, before it has heard from a manager.
    installed.upgrade("member-agent");
    f.manager.stop().await;
    f.c.agent.restart().await;
    f.c.patch(&fleet.edited, serde_json::json!({"data": {"mode": "drifted"}})).await;
    f.c.wait_for(&fleet.edited, |copy| copy["data"]["mode"] == "by-the-old-agent").await;
    f.manager.start();
    fleet.deliver_and_remove(&f, "by-the-new-agent").await;
    Snapshot::take(&f, &fleet).await.assert_same_as(&before);

    leftovers.find_and_mend(&f).await;

    // What waited for a person still takes the answer.
    f.cli(["approve", "--all"]).await.success();
    f.b.wait_until_gone(&fleet.protected).await;
    f.c.wait_until_gone(&fleet.protected).await;
    rollout(&f, &fleet.policy, &["promote"]).await.success();
    wait_for_phase(&f, &fleet.policy, "Complete", 2).await;
    assert_eq!(modes(&f, &fleet.staged).await, ["second"; 3]);
}
