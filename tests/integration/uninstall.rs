//! `uninstall`.

use federation_testkit::{Cluster, Federation, object, unique};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{
    BINARY,
    fixtures::{ExtraType, MANAGED, assert_mentions, assert_no_deletes, place, settings, start},
};

async fn our_definitions(host: &Cluster) -> Vec<String> {
    let all = host.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await;
    let names = all.iter().map(|definition| definition["metadata"]["name"].as_str().unwrap().to_owned());
    let is_ours =
        |name: &String| ["core", "scheduling", "types"].iter().any(|it| name.ends_with(&format!(".{it}.kubefed.io")));
    names.filter(is_ours).collect()
}

#[tokio::test]
async fn beneath_a_running_manager_everything_goes_but_the_copies() {
    let setup = Federation::setup(BINARY).members(&["a"]).taking_agents();
    let federation = setup.manager_flags(&["--use-service-account-credentials"]).start().await;
    federation.join_pull("b").await;
    let (Federation { host, a, b, .. }, namespace) = (&federation, federation.federated_namespace(&["*"]).await);
    let roles = format!(
        "/apis/rbac.authorization.k8s.io/v1/clusterroles?labelSelector=kubefed.io/installation={}",
        federation.system_namespace
    );
    let granted = json!(host.list(&roles).await).to_string();
    assert!(granted.contains(":types") && !granted.contains(":resource-sync"), "only what runs has rights: {granted}");
    let targets: Vec<_> = (0..20).map(|n| settings(&namespace, &format!("s{n}"))).collect();
    join_all(targets.iter().map(|target| place(&federation, target, &["*"]))).await;
    federation.cli(["enable", "quota"]).await.success();
    federation.cli(["disable", "quota"]).await.success();
    let strangers = ExtraType::enable(&federation, "", "LimitRange").await;
    strangers.declare_fields(&federation, &["template", "placement"]).await;
    let strangers = strangers.definition;
    federation.cli(["disable", "limitranges", "--delete-crd", "--force"]).await.failure("lacks a federated type's");
    let config = host.get(&federation.system_object("KubeFedConfig", "kubefed")).await.unwrap();

    let mut approval = object("v1", "ConfigMap", &federation.system_namespace, "approval-proceed-0");
    approval["metadata"]["labels"] = json!({"kubefed.io/approval": "v1"});
    host.create(&approval).await;
    let mut copy = object("v1", "ConfigMap", &federation.system_namespace, "copy");
    copy["metadata"]["labels"] = json!({"kubefed.io/approval": "v1", MANAGED: "true"});
    let copy = host.create(&copy).await;
    let unrelated = host.create(&object("v1", "ConfigMap", &federation.system_namespace, "notes")).await;

    federation.forget_requests();
    assert_mentions(federation.cli(["uninstall", "--dry-run"]).await.stderr, "KubeFedCluster");
    let unasked = federation.cli(["uninstall"]).await;
    assert_mentions(&unasked.stderr, &format!("of federatedconfigmaps.types.kubefed.io: {namespace}/s0, "));
    unasked.failure("add --yes");
    assert!(host.relay.requests_where(|request| request.method == "DELETE").is_empty());
    let type_config = host.get(&federation.system_object("FederatedTypeConfig", "configmaps")).await.unwrap();
    assert_eq!(type_config["spec"]["propagation"], "Enabled");

    let output = federation.cli(["uninstall", "--yes"]).await;
    assert_mentions(&output.stderr, &format!("--federation-id {}", config["spec"]["federationID"].as_str().unwrap()));
    assert_mentions(&output.stderr, "a was not unjoined");
    output.success();
    assert_eq!(our_definitions(host).await, [""; 0]);
    assert!(host.get(&strangers).await.is_some(), "a config does not make a CRD ours");
    assert_eq!([host.get(&approval).await, host.get(&unrelated).await], [None, Some(unrelated)]);
    assert_eq!(host.get(&copy).await, Some(copy));
    assert!(host.list(&format!("/api/v1/namespaces/{}/secrets", federation.system_namespace)).await.is_empty());

    federation.manager.stop().await;
    // While it ran, the manager may have made its Lease again.
    let again: Value = serde_json::from_str(&federation.cli(["uninstall", "-o", "json"]).await.success()).unwrap();
    assert!(again["changes"].as_array().unwrap().iter().all(|change| change["kind"] == "Lease"), "{again}");
    let leases = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", federation.system_namespace);
    assert!(host.list(&leases).await.is_empty());
    assert_eq!(host.list(&roles).await.len(), 0);
    for plural in ["validatingadmissionpolicies", "validatingadmissionpolicybindings"] {
        assert_eq!(host.list(&format!("/apis/admissionregistration.k8s.io/v1/{plural}")).await.len(), 0);
    }
    assert_no_deletes(&federation);
    let copies = format!("/api/v1/namespaces/{namespace}/configmaps?labelSelector={MANAGED}");
    assert_eq!([a.list(&copies).await.len(), b.list(&copies).await.len()], [20, 20]);
}

#[tokio::test]
async fn without_a_manager_objects_are_let_go_and_another_installation_keeps_what_it_uses() {
    let (federation, namespace) = start().await;
    let host = &federation.host;
    let target = settings(&namespace, "ours");
    let ours = place(&federation, &target, &["*"]).await;
    federation.manager.stop().await;
    let neighbour = unique("neighbour");
    federation
        .cli(["install", "--no-workload", "--scope=Namespaced", "--kubefed-namespace", &neighbour])
        .await
        .success();
    let mut theirs = federation_testkit::federated(&settings(&neighbour, "theirs"), &[]);
    theirs["metadata"]["finalizers"] = ours["metadata"]["finalizers"].clone();
    let theirs = host.create(&theirs).await;
    let shared = our_definitions(host).await;
    federation.cli(["enable", "podtemplates"]).await.success();
    federation
        .cli(["disable", "cm", "--delete-crd", "--force"])
        .await
        .failure(&format!("{neighbour}/configmaps uses it"));

    // It deletes no federated object, so it does not ask.
    let output = federation.cli(["uninstall"]).await;
    assert_mentions(&output.stderr, "No manager has answered");
    output.success();
    assert_eq!(our_definitions(host).await, shared);
    assert!(host.list(&federation.system_object("FederatedTypeConfig", "")).await.is_empty());
    assert_eq!(host.get(&ours).await.unwrap()["metadata"]["finalizers"], Value::Null);
    assert_eq!(host.get(&theirs).await, Some(theirs));
    assert!(federation.a.get(&target).await.is_some());
}
