//! KubeFedCluster `spec.namespaceSelector`.

use federation_testkit::condition;

use super::*;

#[tokio::test]
async fn a_member_takes_only_the_namespaces_that_it_selects() {
    let f = two_members().config(json!({"deletionGuard": {"bulkLimit": 2}})).start().await;
    let cluster = f.system_object("KubeFedCluster", "a");
    let selector = |team: &str| json!({"spec": {"namespaceSelector": {"matchLabels": {"team": team}}}});
    f.host.patch(&cluster, selector("shop")).await;
    f.manager.restart().await;
    let namespace = f.federated_namespace(&["*"]).await;
    let targets = [settings(&namespace, "named"), settings(&namespace, "selected"), namespace_object(&namespace)];
    // Not even a namespace that the member has of its own may be written to.
    f.a.create(&targets[2]).await;
    let named = f.host.create(&federated(&targets[0], &["a", "b"])).await;
    assert_mentions(wait_for_reason(&f, &named, "a", "NamespaceNotAllowed").await, "namespaceSelector");
    let selected = place(&f, &targets[1], &["*"]).await;
    assert_mentions(&condition(&selected, "Ready")["message"], "namespaceSelector: a");
    assert!(f.a.relay.writes().iter().all(|write| !["configmaps", "namespaces"].contains(&&*write.resource)));

    f.host.patch(&targets[2], label("team", Some("shop"))).await;
    for each in [&named, &selected, &federated_namespace(&namespace)] {
        f.host.wait_for(each, |it| it["status"]["placedClusters"] == 2).await;
    }
    f.host.patch(&cluster, selector("not a value")).await;
    assert_mentions(wait_for_reason(&f, &named, "a", "ComputePlacementFailed").await, "spec.namespaceSelector");
    f.host.patch(&cluster, selector("shpo")).await;
    wait_for_holds(&f, &["a Remove NamespaceSelector 3"]).await;
    assert_no_deletes(&f);
    f.cli(["approve", "--all"]).await.success();
    wait_until_all_gone(&f.a, &targets[..2]).await;
}
