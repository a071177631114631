//! Chooses the manager's TLS port, on which the host's API server calls the webhook.

use anyhow::{Result, bail};
use serde_json::{Value, json};

use super::base::add_arguments;
use crate::args::global::UsageError;

const NAME: &str = "https";
const USUAL: u64 = 8443;
/// The control plane of a private GKE cluster reaches pods only on this port and on 443, which needs a privilege.
const ON_GKE: u64 = 10250;

/// Has the manager listen on the port that is `asked` for, else on that of the `running` Deployment, else on the one that
/// suits a host of this `gitVersion`.
pub fn set(deployment: &mut Value, asked: Option<u16>, running: &Value, host_version: &str) -> Result<()> {
    let deployed = || ports(running).find(|port| port["name"] == NAME)?["containerPort"].as_u64();
    let suitable = if host_version.contains("-gke") { ON_GKE } else { USUAL };
    let number = asked.map(u64::from).or_else(deployed).unwrap_or(suitable);
    if let Some(taken) = ports(deployment).find(|port| port["containerPort"] == number) {
        let purpose = taken["name"].as_str().unwrap_or_default();
        bail!(UsageError(format!("{number} is the pod's port for {purpose}: choose another --secure-port")));
    }
    let all = ports(deployment).cloned().chain([json!({"name": NAME, "containerPort": number})]).collect();
    deployment["spec"]["template"]["spec"]["containers"][0]["ports"] = all;
    add_arguments(deployment, [format!("--listen=:{number}")]);
    Ok(())
}

fn ports(deployment: &Value) -> impl Iterator<Item = &Value> {
    let containers = deployment["spec"]["template"]["spec"]["containers"].as_array().into_iter().flatten();
    containers.filter(|it| it["name"] == "controller-manager").filter_map(|it| it["ports"].as_array()).flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_port(name: &str, number: u16) -> Value {
        let container = json!({"name": "controller-manager", "ports": [{"name": name, "containerPort": number}]});
        json!({"spec": {"template": {"spec": {"containers": [container]}}}})
    }

    #[test]
    fn the_flag_wins_over_the_deployed_port_and_that_over_the_hosts_default() {
        for (asked, running, version, expected) in [
            (None, Value::Null, "v1.34.3", Some("--listen=:8443")),
            (None, Value::Null, "v1.33.4-gke.1172000", Some("--listen=:10250")),
            (None, with_port(NAME, 8443), "v1.33.4-gke.1172000", Some("--listen=:8443")),
            (Some(9443), with_port(NAME, 8443), "v1.34.3", Some("--listen=:9443")),
            (Some(8080), Value::Null, "v1.34.3", None),
        ] {
            let mut deployment = with_port("health", 8080);
            let is_set = set(&mut deployment, asked, &running, version).is_ok();
            let flag = deployment["spec"]["template"]["spec"]["containers"][0]["args"][0].as_str();
            assert_eq!((is_set, flag), (expected.is_some(), expected), "{asked:?} on {version}");
        }
    }
}
