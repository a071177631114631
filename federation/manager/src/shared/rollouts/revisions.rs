//! Revisions as they are stored: gzipped JSON, in immutable Secrets of the system namespace.
//!
//! They are Secrets because templates may be, and they are there so that no tenant can forge one. A revision counts from
//! the status write that names it, which follows its last part.

use std::io::Read;

use federation_crds::rollout::RevisionRecord;
use federation_plan::{Digest, rollout::Revision};
use federation_runtime::{Api, ApiError, Key, Request, Resource};
use flate2::{
    Compression,
    read::{GzDecoder, GzEncoder},
};
use k8s_openapi::api::core::v1::Secret;

pub(crate) const DATA_KEY: &str = "part";

pub(crate) const PART_BYTES: usize = 768 << 10;

/// The most bytes that a revision may have as JSON.
pub(crate) const LARGEST_REVISION: usize = 16 << 20;

/// A revision, compressed for storing.
pub(crate) struct PackedRevision {
    pub record: RevisionRecord,
    pub packed: Vec<u8>,
}

impl PackedRevision {
    /// Packs a revision, or returns `None` if it is too large.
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

/// The start of the names of a revision's parts. The digest keeps apart two attempts at one number, of which only one
/// comes to count.
pub(crate) fn stem(policy_uid: &str, record: &RevisionRecord) -> String {
    format!("revision-{policy_uid}-{}-{}-", record.number, record.digest)
}

pub(crate) fn part_path(system_namespace: &str, name: &str) -> String {
    Resource::of::<Secret>().path(&Key::new(Some(system_namespace), name))
}

/// Reads a revision. `None` if the host confirms that a part is missing, or if the parts are not what was stored.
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

#[cfg(test)]
mod tests {
    use super::*;

    /// The format `v1`. Every later release has to read it.
    const STORED: &str =
        r#"{"objects":{"uid":{"name":"FederatedConfigMap/app","spec":"{}","since":2,"earlier":"{\"template\":{}}"}}}"#;

    #[test]
    fn a_revision_is_read_back_whole_or_not_at_all() {
        let PackedRevision { record, packed } = PackedRevision::of(2, &serde_json::from_str(STORED).unwrap()).unwrap();
        assert_eq!(serde_json::to_string(&unpack(&packed, &record).unwrap()).unwrap(), STORED);
        assert!(unpack(&packed[..packed.len() - 1], &record).is_none());
        assert!(unpack(&PackedRevision::of(2, &Revision::default()).unwrap().packed, &record).is_none());
    }
}
