//! What an edit costs the younger policies that select its object too.

use federation_testkit::condition;
use serde_json::json;

use super::fixtures::*;
use crate::releases::{in_shop, policy, rollout, wait_for_phase};

#[tokio::test]
async fn only_the_policy_that_releases_an_edit_lists_the_objects() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let declared = deliver(&f, &in_shop(&settings(&namespace, "flags"), &["a"])).await;
    let oldest = policy(&namespace, json!({"stages": [{"name": "all", "clusterSelector": {}}]}));
    wait_for_phase(&f, &f.host.create(&oldest).await, "Complete", 1).await;
    // The selector shows in each list, and tells the two policies apart.
    let mut younger = oldest.clone();
    younger["metadata"]["name"] = json!("younger");
    younger["spec"]["selector"] = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    f.host.create(&younger).await;
    let before = f.host.wait_for(&younger, |it| condition(it, "Overlapping")["status"] == "True").await;
    f.forget_requests();

    f.host.patch(&declared, set_mode("second")).await;
    wait_for_phase(&f, &oldest, "Complete", 2).await;
    f.host.wait_for(&younger, |it| it["status"]["selected"] != before["status"]["selected"]).await;
    let lists = |selector| f.host.relay.requests_where(|it| it.parameter("labelSelector") == Some(selector)).len();
    assert_eq!((lists("app=shop") > 0, lists("app")), (true, 0));
    rollout(&f, &younger, &["status"]).await.failure("an older policy releases these");
    assert!(lists("app") > 0, "the command compares the status with a list");
}
