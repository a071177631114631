//! Canonical JSON: the text that `serde_json` prints for a value, with sorted keys and no whitespace.
//!
//! Equal values have equal canonical text, and every part of such a text is canonical too. So a part can be compared,
//! hashed and sent without being decoded.

use std::{collections::BTreeMap, fmt, ops::Range, sync::Arc};

use serde::{
    Deserializer, Serialize,
    de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor},
};

/// One value in a canonical document, which it shares with the other parts.
#[derive(Clone)]
pub struct Canonical {
    document: Arc<String>,
    range: Range<usize>,
}

impl Canonical {
    /// Rewrites any JSON, without building a tree. It fails where decoding would.
    pub(super) fn of(json: &[u8]) -> serde_json::Result<Self> {
        let (mut text, mut input) = (Vec::with_capacity(json.len()), serde_json::Deserializer::from_slice(json));
        Rewriter(&mut text).deserialize(&mut input)?;
        input.end()?;
        let text = String::from_utf8(text).map_err(Error::custom)?;
        Ok(Self { range: 0..text.len(), document: text.into() })
    }

    pub(super) fn as_str(&self) -> &str {
        &self.document[self.range.clone()]
    }

    /// The value that has this range in [`Self::as_str`].
    pub(super) fn part(&self, range: Range<usize>) -> Self {
        let start = self.range.start;
        Self { document: self.document.clone(), range: start + range.start..start + range.end }
    }
}

/// The length of the value with which a canonical text begins.
pub(super) fn value_length(text: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while at < text.len() {
        match text[at] {
            b'"' => at += string_length(&text[at..]) - 1,
            b'{' | b'[' => depth += 1,
            b',' | b':' | b'}' | b']' if depth == 0 => break,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

fn string_length(text: &[u8]) -> usize {
    let mut at = 1;
    while let Some(offset) = text.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if text[at + offset] == b'"' {
            return at + offset + 1;
        }
        at += offset + 2;
    }
    text.len()
}

/// Appends the canonical text of the value that it is given.
struct Rewriter<'a>(&'a mut Vec<u8>);

impl Rewriter<'_> {
    fn print<E: Error>(self, plain: impl Serialize) -> Result<(), E> {
        serde_json::to_writer(self.0, &plain).map_err(E::custom)
    }
}

impl<'de> DeserializeSeed<'de> for Rewriter<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Rewriter<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.print(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.print(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.print(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.print(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.print(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.print(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.0.push(b'[');
        while items.next_element_seed(Rewriter(self.0))?.is_some() {
            self.0.push(b',');
        }
        close(self.0, b']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (start, mut last, mut is_sorted) = (self.0.len(), None, true);
        self.0.push(b'{');
        while let Some(key) = entries.next_key::<String>()? {
            Rewriter(self.0).print(&key)?;
            self.0.push(b':');
            entries.next_value_seed(Rewriter(self.0))?;
            self.0.push(b',');
            is_sorted &= last.is_none_or(|last| last < key);
            last = Some(key);
        }
        if !is_sorted {
            let unsorted = self.0.split_off(start + 1);
            append_sorted(self.0, &unsorted).map_err(Error::custom)?;
        }
        close(self.0, b'}');
        Ok(())
    }
}

fn close(text: &mut Vec<u8>, bracket: u8) {
    text.pop_if(|last| *last == b',');
    text.push(bracket);
}

/// Appends entries, each of which ends in a comma, in the order of their keys. The last of two with one key stays.
fn append_sorted(text: &mut Vec<u8>, mut unsorted: &[u8]) -> serde_json::Result<()> {
    let mut by_key = BTreeMap::<String, &[u8]>::new();
    while !unsorted.is_empty() {
        let key = value_length(unsorted);
        let (entry, rest) = unsorted.split_at(key + 1 + value_length(&unsorted[key + 1..]) + 1);
        by_key.insert(serde_json::from_slice(&entry[..key])?, entry);
        unsorted = rest;
    }
    by_key.values().for_each(|entry| text.extend_from_slice(entry));
    Ok(())
}
