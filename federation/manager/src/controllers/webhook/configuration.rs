//! The ValidatingWebhookConfiguration: which requests the API server sends, and where.

use federation_crds::{
    core::{FederatedTypeConfig, KubeFedCluster, KubeFedConfig, Scope},
    marks::{FIELD_MANAGER, UNKNOWN_FIELDS_ANNOTATION},
    rollout::RolloutPolicy,
    scheduling::ReplicaSchedulingPreference,
};
use federation_plan::source::IGNORE_UNKNOWN_FIELDS;
use federation_runtime::Resource;
use serde_json::{Value, json};

/// How long the API server waits for the webhook. With `failurePolicy: Ignore`, this is all that a hung replica costs a
/// write.
const TIMEOUT_SECONDS: u32 = 3;

pub(super) struct Wanted<'a> {
    /// A `clientConfig`.
    pub client: Value,
    pub system_namespace: &'a str,
    pub system_namespace_uid: &'a str,
    pub scope: Scope,
    pub federated: Vec<Resource>,
}

impl Wanted<'_> {
    pub fn manifest(mut self) -> Value {
        self.federated.extend([Resource::of::<ReplicaSchedulingPreference>(), Resource::of::<RolloutPolicy>()]);
        let settings =
            [Resource::of::<FederatedTypeConfig>(), Resource::of::<KubeFedCluster>(), Resource::of::<KubeFedConfig>()];
        // Deleting the namespace is an uninstall too, and would leave this behind.
        let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": self.system_namespace, "uid": self.system_namespace_uid});
        json!({
            "metadata": {"ownerReferences": [owner]},
            "webhooks": [self.hook("objects", &self.federated, self.scope), self.hook("settings", &settings, Scope::Namespaced)],
        })
    }

    /// One webhook. With the scope `Namespaced` it gets only the requests for the system namespace.
    fn hook(&self, name: &str, resources: &[Resource], scope: Scope) -> Value {
        let system_namespace_only = scope == Scope::Namespaced;
        // A plural alone matches no subresource, so status is never sent.
        let rule = |resource: &Resource| {
            json!({
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": [resource.group],
                "apiVersions": [resource.version],
                "resources": [resource.plural],
                "scope": if system_namespace_only { "Namespaced" } else { "*" },
            })
        };
        // A null clears the label that an installation of the other scope has left.
        let only_namespace = system_namespace_only.then_some(self.system_namespace);
        json!({
            "name": format!("{name}.admission.kubefed.io"),
            "clientConfig": self.client,
            "rules": resources.iter().map(rule).collect::<Value>(),
            "matchConditions": [{"name": "is-an-edit-by-others", "expression": is_edit_by_others()}],
            "matchPolicy": "Equivalent",
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": only_namespace}},
            "objectSelector": {},
            "failurePolicy": "Ignore",
            "sideEffects": "None",
            "timeoutSeconds": TIMEOUT_SECONDS,
            "admissionReviewVersions": ["v1"],
        })
    }
}

/// The CEL expression that selects the requests to review. The generation moves exactly when the spec does, and
/// comparing it costs the same for any size of object. The only create that the manager makes of these types is a dry
/// run. The CLI's creates, under the same field manager, are reviewed. So is an update with the one annotation whose
/// value can be refused, if that value is wrong.
fn is_edit_by_others() -> String {
    let is_ours = format!("(has(request.options.fieldManager) && request.options.fieldManager == '{FIELD_MANAGER}')");
    let has_wrong_annotation = format!(
        "(has(object.metadata.annotations) && '{UNKNOWN_FIELDS_ANNOTATION}' in object.metadata.annotations && \
         object.metadata.annotations['{UNKNOWN_FIELDS_ANNOTATION}'] != '{IGNORE_UNKNOWN_FIELDS}')"
    );
    format!(
        "request.operation == 'CREATE' ? !({is_ours} && request.dryRun) : \
         ((object.metadata.generation != oldObject.metadata.generation || {has_wrong_annotation}) && \
         !has(object.metadata.deletionTimestamp) && !{is_ours})"
    )
}
