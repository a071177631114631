//! `federate` on the host's own objects, and `orphaning-deletion`.

use federation_testkit::{Federation, eventually, federated, object};
use serde_json::{Value, json};

use crate::fixtures::{assert_mentions, settings, two_members, workload};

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
    let template = &host.get(&federated(secret, &[])).await.unwrap()["spec"]["template"];
    assert_eq!(template["metadata"], json!({"annotations": {"team": "shop"}}));
    assert!(b.get(secret).await.is_none());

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
