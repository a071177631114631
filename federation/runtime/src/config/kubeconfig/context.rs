//! Makes a client's settings from a context's cluster and user.

use std::fs;

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::Uri;
use kube::config::{AuthInfo, Cluster};
use secrecy::ExposeSecret;

use super::proxy::proxy_from_environment;
use crate::{
    pki::foreign::certificates,
    url::{Login, split_login},
};

pub(super) fn settings(mut cluster: Cluster, mut user: AuthInfo) -> Result<kube::Config> {
    check_unambiguous(&cluster, &user)?;
    unwrap_base64(&mut cluster.certificate_authority_data);
    unwrap_base64(&mut user.client_certificate_data);
    let mut key = user.client_key_data.take().map(|key| key.expose_secret().to_owned());
    unwrap_base64(&mut key);
    user.client_key_data = key.map(Into::into);

    let (server, login) = server(&cluster)?;
    let mut config = kube::Config::new(server);
    config.proxy_url = match &cluster.proxy_url {
        Some(proxy) => Some(proxy.parse().context("its proxy-url is not a URL")?),
        None => proxy_from_environment(&config.cluster_url)?,
    };
    if config.cluster_url.scheme_str() == Some("https") {
        config.root_cert = authorities(&cluster)?;
        config.root_cert_file = cluster.certificate_authority.as_ref().map(Into::into);
        config.accept_invalid_certs = skips_verification(&cluster);
        config.tls_server_name.clone_from(&cluster.tls_server_name);
        if let Some(plugin) = user.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
            plugin.cluster = Some((&cluster).try_into().map_err(|error| anyhow!("{error}"))?);
        }
    } else {
        // kubectl sends none of the user's credentials in the clear.
        (user.token, user.token_file, user.username, user.exec, user.auth_provider) = (None, None, None, None, None);
        (user.client_certificate, user.client_certificate_data) = (None, None);
    }
    if let Some(login) = login {
        (user.username, user.password) = (Some(login.user), Some(login.password.into()));
        (user.token, user.token_file) = (None, None);
    }
    if user.impersonate.is_none() {
        let groups = user.impersonate_groups.iter().flatten().count();
        let extras = user.impersonate_user_extra.iter().flatten().count();
        ensure!(
            user.impersonate_uid.is_none() && groups + extras == 0,
            "it has as-uid, as-groups or as-user-extra, but no user to act as: add `as`"
        );
    }
    config.auth_info = user;
    Ok(config)
}

/// Refuses the pairs of fields that kubectl refuses, because either one could be meant.
fn check_unambiguous(cluster: &Cluster, user: &AuthInfo) -> Result<()> {
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    for (pair, has_both) in [
        ("a certificate authority and insecure-skip-tls-verify", has_authority(cluster) && skips_verification(cluster)),
        (
            "certificate-authority and certificate-authority-data",
            cluster.certificate_authority.is_some() && cluster.certificate_authority_data.is_some(),
        ),
        (
            "client-certificate and client-certificate-data",
            user.client_certificate.is_some() && user.client_certificate_data.is_some(),
        ),
        (
            "client-key and client-key-data",
            has_certificate && user.client_key.is_some() && user.client_key_data.is_some(),
        ),
        ("a token and a username", (user.token.is_some() || user.token_file.is_some()) && user.username.is_some()),
        ("exec and auth-provider", user.exec.is_some() && user.auth_provider.is_some()),
    ] {
        ensure!(!has_both, "it has both {pair}: remove one");
    }
    Ok(())
}

fn has_authority(cluster: &Cluster) -> bool {
    cluster.certificate_authority.is_some() || cluster.certificate_authority_data.is_some()
}

fn skips_verification(cluster: &Cluster) -> bool {
    cluster.insecure_skip_tls_verify == Some(true)
}

fn server(cluster: &Cluster) -> Result<(Uri, Option<Login>)> {
    let (mut server, login) = split_login(cluster.server.as_deref().context("its cluster has no server")?);
    if !server.contains("://") {
        server
            .insert_str(0, if has_authority(cluster) || skips_verification(cluster) { "https://" } else { "http://" });
    }
    let is_usable = |url: &Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host() != Some("");
    Ok((server.parse().ok().filter(is_usable).context("its server is not a URL such as https://HOST:PORT")?, login))
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let pem = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) => STANDARD.decode(data).ok().context("its certificate-authority-data is not base64")?,
        (None, Some(file)) => {
            fs::read(file).with_context(|| format!("cannot read its certificate-authority {file}"))?
        }
        (None, None) => return Ok(None),
    };
    let authorities: Vec<_> = certificates(&pem).iter().map(|der| der.to_vec()).collect();
    ensure!(!authorities.is_empty(), "its certificate authority holds no PEM certificate");
    Ok(Some(authorities))
}

/// Removes white space from base64, because Go's decoder skips line breaks.
fn unwrap_base64(data: &mut Option<String>) {
    if let Some(text) = data {
        text.retain(|letter| !letter.is_ascii_whitespace());
    }
    data.take_if(|text| text.is_empty());
}
