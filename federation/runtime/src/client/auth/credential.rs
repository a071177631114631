//! What a request presents to a server.

use std::{sync::Arc, time::SystemTime};

use http::HeaderValue;
use rustls::{pki_types::CertificateDer, sign::CertifiedKey};

use crate::client::error::ConnectError;

#[derive(Clone, Default)]
pub(in crate::client) struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    /// When to ask its source again.
    pub expires: Option<SystemTime>,
}

impl Credential {
    pub fn chain(&self) -> &[CertificateDer<'static>] {
        self.certificate.as_ref().map_or(&[], |pair| &pair.cert)
    }
}

pub(in crate::client) fn bearer(token: &str) -> Result<HeaderValue, ConnectError> {
    sensitive(&format!("Bearer {}", token.trim()))
}

pub(super) fn sensitive(value: &str) -> Result<HeaderValue, ConnectError> {
    let mut header = HeaderValue::from_str(value).map_err(|_| ConnectError::Token)?;
    header.set_sensitive(true);
    Ok(header)
}
