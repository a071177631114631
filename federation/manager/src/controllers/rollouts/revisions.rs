//! Stores the revisions of a policy, and deletes those that it no longer needs.

use federation_crds::{
    marks::{FIELD_MANAGER, POLICY_MARK, REVISION_LABEL},
    rollout::RolloutPolicyStatus,
};
use federation_plan::{Digest, without_copies};
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Request, Resource,
    controller::watch::{Query, list},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

use super::Controller;
use crate::shared::rollouts::{DATA_KEY, PART_BYTES, PackedRevision, part_path, stem};

const FORMAT: &str = "v1";

/// The label value that stands for a policy, whose key may be too long for a label.
fn label_of(policy: &Key) -> String {
    Digest::of(policy.to_string().as_bytes()).short()
}

#[derive(Clone, Copy)]
pub(super) struct LivePolicy<'a> {
    pub uid: &'a str,
    pub status: &'a RolloutPolicyStatus,
}

impl Controller {
    pub(super) async fn store(
        &self,
        policy: &Meta,
        PackedRevision { record, packed }: &PackedRevision,
    ) -> Result<(), ApiError> {
        let collection = Resource::of::<Secret>().collection_path(Some(&self.host.system_namespace));
        for (index, part) in packed.chunks(PART_BYTES).enumerate() {
            let secret = json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {
                    "name": format!("{}{index}", stem(&policy.uid, record)),
                    "labels": {REVISION_LABEL: FORMAT, POLICY_MARK: label_of(&policy.key())},
                    "annotations": {POLICY_MARK: policy.key().to_string()},
                },
                "type": REVISION_LABEL,
                "immutable": true,
                "data": {DATA_KEY: ByteString(part.to_vec())},
            });
            let create = Request::create(collection.clone(), FIELD_MANAGER, secret.to_string().into_bytes());
            // A Secret of this name has the same content, and is from an earlier attempt.
            if let Err(error) = self.host.api.send(create.metadata()).await
                && !error.already_exists()
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Deletes the stored revisions that the policy of this name has no use for. `present` is `None` if it no longer
    /// exists.
    pub(super) async fn delete_unused_revisions(
        &self,
        key: &Key,
        present: Option<LivePolicy<'_>>,
    ) -> Result<(), ApiError> {
        let is_wanted = |name: &str| {
            let Some(LivePolicy { uid, status }) = present else { return false };
            let number =
                name.strip_prefix(&format!("revision-{uid}-")).and_then(|rest| rest.split('-').next()?.parse().ok());
            // A status write that has gone unanswered may yet name a later revision.
            number.is_some_and(|number: i64| number > status.latest_revision)
                || status.revisions.iter().any(|record| name.starts_with(&stem(uid, record)))
        };
        for part in self.parts(format!("{POLICY_MARK}={}", label_of(key))).await? {
            if part.annotation(POLICY_MARK) == Some(&key.to_string()) && !is_wanted(&part.name) {
                let options = json!({"preconditions": {"uid": part.uid}});
                self.host
                    .api
                    .find(Request::delete(part_path(&self.host.system_namespace, &part.name), &options))
                    .await?;
            }
        }
        Ok(())
    }

    /// Queues the policy of every stored revision. One that was deleted while no manager ran is known only by what it
    /// has left.
    pub(super) async fn wake_owners_of_revisions(&self) {
        for failures in 1.. {
            match self.parts(format!("{REVISION_LABEL}={FORMAT}")).await {
                Ok(parts) => {
                    let owners = parts.iter().filter_map(|part| part.annotation(POLICY_MARK)?.split_once('/'));
                    return owners.for_each(|(namespace, name)| self.rollouts.wake(&Key::new(Some(namespace), name)));
                }
                Err(error) => tracing::warn!("cannot list the stored revisions: {error}"),
            }
            tokio::time::sleep(Backoff::DEFAULT.after(failures)).await;
        }
    }

    async fn parts(&self, selector: String) -> Result<Vec<Meta>, ApiError> {
        let all = Query::all(Resource::of::<Secret>(), Some(&self.host.system_namespace));
        let query = Query { label_selector: Some(without_copies(&selector)), metadata_only: true, ..all };
        let mut parts = Vec::new();
        list(&self.host.api, &query, |json| parts.extend(Meta::of(json))).await?;
        Ok(parts)
    }
}
