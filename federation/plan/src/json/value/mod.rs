//! A JSON value whose memory follows its bytes.
//!
//! A `serde_json::Value` takes up to 130 times the size of its text, and templates and copies come from tenants. This
//! type has the same variants and methods. Its maps are compact, and a large map or list stays text until somebody looks
//! into it. It prints exactly what `serde_json` would, which digests rely on.

mod convert;
mod decode;
mod index;

use std::fmt;

use serde::{Serialize, Serializer, de::DeserializeOwned, ser};
use serde_json::{Number, value::RawValue};

use super::{canonical::Canonical, lazy::Lazy, sorted_map::SortedMap};

pub type Map = SortedMap<Value>;

#[derive(Clone, Default, PartialEq)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    Array(Lazy<Vec<Value>>),
    Object(Lazy<Map>),
}

impl Value {
    /// The value that something serialises to.
    pub fn of(source: &impl Serialize) -> serde_json::Result<Self> {
        serde_json::to_vec(source).and_then(Self::parse)
    }

    /// Decodes the value into a type of its own.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.to_json())
    }

    /// The same text as `to_string` gives, without that method's second copy of it.
    pub fn to_json(&self) -> String {
        // Only a key that is no string, or text that is no JSON, could fail, and a value has neither.
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn empty_map() -> Self {
        Map::new().into()
    }

    /// The canonical JSON of a map or a list that is still text. A walk over a whole value asks this first, so that it
    /// decodes no more than it must.
    pub(crate) fn as_text(&self) -> Option<&str> {
        self.canonical().map(Canonical::as_str)
    }

    fn canonical(&self) -> Option<&Canonical> {
        match self {
            Self::Array(items) => items.text(),
            Self::Object(fields) => fields.text(),
            _ => None,
        }
    }

    pub fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub fn as_object(&self) -> Option<&Map> {
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    pub fn as_object_mut(&mut self) -> Option<&mut Map> {
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    pub fn into_object(self) -> Option<Map> {
        if let Self::Object(fields) = self { Some(fields.into_inner()) } else { None }
    }

    pub fn as_array(&self) -> Option<&Vec<Self>> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_array_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = self { Some(*value) } else { None }
    }

    fn as_number(&self) -> Option<&Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    pub fn as_i64(&self) -> Option<i64> {
        self.as_number()?.as_i64()
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.as_number()?.as_u64()
    }

    pub fn as_f64(&self) -> Option<f64> {
        self.as_number()?.as_f64()
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_object(&self) -> bool {
        matches!(self, Self::Object(_))
    }

    pub fn is_array(&self) -> bool {
        matches!(self, Self::Array(_))
    }

    pub fn is_string(&self) -> bool {
        matches!(self, Self::String(_))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_))
    }

    pub fn is_u64(&self) -> bool {
        self.as_u64().is_some()
    }
}

impl Lazy<Vec<Value>> {
    /// Does not decode a list that is text, which is never empty.
    pub fn is_empty(&self) -> bool {
        self.text().is_none() && Vec::is_empty(self)
    }
}

impl<'a> IntoIterator for &'a Lazy<Vec<Value>> {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a Lazy<Map> {
    type Item = (&'a String, &'a Value);
    type IntoIter = <&'a Map as IntoIterator>::IntoIter;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Only JSON can be written, since text is passed on as it is. For another format, [`Value::decode`] it first.
impl Serialize for Value {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        if let Some(text) = self.as_text() {
            return serde_json::from_str::<&RawValue>(text).map_err(ser::Error::custom)?.serialize(output);
        }
        match self {
            Self::Null => output.serialize_unit(),
            Self::Bool(value) => output.serialize_bool(*value),
            Self::Number(number) => number.serialize(output),
            Self::String(text) => output.serialize_str(text),
            Self::Array(items) => output.collect_seq(items.iter()),
            Self::Object(fields) => output.collect_map(fields.iter()),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.to_json())
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Eq for Value {}

#[cfg(test)]
mod tests;
