//! A proxy's 404 proves nothing: only the API server can say that an object or a type is not there.

use federation_testkit::{Request, eventually, federated};
use futures::future::join_all;
use serde_json::json;

use crate::{fixtures::*, releases::*};

fn is_discovery(request: &Request) -> bool {
    request.path.starts_with("/apis") && request.resource.is_empty()
}

#[tokio::test]
async fn a_bare_404_does_not_empty_the_count_after_a_mistyped_label() {
    let (f, namespace) = with_namespace(two_members().config(json!({"deletionGuard": {"bulkLimit": 2}}))).await;
    let member = f.system_object("KubeFedCluster", "a");
    f.host.patch(&member, label("env", Some("prod"))).await;
    let declared = join_all(["one", "two", "three"].map(async |name| {
        let mut declared = federated(&settings(&namespace, name), &[]);
        declared["spec"]["placement"] = json!({"clusterSelector": {"matchLabels": {"env": "prod"}}});
        f.host.create(&declared).await;
        f.host.wait_for(&declared, |it| is_propagated(it) && it["status"]["placedClusters"] == 1).await
    }))
    .await;

    let lists =
        f.host.relay.on(|request| request.resource == "kubefedclusters" && request.is_list()).times(2).fail(404);
    f.host.patch(&member, label("env", Some("prdo"))).await;
    lists.wait_for_hits(2).await;
    join_all(declared.iter().map(|each| wait_for_reason(&f, each, "a", "RemovalHeld"))).await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_bare_404_does_not_tell_a_new_leader_that_there_is_no_rollout_policy() {
    let (f, namespace) = start().await;
    put_in_ring(&f, "a", "canary").await;
    put_in_ring(&f, "b", "prod").await;
    let config = settings(&namespace, "app");
    let declared = deliver(&f, &in_shop(&config, &["*"])).await;
    let stages = [stage("canary", json!({})), stage("prod", json!({"approval": true}))];
    let policy = f.host.create(&policy(&namespace, json!({"stages": stages}))).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    f.host.patch(&declared, set_mode("second")).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;

    f.manager.stop().await;
    let proxy = f.host.relay.on(|request| request.path.starts_with("/apis/scheduling.kubefed.io/")).fail(404);
    f.forget_requests();
    f.manager.start();
    let lists = async || f.host.relay.requests_where(|it| it.resource == "rolloutpolicies" && it.is_list()).len();
    eventually("the manager has listed the policies again and again", lists, |count| *count >= 6).await;
    proxy.lift();
    wait_for_reason(&f, &declared, "b", "RolloutPending").await;
    assert_eq!(modes(&f, &config).await, ["second", "first"]);
    assert_eq!(f.b.relay.writes().len(), 0);
    // A repair shows what the new leader wants of the member that is behind.
    f.b.patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.b.wait_for(&config, |copy| copy["data"]["mode"] == "first").await;
}

#[tokio::test]
async fn a_command_does_not_take_a_bare_404_for_an_empty_list_or_an_absent_object() {
    let (f, namespace) = start().await;
    let declared = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    f.manager.stop().await;

    let proxy = f.host.relay.on(|request| request.resource == "federatedconfigmaps").fail(404);
    f.cli(["status", "-n", &namespace]).await.failure("cannot list federatedconfigmaps");
    f.cli(["disable", "configmaps", "--delete-crd"]).await.failure("cannot list federatedconfigmaps");
    proxy.lift();
    assert!(f.host.get(&declared).await.is_some());

    let _proxy = f.host.relay.on(|request| request.resource == "kubefedclusters" || is_discovery(request)).fail(404);
    f.cli(["unjoin", "a"]).await.failure("no proxy answers in its place");
}
