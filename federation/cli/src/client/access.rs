//! Asks a cluster what somebody may do, for the steps that credentials of one namespace have to go without.

use anyhow::Result;
use federation_crds::marks::FIELD_MANAGER;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::{Value, json};

use super::{connection::Client, object::ObjectRef};

impl Client {
    /// Whether the user may apply `verb` to the object. An object with an empty name stands for all of its kind.
    pub async fn may(&self, verb: &str, object: &ObjectRef) -> Result<bool> {
        let ObjectRef { resource, namespace, name, .. } = object;
        let attributes = json!({
            "verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name,
        });
        self.is_allowed::<SelfSubjectAccessReview>(json!({"resourceAttributes": attributes})).await
    }

    /// Creates an access review with this spec, and returns its result. A review stores nothing.
    pub async fn is_allowed<Review: kube::Resource<DynamicType = ()>>(&self, spec: Value) -> Result<bool> {
        let review = ObjectRef::cluster_scoped::<Review>("");
        let request = review.create_request(FIELD_MANAGER, json!({"spec": spec}));
        let answer: Value = self.write("create a", &review, request).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
