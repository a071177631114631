//! The fleets, objects and waits that the slow tests share.

use std::{
    env,
    fmt::Debug,
    time::{Duration, Instant},
};

use federation_testkit::{Daemon, Federation, Setup, condition, config_map, federated};
use serde_json::{Value, json};
use tokio::time::sleep;

/// Only a failing test pays for it, so it allows for a machine that is busy with other work.
pub const LONG_PATIENCE: Duration = Duration::from_secs(600);
const PAYLOAD_BYTES: usize = 1024;

/// Control planes of the test's own, and the health checks that an installation has by default.
pub fn setup() -> Setup {
    let program = env::var_os("FEDERATION_PROGRAM").unwrap_or_else(|| env!("CARGO_BIN_EXE_federation").into());
    let default_probes = json!({"clusterHealthCheck": {"period": null, "timeout": null}});
    Federation::setup(program).own_fleet().config(default_probes)
}

/// Starts the manager with a in push mode and b in pull mode, and returns a namespace that is placed on both.
pub async fn push_and_pull(setup: Setup) -> (Federation, String) {
    let f = setup.taking_agents().members(&["a"]).start().await;
    f.c.plane.stop();
    f.join_pull("b").await;
    f.wait_until_ready("b").await;
    let namespace = f.federated_namespace(&["*"]).await;
    (f, namespace)
}

/// A ConfigMap with a kibibyte of data.
pub fn settings(namespace: &str, name: &str, mode: &str) -> Value {
    config_map(namespace, name, json!({"mode": mode, "payload": "x".repeat(PAYLOAD_BYTES)}))
}

pub fn everywhere(target: &Value) -> Value {
    federated(target, &["*"])
}

pub fn set_mode(mode: &str) -> Value {
    json!({"spec": {"template": {"data": {"mode": mode}}}})
}

pub fn is_propagated(federated: &Value) -> bool {
    let propagation = condition(federated, "Propagation");
    propagation["status"] == "True" && propagation["observedGeneration"] == federated["metadata"]["generation"]
}

pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// How often a manager or an agent has taken the lead, in all its runs.
pub fn terms(daemon: &Daemon) -> usize {
    daemon.log().matches("promoted as leader").count()
}

pub fn median<T: Copy + Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values[values.len() / 2]
}

/// Waits until `holds` accepts a value, with a pause between looks that are too costly to make often.
pub async fn poll<T: Debug>(
    pause: Duration,
    what: &str,
    mut observe: impl AsyncFnMut() -> T,
    holds: impl Fn(&T) -> bool,
) -> T {
    let start = Instant::now();
    loop {
        let seen = observe().await;
        if holds(&seen) {
            return seen;
        }
        assert!(start.elapsed() < LONG_PATIENCE, "waited {LONG_PATIENCE:?} until {what}; last saw {seen:#?}");
        sleep(pause).await;
    }
}
