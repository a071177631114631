//! The CRDs, as a real API server enforces and shows them.

use federation_crds::core::{KubeFedConfig, KubeFedConfigSpec, Scope};
use federation_crds::scheduling::ReplicaSchedulingPreference;
use federation_testkit::{Federation, object, unique};
use serde_json::{Value, json};

use crate::membership::bare_host;

fn with_spec(federation: &Federation, api: &str, kind: &str, spec: Value) -> Value {
    let mut object = object(api, kind, &federation.system_namespace, &unique("case"));
    object["spec"] = spec;
    object
}

/// Sends each patch to the target's spec. An empty cause means that the patch is valid.
async fn assert_verdicts(federation: &Federation, target: &Value, cases: &[(Value, &str)]) {
    let path = format!("{}?dryRun=All", federation.host.path(target).await);
    for (patch, cause) in cases {
        let reply = federation.host.try_patch(&path, json!({"spec": patch})).await;
        let message = reply.body["message"].as_str().unwrap_or_default();
        let expected = if cause.is_empty() { 200 } else { 422 };
        assert!(reply.code == expected && message.contains(cause), "{patch} gave {} {message}", reply.code);
    }
}

#[tokio::test]
async fn a_config_is_defaulted_to_what_the_accessors_give_and_checked() {
    let federation = bare_host().await;
    let bare = with_spec(&federation, "core.kubefed.io/v1beta1", "KubeFedConfig", json!({"scope": "Cluster"}));
    let stored = federation.host.create(&bare).await;

    let served = serde_json::from_value::<KubeFedConfig>(stored.clone()).unwrap().spec;
    let unset = KubeFedConfigSpec::new(Scope::Cluster);
    assert_eq!(served.cluster_health_check.period, Some(unset.cluster_health_check.period().into()));
    assert_eq!(served.leader_elect.lease_duration, Some(unset.leader_elect.lease_duration().into()));
    assert_eq!(stored["spec"]["syncController"], json!({"adoptResources": "Enabled", "maxConcurrentReconciles": 1}));
    assert_eq!(served.feature_gates.len(), 3);

    let gate = |name| json!({"name": name, "configuration": "Enabled"});
    let cases = [
        (json!({"controllerDuration": {"availableDelay": "1h30m0s"}, "leaderElect": null}), ""),
        (json!({"leaderElect": {"renewDeadline": "6001ms"}, "federationID": "0b5c-fleet"}), ""),
        (json!({"scope": "Namespaced"}), "immutable"),
        (json!({"clusterHealthCheck": {"period": "0s"}}), "above zero"),
        (json!({"clusterHealthCheck": {"period": "soon"}}), "such as 20s"),
        (json!({"clusterHealthCheck": {"failureThreshold": 0}}), "failureThreshold"),
        (json!({"leaderElect": {"leaseDuration": "10s"}}), "greater than renewDeadline"),
        (json!({"leaderElect": {"renewDeadline": "6s"}}), "1.2 times retryPeriod"),
        (json!({"leaderElect": {"resourceLock": "pods"}}), "resourceLock"),
        (json!({"featureGates": [gate("Warp")]}), "Warp"),
        (json!({"featureGates": [gate("PushReconciler"), gate("PushReconciler")]}), "only once"),
        (json!({"federationID": "a/b"}), "federationID"),
        (json!({"resourceSync": [{"kind": "Secret", "name": "pull", "memberNamespaces": ["1-shop"]}]}), ""),
        (json!({"resourceSync": [{"kind": "Secret", "name": "pull"}]}), "name the destinations"),
        (json!({"resourceSync": [{"kind": "Secret", "name": "pull", "hostNamespaces": ["*"]}]}), "hostNamespaces[0]"),
        (json!({"resourceSync": [{"kind": "Pod", "name": "pull", "hostNamespaces": ["shop"]}]}), "Pod"),
    ];
    assert_verdicts(&federation, &stored, &cases).await;
}

#[tokio::test]
async fn a_cluster_needs_a_usable_endpoint_proxy_and_tls_setting() {
    let federation = bare_host().await;
    let spec = json!({"apiEndpoint": "https://127.0.0.1", "secretRef": {"name": "token"}, "proxyURL": ""});
    let stored =
        federation.host.create(&with_spec(&federation, "core.kubefed.io/v1beta1", "KubeFedCluster", spec)).await;

    let table = federation.kubectl(["get", "kubefedclusters", "-n", &federation.system_namespace]).await.success();
    assert!(table.contains("MODE") && table.contains(" Push"), "{table}");

    let valid = ["localhost", "localhost:65535", "127.0.0.1:1", "::1", "[::1]:6443", "http://localhost/k8s/c-1"];
    let invalid = ["", "ftp://localhost", "localhost:0", "localhost:65536", "https://", "two words"];
    let mut cases: Vec<_> = valid.map(|endpoint| (json!({"apiEndpoint": endpoint}), "")).into();
    cases.extend(invalid.map(|endpoint| (json!({"apiEndpoint": endpoint}), "optional port")));
    let addresses = ["::", "fd00::", "1:2:3:4:5:6:7:8", "1:2:3::5:6:7:8", "1:2:3:4:5:6:7::", "::2:3:4:5:6:7:8"];
    let malformed =
        [":::", "1::2::3", "1:2:3", "1:2:3:4::5:6:7:8", "1:2:3:4:5:6:7:8:9", "::12345", "::g", "fe80::1%eth0"];
    for address in addresses.into_iter().chain(malformed) {
        let cause = if address.parse::<std::net::Ipv6Addr>().is_ok() { "" } else { "optional port" };
        cases.push((json!({"apiEndpoint": address}), cause));
    }
    cases.extend([
        (json!({"apiEndpoint": null}), "set spec.mode to Pull"),
        (json!({"secretRef": null, "mode": "Push"}), "set spec.mode to Pull"),
        (json!({"apiEndpoint": null, "secretRef": null, "mode": "Pull"}), ""),
        (json!({"proxyURL": "socks5://me:pw@localhost:1080"}), ""),
        (json!({"proxyURL": "localhost:3128"}), "scheme"),
        (json!({"proxyURL": "http://local host"}), "scheme"),
        (json!({"disabledTLSValidations": ["SubjectName", "ValidityPeriod"]}), ""),
        (json!({"disabledTLSValidations": ["*", "SubjectName"]}), "stand alone"),
        (json!({"disabledTLSValidations": ["Chain"]}), "Chain"),
        (json!({"secretRef": {"name": "Not_Valid"}}), "secretRef.name"),
        (json!({"secretRef": null}), "secretRef: Required"),
    ]);
    assert_verdicts(&federation, &stored, &cases).await;

    let profile = |name: Option<&str>| json!({"latencyProfile": name});
    let names = [None, Some("Default"), Some("Medium"), Some("Slow")];
    for (step, from) in names.into_iter().enumerate() {
        federation.host.patch(&stored, json!({"spec": profile(from)})).await;
        let refused: &[_] = [&names[3..], &names[3..], &[], &names[..2]][step];
        let cases = names.map(|to| (profile(to), if refused.contains(&to) { "set it to Medium first" } else { "" }));
        assert_verdicts(&federation, &stored, &cases).await;
    }
}

#[tokio::test]
async fn a_type_config_is_named_for_its_target() {
    let federation = bare_host().await;
    let stored = federation.host.get(&federation.system_object("FederatedTypeConfig", "jobs.batch")).await.unwrap();
    let misnamed = with_spec(&federation, "core.kubefed.io/v1beta1", "FederatedTypeConfig", stored["spec"].clone());
    assert!(federation.host.try_create(&misnamed).await.body["message"].as_str().unwrap().contains("metadata.name"));

    let status_type = json!({"kind": "S", "pluralName": "s", "version": "v1", "scope": "Namespaced"});
    let cases = [
        (json!({"targetType": {"version": "v2"}, "statusCollection": "Enabled"}), ""),
        (json!({"targetType": {"group": "apps"}}), "metadata.name"),
        (json!({"targetType": {"group": null}}), "metadata.name"),
        (json!({"targetType": {"version": "V1"}}), "targetType.version"),
        (json!({"targetType": {"pluralName": null}}), "pluralName: Required"),
        (json!({"targetType": {"scope": "Global"}}), "targetType.scope"),
        (json!({"federatedType": {"group": "nodot"}}), "contain a dot"),
        (json!({"statusType": status_type}), "contain a dot"),
        (json!({"propagation": "Yes"}), "propagation"),
    ];
    assert_verdicts(&federation, &stored, &cases).await;
}

#[tokio::test]
async fn a_federated_object_takes_all_that_kubefed_took_and_starts_unobserved() {
    let federation = bare_host().await;
    let overrides = json!({"clusterName": "a", "clusterOverrides": [
        {"path": "/kind", "op": "", "value": {"any": [1, "thing"]}},
        {"path": "no pointer", "value": 2},
    ]});
    let spec = json!({
        "template": {"unknown": {"kept": true}},
        "placement": {"clusterSelector": {"matchExpressions": [{"key": "env", "operator": "Resembles"}]}},
        "overrides": [overrides, overrides, {}],
        "retainReplicas": true,
    });
    let create = async |kind| {
        federation.host.create(&with_spec(&federation, "types.kubefed.io/v1beta1", kind, spec.clone())).await
    };
    let stored = create("FederatedDeployment").await;
    assert_eq!((&stored["spec"], &stored["status"]), (&spec, &json!({"observedGeneration": -1})));
    assert_eq!(create("FederatedConfigMap").await["spec"]["retainReplicas"], Value::Null);

    let operation = |fields| json!({"overrides": [{"clusterOverrides": [fields]}]});
    let cases = [
        (operation(json!({"path": "/a", "valueTemplate": "${cluster.name}"})), ""),
        (operation(json!({"path": "/a", "value": 1, "valueTemplate": "x"})), "clusterOverrides[0]"),
        (operation(json!({"path": "/a", "op": "move"})), "op"),
        (json!({"overrides": [{"clusterName": "a", "clusterSelector": {}}]}), "not both"),
    ];
    assert_verdicts(&federation, &stored, &cases).await;
}

#[tokio::test]
async fn a_scheduling_preference_without_a_spec_is_accepted_and_decodes() {
    let federation = bare_host().await;
    let empty =
        object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &federation.system_namespace, "x");
    let stored: ReplicaSchedulingPreference = serde_json::from_value(federation.host.create(&empty).await).unwrap();
    assert_eq!(stored.spec.target_kind, "");
}

#[tokio::test]
async fn kubectl_shows_the_columns_and_explains_the_fields() {
    let federation = bare_host().await;
    let stored = federation
        .host
        .create(&with_spec(&federation, "types.kubefed.io/v1beta1", "FederatedDeployment", json!({})))
        .await;
    let ready = json!({"type": "Ready", "status": "False", "reason": "CheckClusters"});
    let status = json!({"status": {"conditions": [ready], "placedClusters": 2, "wantedClusters": 3}});
    federation.host.patch_subresource(&stored, "status", status).await;

    let table = federation.kubectl(["get", "fdeploy", "-n", &federation.system_namespace]).await.success();
    let rows: Vec<Vec<_>> = table.lines().map(|row| row.split_whitespace().skip(1).take(4).collect()).collect();
    assert_eq!(rows, [["READY", "PLACED", "WANTED", "REASON"], ["False", "2", "3", "CheckClusters"]]);

    let explain = async || federation.kubectl(["explain", "fdeploy.spec.placement"]).await.stdout;
    federation_testkit::eventually("the schema is published", explain, |text| text.contains("Members by name")).await;
}

#[tokio::test]
async fn an_invalid_rollout_policy_is_refused_with_its_field() {
    let federation = bare_host().await;
    let bare = with_spec(&federation, "scheduling.kubefed.io/v1alpha1", "RolloutPolicy", json!({"selector": {}}));
    let stored = federation.host.create(&bare).await;
    assert_eq!(stored["status"]["observedGeneration"], -1);

    let stage = |field: &str, value: Value| {
        let mut stage = json!({"name": "canary", "clusterSelector": {}});
        stage[field] = value;
        json!({"stages": [stage]})
    };
    let expression = |operator: &str| json!({"matchExpressions": [{"key": "example.com/ring", "operator": operator}]});
    let cases = [
        (stage("maxConcurrent", json!("25%")), ""),
        (stage("maxConcurrent", json!(3)), ""),
        (stage("soak", json!("0s")), ""),
        (stage("clusterSelector", expression("Exists")), ""),
        (json!({"selector": null, "agentImage": "example.com:5000/agent:1.2@sha256:0a"}), "for good"),
        (stage("maxConcurrent", json!(0)), "spec.stages[0].maxConcurrent"),
        (stage("maxConcurrent", json!("101%")), "spec.stages[0].maxConcurrent"),
        (stage("maxConcurrent", json!("0%")), "spec.stages[0].maxConcurrent"),
        (stage("maxConcurrent", json!(1_000_001)), "spec.stages[0].maxConcurrent"),
        (stage("maxConcurrent", json!("2")), "spec.stages[0].maxConcurrent"),
        (stage("soak", json!("1d")), "spec.stages[0].soak"),
        (stage("soak", json!("-1s")), "spec.stages[0].soak"),
        (stage("name", json!("rest")), "spec.stages[0].name"),
        (stage("clusterSelector", json!(null)), "spec.stages[0].clusterSelector"),
        (stage("clusterSelector", expression("In")), "spec.stages[0].clusterSelector.matchExpressions[0]"),
        (stage("clusterSelector", expression("Equals")), "matchExpressions[0].operator"),
        (json!({"stages": vec![json!({"name": "a", "clusterSelector": {}}); 2]}), "a name of its own"),
        (json!({"selector": {"matchLabels": {"app": "two words"}}}), "spec.selector.matchLabels.app"),
        (json!({"selector": null}), "spec.selector"),
        (json!({"agentImage": "agent:2"}), "not both"),
        (json!({"progressDeadline": "0s"}), "spec.progressDeadline"),
        (json!({"onFailure": "Retry"}), "spec.onFailure"),
        (json!({"revisionHistoryLimit": 0}), "spec.revisionHistoryLimit"),
    ];
    assert_verdicts(&federation, &stored, &cases).await;
}
