//! The stored form of the orders.
//!
//! The orders of a type are cut into runs. Each run is a `Remembered` message, in one or more compressed parts that
//! are named for their content. An index lists the parts of each run.

use std::io::{self, Read, Write};

use federation_link::wire::{LARGEST_MESSAGE, Order, Remembered};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use prost::Message;

pub const VERSION: &str = "1";
/// Before compression, so that even random bytes stay well under the 1 MiB of a Secret.
const PART_BYTES: usize = 768 << 10;
/// A run ends at this size, or after about one name in 256. So an edit changes one run, and seldom those that follow.
const RUN_BYTES: usize = 512 << 10;
const MOST_PARTS: usize = (RUN_BYTES + LARGEST_MESSAGE).div_ceil(PART_BYTES);
const DIGEST_DIGITS: usize = 32;

/// The digests of the parts of each run, sorted.
pub type Index = Vec<Vec<String>>;

/// `None` for one that we cannot have written. It could name Secrets that no server lets us ask for, or one part so
/// often that memory runs out, and the agent would then never start.
pub fn read_index(json: &str) -> Option<Index> {
    let is_digest = |text: &String| text.len() == DIGEST_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_run = |run: &Vec<String>| run.len() <= MOST_PARTS && run.iter().all(is_digest);
    serde_json::from_str(json)
        .ok()
        .filter(|index: &Index| index.is_sorted_by(|one, next| one < next) && index.iter().all(is_run))
}

/// Each run, encoded. The orders are sorted by name.
pub fn runs(Remembered { spec, orders }: Remembered) -> impl Iterator<Item = Vec<u8>> {
    let mut orders = orders.into_iter();
    std::iter::from_fn(move || {
        let (mut run, mut size) = (Vec::<Order>::new(), 0);
        while size < RUN_BYTES && run.last().is_none_or(|last| blake3::hash(last.key.as_bytes()).as_bytes()[0] != 0) {
            let Some(order) = orders.next() else { break };
            size += order.encoded_len();
            run.push(order);
        }
        (!run.is_empty()).then(|| Remembered { spec: spec.clone(), orders: run }.encode_to_vec())
    })
}

pub fn parts(run: &[u8]) -> impl Iterator<Item = &[u8]> {
    run.chunks(PART_BYTES)
}

/// `salt` keeps the names apart from those of an earlier join, which the garbage collector may be deleting.
pub fn digest(salt: &str, part: &[u8]) -> String {
    blake3::Hasher::new().update(salt.as_bytes()).update(part).finalize().to_hex()[..DIGEST_DIGITS].into()
}

pub fn pack(part: &[u8]) -> io::Result<Vec<u8>> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(part)?;
    packed.finish()
}

/// The part, if it is the one that `expected` names.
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

    use federation_link::wire::{Hold, Spec, Terms, Wish};

    use super::*;

    fn order(number: usize, json: Vec<u8>) -> Order {
        let hold = Hold { json: Some(json.into()), ..Hold::default() };
        Order { key: format!("shop/item-{number:05}"), wish: Some(Wish::Hold(hold)), ..Order::default() }
    }

    fn digests(orders: &[Order]) -> BTreeSet<String> {
        runs(Remembered { spec: None, orders: orders.into() }).map(|run| digest("", &run)).collect()
    }

    #[test]
    fn orders_of_any_size_come_back_from_parts_that_fit_a_secret() {
        let mut random = vec![0; 3 << 20];
        blake3::Hasher::new().finalize_xof().fill(&mut random);
        let orders = vec![order(0, b"small".into()), order(1, random), order(2, b"last".into())];
        let mut read = Vec::new();
        for run in runs(Remembered { spec: None, orders: orders.clone() }) {
            let packed: Vec<_> = parts(&run).map(|part| pack(part).unwrap()).collect();
            assert!(packed.iter().all(|part| part.len() < 800 << 10));
            let joined: Vec<u8> = packed.iter().flat_map(|part| unpack(part).unwrap()).collect();
            read.extend(Remembered::decode(&joined[..]).unwrap().orders);
        }
        assert!(read == orders);
    }

    /// These bytes are in members, so neither they nor their meaning may change.
    #[test]
    fn a_run_of_version_1_still_reads() {
        let stored = b"\x0a\x1e\x12\x02v1\x1a\x06Secret\x22\x07secrets\x32\x05fleet\x38\x01\
            \x12\x27\x12\x06shop/a\x32\x03uid\x38\x07\x42\x02\x08\x01\x52\x12\x0a\x04v1:0\x12\x02{}\x1a\x02v1\x22\x02/x";
        let spec = Spec {
            version: "v1".into(),
            kind: "Secret".into(),
            plural: "secrets".into(),
            federation_id: "fleet".into(),
            adopt_unchecked: true,
            ..Spec::default()
        };
        let (digest, json, version, retained) = ("v1:0".into(), Some("{}".into()), "v1".into(), vec!["/x".into()]);
        let order = Order {
            key: "shop/a".into(),
            source_uid: "uid".into(),
            source_generation: 7,
            terms: Some(Terms { paused: true, ..Terms::default() }),
            wish: Some(Wish::Hold(Hold { digest, json, version, retained, ..Hold::default() })),
            ..Order::default()
        };
        assert!(Remembered::decode(&stored[..]).unwrap() == Remembered { spec: Some(spec), orders: vec![order] });
    }

    #[test]
    fn an_edit_or_a_removal_changes_one_run_of_many() {
        let mut orders: Vec<_> = (0..10_000).map(|number| order(number, vec![b'x'; 100])).collect();
        let before = digests(&orders);
        assert!((20..80).contains(&before.len()), "{}", before.len());
        orders[5_000] = order(5_000, b"edited".into());
        orders.remove(10);
        assert_eq!(digests(&orders).difference(&before).count(), 2);
    }
}
