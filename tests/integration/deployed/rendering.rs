//! What the chart makes of its values, with no cluster.

use federation_crds::federated::default_types;
use federation_plan::fleet::KubernetesVersion;
use serde_json::{Value, json};

use super::{CHART, USER_ROLES, container, render, template, template_for};
use crate::{fixtures::assert_mentions, membership::text};

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    let found = objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name);
    found.unwrap_or_else(|| panic!("there is no {kind} {name}"))
}

fn nested(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, key| json!({key: inner}))
}

#[tokio::test]
async fn with_everything_on_it_is_repeatable_and_has_no_hook_or_secret() {
    let on = json!({"enabled": true});
    let values = json!({"controllermanager": {
        "agents": on, "certManager": on, "serviceMonitor": on, "controller": {"forceRedeployment": true},
    }});
    let objects = render("system", &values).await;
    assert_eq!(objects, render("system", &values).await);
    assert!(objects.iter().all(|object| object["kind"] != "Secret" && object["kind"] != "Job"));
    assert!(!json!(objects).to_string().contains("helm.sh/hook"));

    let scraped = find(&objects, "ServiceMonitor", "federation-manager")["spec"]["selector"]["matchLabels"].clone();
    let is_scraped = |it: &&Value| scraped.as_object().unwrap().iter().all(|(k, v)| it["metadata"]["labels"][k] == *v);
    let names: Vec<_> = objects.iter().filter(is_scraped).map(|object| &object["metadata"]["name"]).collect();
    assert_eq!(names, ["kubefed-controller-manager-metrics-service"]);
    let volumes = &find(&objects, "Deployment", "kubefed-controller-manager")["spec"]["template"]["spec"]["volumes"];
    let issued = &find(&objects, "Certificate", "federation-issued-cert")["spec"];
    assert_eq!(volumes[1]["secret"]["secretName"], issued["secretName"]);

    let chart: Value =
        serde_saphyr::from_str(&std::fs::read_to_string(format!("{CHART}/Chart.yaml")).unwrap()).unwrap();
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[tokio::test]
async fn kubefeds_values_reach_their_fields_and_text_stays_text() {
    let awkward = "no\n---\nkind: {{ .Release.Name }}";
    let values = json!({"global": {"scope": "Namespaced"}, "controllermanager": {
        "clusterAvailableDelay": "1s", "clusterUnavailableDelay": "2s", "cacheSyncTimeout": null,
        "leaderElectLeaseDuration": "30s", "leaderElectRenewDeadline": "20s", "leaderElectRetryPeriod": "3s",
        "leaderElectResourceLock": "endpoints",
        "clusterHealthCheckPeriod": "4s", "clusterHealthCheckTimeout": "5s",
        "clusterHealthCheckFailureThreshold": 6, "clusterHealthCheckSuccessThreshold": 7,
        "syncController": {"maxConcurrentReconciles": null, "adoptResources": "Disabled"},
        "statusController": {"maxConcurrentReconciles": 8},
        "featureGates": {"PushReconciler": null, "RawResourceStatusCollection": "Enabled"},
        "commonNodeSelector": {"pool": "true"}, "commonTolerations": [{"operator": "Exists"}],
        "imagePullSecrets": [{"name": "pull"}], "service": {"labels": {"team": "010"}},
        "controller": {
            "repository": "registry.example.com/team", "tag": "1.10", "replicaCount": 0, "logLevel": 0,
            "env": {"BIG": 10_000_000, "TEXT": awkward}, "podAnnotations": {"note": awkward},
            "resources": {"limits": {"cpu": null, "memory": "1Gi"}},
        },
        "webhook": {"replicaCount": 1, "logLevel": 8}, "postInstallJob": {"image": "kubectl"},
    }});
    let objects = render("007", &values).await;

    let expected = json!({
        "scope": "Namespaced",
        "controllerDuration": {"availableDelay": "1s", "unavailableDelay": "2s"},
        "leaderElect": {"leaseDuration": "30s", "renewDeadline": "20s", "retryPeriod": "3s", "resourceLock": "endpoints"},
        "clusterHealthCheck": {"period": "4s", "timeout": "5s", "failureThreshold": 6, "successThreshold": 7},
        "syncController": {"adoptResources": "Disabled"},
        "statusController": {"maxConcurrentReconciles": 8},
        "featureGates": [{"name": "RawResourceStatusCollection", "configuration": "Enabled"}],
    });
    assert_eq!(find(&objects, "KubeFedConfig", "kubefed")["spec"], expected);
    assert!(objects.iter().all(|object| object["metadata"]["namespace"] == "007"), "nothing is cluster-scoped");
    let deployment = find(&objects, "Deployment", "kubefed-controller-manager");
    let (pod, container) = (&deployment["spec"]["template"], container(deployment));
    for (found, expected) in [
        (&deployment["spec"]["replicas"], json!(0)),
        (&pod["metadata"]["annotations"], json!({"note": awkward})),
        (&pod["spec"]["nodeSelector"], json!({"pool": "true"})),
        (&pod["spec"]["tolerations"], json!([{"operator": "Exists"}])),
        (&pod["spec"]["imagePullSecrets"], json!([{"name": "pull"}])),
        (&container["image"], json!("registry.example.com/team/federation:1.10")),
        (&container["args"], json!(["--listen=:8443", "--kubefed-namespace=007", "--v=0"])),
        (&container["env"][1]["value"], json!("10000000")),
        (&container["env"][2]["value"], json!(awkward)),
        (&container["resources"], json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}})),
    ] {
        assert_eq!(*found, expected);
    }
}

#[tokio::test]
async fn the_hosts_version_is_refused_only_if_too_old_and_on_gke_chooses_the_webhooks_port() {
    let on = async |kubernetes| template_for(kubernetes, "system", &json!({})).await;
    on("v1.29.15").await.failure(&format!(">={}.0-0", KubernetesVersion::OLDEST));
    assert_mentions(on("v1.30.0-eks-1").await.success(), "--listen=:8443");
    let on_gke = on("v1.40.1-gke.1172000").await.success();
    assert!(on_gke.contains("--listen=:10250") && on_gke.contains("containerPort: 10250") && !on_gke.contains("8443"));
}

#[tokio::test]
async fn a_wrong_value_is_named() {
    let kubefeds_image = json!({"repository": "registry.example.com/kubernetes-multicluster", "image": "kubefed"});
    for (path, value, named) in [
        ("global.scope", json!("cluster"), "scope"),
        ("global.Scope", json!("Namespaced"), "write global.scope"),
        ("controllermanager.controller.image", json!("federation:0.1.0"), "image"),
        ("controllermanager.controller.repository", json!("registry.example.com/"), "repository"),
        ("controllermanager.controller.resources.limits.memory", json!("1GB"), "memory"),
        ("controllermanager.clusterAvailableDelay", json!("20"), "clusterAvailableDelay"),
        ("controllermanager.controller.replicas", json!(3), "replicas"),
        ("controllermanager.controller.securePort", json!(443), "securePort"),
        ("controllermanager.controller.securePort", json!(9090), "port for metrics"),
        ("controllermanager.featureGates.PushReconciler", json!(true), "PushReconciler"),
        ("controllermanager.excludedTypes", json!(["jobs"]), "jobs.batch"),
        ("controllermanager.controller", kubefeds_image, "is KubeFed's image"),
        ("controllermanager.agents", json!({"enabled": true, "service": {"nodePort": 30444}}), "needs the type"),
    ] {
        template("system", &nested(path, value)).await.failure(named);
    }
}

#[tokio::test]
async fn user_roles_list_every_default_type_and_reach_no_setting() {
    let objects = render("system", &json!({})).await;
    let [admin, edit, view] = USER_ROLES.map(|name| &find(&objects, "ClusterRole", name)["rules"]);
    let may = |rules: &Value, verb: &str, resource: &str| {
        let has = |list: &Value, wanted| list.as_array().unwrap().iter().any(|it| [wanted, "*"].contains(&text(it)));
        rules.as_array().unwrap().iter().any(|rule| has(&rule["verbs"], verb) && has(&rule["resources"], resource))
    };
    for federated in default_types().iter().map(|each| &each.config.spec.federated_type) {
        let (plural, is_namespaced) = (federated.plural_name.as_str(), federated.is_namespaced());
        assert_eq!(may(admin, "patch", plural), is_namespaced, "{plural}");
        assert_eq!(may(edit, "patch", plural), is_namespaced && plural != "federatednamespaces", "{plural}");
        assert_eq!(may(view, "get", plural), is_namespaced && plural != "federatedsecrets", "{plural}");
        assert!(!may(view, "patch", plural));
    }
    for setting in ["kubefedclusters", "kubefedconfigs", "federatedtypeconfigs"] {
        assert!([admin, edit, view].iter().all(|rules| !may(rules, "patch", setting)), "{setting}");
    }
    assert_mentions(&find(&objects, "ClusterRole", "kubefed-edit")["metadata"], "aggregate-to-edit");
}
