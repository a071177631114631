//! A value as it comes out of kubectl's conversion to JSON.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, Options};

use super::budget::{ALIAS_VALUE_LIMIT, DEPTH_LIMIT, VALUE_LIMIT, charge};

/// Above this, a float no longer holds every integer.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

pub(super) fn yaml_options() -> Options {
    serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::PassThrough,
        emit_comments: false,
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_VALUE_LIMIT },
        budget: serde_saphyr::budget! {
            max_depth: DEPTH_LIMIT,
            max_nodes: VALUE_LIMIT,
            max_events: VALUE_LIMIT * 2,
            enforce_alias_anchor_ratio: false,
        },
    }
}

/// Keys are typed first and spelled afterwards (`on` is `"true"`), the last of equal keys wins, and `2.0` is `2`.
pub(super) struct Coerced(pub Value);

impl<'de> Deserialize<'de> for Coerced {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        charge::<D::Error>(|budget| budget.values += 1)?;
        deserializer.deserialize_any(Coercion).map(Self)
    }
}

struct Coercion;

impl<'de> Visitor<'de> for Coercion {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(if value.fract() == 0.0 && value.abs() <= EXACT_INTEGERS { (value as i64).into() } else { value.into() })
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<Value, E> {
        charge::<E>(|budget| budget.string_bytes += value.len())?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Coerced(item)) = sequence.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        charge::<A::Error>(|budget| budget.mappings += 1)?;
        let mut fields = Map::new();
        while let Some((Coerced(key), Coerced(value))) = mapping.next_entry()? {
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => return Err(A::Error::custom("a key must be text, a number or a boolean")),
            };
            fields.insert(key, value);
        }
        Ok(fields.into())
    }
}
