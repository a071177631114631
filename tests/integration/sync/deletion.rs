//! Removing copies, and keeping them.

use federation_testkit::{
    Federation, PATIENCE, Request, condition, eventually, eventually_within, federated, is_ready, member_status,
    object, unique,
};
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use super::fixtures::*;

#[tokio::test]
async fn deletion_waits_only_for_members_that_may_hold_a_copy() {
    let (f, namespace) = start().await;
    let only_a = place(&f, &settings(&namespace, "only-a"), &["a"]).await;
    let target = settings(&namespace, "once-on-b");
    let once_on_b = place(&f, &target, &["a", "b"]).await;
    lose_touch(&f, "b").await;
    f.host.patch(&once_on_b, place_on(&["a"])).await;
    wait_for_reason(&f, &once_on_b, "b", "ClusterNotReady").await;

    // The ledger must outlive the process.
    f.manager.kill().await;
    f.host.delete(&only_a).await;
    f.host.delete(&once_on_b).await;
    f.manager.start();
    f.host.wait_until_gone(&only_a).await;
    let blocked = f.host.wait_for(&once_on_b, |object| member_status(object, "a").is_null()).await;
    assert_mentions(&condition(&blocked, "Ready")["message"], "deletion waits for b");
    assert_eq!(f.a.get(&target).await, None);

    regain_touch(&f.b);
    f.host.wait_until_gone(&once_on_b).await;
    assert_eq!(f.b.get(&target).await, None);
    if !f.is_pull() {
        f.manager.wait_for_log(&format!(r#"sync{{cluster="b" kind="ConfigMap" key={namespace}/once-on-b}}"#)).await;
    }
}

#[tokio::test]
async fn a_forced_unjoin_of_a_lost_member_ends_the_wait_and_keeps_its_copy() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a", "b"]).await;
    lose_touch(&f, "b").await;
    f.host.delete(&declared).await;
    wait_for_reason(&f, &declared, "b", "ClusterNotReady").await;
    let blocked = f.host.wait_for(&declared, |object| member_status(object, "a").is_null()).await;
    assert_mentions(&condition(&blocked, "Ready")["message"], "deletion waits for b");
    assert_eq!(f.a.get(&target).await, None);

    f.cli(["unjoin", "b", "--force"]).await.success();
    f.host.wait_until_gone(&declared).await;
    assert!(f.b.get(&target).await.is_some());
}

#[tokio::test]
async fn a_copy_created_just_before_a_crash_is_still_removed() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let no_status =
        f.host.relay.on(|request| request.subresource == "status" && request.resource == "federatedconfigmaps").stall();
    let unanswered = f.a.relay.on(Request::is_write).withhold_reply();
    let declared = f.host.create(&federated(&target, &["a"])).await;
    unanswered.wait_for_hits(1).await;
    f.manager.kill().await;
    if f.is_pull() {
        f.a.agent.kill().await;
    }
    f.host.relay.cut_connections();
    [no_status, unanswered].iter().for_each(|rule| rule.lift());
    assert_eq!(f.host.get(&declared).await.unwrap()["status"], json!({"observedGeneration": -1}));

    // With the member out of sight, only the rule that a missing status clears nobody keeps the object.
    f.a.relay.refuse();
    f.host.delete(&declared).await;
    f.manager.start();
    wait_for_reason(&f, &declared, "a", "ClusterNotReady").await;
    f.a.relay.resume();
    if f.is_pull() {
        f.a.agent.start_with_flags(&["--leader-elect=false"]);
    }
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.a.get(&target).await, None);
}

#[tokio::test]
async fn a_copy_that_a_label_brought_just_before_a_crash_is_removed_though_the_label_is_gone() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let mut selecting = federated(&target, &["*"]);
    selecting["spec"]["placement"]["clusterSelector"] = json!({"matchLabels": {"ring": "prod"}});
    deliver(&f, &selecting).await;

    let is_status = |request: &Request| request.subresource == "status" && request.resource == "federatedconfigmaps";
    let no_status = f.host.relay.on(is_status).fail(500);
    let member = f.system_object("KubeFedCluster", "a");
    f.host.patch(&member, label("ring", Some("prod"))).await;
    no_status.wait_for_hits(2).await;
    assert_eq!(f.a.get(&target).await, None, "no copy is made before status lists the member");

    let unanswered = f.a.relay.on(Request::is_write).withhold_reply();
    no_status.lift();
    f.a.wait_for(&target, |_| true).await;
    f.manager.kill().await;
    unanswered.lift();
    f.host.patch(&member, label("ring", None)).await;
    f.host.delete(&selecting).await;
    f.manager.start();
    f.host.wait_until_gone(&selecting).await;
    assert_eq!(f.a.get(&target).await, None);
}

#[tokio::test]
async fn deleting_a_job_goes_by_uid_and_collects_its_pod() {
    let (f, namespace) = start().await;
    let mut job = object("batch/v1", "Job", &namespace, "report");
    job["spec"] =
        json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "report"}]}}});
    let declared = place(&f, &job, &["a"]).await;
    let pods = object("v1", "Pod", &namespace, "");
    eventually("the Job has a Pod", async || f.a.list(&pods).await.len(), |count| *count == 1).await;
    let created = uid_in(&f.a, &job).await.unwrap();

    f.host.delete(&declared).await;
    eventually("the Pod is collected", async || f.a.list(&pods).await.len(), |count| *count == 0).await;
    let delete = f.a.relay.wait_for_request(|request| request.method == "DELETE").await;
    assert_eq!(delete.json()["preconditions"]["uid"], created);
}

#[tokio::test]
async fn orphaning_takes_our_marks_off_before_the_object_goes() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let refusal = f.b.relay.on(Request::is_write).fail(500);
    f.host.patch(&declared, annotate("kubefed.io/orphan", Some("True"))).await;
    f.host.delete(&declared).await;
    wait_for_reason(&f, &declared, "b", "LabelRemovalFailed").await;
    refusal.lift();
    f.host.wait_until_gone(&declared).await;
    for member in [&f.a, &f.b] {
        let copy = member.get(&target).await.unwrap();
        assert_eq!([&copy["metadata"]["labels"], &copy["metadata"]["annotations"]], [&Value::Null; 2]);
        assert_eq!(copy["data"], target["data"]);
    }
}

#[tokio::test]
async fn delete_options_are_honoured_and_bad_ones_block_with_the_cause() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let declared = place(&f, &target, &["a"]).await;
    let replica_sets = object("apps/v1", "ReplicaSet", &namespace, "");
    eventually("there is a ReplicaSet", async || f.a.list(&replica_sets).await.len(), |count| *count == 1).await;

    f.host.patch(&declared, annotate("kubefed.io/deleteoption", Some("{propagationPolicy: Orphan}"))).await;
    f.host.delete(&declared).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "DeletionFailed").await, "kubefed.io/deleteoption");
    f.host
        .patch(&declared, annotate("kubefed.io/deleteoption", Some(r#"{"preconditions": {"uid": "another"}}"#)))
        .await;
    let says_why = |found: &Value| member_status(found, "a")["message"].to_string().contains("meet the preconditions");
    f.host.wait_for(&declared, says_why).await;
    assert_no_deletes(&f);

    f.host.patch(&declared, annotate("kubefed.io/deleteoption", Some(r#"{"propagationPolicy": "Orphan"}"#))).await;
    f.host.wait_until_gone(&declared).await;
    assert_eq!(f.a.get(&target).await, None);
    assert!(f.a.list(&replica_sets).await[0]["metadata"]["ownerReferences"].is_null());
}

#[tokio::test]
async fn a_terminating_copy_is_reported_and_waited_for() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a"]).await;
    let finalizers = async |list: Value| f.a.patch(&target, json!({"metadata": {"finalizers": list}})).await;

    finalizers(json!(["example.com/backup"])).await;
    f.a.delete(&target).await;
    wait_for_reason(&f, &declared, "a", "WaitingForRemoval").await;
    finalizers(Value::Null).await;
    f.host.wait_for(&declared, is_ready).await;

    finalizers(json!(["example.com/backup"])).await;
    f.host.delete(&declared).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "WaitingForRemoval").await, "finalizers");
    finalizers(Value::Null).await;
    f.host.wait_until_gone(&declared).await;
}

#[tokio::test]
async fn a_removal_needs_the_hosts_word_and_not_the_caches() {
    let (f, namespace) = start().await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["a", "b"]).await;
    let reads_it = |request: &Request| request.method == "GET" && request.name == "flags";

    let refusal = f.host.relay.on(reads_it).fail(500);
    f.host.patch(&declared, place_on(&["a"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "b", "DeletionFailed").await, "until the host confirms");

    // The cache is kept on the mistaken placement while the host has the corrected one.
    let stale = f.host.relay.on(|request| request.resource == "federatedconfigmaps" && request.name.is_empty()).stall();
    f.host.relay.cut_connections();
    stale.wait_for_hits(1).await;
    f.host.patch(&declared, place_on(&["a", "b"])).await;
    refusal.lift();
    f.host.relay.forget_requests();
    let rereads = async || f.host.relay.requests_where(|request| reads_it(request) && request.code == Some(200)).len();
    eventually("the gate has asked twice", rereads, |count| *count >= 2).await;
    stale.lift();
    f.host.wait_for(&declared, is_ready).await;
    assert_no_deletes(&f);
}

#[tokio::test]
async fn deleting_a_federated_crd_directly_or_by_disabling_its_type_keeps_every_copy_and_does_not_hang() {
    let (f, namespace) = start().await;
    let (maps, accounts) =
        tokio::join!(ExtraType::enable(&f, "", "ConfigMap"), ExtraType::enable(&f, "", "ServiceAccount"));
    accounts.declare_fields(&f, &["template", "placement", "overrides"]).await;
    let live = (0..20).flat_map(|number| {
        let name = format!("kept-{number}");
        [(&maps, settings(&namespace, &name)), (&accounts, object("v1", "ServiceAccount", &namespace, &name))]
    });
    let (live, waiting) = (Vec::from_iter(live), maps.federated(&settings(&namespace, "blocked"), &["b"]));
    let declared = Vec::from_iter(live.iter().map(|(extra, target)| extra.federated(target, &["a", "b"])));
    join_all(declared.iter().chain([&waiting]).map(|each| deliver(&f, each))).await;
    let copies = async || join_all(live.iter().flat_map(|(_, target)| [f.a.get(target), f.b.get(target)])).await;
    let before = copies().await;

    f.cli(["disable", "serviceaccounts", "--delete-crd", "--force"]).await.success();
    assert_eq!(f.host.get(&accounts.definition).await, None);

    cut_off(&f, "b").await;
    f.host.delete(&waiting).await;
    wait_for_reason(&f, &waiting, "b", "ClusterNotReady").await;
    f.host.delete(&maps.definition).await;
    f.host.wait_until_gone(&maps.definition).await;
    f.b.relay.resume();
    f.wait_until_ready("b").await;
    f.settle().await;
    assert_eq!(copies().await, before);
    assert_no_deletes(&f);
}

const FINALIZER: &str = "kubefed.io/sync-controller";

async fn delete_orphaning(f: &Federation, declared: &Value) {
    let (path, options) = (f.host.path(declared).await, json!({"propagationPolicy": "Orphan"}));
    f.host.request(Method::DELETE, &path, "application/json", &options).await.success();
}

/// The garbage collector looks for new types only every 30 s.
async fn wait_until_collected(f: &Federation, declared: &Value) {
    eventually_within(PATIENCE * 3, "the object is gone", async || f.host.get(declared).await, Option::is_none).await;
}

/// Makes the garbage collector's write on an object of its own, while no manager runs.
async fn is_orphan_finalizer_kept(f: &Federation, namespace: &str) -> bool {
    let mut probe = federated(&settings(namespace, &unique("probe")), &[]);
    probe["metadata"]["finalizers"] = json!([FINALIZER]);
    delete_orphaning(f, &f.host.create(&probe).await).await;
    let answer = f.host.try_patch(&probe, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
    f.host.patch(&probe, json!({"metadata": {"finalizers": null}})).await;
    assert_eq!(f.host.get(&probe).await, None, "a person can always remove every finalizer");
    answer.body["message"].to_string().contains("start the manager")
}

async fn assert_released(f: &Federation, targets: &[&Value]) {
    for (member, target) in [&f.a, &f.b].into_iter().flat_map(|member| targets.iter().map(move |it| (member, *it))) {
        member.wait_for(target, |copy| copy["metadata"]["labels"][MANAGED].is_null()).await;
    }
    assert_no_deletes(f);
}

#[tokio::test]
async fn cascade_orphan_keeps_the_copies_whether_or_not_a_manager_runs() {
    let (f, namespace) = start().await;
    let [live, later, ordinary] = ["live", "later", "ordinary"].map(|name| settings(&namespace, name));
    let home = object("v1", "Namespace", "", &f.federated_namespace(&["*"]).await);
    let built_in = object("v1", "Namespace", "", "default");
    let inside = [&home, &built_in].map(|it| settings(it["metadata"]["name"].as_str().unwrap(), &unique("inside")));
    for target in [&built_in, &live, &later, &ordinary, &inside[0], &inside[1]] {
        place(&f, target, &["*"]).await;
    }
    let declared = |target| federated(target, &[]);
    f.kubectl(["delete", "fcm", "live", "-n", &namespace, "--cascade=orphan", "--wait=false"]).await.success();
    wait_until_collected(&f, &declared(&live)).await;

    // The manager puts the policy back.
    let name = format!("federation-orphan-{}", f.system_namespace);
    let binding = object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "", &name);
    assert!(f.host.delete(&binding).await);
    f.host.wait_for(&binding, |_| true).await;
    f.manager.kill().await;
    eventually("the policy is in force", async || is_orphan_finalizer_kept(&f, &namespace).await, |it| *it).await;

    // The collector has been there once it has orphaned what the object owns on the host.
    let mut dependent = settings(&namespace, "dependent");
    let mut owner = declared(&later);
    let owner_uid = uid_in(&f.host, &owner).await;
    dependent["metadata"]["ownerReferences"] =
        json!([{"apiVersion": owner["apiVersion"].take(), "kind": owner["kind"], "name": "later", "uid": owner_uid}]);
    f.host.create(&dependent).await;
    for target in [&later, &home, &built_in] {
        delete_orphaning(&f, &declared(target)).await;
    }
    f.host.wait_for(&dependent, |found| found["metadata"]["ownerReferences"].is_null()).await;
    f.kubectl(["delete", "fcm", "later", "-n", &namespace, "--wait=false"]).await.failure("start the manager");

    f.manager.start();
    for target in [&later, &home, &built_in] {
        wait_until_collected(&f, &declared(target)).await;
    }
    assert_released(&f, &[&live, &later, &home, &inside[0], &inside[1]]).await;
    assert!(f.host.get(&dependent).await.is_some());

    f.host.delete(&declared(&ordinary)).await;
    f.host.wait_until_gone(&declared(&ordinary)).await;
    assert_eq!(f.a.get(&ordinary).await, None);
}

#[tokio::test]
async fn without_the_policy_a_running_manager_remembers_cascade_orphan_and_records_it() {
    let (f, namespace) = start().await;
    let home = object("v1", "Namespace", "", &f.federated_namespace(&["*"]).await);
    let (flags, inside) = (settings(&namespace, "flags"), settings(home["metadata"]["name"].as_str().unwrap(), "in"));
    f.manager.stop().await;
    let name = format!("federation-orphan-{}", f.system_namespace);
    f.host.delete(&object("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "", &name)).await;
    eventually("the policy is off", async || is_orphan_finalizer_kept(&f, &namespace).await, |it| !*it).await;
    f.manager.start_with_flags(&["--controllers=-static-resources"]);
    place(&f, &inside, &["*"]).await;
    let declared = [place(&f, &flags, &["*"]).await, federated(&home, &[])];

    // The finalizer goes while the manager cannot write, so that only its watches know of it.
    let is_record = |request: &Request| {
        request.is_write() && request.resource.starts_with("federated") && request.subresource.is_empty()
    };
    let refusal = f.host.relay.on(is_record).fail(500);
    for each in &declared {
        delete_orphaning(&f, each).await;
        f.host.patch(each, json!({"metadata": {"finalizers": [FINALIZER]}})).await;
        f.host
            .wait_for(each, |found| condition(found, "Ready")["message"].to_string().contains("--cascade=orphan"))
            .await;
    }
    f.members_stay_quiet().await;
    assert_no_deletes(&f);

    lose_touch(&f, "b").await;
    refusal.lift();
    for each in &declared {
        // An edit ends the backoff, which has grown to half a minute.
        f.host.patch(each, label("edited", Some("true"))).await;
        f.host.wait_for(each, |found| found["metadata"]["annotations"]["kubefed.io/orphan"] == "true").await;
    }
    f.manager.kill().await;
    regain_touch(&f.b);
    f.manager.start();
    for each in &declared {
        wait_until_collected(&f, each).await;
    }
    assert_released(&f, &[&flags, &home, &inside]).await;
}
