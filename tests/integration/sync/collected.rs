//! Health, raw status and status objects.

use federation_testkit::{Federation, Site, condition, eventually, federated, is_ready, member_status, object, unique};
use futures::future::join_all;
use serde_json::{Value, json};

use super::fixtures::*;

async fn with_raw_status() -> (Federation, String) {
    let gate = json!({"featureGates": [{"name": "RawResourceStatusCollection", "configuration": "Enabled"}]});
    let f = two_members().config(gate).start().await;
    let namespace = f.federated_namespace(&["*"]).await;
    (f, namespace)
}

async fn collect_status(f: &Federation, name: &str, status_type: Value) -> Value {
    let config = f.system_object("FederatedTypeConfig", name);
    f.host.patch(&config, json!({"spec": {"statusCollection": "Enabled", "statusType": status_type}})).await;
    f.host.wait_for(&config, is_ready).await
}

/// Stands in for a kubelet, until the member's Deployment has rolled out this image.
async fn run_pods(member: &Site, deployment: &Value, namespace: &str) {
    let ready = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
    let step = async || {
        for pod in member.list(&object("v1", "Pod", namespace, "")).await {
            let path = member.path(&object("v1", "Pod", namespace, pod["metadata"]["name"].as_str().unwrap())).await;
            member.try_patch(&format!("{path}/status"), ready.clone()).await;
        }
        member.get(deployment).await.unwrap()
    };
    let rolled_out = |copy: &Value| {
        let status = &copy["status"];
        status["observedGeneration"] == copy["metadata"]["generation"]
            && ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|count| status[count] == 2)
    };
    eventually("the Deployment has rolled out", step, rolled_out).await;
}

#[tokio::test]
async fn ready_means_healthy_in_every_member_at_this_generation() {
    let (f, namespace) = start().await;
    let target = workload("Deployment", &namespace, "web");
    let declared = place(&f, &target, &["*"]).await;
    run_pods(&f.a, &target, &namespace).await;
    let only_b_lags = |object: &Value| condition(object, "Ready")["message"] == "b: 0 of 2 replicas are available";
    let half = f.host.wait_for(&declared, only_b_lags).await;
    assert_eq!(*member_status(&half, "a"), json!({"name": "a", "health": "Healthy"}));
    run_pods(&f.b, &target, &namespace).await;
    f.host.wait_for(&declared, is_ready).await;

    // Old pods are still healthy, which must not count for the new generation at any moment.
    let mut changes = f.host.watch(&declared).await;
    f.host.patch(&declared, json!({"spec": {"template": {"spec": {"progressDeadlineSeconds": 1, "template": {"metadata": {"labels": {"release": "2"}}}}}}})).await;
    loop {
        let object = changes.next().await.unwrap()["object"].take();
        assert!(!is_ready(&object));
        if condition(&object, "Stalled")["status"] == "True" {
            assert_eq!(condition(&object, "Ready")["reason"], "Failed");
            assert!(is_propagated(&object));
            break;
        }
    }
}

#[tokio::test]
async fn collecting_from_a_kind_without_status_succeeds_and_goes_quiet() {
    let (f, namespace) = with_raw_status().await;
    collect_status(&f, "configmaps", Value::Null).await;
    let targets: Vec<Value> = (0..100).map(|number| settings(&namespace, &format!("flags-{number}"))).collect();
    join_all(targets.iter().map(|target| place(&f, target, &["*"]))).await;
    f.settle().await;
    assert!(is_ready(&place(&f, &settings(&namespace, "one-more"), &["*"]).await));
}

#[tokio::test]
async fn a_custom_kind_gets_health_and_its_status_cut_to_size() {
    let (f, namespace) = with_raw_status().await;
    let group = format!("{}.example.com", unique("parts"));
    let status_definition = definition(&group, "v1", "WidgetReport");
    for (site, definition) in [
        (&f.a, definition(&group, "v1", "Widget")),
        (&f.b, definition(&group, "v1", "Widget")),
        (&f.host, status_definition),
    ] {
        install(site, &definition).await;
    }
    let widgets = ExtraType::enable(&f, &group, "Widget").await;
    let status_type = json!({"group": group, "version": "v1", "kind": "WidgetReport", "pluralName": "widgetreports", "scope": "Namespaced"});
    collect_status(&f, &format!("widgets.{group}"), status_type).await;
    let target = object(&format!("{group}/v1"), "Widget", &namespace, "gear");
    let declared = deliver(&f, &widgets.federated(&target, &["*"])).await;

    for (member, ready) in [(&f.a, "True"), (&f.b, "False")] {
        let conditions = json!([{"type": "Ready", "status": ready, "message": "warming up"}]);
        member
            .patch_subresource(
                &target,
                "status",
                json!({"status": {"conditions": conditions, "log": "x".repeat(800 << 10)}}),
            )
            .await;
    }
    let has_both =
        |object: &Value| ["a", "b"].iter().all(|name| member_status(object, name)["remoteStatus"].is_object());
    let reported = f.host.wait_for(&declared, has_both).await;
    assert!(is_propagated(&reported));
    assert_eq!(condition(&reported, "Ready")["message"], "b: warming up");
    let in_a = member_status(&reported, "a");
    assert_eq!((&in_a["health"], &in_a["remoteStatus"]["kubefed.io/truncated"]), (&json!("Healthy"), &json!(true)));
    assert_mentions(&in_a["message"], "is cut");
    let report = object(&format!("{group}/v1"), "WidgetReport", &namespace, "gear");
    f.host.wait_for(&report, |report| report["clusterStatus"][0]["status"] == in_a["remoteStatus"]).await;
}

#[tokio::test]
async fn a_status_object_lists_every_ready_member_and_rests() {
    let (f, namespace) = start().await;
    let status_type = json!({
        "group": "core.kubefed.io", "version": "v1alpha1", "scope": "Namespaced",
        "kind": "FederatedServiceStatus", "pluralName": "federatedservicestatuses",
    });
    let config = collect_status(&f, "services", status_type).await;
    assert_eq!(config["status"]["statusController"], "Running");
    let mut target = object("v1", "Service", &namespace, "web");
    target["spec"] = json!({"type": "LoadBalancer", "ports": [{"port": 80}]});
    let declared = deliver(&f, &federated(&target, &["a"])).await;
    assert_eq!(member_status(&declared, "a")["health"], "Progressing");

    f.a.patch_subresource(&target, "status", json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}))
        .await;
    let collected = object("core.kubefed.io/v1alpha1", "FederatedServiceStatus", &namespace, "web");
    let has_address =
        |object: &Value| object["clusterStatus"][0]["status"]["loadBalancer"]["ingress"][0]["ip"] == "192.0.2.7";
    let stored = f.host.wait_for(&collected, has_address).await;
    assert_eq!(stored["clusterStatus"][1], json!({"clusterName": "b", "status": {}}));
    assert_eq!(stored["metadata"]["ownerReferences"][0]["uid"], declared["metadata"]["uid"]);
    assert!(member_status(&f.host.wait_for(&declared, is_ready).await, "a")["remoteStatus"].is_null());

    f.settle().await;
    f.forget_requests();
    f.manager.restart().await;
    f.a.relay.wait_for_request(|request| request.is_watch() && request.resource == "services").await;
    f.settle().await;
    assert!(f.writes().is_empty(), "{:#?}", f.writes());

    cut_off(&f, "b").await;
    f.host.wait_for(&collected, |object| object["clusterStatus"][1].is_null()).await;
    f.host.patch(&config, json!({"spec": {"statusCollection": "Disabled"}})).await;
    f.host.wait_for(&config, |config| config["status"]["statusController"] == "NotRunning").await;
}
