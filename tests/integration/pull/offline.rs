//! An agent without its host, and its return.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_runtime::pki::random_token;
use federation_testkit::{
    Federation, Site, config_map, eventually, federated, is_ready, member_status, object, unique,
};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixtures::*;
use crate::membership::RBAC;

/// As the agent's metric says once a save has ended.
async fn wait_until_stored(member: &Site, copies: u32) {
    let metrics = member.agent.port("metrics").await;
    let stored = async || metrics.metric("federation_agent_copies").await;
    eventually("the agent has stored its desired state", stored, |stored| *stored == Some(copies.into())).await;
}

async fn uids(member: &Site, targets: &[Value]) -> Vec<String> {
    join_all(targets.iter().map(|target| uid_in(member, target))).await.into_iter().map(Option::unwrap).collect()
}

async fn remove_from_host(f: &Federation, object: &Value) {
    f.host.patch(object, json!({"metadata": {"finalizers": null}})).await;
    f.host.delete(object).await;
}

#[tokio::test]
async fn an_agent_repairs_alone_even_after_a_crash_and_removes_nothing_until_the_host_says_so() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    f.a.agent.stop().await;
    start_with_own_account(&f, &f.a, &f.system_namespace, &["--leader-elect=false"]).await;
    let group = format!("{}.example.com", unique("offline"));
    let widgets = definition(&group, "v1", "Widget");
    f.cli(["enable", "customresourcedefinitions.apiextensions.k8s.io"]).await.success();
    place(&f, &widgets, &["a"]).await;
    let widget = object(&format!("{group}/v1"), "Widget", &namespace, "one");
    deliver(&f, &ExtraType::enable(&f, &group, "Widget").await.federated(&widget, &["a"])).await;
    // More than one Secret can hold, however it is compressed.
    let random: String = (0..24_000).map(|_| random_token().unwrap()).collect();
    let mut large = config_map(&namespace, "large", Value::Null);
    large["binaryData"] = json!({"noise": BASE64_STANDARD.encode(&random[..1_000_000])});
    let (flags, doomed) = (settings(&namespace, "flags"), settings(&namespace, "doomed"));
    let [declared, condemned, _] =
        [place(&f, &flags, &["a"]).await, place(&f, &doomed, &["a"]).await, place(&f, &large, &["a"]).await];
    wait_until_stored(&f.a, 6).await;
    let targets = [widgets, widget, flags.clone(), doomed.clone()];
    let before = uids(&f.a, &targets).await;

    f.a.wire.refuse();
    f.host.delete(&condemned).await;
    f.host.patch(&declared, set_mode("second")).await;
    drift_is_undone(&f.a, &flags, "first").await;
    let rights = object(RBAC, "ClusterRoleBinding", "", &agent_role_name(&f));
    let subjects = f.a.get(&rights).await.unwrap()["subjects"].take();
    f.a.patch(&rights, json!({"subjects": null})).await;
    let account = format!("--as=system:serviceaccount:{}:member-agent", f.system_namespace);
    let may_list = async || f.kubectl(["--context=a", "auth", "can-i", "list", "configmaps", &account]).await.stdout;
    eventually("the rights have ended", may_list, |answer| answer.starts_with("no")).await;
    // A watch that is open outlasts the right to it.
    f.a.relay.cut_connections();
    for held in ["configmaps", "customresourcedefinitions", "widgets"] {
        f.a.relay.wait_for_request(|request| request.resource == held && request.code == Some(403)).await;
    }
    f.a.patch(&rights, json!({"subjects": subjects})).await;
    drift_is_undone(&f.a, &flags, "first").await;

    f.a.agent.kill().await;
    f.a.patch(&flags, json!({"data": {"mode": "drifted"}})).await;
    f.a.delete(&large).await;
    f.a.agent.start_with_flags(&["--leader-elect=false"]);
    f.a.wait_for(&flags, |copy| copy["data"]["mode"] == "first").await;
    f.a.wait_for(&large, |copy| copy["binaryData"] == large["binaryData"]).await;
    assert_eq!(uids(&f.a, &targets).await, before);
    assert_no_deletes(&f);

    f.a.wire.resume();
    f.a.wait_for(&flags, |copy| copy["data"]["mode"] == "second").await;
    f.a.wait_until_gone(&doomed).await;
    // With no time to store anything more, it must still not bring the copy back.
    f.a.agent.kill().await;
    f.a.wire.refuse();
    f.a.agent.start_with_flags(&["--leader-elect=false"]);
    f.a.delete(&large).await;
    f.a.wait_for(&large, |_| true).await;
    f.settle().await;
    assert_eq!(f.a.get(&doomed).await, None);
}

#[tokio::test]
async fn damaged_state_costs_only_the_orders_in_it_and_deleted_secrets_come_back() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let (flags, web) = (settings(&namespace, "flags"), workload("Deployment", &namespace, "web"));
    let declared = place(&f, &flags, &["a"]).await;
    place(&f, &web, &["a"]).await;
    f.a.agent.stop().await;
    let index = f.a.get(&secret(&f, "member-agent-state")).await.unwrap();
    let runs: Vec<Vec<String>> = serde_json::from_str(&entry(&index, "index")).unwrap();
    assert_eq!((entry(&index, "version"), runs.len()), ("1".into(), 3), "a clean stop stores what is left");
    let part = |run: usize| secret(&f, &format!("member-agent-state-{}", runs[run][0]));
    f.a.delete(&part(0)).await;
    f.a.patch(&part(1), json!({"data": {"orders.gz": "AAAA"}})).await;

    f.a.wire.refuse();
    f.a.agent.start();
    f.a.agent.wait_for_log("stored desired state is damaged").await;
    wait_until_stored(&f.a, 1).await;
    f.a.wire.resume();
    wait_until_stored(&f.a, 3).await;
    f.host.wait_for(&declared, is_ready).await;

    f.a.wire.refuse();
    let own = [secret(&f, "member-agent-identity"), part(2), secret(&f, "member-agent-state")];
    join_all(own.iter().map(|secret| f.a.delete(secret))).await;
    join_all(own.iter().map(|secret| f.a.wait_for(secret, |_| true))).await;
    f.a.agent.restart().await;
    wait_until_stored(&f.a, 3).await;
    drift_is_undone(&f.a, &flags, "first").await;
    f.a.wire.resume();
    edit(&f, &declared, set_mode("second")).await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn a_new_and_empty_host_at_the_same_address_removes_nothing_and_takes_the_copies_back() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let targets = [settings(&namespace, "flags"), object("v1", "Namespace", "", &namespace)];
    let declared = targets.each_ref().map(|target| federated(target, &["*"]));
    deliver(&f, &declared[0]).await;
    let before = uids(&f.a, &targets).await;

    f.manager.stop().await;
    let trust = [
        f.system_object("KubeFedCluster", "a"),
        secret(&f, "federation-signer"),
        secret(&f, "federation-serving-cert"),
    ];
    for object in declared.iter().chain(&trust) {
        remove_from_host(&f, object).await;
    }
    f.manager.start();
    f.a.agent.wait_for_log("UnknownIssuer").await;
    drift_is_undone(&f.a, &targets[0], "first").await;

    f.join("a").await;
    f.wait_until_ready("a").await;
    f.manager.wait_for_log("has no federated object").await;
    f.settle().await;
    assert_eq!(uids(&f.a, &targets).await, before);
    f.host.create(&declared[1]).await;
    edit(&f, &deliver(&f, &declared[0]).await, set_mode("second")).await;
    assert_eq!(uids(&f.a, &targets).await, before);
    assert_no_deletes(&f);
}

#[tokio::test]
async fn only_differences_cross_after_a_break_and_many_changes_share_a_save() {
    const COUNT: u32 = 40;
    const BYTES: usize = 20_000;
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let target =
        |number| config_map(&namespace, &format!("bulk-{number}"), json!({"mode": "first", "text": "x".repeat(BYTES)}));
    f.forget_requests();
    let declared = join_all((0..COUNT).map(async |number| place(&f, &target(number), &["a"]).await)).await;
    wait_until_stored(&f.a, COUNT + 1).await;
    let saves = f.a.relay.agent_state_writes().iter().filter(|write| write.name == "member-agent-state").count();
    assert!((1..COUNT as usize / 4).contains(&saves), "{saves}");

    f.settle().await;
    f.forget_requests();
    let (bytes, log) = (f.a.wire.bytes(), f.a.agent.log());
    f.a.wire.resume();
    logs_again(&f.a, &log, "connected").await;
    let log = f.a.agent.log();
    f.restart().await;
    logs_again(&f.a, &log, "connected").await;
    f.stays_quiet_for(std::time::Duration::from_secs(3)).await;
    assert_eq!((f.writes().len(), f.a.relay.agent_state_writes().len()), (0, 0), "{:?}", f.writes());

    f.a.wire.refuse();
    f.host.patch(&declared[0], set_mode("second")).await;
    f.a.wire.resume();
    f.host.wait_for(&declared[0], is_propagated).await;
    assert_eq!(f.a.relay.writes().len(), 1);
    let crossed = f.a.wire.bytes() - bytes;
    assert!((BYTES..BYTES * COUNT as usize / 4).contains(&crossed), "{crossed} bytes");
}

#[tokio::test]
async fn a_job_that_succeeds_and_is_cleaned_up_with_no_manager_is_healthy_after_a_crash_of_the_agent() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let jobs = ["done", "lost"].map(|name| {
        let mut job = object("batch/v1", "Job", &namespace, name);
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "shop:1"}]});
        job["spec"] = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
        job
    });
    let [done, lost] = &jobs;
    let declared = [place(&f, done, &["a"]).await, place(&f, lost, &["a"]).await];
    wait_until_stored(&f.a, 3).await;
    f.manager.stop().await;

    let index = secret(&f, "member-agent-state");
    let stored = entry(&f.a.get(&index).await.unwrap(), "index");
    let pods = format!("/api/v1/namespaces/{namespace}/pods");
    let of_job = format!("{pods}?labelSelector=job-name%3Ddone");
    let found = eventually("the Job has a Pod", async || f.a.list(&of_job).await, |found| found.len() == 1).await;
    let pod = format!("{pods}/{}", found[0]["metadata"]["name"].as_str().unwrap());
    f.a.patch_subresource(&pod, "status", json!({"status": {"phase": "Succeeded"}})).await;
    f.a.delete(lost).await;
    join_all(jobs.iter().map(|job| f.a.wait_until_gone(job))).await;
    f.a.wait_for(&index, |index| entry(index, "index") != stored).await;
    f.a.agent.kill().await;

    f.a.agent.start_with_flags(&["--leader-elect=false"]);
    f.manager.start();
    for (declared, health) in declared.iter().zip(["Healthy", "Failed"]) {
        f.host.wait_for(declared, |it| is_propagated(it) && member_status(it, "a")["health"] == health).await;
    }
    assert_eq!([f.a.get(done).await, f.a.get(lost).await], [None, None]);
}
