//! The stored form of the desired state.
//!
//! The copies of a type are cut into segments. Each segment is a `StoredType` message, in one or more compressed parts
//! that are named for their content. An index lists the parts of each segment.

use std::io::{self, Read, Write};

use federation_link::wire::{DesiredCopy, LARGEST_MESSAGE, StoredType};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use prost::Message;

pub const VERSION: &str = "1";
/// The size of a part before compression, at which even random bytes stay well under the 1 MiB of a Secret.
const PART_BYTES: usize = 768 << 10;
/// A segment ends at this size, or after about one name in 256. So an edit changes one segment, and seldom those that
/// follow.
const SEGMENT_BYTES: usize = 512 << 10;
const MOST_PARTS: usize = (SEGMENT_BYTES + LARGEST_MESSAGE).div_ceil(PART_BYTES);
const DIGEST_DIGITS: usize = 32;

/// The digests of the parts of each segment. The segments are sorted.
pub type Index = Vec<Vec<String>>;

/// Reads an index, or returns `None` for one that no agent can have written. Such an index could name Secrets that no
/// server lets us ask for, or one part so often that memory runs out, and the agent would then never start.
pub fn read_index(json: &str) -> Option<Index> {
    let is_digest = |text: &String| text.len() == DIGEST_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_segment = |segment: &Vec<String>| segment.len() <= MOST_PARTS && segment.iter().all(is_digest);
    serde_json::from_str(json)
        .ok()
        .filter(|index: &Index| index.is_sorted_by(|one, next| one < next) && index.iter().all(is_segment))
}

/// Cuts the copies of a type, which must be sorted by key, into encoded segments.
pub fn segments(StoredType { spec, copies }: StoredType) -> impl Iterator<Item = Vec<u8>> {
    let mut copies = copies.into_iter();
    std::iter::from_fn(move || {
        let (mut segment, mut size) = (Vec::<DesiredCopy>::new(), 0);
        while size < SEGMENT_BYTES
            && segment.last().is_none_or(|last| blake3::hash(last.key.as_bytes()).as_bytes()[0] != 0)
        {
            let Some(copy) = copies.next() else { break };
            size += copy.encoded_len();
            segment.push(copy);
        }
        (!segment.is_empty()).then(|| StoredType { spec: spec.clone(), copies: segment }.encode_to_vec())
    })
}

pub fn parts(segment: &[u8]) -> impl Iterator<Item = &[u8]> {
    segment.chunks(PART_BYTES)
}

/// Returns the name of a part. `salt` keeps the names apart from those of an earlier join, which the garbage collector
/// may be deleting.
pub fn digest(salt: &str, part: &[u8]) -> String {
    blake3::Hasher::new().update(salt.as_bytes()).update(part).finalize().to_hex()[..DIGEST_DIGITS].into()
}

pub fn pack(part: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(part)?;
    packed.finish()
}

/// Decompresses a part, and returns it if it is the one that `expected` names.
pub fn unpack_as(expected: &str, salt: &str, packed: &[u8]) -> Option<Vec<u8>> {
    unpack(packed).ok().filter(|part| digest(salt, part) == expected)
}

fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    let mut part = Vec::new();
    GzDecoder::new(packed).take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use federation_link::wire::{ApplyOptions, DesiredState, Present, TypeSpec};

    use super::*;

    fn copy(number: usize, json: Vec<u8>) -> DesiredCopy {
        let present = Present { json: Some(json.into()), ..Present::default() };
        DesiredCopy {
            key: format!("shop/item-{number:05}"),
            state: Some(DesiredState::Present(present)),
            ..DesiredCopy::default()
        }
    }

    fn digests(copies: &[DesiredCopy]) -> BTreeSet<String> {
        segments(StoredType { spec: None, copies: copies.into() }).map(|segment| digest("", &segment)).collect()
    }

    #[test]
    fn copies_of_any_size_come_back_from_parts_that_fit_a_secret() {
        let mut random = vec![0; 3 << 20];
        blake3::Hasher::new().finalize_xof().fill(&mut random);
        let copies = vec![copy(0, b"small".into()), copy(1, random), copy(2, b"last".into())];
        let mut read = Vec::new();
        for segment in segments(StoredType { spec: None, copies: copies.clone() }) {
            let packed: Vec<_> = parts(&segment).map(|part| pack(part).unwrap()).collect();
            assert!(packed.iter().all(|part| part.len() < 800 << 10));
            let joined: Vec<u8> = packed.iter().flat_map(|part| unpack(part).unwrap()).collect();
            read.extend(StoredType::decode(&joined[..]).unwrap().copies);
        }
        assert!(read == copies);
    }

    /// These bytes are in members, so neither they nor their meaning may change.
    #[test]
    fn a_segment_of_version_1_still_reads() {
        let stored = b"\x0a\x1e\x12\x02v1\x1a\x06Secret\x22\x07secrets\x32\x05fleet\x38\x01\
            \x12\x27\x12\x06shop/a\x32\x03uid\x38\x07\x42\x02\x08\x01\x52\x12\x0a\x04v1:0\x12\x02{}\x1a\x02v1\x22\x02/x";
        let spec = TypeSpec {
            version: "v1".into(),
            kind: "Secret".into(),
            plural: "secrets".into(),
            federation_id: "fleet".into(),
            adopt_unchecked: true,
            ..TypeSpec::default()
        };
        let (digest, json, version, retained) = ("v1:0".into(), Some("{}".into()), "v1".into(), vec!["/x".into()]);
        let copy = DesiredCopy {
            key: "shop/a".into(),
            source_uid: "uid".into(),
            source_generation: 7,
            options: Some(ApplyOptions { paused: true, ..ApplyOptions::default() }),
            state: Some(DesiredState::Present(Present { digest, json, version, retained, ..Present::default() })),
            ..DesiredCopy::default()
        };
        assert!(StoredType::decode(&stored[..]).unwrap() == StoredType { spec: Some(spec), copies: vec![copy] });
    }

    #[test]
    fn an_edit_or_a_removal_changes_one_segment_of_many() {
        let mut copies: Vec<_> = (0..10_000).map(|number| copy(number, vec![b'x'; 100])).collect();
        let before = digests(&copies);
        assert!((20..80).contains(&before.len()), "{}", before.len());
        copies[5_000] = copy(5_000, b"edited".into());
        copies.remove(10);
        assert_eq!(digests(&copies).difference(&before).count(), 2);
    }
}
