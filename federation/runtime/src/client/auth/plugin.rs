//! Runs a kubeconfig's credential plugin.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::{Duration, SystemTime},
};

use k8s_openapi::jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;
use tokio::{process::Command, time::timeout};

use super::credential::{Credential, bearer};
use crate::{
    client::error::ConnectError,
    config::input,
    pki::foreign::{expiry, key_pair},
    terminal::inert,
};

/// The deadline is long, since the plugin may be waiting for a login in a browser.
const DEADLINE: Duration = Duration::from_secs(120);
const VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredential {
    api_version: Option<String>,
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// No error quotes the plugin's standard output, which may hold the credential.
pub(super) async fn run(plugin: &ExecConfig) -> Result<Credential, ConnectError> {
    let version = plugin.api_version.as_deref().filter(|version| VERSIONS.contains(version));
    let version = version.ok_or_else(|| failed(format!("has an unsupported apiVersion: use {}", VERSIONS[0])))?;
    let program = plugin.command.as_deref().ok_or_else(|| failed("has no command"))?;
    let child = command(program, version, plugin)?.spawn().map_err(|cause| {
        let hint = plugin.install_hint.as_deref().filter(|hint| !hint.is_empty()).unwrap_or("install it");
        failed(format!("cannot be run ({}: {cause}): {}", inert(program), inert(hint)))
    })?;
    let output = timeout(DEADLINE, child.wait_with_output()).await;
    let output = output.map_err(|_| failed(format!("did not finish within {DEADLINE:?}")))?;
    let output = output.map_err(|cause| failed(format!("cannot be read: {cause}")))?;
    if !output.status.success() {
        return Err(failed(format!("{} failed ({})", inert(program), output.status)));
    }
    decode(&output.stdout, version)
}

fn command(program: &str, version: &str, plugin: &ExecConfig) -> Result<Command, ConnectError> {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
        return Err(failed("has interactiveMode Always, but standard input is not a terminal"));
    }
    let mut request = json!({"apiVersion": version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if let Some(cluster) = &plugin.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = plugin.env.iter().flatten();
    let variables = variables.filter_map(|entry| Some((entry.get("name")?, entry.get("value").map_or("", |it| it))));
    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", request.to_string());
    // Standard error is where a plugin tells the user how to log in.
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stderr(Stdio::inherit());
    command.stdout(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}

fn decode(output: &[u8], version: &str) -> Result<Credential, ConnectError> {
    let documents = input::documents(&String::from_utf8_lossy(output), "").unwrap_or_default();
    let decoded = documents.first().and_then(|document| document.decode().ok());
    let ExecCredential { api_version, status } =
        decoded.ok_or_else(|| failed("printed something other than an ExecCredential"))?;
    if api_version.as_deref() != Some(version) {
        return Err(failed(format!("answered in another apiVersion than {version}: correct that of the kubeconfig")));
    }
    let [token, certificate, key] = [status.token, status.client_certificate_data, status.client_key_data]
        .map(|field| field.filter(|text| !text.is_empty()));
    let certificate = match (certificate, key) {
        (Some(certificate), Some(key)) => Some(key_pair(certificate.as_bytes(), key.as_bytes())?),
        (None, None) if token.is_some() => None,
        _ => return Err(failed("printed neither a token nor a certificate with its key")),
    };
    let ends = [status.expiration_timestamp.map(SystemTime::from), certificate.as_ref().and_then(expiry)];
    Ok(Credential {
        authorization: token.as_deref().map(bearer).transpose()?,
        certificate: certificate.map(Into::into),
        expires: ends.into_iter().flatten().min(),
    })
}

fn failed(how: impl Into<String>) -> ConnectError {
    ConnectError::Plugin(how.into())
}
