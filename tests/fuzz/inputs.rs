//! Inputs for the `fuzz` modules, each of which is compiled into the crate whose parser it tries.
//!
//! Random text seldom gets past a parser's first check. So inputs are well formed, and then damaged in a few places.

#![allow(dead_code, reason = "no crate needs all of it")]

use proptest::{
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed},
};
use serde_json::{Value, json};

/// Stands for a Secret's value, which no error may quote.
pub const CANARY: &str = "hunter2";

/// What means something to one of our parsers.
#[rustfmt::skip]
const SPLINTERS: [&str; 36] = [
    "/", "~", "~0", "~1", "[", "]", "=", "-", "+", "0", "1", ".", ",", ":", "\"", "\\", "{", "}", "${cluster.", "..",
    " ", "\n", "\r", "\0", "\u{1b}", "é", "\u{2028}", "𝄞", "null", "1e999", "-9223372036854775808",
    "18446744073709551616", "\\ud800", "---\n", "*a", "&a ",
];

/// A quick run of the same cases. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make it a long one, of others.
pub fn brief() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), cases: 256, failure_persistence: None, ..Config::default() }
}

/// Up to three times, a piece is cut out, doubled, replaced or overwritten. About one in four stays whole.
pub fn damaged_bytes(whole: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let damage = (any::<Index>(), 0..4_usize, 0..5_u8, select(&SPLINTERS[..]), any::<u8>());
    (whole, prop::collection::vec(damage, 0..4)).prop_map(|(mut bytes, damages)| {
        for (at, length, kind, splinter, byte) in damages {
            let start = at.index(bytes.len() + 1);
            let piece = start..bytes.len().min(start + if kind == 4 { 1 } else { length });
            let replacement = match kind {
                0 => Vec::new(),
                1 => bytes[piece.clone()].repeat(2),
                2 | 3 => splinter.into(),
                _ => vec![byte],
            };
            bytes.splice(piece, replacement);
        }
        bytes
    })
}

pub fn damaged(whole: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    damaged_bytes(whole.prop_map(String::into_bytes)).prop_map(|bytes| String::from_utf8_lossy(&bytes).into())
}

pub fn one_of(words: &'static [&'static str]) -> impl Strategy<Value = String> + Clone {
    select(words).prop_map(String::from)
}

/// Any JSON with these keys. They are few, so that two values have some in common.
pub fn json_with(keys: &'static [&'static str]) -> impl Strategy<Value = Value> {
    let leaves =
        vec![json!(null), json!(true), json!(80), json!(-1.5), json!(""), json!("é<\u{85}"), json!(CANARY), json!({})];
    select(leaves).prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            2 => prop::collection::vec((select(keys), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}
