//! The KubeFedConfig applies live, and its status tells of the installation.

use federation_testkit::{condition, federated, is_ready, member_status};
use serde_json::{Value, json};

use super::{config, wait_for_condition, wait_for_state};
use crate::fixtures::*;

fn gate(name: &str, setting: &str) -> Value {
    json!({"spec": {"featureGates": [{"name": name, "configuration": setting}]}})
}

#[tokio::test]
async fn settings_apply_live_and_a_bad_one_keeps_the_last_good_value_across_a_restart() {
    let (f, namespace) = start().await;
    let flags = settings(&namespace, "flags");
    let declared = place(&f, &flags, &["*"]).await;

    f.host.patch(&config(&f), gate("PushReconciler", "Disabled")).await;
    assert_mentions(wait_for_state(&f, "types", "NotRunning").await, "PushReconciler is off");
    f.host.patch(&declared, set_mode("second")).await;
    f.stays_quiet().await;
    f.host.patch(&config(&f), gate("SchedulerPreferences", "Disabled")).await;
    f.a.wait_for(&flags, |copy| copy["data"]["mode"] == "second").await;
    wait_for_state(&f, "replicas", "NotRunning").await;

    f.settle().await;
    f.forget_requests();
    let id = f.host.get(&config(&f)).await.unwrap()["spec"]["federationID"].clone();
    let probes = |period| json!({"clusterHealthCheck": {"period": period}});
    f.host.patch(&config(&f), json!({"spec": probes("300ms")})).await;
    f.host
        .wait_for(&config(&f), |now| now["status"]["effectiveConfiguration"]["clusterHealthCheck"]["period"] == "300ms")
        .await;
    let mut mixed = probes("1ns");
    (mixed["syncController"], mixed["federationID"]) = (json!({"adoptResources": "Disabled"}), json!(null));
    f.host.patch(&config(&f), json!({"spec": mixed})).await;
    f.host.wait_for(&config(&f), |now| now["spec"]["federationID"] == id).await;
    let reported = wait_for_condition(&f, "Degraded", "True").await;
    assert_mentions(&condition(&reported, "Degraded")["message"], "spec.clusterHealthCheck");
    assert_eq!(reported["status"]["effectiveConfiguration"]["clusterHealthCheck"]["period"], "300ms");
    f.settle().await;
    let others: Vec<_> = f.writes().into_iter().filter(|(_, write)| write.resource != "kubefedconfigs").collect();
    assert_eq!(format!("{others:?}"), "[]", "restarting controllers wrote");

    let local = f.a.create(&settings(&namespace, "local")).await;
    let clashing = f.host.create(&federated(&settings(&namespace, "local"), &["a"])).await;
    wait_for_reason(&f, &clashing, "a", "AlreadyExists").await;
    f.settle().await;
    f.forget_requests();
    f.manager.restart().await;
    f.a.relay.wait_for_request(|request| request.resource == "configmaps" && request.is_watch()).await;
    f.stays_quiet().await;
    assert_eq!(f.host.get(&config(&f)).await.unwrap()["status"], reported["status"]);

    let mut mended = probes("250ms");
    mended["syncController"] = json!({"adoptResources": "Enabled"});
    f.host.patch(&config(&f), json!({"spec": mended})).await;
    wait_for_condition(&f, "Degraded", "False").await;
    f.host.wait_for(&clashing, |object| is_ready(object) && member_status(object, "a")["status"].is_null()).await;
    assert_eq!(uid_in(&f.a, &local).await, Some(uid(&local)));
}

#[tokio::test]
async fn a_lost_member_degrades_the_installation_after_a_while_and_leaves_it_available() {
    let f = two_members().manager_flags(&["--degraded-inertia=4s"]).start().await;
    let status = wait_for_condition(&f, "Available", "True").await["status"].clone();
    assert_eq!(status["versions"][0], json!({"name": "manager", "version": env!("CARGO_PKG_VERSION")}));
    assert_mentions(&status["versions"][1]["version"], "v1.");
    let members =
        json!({"group": "core.kubefed.io", "resource": "kubefedclusters", "namespace": f.system_namespace, "name": ""});
    assert!(status["relatedObjects"].as_array().unwrap().contains(&members), "{status}");

    cut_off(&f, "b").await;
    assert_eq!(f.host.get(&config(&f)).await.unwrap()["status"], status);
    let degraded = wait_for_condition(&f, "ClustersDegraded", "True").await;
    assert_eq!(condition(&degraded, "ClustersDegraded")["message"], "not ready: b");
    let states =
        ["Available", "Progressing", "Degraded", "Upgradeable"].map(|type_| &condition(&degraded, type_)["status"]);
    assert_eq!(states, ["True", "False", "True", "True"]);
    f.b.relay.resume();
    wait_for_condition(&f, "Degraded", "False").await;
}

#[tokio::test]
async fn kubefeds_ways_to_supply_a_config_work_but_never_change_the_scope() {
    let f = two_members().members(&[]).without_manager().start().await;
    f.host.delete(&config(&f)).await;
    f.manager.start_with(|command| command.env("DEFAULT_KUBEFED_SCOPE", "Namespaced"));
    assert_eq!(wait_for_condition(&f, "Available", "True").await["spec"]["scope"], "Namespaced");
    f.manager.stop().await;

    let file = f.scratch().join("config.yaml");
    let flag = format!("--kubefed-config={}", file.display());
    let save = |scope: &str| {
        let mut given = config(&f);
        given["spec"] = json!({"scope": scope, "syncController": {"adoptResources": "Disabled"}});
        std::fs::write(&file, given.to_string()).unwrap();
    };
    save("Cluster");
    f.cli(["manager", &flag]).await.failure("has the scope Namespaced, which cannot become Cluster");
    save("Namespaced");
    f.manager.start_with_flags(&[&flag]);
    f.host.wait_for(&config(&f), |now| now["spec"]["syncController"]["adoptResources"] == "Disabled").await;
}
