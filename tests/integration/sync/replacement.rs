//! What `kubefed.io/on-immutable: Recreate` may delete, and what it may not.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Relay, eventually, federated, member_status, object, unique};
use serde_json::{Value, json};

use super::{fixtures::*, forecasts::*, webhooks::*};

fn recreating(target: &Value) -> Value {
    let mut declared = federated(target, &["a"]);
    declared["metadata"]["annotations"] = json!({"kubefed.io/on-immutable": "Recreate"});
    declared
}

fn set_spec(spec: Value) -> Value {
    json!({"spec": {"template": {"spec": spec}}})
}

fn claim_spec(size: &str) -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}})
}

fn job(namespace: &str, name: &str) -> Value {
    let mut job = object("batch/v1", "Job", namespace, name);
    job["spec"] =
        json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "shop:1"}]}}});
    job
}

async fn wait_for_volume_hold(f: &Federation, declared: &Value, claim: &str) {
    let message = wait_for_reason(f, declared, "a", "RemovalHeld").await;
    assert_mentions(message, &format!("the data in PersistentVolumeClaim {claim}"));
    let hold = member_status(&f.host.get(declared).await.unwrap(), "a")["hold"].clone();
    assert_eq!((&hold["action"], &hold["causes"]), (&json!("Replace"), &json!(["VolumeLoss"])));
}

#[tokio::test]
async fn what_the_member_changed_at_creation_stays_and_a_bound_claim_is_replaced_only_on_approval() {
    let (f, namespace) = start().await;
    f.cli(["enable", "persistentvolumeclaims"]).await.success();
    let (class, webhook) = (namespace.clone(), Relay::start(f.a.plane.access()).await);
    webhook.on(|_| true).answer(|request| {
        let asked = &request.json()["request"];
        let patch = json!([{"op": "add", "path": "/spec/storageClassName", "value": asked["namespace"]}]);
        let (uid, patch) = (&asked["uid"], BASE64_STANDARD.encode(patch.to_string()));
        review(json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
    });
    let hook =
        register(&f, "MutatingWebhookConfiguration", &webhook, &namespace, rule("CREATE", "persistentvolumeclaims"))
            .await;
    let claim = |name: &str| {
        let mut claim = object("v1", "PersistentVolumeClaim", &namespace, name);
        claim["spec"] = claim_spec("1Gi");
        claim["spec"]["storageClassName"] = "standard".into();
        claim
    };
    let probe = async || f.a.create(&claim(&unique("probe"))).await;
    let probe = eventually("the webhook is in force", probe, |probe| probe["spec"]["storageClassName"] == class).await;
    f.a.delete(&probe).await;
    let mut volume = object("v1", "PersistentVolume", "", &unique("volume"));
    volume["spec"] = json!({
        "storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/none"}, "claimRef": {"namespace": namespace, "name": "data"},
    });
    f.a.create(&volume).await;
    let mut target = claim("data");
    let declared = deliver(&f, &recreating(&target)).await;
    let bound = f.a.wait_for(&target, |copy| copy["status"]["phase"] == "Bound").await;

    target["metadata"]["labels"] = json!({"team": "shop"});
    assert_eq!(foretell(&f, &recreating(&target)).await, ["Change a"]);
    // A label, and then a class of which the member would make the same.
    for change in
        [json!({"spec": {"template": label("team", Some("shop"))}}), set_spec(json!({"storageClassName": "fast"}))]
    {
        edit(&f, &declared, change).await;
    }
    f.a.delete(&hook).await;
    edit(&f, &declared, json!({"spec": {"template": label("team", Some("bank"))}})).await;
    let copy = f.a.get(&target).await.unwrap();
    assert_eq!(
        (uid(&copy), &copy["spec"], &copy["metadata"]["labels"]["team"]),
        (uid(&bound), &bound["spec"], &json!("bank"))
    );

    target["spec"]["accessModes"] = json!(["ReadWriteMany"]);
    assert_eq!(foretell(&f, &recreating(&target)).await, ["Held a"]);
    f.host.patch(&declared, set_spec(json!({"accessModes": ["ReadWriteMany"]}))).await;
    wait_for_volume_hold(&f, &declared, "data").await;
    assert_no_deletes(&f);
    approve(&f, "data").await;
    let pending = f.a.wait_for(&target, |copy| uid(copy) != uid(&bound)).await;

    // This one has no volume, and so nothing to lose.
    edit(&f, &declared, set_spec(json!({"accessModes": ["ReadOnlyMany"]}))).await;
    assert_ne!(uid_in(&f.a, &target).await, Some(uid(&pending)));
}

#[tokio::test]
async fn a_replacement_takes_no_claim_unasked() {
    let (f, namespace) = start().await;
    f.cli(["enable", "statefulsets"]).await.success();
    let templates = |size| json!([{"metadata": {"name": "data"}, "spec": claim_spec(size)}]);
    let database = |name: &str, when_deleted: &str| {
        let mut database = workload("StatefulSet", &namespace, name);
        database["spec"]["volumeClaimTemplates"] = templates("1Gi");
        database["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": when_deleted});
        database
    };
    let claim = |name: &str| object("v1", "PersistentVolumeClaim", &namespace, name);
    let bigger = set_spec(json!({"volumeClaimTemplates": templates("2Gi")}));

    let (collected, retained, mut report) =
        (database("db", "Delete"), database("kept", "Retain"), job(&namespace, "report"));
    report["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec("1Gi")}}}]);
    let declared = [&collected, &retained, &report].map(recreating);
    for declared in &declared {
        deliver(&f, declared).await;
    }
    f.a.wait_for(&claim("data-db-0"), |claim| claim["metadata"]["ownerReferences"][0].is_object()).await;
    f.a.wait_for(&claim("data-kept-0"), |_| true).await;
    // These control planes lack the controller that makes the claim of an ephemeral volume.
    let pods = async || f.a.list(&object("v1", "Pod", &namespace, "")).await;
    let is_reports = |pod: &Value| pod["metadata"]["labels"]["job-name"] == "report";
    let pods = eventually("the Job has a Pod", pods, |pods| pods.iter().any(is_reports)).await;
    let (pod, mut scratch) = (pods.into_iter().find(is_reports).unwrap(), claim("report-scratch"));
    scratch["spec"] = claim_spec("1Gi");
    scratch["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": uid(&pod)}]);
    f.a.create(&scratch).await;
    let claim_uids = async || [uid_in(&f.a, &claim("data-db-0")).await, uid_in(&f.a, &claim("data-kept-0")).await];
    let before = claim_uids().await;

    f.host.patch(&declared[0], bigger.clone()).await;
    f.host.patch(&declared[2], set_image("shop:2")).await;
    wait_for_volume_hold(&f, &declared[0], "data-db-0").await;
    wait_for_volume_hold(&f, &declared[2], "report-scratch").await;
    assert_no_deletes(&f);

    edit(&f, &declared[1], bigger).await;
    f.host.patch(&declared[0], annotate("kubefed.io/deleteoption", Some(r#"{"propagationPolicy": "Orphan"}"#))).await;
    f.host.wait_for(&declared[0], is_propagated).await;
    assert_eq!(claim_uids().await, before);
    approve_own(&f, &declared[2]).await;
    f.a.wait_for(&report, |copy| image(copy) == "shop:2").await;
}

#[tokio::test]
async fn neither_drift_nor_a_policys_words_delete_a_copy() {
    let (f, namespace) = start().await;
    let mut queued = job(&namespace, "queued");
    (queued["spec"]["suspend"], queued["spec"]["template"]["spec"]["nodeSelector"]) =
        (true.into(), json!({"disk": "ssd"}));
    let declared = deliver(&f, &recreating(&queued)).await;
    let admitted = json!({"spec": {"suspend": false, "template": {"spec": {"nodeSelector": {"pool": "spot"}}}}});
    let running = f.a.as_manager("queue").patch(&queued, admitted).await;
    for change in [json!({}), set_spec(json!({"backoffLimit": 2}))] {
        f.host.patch(&declared, change).await;
        assert_mentions(
            wait_for_reason(&f, &declared, "a", "UpdateFailed").await,
            "spec.template was changed in the member",
        );
    }
    assert_eq!(f.a.get(&queued).await.unwrap()["spec"], running["spec"]);

    let (web, flags) = (workload("Deployment", &namespace, "web"), settings(&namespace, "flags"));
    let frozen = [deliver(&f, &recreating(&web)).await, deliver(&f, &recreating(&flags)).await];
    let name = unique("freeze");
    let mut policy = object(ADMISSION, "ValidatingAdmissionPolicy", "", &name);
    policy["spec"] = json!({
        "matchConstraints": {"resourceRules": [rule("UPDATE", "deployments")]},
        "validations": [{"expression": "false", "message": "updates to this are frozen: it is immutable"}],
    });
    let mut binding = object(ADMISSION, "ValidatingAdmissionPolicyBinding", "", &name);
    let here = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}});
    binding["spec"] = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": here});
    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|request| {
        let causes = json!([{"reason": "FieldValueForbidden", "field": "data", "message": "Forbidden: immutable"}]);
        let status =
            json!({"code": 422, "reason": "Invalid", "message": "frozen and immutable", "details": {"causes": causes}});
        review(json!({"uid": request.json()["request"]["uid"], "allowed": false, "status": status}))
    });
    f.a.create(&policy).await;
    f.a.create(&binding).await;
    let hook = register(&f, "ValidatingWebhookConfiguration", &webhook, &namespace, rule("UPDATE", "configmaps")).await;
    for (target, declared, change) in
        [(&web, &frozen[0], set_image("shop:2")), (&flags, &frozen[1], set_mode("second"))]
    {
        let probe = async || f.a.try_patch(target, annotate("probe", Some(&unique("try")))).await.code;
        eventually("the freeze is in force", probe, |code| *code == 422).await;
        f.host.patch(declared, change).await;
        assert_mentions(wait_for_reason(&f, declared, "a", "UpdateFailed").await, "frozen");
    }
    assert_no_deletes(&f);
    for admission in [&binding, &policy, &hook] {
        f.a.delete(admission).await;
    }

    f.host.patch(&declared, set_image("shop:2")).await;
    let second = f.a.wait_for(&queued, |copy| image(copy) == "shop:2").await;

    // The first Job comes back from a backup. The second has run, so nothing could take its place.
    let digest = &second["metadata"]["annotations"]["kubefed.io/digest"];
    f.host.wait_for(&declared, |declared| member_status(declared, "a")["createdDigest"] == *digest).await;
    f.a.delete(&queued).await;
    f.host.wait_for(&declared, |declared| member_status(declared, "a")["health"] == "Failed").await;
    for marks in ["labels", "annotations"] {
        queued["metadata"][marks] = running["metadata"][marks].clone();
    }
    let restored = f.a.create(&queued).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, "has already run");
    assert_eq!(uid_in(&f.a, &queued).await, Some(uid(&restored)));
    // The next manager has only this to tell it so.
    assert_eq!(member_status(&f.host.get(&declared).await.unwrap(), "a")["createdDigest"], *digest);
}

#[tokio::test]
async fn a_new_copy_may_take_the_old_ones_port_and_share_of_a_quota() {
    let (f, namespace) = start().await;
    let (mut migrate, mut web) = (job(&namespace, "migrate"), object("v1", "Service", &namespace, "web"));
    migrate["spec"]["template"]["spec"]["schedulerName"] = "standard".into();
    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|request| {
        let patch = json!([{"op": "add", "path": "/spec/template/spec/schedulerName", "value": "local"}]);
        let (uid, patch) = (&request.json()["request"]["uid"], BASE64_STANDARD.encode(patch.to_string()));
        review(json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch}))
    });
    let hook = register(&f, "MutatingWebhookConfiguration", &webhook, &namespace, rule("CREATE", "jobs")).await;
    let try_create = async |target: &Value| {
        let path = f.a.collection_path(target).await + "?dryRun=All";
        f.a.request(http::Method::POST, &path, "application/json", target).await.body.to_string()
    };
    eventually("the webhook is in force", async || try_create(&migrate).await, |job| job.contains("\"local\"")).await;
    // A server allocates the lowest ports last, so no other Service has this one.
    let ports = json!([{"name": "http", "port": 80, "nodePort": 30_017}]);
    web["spec"] = json!({"type": "LoadBalancer", "loadBalancerClass": "example.com/old", "ports": ports});
    let declared_job = deliver(&f, &federated(&migrate, &["a"])).await;
    let declared_service = deliver(&f, &recreating(&web)).await;
    let before = [uid_in(&f.a, &migrate).await, uid_in(&f.a, &web).await];
    // The limit on node ports is not the first to refuse, so no refusal names it.
    let limit = async |name: &str, hard: Value| {
        let mut quota = object("v1", "ResourceQuota", &namespace, name);
        quota["spec"] = json!({"hard": hard});
        f.a.apply(&quota).await;
        f.a.wait_for(&quota, |quota| quota["status"]["hard"] == hard && quota["status"]["used"] == hard).await;
    };
    limit("counts", json!({"count/jobs.batch": "1", "services": "1"})).await;
    limit("ports", json!({"services.nodeports": "1"})).await;
    for target in [&migrate, &web] {
        let mut second = target.clone();
        second["metadata"]["name"] = "second".into();
        second["spec"].as_object_mut().unwrap().entry("ports").and_modify(|ports| *ports = json!([{"port": 80}]));
        let probe = async || try_create(&second).await;
        eventually("the quota is in force", probe, |answer| answer.contains("exceeded quota")).await;
    }

    // No dry run can now show that the webhook, and not an edit, has made the scheduler differ.
    edit(&f, &declared_job, set_spec(json!({"backoffLimit": 2}))).await;
    f.host.patch(&declared_job, set_image("shop:2")).await;
    let message = wait_for_reason(&f, &declared_job, "a", "UpdateFailed").await;
    assert!(message.ends_with("=Recreate: spec.template: field is immutable"), "{message}");
    let more_ports = json!([ports[0], {"name": "https", "port": 443}]);
    f.host
        .patch(&declared_service, set_spec(json!({"loadBalancerClass": "example.com/new", "ports": more_ports})))
        .await;
    assert_mentions(wait_for_reason(&f, &declared_service, "a", "UpdateFailed").await, "exceeded quota");
    assert_no_deletes(&f);

    f.host.patch(&declared_job, annotate("kubefed.io/on-immutable", Some("Recreate"))).await;
    f.host.patch(&declared_service, set_spec(json!({"ports": ports}))).await;
    let new_job = f.a.wait_for(&migrate, |copy| image(copy) == "shop:2").await;
    let new_service = f.a.wait_for(&web, |copy| copy["spec"]["loadBalancerClass"] == "example.com/new").await;
    assert!(!before.contains(&Some(uid(&new_job))) && !before.contains(&Some(uid(&new_service))));
    assert_eq!(new_service["spec"]["ports"][0]["nodePort"], 30_017);
    f.a.delete(&hook).await;
}
