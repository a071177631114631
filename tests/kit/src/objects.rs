//! Builds and reads the objects that most tests need.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

/// `prefix` and a number that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// An object with only its identity. An empty `namespace` or `name` is left out.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let identity = [("namespace", namespace), ("name", name)];
    let metadata: Value = identity.into_iter().filter(|(_, value)| !value.is_empty()).collect();
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub fn config_map(namespace: &str, name: &str, data: Value) -> Value {
    let mut config_map = object("v1", "ConfigMap", namespace, name);
    config_map["data"] = data;
    config_map
}

/// The federated object that places `target` on the named members, or on every member if `members` is `["*"]`.
pub fn federated(target: &Value, members: &[&str]) -> Value {
    let (kind, name) = (text(&target["kind"]), text(&target["metadata"]["name"]));
    let namespace = if kind == "Namespace" { name } else { text(&target["metadata"]["namespace"]) };

    let mut template = target.as_object().expect("the target is an object").clone();
    template.retain(|field, _| !["apiVersion", "kind", "metadata"].contains(&field.as_str()));
    for field in ["labels", "annotations"] {
        if let Some(value) = target["metadata"].get(field) {
            template.entry("metadata").or_insert(json!({}))[field] = value.clone();
        }
    }
    let placement = match members {
        ["*"] => json!({"clusterSelector": {}}),
        _ => json!({"clusters": members.iter().map(|name| json!({"name": name})).collect::<Value>()}),
    };
    let mut federated = object("types.kubefed.io/v1beta1", &format!("Federated{kind}"), namespace, name);
    federated["spec"] = json!({"template": template, "placement": placement});
    federated
}

/// The entry of `status.conditions` with this type, or null.
pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    entry(&object["status"]["conditions"], "type", condition_type)
}

/// The entry of `status.clusters` for this member, or null.
pub fn member_status<'a>(federated: &'a Value, member: &str) -> &'a Value {
    entry(&federated["status"]["clusters"], "name", member)
}

/// Whether `Ready` is true, for the current generation where the status names one.
pub fn is_ready(object: &Value) -> bool {
    let observed = &object["status"]["observedGeneration"];
    condition(object, "Ready")["status"] == "True"
        && (observed.is_null() || *observed == object["metadata"]["generation"])
}

fn entry<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    list.as_array().and_then(|list| list.iter().find(|entry| entry[key] == value)).unwrap_or(&Value::Null)
}

/// The string in `value`, or an empty one.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
