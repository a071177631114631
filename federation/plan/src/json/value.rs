//! A JSON value whose memory follows its bytes.
//!
//! A `serde_json::Value` takes up to 130 times the size of its text, and templates and copies come from tenants. This
//! type has the same variants and methods. Its maps are compact, and a large map or list stays text until somebody looks
//! into it. It prints exactly what `serde_json` would, which digests rely on.

use std::{fmt, ops};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, DeserializeOwned, DeserializeSeed, MapAccess, SeqAccess, Visitor},
    ser,
};
use serde_json::{Number, value::RawValue};

use super::{
    canonical::{Canonical, value_length},
    lazy::{Container, Lazy},
    pointer::unescape,
    sorted_map::{SortedMap, insert_sparingly},
};

/// A smaller document is decoded at once, which is quicker if much of it is then read.
const LARGE_DOCUMENT: usize = 16 << 10;
/// A map or a list of this size within a large document stays text.
const LARGE_PART: usize = 256;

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
    pub fn parse(json: impl AsRef<[u8]>) -> serde_json::Result<Self> {
        let json = json.as_ref();
        if json.len() >= LARGE_DOCUMENT {
            return Canonical::of(json).map(|text| Reader::of(&text).child());
        }
        let mut input = serde_json::Deserializer::from_slice(json);
        let value = Builder.deserialize(&mut input)?;
        input.end().map(|()| value)
    }

    /// The value that something serialises to.
    pub fn of(source: &impl Serialize) -> Self {
        serde_json::to_vec(source).and_then(Self::parse).unwrap_or_default()
    }

    /// Decodes the value into a type of its own.
    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(&self.to_string())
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

    /// For a map or a list that is still text, the same with only its first children. The rest is never decoded.
    pub(crate) fn beginning(&self, children: usize) -> Option<Self> {
        let mut reader = Reader::of(self.canonical()?);
        Some(match self {
            Self::Array(_) => reader.items(children, Reader::child).into(),
            _ => reader.fields(children, Reader::child).into(),
        })
    }

    pub fn get(&self, key: impl Key) -> Option<&Self> {
        key.find(self)
    }

    pub fn get_mut(&mut self, key: impl Key) -> Option<&mut Self> {
        key.find_mut(self)
    }

    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        segments(pointer)?.try_fold(self, |value, segment| match value {
            Self::Array(items) => items.get(index_in(segment)?),
            _ => value.get(unescape(segment)),
        })
    }

    pub fn pointer_mut(&mut self, pointer: &str) -> Option<&mut Self> {
        segments(pointer)?.try_fold(self, |value, segment| match value {
            Self::Array(items) => items.get_mut(index_in(segment)?),
            _ => value.get_mut(unescape(segment)),
        })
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

fn segments(pointer: &str) -> Option<impl Iterator<Item = &str>> {
    (pointer.is_empty() || pointer.starts_with('/')).then(|| pointer.split('/').skip(1))
}

fn index_in(segment: &str) -> Option<usize> {
    segment.parse().ok().filter(|_| segment == "0" || !segment.starts_with(['+', '0']))
}

/// The name of a field, or the index of an item.
pub trait Key {
    fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value>;
    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value>;
}

impl Key for usize {
    fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        parent.as_array()?.get(*self)
    }

    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        parent.as_array_mut()?.get_mut(*self)
    }
}

impl Key for str {
    fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        parent.as_object()?.get(self)
    }

    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        parent.as_object_mut()?.get_mut(self)
    }
}

impl Key for String {
    fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        Key::find(self.as_str(), parent)
    }

    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        self.as_str().find_mut(parent)
    }
}

impl<K: Key + ?Sized> Key for &K {
    fn find<'v>(&self, parent: &'v Value) -> Option<&'v Value> {
        K::find(self, parent)
    }

    fn find_mut<'v>(&self, parent: &'v mut Value) -> Option<&'v mut Value> {
        K::find_mut(self, parent)
    }
}

/// What is missing reads as null.
impl<K: Key> ops::Index<K> for Value {
    type Output = Self;

    fn index(&self, key: K) -> &Self {
        self.get(key).unwrap_or(&Self::Null)
    }
}

/// A missing field is added, and anything but a map is first replaced by one.
impl<K: Key + AsRef<str>> ops::IndexMut<K> for Value {
    fn index_mut(&mut self, name: K) -> &mut Self {
        match self {
            Self::Object(fields) => fields.entry(name.as_ref()).or_insert(Self::Null),
            _ => {
                *self = Self::empty_map();
                &mut self[name]
            }
        }
    }
}

/// Decodes canonical text. It reads numbers exactly, where a second pass of `serde_json` could change a last digit.
struct Reader<'a> {
    text: &'a Canonical,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn of(text: &'a Canonical) -> Self {
        Self { text, rest: text.as_str() }
    }

    /// The next value, which stays text if it is a large map or list.
    fn child(&mut self) -> Value {
        let (start, length) = (self.text.as_str().len() - self.rest.len(), value_length(self.rest.as_bytes()));
        if length < LARGE_PART || !self.rest.starts_with(['{', '[']) {
            return self.whole();
        }
        let text = self.text.part(start..start + length);
        match self.take(length).starts_with('{') {
            true => Value::Object(Lazy::of_text(text)),
            false => Value::Array(Lazy::of_text(text)),
        }
    }

    /// The next value, decoded to its end.
    fn whole(&mut self) -> Value {
        match self.rest.as_bytes().first() {
            Some(b'{') => self.fields(usize::MAX, Self::whole).into(),
            Some(b'[') => self.items(usize::MAX, Self::whole).into(),
            Some(b'"') => self.string().into(),
            _ => match self.token() {
                "true" => true.into(),
                "false" => false.into(),
                other => number_in(other).map_or(Value::Null, Value::Number),
            },
        }
    }

    fn fields(&mut self, most: usize, read: fn(&mut Self) -> Value) -> Map {
        let mut fields = Map::new();
        while fields.len() < most && self.has_child() {
            let name = self.string();
            self.take(":".len());
            fields.entry(name).or_insert(read(self));
        }
        fields
    }

    fn items(&mut self, most: usize, read: fn(&mut Self) -> Value) -> Vec<Value> {
        let mut items = Vec::new();
        while items.len() < most && self.has_child() {
            push(&mut items, read(self));
        }
        items
    }

    /// Passes the bracket or comma before a child, or else the end of the map or list.
    fn has_child(&mut self) -> bool {
        if self.rest.starts_with("{}") || self.rest.starts_with("[]") {
            self.take(1);
        }
        matches!(self.take(1), "{" | "[" | ",")
    }

    fn string(&mut self) -> String {
        serde_json::from_str(self.token()).unwrap_or_default()
    }

    fn token(&mut self) -> &'a str {
        self.take(value_length(self.rest.as_bytes()))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length).unwrap_or_default();
        taken
    }
}

fn number_in(text: &str) -> Option<Number> {
    let whole = text.parse::<u64>().map(Number::from).or_else(|_| text.parse::<i64>().map(Number::from));
    whole.ok().or_else(|| Number::from_f64(text.parse().ok()?))
}

fn push(items: &mut Vec<Value>, item: Value) {
    insert_sparingly(items, items.len(), item);
}

impl Container for Map {
    fn decode(text: &Canonical) -> Self {
        Reader::of(text).fields(usize::MAX, Reader::child)
    }
}

impl Container for Vec<Value> {
    fn decode(text: &Canonical) -> Self {
        Reader::of(text).items(usize::MAX, Reader::child)
    }
}

/// Decodes a small document whole.
struct Builder;

impl<'de> DeserializeSeed<'de> for Builder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Value, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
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
        Ok(Value::Number(value.into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(Number::from_f64(value).map_or(Value::Null, Value::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = input.next_element_seed(Self)? {
            push(&mut items, item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = input.next_key::<String>()? {
            *fields.entry(name).or_insert(Value::Null) = input.next_value_seed(Self)?;
        }
        Ok(fields.into())
    }
}

/// Only JSON can be read, since the size of its text decides how it is decoded.
impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::parse(Box::<RawValue>::deserialize(input)?.get()).map_err(de::Error::custom)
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
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Eq for Value {}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Number(number.into())
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self::String(text)
    }
}

impl From<Vec<Self>> for Value {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items.into())
    }
}

impl From<Map> for Value {
    fn from(fields: Map) -> Self {
        Self::Object(fields.into())
    }
}

impl<V: Into<Self>> FromIterator<V> for Value {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Vec::from_iter(items.into_iter().map(Into::into)).into()
    }
}

impl<K: Into<String>, V: Into<Self>> FromIterator<(K, V)> for Value {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(fields: I) -> Self {
        Map::from_iter(fields.into_iter().map(|(name, value)| (name.into(), value.into()))).into()
    }
}

impl PartialEq<str> for Value {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == Some(other)
    }
}

impl PartialEq<&str> for Value {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == Some(other)
    }
}

impl PartialEq<String> for Value {
    fn eq(&self, other: &String) -> bool {
        self.as_str() == Some(other)
    }
}

impl PartialEq<bool> for Value {
    fn eq(&self, other: &bool) -> bool {
        self.as_bool() == Some(*other)
    }
}

impl PartialEq<i64> for Value {
    fn eq(&self, other: &i64) -> bool {
        self.as_i64() == Some(*other)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    /// JSON as anybody may write it: with spaces, escapes, keys out of order or twice, and numbers of every sort.
    fn any_text() -> impl Strategy<Value = String> {
        let string = r#"([ab"\\,:{}\[\]<é\n]|x{100}){0,4}"#
            .prop_map(|text| serde_json::Value::from(text).to_string().replace('<', r"\u003c"))
            .boxed();
        let plain =
            prop_oneof![r"null|true|false|-?(0|[1-9][0-9]{0,21})(\.[0-9]{1,20})?(e-?[0-9]{1,2})?", string.clone()];
        plain.prop_recursive(5, 60, 6, move |inner| {
            let entry = (string.clone(), inner.clone()).prop_map(|(key, value)| format!("{key} : {value}"));
            prop_oneof![
                prop::collection::vec(inner, 0..6).prop_map(|items| format!("[ {} ]", items.join(", "))),
                prop::collection::vec(entry, 0..6).prop_map(|entries| format!("{{{}}}", entries.join(" ,"))),
            ]
        })
    }

    fn as_large_document(json: &str) -> String {
        json.to_owned() + &" ".repeat(LARGE_DOCUMENT)
    }

    fn decode_all(value: &mut Value) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(decode_all),
            Value::Object(fields) => fields.values_mut().for_each(decode_all),
            _ => {}
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 500, ..seeded() })]

        #[test]
        fn a_value_prints_as_serde_json_does_however_much_of_it_is_decoded(json in any_text()) {
            let expected = serde_json::from_str::<serde_json::Value>(&json).unwrap().to_string();
            let (small, large) = (Value::parse(&json).unwrap(), Value::parse(as_large_document(&json)).unwrap());
            let mut decoded = large.clone();
            decode_all(&mut decoded);
            for value in [&small, &large, &decoded] {
                prop_assert_eq!(&value.to_string(), &expected);
                prop_assert!(*value == large && *value == small);
            }
        }
    }

    #[test]
    fn a_large_document_is_refused_where_a_small_one_is() {
        for json in ["", "{", "[1,]", "1 2", "1e999", r#"["\ud800"]"#, &("[".repeat(128) + &"]".repeat(128))] {
            assert!(serde_json::from_str::<serde_json::Value>(json).is_err(), "{json}");
            assert!(Value::parse(json).is_err() && Value::parse(as_large_document(json)).is_err(), "{json}");
        }
    }

    #[test]
    fn an_edit_decodes_only_its_own_path_and_leaves_clones_alone() {
        let bulk = vec![r#"{"a":1}"#; 5_000].join(",");
        let original = Value::parse(format!(r#"{{"spec":{{"bulk":[{bulk}],"mode":"first"}}}}"#)).unwrap();
        let mut edited = original.clone();
        edited["spec"]["mode"] = "second".into();
        assert_eq!(edited["spec"]["bulk"].as_text(), Some(&*format!("[{bulk}]")));
        assert_eq!([&original["spec"]["mode"], &edited["spec"]["mode"]], ["first", "second"]);
        assert_ne!(original, Value::parse(edited.to_string()).unwrap());
        assert_eq!(edited["spec"]["bulk"].beginning(2).unwrap().to_string(), r#"[{"a":1},{"a":1}]"#);
    }

    #[test]
    fn pointers_lead_where_those_of_serde_json_do() {
        let json = r#"{"a/b":[0,{"~":1,"":2}],"0":3}"#;
        let (ours, theirs) = (Value::parse(json).unwrap(), serde_json::from_str::<serde_json::Value>(json).unwrap());
        for pointer in ["", "/", "0", "/0", "/0/0", "/a~1b/0", "/a~1b/01", "/a~1b/+1", "/a~1b/1/~0", "/a~1b/1/"] {
            let expected = theirs.pointer(pointer).map(ToString::to_string);
            assert_eq!(ours.pointer(pointer).map(ToString::to_string), expected, "{pointer}");
            assert_eq!(ours.clone().pointer_mut(pointer).map(|it| it.to_string()), expected, "{pointer}");
        }
    }
}
