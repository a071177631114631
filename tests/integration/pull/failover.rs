//! Several managers, and several agents.

use federation_testkit::{Signal, eventually, object};
use serde_json::json;

use super::fixtures::*;

const PROMOTED: &str = "promoted as leader";

#[tokio::test]
async fn a_standby_passes_an_agent_on_and_a_leader_that_was_paused_has_no_say() {
    let timing = json!({"leaderElect": {"leaseDuration": "8s", "renewDeadline": "6s", "retryPeriod": "300ms"}});
    let (f, namespace) = with_namespace(two_members().config(timing)).await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let standby = f.manager.replica();
    let mut address = f.agent_address;
    address.set_port(address.port() + 1);
    standby.start_with_flags(&[&format!("--agent-listen={address}")]);
    standby.wait_for_log("standing by").await;
    f.a.wire.lead_to(address);
    edit(&f, &declared, set_mode("second")).await;
    assert!(!standby.log().contains("agent has connected"));

    // Member b stays with the old leader, which wakes to an edit that has been superseded.
    f.manager.signal(Signal::STOP);
    f.host.patch(&declared, set_mode("superseded")).await;
    standby.wait_for_log(PROMOTED).await;
    f.host.patch(&declared, set_mode("third")).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "third").await;
    f.manager.signal(Signal::CONT);
    f.host.wait_for(&declared, is_propagated).await;
    assert!(f.b.relay.writes().iter().all(|write| write.json()["data"]["mode"] != "superseded"));

    standby.stop().await;
    f.a.wire.resume();
    edit(&f, &declared, set_mode("fourth")).await;
}

#[tokio::test]
async fn one_agent_acts_and_a_standby_takes_over_after_a_stop_and_after_a_crash() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let (second, connections) = (f.a.agent.replica(), f.a.wire.connections());
    second.start_with_flags(&[
        "--leader-elect-lease-duration=6s",
        "--leader-elect-renew-deadline=5s",
        "--leader-elect-retry-period=300ms",
    ]);
    second.wait_for_log("standing by").await;
    second.port("health checks").await.wait_for("/readyz", 200).await;
    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(f.a.wire.connections(), connections);

    f.settle().await;
    f.forget_requests();
    f.a.agent.stop().await;
    let lease = object("coordination.k8s.io/v1", "Lease", &f.system_namespace, "member-agent");
    let transitions = async || f.a.get(&lease).await.unwrap()["spec"]["leaseTransitions"].clone();
    second.wait_for_log("connected").await;
    f.settle().await;
    assert_eq!(f.a.relay.writes().len(), 0);

    f.a.agent.start();
    second.kill().await;
    eventually("the Lease has run out", transitions, |count| *count == 2).await;
    edit(&f, &declared, set_mode("third")).await;
}
