//! The stored form of the certificates. A key that cannot be read counts as missing, and rotation replaces it.

use federation_link::joining::AGENT_AUTHORITIES_KEY;
use federation_runtime::pki::{Certificate, Identity, State};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

const CURRENT: [&str; 2] = ["tls.crt", "tls.key"];
const SUCCESSOR: [&str; 2] = ["next.crt", "next.key"];
/// Seconds since 1970.
const ANNOUNCED: &str = "next.announced";
const AUTHORITIES: &str = "ca.crt";
const LINEAGE: &str = "lineage.crt";
const PROVIDED: &str = "provided-ca.crt";

fn bytes(secret: &Value, key: &str) -> Vec<u8> {
    ByteString::deserialize(&secret["data"][key]).unwrap_or_default().0
}

fn identity_at(secret: &Value, [chain, key]: [&str; 2]) -> Option<Identity> {
    Identity::from_pem(&bytes(secret, chain), &bytes(secret, key)).ok()
}

pub fn identity(secret: &Value) -> Option<Identity> {
    identity_at(secret, CURRENT)
}

/// Decodes the signer's Secret, which has all of the state but the serving certificate.
pub(crate) fn signers(secret: &Value) -> State {
    let certificates = |key| Certificate::all_in(&bytes(secret, key)).unwrap_or_default();
    let successor = identity_at(secret, SUCCESSOR);
    let announced = String::from_utf8_lossy(&bytes(secret, ANNOUNCED)).parse::<u32>().ok().map(Into::into);
    State {
        signer: identity(secret),
        announced: announced.filter(|_| successor.is_some()),
        successor,
        authorities: certificates(AUTHORITIES),
        lineage: certificates(LINEAGE),
        provided: certificates(PROVIDED),
        serving: None,
    }
}

pub(crate) fn published(config_map: &Value) -> Vec<Certificate> {
    Certificate::all_in(config_map["data"][AUTHORITIES].as_str().unwrap_or_default().as_bytes()).unwrap_or_default()
}

pub(crate) fn signer_secret(state: &State, stored: Option<&Value>) -> Value {
    let mut entries = [entries(CURRENT, state.signer.as_ref()), entries(SUCCESSOR, state.successor.as_ref())].concat();
    entries.extend(state.announced.map(|at| (ANNOUNCED, at.to_string())));
    entries.push((AUTHORITIES, Certificate::to_pem(&state.authorities)));
    entries.push((LINEAGE, Certificate::to_pem(&state.lineage)));
    entries.push((PROVIDED, Certificate::to_pem(&state.provided)));
    secret(entries, stored)
}

pub(crate) fn serving_secret(state: &State, stored: Option<&Value>) -> Value {
    secret(entries(CURRENT, state.serving.as_ref()), stored)
}

pub(crate) fn bundle_map(state: &State) -> Value {
    json!({"data": {AUTHORITIES: Certificate::to_pem(&state.bundle())}})
}

/// Adds the authorities that agents trust to the bundle. No provided one is among them, since it may vouch for any number
/// of other servers.
pub(crate) fn add_agent_authorities(bundle_map: &mut Value, state: &State) {
    bundle_map["data"][AGENT_AUTHORITIES_KEY] = Certificate::to_pem(&state.authorities).into();
}

fn entries([chain, key]: [&'static str; 2], identity: Option<&Identity>) -> Vec<(&'static str, String)> {
    identity.map(|identity| vec![(chain, identity.chain_pem()), (key, identity.key_pem().into())]).unwrap_or_default()
}

fn secret(entries: Vec<(&str, String)>, stored: Option<&Value>) -> Value {
    let filled = entries.into_iter().filter(|(_, text)| !text.is_empty());
    let data: Value = filled.map(|(key, text)| (key, json!(ByteString(text.into())))).collect();
    // The type of an existing Secret cannot change.
    json!({"type": stored.map_or(json!("kubernetes.io/tls"), |stored| stored["type"].clone()), "data": data})
}
