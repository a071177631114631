//! Revisions as they are stored: gzipped JSON, in immutable Secrets of the system namespace.
//!
//! They are Secrets because templates may be, and they are there so that no tenant can forge one. A revision counts from
//! the status write that names it, which follows its last part.

use std::io::Read;

use federation_crds::{
    marks::{FIELD_MANAGER, POLICY_MARK, REVISION_LABEL},
    rollout::{RevisionRecord, RolloutPolicyStatus},
};
use federation_plan::{Digest, rollout::Revision, without_copies};
use federation_runtime::{
    Api, ApiError, Backoff, Key, Meta, Request, Resource,
    controller::watch::{Query, list},
};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use serde_json::json;

use super::Controller;

const FORMAT: &str = "v1";
const DATA_KEY: &str = "part";
const PART_BYTES: usize = 768 << 10;
/// As JSON.
pub(super) const LARGEST_REVISION: usize = 16 << 20;

/// A revision on its way to the host.
pub(super) struct Parcel {
    pub record: RevisionRecord,
    packed: Vec<u8>,
}

impl Parcel {
    /// `None` if it is too large.
    pub fn of(number: i64, revision: &Revision) -> Option<Self> {
        let json = serde_json::to_vec(revision).ok().filter(|json| json.len() <= LARGEST_REVISION)?;
        let mut packed = Vec::new();
        GzEncoder::new(&json[..], Compression::default()).read_to_end(&mut packed).ok()?;
        let mut record = RevisionRecord::default();
        (record.number, record.digest) = (number, Digest::of(&packed).short());
        record.parts = packed.len().div_ceil(PART_BYTES).try_into().ok()?;
        Some(Self { record, packed })
    }
}

fn unpack(packed: &[u8], record: &RevisionRecord) -> Option<Revision> {
    let mut json = Vec::new();
    GzDecoder::new(packed).take(LARGEST_REVISION as u64).read_to_end(&mut json).ok()?;
    serde_json::from_slice(&json).ok().filter(|_| Digest::of(packed).short() == record.digest)
}

/// The digest keeps apart two attempts at one number, of which only one comes to count.
fn stem(policy_uid: &str, record: &RevisionRecord) -> String {
    format!("revision-{policy_uid}-{}-{}-", record.number, record.digest)
}

/// A policy's key may be too long for a label.
fn label_of(policy: &Key) -> String {
    Digest::of(policy.to_string().as_bytes()).short()
}

fn part_path(system_namespace: &str, name: &str) -> String {
    Resource::of::<Secret>().path(&Key::new(Some(system_namespace), name))
}

/// `None` if the host confirms that a part is missing, or the parts are not what was stored.
pub async fn read_revision(
    host: &Api,
    system_namespace: &str,
    policy_uid: &str,
    record: &RevisionRecord,
) -> Result<Option<Revision>, ApiError> {
    let mut packed = Vec::new();
    for index in 0..record.parts {
        let path = part_path(system_namespace, &format!("{}{index}", stem(policy_uid, record)));
        let Some(json) = host.find(Request::get(path)).await? else { return Ok(None) };
        let data = serde_json::from_slice::<Secret>(&json).ok().and_then(|secret| secret.data?.remove(DATA_KEY));
        packed.extend(data.unwrap_or_default().0);
    }
    Ok(unpack(&packed, record))
}

impl Controller {
    pub(super) async fn store(&self, policy: &Meta, Parcel { record, packed }: &Parcel) -> Result<(), ApiError> {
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
            // One of this name has this content, and is from an earlier attempt.
            if let Err(error) = self.host.api.send(create.metadata()).await
                && !error.already_exists()
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Deletes what the policy of this name has no use for. `present` is its UID and stored status, if it exists.
    pub(super) async fn sweep(&self, key: &Key, present: Option<(&str, &RolloutPolicyStatus)>) -> Result<(), ApiError> {
        let is_wanted = |name: &str| {
            let Some((uid, status)) = present else { return false };
            let number =
                name.strip_prefix(&format!("revision-{uid}-")).and_then(|rest| rest.split('-').next()?.parse().ok());
            // A status write that has gone unanswered may yet name a later one.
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

    /// A policy that was deleted while no manager ran is known only by what it has left.
    pub(super) async fn wake_owners_of_revisions(&self) {
        for failures in 1.. {
            match self.parts(format!("{REVISION_LABEL}={FORMAT}")).await {
                Ok(parts) => {
                    let owners = parts.iter().filter_map(|part| part.annotation(POLICY_MARK)?.split_once('/'));
                    return owners.for_each(|(namespace, name)| self.releases.wake(&Key::new(Some(namespace), name)));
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The format `v1`. Every later release has to read it.
    const STORED: &str =
        r#"{"objects":{"uid":{"name":"FederatedConfigMap/app","spec":"{}","since":2,"earlier":"{\"template\":{}}"}}}"#;

    #[test]
    fn a_revision_is_read_back_whole_or_not_at_all() {
        let Parcel { record, packed } = Parcel::of(2, &serde_json::from_str(STORED).unwrap()).unwrap();
        assert_eq!(serde_json::to_string(&unpack(&packed, &record).unwrap()).unwrap(), STORED);
        assert!(unpack(&packed[..packed.len() - 1], &record).is_none());
        assert!(unpack(&Parcel::of(2, &Revision::default()).unwrap().packed, &record).is_none());
    }
}
