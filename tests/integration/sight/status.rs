//! `status` and `explain`.

use federation_testkit::{Process, condition, eventually, federated, member_status, object};

use super::*;
use crate::{membership::RBAC, releases::*, tenants::token_for};

#[tokio::test]
async fn status_puts_problems_first_and_explain_says_why_for_push_and_pull_members() {
    let (f, namespace) = mixed_fleet(two_members()).await;
    let (config, namespace) = (settings(&namespace, "app"), &*namespace);
    put_in_ring(&f, "a", "canary").await;
    put_in_ring(&f, "b", "prod").await;
    let mut declared = in_shop(&config, &[]);
    declared["spec"]["placement"] =
        json!({"clusterSelector": {"matchExpressions": [{"key": "ring", "operator": "Exists"}]}});
    declared["spec"]["overrides"] = json!([{"clusterName": "b", "clusterOverrides": [{"path": "/data/zone", "valueTemplate": "\u{1b}[2J${cluster.name}"}]}]);
    let declared = deliver(&f, &declared).await;
    let mut secret = federated(&login(namespace, "hunter2"), &["a"]);
    secret["spec"]["overrides"] =
        json!([{"clusterName": "a", "clusterOverrides": [{"path": "/stringData/password", "value": "hunter3"}]}]);
    deliver(&f, &secret).await;
    let mut watching = Process::spawn(&mut f.cli_command(["status", "--watch"]));
    watching.wait_for_output("0 with problems").await;
    let refused = f.host.create(&federated(&settings(namespace, "zz"), &["b", "nobody"])).await;
    wait_for_reason(&f, &refused, "nobody", "UnknownCluster").await;
    watching.wait_for_output("1 with problems").await;
    watching.kill().await;

    let shown = f.cli(["status"]).await.success();
    let rows: Vec<_> = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(rows[2].starts_with("b yes Ready v1.") && rows[2].contains("Pull (agent "), "{shown}");
    let first_object = format!("ConfigMap {namespace}/zz UnknownCluster - InSync - UnknownCluster");
    assert_eq!(rows[5..7], ["OBJECT STATE a b c nobody", &first_object]);
    assert_mentions(&rows[7], "nobody: no KubeFedCluster has this name");
    assert!(!shown.contains('\u{1b}'));
    let one = json_of(&f.cli(["status", "fcm/app", "-o", "json"]).await);
    assert_eq!((one["objects"].as_array().unwrap().len(), &one["objects"][0]["level"]), (1, &json!("Ok")));
    f.cli(["status", "-n", &format!("{namespace}x")]).await.failure(&format!("Did you mean {namespace}?"));
    f.cli(["status", "confgmaps"]).await.failure("Did you mean configmaps?");
    f.cli(["status", "cm", "apq"]).await.failure(&format!("Did you mean app -n {namespace}?"));
    f.cli(["explain", "configmap", "apq", "-n", namespace]).await.failure("Did you mean app?");
    f.cli(["explain", "configmap", "app", "-n", namespace, "--cluster=bb"]).await.failure("Did you mean b?");

    // Drift in either mode, and then a rollout that waits.
    f.a.delete(&config).await;
    f.b.as_manager("kubectl-edit").patch(&config, json!({"data": {"mode": "by hand"}})).await;
    f.host
        .wait_for(&declared, |found| ["a", "b"].iter().all(|name| member_status(found, name)["lastDrift"].is_object()))
        .await;
    let stages = [stage("canary", json!({})), stage("prod", json!({"approval": true}))];
    let policy = f.host.create(&policy(namespace, json!({"stages": stages}))).await;
    f.host.wait_for(&policy, |found| found["status"]["observedGeneration"] == 1).await;
    f.host.patch(&declared, set_mode("second")).await;
    f.host.wait_for(&policy, |found| found["status"]["phase"] == "AwaitingApproval").await;
    let told = f.cli(["explain", "configmap", "app", "-n", namespace]).await.success();
    for words in [
        "a is chosen: spec.placement.clusterSelector matches its labels: ring",
        "c is not chosen: spec.placement.clusterSelector asks for ring, and there is no label ring",
        r#"replace /data/zone = "\u001b[2Jb" (spec.overrides[0], by name)"#,
        "a deletion, which names nobody, was undone",
        "a change by field manager \"kubectl-edit\" was undone",
        "stage prod waits for `federation rollout promote`",
    ] {
        assert_mentions(&told, words);
    }
    assert!(!told.contains('\u{1b}'));
    let told = json_of(&f.cli(["explain", "configmap", "app", "-n", namespace, "-o", "json"]).await);
    for (at, member) in [&f.a, &f.b].into_iter().enumerate() {
        assert_eq!(told["clusters"][at]["manifest"]["data"], member.get(&config).await.unwrap()["data"]);
    }
    assert_eq!(modes(&f, &config).await, ["second", "first"]);
    let told = f.cli(["explain", "secret", "login", "-n", namespace]).await.success();
    assert_mentions(&told, "password");
    assert_no_secret(&told);

    // Who may only view one namespace gets what its statuses say, and is told what is missing.
    let viewer = token_for(&f, "view", namespace).await;
    let shown = on_host(&f, Some(&viewer), &["status", "-n", namespace]).await.success();
    assert_mentions(&shown, "no KubeFedCluster has this name");
    assert_mentions(&shown, "you may not list them: kubefedclusters, federatedsecrets");
    let told = on_host(&f, Some(&viewer), &["explain", "configmap", "app", "-n", namespace]).await.success();
    assert_mentions(&told, "kubectl-edit");
    assert_mentions(&told, "placement and manifests are left out");

    let web = workload("Deployment", namespace, "web");
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, "web");
    preference["spec"] =
        json!({"targetKind": "FederatedDeployment", "totalReplicas": 3, "clusters": {"a": {"weight": 1}}});
    f.host.create(&preference).await;
    deliver(&f, &federated(&web, &["*"])).await;
    f.host.wait_for(&preference, |it| it["status"]["summary"].as_str().is_some_and(|it| it.contains("a=3"))).await;
    let told = f.cli(["explain", "deploy", "web", "-n", namespace, "--cluster=a"]).await.success();
    assert_mentions(&told, "splits 3 as a=3");
    assert_mentions(&told, "/spec/replicas = 3 (the ReplicaSchedulingPreference)");

    f.host.relay.refuse();
    f.cli(["status"]).await.failure("cannot reach the API server");
}

#[tokio::test]
async fn a_tenant_sees_the_types_that_are_no_default_and_check_fails_unless_all_is_known_to_be_well() {
    let (f, namespace) = start().await;
    let namespace = &*namespace;
    place(&f, &settings(namespace, "app"), &["*"]).await;
    let check = async || f.cli(["status", "--check"]).await;
    eventually("the fleet is well", check, |output| output.code == Some(0)).await;

    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", namespace, "app");
    preference["spec"] = json!({"targetKind": "FederatedConfigMap", "totalReplicas": 3});
    f.host.create(&preference).await;
    f.host.wait_for(&preference, |found| condition(found, "Stalled")["status"] == "True").await;
    let output = check().await;
    assert_mentions(&output.stdout, "has no scale subresource");
    output.failure("not well: ReplicaSchedulingPreference");
    f.host.delete(&preference).await;

    // The federated group is none of ours, and a stranger's kind begins with Federated too.
    let [group, ours, strangers] = ["parts", "types", "identity"].map(|name| format!("{}.example.com", unique(name)));
    f.cli(["enable", "--crd", &format!("sprockets.{group}/v1/Sprocket/Namespaced"), "--federated-group", &ours])
        .await
        .success();
    install(&f.host, &definition(&strangers, "v1", "FederatedLogin")).await;
    f.host.create(&object(&format!("{strangers}/v1"), "FederatedLogin", namespace, "sso")).await;
    let mut failing = federated(&object(&format!("{group}/v1"), "Sprocket", namespace, "one"), &["nobody"]);
    failing["apiVersion"] = json!(format!("{ours}/v1beta1"));
    wait_for_reason(&f, &f.host.create(&failing).await, "nobody", "UnknownCluster").await;
    let mut role = object(RBAC, "Role", namespace, "parts");
    role["rules"] = json!([{"apiGroups": [ours, strangers], "resources": ["*"], "verbs": ["get", "list"]}]);
    let mut binding = object(RBAC, "RoleBinding", namespace, "parts");
    binding["roleRef"] = json!({"kind": "Role", "name": "parts"});
    binding["subjects"] = json!([{"kind": "Group", "name": "system:serviceaccounts:default"}]);
    tokio::join!(f.host.create(&role), f.host.create(&binding));
    let viewer = token_for(&f, "view", namespace).await;
    let as_tenant =
        async |arguments: &[&str]| on_host(&f, Some(&viewer), &[arguments, &["-n", namespace]].concat()).await;

    let has_problem = |output: &Output| output.stdout.contains("1 with problems, 0 waiting");
    let output =
        eventually("the tenant sees the object", async || as_tenant(&["status", "--check"]).await, has_problem).await;
    assert_mentions(&output.stdout, "others are left out");
    output.failure(&format!("not well: Sprocket {namespace}/one"));
    as_tenant(&["status", "configmaps", "--check"]).await.success();
    assert_mentions(as_tenant(&["explain", "sprocket", "one"]).await.success(), "UnknownCluster");
    as_tenant(&["explain", "sprocket", "one", "--cluster=a"]).await.failure("you may not list the others");

    f.cli(["disable", &format!("sprockets.{group}"), "--delete-crd", "--force"]).await.success();
    f.manager.stop().await;
    let output = eventually("the Lease is free", check, |output| output.code == Some(1)).await;
    assert_mentions(&output.stdout, "all as last reported");
    output.failure("no manager holds the Lease");
    assert_mentions(f.cli(["explain", "cm", "app", "-n", namespace]).await.success(), "may be out of date");
}
