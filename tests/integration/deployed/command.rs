//! `federation install` with its workload.

use federation_testkit::{Federation, Process, eventually, federated, object};
use serde_json::{Value, json};

use super::{container, deployment, empty_host, may_read, render, restrict_system_namespace, run_as_pod};
use crate::{
    fixtures::{assert_mentions, deliver, settings},
    membership::{RBAC, bare_host},
    namespace_scope::Team,
};

/// What `install` has applied, less the CRDs, in order of kind and name and without the label that names the tool.
fn applied(f: &Federation) -> Vec<Value> {
    let applies = f.host.relay.requests_where(|it| it.method == "PATCH" && it.parameter("dryRun").is_none());
    comparable(applies.iter().map(|request| request.json()).collect())
}

fn comparable(mut objects: Vec<Value>) -> Vec<Value> {
    objects.retain(|object| {
        !["CustomResourceDefinition", "KubeFedConfig", "FederatedTypeConfig"].iter().any(|kind| object["kind"] == *kind)
    });
    // Under the chart, the manager makes the orphan policy and its binding.
    objects.retain(|object| object["apiVersion"] != "admissionregistration.k8s.io/v1");
    objects.sort_by_key(|object| format!("{}{}", object["kind"], object["metadata"]["name"]));
    for object in &mut objects {
        object["metadata"]["labels"]["app.kubernetes.io/managed-by"].take();
    }
    objects
}

async fn wait_for_pods(f: &Federation, count: usize) -> Vec<Value> {
    let pods = object("v1", "Pod", &f.system_namespace, "");
    let mut found = eventually("the pods exist", async || f.host.list(&pods).await, |all| all.len() == count).await;
    found.iter_mut().for_each(|pod| (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod")));
    found
}

#[tokio::test]
async fn it_deploys_what_the_chart_does_keeps_its_choices_and_takes_it_all_away() {
    let f = empty_host().await;
    let (host, system) = (&f.host, f.system_namespace.as_str());
    f.cli(["install", "--dry-run"]).await.success();
    assert_eq!(host.get(&object("v1", "Namespace", "", system)).await, None);

    f.forget_requests();
    let choices = ["--replicas=3", "--agent-service-type=NodePort", "--image-pull-secret=pull", "--secure-port=10250"];
    f.cli(["install", "--timeout=0", "--image=registry:5000/federation:old"].iter().chain(&choices)).await.success();
    let mut values = json!({"controllermanager": {
        "controller": {"replicaCount": 3, "repository": "registry:5000", "tag": "old", "securePort": 10250},
        "imagePullSecrets": [{"name": "pull"}],
        "agents": {"enabled": true, "service": {"type": "NodePort"}},
    }});
    assert_eq!(applied(&f), comparable(render(system, &values).await));

    let synced = json!([{"kind": "Secret", "name": "pull", "hostNamespaces": ["shop"]}]);
    host.patch(&f.system_object("KubeFedConfig", "kubefed"), json!({"spec": {"resourceSync": synced}})).await;
    f.forget_requests();
    f.cli(["install", "--timeout=0"]).await.success();
    values["controllermanager"]["controller"]["tag"] = json!("");
    values["controllermanager"]["resourceSync"] = synced;
    assert_eq!(applied(&f), comparable(render(system, &values).await));

    f.cli(["install", "--timeout=0", "--agent-service-type=None"]).await.success();
    assert_eq!(host.get(&object("v1", "Service", system, "federation-agents")).await, None);
    let deployed = host.get(&deployment(system)).await.unwrap();
    assert!(!container(&deployed)["args"].to_string().contains("agent"));

    f.cli(["uninstall", "--yes"]).await.success();
    for object in
        render(system, &values).await.into_iter().filter(|it| !it["apiVersion"].to_string().contains("kubefed"))
    {
        assert_eq!(host.get(&object).await, None);
    }
}

#[tokio::test]
async fn a_team_deploys_a_manager_whose_rights_end_at_its_namespace() {
    let f = bare_host().await;
    let team = Team::new(&f).await;
    let (namespace, install) = (team.namespace.as_str(), ["install", "--scope=Namespaced", "--timeout=0"]);

    let role = object(RBAC, "Role", namespace, "team");
    let limit_to = async |groups: Value| {
        f.host.patch(&role, json!({"rules": [{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]})).await;
        let may = [
            "auth",
            "can-i",
            "list",
            "leases",
            "-n",
            namespace,
            "--as",
            &format!("system:serviceaccount:{namespace}:team"),
        ]
        .map(String::from);
        eventually("the role counts", async || f.kubectl(&may).await.code == Some(0), |may| *may == (groups[0] == "*"))
            .await;
    };
    limit_to(json!(["", "apps", "core.kubefed.io", "scheduling.kubefed.io", "types.kubefed.io"])).await;
    team.cli(&install).await.failure("cannot write Role");
    assert_eq!(f.host.get(&object("core.kubefed.io/v1beta1", "KubeFedConfig", namespace, "kubefed")).await, None);
    limit_to(json!(["*"])).await;

    f.forget_requests();
    team.cli(&install).await.success();
    assert_eq!(applied(&f), comparable(render(namespace, &json!({"global": {"scope": "Namespaced"}})).await));

    team.cli(&["join", "a"]).await.success();
    let token = run_as_pod(&f, namespace).await;
    let flags = deliver(&f, &federated(&settings(namespace, "flags"), &["a"])).await;
    f.host.delete(&flags).await;
    f.host.wait_until_gone(&flags).await;
    f.manager.stop().await;
    // The manager tries cluster-scoped resources, and goes without.
    let denied = f.host.relay.requests_where(|it| it.code == Some(403) && !it.namespace.is_empty());
    assert_eq!(format!("{denied:?}"), "[]");
    assert!(!may_read(&f, &token, "/apis/types.kubefed.io/v1beta1/federatedsecrets").await);

    team.cli(&["uninstall", "--yes"]).await.success();
    assert_eq!(f.host.get(&deployment(namespace)).await, None);
    assert_eq!(
        f.host.get(&object("coordination.k8s.io/v1", "Lease", namespace, "kubefed-controller-manager")).await,
        None
    );
}

#[tokio::test]
async fn it_names_what_holds_the_pods_up_and_returns_when_they_are_ready() {
    let f = empty_host().await;
    let (host, deployed) = (&f.host, deployment(&f.system_namespace));
    restrict_system_namespace(&f).await;
    let mut kubefeds = crate::fixtures::workload("Deployment", &f.system_namespace, "kubefed-controller-manager");
    kubefeds["spec"]["replicas"] = json!(0);
    host.create(&kubefeds).await;
    f.cli(["install"]).await.failure("If it is KubeFed's, pass --no-workload");
    assert!(f.writes().is_empty(), "{:?}", f.writes());
    host.delete(&kubefeds).await;

    let impatient = ["install", "--replicas=1", "--timeout=1ms"];
    f.cli(impatient).await.failure("is not ready");
    let pod = wait_for_pods(&f, 1).await.remove(0);
    // As a kubelet would report it.
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "not found"}});
    let status = json!({"name": "controller-manager", "image": "x:1", "imageID": "", "ready": false, "restartCount": 0, "state": waiting});
    host.patch_subresource(&pod, "status", json!({"status": {"containerStatuses": [status]}})).await;
    let mut patient = Process::spawn(&mut f.cli_command(["install"]));
    patient.wait_for_output("the image x:1 cannot be pulled: ImagePullBackOff: not found").await;

    let mut running = status.clone();
    running["state"] = json!({"running": {}});
    host.patch_subresource(&pod, "status", json!({"status": {"containerStatuses": [running]}})).await;
    host.relay.on(|request| request.subresource == "log").answer(|_| json!("12:00 WARN leases is forbidden"));
    let unready = f.cli(impatient).await;
    assert_mentions(&unready.stderr, "Its service account lacks that right");
    unready.failure("WARN leases is forbidden");

    let ready = json!([{"type": "Ready", "status": "True"}]);
    host.patch_subresource(&pod, "status", json!({"status": {"phase": "Running", "conditions": ready}})).await;
    assert_mentions(patient.wait().await.stderr, "the manager is ready");

    host.patch(&deployed, json!({"spec": {"template": {"spec": {"hostPID": true}}}})).await;
    host.wait_for(&deployed, |found| found["status"].to_string().contains("ReplicaFailure")).await;
    f.cli(impatient).await.failure("violates PodSecurity");
    host.delete(&deployed).await;
}
