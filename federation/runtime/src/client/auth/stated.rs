//! The credentials that a kubeconfig states, inline or in files.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use kube::config::AuthInfo;
use secrecy::{ExposeSecret, SecretString};

use super::credential::{Credential, bearer, sensitive};
use crate::{client::error::ConnectError, pki::foreign::key_pair, url::Login};

/// How long the content of a file is used. The kubelet renews a pod's token long before it expires.
pub(super) const REREAD_AFTER: Duration = Duration::from_secs(60);

pub(super) fn read(user: &AuthInfo) -> Result<Credential, ConnectError> {
    let certificate = content("client-certificate", user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let certificate = match certificate {
        Some(certificate) => {
            let key = content("client-key", exposed(&user.client_key_data), &user.client_key)?;
            let key = key.ok_or_else(|| unusable("there is a client certificate but no key; add client-key".into()))?;
            Some(key_pair(&certificate, &key)?.into())
        }
        None => None,
    };
    let has_files = user.token_file.is_some() || user.client_certificate.is_some();
    let expires = has_files.then(|| SystemTime::now() + REREAD_AFTER);
    Ok(Credential { authorization: authorization(user)?, certificate, expires })
}

/// As in kubectl, a token file that can be read wins over an inline token.
fn authorization(user: &AuthInfo) -> Result<Option<HeaderValue>, ConnectError> {
    match (user.token_file.as_deref().map(token_in), exposed(&user.token), &user.username) {
        (Some(Ok(token)), ..) => bearer(&token).map(Some),
        (_, Some(token), _) => bearer(token).map(Some),
        (Some(Err(error)), ..) => Err(error),
        (None, None, Some(name)) => {
            let login = Login { user: name.clone(), password: exposed(&user.password).unwrap_or_default().into() };
            sensitive(&login.basic()).map(Some)
        }
        (None, None, None) => Ok(None),
    }
}

fn token_in(file: &str) -> Result<String, ConnectError> {
    match fs::read_to_string(file) {
        Ok(token) if token.trim().is_empty() => Err(unusable(format!("the tokenFile {file} is empty"))),
        read => read.map_err(|error| unusable(format!("cannot read the tokenFile {file}: {error}"))),
    }
}

/// Returns the content of a field that can be given in base64 or as a file.
fn content(field: &str, data: Option<&str>, file: &Option<String>) -> Result<Option<Vec<u8>>, ConnectError> {
    let content = match (data, file) {
        (Some(data), _) => STANDARD.decode(data).map_err(|_| format!("{field}-data is not base64")),
        (None, Some(file)) => fs::read(file).map_err(|error| format!("cannot read the {field} {file}: {error}")),
        (None, None) => return Ok(None),
    };
    content.map(Some).map_err(unusable)
}

fn exposed(secret: &Option<SecretString>) -> Option<&str> {
    secret.as_ref().map(ExposeSecret::expose_secret)
}

fn unusable(cause: String) -> ConnectError {
    ConnectError::Settings(cause)
}
