//! The flags that say how the API server and agents reach the manager. Several controllers depend on each.

use federation_runtime::server::Address;
use serde::Serialize;
use std::net::IpAddr;

pub(crate) const SERVICE_PORT: u16 = 443;

pub(crate) const ADMISSION_PATH: &str = "/admit";
/// The name of the manager's Deployment in KubeFed's chart.
const DEPLOYMENT: &str = "kubefed-controller-manager";

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "endpoints")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct EndpointOptions {
    /// Where the host's API server reaches the --listen port, as https://HOST:PORT [default in a pod: through a Service]
    #[arg(long, value_name = "URL", value_parser = url, help_heading = "Serving")]
    pub webhook_url: Option<String>,
    /// Where to accept agents: :PORT, IP:PORT or off
    #[arg(long, value_name = "ADDRESS", default_value = "off", help_heading = "Pull members")]
    pub agent_listen: Address,
    /// The Deployment in the system namespace that runs this manager, for which it keeps a Service and a
    /// PodDisruptionBudget [default in a pod: kubefed-controller-manager]
    #[arg(long, value_name = "NAME", help_heading = "Controllers")]
    deployment: Option<String>,
}

impl EndpointOptions {
    pub fn accepts_agents(&self) -> bool {
        self.agent_listen != Address::Off
    }

    pub fn webhook_host(&self) -> Option<String> {
        host_of(&self.webhook_url.as_ref()?.parse().ok()?)
    }

    /// The name of the manager's own Deployment, or `None` outside a pod.
    pub(crate) fn deployment(&self) -> Option<&str> {
        let is_in_pod = || std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        self.deployment.as_deref().or_else(|| is_in_pod().then_some(DEPLOYMENT)).filter(|name| !name.is_empty())
    }
}

pub(crate) fn server_name(text: &str) -> Result<String, &'static str> {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-')
    };
    let is_name = text.strip_prefix("*.").unwrap_or(text).split('.').all(is_label) || text.parse::<IpAddr>().is_ok();
    is_name.then(|| text.into()).ok_or("give a DNS name or an IP address, without a port")
}

fn host_of(url: &http::Uri) -> Option<String> {
    server_name(url.host()?.trim_matches(['[', ']'])).ok()
}

/// Parses `--webhook-url`. A URL with a path is taken as it is, for a proxy that strips a prefix.
fn url(text: &str) -> Result<String, &'static str> {
    let is_usable = |url: &http::Uri| {
        let authority = url.authority().map_or("", http::uri::Authority::as_str);
        let has_bad_port = url.port_u16().map_or(url.host() != Some(authority), |port| port == 0);
        url.scheme_str() == Some("https") && host_of(url).is_some() && !has_bad_port && !text.contains(['?', '#', '@'])
    };
    let url = text.parse().ok().filter(is_usable).ok_or("give https://HOST:PORT, with no login or query")?;
    Ok(if url.path() == "/" { format!("{}{ADMISSION_PATH}", text.trim_end_matches('/')) } else { text.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_https_and_names_the_certificate() {
        for (text, expected) in [
            ("https://hook.example.com", Some(("https://hook.example.com/admit", "hook.example.com"))),
            ("https://[::1]:8443/", Some(("https://[::1]:8443/admit", "::1"))),
            ("https://10.0.0.7:8443/shop/admit", Some(("https://10.0.0.7:8443/shop/admit", "10.0.0.7"))),
            ("http://hook", None),
            ("hook:8443", None),
            ("https://hook:99999", None),
            ("https://me:secret@hook:1", None),
            ("https://hook/admit?x=1", None),
        ] {
            let options = EndpointOptions { webhook_url: url(text).ok(), agent_listen: Address::Off, deployment: None };
            assert_eq!(options.webhook_url.as_deref().zip(options.webhook_host().as_deref()), expected, "{text}");
        }
    }
}
