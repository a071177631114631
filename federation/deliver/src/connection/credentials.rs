//! The credentials in a member's Secret, and whether we renew them.

use std::time::Duration;

use federation_crds::marks::{TOKEN_DIGEST_ANNOTATION, TOKEN_LIFETIME_ANNOTATION};
use federation_plan::fleet::credentials::{Expiry, Lifetime, TokenClaims, Validity, digest};
use federation_runtime::{
    client::{ConnectError, certificates},
    url::split_login,
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::{Value, json};

const PROXY_KEY: &str = "proxy-url";

/// A bearer token, a client certificate, or both. Never a kubeconfig, which could run programs and read files.
#[derive(Clone, PartialEq, Eq)]
pub struct Credentials {
    token: Option<String>,
    pub(crate) certificate_and_key: Option<(Vec<u8>, Vec<u8>)>,
    /// The lifetime that we requested, if we stored this very token.
    lifetime: Option<Lifetime>,
    /// The URL of a proxy with its user and password. More people may read a KubeFedCluster than its Secret.
    proxy: Option<String>,
}

impl Credentials {
    pub fn from_secret(secret: &Secret) -> Result<Self, SettingsError> {
        let value =
            |key| secret.data.as_ref()?.get(key).map(|value| value.0.trim_ascii()).filter(|value| !value.is_empty());
        let [token, proxy] = ["token", PROXY_KEY].map(|key| Some(String::from_utf8_lossy(value(key)?).into_owned()));
        let certificate_and_key = value("tls.crt").map(<[u8]>::to_vec).zip(value("tls.key").map(<[u8]>::to_vec));
        if token.is_none() && certificate_and_key.is_none() {
            return Err(SettingsError::NoCredential(secret.metadata.name.clone().unwrap_or_default()));
        }
        let annotation = |name| secret.metadata.annotations.as_ref()?.get(name);
        // A token beside a certificate is never renewed: the server would go by the certificate, so no request could
        // test the new token.
        let is_ours = certificate_and_key.is_none()
            && token.as_ref().is_some_and(|token| annotation(TOKEN_DIGEST_ANNOTATION) == Some(&digest(token)));
        let lifetime = annotation(TOKEN_LIFETIME_ANNOTATION).filter(|_| is_ours).and_then(|text| text.parse().ok());
        Ok(Self { token, certificate_and_key, lifetime, proxy })
    }

    /// A token that a member has issued at our request.
    pub fn issued(token: &str, lifetime: Lifetime) -> Self {
        Self { token: Some(token.trim().into()), certificate_and_key: None, lifetime: Some(lifetime), proxy: None }
    }

    /// The same credentials with the login in this proxy's URL, or with none if it has none.
    #[must_use]
    pub fn with_proxy(self, url: Option<&str>) -> Self {
        Self { proxy: url.filter(|url| split_login(url).1.is_some()).map(Into::into), ..self }
    }

    /// The URL of a proxy with its login.
    pub fn proxy(&self) -> Option<&str> {
        self.proxy.as_deref()
    }

    /// The URL by which to reach the proxy that a KubeFedCluster names. No other proxy is sent the login.
    pub(crate) fn url_for<'a>(&'a self, proxy: &'a str) -> &'a str {
        self.proxy().filter(|own| split_login(own).0 == proxy).unwrap_or(proxy)
    }

    /// The fields of a Secret that stores the token and marks it as ours.
    pub fn secret_fields(&self) -> Value {
        let token = self.token().unwrap_or_default();
        let lifetime = self.lifetime.map(|lifetime| lifetime.to_string());
        let mut fields = json!({
            "metadata": {"annotations": {TOKEN_DIGEST_ANNOTATION: digest(token), TOKEN_LIFETIME_ANNOTATION: lifetime}},
            "data": {"token": ByteString(token.into())},
        });
        if let Some(proxy) = self.proxy() {
            fields["data"][PROXY_KEY] = json!(ByteString(proxy.into()));
        }
        fields
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub fn claims(&self) -> Option<TokenClaims> {
        TokenClaims::of(self.token()?)
    }

    /// The token's claims and the lifetime to ask for, if it is ours to renew.
    pub fn renewable(&self) -> Option<(TokenClaims, Duration)> {
        let Lifetime::Limited(requested) = self.lifetime? else { return None };
        Some((self.claims()?, requested))
    }

    /// When the credentials expire. `None` if they never do, or do not say. A certificate takes precedence over a
    /// token, as it does for the server.
    pub fn expiry(&self) -> Option<Expiry> {
        let validity = match &self.certificate_and_key {
            Some((certificate, _)) => validity_of_certificate(certificate)?,
            None => Validity::of_token(self.token()?)?,
        };
        Some(Expiry { validity, requested: self.renewable().map(|(_, requested)| requested) })
    }

    /// Whether these credentials are for the same account as `earlier`, so that connections opened with `earlier` may
    /// stay open.
    pub fn continues(&self, earlier: &Self) -> bool {
        let same_account = self.claims().zip(earlier.claims()).is_some_and(|(new, old)| new.is_same_account(&old));
        self.certificate_and_key == earlier.certificate_and_key
            && self.proxy == earlier.proxy
            && (same_account || self.token == earlier.token)
    }
}

fn validity_of_certificate(pem: &[u8]) -> Option<Validity> {
    let chain = certificates(pem).ok()?;
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let time = |time: x509_parser::time::ASN1Time| Duration::from_secs(time.timestamp().try_into().unwrap_or(0));
    Some(Validity { from: time(leaf.validity().not_before), until: time(leaf.validity().not_after) })
}

/// Why no client can be made from a KubeFedCluster and its Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SettingsError {
    #[error("secret {0:?} needs a key \"token\", or the keys \"tls.crt\" and \"tls.key\"")]
    NoCredential(String),
    #[error("spec.{0} is not a URL or host:port")]
    Address(&'static str),
    #[error("{0}")]
    Client(String),
}

impl From<ConnectError> for SettingsError {
    fn from(error: ConnectError) -> Self {
        Self::Client(error.to_string())
    }
}

#[cfg(test)]
mod tests {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

    use super::*;

    fn token(account_uid: &str, issued: u64) -> String {
        let account = json!({"namespace": "system", "serviceaccount": {"name": "a-host", "uid": account_uid}});
        let payload = json!({"iat": issued, "exp": issued + 600, "kubernetes.io": account});
        format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(payload.to_string()))
    }

    fn stored(lifetime: Lifetime, changes: &[(&str, &str)]) -> Credentials {
        let mut secret = Credentials::issued(&token("1", 5), lifetime).secret_fields();
        for (key, value) in changes {
            secret["data"][key] = json!(ByteString(value.as_bytes().into()));
        }
        Credentials::from_secret(&serde_json::from_value(secret).unwrap()).unwrap()
    }

    #[test]
    fn only_the_token_that_we_stored_is_renewed() {
        let week = Lifetime::default();
        assert!(stored(week, &[]).renewable().is_some());
        assert!(stored(Lifetime::Unlimited, &[]).renewable().is_none());
        assert!(stored(week, &[("tls.crt", "theirs"), ("tls.key", "theirs")]).renewable().is_none());
        let replaced = stored(week, &[("token", &token("1", 6))]);
        assert_eq!(replaced.expiry().map(|expiry| expiry.requested), Some(None));
    }

    #[test]
    fn only_a_token_of_the_same_account_continues_another() {
        let with = |token: &str| Credentials::issued(token, Lifetime::default());
        assert!(with(&token("1", 6)).continues(&with(&token("1", 5))));
        assert!(!with(&token("2", 6)).continues(&with(&token("1", 5))));
        assert!(!with("opaque").continues(&with("other")));
        assert!(!with("opaque").with_proxy(Some("http://me:new@gate")).continues(&with("opaque")));
    }

    #[test]
    fn a_login_goes_only_to_the_proxy_that_it_was_stored_with() {
        let credentials = stored(Lifetime::default(), &[(PROXY_KEY, "http://me:p@ss@gate:3128\n")]);
        for (named, used) in [
            ("http://gate:3128", "http://me:p@ss@gate:3128"),
            ("http://other:3128", "http://other:3128"),
            ("socks5://gate:3128", "socks5://gate:3128"),
            ("http://you:own@gate:3128", "http://you:own@gate:3128"),
        ] {
            assert_eq!(credentials.url_for(named), used);
        }
        assert_eq!(credentials.with_proxy(Some("http://gate:3128")).proxy(), None);
    }
}
