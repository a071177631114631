//! The commands that look at the fleet, and what is shipped for other tools to look with.

mod browser;
mod dashboard;
mod diff;
mod doctor;
mod forecasts;
mod integrations;
mod stale_fields;
mod status;

use federation_testkit::{Access, Federation, Output, Setup, unique, write_kubeconfig};
use serde_json::{Value, json};

use crate::fixtures::*;

/// Members a and c in push mode and b in pull mode, and a namespace that is placed on all.
async fn mixed_fleet(setup: Setup) -> (Federation, String) {
    let f = setup.members(&["a", "c"]).taking_agents().start().await;
    f.join_pull("b").await;
    f.wait_until_ready("b").await;
    let namespace = f.federated_namespace(&["*"]).await;
    (f, namespace)
}

/// Runs a command for somebody who has a context for the host alone, with this token or the admin's.
async fn on_host(f: &Federation, token: Option<&str>, arguments: &[&str]) -> Output {
    let (path, host) = (f.scratch().join(unique("kubeconfig")), f.host.relay.access());
    let access = Access { token: token.unwrap_or(&host.token).into(), ..host.clone() };
    write_kubeconfig(&path, [&access]).unwrap();
    f.cli(arguments.iter().chain(&["--kubeconfig", path.to_str().unwrap()])).await
}

fn json_of(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?} is not JSON"))
}

fn login(namespace: &str, password: &str) -> Value {
    let mut secret = federation_testkit::object("v1", "Secret", namespace, "login");
    secret["stringData"] = json!({"user": "hunter-name", "password": password});
    secret
}

/// In plain or in base64.
#[track_caller]
fn assert_no_secret(text: &str) {
    assert!(!text.contains("hunter") && !text.contains("aHVudGVy"), "{text}");
}

#[track_caller]
fn assert_only_dry_runs(f: &Federation) {
    let stored: Vec<_> = f.writes().into_iter().filter(|(_, write)| !write.query.contains("dryRun=All")).collect();
    assert!(stored.is_empty(), "{stored:#?}");
}
