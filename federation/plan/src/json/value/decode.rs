//! Makes values from JSON.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, value::RawValue};

use super::{Map, Value};
use crate::json::{
    canonical::{Canonical, value_length},
    lazy::{Container, Lazy},
    measure::weight,
    sorted_map::insert_sparingly,
};

/// A smaller document is decoded at once, which is quicker if much of it is then read.
pub(super) const LARGE_DOCUMENT: usize = 16 << 10;
/// A map or a list of this size within a large document stays text.
const LARGE_PART: usize = 256;
/// A shorter map or list takes about as much memory decoded as it does as text.
const SHORTEST_TEXT: usize = 24;
/// A map or a list that would take more than this many times its text when decoded stays text, however short it is.
/// Names take room, so no real manifest comes near that.
const MOST_GROWTH: usize = 16;
/// The memory that it takes to keep a part as text, beside the text itself.
const COST_OF_TEXT: usize = 128;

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

    /// Reads an optional field of which a document may have thousands, so even a small map or list stays text.
    pub(crate) fn deserialize_as_text<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Self>, D::Error> {
        let Some(raw) = Option::<Box<RawValue>>::deserialize(input)? else { return Ok(None) };
        let text = Canonical::of(raw.get().as_bytes()).map_err(de::Error::custom)?;
        Ok(Some(Reader::of(&text).next_value(SHORTEST_TEXT)))
    }

    /// For a map or a list that is still text, the same with only its first children. The rest is never decoded.
    pub(crate) fn beginning(&self, children: usize) -> Option<Self> {
        let mut reader = Reader::of(self.canonical()?);
        Some(match self {
            Self::Array(_) => reader.items(children, Reader::child).into(),
            _ => reader.fields(children, Reader::child).into(),
        })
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
        self.next_value(LARGE_PART)
    }

    /// The next value, which stays text if it is a map or list that has at least `shortest_text` bytes, or is dense.
    fn next_value(&mut self, shortest_text: usize) -> Value {
        let (start, length) = (self.text.as_str().len() - self.rest.len(), value_length(self.rest.as_bytes()));
        let is_dense = || weight(&self.rest[..length]) > COST_OF_TEXT.max(MOST_GROWTH * length) + length;
        if !self.rest.starts_with(['{', '[']) || (length < shortest_text && !is_dense()) {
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
