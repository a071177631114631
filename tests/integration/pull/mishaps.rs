//! Joins that are interrupted, or that lead to another cluster than was meant.

use federation_plan::fleet::enrolment::Invitation;
use federation_runtime::pki::{Identity, now};
use federation_testkit::{Federation, eventually, object};
use serde_json::json;

use super::fixtures::*;
use crate::membership::*;

/// What a join leaves for an agent in member a, with `None` for each that is missing.
async fn agents_objects(f: &Federation) -> [Option<String>; 5] {
    let (system, role) = (&f.system_namespace, agent_role_name(f));
    [
        uid_in(&f.a, &object("v1", "ServiceAccount", system, "member-agent")).await,
        uid_in(&f.a, &object(RBAC, "ClusterRole", "", &role)).await,
        uid_in(&f.a, &object(RBAC, "ClusterRoleBinding", "", &role)).await,
        uid_in(&f.a, &secret(f, "member-agent-join")).await,
        uid_in(&f.a, &object("apps/v1", "Deployment", system, "member-agent")).await,
    ]
}

#[tokio::test]
async fn a_join_or_an_unjoin_that_is_interrupted_after_any_write_succeeds_when_rerun() {
    // The manager has published its authorities, and its writes would only blur the count.
    let f = two_members().members(&[]).start().await;
    f.host.wait_for(&object("v1", "ConfigMap", &f.system_namespace, "federation-ca-bundle"), |_| true).await;
    f.manager.stop().await;
    let own_secrets = host_secrets(&f).await;
    let join = format!("join --pull --timeout=0 --manager-address={}", f.a.wire.address());
    let joins = writes_of(&f, join.split(' ').chain(["b"])).await;
    let unjoins = writes_of(&f, ["unjoin", "b"]).await;
    assert_eq!((joins.len(), unjoins.len()), (7, 9), "{joins:?} {unjoins:?}");

    for (round, unjoin_write) in unjoins.iter().enumerate() {
        if let Some(write) = joins.get(round) {
            interrupt_after(&f, &join, write).await;
        }
        f.cli(join.split(' ').chain(["a"])).await.success();
        assert!(agents_objects(&f).await.iter().all(Option::is_some), "round {round}");
        let token = entry(&f.a.get(&secret(&f, "member-agent-join")).await.unwrap(), "token");
        let annotations = registration(&f, "a").await.unwrap()["metadata"]["annotations"].take();
        assert_mentions(&annotations["kubefed.io/join-token"], &Invitation::new(&token, 0).token_digest);

        // Saves waiting for the namespace to go in every round.
        let tenant = add_tenant(&f, &f.a).await;
        if unjoin_write.1 == "namespaces" {
            f.a.delete(&tenant).await;
        }
        interrupt_after(&f, "unjoin", unjoin_write).await;
        f.cli(["unjoin", "a"]).await.success();
        assert_eq!((registration(&f, "a").await, agents_objects(&f).await), Default::default(), "{unjoin_write:?}");
        assert_eq!(host_secrets(&f).await, own_secrets, "after {unjoin_write:?}");
    }

    f.manager.start();
    f.join("a").await;
    f.wait_until_ready("a").await;
}

#[tokio::test]
async fn an_agent_in_the_wrong_cluster_is_refused_and_a_host_that_leaves_itself_stays_whole() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;

    // The manifests of a member that has yet to call are applied in another cluster.
    f.invite("c", &["--no-workload"]).await.success();
    let mut misplaced = secret(&f, "member-agent-join");
    misplaced["data"] = f.c.get(&misplaced).await.unwrap()["data"].take();
    f.b.create(&system_namespace(&f)).await;
    f.b.create(&misplaced).await;
    f.b.agent.start();
    f.b.agent.wait_for_log("runs in another cluster than the one that was joined under this name").await;
    let says_why = |cluster: &serde_json::Value| cluster["status"].to_string().contains("runs in another cluster");
    f.host.wait_for(&f.system_object("KubeFedCluster", "c"), says_why).await;
    assert_eq!(f.b.relay.writes().len(), 0);
    f.host.delete(&f.system_object("KubeFedCluster", "c")).await;

    let signer = f.host.get(&secret(&f, "federation-signer")).await.unwrap();
    let address = format!("--manager-address={}", f.host.wire.address());
    f.cli(["join", "self", "--cluster-context=host", "--pull", "--no-workload", &address]).await.success();
    f.host.agent.start();
    let copy = f.host.wait_for(&target, |_| true).await;
    f.cli(["unjoin", "self", "--cluster-context=host"]).await.success();

    edit(&f, &declared, set_mode("second")).await;
    assert_eq!(f.a.get(&target).await.unwrap()["data"]["mode"], "second");
    assert_eq!(f.host.get(&system_namespace(&f)).await.unwrap()["status"]["phase"], json!("Active"));
    assert_eq!((uid_in(&f.host, &target).await, f.host.get(&signer).await), (Some(uid(&copy)), Some(signer)));
}

#[tokio::test]
async fn an_agent_keeps_the_address_that_worked_until_a_new_one_works() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    let address_in_use =
        async || entry(&f.a.get(&secret(&f, "member-agent-identity")).await.unwrap(), "manager-address");

    // The wire of b leads to the same manager, once it resumes.
    let (old, new) = (f.a.wire.address().to_string(), f.b.wire.address().to_string());
    f.b.wire.refuse();
    f.cli(["join", "a", "--pull", "--no-workload", "--manager-address", &new]).await.success();
    f.a.agent.wait_for_log("cannot use the join token").await;
    f.a.agent.stop().await;
    f.a.agent.start();
    f.host.patch(&declared, set_mode("second")).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;
    assert_eq!(address_in_use().await, old);

    f.b.wire.resume();
    eventually("the agent takes the new address", address_in_use, |address| *address == new).await;
    f.a.wire.refuse();

    // The same holds for an edit of the join Secret by hand, which brings no new token.
    let log = f.a.agent.log();
    f.a.patch(&secret(&f, "member-agent-join"), json!({"stringData": {"manager-address": old}})).await;
    logs_again(&f.a, &log, "the join Secret has changed").await;
    f.host.patch(&declared, set_mode("third")).await;
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "third").await;
}

#[tokio::test]
async fn a_manager_whose_clock_is_behind_the_signer_keeps_it_and_its_agents() {
    let f = two_members().members(&[]).start().await;
    f.host.wait_for(&secret(&f, "federation-serving-cert"), |_| true).await;
    f.manager.stop().await;
    let (ahead, day) = (now() + 600, 86_400);
    let signer = Identity::new_signer("ahead", ahead, 365 * day).unwrap();
    let stored = secret(&f, "federation-signer");
    let data = json!({"tls.crt": signer.chain_pem(), "tls.key": signer.key_pem(), "ca.crt": signer.chain_pem()});
    f.host.patch(&stored, json!({"stringData": data})).await;

    f.manager.start_with_flags(&["--degraded-inertia=0s"]);
    let bundle = object("v1", "ConfigMap", &f.system_namespace, "federation-ca-bundle");
    f.host.wait_for(&bundle, |bundle| bundle["data"]["agent-ca.crt"] == signer.chain_pem()).await;
    f.join("a").await;
    f.wait_until_ready("a").await;
    let says_why = |config: &serde_json::Value| config["status"].to_string().contains("the signer is not valid yet");
    f.host.wait_for(&f.system_object("KubeFedConfig", "kubefed"), says_why).await;
    assert_eq!(entry(&f.host.get(&stored).await.unwrap(), "tls.crt"), signer.chain_pem());
}
