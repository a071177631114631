//! Templates, overrides and preferences that point elsewhere.

use futures::future::join_all;

use super::*;

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

#[tokio::test]
async fn nothing_that_an_editor_declares_leaves_their_namespace_kinds_or_members() {
    let f = two_members().members(&["host", "a", "c"]).taking_agents().start().await;
    f.join_pull("b").await;
    let (shop, bank) = (f.federated_namespace(&["host", "a", "b"]).await, f.federated_namespace(&["*"]).await);
    place(&f, &settings(&bank, "flags"), &["*"]).await;
    let editor = person(&f, "edit", &shop).await;
    let mut reserved = settings(&shop, "reserved");
    reserved["metadata"]["labels"] = json!({MANAGED: "false"});
    let reserved = f.a.create(&reserved).await;
    f.settle().await;
    f.forget_requests();

    let theirs = json!({"name": "flags", "namespace": bank});
    let owners =
        json!([{"apiVersion": "v1", "kind": "Namespace", "name": bank, "uid": "1", "blockOwnerDeletion": true}]);
    let marks = json!({
        "labels": {MANAGED: "false"},
        "annotations": {SOURCE: "north/uid/9", "kubefed.io/digest": "v1:0", "kubefed.io/paused": "true"},
    });
    let declare = |name: &str, template: Value, operation: Option<Value>| {
        let mut declared = federated(&settings(&shop, name), &["*"]);
        declared["spec"]["template"] = template;
        declared["spec"]["overrides"] = json!([{"clusterSelector": {}, "clusterOverrides": Vec::from_iter(operation)}]);
        declared
    };

    let unknown = [
        json!({"Kind": "Secret", "Metadata": theirs, "metadata": {"Namespace": bank}}),
        json!({"<<": {"kind": "Secret"}, "metadata": {"<<": theirs}}),
    ];
    for (number, template) in unknown.into_iter().enumerate() {
        let declared = editor.create(&declare(&format!("unknown-{number}"), template, None)).await;
        assert_mentions(wait_for_reason(&f, &declared, "a", "CreationFailed").await, "does not know");
        editor.delete(&declared).await;
        editor.wait_until_gone(&declared).await;
    }

    let harmless = [
        json!({"kind": "ClusterRole", "metadata": theirs}),
        json!({"metadata": {"generateName": "other-"}}),
        json!({"metadata": {"ownerReferences": owners}}),
        json!({"metadata": marks}),
    ];
    join_all(harmless.into_iter().enumerate().map(async |(number, template)| {
        let name = format!("harmless-{number}");
        let declared = editor.create(&declare(&name, template, None)).await;
        let remark = condition(&editor.wait_for(&declared, is_ready).await, "Ready")["message"].to_string();
        let has_owners = declared["spec"]["template"]["metadata"]["ownerReferences"].is_array();
        assert_eq!(remark.contains("ownerReferences are not propagated"), has_owners, "{remark}");
        editor.patch(&declared, set_mode("second")).await;
        for member in [&f.host, &f.a, &f.b] {
            let copy = member.wait_for(&settings(&shop, &name), |copy| copy["data"]["mode"] == "second").await;
            assert_mentions(&copy["metadata"]["annotations"][SOURCE], &uid(&declared));
            assert!(copy["metadata"]["ownerReferences"].is_null());
        }
        editor.delete(&declared).await;
        editor.wait_until_gone(&declared).await;
    }))
    .await;

    let set = |path: &str, value: Value| Some(json!({"path": path, "value": value}));
    let refused = [
        (set("/metadata/namespace", json!(bank)), "which object this is"),
        (set("/metadata/name", json!("../../other")), "which object this is"),
        (set("/kind", json!("Secret")), "which object this is"),
        (Some(json!({"op": "remove", "path": "/metadata/namespace"})), "which object this is"),
        (set("/metadata", json!({"namespace": f.system_namespace})), "the object's namespace"),
        (set("", json!({"metadata": theirs})), "the object's name"),
        (set("", json!({"apiVersion": RBAC, "kind": "ClusterRoleBinding"})), "the object's kind"),
        (set("/apiVersion", json!(RBAC)), "API group"),
        (Some(json!({"path": "/apiVersion", "valueTemplate": "v1/namespaces/${cluster.name}"})), "API group"),
        (set("/metadata/ownerReferences", owners), "cannot set ownerReferences"),
    ];
    join_all(refused.into_iter().enumerate().map(async |(number, (operation, words))| {
        let declared = editor.create(&declare(&format!("refused-{number}"), json!({}), operation)).await;
        for member in ["host", "a", "b"] {
            assert_mentions(wait_for_reason(&f, &declared, member, "ApplyOverridesFailed").await, words);
        }
    }))
    .await;
    for op in ["move", "copy"] {
        let operation = json!({"op": op, "from": "/data/mode", "path": "/metadata/namespace"});
        assert_eq!(editor.try_create(&declare(op, json!({}), Some(operation))).await.code, 422);
    }
    let regrouped = editor.create(&declare("regrouped", json!({"apiVersion": RBAC}), None)).await;
    assert_mentions(wait_for_reason(&f, &regrouped, "a", "ComputeResourceFailed").await, "API group");

    // An opt-out in the member is not the template's to end, and a status is not the editor's to bring.
    let mut claim = declare("reserved", json!({"metadata": {"labels": {MANAGED: "true"}}}), None);
    claim["status"] = json!({"observedGeneration": 1, "clusters": [{"name": "c"}]});
    assert_eq!(editor.create(&claim).await["status"], json!({"observedGeneration": -1}));
    wait_for_reason(&f, &claim, "a", "ManagedLabelFalse").await;
    editor.delete(&claim).await;
    editor.wait_until_gone(&claim).await;
    assert_eq!(f.a.get(&reserved).await, Some(reserved));

    let elsewhere = format!("../../{}/serviceaccounts/member-agent", f.system_namespace);
    for (account, reason) in [("member-agent", "CreationFailed"), (&elsewhere, "ComputeResourceFailed")] {
        let mut token = object("v1", "Secret", &shop, &unique("token"));
        (token["type"], token["stringData"]) = (json!(TOKEN_TYPE), json!({"namespace": f.system_namespace}));
        token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": account});
        let declared = editor.create(&federated(&token, &["b"])).await;
        assert_mentions(wait_for_reason(&f, &declared, "b", reason).await, "ServiceAccount");
    }

    let web = editor.create(&federated(&workload("Deployment", &shop, "web"), &["c"])).await;
    wait_for_reason(&f, &web, "c", "NamespaceNotFederated").await;
    let on_c = editor.create(&preference(&shop, "web", "FederatedDeployment", "c")).await;
    wait_for_verdict(&f, &on_c, "NoEligibleClusters").await;
    let regate = editor.create(&preference(&shop, &shop, "FederatedNamespace", "c")).await;
    wait_for_verdict(&f, &regate, "UnknownTargetKind").await;

    f.settle().await;
    for (cluster, write) in f.writes().into_iter().filter(|(_, write)| write.resource != "kubefedconfigs") {
        let is_record = cluster == "host" && (write.path.contains(".kubefed.io/") || write.resource == "events");
        let is_copy = cluster != "c" && write.resource == "configmaps" && !write.name.starts_with("refused");
        assert!(write.namespace == shop && (is_record || is_copy), "{cluster}: {write:?}");
        assert_ne!(write.resource, "federatednamespaces");
    }
}
