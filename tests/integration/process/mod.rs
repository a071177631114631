//! The manager as a process: who leads, which controllers run, and how it is configured and stopped.

mod configuration;
mod controllers;
mod election;
mod stopping;

use federation_testkit::{Federation, condition, object};
use serde_json::Value;

fn lease(f: &Federation) -> Value {
    object("coordination.k8s.io/v1", "Lease", &f.system_namespace, "kubefed-controller-manager")
}

fn config(f: &Federation) -> Value {
    f.system_object("KubeFedConfig", "kubefed")
}

/// Waits until the installation has this condition for its current spec, and returns its status.
async fn wait_for_condition(f: &Federation, type_: &str, status: &str) -> Value {
    let holds = |config: &Value| {
        let found = condition(config, type_);
        found["status"] == status && found["observedGeneration"] == config["metadata"]["generation"]
    };
    f.host.wait_for(&config(f), holds).await
}

/// Waits until the status gives a controller this state, and returns why it is off.
async fn wait_for_state(f: &Federation, name: &str, state: &str) -> String {
    let entry = |config: &Value| {
        let mut controllers = config["status"]["controllers"].as_array().into_iter().flatten();
        controllers.find(|each| each["name"] == name).cloned().unwrap_or_default()
    };
    entry(&f.host.wait_for(&config(f), |config| entry(config)["state"] == state).await)["message"].to_string()
}
