//! What the host keeps of a join token.

use std::fmt;

use crate::fleet::credentials::digest;

/// The hash of a join token, and when the token expires. The token cannot be recovered from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invitation {
    pub token_digest: String,
    /// Unix time.
    pub expires: i64,
}

impl Invitation {
    pub fn new(token: &str, expires: i64) -> Self {
        Self { token_digest: digest(token), expires }
    }

    pub fn parse(annotation: &str) -> Option<Self> {
        let (token_digest, expires) = annotation.split_once('/')?;
        Some(Self { token_digest: token_digest.into(), expires: expires.parse().ok()? })
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.token_digest, self.expires)
    }
}
