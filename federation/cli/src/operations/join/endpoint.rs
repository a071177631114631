//! The address of a push member where it is not the one in its context, as when that leads to a gateway which takes
//! only its own tokens.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use federation_crds::{core::KubeFedClusterSpec, marks::EXPLICIT_ENDPOINT_ANNOTATION};
use federation_deliver::{Connection, Credentials};
use federation_plan::fleet::credentials::Lifetime;
use federation_runtime::{ApiError, Request, config::flags::Switch};
use k8s_openapi::{ByteString, api::core::v1::ConfigMap};
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    args::names::dns_subdomain,
    client::{Client, ObjectRef, if_allowed},
    operations::membership::{registration::Membership, verify},
    terminal::output::inert,
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(8);

#[derive(clap::Args, Default)]
#[group(id = "push-mode", conflicts_with = "pull")]
pub struct EndpointOptions {
    /// Where the manager reaches the member's API server; "" for the context's server [default: as given before, else
    /// the context's server]
    #[arg(long, value_name = "URL", value_parser = endpoint)]
    pub api_endpoint: Option<String>,
    /// The name to expect in the certificate at --api-endpoint, if that is not its host
    #[arg(long, value_name = "NAME", value_parser = dns_subdomain, requires = "api_endpoint")]
    pub tls_server_name: Option<String>,
    /// Store --api-endpoint without trying it, because only the host can reach it
    #[arg(long, switch = false, requires = "api_endpoint")]
    pub skip_endpoint_check: bool,
}

impl EndpointOptions {
    /// Whether the stored settings go untried.
    pub fn is_unchecked(&self) -> bool {
        self.skip_endpoint_check && self.api_endpoint.as_deref().is_some_and(|url| !url.is_empty())
    }

    /// The spec that reaches the member at the address of these flags, or of those that it was last joined with. `None`
    /// if the context's own server is meant. This writes nothing, and sends no credential to the address.
    pub(super) async fn spec(
        &self,
        membership: &Membership<'_>,
        member: &Client,
    ) -> Result<Option<KubeFedClusterSpec>> {
        let earlier =
            membership.registered.as_ref().filter(|it| it.annotations().contains_key(EXPLICIT_ENDPOINT_ANNOTATION));
        let (url, server_name) = match (&self.api_endpoint, earlier) {
            (Some(url), _) => (url, &self.tls_server_name),
            (None, Some(earlier)) => (&earlier.spec.api_endpoint, &earlier.spec.tls_server_name),
            (None, None) => return Ok(None),
        };
        if url.is_empty() {
            return Ok(None);
        }
        // Of the context's settings only the proxy is kept. Its TLS settings are about another server.
        let of_context = verify::spec_from_context(member, "");
        let mut spec = KubeFedClusterSpec::new(url, "");
        (spec.proxy_url, spec.tls_server_name) = (of_context.proxy_url, server_name.clone());

        // No bundle stands for the public authorities.
        let mut bundles: Vec<_> = [own_authority(membership, member).await?, of_context.ca_bundle].into();
        bundles.retain(Option::is_some);
        bundles.push(None);
        let mut first_failure = None;
        for bundle in bundles {
            spec.ca_bundle = bundle;
            if self.skip_endpoint_check {
                return Ok(Some(spec));
            }
            match try_without_credentials(member, &spec).await {
                Ok(()) => return Ok(Some(spec)),
                Err(error) => drop(first_failure.get_or_insert(error)),
            }
        }
        bail!(
            "cannot reach the API server of context {:?} at {url}: {}\nCorrect --api-endpoint, or give \
             --tls-server-name if the certificate is for another name. If only the host can reach that address, add \
             --skip-endpoint-check. Nothing was changed.",
            member.name(),
            inert(&first_failure.map(|error| format!("{error:#}")).unwrap_or_default()),
        )
    }
}

/// The certificate authority that the cluster gives its own pods. A team may read it only in the system namespace, which
/// an administrator's join has yet to make.
async fn own_authority(membership: &Membership<'_>, member: &Client) -> Result<Option<ByteString>> {
    for namespace in [&membership.host.namespace, "default"] {
        let published = ObjectRef::namespaced::<ConfigMap>(namespace, "kube-root-ca.crt");
        let published = if_allowed(member.get::<ConfigMap>(&published).await)?.flatten();
        if let Some(authority) = published.and_then(|found| found.data?.remove("ca.crt")) {
            return Ok(Some(ByteString(authority.into_bytes())));
        }
    }
    Ok(None)
}

/// Checks the address and the certificate. The account does not exist yet, so a refusal of the token is a right answer.
async fn try_without_credentials(member: &Client, spec: &KubeFedClusterSpec) -> Result<()> {
    let nobody = Credentials::issued("none", Lifetime::Unlimited).with_proxy(member.context.own_proxy.as_deref());
    let connection = Connection::open(spec, &nobody, Default::default())?;
    check_answer(connection.api().send_within(Request::get("/version"), CONNECT_DEADLINE).await.as_deref())
}

/// Fails unless this is an API server's answer to a request for its version. A mistyped address may be any web site
/// with a public certificate, and the next request would carry a token with every right in the member.
fn check_answer(answer: Result<&[u8], &ApiError>) -> Result<()> {
    let is_api_server = match answer {
        Ok(body) => serde_json::from_slice::<Value>(body).is_ok_and(|info| info["gitVersion"].is_string()),
        Err(ApiError::Refused(status)) if matches!(status.code, 401 | 403) => {
            matches!(&*status.reason, "Unauthorized" | "Forbidden")
        }
        Err(error) => return Err(error.clone().into()),
    };
    ensure!(is_api_server, "what answers there is not a Kubernetes API server");
    Ok(())
}

/// Parses `--api-endpoint`. Plain HTTP is refused, since the manager's token has every right in the member.
fn endpoint(text: &str) -> Result<String, &'static str> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let url = if text.contains("://") { text.into() } else { format!("https://{text}") };
    let is_usable = |parsed: http::Uri| {
        let (host, authority) = (parsed.host().unwrap_or_default(), parsed.authority().map(|it| it.as_str()));
        let has_good_port = parsed.port_u16().map_or(authority == Some(host), |port| port != 0);
        parsed.scheme_str() == Some("https") && !host.is_empty() && has_good_port
    };
    (url.parse().is_ok_and(is_usable) && !url.contains(['?', '#', '@']))
        .then(|| url.trim_end_matches('/').into())
        .ok_or("give https://HOST[:PORT][/PATH], with no login or query")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_answer_of_an_api_server_passes() {
        let refusal = |code, reason| ApiError::Refused(kube::core::Status::failure("", reason).with_code(code).into());
        for (answer, passes) in [
            (Ok(r#"{"gitVersion": "v1.34.3"}"#), true),
            (Err(refusal(401, "Unauthorized")), true),
            (Err(refusal(403, "Forbidden")), true),
            (Ok("<html>For sale</html>"), false),
            (Ok("{}"), false),
            (Err(refusal(403, "")), false),
            (Err(refusal(404, "NotFound")), false),
        ] {
            assert_eq!(check_answer(answer.as_ref().map(|body| body.as_bytes())).is_ok(), passes, "{answer:?}");
        }
    }

    #[test]
    fn an_endpoint_is_an_https_url_with_no_login() {
        for (text, expected) in [
            ("https://oslo.example.com:6443/", Some("https://oslo.example.com:6443")),
            ("oslo.example.com", Some("https://oslo.example.com")),
            ("[::1]:6443", Some("https://[::1]:6443")),
            ("https://example.com/clusters/oslo", Some("https://example.com/clusters/oslo")),
            ("", Some("")),
            ("http://oslo.example.com", None),
            ("unix:///run/api.sock", None),
            ("https://", None),
            ("https://:6443", None),
            ("::1", None),
            ("oslo:0", None),
            ("oslo:65536", None),
            ("https://me:pw@oslo", None),
            ("https://oslo?token=x", None),
            ("two words", None),
        ] {
            assert_eq!(endpoint(text).ok().as_deref(), expected, "{text}");
        }
    }
}
