//! How revisions are stored, and which policy has an object.

use federation_testkit::{Federation, condition, config_map, eventually, object};
use serde_json::{Value, json};

use super::{fixtures::*, member_writes};
use crate::releases::*;

async fn stored_parts(f: &Federation) -> Vec<Value> {
    let secrets = f.host.list(&object("v1", "Secret", &f.system_namespace, "")).await;
    secrets.into_iter().filter(|secret| secret["type"] == "kubefed.io/revision").collect()
}

#[tokio::test]
async fn a_revision_counts_once_it_is_wholly_stored_and_goes_when_nothing_needs_it() {
    let (f, namespace) = start().await;
    put_in_ring(&f, "a", "canary").await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    let stages = [stage("canary", json!({})), stage("gate", json!({"approval": true}))];
    let policy = f.host.create(&policy(&namespace, json!({"stages": stages, "revisionHistoryLimit": 1}))).await;
    let mut younger = crate::releases::policy(&namespace, json!({"selector": {}}));
    younger["metadata"]["name"] = json!("wide");
    f.host.create(&younger).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    let found = f.host.wait_for(&younger, |found| condition(found, "Overlapping")["status"] == "True").await;
    assert_mentions(&condition(&found, "Overlapping")["message"], "FederatedConfigMap/app by shop");

    // Together these need two Secrets. The manager dies between them.
    f.host.relay.on(|request| request.method == "POST" && request.path.ends_with("/secrets")).times(1).fail(409);
    let second_part =
        f.host.relay.on(|request| request.method == "POST" && request.path.ends_with("/secrets")).after(1).stall();
    f.forget_requests();
    let gathering = gather_edits(&f);
    f.host.patch(&object, set_mode("second")).await;
    let mut large = Vec::new();
    for name in ["one", "two"] {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(600_000).collect();
        large.push(f.host.create(&in_shop(&config_map(&namespace, name, json!({"noise": noise})), &[])).await);
    }
    gathering.lift();
    second_part.wait_for_hits(1).await;
    f.manager.kill().await;
    second_part.lift();
    assert_eq!(f.host.get(&policy).await.unwrap()["status"]["latestRevision"], 1);
    assert_eq!(member_writes(&f, "a"), 0);
    f.manager.start_with_flags(&["--leader-elect=false"]);
    let found = wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    assert_eq!(found["status"]["revisions"][1]["parts"], 2);
    assert_mentions(&found["status"]["message"], "stages with no member: gate");
    assert_eq!(modes(&f, &config).await, ["second", "first"]);

    // Revision 1 is kept beyond the limit, for b. Revision 2 goes once a has left it.
    let gathering = gather_edits(&f);
    for object in &large {
        f.host.delete(object).await;
    }
    f.host.patch(&object, set_mode("third")).await;
    gathering.lift();
    wait_for_phase(&f, &policy, "AwaitingApproval", 3).await;
    let parts = eventually("revision 2 is gone", async || stored_parts(&f).await.len(), |parts| *parts == 2).await;
    let listed = rollout(&f, &policy, &["history"]).await.success();
    let numbers: Vec<_> = listed.lines().skip(1).filter_map(|line| line.split(' ').next()).collect();
    assert_eq!((parts, numbers), (2, vec!["1", "3"]));
    rollout(&f, &policy, &["undo", "--to-revision=2"]).await.failure("revision 2 is not stored");

    // Without its controller, a policy keeps holding the edit back.
    f.manager.stop().await;
    f.manager.start_with_flags(&["--leader-elect=false", "--controllers=-rollouts"]);
    let says_so = |found: &Value| condition(found, "Ready")["message"].to_string().contains("rollouts is off");
    f.host.wait_for(&object, says_so).await;
    assert_eq!(modes(&f, &config).await, ["third", "first"]);

    f.manager.stop().await;
    f.host.delete(&younger).await;
    f.host.delete(&policy).await;
    let (part, mut copy) =
        (stored_parts(&f).await.remove(0), federation_testkit::object("v1", "Secret", &f.system_namespace, "copy"));
    for marks in ["labels", "annotations"] {
        copy["metadata"][marks] = part["metadata"][marks].clone();
    }
    copy["metadata"]["labels"][crate::fixtures::MANAGED] = json!("true");
    let copy = f.host.create(&copy).await;
    f.manager.start_with_flags(&["--leader-elect=false"]);
    wait_for_reason(&f, &object, "b", "UpdateHeld").await;
    eventually("no revision is left", async || stored_parts(&f).await.len(), |parts| *parts == 0).await;
    assert_eq!(f.host.get(&copy).await, Some(copy), "a copy is no revision, whatever its labels");
}
