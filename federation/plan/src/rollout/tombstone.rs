//! What is kept of an object whose deletion is staged, once the object is gone from the host.
//!
//! The revisions have its templates. They cannot change and they go with their policy, so its inventory and its holds
//! are kept in a ConfigMap of the system namespace. That never has a template's data, which may be a Secret's.

use federation_crds::{
    federated::FederatedStatus,
    marks::{SYNC_FINALIZER, TOMBSTONE_LABEL},
};
use serde::{Deserialize, Serialize};

use super::unreleased::is_unreleased;
use crate::{
    common::{Digest, without_copies},
    inventory::{PROPAGATION, RELEASED, may_have_copy},
    json::Value,
    source::{Spec, is_option},
};

/// The value of the tombstone label.
pub const TOMBSTONE_FORMAT: &str = "v1";

/// The `data` of the ConfigMap, which is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tombstone {
    /// The `plural.group` of the object's federated type.
    pub resource: String,
    /// The object as JSON, without its status and without what revisions have of its spec.
    pub object: String,
    /// The object's status as JSON.
    pub status: String,
    /// The RolloutPolicy that recorded the deletion. It is absent once that is gone together with all its objects.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// That policy's selector, as the `labelSelector` of a request.
    #[serde(default)]
    pub selector: String,
}

/// Whether the deletion in a tombstone still needs its stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TombstoneState {
    Staged,
    /// Its policy has been deleted together with all its objects, so no member needs the copies.
    Freed,
}

impl Tombstone {
    pub fn state(&self) -> TombstoneState {
        if self.policy.is_some() { TombstoneState::Staged } else { TombstoneState::Freed }
    }

    /// The label selector for tombstones. It leaves out copies, which could pose as one where the host is a member.
    pub fn label_selector() -> String {
        without_copies(&format!("{TOMBSTONE_LABEL}={TOMBSTONE_FORMAT}"))
    }

    /// The name of the ConfigMap. A new object of the same type and name finds its predecessor by it.
    pub fn name(resource: &str, namespace: &str, name: &str) -> String {
        let digest = Digest::of(format!("{resource}/{namespace}/{name}").as_bytes()).to_string();
        format!("tombstone-{}", digest.rsplit(':').next().unwrap_or_default())
    }

    /// Reads the ConfigMap's JSON.
    pub fn decode(config_map: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct ConfigMap {
            data: Tombstone,
        }
        serde_json::from_slice::<ConfigMap>(config_map).ok().map(|it| it.data)
    }

    /// What to keep of a deleted object: all that the review of its removal reads. `unstaged` has its placement and
    /// counts.
    pub fn remains(object: &Value, mut unstaged: Spec) -> serde_json::Result<String> {
        let options = |metadata: &Value| -> Value {
            let annotations = metadata["annotations"].as_object().into_iter().flatten();
            annotations.filter(|(key, _)| is_option(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
        };
        let (metadata, template) = (&object["metadata"], &object["spec"]["template"]);
        let retention = "persistentVolumeClaimRetentionPolicy";
        unstaged.template = Some(Value::from_iter([
            ("metadata", Value::from_iter([("annotations", options(&template["metadata"]))])),
            ("spec", Value::from_iter([(retention, template["spec"][retention].clone())])),
        ]));
        let mut kept =
            Value::from_iter([("annotations", options(metadata)), ("finalizers", Value::from_iter([SYNC_FINALIZER]))]);
        for field in [
            "name",
            "namespace",
            "uid",
            "generation",
            "resourceVersion",
            "creationTimestamp",
            "deletionTimestamp",
            "labels",
        ] {
            if let Some(value) = metadata.get(field) {
                kept[field] = value.clone();
            }
        }
        Ok(Value::from_iter([("metadata", kept), ("spec", Value::of(&unstaged)?)]).to_string())
    }

    /// The object as the host would have it if it were still terminating, at the ConfigMap's resource version.
    pub fn to_object(&self, version: &str) -> Option<Vec<u8>> {
        let mut object = Value::parse(&self.object).ok()?.into_object()?;
        object.get_mut("metadata")?.as_object_mut()?.insert("resourceVersion".into(), version.into());
        object.insert("status".into(), serde_json::from_str(&self.status).ok()?);
        serde_json::to_vec(&Value::from(object)).ok()
    }
}

/// The first status of an object that has the type and name of a deleted one, whose last status is `left`, unless
/// there is nothing to inherit.
///
/// It inherits the copies, and what has run in each member unless the deletion had been released to all of them.
pub fn inherit(left: &FederatedStatus, generation: i64) -> Option<FederatedStatus> {
    let is_unfinished = is_unreleased(left, generation);
    let mut status = left.clone();
    status.observed_generation = Some(-1);
    status.clusters.retain(|entry| may_have_copy(entry) || is_unfinished);
    for entry in &mut status.clusters {
        (entry.inherited, entry.hold) = (true, None);
    }
    // The first tells the inventory's age, and the second keeps members behind if no policy selects the new object.
    status.conditions.retain(|it| it.type_ == PROPAGATION || (it.type_ == RELEASED && is_unfinished));
    (!status.clusters.is_empty()).then_some(status)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tombstone_has_what_a_removal_is_judged_by_and_no_value_of_a_secret() {
        let object = json!({
            "metadata": {
                "name": "key", "uid": "1", "generation": 2, "labels": {"app": "shop"},
                "finalizers": ["example.com/other", SYNC_FINALIZER],
                "annotations": {"kubefed.io/protected": "true", "kubectl.kubernetes.io/last-applied-configuration": "hunter2"},
            },
            "spec": {
                "template": {"metadata": {"annotations": {"kubefed.io/protect": "true", "note": "hunter2"}}, "data": {"a": "hunter2"}},
                "overrides": [{"clusterName": "a", "clusterOverrides": [{"path": "/data/a", "value": "hunter2"}]}],
            },
        });
        let kept = Tombstone::remains(&Value::of(&object).unwrap(), Spec::default()).unwrap();
        assert!(!kept.contains("hunter2") && !kept.contains("example.com"), "{kept}");
        // The format `v1`. Every later version has to read it.
        let stored =
            json!({"data": {"resource": "r", "object": kept, "status": "{}", "policy": "shop", "selector": ""}});
        let read = Tombstone::decode(stored.to_string().as_bytes()).unwrap().to_object("7").unwrap();
        let read: serde_json::Value = serde_json::from_slice(&read).unwrap();
        assert_eq!(read["metadata"]["finalizers"], json!([SYNC_FINALIZER]));
        assert_eq!(read["metadata"]["annotations"], json!({"kubefed.io/protected": "true"}));
        assert_eq!(read["spec"]["template"]["metadata"]["annotations"], json!({"kubefed.io/protect": "true"}));
    }
}
