//! Health checks, metrics, diagnostics, logs and Events.

use std::{net::TcpStream, path::Path};

use federation_testkit::{Federation, Visitor, condition, eventually, object, unique};
use http::{Method, Version};
use serde_json::{Value, json};

use crate::fixtures::*;

/// A sample of each of KubeFed's metrics, with its labels.
const KUBEFED_SERIES: [&str; 22] = [
    r#"kubefedcluster_total{cluster="a",state="notready"}"#,
    r#"cluster_health_status_duration_seconds_bucket{le="12.5"}"#,
    "cluster_client_connection_duration_seconds_sum",
    r#"dispatch_operation_duration_seconds_sum{action="create"}"#,
    r#"controller_runtime_reconcile_total{controller="federatedtypeconfig",result="not_synced"}"#,
    r#"controller_runtime_reconcile_errors_total{controller="replicaschedulingpreference"}"#,
    r#"controller_runtime_reconcile_time_seconds_count{controller="federatedconfigmap"}"#,
    r#"controller_runtime_max_concurrent_reconciles{controller="federatedconfigmap"}"#,
    r#"controller_runtime_active_workers{controller="federatedconfigmap"}"#,
    "joined_cluster_total",
    "join_cluster_duration_seconds_count",
    "unjoin_cluster_duration_seconds_count",
    "reconcile_federated_resources_duration_seconds_count",
    r#"controller_runtime_reconcile_duration_seconds_count{controller="federatedconfigmap"}"#,
    r#"controller_runtime_reconcile_quantile_seconds_count{controller="federatedconfigmap"}"#,
    r#"workqueue_depth{name="federatedconfigmap"}"#,
    r#"workqueue_adds_total{name="federatedconfigmap"}"#,
    r#"workqueue_retries_total{name="federatedconfigmap"}"#,
    r#"workqueue_queue_duration_seconds_count{name="federatedconfigmap"}"#,
    r#"workqueue_work_duration_seconds_count{name="federatedconfigmap"}"#,
    r#"workqueue_unfinished_work_seconds{name="federatedconfigmap"}"#,
    r#"workqueue_longest_running_processor_seconds{name="federatedconfigmap"}"#,
];

async fn wait_for_metric(metrics: &Visitor, series: &str, holds: impl Fn(f64) -> bool) {
    eventually(series, async || metrics.metric(series).await, |value| value.is_some_and(&holds)).await;
}

/// Replaces the file in one step, as the kubelet does.
fn configure(file: &Path, settings: Value) {
    let draft = file.with_extension("new");
    std::fs::write(&draft, settings.to_string()).unwrap();
    std::fs::rename(draft, file).unwrap();
}

#[tokio::test]
async fn metrics_and_events_follow_the_fleet() {
    let (f, namespace) = start().await;
    let metrics = f.manager.port("metrics").await;
    let dispatched = |action| format!("dispatch_operation_duration_seconds_count{{action=\"{action}\"}}");
    let created_before = metrics.metric(&dispatched("create")).await.unwrap();
    let declared = place(&f, &settings(&namespace, "flags"), &["a", "b"]).await;
    edit(&f, &declared, set_mode("next")).await;
    edit(&f, &declared, place_on(&["a"])).await;
    for (action, count) in [("create", created_before + 2.0), ("update", 2.0), ("delete", 1.0)] {
        wait_for_metric(&metrics, &dispatched(action), |seen| seen == count).await;
    }
    for series in KUBEFED_SERIES {
        assert!(metrics.metric(series).await.is_some(), "{series} is missing");
    }
    let host_of_b = format!("host=\"{}\"", f.b.relay.access().url.trim_start_matches("https://"));
    let deletes_in_b = format!("rest_client_requests_total{{code=\"200\",{host_of_b},method=\"DELETE\"}}");
    for (series, least) in [(&*deletes_in_b, 1.0), ("process_resident_memory_bytes", 1e6), ("tokio_alive_tasks", 9.0)] {
        wait_for_metric(&metrics, series, |value| value >= least).await;
    }

    let standby = f.manager.replica();
    standby.start();
    standby.port("health checks").await.wait_for("/readyz", 200).await;
    let leading = r#"leader_election_master_status{name="kubefed-controller-manager"}"#;
    assert_eq!(
        [metrics.metric(leading).await, standby.port("metrics").await.metric(leading).await],
        [Some(1.0), Some(0.0)]
    );
    standby.stop().await;

    // The same failure twice is one Event.
    let errors = r#"controller_runtime_reconcile_errors_total{controller="federatedconfigmap"}"#;
    assert_eq!(metrics.metric(errors).await, Some(0.0));
    for count in [1, 2] {
        f.host.patch(&declared, json!({"spec": {"template": {"data": {"not a key": "x"}}}})).await;
        let counts = async || {
            let events = f.host.list(&object("v1", "Event", &namespace, "")).await;
            events.iter().map(|event| json!([event["reason"], event["count"]])).collect::<Vec<_>>()
        };
        eventually("the warning is counted", counts, |seen| *seen == [json!(["UpdateFailed", count])]).await;
        edit(&f, &declared, json!({"spec": {"template": {"data": {"not a key": null}}}})).await;
    }
    wait_for_metric(&metrics, errors, |errors| errors >= 2.0).await;
    let described = f.kubectl(["describe", "fcm", "flags", "-n", &namespace]).await.success();
    assert_mentions(described, "(x2 over");

    let state = |state| format!("kubefedcluster_total{{cluster=\"b\",state=\"{state}\"}}");
    assert_eq!(metrics.metric(&state("ready")).await, Some(1.0));
    cut_off(&f, "b").await;
    assert_eq!(
        (metrics.metric(&state("ready")).await, metrics.metric(&state("offline")).await),
        (Some(0.0), Some(1.0))
    );
    f.host.delete(&f.system_object("KubeFedCluster", "b")).await;
    let about_b = async || {
        let page = metrics.get("/metrics").await.text();
        page.lines()
            .filter(|line| line.contains("cluster=\"b\"") || line.contains(&host_of_b))
            .map(String::from)
            .collect()
    };
    eventually("the member's series are gone", about_b, Vec::is_empty).await;
}

#[tokio::test]
async fn a_replica_lives_without_its_host_and_its_ports_and_log_follow_the_config_file() {
    let f = Federation::setup(crate::BINARY).members(&[]).without_manager().start().await;
    let (file, taken) = (f.scratch().join("manager.json"), crate::webhook::Port::occupy());
    let wanted = taken.local_addr().unwrap();
    configure(&file, json!({"listen": wanted, "degraded-inertia": "0s"}));
    f.host.relay.refuse();
    f.manager.start_with(|command| command.arg("--config").arg(&file).env("PPROF_ALLOC_SAMPLE_RATE", "65536"));

    let health = f.manager.port("health checks").await;
    assert_eq!(health.get("/healthz").await.text(), "OK");
    assert_eq!(health.get("/livez?verbose").await.text(), "[+]ping ok\n[+]leader-election ok\nlivez check passed\n");
    assert_mentions(health.wait_for("/readyz", 500).await.text(), "[-]host-api failed: the host has not answered yet");
    assert_eq!(health.get("/readyz/cache-sync").await.code, 500);
    assert_eq!(health.get("/readyz?exclude=host-api&exclude=cache-sync").await.code, 200);
    f.host.relay.resume();
    health.wait_for("/readyz", 200).await;
    assert_eq!(health.get("/version").await.json()["version"], env!("CARGO_PKG_VERSION"));

    let installation = f.system_object("KubeFedConfig", "kubefed");
    let degraded = |config: &Value| condition(config, "Degraded")["status"] == "True";
    let reported = f.host.wait_for(&installation, degraded).await;
    assert_mentions(&condition(&reported, "Degraded")["message"], &format!("cannot serve HTTPS on {wanted}"));
    drop(taken);
    assert_eq!(f.manager.port("HTTPS").await.address, wanted);
    f.host.wait_for(&installation, |config| !degraded(config)).await;

    assert_eq!(health.get("/debug/pprof/heap").await.code, 404);
    configure(&file, json!({"listen": "127.0.0.1:0", "profiling": true, "logging-format": "json", "v": 4}));
    let moved = async || f.manager.port("HTTPS").await.address;
    let moved = eventually("the port moves", moved, |address| *address != wanted).await;
    assert!(TcpStream::connect(wanted).is_err());
    let configuration = health.get("/configz").await.json();
    assert_eq!(
        (&configuration["manager"]["v"], &configuration["kubefedconfig"]["scope"]),
        (&json!(4), &json!("Cluster"))
    );
    // Plain HTTP on the TLS port, which is worth a line only when debugging.
    Visitor::new(moved).try_get("/healthz").await.unwrap_err();
    let entries = async || f.manager.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let is_wanted = |entry: &Value| entry["level"] == "DEBUG" && entry["message"] == "a TLS handshake failed";
    eventually("it logs in JSON at the new level", entries, |entries: &Vec<_>| entries.iter().any(is_wanted)).await;

    let metrics = f.manager.port("metrics").await;
    let keep_busy = async || {
        loop {
            metrics.get("/metrics").await;
        }
    };
    // On a busy machine, a second has only a few samples.
    let profile = async || {
        let cpu =
            tokio::select! { cpu = health.get("/debug/pprof/profile?seconds=1") => cpu, never = keep_busy() => never };
        (cpu.code, cpu.text().contains("federation_runtime::telemetry::metrics::"))
    };
    eventually("a profile shows the scrapes", profile, |seen| *seen == (200, true)).await;
    assert_eq!(health.get("/debug/pprof/profile?seconds=301").await.code, 400);
    let heap = health.get("/debug/pprof/heap").await;
    assert!(["inuse_space", "federation_manager::"].iter().all(|word| heap.text().contains(word)), "{heap:?}");

    configure(&file, json!({"listen": "127.0.0.1:0", "serving": false}));
    let open = async || [health.address, metrics.address, moved].map(|address| TcpStream::connect(address).is_ok());
    eventually("every port closes", open, |open| *open == [false; 3]).await;
    f.manager.stop().await;
}

/// The token of a new service account, and its user name.
async fn new_account(f: &Federation, name: &str) -> (String, String) {
    f.host.create(&object("v1", "ServiceAccount", &f.system_namespace, name)).await;
    let token = f.kubectl(["create", "token", name, "-n", &f.system_namespace]).await.success();
    (token.trim().into(), format!("system:serviceaccount:{}:{name}", f.system_namespace))
}

#[tokio::test]
async fn the_tls_port_shows_diagnostics_to_those_whom_the_host_allows_on_a_standby_too() {
    let f = Federation::setup(crate::BINARY).members(&[]).manager_flags(&["--listen=127.0.0.1:0"]).start().await;
    let ((reader, reader_name), (stranger, _)) = (new_account(&f, "reader").await, new_account(&f, "stranger").await);
    let role = unique("metrics");
    f.kubectl(["create", "clusterrole", &role, "--verb=get", "--non-resource-url=/metrics"]).await.success();
    f.kubectl(["create", "clusterrolebinding", &role, "--clusterrole", &role, "--user", &reader_name]).await.success();
    f.manager.wait_for_log("promoted as leader").await;

    let (standby, file) = (f.manager.replica(), f.scratch().join("standby.json"));
    configure(&file, json!({}));
    standby.start_with_flags(&["--listen=127.0.0.1:0", "--v=6", "--config", file.to_str().unwrap()]);
    let bundle = object("v1", "ConfigMap", &f.system_namespace, "federation-ca-bundle");
    let bundle = f.host.wait_for(&bundle, |bundle| bundle["data"]["ca.crt"].is_string()).await;
    let tls = standby.port("HTTPS").await.trusting(bundle["data"]["ca.crt"].as_str().unwrap(), "localhost");
    assert_eq!(tls.wait_for("/readyz", 200).await.version, Version::HTTP_2);

    let code = async |token: &str, path| tls.with_token(token).get(path).await.code;
    for path in ["/metrics", "/configz", "/version", "/debug/pprof/profile", "/debug/pprof/heap"] {
        assert_eq!([tls.get(path).await.code, code("made-up", path).await], [401, 401], "{path}");
    }
    assert_mentions(tls.with_token(&reader).wait_for("/metrics", 200).await.text(), "process_start_time_seconds");
    assert_eq!([code(&reader, "/configz").await, code(&stranger, "/metrics").await], [403, 403]);
    assert_eq!(code(&f.host.relay.access().token, "/configz").await, 200);

    // While the host cannot say, a recent verdict stands and nobody new is let in.
    let outage = f.host.relay.on(|request| request.resource == "tokenreviews").fail_with(500, &stranger);
    assert_eq!([code(&reader, "/metrics").await, code(&stranger, "/configz").await], [200, 503]);
    assert_eq!(outage.hits(), 1);
    outage.lift();
    assert!(!standby.log().contains(&stranger) && !standby.log().contains(&reader));

    let unwell = f.host.relay.on(|request| request.path == "/readyz").fail(500);
    assert_mentions(tls.wait_for("/readyz", 500).await.text(), "[-]host-api failed: reason withheld");
    assert_mentions(tls.with_token(&reader).get("/readyz/host-api").await.text(), "reason withheld");
    let admin = tls.with_token(&f.host.relay.access().token);
    assert_mentions(admin.get("/readyz/host-api").await.text(), "the host does not answer");
    assert_eq!(tls.get("/livez").await.code, 200);
    unwell.lift();

    assert_eq!(tls.get("/admit").await.code, 405);
    assert_eq!(tls.send(Method::POST, "/admit", vec![b' '; 8 << 20].into()).await.unwrap().code, 413);
    configure(&file, json!({"http2": false}));
    let version = async || tls.try_get("/livez").await.ok().map(|page| page.version);
    eventually("HTTP/2 is no longer offered", version, |version| *version == Some(Version::HTTP_11)).await;
    f.kubectl(["delete", "clusterrole,clusterrolebinding", &role]).await.success();
}
