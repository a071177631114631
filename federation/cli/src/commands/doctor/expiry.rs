//! Checks for certificates and tokens that are about to expire.

use std::time::Duration;

use anyhow::Result;
use federation_deliver::Credentials;
use federation_manager::{Owned, reading::identity};
use federation_plan::fleet::credentials::ExpiryState;
use federation_runtime::pki::{Seconds, now};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use serde_json::Value;

use super::{finding::Finding, input::CheckInput};
use crate::{
    client::{ObjectRef, if_allowed},
    fleet::conditions,
};

const DAY: Seconds = 86_400;

/// Reports a credential that has less than `margin` left. Each is renewed long before it expires, so this shows that
/// renewal fails.
fn check_expiry(what: &str, left: Seconds, margin: Seconds, remedy: &str) -> Option<Finding> {
    match left {
        ..=0 => Some(Finding::failure(format!("{what} has expired"), remedy)),
        _ if left < margin => Some(Finding::warning(format!("{what} expires in {} minutes", left / 60), remedy)),
        _ => None,
    }
}

pub(super) async fn check(input @ CheckInput { host, installation, .. }: &CheckInput<'_>) -> Result<Vec<Finding>> {
    let (mut findings, mut is_whole) = (Vec::new(), true);
    let mut read = async |name: &str| {
        let found =
            if_allowed(host.get::<Value>(&ObjectRef::namespaced::<Secret>(&installation.namespace, name)).await)?;
        is_whole &= found.is_some();
        anyhow::Ok(found.flatten())
    };
    for Owned { name, .. } in [Owned::signer, Owned::serving].map(|of| of(&installation.namespace)) {
        findings.extend(read(&name).await?.as_ref().and_then(identity).and_then(|own| {
            let (certificate, remedy) =
                (&own.certificate, "have a manager with a TLS port lead: it renews the certificate");
            if certificate.is_early_at(now()) {
                let remedy = "correct the clock of this machine or of the manager that made it. If its date is wrong, \
                              delete the Secret; a new signer needs `federation join --pull` again for each pull member";
                return Some(Finding::warning(format!("the certificate in Secret {name} is not valid yet"), remedy));
            }
            let margin = (certificate.expires - certificate.made()) / 10;
            check_expiry(&format!("the certificate in Secret {name}"), certificate.expires - now(), margin, remedy)
        }));
    }
    for cluster in input.clusters()? {
        let name = cluster.name_any();
        if cluster.spec.is_pull() {
            let agent = cluster.status.as_ref().filter(|_| cluster.readmission_requests().is_empty());
            let agent = agent.and_then(|status| status.agent.as_ref()?.certificate_expiry_time.as_ref());
            let remedy =
                format!("let its agent call; once the certificate has expired, also run `federation readmit {name}`");
            let margin = if cluster.is_ready() { 0 } else { 3 * DAY };
            findings.extend(agent.and_then(|end| {
                check_expiry(&format!("the certificate of {name}'s agent"), end.0.as_second() - now(), margin, &remedy)
            }));
            continue;
        }
        let secret = read(&cluster.spec.secret_ref.name).await?.and_then(|secret| serde_json::from_value(secret).ok());
        let expiry = secret.and_then(|secret| Credentials::from_secret(&secret).ok()?.expiry());
        let time = Duration::from_secs(now().try_into().unwrap_or(0));
        let remedy = format!("have a manager reach it, or run `federation join {name}` again");
        let reported = conditions::expiring_credentials(cluster);
        findings.extend(match expiry.filter(|expiry| ExpiryState::of(*expiry, time, false).needs_attention()) {
            Some(expiry) => check_expiry(
                &format!("the token of {name}"),
                expiry.validity.left(time).as_secs().try_into()?,
                Seconds::MAX,
                &remedy,
            ),
            None => reported
                .map(|it| Finding::warning(format!("{name}: {}", it.message.as_deref().unwrap_or_default()), remedy)),
        });
    }
    findings.extend(
        (!is_whole).then(|| Finding::skipped("you may not read the Secrets, so only what statuses say is checked")),
    );
    Ok(findings)
}
