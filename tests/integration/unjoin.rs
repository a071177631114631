//! `federation unjoin`

use federation_testkit::{Federation, Site, config_map, federated, is_ready, object};
use serde_json::json;

use crate::{BINARY, membership::*};

async fn assert_left(federation: &Federation, site: &Site, when: &str) {
    assert_eq!(registration(federation, site.name()).await, None, "{when}");
    assert!(host_secrets(federation).await.is_empty(), "{when}");
    assert_eq!(account_objects(federation, site).await, [""; 0], "{when}");
}

async fn keeps_system_namespace(federation: &Federation, site: &Site) -> bool {
    site.get(&system_namespace(federation)).await.is_some_and(|found| found["status"]["phase"] == "Active")
}

#[tokio::test]
async fn copies_outlast_an_unjoin_and_a_join_straight_after_takes_them_back() {
    let federation = Federation::setup(BINARY).members(&["a"]).start().await;
    let namespace = federation.federated_namespace(&["a"]).await;
    let copy = config_map(&namespace, "flags", json!({"version": "1"}));
    let declared = federation.host.create(&federated(&copy, &["a"])).await;
    federation.host.wait_for(&declared, is_ready).await;
    let uid = federation.a.get(&copy).await.unwrap()["metadata"]["uid"].clone();

    for round in ["first", "second"] {
        federation.cli(["unjoin", "a"]).await.success();
        assert_left(&federation, &federation.a, round).await;
    }
    assert!(!keeps_system_namespace(&federation, &federation.a).await);

    federation.join("a").await;
    federation.host.patch(&declared, json!({"spec": {"template": {"data": {"version": "2"}}}})).await;
    let after = federation.a.wait_for(&copy, |copy| copy["data"]["version"] == "2").await;
    assert_eq!(after["metadata"]["uid"], uid);
}

#[tokio::test]
async fn an_unjoin_that_is_interrupted_after_any_write_succeeds_when_rerun() {
    let federation = bare_host().await;
    federation.join("b").await;
    let writes = writes_of(&federation, ["unjoin", "b"]).await;
    assert_eq!((writes.len(), writes[0].1.as_str()), (6, "kubefedclusters"), "{writes:?}");

    for write in &writes {
        // A rerun has to find this account without being told.
        federation.cli(["join", "a", "--host-cluster-name", "central"]).await.success();
        let tenant = add_tenant(&federation, &federation.a).await;
        if write.1 == "namespaces" {
            federation.a.delete(&tenant).await;
        }
        interrupt_after(&federation, "unjoin", write).await;
        federation.cli(["unjoin", "a"]).await.success();
        assert_left(&federation, &federation.a, &format!("after {write:?}")).await;
    }
}

#[tokio::test]
async fn a_host_that_was_its_own_member_keeps_its_namespace_and_its_other_members() {
    let federation = bare_host().await;
    federation.join("a").await;
    federation.cli(["join", "self", "--cluster-context", "host"]).await.success();
    federation.cli(["join", "self", "--cluster-context", "host"]).await.success();

    federation.cli(["unjoin", "self", "--cluster-context", "host"]).await.success();

    assert!(keeps_system_namespace(&federation, &federation.host).await);
    assert_eq!(registration(&federation, "self").await, None);
    assert_eq!(host_secrets(&federation).await.len(), 1);
    assert!(federation.a.with_token(&stored_token(&federation, "a").await).get("/api").await.is_some());
}

#[tokio::test]
async fn the_namespace_is_kept_if_it_was_there_before_or_is_in_use_or_cannot_be_inspected() {
    let federation = bare_host().await;
    federation.a.create(&system_namespace(&federation)).await;
    for member in ["a", "b", "c"] {
        federation.join(member).await;
    }
    add_tenant(&federation, &federation.b).await;
    federation.c.relay.on(|request| request.resource == "persistentvolumeclaims").fail(503);

    let reasons = ["did not create it", "it holds ConfigMap notes", "cannot all be seen"];
    for (member, reason) in federation.members().into_iter().zip(reasons) {
        let output = federation.cli(["unjoin", member.name()]).await;
        assert!(output.code == Some(0) && output.stderr.contains(reason), "{output:?}");
        assert!(keeps_system_namespace(&federation, member).await);
    }
}

#[tokio::test]
async fn a_context_that_leads_to_another_cluster_is_refused_and_force_leaves_that_cluster_alone() {
    let federation = bare_host().await;
    federation.join("a").await;
    federation.b.create(&system_namespace(&federation)).await;
    let namesake = federation.b.create(&object("v1", "ServiceAccount", &federation.system_namespace, "a-host")).await;
    federation.forget_requests();

    for context in ["b", "c"] {
        federation
            .cli(["unjoin", "a", "--cluster-context", context])
            .await
            .failure("is not the cluster that was joined");
    }
    assert!(federation.writes().is_empty(), "{:?}", federation.writes());

    federation.cli(["unjoin", "a", "--cluster-context", "b", "--force"]).await.success();
    assert_eq!(registration(&federation, "a").await, None);
    assert!(federation.b.get(&namesake).await.is_some());
}

#[tokio::test]
async fn a_lost_member_is_removed_by_force_and_cleaned_up_when_it_returns() {
    let federation = bare_host().await;
    federation.join("a").await;
    federation.a.relay.refuse();

    federation.cli(["unjoin", "a"]).await.failure("pass --force");
    assert!(registration(&federation, "a").await.is_some());
    federation.cli(["unjoin", "a", "--force"]).await.success();
    assert_eq!(registration(&federation, "a").await, None);
    assert!(host_secrets(&federation).await.is_empty());

    federation.a.relay.resume();
    federation.cli(["unjoin", "a"]).await.success();
    assert_left(&federation, &federation.a, "after its return").await;
    federation.cli(["unjoin", "misspelt"]).await.failure("misspelt is not a member");
}

#[tokio::test]
async fn a_member_that_kubefed_joined_is_removed_even_across_an_interruption() {
    let federation = bare_host().await;
    for secret_is_lost in [false, true] {
        join_as_kubefed_did(&federation, &federation.a).await;
        if secret_is_lost {
            federation.host.delete(&object("v1", "Secret", &federation.system_namespace, "a-q4z9w")).await;
        }
        interrupt_after(&federation, "unjoin", &("host", "kubefedclusters".into())).await;
        federation.cli(["unjoin", "a"]).await.success();

        assert_left(&federation, &federation.a, &format!("secret lost: {secret_is_lost}")).await;
        assert!(keeps_system_namespace(&federation, &federation.a).await);
    }
}
