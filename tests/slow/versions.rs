//! Each supported version of Kubernetes after the oldest, which `cargo test` covers, and mixed fleets.

#[path = "../integration/versions/main_job.rs"]
mod main_job;

use federation_testkit::{Federation, federated, member_status, object};
use serde_json::json;

use crate::fixtures::{is_propagated, setup};

#[tokio::test]
async fn on_1_31() {
    main_job::run(setup(), ["1.31"; 4]).await;
}

#[tokio::test]
async fn on_1_32() {
    main_job::run(setup(), ["1.32"; 4]).await;
}

#[tokio::test]
async fn on_1_33() {
    main_job::run(setup(), ["1.33"; 4]).await;
}

#[tokio::test]
async fn on_1_34() {
    main_job::run(setup(), ["1.34"; 4]).await;
}

#[tokio::test]
async fn the_oldest_host_with_the_newest_push_member_and_the_oldest_pull_member() {
    let (f, namespace) = main_job::run(setup(), ["1.30", "1.34", "1.30", "1.32"]).await;
    deliver_newer_fields(&f, &namespace, "a", "b").await;
}

#[tokio::test]
async fn the_newest_host_with_the_oldest_push_member_and_the_newest_pull_member() {
    let (f, namespace) = main_job::run(setup(), ["1.34", "1.30", "1.34", "1.31"]).await;
    deliver_newer_fields(&f, &namespace, "b", "a").await;
}

/// Delivers a field that 1.30 does not know, and one whose feature gate is off there. Neither costs a write at rest.
async fn deliver_newer_fields(f: &Federation, namespace: &str, newest: &str, oldest: &str) {
    let mut web = main_job::web(namespace);
    (web["spec"]["replicas"], web["spec"]["template"]["spec"]["resources"]) =
        (json!(0), json!({"limits": {"cpu": "1"}}));
    let declared = f.host.create(&federated(&web, &["*"])).await;
    f.host.wait_for(&declared, |stored| member_status(stored, oldest)["status"] == "CreationFailed").await;
    f.host.patch(&declared, json!({"metadata": {"annotations": {"kubefed.io/unknown-fields": "Ignore"}}})).await;
    f.host.wait_for(&declared, is_propagated).await;
    f.host.patch(&declared, json!({"spec": {"template": {"spec": {"minReadySeconds": 5}}}})).await;
    f.host.wait_for(&declared, is_propagated).await;

    let mut service = object("v1", "Service", namespace, "web");
    service["spec"] = json!({"ports": [{"port": 80}], "trafficDistribution": "PreferClose"});
    main_job::deliver(f, &federated(&service, &["*"])).await;

    for (member, has_them) in [(f.site(newest), true), (f.site(oldest), false)] {
        let (web, service) = (member.get(&web).await.unwrap(), member.get(&service).await.unwrap());
        assert_eq!(web["spec"]["minReadySeconds"], 5);
        let fields = [&web["spec"]["template"]["spec"]["resources"], &service["spec"]["trafficDistribution"]];
        assert_eq!(fields.map(|field| !field.is_null()), [has_them; 2], "in {}", member.name());
    }
    f.settle().await;
    f.forget_requests();
    f.restart().await;
    f.site(oldest).relay.wait_for_request(|it| it.resource == "deployments" && it.parameter("dryRun").is_some()).await;
    f.members_stay_quiet().await;
    assert_eq!(format!("{:?}", f.site(oldest).relay.writes()), "[]");
}

#[tokio::test]
async fn an_older_version_is_refused_as_host_as_member_and_by_the_chart_with_nothing_written() {
    let f = setup().versions(&["1.30", "1.29"]).without_install().start().await;
    f.cli(["install", "--no-workload"]).await.success();
    f.forget_requests();

    f.cli(["install", "--host-cluster-context=a"]).await.failure("a host needs 1.30 or later");
    f.cli(["join", "a"]).await.failure("a member needs 1.30 or later");
    assert!(f.writes().is_empty(), "{:?}", f.writes());
    main_job::helm_install(&f, &f.a).await.failure("needs-kubernetes-1.30-or-later");
    assert_eq!(f.a.list(&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "")).await.len(), 0);
    assert_eq!(f.a.get(&object("v1", "Namespace", "", "charted")).await, None);
}
