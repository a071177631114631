//! `doctor`.

use std::process::Command;

use federation_testkit::{Request, federated, object};

use super::*;
use crate::{
    tenants::token_for,
    webhook::{self, Port},
};

/// Each finding that is not fine, as `Severity check: message`.
fn findings(output: &Output) -> Vec<String> {
    let all = json_of(output)["findings"].take();
    let notable = all.as_array().unwrap().iter().filter(|finding| finding["severity"] != "Ok");
    let line = |finding: &Value| {
        assert!(finding["severity"] == "Skipped" || finding["remedy"].is_string(), "{finding}");
        let [severity, check, message] = ["severity", "check", "message"].map(|field| finding[field].as_str().unwrap());
        format!("{severity} {check}: {message}")
    };
    notable.map(line).collect()
}

#[tokio::test]
async fn doctor_passes_a_sound_fleet_names_each_fault_and_bundles_no_secret() {
    let port = Port::free();
    let flags = port.flags(&port);
    let (f, namespace) = mixed_fleet(two_members().manager_flags(&[&flags[0], &flags[1]])).await;
    let mut secret = federated(&login(&namespace, "hunter2"), &["a", "b"]);
    secret["metadata"]["annotations"] = json!({"kubectl.kubernetes.io/last-applied-configuration": "hunter2"});
    deliver(&f, &secret).await;
    let stuck = place(&f, &settings(&namespace, "stuck"), &["c"]).await;
    webhook::wait_until_guarded(&f, &namespace).await;
    f.wait_until_started().await;
    let sound = on_host(&f, None, &["doctor", "-o", "json"]).await;
    assert_eq!(
        findings(&sound),
        ["Skipped rights: there is no Deployment kubefed-controller-manager, so the manager's account is unknown"]
    );
    sound.success();

    let mut stray = settings(&namespace, "stray");
    stray["metadata"]["labels"][MANAGED] = json!("true");
    stray["metadata"]["annotations"][SOURCE] =
        f.a.get(&login(&namespace, "")).await.unwrap()["metadata"]["annotations"][SOURCE].take();
    f.b.create(&stray).await;
    let group = format!("{}.example.com", unique("absent"));
    let (widgets, _) = tokio::join!(ExtraType::enable(&f, &group, "Widget"), ExtraType::enable(&f, &group, "Unused"));
    let widget = widgets.federated(&object(&format!("{group}/v1"), "Widget", &namespace, "one"), &["a", "b"]);
    let widget = f.host.create(&widget).await;
    for member in ["a", "b"] {
        wait_for_reason(&f, &widget, member, "TypeNotServed").await;
    }
    cut_off(&f, "c").await;
    f.host.delete(&stuck).await;
    wait_for_reason(&f, &stuck, "c", "ClusterNotReady").await;
    let mut deployment = workload("Deployment", &f.system_namespace, "kubefed-controller-manager");
    deployment["spec"]["replicas"] = json!(0);
    deployment["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["federation", "manager"]);
    f.host.create(&deployment).await;
    let bundle = f.scratch().join("support.tar.gz");
    let sick = on_host(&f, None, &["doctor", "-o", "json", "--bundle", bundle.to_str().unwrap()]).await;
    let found = findings(&sick).join("\n");
    for words in [
        "Failure rights: the account default may not get kubefedconfigs",
        "Failure members: c is not ready",
        "is not served in a, b",
        "Skipped strays: these could not be asked: c",
        &format!(
            "Warning strays: these copies have no federated object, and are kept: ConfigMap {namespace}/stray in b\n"
        ),
        &format!("Failure deletions: these do not go: ConfigMap {namespace}/stuck"),
    ] {
        assert_mentions(&found, words);
    }
    assert!(!found.contains(&format!("unuseds.{group}")), "{found}");
    sick.failure("must be mended");
    let packed = String::from_utf8(Command::new("tar").arg("-xzOf").arg(&bundle).output().unwrap().stdout).unwrap();
    assert_mentions(&packed, "\"name\": \"login\"");
    assert_mentions(&packed, "c is not ready");
    assert_no_secret(&packed);
    assert!(!packed.contains(&f.a.relay.access().token));

    f.manager.stop().await;
    let config = f.system_object("KubeFedConfig", "kubefed");
    f.host
        .patch_subresource(
            &config,
            "status",
            json!({"status": {"versions": [{"name": "manager", "version": "0.0.1"}]}}),
        )
        .await;
    let expired = json!({"status": {"agent": {"certificateExpiryTime": "2020-01-01T00:00:00Z"}}});
    f.host.patch_subresource(&f.system_object("KubeFedCluster", "b"), "status", expired).await;
    let definition =
        object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", "rolloutpolicies.scheduling.kubefed.io");
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/failure";
    let lost = f.host.get(&definition).await.unwrap().pointer(field).unwrap().clone();
    f.host.patch(&definition, json!([{"op": "remove", "path": field}])).await;
    let found = findings(&on_host(&f, None, &["doctor", "-o", "json"]).await).join("\n");
    f.host.patch(&definition, json!([{"op": "add", "path": field, "value": lost}])).await;
    for words in [
        "Failure crds: these lack fields of this release: rolloutpolicies",
        "Failure leader: no manager leads",
        "Failure webhook: the API server does not reach it",
        "Failure expiry: the certificate of b's agent has expired",
        "Warning versions: the manager is of release 0.0.1, but not these agents: b",
    ] {
        assert_mentions(&found, words);
    }

    let slow_clock = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_mins(10);
    let renewal =
        json!({"holderIdentity": "slow", "leaseDurationSeconds": 120, "renewTime": format!("{slow_clock:.6}")});
    let lease = object("coordination.k8s.io/v1", "Lease", &f.system_namespace, "kubefed-controller-manager");
    f.host.patch(&lease, json!({"spec": renewal})).await;
    let found = findings(&on_host(&f, None, &["doctor", "-o", "json"]).await).join("\n");
    assert_mentions(&found, "Warning clocks: the clock of the leading manager is 60");
    assert!(found.contains(" s behind that of") && !found.contains("no manager leads"), "{found}");
}

#[tokio::test]
async fn doctor_fails_for_a_refused_copy_and_tells_a_takeover_and_a_full_etcd_from_a_missing_manager() {
    let (f, namespace) = with_namespace(two_members().members(&["a"])).await;
    let doctor = async || on_host(&f, None, &["doctor", "-o", "json"]).await;
    let declared = place(&f, &settings(&namespace, "app"), &["a"]).await;
    f.host.patch(&declared, json!({"spec": {"template": {"data": {"no spaces": ""}}}})).await;
    wait_for_reason(&f, &declared, "a", "UpdateFailed").await;
    let output = doctor().await;
    assert_mentions(
        findings(&output).join("\n"),
        &format!("Failure objects: these have problems: ConfigMap {namespace}/app (UpdateFailed)"),
    );
    output.failure("must be mended");
    // Who may not look is not told that all is well.
    let outsider = token_for(&f, "view", &namespace).await;
    let blind = on_host(&f, Some(&outsider), &["doctor"]).await;
    assert_eq!(blind.code, Some(2), "{blind:?}");
    assert_mentions(blind.stderr, "could not be made in full: leader, members, objects");

    f.manager.stop().await;
    let lease = object("coordination.k8s.io/v1", "Lease", &f.system_namespace, "kubefed-controller-manager");
    f.host.delete(&lease).await;
    let account = object("v1", "ServiceAccount", &f.system_namespace, "default");
    let before = f.host.wait_for(&account, |_| true).await;
    f.host.create(&federated(&settings(&namespace, "new"), &["a"])).await;
    let found = findings(&doctor().await).join("\n");
    assert_mentions(&found, "Failure leader: no manager leads");
    assert_mentions(&found, &format!("no manager has reported on the present spec of ConfigMap {namespace}/new"));
    assert_eq!(f.host.get(&account).await, Some(before));
    let is_stored =
        |it: &Request| it.is_write() && !it.query.contains("dryRun") && it.resource != "subjectaccessreviews";
    let full = f.host.relay.on(is_stored).fail_with(500, "etcdserver: mvcc: database space exceeded");
    assert_mentions(findings(&doctor().await).join("\n"), "Failure leader: the host's etcd is at its quota");
    full.lift();

    let mut kubefed = workload("Deployment", &f.system_namespace, "kubefed-controller-manager");
    kubefed["spec"]["replicas"] = json!(0);
    kubefed["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["/hyperfed/controller-manager"]);
    let mut lock = object("v1", "ConfigMap", &f.system_namespace, "kubefed-controller-manager");
    let record = json!({"holderIdentity": "kubefed_1", "leaseDurationSeconds": 600});
    lock["metadata"]["annotations"] = json!({"control-plane.alpha.kubernetes.io/leader": record.to_string()});
    tokio::join!(f.host.create(&kubefed), f.host.create(&lock));
    let output = doctor().await;
    let found = findings(&output).join("\n");
    assert_mentions(&found, "Warning leader: KubeFed leads");
    assert_mentions(&found, "Skipped rights: the Deployment kubefed-controller-manager runs another program");
    assert!(!output.stdout.contains("helm upgrade"), "{output:?}");
}
