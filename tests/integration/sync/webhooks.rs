//! Admission webhooks in member a.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Relay, object, unique};
use serde_json::{Value, json};

pub const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// Registers a webhook of this kind in member a, for one operation on one resource in the namespace.
pub async fn register(f: &Federation, kind: &str, webhook: &Relay, namespace: &str, rule: Value) -> Value {
    let mut configuration = object(ADMISSION, kind, "", &unique("hook"));
    configuration["webhooks"] = json!([{
        "name": "hook.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": webhook.access().url, "caBundle": BASE64_STANDARD.encode(&webhook.access().ca_pem)},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "rules": [rule],
    }]);
    f.a.create(&configuration).await
}

pub fn rule(operation: &str, resource: &str) -> Value {
    json!({"apiGroups": ["*"], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]})
}

pub fn review(response: Value) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
}
