//! The registry: start-up, missing APIs, service accounts and supervision.

use std::collections::BTreeSet;

use federation_testkit::{Request, condition, config_map, federated, is_ready, object};
use http::Method;
use serde_json::json;

use super::{wait_for_condition, wait_for_state};
use crate::{fixtures::*, membership::text};

fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).map_or("", |value| value.to_str().unwrap())
}

/// The controller that the user agent names.
fn caller(request: &Request) -> &str {
    header(request, "user-agent").split(['(', ')']).nth(1).unwrap_or_default()
}

#[tokio::test]
async fn the_start_waits_for_the_host_and_a_controller_for_its_api() {
    let f = two_members().members(&["a"]).without_manager().start().await;
    let starting = f.host.relay.on(|request| request.path == "/readyz").fail(500);
    let missing =
        f.host.relay.on(|request| request.path.starts_with("/apis/scheduling.kubefed.io/v1alpha1/")).fail(404);
    let unlisted = f.host.relay.on(|request| request.path == "/apis/scheduling.kubefed.io/v1alpha1");
    let unlisted = unlisted.answer(|_| json!({"groupVersion": "scheduling.kubefed.io/v1alpha1", "resources": []}));
    f.manager.start_with_flags(&["--degraded-inertia=0s"]);
    starting.wait_for_hits(2).await;
    assert_eq!(f.host.relay.requests_where(|request| request.path != "/readyz").len(), 0);
    starting.lift();

    let config = wait_for_condition(&f, "ReplicasDegraded", "True").await;
    assert_mentions(&condition(&config, "Degraded")["message"], "skipped until the host serves replicascheduling");
    assert_eq!(condition(&config, "Available")["status"], "True");
    let namespace = f.federated_namespace(&["*"]).await;
    place(&f, &settings(&namespace, "flags"), &["*"]).await;

    missing.lift();
    unlisted.lift();
    wait_for_condition(&f, "Degraded", "False").await;
    place(&f, &workload("Deployment", &namespace, "web"), &["*"]).await;
    let requests = f.host.relay.requests();
    let callers = |resource: &str| -> BTreeSet<&str> {
        requests.iter().filter(|request| request.resource == resource && request.is_write()).map(caller).collect()
    };
    assert_eq!(callers("leases"), ["leader-election"].into());
    assert_eq!(callers("kubefedclusters"), ["clusters"].into());
    assert_eq!(callers("federatedconfigmaps"), ["types"].into());
}

#[tokio::test]
async fn a_rolling_update_can_switch_accounts_on() {
    let f = two_members().members(&["a"]).start().await;
    let namespace = f.federated_namespace(&["a"]).await;
    let successor = f.manager.replica();
    successor.start_with_flags(&["--use-service-account-credentials"]);
    successor.wait_for_log("waiting for the service account").await;
    successor.port("health checks").await.wait_for("/readyz", 200).await;

    f.manager.stop().await;
    deliver(&f, &federated(&config_map(&namespace, "flags", json!({})), &["a"])).await;
    successor.stop().await;
}

#[tokio::test]
async fn each_controller_works_with_an_account_of_its_own_and_is_restarted_when_it_fails() {
    let f = two_members().without_manager().start().await;
    let flags = ["--use-service-account-credentials", "--degraded-inertia=0s"];
    let is_token = |request: &Request| request.name == "federation-types" && request.subresource == "token";
    let refused = f.host.relay.on(is_token).fail_with(500, "no signer");
    f.manager.start_with_flags(&flags);
    refused.wait_for_hits(3).await;
    assert_mentions(wait_for_finding(&f, "TypesDegraded", "no signer").await, "the controller types failed");
    wait_for_condition(&f, "Available", "False").await;
    f.wait_until_ready("a").await;
    refused.lift();

    let namespace = f.federated_namespace(&["*"]).await;
    let extra = ExtraType::enable(&f, "", "ResourceQuota").await;
    deliver(&f, &extra.federated(&object("v1", "ResourceQuota", &namespace, "quota"), &["a"])).await;
    let web = place(&f, &workload("Deployment", &namespace, "web"), &["*"]).await;
    let mut preference = object("scheduling.kubefed.io/v1alpha1", "ReplicaSchedulingPreference", &namespace, "web");
    preference["spec"] = json!({"targetKind": "FederatedDeployment", "totalReplicas": 6});
    f.host.patch(&super::config(&f), json!({"spec": {"controllerDuration": {"availableDelay": "100ms"}}})).await;
    f.host.create(&preference).await;
    f.a.wait_for(&workload("Deployment", &namespace, "web"), |copy| copy["spec"]["replicas"] == 3).await;
    f.host.delete(&web).await;
    f.host.wait_until_gone(&web).await;
    let broken = f.host.create(&federated(&config_map(&namespace, "bad", json!({"no key": ""})), &["a"])).await;
    wait_for_reason(&f, &broken, "a", "CreationFailed").await;
    f.host.relay.wait_for_request(|request| request.resource == "events" && request.code == Some(201)).await;
    wait_for_condition(&f, "Available", "True").await;

    // The new type's rights may trail its first watch.
    let is_denied = |request: &Request| request.code == Some(403) && request.resource != "federatedresourcequotas";
    assert_eq!(format!("{:?}", f.host.relay.requests_where(is_denied)), "[]");
    let requests = f.host.relay.requests();
    let may = async |controller: &str, path: &str| {
        let request = requests.iter().rfind(|request| caller(request) == controller).unwrap();
        let client = f.host.with_token(header(request, "authorization").trim_start_matches("Bearer "));
        client.request(Method::GET, path, "application/json", &json!(null)).await.code == 200
    };
    let secrets = format!("/api/v1/namespaces/{}/secrets", f.system_namespace);
    let objects = "/apis/types.kubefed.io/v1beta1/federatedsecrets";
    assert!(
        may("clusters", &secrets).await && !may("clusters", "/api/v1/secrets").await && !may("clusters", objects).await
    );
    assert!(may("types", objects).await && !may("types", &secrets).await && !may("operator-status", objects).await);

    f.manager.stop().await;
    f.host.relay.on(is_token).fail_with(500, "no signer");
    f.manager.start_with_flags(&[flags[0], "--fatal-controller-errors"]);
    f.manager.wait_for_exit().await.failure("no signer; that is fatal");
    assert_eq!(f.host.get(&super::lease(&f)).await.unwrap()["spec"]["holderIdentity"], json!(null));
}

#[tokio::test]
async fn controllers_and_flags_follow_the_config_file() {
    let f = two_members().members(&["a"]).without_manager().start().await;
    let file = f.scratch().join("manager.yaml");
    let flag = format!("--config={}", file.display());
    let save = |text: &str| std::fs::write(&file, text).unwrap();
    for (text, fault) in [
        ("workers: 4\nworker: 4", "line 2: worker: there is no such setting; did you mean workers?"),
        ("# pace\n\nworkers: 0", "line 3: workers: 0 is not in 1..=90"),
        ("resync-period: 5", "resync-period: give a duration such as"),
        ("controllers: ['*', -typs]", "controllers: there is no such controller"),
        ("leader-elect: maybe", "leader-elect: give one of true, false"),
        ("workers: [1, 2]", "workers: give one value"),
        ("kubeconfig: here", "kubeconfig: this cannot change while the manager runs"),
        ("load: {workers: 4}", "load: give a plain value"),
        ("leader-elect-renew-deadline: 1h", "must exceed the renew deadline"),
    ] {
        save(text);
        f.cli(["manager", &flag]).await.failure(fault);
    }

    save("\u{feff}controllers: ['*', -clusters]\r\nleader-elect: no # the flag wins\r\n");
    f.manager.start_with_flags(&[&flag, "--leader-elect"]);
    assert_mentions(wait_for_state(&f, "clusters", "NotRunning").await, "--controllers leaves it out");
    assert_mentions(wait_for_state(&f, "types", "NotRunning").await, "it needs the controller clusters");
    assert_eq!(f.a.relay.requests().len(), 0);
    assert_mentions(text(&f.host.get(&super::lease(&f)).await.unwrap()["spec"]["holderIdentity"]), "federation/");

    save("resync-period: 1s");
    let namespace = f.federated_namespace(&["*"]).await;
    let declared = place(&f, &settings(&namespace, "flags"), &["*"]).await;
    place(&f, &workload("Deployment", &namespace, "web"), &["*"]).await;
    f.settle().await;
    f.forget_requests();
    for (relay, resource) in [(&f.host.relay, "federatedconfigmaps"), (&f.a.relay, "deployments")] {
        let lists = async || relay.requests_where(|request| request.resource == resource && request.is_list()).len();
        federation_testkit::eventually("it resyncs twice", lists, |lists| *lists >= 2).await;
    }
    assert_eq!(format!("{:?}", f.writes()), "[]");

    save("controllers: nothing");
    let config = wait_for_condition(&f, "Upgradeable", "False").await;
    assert_mentions(&condition(&config, "Degraded")["message"], "line 1: controllers: there is no such controller");
    assert!(is_ready(&edit(&f, &declared, set_mode("second")).await));
    save("");
    wait_for_condition(&f, "Upgradeable", "True").await;
}
