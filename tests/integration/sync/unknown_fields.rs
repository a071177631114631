//! Fields that a member does not know.

use federation_testkit::{Cluster, federated, is_ready, member_status, object, unique};
use serde_json::{Value, json};

use super::{fixtures::*, forecasts::*};

const UNKNOWN_FIELDS: &str = "kubefed.io/unknown-fields";

/// Installs a CRD whose spec has these fields.
async fn install_gadgets(member: &Cluster, group: &str, fields: &[&str]) {
    let properties = Value::from_iter(fields.iter().map(|field| (*field, json!({"type": "string"}))));
    let mut definition = definition(group, "v1", "Gadget");
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
    install(member, &definition).await;
}

fn login(namespace: &str, field: &str) -> Value {
    let mut secret = object("v1", "Secret", namespace, "login");
    secret[field] = json!({"password": "hunter2"});
    secret
}

fn set_template(template: Value) -> Value {
    json!({"spec": {"template": template}})
}

#[tokio::test]
async fn a_misspelt_field_is_refused_with_the_nearest_name_and_changes_no_copy() {
    let (f, namespace) = start().await;
    let target = login(&namespace, "stringData");
    let declared = place(&f, &target, &["a"]).await;
    let copy = f.a.get(&target).await;

    let misspelt = federated(&login(&namespace, "stringdata"), &["a", "b"]);
    assert_eq!(foretell(&f, &misspelt).await, ["Refused ab"]);
    f.host.patch(&declared, json!([{"op": "replace", "path": "/spec", "value": misspelt["spec"]}])).await;
    for (member, reason) in [("a", "UpdateFailed"), ("b", "CreationFailed")] {
        let message = wait_for_reason(&f, &declared, member, reason).await;
        assert!(
            message.contains("/stringdata (did you mean stringData?)") && !message.contains("hunter2"),
            "{message}"
        );
    }
    assert_eq!((f.a.get(&target).await, f.b.get(&target).await), (copy, None));
    edit(&f, &declared, set_template(json!({"stringdata": null, "stringData": target["stringData"]}))).await;

    // KubeFed wrote this copy, and the field was misspelt before its takeover.
    f.manager.stop().await;
    let mut old = settings(&namespace, "old");
    old["metadata"]["labels"] = json!({MANAGED: "true"});
    let copy = f.a.as_manager("controller-manager").create(&old).await;
    let mut declared = federated(&old, &["a"]);
    declared["spec"]["template"] = json!({"Data": old["data"]});
    f.host.create(&declared).await;
    f.manager.start();
    assert_mentions(wait_for_reason(&f, &declared, "a", "UpdateFailed").await, "/Data");
    assert_eq!(f.a.get(&old).await, Some(copy));
}

#[tokio::test]
async fn a_field_that_has_synced_goes_on_to_new_members_and_excuses_no_other() {
    let (f, namespace) = start().await;
    let mut target = settings(&namespace, "flags");
    (target["metadata"]["labels"], target["legacy"]) = (json!({MANAGED: "true"}), true.into());
    f.manager.stop().await;
    f.a.as_manager("controller-manager").create(&target).await;
    let declared = f.host.create(&federated(&target, &["a"])).await;
    f.manager.start();
    let declared = f.host.wait_for(&declared, is_ready).await;
    assert_eq!(declared["status"]["ignoredFields"], json!(["/legacy"]));
    edit(&f, &declared, set_mode("second")).await;

    let mut slip = place_on(&["a", "b"]);
    slip["spec"]["template"] = json!({"data": null, "dta": {"mode": "third"}});
    f.host.patch(&declared, slip).await;
    for (member, reason) in [("a", "UpdateFailed"), ("b", "CreationFailed")] {
        assert_mentions(wait_for_reason(&f, &declared, member, reason).await, "does not know /dta");
    }
    assert_eq!(f.a.get(&target).await.unwrap()["data"]["mode"], "second");

    // The only copy that has synced with the field goes in the same edit.
    let mut moved = place_on(&["b"]);
    moved["spec"]["template"] = json!({"dta": null, "data": {"mode": "third"}});
    assert_mentions(&member_status(&edit(&f, &declared, moved).await, "b")["message"], "/legacy");
    f.b.delete(&target).await;
    f.b.wait_for(&target, |copy| copy["data"]["mode"] == "third").await;

    f.host.patch(&declared, set_template(json!({"legacy": null}))).await;
    f.host.wait_for(&declared, |object| is_ready(object) && object["status"]["ignoredFields"].is_null()).await;
}

#[tokio::test]
async fn a_refused_field_arrives_once_the_members_crd_has_it() {
    let (f, namespace) = start().await;
    let group = format!("{}.example.com", unique("fields"));
    install_gadgets(&f.a, &group, &["size"]).await;
    let gadgets = ExtraType::enable(&f, &group, "Gadget").await;
    let mut target = object(&format!("{group}/v1"), "Gadget", &namespace, "one");
    target["spec"] = json!({"size": "large", "colour": "red"});
    let declared = f.host.create(&gadgets.federated(&target, &["a"])).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "CreationFailed").await, "/spec/colour");

    install_gadgets(&f.a, &group, &["size", "colour"]).await;
    f.a.wait_for(&target, |copy| copy["spec"] == target["spec"]).await;
}

#[tokio::test]
async fn with_the_annotation_a_member_goes_without_a_field_until_it_knows_it() {
    let (f, namespace) = start().await;
    let group = format!("{}.example.com", unique("fields"));
    tokio::join!(install_gadgets(&f.a, &group, &["size"]), install_gadgets(&f.b, &group, &["size", "colour"]));
    let gadgets = ExtraType::enable(&f, &group, "Gadget").await;
    let mut target = object(&format!("{group}/v1"), "Gadget", &namespace, "one");
    target["spec"] = json!({"size": "large", "colour": "red"});
    let mut declared = gadgets.federated(&target, &["a", "b"]);
    declared["metadata"]["annotations"] = json!({UNKNOWN_FIELDS: "ignore"});
    f.host.create(&declared).await;
    assert_mentions(wait_for_reason(&f, &declared, "a", "CreationFailed").await, "kubefed.io/unknown-fields=Ignore");

    let stored = edit(&f, &declared, annotate(UNKNOWN_FIELDS, Some("Ignore"))).await;
    assert_mentions(&member_status(&stored, "a")["message"], "does not know /spec/colour");
    assert_eq!(f.a.get(&target).await.unwrap()["spec"], json!({"size": "large"}));
    assert_eq!(f.b.get(&target).await.unwrap()["spec"], target["spec"]);

    f.settle().await;
    f.forget_requests();
    f.restart().await;
    f.a.relay.wait_for_request(|request| request.name == "one" && request.parameter("dryRun").is_some()).await;
    f.members_stay_quiet().await;
    assert!(f.a.relay.writes().is_empty(), "{:?}", f.a.relay.writes());

    install_gadgets(&f.a, &group, &["size", "colour"]).await;
    f.a.wait_for(&target, |copy| copy["spec"] == target["spec"]).await;
    let stored = f.host.wait_for(&declared, |object| object["status"]["ignoredFields"].is_null()).await;
    assert!(!stored["status"].to_string().contains("colour") && member_status(&stored, "a")["lastDrift"].is_null());
}

#[tokio::test]
async fn the_annotation_shows_in_diff_and_explain_and_lets_no_misspelling_empty_a_copy() {
    let (f, namespace) = start().await;
    let target = login(&namespace, "stringData");
    let mut declared = federated(&target, &["a"]);
    declared["metadata"]["annotations"] = json!({UNKNOWN_FIELDS: "Ignore"});
    deliver(&f, &declared).await;

    declared["spec"]["template"]["rotation"] = "daily".into();
    let path = f.scratch().join("edited.json");
    std::fs::write(&path, declared.to_string()).unwrap();
    let foretold = f.cli(["diff", "-f", path.to_str().unwrap()]).await.stdout;
    assert_mentions(foretold, "the member does not know /rotation, and ignores it");
    edit(&f, &declared, set_template(json!({"rotation": "daily"}))).await;
    let explained = f.cli(["explain", "secret", "login", "-n", &namespace]).await.success();
    assert_mentions(&explained, "gets the copy without that field");
    assert_mentions(&explained, "does not know /rotation");

    let copy = f.a.get(&target).await;
    f.host.patch(&declared, set_template(json!({"stringData": null, "stringdata": target["stringData"]}))).await;
    assert_mentions(
        wait_for_reason(&f, &declared, "a", "UpdateFailed").await,
        "/stringdata (did you mean stringData?)",
    );
    assert_eq!(f.a.get(&target).await, copy);
}
