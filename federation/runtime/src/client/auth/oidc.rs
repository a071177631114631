//! The `oidc` auth-provider of a kubeconfig: an ID token, which a refresh token renews.

use std::{
    collections::HashMap,
    fs,
    time::{Duration, SystemTime},
};

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD},
};
use bytes::Bytes;
use http::{
    Request, StatusCode, Uri,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kube::config::AuthProviderConfig;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::{task::spawn_blocking, time::timeout};
use tower::BoxError;

use super::credential::sensitive;
use crate::{
    client::{
        connector,
        error::{ConnectError, describe},
        tls::certificates,
    },
    config::kubeconfig::{OidcTokens, UserEntry, proxy_from_environment},
    pki::SkippedChecks,
    url::Login,
};

/// How long before its end a token is renewed, as in kubectl.
const MARGIN: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: usize = 1 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) struct Oidc {
    settings: HashMap<String, String>,
    entry: Option<UserEntry>,
    tokens: Mutex<Tokens>,
}

struct Tokens {
    newest: OidcTokens,
    /// What the kubeconfig had when it was last read. It is behind if the file cannot be written.
    on_file: OidcTokens,
}

impl Oidc {
    pub fn new(provider: &AuthProviderConfig) -> Result<Self, ConnectError> {
        if provider.name != "oidc" {
            let name = &provider.name;
            return Err(ConnectError::Settings(format!(
                "kubectl no longer has an auth-provider {name:?}; use that provider's exec plugin"
            )));
        }
        let stated = OidcTokens::of(provider);
        let tokens = Mutex::new(Tokens { newest: stated.clone(), on_file: stated });
        Ok(Self { settings: provider.config.clone(), entry: UserEntry::of(provider), tokens })
    }

    /// Returns an ID token, and when to ask for the next.
    pub async fn id_token(&self) -> Result<(String, Option<SystemTime>), ConnectError> {
        let mut tokens = self.newest_tokens();
        if renewal_time(&tokens.id).is_none_or(|due| due <= SystemTime::now()) {
            let renewed = timeout(DEADLINE, self.refresh(&tokens.refresh)).await;
            let renewed = renewed.unwrap_or_else(|_| Err(format!("no answer within {DEADLINE:?}").into()));
            tokens = renewed.map_err(|cause| ConnectError::Oidc(describe(cause.as_ref())))?;
            self.tokens.lock().newest = tokens.clone();
            self.store(tokens.clone()).await;
        }
        let due = renewal_time(&tokens.id);
        Ok((tokens.id, due))
    }

    /// Another program may have spent our refresh token, and written its successor to the kubeconfig.
    fn newest_tokens(&self) -> OidcTokens {
        let on_file = self.entry.as_ref().and_then(UserEntry::tokens);
        let mut tokens = self.tokens.lock();
        if let Some(on_file) = on_file.filter(|on_file| *on_file != tokens.on_file) {
            *tokens = Tokens { newest: on_file.clone(), on_file };
        }
        tokens.newest.clone()
    }

    /// Many providers accept a refresh token only once, so kubectl needs the next one.
    async fn store(&self, tokens: OidcTokens) {
        let Some(entry) = self.entry.clone() else { return };
        let written = tokens.clone();
        match spawn_blocking(move || entry.store(&written)).await {
            Ok(Ok(())) => self.tokens.lock().on_file = tokens,
            Ok(Err(error)) => tracing::warn!("{error:#}; other programs may have to log in again"),
            Err(_shutting_down) => {}
        }
    }

    async fn refresh(&self, refresh_token: &str) -> Result<OidcTokens, BoxError> {
        if refresh_token.is_empty() {
            return Err("the kubeconfig has no refresh-token".into());
        }
        let issuer = self.setting("idp-issuer-url").ok_or("the kubeconfig has no idp-issuer-url")?;
        let discovery = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let (code, document) = self.send(Request::get(discovery).body(Full::default())?).await?;
        let endpoint = document["token_endpoint"].as_str();
        let endpoint = endpoint.ok_or_else(|| format!("the issuer answered {code}, and named no token_endpoint"))?;

        let [id, secret] = ["client-id", "client-secret"].map(|name| escape(self.setting(name).unwrap_or_default()));
        let post = || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form = format!("grant_type=refresh_token&refresh_token={}", escape(refresh_token));
        let login = sensitive(&Login { user: id.clone(), password: secret.clone() }.basic())?;
        let (mut code, mut answer) = self.send(post().header(AUTHORIZATION, login).body(form.clone().into())?).await?;
        if !code.is_success() {
            // Some providers take the client's name only in the form, and nothing says which.
            form += &format!("&client_id={id}");
            if !secret.is_empty() {
                form += &format!("&client_secret={secret}");
            }
            (code, answer) = self.send(post().body(form.into())?).await?;
        }
        let field = |name: &str| answer[name].as_str().filter(|text| !text.is_empty());
        match field("id_token").filter(|_| code.is_success()) {
            Some(id) => {
                Ok(OidcTokens { id: id.into(), refresh: field("refresh_token").unwrap_or(refresh_token).into() })
            }
            None => {
                // The standard's error codes are such words. Other text could quote a token.
                let is_code =
                    |text: &&str| text.len() < 30 && text.chars().all(|it| it.is_ascii_lowercase() || it == '_');
                let cause = field("error").filter(is_code).unwrap_or("no id_token");
                Err(format!("the issuer answered {code} ({cause})").into())
            }
        }
    }

    /// Returns the code and the JSON of the answer, which is null if it has none.
    async fn send(&self, request: Request<Full<Bytes>>) -> Result<(StatusCode, Value), BoxError> {
        let connector = connector::to_server(&self.route_to(request.uri())?, SkippedChecks::default(), None)?;
        let (head, body) = Client::builder(TokioExecutor::new()).build(connector).request(request).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await?.to_bytes();
        Ok((head.status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    fn route_to(&self, server: &Uri) -> Result<kube::Config, BoxError> {
        let authority =
            match (self.setting("idp-certificate-authority-data"), self.setting("idp-certificate-authority")) {
                (Some(data), _) => {
                    Some(STANDARD.decode(data).map_err(|_| "idp-certificate-authority-data is not base64")?)
                }
                (None, Some(file)) => Some(fs::read(file).map_err(|error| format!("cannot read {file}: {error}"))?),
                (None, None) => None,
            };
        let mut config = kube::Config::new(server.clone());
        config.root_cert = authority.as_deref().map(certificates).transpose()?;
        config.proxy_url = proxy_from_environment(server)?;
        Ok(config)
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// When to renew a JSON Web Token, if it names its end.
fn renewal_time(token: &str) -> Option<SystemTime> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    let end = Duration::try_from_secs_f64(claims["exp"].as_f64()?).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(end.saturating_sub(MARGIN))
}
