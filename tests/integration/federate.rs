//! `federate` on the host's own objects, and `orphaning-deletion`.

use federation_testkit::{Federation, eventually, federated, object, unique};
use serde_json::{Value, json};

use crate::fixtures::{assert_mentions, definition, install, is_propagated, settings, two_members, workload};

#[tokio::test]
async fn a_namespace_is_federated_with_what_people_put_in_it_and_types_are_enabled_on_the_way() {
    let federation = two_members().taking_agents().start().await;
    federation.join_pull("c").await;
    let (Federation { host, a, b, c, .. }, namespace) = (&federation, federation.namespace().await);
    let named = |api_version, kind, name| object(api_version, kind, &namespace, name);
    let mut secret = named("v1", "Secret", "login");
    secret["stringData"] = json!({"password": "hunter2"});
    secret["metadata"]["annotations"] =
        json!({"team": "shop", "kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
    secret["metadata"]["labels"] = json!({"app": "shop"});
    let mut service = named("v1", "Service", "peers");
    service["spec"] = json!({"clusterIP": "None", "selector": {"app": "db"}, "ports": [{"port": 80}]});
    let mut job = named("batch/v1", "Job", "once");
    job["spec"] =
        json!({"template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}}});
    let mut set = workload("StatefulSet", &namespace, "db");
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let declared =
        [secret, service, job, set, settings(&namespace, "flags"), workload("Deployment", &namespace, "web")];
    for object in &declared {
        host.create(object).await;
    }
    let mut hook = settings(&namespace, "last-words");
    hook["metadata"]["annotations"] = json!({"helm.sh/hook": "post-delete"});
    let mut distributed = settings(&namespace, "roots");
    distributed["metadata"]["labels"] = json!({"trust.cert-manager.io/bundle": "roots"});
    for left_out in [hook, distributed, settings(&namespace, "istio-ca-root-cert")] {
        host.create(&left_out).await;
    }
    for (api_version, kind) in [("v1", "PersistentVolumeClaim"), ("apps/v1", "ReplicaSet"), ("v1", "Pod")] {
        let made = async || host.list(&named(api_version, kind, "")).await.len();
        eventually(&format!("a controller has made a {kind}"), made, |count| *count > 0).await;
    }
    let run = async |line: &str| federation.cli(line.split(' ').chain(["-n", &namespace])).await;
    let whole = format!("federate ns {namespace} --contents");

    let printed: Value = serde_json::from_str(&run(&format!("{whole} -o json -s jobs,apps")).await.success()).unwrap();
    let kinds: Vec<_> = printed["items"].as_array().unwrap().iter().map(|item| &item["kind"]).collect();
    assert_eq!(kinds, ["FederatedNamespace", "FederatedConfigMap", "FederatedSecret", "FederatedService"]);
    run(&whole).await.failure("nothing was created: statefulsets.apps\n");
    assert_mentions(run(&format!("{whole} -t --dry-run")).await.stderr, "(7/7) (dry run)");
    assert!(host.get(&federated(&object("v1", "Namespace", "", &namespace), &[])).await.is_none());

    let output = run(&format!("{whole} -t --clusters a,c -v 6")).await;
    assert!(!format!("{output:?}").contains("hunter2"));
    assert_mentions(
        &output.stderr,
        &format!("Successfully created FederatedStatefulSet \"{namespace}/db\" from StatefulSet"),
    );
    output.success();
    for object in &declared {
        tokio::join!(a.wait_for(object, |_| true), c.wait_for(object, |_| true));
    }
    let [secret, service, .., flags, _] = &declared;
    assert_eq!(a.get(service).await.unwrap()["spec"]["clusterIP"], "None");
    let made = host.get(&federated(secret, &[])).await.unwrap();
    assert_eq!(
        made["spec"]["template"]["metadata"],
        json!({"labels": {"app": "shop"}, "annotations": {"team": "shop"}})
    );
    assert_eq!(made["metadata"]["labels"], json!({"app": "shop"}));
    assert!(b.get(secret).await.is_none());

    run("federate cm last-words").await.failure("is a Helm hook (post-delete)");
    run("federate cm flags").await.failure("already exists");
    let late = host.create(&settings(&namespace, "late")).await;
    run(&whole).await.failure("7 of 8 federated objects already existed");
    a.wait_for(&late, |_| true).await;

    assert_eq!(run("orphaning-deletion enable fcm flags --dry-run").await.success(), "");
    assert_eq!(run("orphaning-deletion status fcm flags").await.success(), "Disabled\n");
    for line in
        ["enable fcm flags", "enable fcm flags", "enable fcm late", "disable federatedconfigmap.types.kubefed.io late"]
    {
        assert_eq!(run(&format!("orphaning-deletion {line}")).await.success(), "");
    }
    assert_eq!(run("orphaning-deletion status fcm flags").await.success(), "Enabled\n");
    assert_mentions(run("orphaning-deletion status cm flags").await.success(), "may not be a federated type");
    for target in [flags, &late] {
        host.delete(&federated(target, &[])).await;
        host.wait_until_gone(&federated(target, &[])).await;
    }
    assert!(a.get(flags).await.is_some() && a.get(&late).await.is_none());
}

#[tokio::test]
async fn the_contents_of_a_system_namespace_include_no_credential_and_nothing_of_the_installation() {
    let f = two_members().members(&["a"]).taking_agents().start().await;
    let system = f.system_namespace.as_str();
    f.cli(["join", "host"]).await.success();
    f.host.wait_for(&object("v1", "ConfigMap", system, "federation-ca-bundle"), |_| true).await;
    f.host.create(&settings(system, "flags")).await;

    let output = f.cli(["federate", "ns", system, "--contents", "-o", "json"]).await;
    let printed: Value = serde_json::from_str(&output.clone().success()).unwrap();
    let names: Vec<_> = printed["items"].as_array().unwrap().iter().map(|item| &item["metadata"]["name"]).collect();
    assert_eq!(names, [system, "flags"]);
    assert_mentions(&output.stderr, "Secrets are left out");
}

#[tokio::test]
async fn the_objects_of_a_file_keep_their_group_their_version_and_their_lifecycle() {
    let f = two_members().members(&["a"]).taking_agents().start().await;
    f.join_pull("c").await;
    let (namespace, members) = (f.federated_namespace(&["*"]).await, [&f.a, &f.c]);
    let mut namesake = definition("firewall.example.com", "v1", "NetworkPolicy");
    namesake["metadata"]["name"] = json!("networkpolicies.firewall.example.com");
    namesake["spec"]["names"]["plural"] = json!("networkpolicies");
    tokio::join!(install(&f.host, &namesake), install(&f.a, &namesake), install(&f.c, &namesake));

    let mut deny = object("firewall.example.com/v1", "NetworkPolicy", &namespace, "web");
    deny["spec"] = json!({"ingress": [{"action": "Deny"}]});
    f.host.collection_path(&deny).await;
    let mut isolate = object("networking.k8s.io/v1", "NetworkPolicy", &namespace, "web");
    isolate["spec"] = json!({"podSelector": {}, "policyTypes": ["Egress"]});
    let mut scaler = object("autoscaling/v1", "HorizontalPodAutoscaler", &namespace, "web");
    scaler["spec"] = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "minReplicas": 1, "maxReplicas": 3, "targetCPUUtilizationPercentage": 30,
    });
    let mut kept = settings(&namespace, "kept");
    kept["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
    kept["metadata"]["labels"] = json!({"app": "shop"});
    let file = f.scratch().join("shop.json");
    std::fs::write(&file, [&deny, &isolate, &scaler, &kept].map(Value::to_string).concat()).unwrap();

    let output = f.cli(["federate", "-ojson", "-f", file.to_str().unwrap()]).await;
    f.cli(output.stderr.split_once("needs: federation ").unwrap().1.split_whitespace()).await.success();
    let printed: Value = serde_json::from_str(&output.success()).unwrap();
    for declared in printed["items"].as_array().unwrap() {
        f.host.wait_for(&f.host.create(declared).await, is_propagated).await;
    }
    let target_share = |copy: &Value| copy["spec"]["targetCPUUtilizationPercentage"] == 30;
    for member in members {
        for source in [&deny, &isolate, &scaler] {
            assert_eq!(member.wait_for(source, |_| true).await["spec"], source["spec"]);
        }
        // The type is watched at v2, and drift is repaired all the same.
        member.patch(&scaler, json!({"spec": {"targetCPUUtilizationPercentage": 90}})).await;
        member.wait_for(&scaler, target_share).await;
    }
    f.settle().await;

    let live = f.host.create(&deny).await;
    let again = f.cli(["federate", "networkpolicy.firewall.example.com", "web", "-n", &namespace, "-ojson"]).await;
    assert_mentions(again.success(), "x.firewall.example.com.kubefed.io/v1beta1");
    f.host.delete(&live).await;

    let deleted = f.kubectl(["delete", "fcm", "-n", &namespace, "-l", "app=shop"]).await.success();
    assert_mentions(deleted, "\"kept\" deleted");
    for member in members {
        assert_eq!(member.get(&kept).await.unwrap()["data"], kept["data"]);
    }
    f.cli(["disable", "networkpolicies.firewall.example.com"]).await.success();
    let removed = f.cli(["disable", "networkpolicies.firewall.example.com", "--delete-crd", "--force"]).await;
    assert_mentions(removed.success(), "x.firewall.example.com.kubefed.io\" deleted");
    tokio::join!(f.host.delete(&namesake), f.a.delete(&namesake), f.c.delete(&namesake));
}

#[tokio::test]
async fn the_printed_command_and_output_work_on_a_host_that_has_neither_the_namespace_nor_the_crd() {
    let f = two_members().members(&["a"]).start().await;
    let (namespace, group) = (unique("shop"), format!("{}.example.com", unique("parts")));
    let mut crd = definition(&group, "v1", "Cactus");
    (crd["metadata"]["name"], crd["spec"]["names"]["plural"]) = (json!(format!("cacti.{group}")), json!("cacti"));
    let cactus = object(&format!("{group}/v1"), "Cactus", &namespace, "one");
    let file = f.scratch().join("shop.json");
    let path = file.to_str().unwrap();
    std::fs::write(&file, [&cactus, &crd, &object("v1", "Namespace", "", &namespace)].map(Value::to_string).concat())
        .unwrap();

    let output = f.cli(["federate", "-f", path]).await;
    f.cli(output.stderr.split_once("needs: federation ").unwrap().1.split_whitespace()).await.success();
    std::fs::write(&file, output.success()).unwrap();
    f.kubectl(["apply", "--validate=false", "-f", path]).await.success();
    f.a.wait_for(&format!("/apis/{group}/v1/namespaces/{namespace}/cacti/one"), |_| true).await;
    assert_eq!(f.host.get(&crd).await, None);
    f.cli(["disable", &format!("cacti.{group}"), "--delete-crd", "--force"]).await.success();
}

#[tokio::test]
async fn the_labels_by_which_argo_cd_and_flux_prune_reach_no_member() {
    let (federation, namespace) = crate::fixtures::start().await;
    for (tool, label) in [
        ("argocd-controller", "app.kubernetes.io/instance"),
        ("kustomize-controller", "kustomize.toolkit.fluxcd.io/name"),
    ] {
        let mut applied = settings(&namespace, tool);
        applied["metadata"]["labels"] = json!({"team": "shop", label: "shop"});
        federation.host.as_manager(tool).apply(&applied).await;

        federation.cli(["federate", "configmap", tool, "-n", &namespace]).await.success();

        let copy = federation.a.wait_for(&applied, |_| true).await;
        assert_eq!(copy["metadata"]["labels"], json!({"team": "shop", "kubefed.io/managed": "true"}));
    }
}
