//! Rewrites what a member would store in another form, fill in itself, or fight over.

use base64::{
    Engine, alphabet,
    engine::general_purpose::{GeneralPurpose, PAD, STANDARD},
};
use serde_json::{Map, Value};

const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";
const ACCOUNT_NAME: &str = "kubernetes.io/service-account.name";

pub(super) fn secret(secret: &mut Map<String, Value>) -> Result<(), String> {
    encode_string_data(secret)?;
    // Each member issues its own token. One from another cluster is worthless there, and should not travel.
    if secret.get("type").is_some_and(|type_| type_ == TOKEN_TYPE) {
        if let Some(Value::Object(data)) = secret.get_mut("data") {
            data.retain(|key, _| !["token", "ca.crt", "namespace"].contains(&key.as_str()));
        }
        secret.retain(|field, value| field != "data" || *value != Value::from(Map::new()));
        require_account_name(secret)?;
    }
    require_base64(secret)
}

/// The account is looked up with the member's credentials, and a gateway in front of it may resolve `..` in a path.
fn require_account_name(secret: &Map<String, Value>) -> Result<(), String> {
    let is_label = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match secret.get("metadata").and_then(|metadata| metadata["annotations"][ACCOUNT_NAME].as_str()) {
        Some(name) if !name.split('.').all(is_label) => {
            Err(format!("annotation {ACCOUNT_NAME} must be the name of a ServiceAccount in this namespace"))
        }
        _ => Ok(()),
    }
}

/// The member would answer with a 500 whose words must be withheld, and so name no field.
fn require_base64(secret: &Map<String, Value>) -> Result<(), String> {
    // As lenient as Go's decoder.
    let decoder = GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));
    let decodes =
        |value: &Value| value.as_str().is_none_or(|text| decoder.decode(text.replace(['\r', '\n'], "")).is_ok());
    match secret.get("data").and_then(Value::as_object).into_iter().flatten().find(|(_, value)| !decodes(value)) {
        Some((key, _)) => Err(format!("data.{key} is not base64; encode it, or put it under stringData")),
        None => Ok(()),
    }
}

/// The member deletes a token Secret whose account it does not have.
pub(super) fn account_of_token(secret: &Value) -> Option<(&'static str, &str)> {
    let account = secret["metadata"]["annotations"][ACCOUNT_NAME].as_str()?;
    (secret["type"] == TOKEN_TYPE).then_some(("serviceaccounts", account))
}

/// An exported Job has a selector and labels that were generated from its UID there.
pub(super) fn leave_the_selector_to_the_member(job: &mut Map<String, Value>) -> Result<(), String> {
    const GENERATED: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    let Some(spec) = job.get_mut("spec").filter(|spec| spec["manualSelector"] != true) else { return Ok(()) };
    let forget = |labels: Option<&mut Value>| {
        labels
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|labels| labels.retain(|key, _| !GENERATED.contains(&key.as_str())));
    };
    forget(spec.pointer_mut("/template/metadata/labels"));
    spec.as_object_mut().and_then(|spec| spec.remove("selector"));
    forget(job.get_mut("metadata").and_then(|metadata| metadata.get_mut("labels")));
    Ok(())
}

/// An exported claim names the volume that its own cluster bound it to. One that a person chose stays.
pub(super) fn leave_binding_to_the_member(claim: &mut Map<String, Value>) -> Result<(), String> {
    let annotations = claim.get("metadata").map_or(&Value::Null, |metadata| &metadata["annotations"]);
    let was_bound = annotations.get("pv.kubernetes.io/bound-by-controller").is_some();
    if let Some(Value::Object(spec)) = claim.get_mut("spec") {
        spec.retain(|field, value| field != "volumeName" || !(was_bound || value == ""));
    }
    Ok(())
}

/// We would own `stringData`, which the server never stores, and so miss every edit of `data`.
fn encode_string_data(secret: &mut Map<String, Value>) -> Result<(), String> {
    let Some(plain) = secret.remove("stringData") else {
        return Ok(());
    };
    let data = secret.entry("data").or_insert_with(|| Map::new().into());
    let (Value::Object(plain), Value::Object(data)) = (plain, data) else {
        return Err("data and stringData must be maps".into());
    };
    for (key, value) in plain {
        let text = value.as_str().ok_or_else(|| format!("stringData.{key} must be a string; put it in quotes"))?;
        data.insert(key, STANDARD.encode(text).into());
    }
    Ok(())
}

pub(super) fn leave_blanks_to_the_allocator(service: &mut Map<String, Value>) -> Result<(), String> {
    if let Some(Value::Object(spec)) = service.get_mut("spec") {
        for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
            remove_if_blank(spec, field);
        }
        for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Value::Object(port) = port {
                remove_if_blank(port, "nodePort");
            }
        }
    }
    Ok(())
}

pub(super) fn leave_secrets_to_the_member(account: &mut Map<String, Value>) -> Result<(), String> {
    remove_if_blank(account, "secrets");
    Ok(())
}

pub(super) fn leave_aggregated_rules(role: &mut Map<String, Value>) -> Result<(), String> {
    if role.contains_key("aggregationRule") {
        role.remove("rules");
    }
    Ok(())
}

fn remove_if_blank(fields: &mut Map<String, Value>, name: &str) {
    if fields.get(name).is_some_and(|value| value == "" || value == 0 || value.as_array().is_some_and(Vec::is_empty)) {
        fields.remove(name);
    }
}
