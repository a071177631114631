//! Kinds that run once, allocate, bind, aggregate or refuse to change.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Relay, eventually, federated, is_ready, member_status, object, unique};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixtures::*;

const ON_IMMUTABLE: &str = "kubefed.io/on-immutable";

fn job(namespace: &str) -> Value {
    let mut job = object("batch/v1", "Job", namespace, "report");
    job["spec"] =
        json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "main", "image": "shop:1"}]}}});
    job
}

async fn let_the_pod_succeed(f: &Federation, namespace: &str) {
    let pods = object("v1", "Pod", namespace, "");
    let pods = eventually("the Job has a Pod", async || f.a.list(&pods).await, |pods| pods.len() == 1).await;
    let pod = object("v1", "Pod", namespace, pods[0]["metadata"]["name"].as_str().unwrap());
    f.a.patch_subresource(&pod, "status", json!({"status": {"phase": "Succeeded"}})).await;
}

#[tokio::test]
async fn a_job_that_was_cleaned_up_runs_again_only_when_its_manifest_changes() {
    let (f, namespace) = start().await;
    let mut target = job(&namespace);
    target["spec"]["ttlSecondsAfterFinished"] = 0.into();
    let declared = place(&f, &target, &["a"]).await;
    let_the_pod_succeed(&f, &namespace).await;
    f.a.wait_until_gone(&target).await;
    let spent =
        |object: &Value| is_ready(object) && member_status(object, "a")["message"] == "it ran and has been cleaned up";
    f.host.wait_for(&declared, spent).await;

    f.forget_requests();
    cut_off(&f, "a").await;
    f.host.patch(&declared, place_on(&["a", "b"])).await;
    wait_for_reason(&f, &declared, "a", "ClusterNotReady").await;
    f.manager.restart().await;
    f.a.relay.resume();
    f.host
        .wait_for(&declared, |object| is_propagated(object) && member_status(object, "a")["health"] == "Healthy")
        .await;
    f.restart().await;
    edit(&f, &declared, place_on(&["a"])).await;
    assert_eq!((f.a.relay.writes().len(), f.a.get(&target).await), (0, None));

    f.host.patch(&declared, set_image("shop:2")).await;
    f.a.wait_for(&target, |again| image(again) == "shop:2").await;
}

#[tokio::test]
async fn an_immutable_change_is_reported_and_recreates_only_on_request() {
    let (f, namespace) = start().await;
    let stateful_sets = ExtraType::enable(&f, "apps", "StatefulSet").await;
    let mut database = workload("StatefulSet", &namespace, "db");
    let claim = |size| json!([{"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}}]);
    database["spec"]["volumeClaimTemplates"] = claim("1Gi");
    let bigger = json!({"spec": {"template": {"spec": {"volumeClaimTemplates": claim("2Gi")}}}});
    let report = job(&namespace);

    for (target, declared, change, refusal) in [
        (&report, federated(&report, &["a"]), set_image("shop:2"), "spec.template: field is immutable"),
        (&database, stateful_sets.federated(&database, &["a"]), bigger, "updates to statefulset spec"),
    ] {
        deliver(&f, &declared).await;
        let created = f.a.get(target).await.unwrap();
        edit(&f, &declared, json!({"spec": {"template": label("team", Some("shop"))}})).await;
        assert_eq!(f.a.get(target).await.unwrap()["spec"]["selector"], created["spec"]["selector"]);

        f.forget_requests();
        f.host.patch(&declared, change).await;
        let message = wait_for_reason(&f, &declared, "a", "UpdateFailed").await;
        assert!(message.contains(ON_IMMUTABLE) && message.contains(refusal), "{message}");
        // Only tries that are seconds apart leave a pause that counts as settled.
        f.settle().await;

        // A manifest that could not be created either must not cost the copy that there is.
        let mut invalid = annotate(ON_IMMUTABLE, Some("Recreate"));
        invalid["spec"] = json!({"template": label("team", Some("not valid"))});
        f.host.patch(&declared, invalid).await;
        assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, "not valid");
        assert_no_deletes(&f);

        edit(&f, &declared, json!({"spec": {"template": label("team", Some("shop"))}})).await;
        assert_ne!(uid_in(&f.a, target).await.unwrap(), uid(&created));
    }
}

#[tokio::test]
async fn every_wording_of_an_immutable_field_is_understood() {
    let (f, namespace) = start().await;
    f.cli(["enable", "priorityclasses", "storageclasses", "rolebindings"]).await.success();
    let bound_to = |role| json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": role}});
    let cases = [
        ("v1", "ConfigMap", json!({"immutable": true, "data": {"mode": "first"}}), json!({"data": {"mode": "second"}})),
        ("v1", "Secret", json!({"type": "Opaque"}), json!({"type": "example.com/other"})),
        ("rbac.authorization.k8s.io/v1", "RoleBinding", bound_to("reader"), bound_to("writer")),
        ("scheduling.k8s.io/v1", "PriorityClass", json!({"value": 1}), json!({"value": 2})),
        ("storage.k8s.io/v1", "StorageClass", json!({"provisioner": "one"}), json!({"provisioner": "other"})),
    ];
    join_all(cases.map(async |(api_version, kind, template, change)| {
        let target = object(api_version, kind, &namespace, &unique("fixed"));
        let mut declared = federated(&target, &["a"]);
        declared["spec"]["template"] = template;
        deliver(&f, &declared).await;
        let first = uid_in(&f.a, &target).await;
        f.host.patch(&declared, json!({"spec": {"template": change}})).await;
        assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, ON_IMMUTABLE);
        edit(&f, &declared, annotate(ON_IMMUTABLE, Some("Recreate"))).await;
        f.a.wait_for(&target, |copy| Some(uid(copy)) != first).await;
    }))
    .await;
}

#[tokio::test]
async fn each_member_issues_its_own_token_whichever_comes_first() {
    let (f, namespace) = start().await;
    let mut secret = object("v1", "Secret", &namespace, "robot-token");
    secret["type"] = "kubernetes.io/service-account-token".into();
    secret["metadata"]["annotations"] =
        json!({"kubernetes.io/service-account.name": "robot", "kubernetes.io/service-account.uid": "the-hosts"});
    secret["data"] = json!({"token": BASE64_STANDARD.encode("the host's")});
    let declared = f.host.create(&federated(&secret, &["*"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "CreationFailed").await, "ServiceAccount \"robot\"");
    place(&f, &object("v1", "ServiceAccount", &namespace, "robot"), &["*"]).await;

    let token_in = async |member: &federation_testkit::Site| {
        let issued = member.wait_for(&secret, |copy| copy["data"]["token"].is_string()).await;
        String::from_utf8(BASE64_STANDARD.decode(issued["data"]["token"].as_str().unwrap()).unwrap()).unwrap()
    };
    let tokens = [token_in(&f.a).await, token_in(&f.b).await];
    edit(&f, &declared, json!({"spec": {"template": label("team", Some("shop"))}})).await;
    for (member, token) in [&f.a, &f.b].into_iter().zip(tokens) {
        assert_eq!(token_in(member).await, token);
        assert!(member.with_token(&token).get("/apis").await.is_some(), "discovery needs a valid token");
    }
    f.settle().await;
}

#[tokio::test]
async fn a_bound_claim_and_an_aggregated_role_keep_what_the_member_gave_them() {
    let (f, namespace) = start().await;
    let claims = ExtraType::enable(&f, "", "PersistentVolumeClaim").await;
    let class = unique("class");
    let mut volume = object("v1", "PersistentVolume", "", &unique("volume"));
    volume["spec"] = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/none"}});
    f.a.create(&volume).await;
    let mut claim = object("v1", "PersistentVolumeClaim", &namespace, "data");
    claim["spec"] = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let declared_claim = f.host.wait_for(&f.host.create(&claims.federated(&claim, &["a"])).await, is_ready).await;

    let mut role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "", &unique("viewer"));
    let viewers = json!({"matchLabels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}});
    (role["aggregationRule"], role["rules"]) = (json!({"clusterRoleSelectors": [viewers]}), json!([]));
    let declared_role = place(&f, &role, &["a"]).await;
    let rules = f.a.wait_for(&role, |copy| copy["rules"][0].is_object()).await["rules"].take();

    f.settle().await;
    f.forget_requests();
    for declared in [&declared_claim, &declared_role] {
        edit(&f, declared, json!({"spec": {"template": label("team", Some("shop"))}})).await;
    }
    f.settle().await;
    assert_eq!(f.a.get(&claim).await.unwrap()["spec"]["volumeName"], volume["metadata"]["name"]);
    assert_eq!((&f.a.get(&role).await.unwrap()["rules"], f.a.relay.writes().len()), (&rules, 2));
}

#[tokio::test]
async fn what_a_webhook_rewrites_is_no_drift_and_the_loss_of_our_marks_is_reported() {
    let (f, namespace) = start().await;
    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|review| {
        let patch = match review.json()["request"]["name"].as_str() {
            Some("stripped") => json!([{"op": "add", "path": "/metadata/annotations", "value": {}}]),
            _ => json!([{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "mirror/shop:1"}]),
        };
        let response = json!({
            "uid": review.json()["request"]["uid"], "allowed": true,
            "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string()),
        });
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    });
    let mut configuration = object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "", "mirror");
    configuration["webhooks"] = json!([{
        "name": "mirror.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": webhook.access().url, "caBundle": BASE64_STANDARD.encode(&webhook.access().ca_pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE", "UPDATE"]}],
    }]);
    f.a.create(&configuration).await;
    let trial = workload("Deployment", &namespace, "trial");
    eventually(
        "the webhook is in force",
        async || f.a.apply(&trial).await,
        |applied| image(applied) == "mirror/shop:1",
    )
    .await;

    let target = workload("Deployment", &namespace, "web");
    place(&f, &target, &["a"]).await;
    f.a.as_manager("tuner").patch(&target, json!({"spec": {"minReadySeconds": 9}})).await;
    f.settle().await;
    f.forget_requests();
    f.restart().await;
    f.a.relay.wait_for_request(|request| request.is_watch() && request.resource == "deployments").await;
    f.stays_quiet().await;
    assert_eq!(f.a.relay.writes().len(), 0);

    f.a.patch(&target, json!({"spec": {"replicas": 5}})).await;
    let repaired = f.a.wait_for(&target, |copy| copy["spec"]["replicas"] == 2).await;
    assert_eq!((image(&repaired), &repaired["spec"]["minReadySeconds"]), (&json!("mirror/shop:1"), &json!(9)));

    let stripped = f.host.create(&federated(&workload("Deployment", &namespace, "stripped"), &["a"])).await;
    assert_mentions(wait_for_reason(&f, &stripped, "a", "UpdateFailed").await, "mutating webhooks");
    f.settle().await;
    f.a.delete(&configuration).await;
    f.host.wait_for(&stripped, is_propagated).await;
}
