//! What a ServiceAccount token says of itself, and how long one is asked to last.

use std::{fmt, str::FromStr, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use federation_crds::core::GoDuration;
use serde_json::Value;

use super::expiry::Validity;

/// The bounds on a token's lifetime outside which API servers refuse the request.
const SHORTEST: Duration = Duration::from_mins(10);
const LONGEST: Duration = Duration::from_secs(1 << 32);

/// The claims of a token from TokenRequest. Its signature is not checked: only the member can do that, when the token
/// is tested.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenClaims {
    pub namespace: String,
    pub account: String,
    pub account_uid: String,
    pub validity: Validity,
}

impl TokenClaims {
    /// Decodes a token from TokenRequest. `None` for any other, such as a permanent one.
    pub fn of(token: &str) -> Option<Self> {
        let payload = payload(token)?;
        let text = |pointer| Some(payload.pointer(pointer)?.as_str()?.to_owned());
        Some(Self {
            namespace: text("/kubernetes.io/namespace")?,
            account: text("/kubernetes.io/serviceaccount/name")?,
            account_uid: text("/kubernetes.io/serviceaccount/uid")?,
            validity: Validity::of_token(token)?,
        })
    }

    pub fn is_same_account(&self, other: &Self) -> bool {
        (&self.namespace, &self.account, &self.account_uid) == (&other.namespace, &other.account, &other.account_uid)
    }
}

impl Validity {
    /// The dates of any JSON Web Token that has both.
    pub fn of_token(token: &str) -> Option<Self> {
        let payload = payload(token)?;
        let time = |claim| payload.get(claim)?.as_u64().filter(|time| *time < 1 << 37).map(Duration::from_secs);
        Some(Self { from: time("iat")?, until: time("exp")? }).filter(|dates| dates.from < dates.until)
    }
}

fn payload(token: &str) -> Option<Value> {
    let token = Some(token).filter(|token| token.bytes().all(|byte| byte.is_ascii_graphic()))?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()
}

/// A hash that identifies a token, and reveals nothing of it.
pub fn digest(token: &str) -> String {
    format!("v1:{}", &blake3::hash(token.as_bytes()).to_hex()[..32])
}

/// How long a member's tokens are asked to last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    Limited(Duration),
    Unlimited,
}

impl Default for Lifetime {
    fn default() -> Self {
        Self::Limited(Duration::from_hours(7 * 24))
    }
}

impl FromStr for Lifetime {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "unlimited" {
            return Ok(Self::Unlimited);
        }
        let parsed = text.parse::<GoDuration>().ok().filter(|duration| !duration.is_negative());
        match parsed.map(Duration::from) {
            None => Err("use a duration in h, m and s, such as 168h, or the word unlimited"),
            Some(short) if short < SHORTEST => Err("API servers issue no token for less than 10m"),
            Some(long) if long > LONGEST => Err("API servers issue no token for that long; use the word unlimited"),
            Some(duration) => Ok(Self::Limited(Duration::from_secs(duration.as_secs()))),
        }
    }
}

impl fmt::Display for Lifetime {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Unlimited => formatter.write_str("unlimited"),
            Self::Limited(duration) => match duration.as_secs() {
                seconds if seconds % 3600 == 0 => write!(formatter, "{}h", seconds / 3600),
                seconds if seconds % 60 == 0 => write!(formatter, "{}m", seconds / 60),
                seconds => write!(formatter, "{seconds}s"),
            },
        }
    }
}
