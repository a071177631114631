//! The stored state, as it is written and as damage or an edit may leave it.

#[path = "../../../tests/fuzz/inputs.rs"]
mod inputs;

use federation_link::wire::{DesiredCopy, DesiredState, Present, StoredType};
use proptest::prelude::*;
use prost::Message;
use serde_json::json;

use self::inputs::*;
use super::format::*;

fn stored_type(manifests: Vec<Vec<u8>>) -> StoredType {
    let copy = |(number, json): (usize, Vec<u8>)| {
        let present = Present { json: Some(json.into()), ..Present::default() };
        DesiredCopy {
            key: format!("shop/{number}-{}", present.encoded_len()),
            state: Some(DesiredState::Present(present)),
            ..DesiredCopy::default()
        }
    };
    StoredType { spec: None, copies: manifests.into_iter().enumerate().map(copy).collect() }
}

fn contents() -> impl Strategy<Value = Vec<u8>> {
    (prop::collection::vec(any::<u8>(), 0..8), 0..40_usize).prop_map(|(piece, times)| piece.repeat(times))
}

fn indexes() -> impl Strategy<Value = String> {
    let segment = prop::collection::vec((0..3_u8).prop_map(|part| digest("salt", &[part])), 0..8);
    prop::collection::vec(segment, 0..3).prop_map(|mut index| {
        index.sort();
        json!(index).to_string()
    })
}

#[test]
fn the_largest_segment_has_an_index_that_reads() {
    let segment = segments(stored_type(vec![vec![0; 500 << 10], vec![0; federation_plan::limits::MANIFEST.most]]))
        .last()
        .unwrap();
    let index = vec![parts(&segment).map(|part| digest("salt", part)).collect::<Vec<_>>()];
    assert_eq!(read_index(&json!(index).to_string()), Some(index));
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn what_is_stored_is_read_back(manifests in prop::collection::vec(contents(), 0..30)) {
        let (stored, mut index, mut read) = (stored_type(manifests), Index::new(), Vec::new());
        for segment in segments(stored.clone()) {
            index.push(parts(&segment).map(|part| digest("salt", part)).collect());
            let unpacked = parts(&segment).flat_map(|part| unpack_as(&digest("salt", part), "salt", &pack(part).unwrap()).unwrap());
            read.extend(StoredType::decode(&unpacked.collect::<Vec<_>>()[..]).unwrap().copies);
        }
        index.sort();
        prop_assert!(read == stored.copies);
        prop_assert_eq!(read_index(&json!(index).to_string()), Some(index));
    }

    #[test]
    fn a_damaged_part_is_read_whole_or_not_at_all(
        (part, packed) in contents().prop_flat_map(|part| (damaged_bytes(Just(pack(&part).unwrap())), Just(part))).prop_map(|(packed, part)| (part, packed)),
    ) {
        let name = digest("salt", &part);
        prop_assert!(unpack_as(&name, "salt", &packed).is_none_or(|read| read == part));
        prop_assert_eq!(unpack_as(&name, "the salt of another join", &packed), None);
    }

    #[test]
    fn a_damaged_index_names_only_possible_secrets_and_no_segment_twice(text in damaged(indexes())) {
        let index = read_index(&text).unwrap_or_default();
        prop_assert!(index.iter().flatten().all(|name| name.len() == 32 && name.chars().all(char::is_alphanumeric)));
        prop_assert!(index.iter().all(|segment| segment.len() <= 6 && index.iter().filter(|other| *other == segment).count() == 1));
    }
}
