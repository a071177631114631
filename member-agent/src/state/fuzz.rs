//! The stored state, as it is written and as damage or an edit may leave it.

#[path = "../../../tests/fuzz/inputs.rs"]
mod inputs;

use federation_link::wire::{Hold, Order, Remembered, Wish};
use proptest::prelude::*;
use prost::Message;
use serde_json::json;

use self::inputs::*;
use super::format::*;

fn remembered(manifests: Vec<Vec<u8>>) -> Remembered {
    let order = |(number, json): (usize, Vec<u8>)| {
        let hold = Hold { json: Some(json.into()), ..Hold::default() };
        Order { key: format!("shop/{number}-{}", hold.encoded_len()), wish: Some(Wish::Hold(hold)), ..Order::default() }
    };
    Remembered { spec: None, orders: manifests.into_iter().enumerate().map(order).collect() }
}

fn contents() -> impl Strategy<Value = Vec<u8>> {
    (prop::collection::vec(any::<u8>(), 0..8), 0..40_usize).prop_map(|(piece, times)| piece.repeat(times))
}

fn indexes() -> impl Strategy<Value = String> {
    let run = prop::collection::vec((0..3_u8).prop_map(|part| digest("salt", &[part])), 0..8);
    prop::collection::vec(run, 0..3).prop_map(|mut index| {
        index.sort();
        json!(index).to_string()
    })
}

#[test]
fn the_largest_run_has_an_index_that_reads() {
    let run =
        runs(remembered(vec![vec![0; 500 << 10], vec![0; federation_plan::limits::MANIFEST.most]])).last().unwrap();
    let index = vec![parts(&run).map(|part| digest("salt", part)).collect::<Vec<_>>()];
    assert_eq!(read_index(&json!(index).to_string()), Some(index));
}

proptest! {
    #![proptest_config(brief())]

    #[test]
    fn what_is_stored_is_read_back(manifests in prop::collection::vec(contents(), 0..30)) {
        let (stored, mut index, mut read) = (remembered(manifests), Index::new(), Vec::new());
        for run in runs(stored.clone()) {
            index.push(parts(&run).map(|part| digest("salt", part)).collect());
            let unpacked = parts(&run).flat_map(|part| unpack_as(&digest("salt", part), "salt", &pack(part).unwrap()).unwrap());
            read.extend(Remembered::decode(&unpacked.collect::<Vec<_>>()[..]).unwrap().orders);
        }
        index.sort();
        prop_assert!(read == stored.orders);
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
    fn a_damaged_index_names_only_possible_secrets_and_no_run_twice(text in damaged(indexes())) {
        let index = read_index(&text).unwrap_or_default();
        prop_assert!(index.iter().flatten().all(|name| name.len() == 32 && name.chars().all(char::is_alphanumeric)));
        prop_assert!(index.iter().all(|run| run.len() <= 6 && index.iter().filter(|other| *other == run).count() == 1));
    }
}
