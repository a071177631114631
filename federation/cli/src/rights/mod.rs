//! Rights in a cluster. The steps that credentials of one namespace have to go without ask for theirs first.

mod grant;

use anyhow::Result;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use serde_json::json;

pub use self::grant::grant;
use crate::{cluster::Cluster, object::ObjectRef};

impl Cluster<'_> {
    /// An object with an empty name stands for all of its kind.
    pub async fn may(&self, verb: &str, object: &ObjectRef) -> Result<bool> {
        let ObjectRef { resource, namespace, name } = object;
        let attributes = json!({
            "verb": verb, "group": resource.group, "resource": resource.plural, "namespace": namespace, "name": name,
        });
        let question = json!({"spec": {"resourceAttributes": attributes}});
        let answer = self.review(&ObjectRef::cluster_scoped::<SelfSubjectAccessReview>(""), question).await?;
        Ok(answer["status"]["allowed"] == true)
    }
}
