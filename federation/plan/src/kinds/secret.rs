//! The checks and rewrites for a Secret. A member's messages about one are withheld, so the usual mistakes are named
//! here, without any value.

use base64::{
    Engine, alphabet,
    engine::general_purpose::{GeneralPurpose, PAD, STANDARD},
};

use crate::json::{Map, Value};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";
/// Kubernetes's own limits.
const LONGEST_KEY: usize = 253;
const MOST_BYTES: usize = 1 << 20;

/// Why a member would refuse a Secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum InvalidSecret {
    #[error("annotation {ACCOUNT_NAME} must be the name of a ServiceAccount in this namespace")]
    AccountName,
    #[error("a key in {0} is invalid; use up to {LONGEST_KEY} letters, digits, -, _ and .")]
    Key(&'static str),
    #[error("{0} must be a string; put it in quotes")]
    NotAString(String),
    #[error("data.{0} is not base64; encode it, or put it under stringData")]
    NotBase64(String),
    #[error("the values are over the {MOST_BYTES} bytes that a Secret may hold; split it")]
    TooLarge,
    #[error("data and stringData must be maps")]
    NotMaps,
}

pub(super) fn normalise(secret: &mut Map) -> Result<(), InvalidSecret> {
    require_valid_keys(secret)?;
    require_text_in_metadata(secret)?;
    encode_string_data(secret)?;
    // Each member issues its own token. One from another cluster is worthless there, and should not travel.
    if secret.get("type").is_some_and(|type_| type_ == TOKEN_TYPE) {
        if let Some(Value::Object(data)) = secret.get_mut("data") {
            data.retain(|key, _| !["token", "ca.crt", "namespace"].contains(&key.as_str()));
        }
        secret.retain(|field, value| field != "data" || *value != Value::from(Map::new()));
        require_account_name(secret)?;
    }
    require_storable_data(secret)
}

/// Checks the name of a token's ServiceAccount. The name goes into a request's path, in which a gateway in front of the
/// member may resolve `..`.
fn require_account_name(secret: &Map) -> Result<(), InvalidSecret> {
    let is_label = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match secret.get("metadata").and_then(|metadata| metadata["annotations"][ACCOUNT_NAME].as_str()) {
        Some(name) if !name.split('.').all(is_label) => Err(InvalidSecret::AccountName),
        _ => Ok(()),
    }
}

fn entries(map: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    map.and_then(Value::as_object).into_iter().flatten()
}

/// Checks the keys. The error does not quote an invalid key, since that may be a line such as `password=…`.
fn require_valid_keys(secret: &Map) -> Result<(), InvalidSecret> {
    let is_valid = |key: &str| {
        (1..=LONGEST_KEY).contains(&key.len()) && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match ["data", "stringData"].into_iter().find(|field| !entries(secret.get(field)).all(|(key, _)| is_valid(key))) {
        Some(field) => Err(InvalidSecret::Key(field)),
        None => Ok(()),
    }
}

fn require_text_in_metadata(secret: &Map) -> Result<(), InvalidSecret> {
    for field in ["labels", "annotations"] {
        let mut entries = entries(secret.get("metadata").and_then(|metadata| metadata.get(field)));
        if let Some((key, _)) = entries.find(|(_, value)| !value.is_string()) {
            return Err(InvalidSecret::NotAString(format!("metadata.{field}.{key}")));
        }
    }
    Ok(())
}

fn require_storable_data(secret: &Map) -> Result<(), InvalidSecret> {
    // As lenient as Go's decoder.
    let decoder = GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    let mut bytes = 0;
    for (key, value) in entries(secret.get("data")) {
        let decoded = value.as_str().and_then(|text| decoder.decode(text.replace(['\r', '\n'], "")).ok());
        bytes += decoded.ok_or_else(|| InvalidSecret::NotBase64(key.clone()))?.len();
    }
    match bytes {
        ..=MOST_BYTES => Ok(()),
        _ => Err(InvalidSecret::TooLarge),
    }
}

/// The ServiceAccount that a token Secret is for. The member deletes such a Secret if it lacks the account.
pub(super) fn account_of_token(secret: &Value) -> Option<(&'static str, &str)> {
    let account = secret["metadata"]["annotations"][ACCOUNT_NAME].as_str()?;
    (secret["type"] == TOKEN_TYPE).then_some(("serviceaccounts", account))
}

/// The values that a template's `stringData` comes to have in `data`.
pub(crate) fn encoded_string_data(template: &Value) -> impl Iterator<Item = String> {
    entries(template.get("stringData")).filter_map(|(_, value)| Some(STANDARD.encode(value.as_str()?)))
}

/// Moves `stringData` into `data`. Otherwise we would own `stringData`, which the server never stores, and miss every
/// edit of `data`.
fn encode_string_data(secret: &mut Map) -> Result<(), InvalidSecret> {
    let Some(plain) = secret.remove("stringData") else {
        return Ok(());
    };
    let data = secret.entry("data").or_insert_with(|| Map::new().into());
    let (Value::Object(plain), Value::Object(data)) = (plain, data) else {
        return Err(InvalidSecret::NotMaps);
    };
    for (key, value) in plain.into_inner() {
        let text = value.as_str().ok_or_else(|| InvalidSecret::NotAString(format!("stringData.{key}")))?;
        data.insert(key, STANDARD.encode(text).into());
    }
    Ok(())
}
