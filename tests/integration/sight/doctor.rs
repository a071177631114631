//! `doctor`.

use std::process::Command;

use federation_testkit::{federated, object};

use super::*;
use crate::webhook::{self, Port};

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
    ExtraType::enable(&f, &format!("{}.example.com", unique("absent")), "Widget").await;
    cut_off(&f, "c").await;
    f.host.delete(&stuck).await;
    wait_for_reason(&f, &stuck, "c", "ClusterNotReady").await;
    let mut deployment = workload("Deployment", &f.system_namespace, "kubefed-controller-manager");
    deployment["spec"]["replicas"] = json!(0);
    f.host.create(&deployment).await;
    let bundle = f.scratch().join("support.tar.gz");
    let sick = on_host(&f, None, &["doctor", "-o", "json", "--bundle", bundle.to_str().unwrap()]).await;
    let found = findings(&sick).join("\n");
    for words in [
        "Failure rights: the account default may not get kubefedconfigs",
        "Failure members: c is not ready",
        "is not served in a, b",
        &format!(
            "Warning strays: these copies have no federated object, and are kept: ConfigMap {namespace}/stray in b\n"
        ),
        &format!("Failure deletions: these do not go: ConfigMap {namespace}/stuck"),
    ] {
        assert_mentions(&found, words);
    }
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
