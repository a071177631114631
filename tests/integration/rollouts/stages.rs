//! The order in which members get a revision, and what those have that wait.

use federation_testkit::{Process, condition, config_map, is_ready, member_status, object};
use serde_json::{Value, json};

use super::{fixtures::*, idle_workload, member_writes};
use crate::releases::*;

#[tokio::test]
async fn one_apply_is_one_revision_that_goes_stage_by_stage_and_outlasts_a_restart() {
    let (f, namespace) = start().await;
    put_in_ring(&f, "a", "canary").await;
    put_in_ring(&f, "b", "prod").await;
    let (config, web) = (settings(&namespace, "app"), idle_workload(&namespace));
    let objects = [deliver(&f, &in_shop(&config, &["*"])).await, deliver(&f, &in_shop(&web, &["*"])).await];
    f.forget_requests();
    let stages = [stage("canary", json!({"soak": "300ms"})), stage("prod", json!({"approval": true}))];
    let policy = f.host.create(&policy(&namespace, json!({"stages": stages}))).await;
    assert_mentions(rollout(&f, &policy, &["status"]).await.success(), "Complete: revision 1 is released");
    assert_eq!([member_writes(&f, "a"), member_writes(&f, "b")], [0, 0]);
    rollout(&f, &policy, &["promote"]).await.failure("no stage waits for approval");

    let extra = config_map(&namespace, "extra", json!({"mode": "new"}));
    let gathering = gather_edits(&f);
    f.host.patch(&objects[0], set_mode("second")).await;
    f.host.patch(&objects[1], set_image("shop:2")).await;
    let added = f.host.create(&in_shop(&extra, &["*"])).await;
    gathering.lift();
    // Started before the revision is made, it must not take the last rollout's end for this one's.
    let mut follower = Process::spawn(&mut f.cli_command(["rollout", "status", "shop", "-n", &namespace]));
    wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    assert_eq!(modes(&f, &config).await, ["second", "first"]);
    assert_eq!(modes(&f, &extra).await, ["new"]);
    assert_eq!(image(&f.a.get(&web).await.unwrap()), "shop:2");
    assert_eq!(image(&f.b.get(&web).await.unwrap()), "shop:1");
    assert_mentions(wait_for_reason(&f, &objects[0], "b", "RolloutPending").await, "at revision 1");
    assert_mentions(wait_for_reason(&f, &added, "b", "RolloutPending").await, "lacks this object");
    assert_eq!(condition(&f.host.get(&objects[0]).await.unwrap(), "Reconciling")["status"], "True");
    let table = f.kubectl(["get", "rolloutpolicy", "-n", &namespace]).await.success();
    let cells: Vec<_> = table.split_whitespace().collect();
    assert_eq!(
        cells[..13],
        [
            "NAME",
            "REVISION",
            "LATEST",
            "STAGE",
            "PROGRESS",
            "PHASE",
            "AGE",
            "shop",
            "2",
            "2",
            "prod",
            "1/2",
            "AwaitingApproval"
        ]
    );

    // Whoever waits is kept at its own revision, by a manager that has only the host to go by.
    f.settle().await;
    f.forget_requests();
    f.manager.restart().await;
    f.b.patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.b.wait_for(&config, |copy| copy["data"]["mode"] == "first").await;
    assert_eq!(member_writes(&f, "a"), 0);
    assert!(f.writes().iter().all(|(_, write)| !write.path.contains("rolloutpolicies")));

    // A joiner gets the revision of its stage.
    f.register(&f.c, f.c.relay.access()).await;
    f.c.wait_for(&config, |copy| copy["data"]["mode"] == "first").await;
    wait_for_member(&f, &policy, "c", "Waiting", 1).await;

    assert!(follower.is_running());
    rollout(&f, &policy, &["promote"]).await.success();
    let followed = follower.wait().await.success();
    assert!(!followed.contains("Done at revision 1"), "{followed}");
    assert_mentions(&followed, "b (prod): Waiting at revision 1");
    assert_mentions(&followed, "Complete: revision 2 is released");
    assert_eq!(modes(&f, &config).await, ["second"; 3]);
    assert_eq!(modes(&f, &extra).await, ["new"; 3]);
    for object in &objects {
        f.host.wait_for(object, is_ready).await;
    }

    // An undo needs no approval, and deletes nothing.
    rollout(&f, &policy, &["undo"]).await.success();
    let output = rollout(&f, &policy, &["status"]).await;
    assert_mentions(&output.stdout, "it lacks these, whose copies stay as they are: FederatedConfigMap/extra");
    assert_mentions(output.success(), "RolledBack: ");
    assert_eq!(modes(&f, &config).await, ["first"; 3]);
    let history: Value =
        serde_json::from_str(&rollout(&f, &policy, &["history", "-o", "json"]).await.success()).unwrap();
    assert_eq!(history["revisions"][0]["clusters"], json!(["a", "b", "c"]));
    assert_eq!(history["revisions"][1]["outcome"], "Undone");
    assert_no_deletes(&f);
}

#[tokio::test]
async fn unavailable_members_count_against_the_limit_and_catch_up_while_counts_apply_at_once() {
    let (f, namespace) = with_namespace(two_members().members(&["a", "b", "c"])).await;
    let (config, web) = (settings(&namespace, "app"), idle_workload(&namespace));
    let (settings_object, web_object) =
        (deliver(&f, &in_shop(&config, &["*"])).await, deliver(&f, &in_shop(&web, &["*"])).await);
    let all = |limit: u32| json!({"stages": [{"name": "all", "clusterSelector": {}, "maxConcurrent": limit}]});
    let policy = f.host.create(&policy(&namespace, all(1))).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;

    lose_touch(&f, "c").await;
    let gathering = gather_edits(&f);
    f.host.patch(&settings_object, set_mode("second")).await;
    f.host.patch(&web_object, set_image("shop:2")).await;
    gathering.lift();
    let says = |words: &'static str| move |found: &Value| found["status"]["message"].as_str().unwrap().contains(words);
    f.host.wait_for(&policy, says("unavailable members use up maxConcurrent: c")).await;
    assert_eq!(modes(&f, &config).await, ["first"; 3]);

    // A split reaches a member that waits, and makes no revision.
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    preference["spec"] =
        json!({"targetKind": "FederatedDeployment", "totalReplicas": 2, "clusters": {"b": {"weight": 1}}});
    rollout(&f, &policy, &["pause"]).await.success();
    f.host.create(&preference).await;
    assert_eq!(image(&f.b.wait_for(&web, |copy| copy["spec"]["replicas"] == 2).await), "shop:1");
    f.host.patch(&policy, json!({"spec": all(2)})).await;
    wait_for_phase(&f, &policy, "Paused", 2).await;

    // With no kubelet, b is now unhealthy. So it goes first, and with c it uses up the limit.
    rollout(&f, &policy, &["resume"]).await.success();
    let found = wait_for_member(&f, &policy, "b", "Updating", 2).await;
    assert_eq!(member_status(&found, "a")["state"], "Waiting");
    assert_eq!(f.b.wait_for(&web, |copy| image(copy) == "shop:2").await["spec"]["replicas"], 2);
    f.host.patch(&preference, json!({"spec": {"totalReplicas": 0}})).await;
    let found = wait_for_phase(&f, &policy, "Complete", 2).await;
    assert_mentions(&found["status"]["message"], "unreachable: c");
    assert_eq!(modes(&f, &config).await, ["second", "second", "first"]);

    regain_touch(&f.c);
    wait_for_member(&f, &policy, "c", "Done", 2).await;
    assert_eq!(modes(&f, &config).await, ["second"; 3]);
}

#[tokio::test]
async fn an_edit_that_a_pause_has_kept_back_is_staged_by_a_later_policy() {
    let (f, namespace) = start().await;
    let config = settings(&namespace, "app");
    let object = deliver(&f, &in_shop(&config, &["*"])).await;
    f.host.patch(&object, annotate("kubefed.io/paused", Some("true"))).await;
    f.host.patch(&object, set_mode("second")).await;
    wait_for_reason(&f, &object, "a", "Paused").await;
    let gate = json!({"name": "all", "clusterSelector": {}, "approval": true});
    let policy = f.host.create(&policy(&namespace, json!({"stages": [gate]}))).await;
    wait_for_phase(&f, &policy, "AwaitingApproval", 1).await;
    f.host.patch(&object, annotate("kubefed.io/paused", None)).await;
    f.b.patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.b.wait_for(&config, |copy| copy["data"]["mode"] == "first").await;
}

#[tokio::test]
async fn a_canary_with_no_member_or_no_replica_waits_for_a_person() {
    let (f, namespace) = start().await;
    put_in_ring(&f, "a", "canary").await;
    let (config, web) = (settings(&namespace, "app"), idle_workload(&namespace));
    let objects = [deliver(&f, &in_shop(&config, &["*"])).await, deliver(&f, &in_shop(&web, &["*"])).await];
    let policy = f.host.create(&policy(&namespace, json!({"stages": [stage("canray", json!({}))]}))).await;
    wait_for_phase(&f, &policy, "Complete", 1).await;
    f.host.patch(&objects[0], set_mode("second")).await;
    let found = wait_for_phase(&f, &policy, "AwaitingApproval", 2).await;
    let message = found["status"]["message"].as_str().unwrap();
    assert_mentions(message, r#"no member has the label ring=canray (did you mean "canary"?)"#);
    assert_eq!(modes(&f, &config).await, ["first"; 2]);
    f.host.patch(&policy, json!({"spec": {"stages": [stage("canary", json!({}))]}})).await;
    wait_for_phase(&f, &policy, "Complete", 2).await;

    f.host.patch(&objects[1], set_image("shop:2")).await;
    let found = wait_for_phase(&f, &policy, "AwaitingApproval", 3).await;
    assert_mentions(&found["status"]["message"], "it runs no replica");
    assert_eq!(image(&f.b.get(&web).await.unwrap()), "shop:1");
    assert_mentions(rollout(&f, &policy, &["promote"]).await.stderr, "has not proven it");
    wait_for_phase(&f, &policy, "Complete", 3).await;
    assert_eq!(image(&f.b.get(&web).await.unwrap()), "shop:2");
}
