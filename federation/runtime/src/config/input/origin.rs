//! Where in a file something stands.

use std::{fmt, rc::Rc};

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use super::value::yaml_options;

#[derive(Clone)]
pub struct Origin {
    file: String,
    /// The number of the document in its file. It counts from 1, and passes over empty documents.
    document: usize,
    /// The line on which `text` begins.
    line: usize,
    text: Rc<str>,
    /// Keys and indexes, from the root of the document.
    path: Vec<String>,
}

impl Origin {
    pub(super) fn new(file: &str, document: usize, line: usize, text: Rc<str>) -> Self {
        Self { file: file.to_owned(), document, line, text, path: Vec::new() }
    }

    /// The origin of a field beneath this one.
    pub fn at(&self, path: impl IntoIterator<Item: ToString>) -> Self {
        let mut origin = self.clone();
        origin.path.extend(path.into_iter().map(|step| step.to_string()));
        origin
    }

    /// Finds the line of the field. Values carry no positions, so the text is read again. For a missing field, this
    /// finds its parent.
    fn line(&self) -> usize {
        let find = |steps: usize| {
            let descent = Descent(&self.path[..steps]);
            serde_saphyr::with_deserializer_from_str_with_options(&self.text, yaml_options(), |root| {
                descent.deserialize(root)
            })
            .ok()?
        };
        self.line + (1..=self.path.len()).rev().find_map(find).unwrap_or(1).saturating_sub(1)
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}, line {}", self.file, self.document, self.line())
    }
}

/// Follows a path, and gives the line at its end.
struct Descent<'p>(&'p [String]);

impl<'de> DeserializeSeed<'de> for Descent<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        if self.0.is_empty() {
            return Ok(Spanned::<IgnoredAny>::deserialize(deserializer)?.referenced.line().try_into().ok());
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Descent<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a mapping or a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Self::Value, A::Error> {
        let mut line = None;
        while let Some(key) = mapping.next_key::<String>()? {
            match self.0.split_first() {
                Some((step, rest)) if *step == key => line = mapping.next_value_seed(Descent(rest))?,
                _ => drop(mapping.next_value::<IgnoredAny>()?),
            }
        }
        Ok(line)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut line = None;
        for index in 0_usize.. {
            let item = match self.0.split_first() {
                Some((step, rest)) if step.parse() == Ok(index) => {
                    list.next_element_seed(Descent(rest))?.map(|found| line = found)
                }
                _ => list.next_element::<IgnoredAny>()?.map(drop),
            };
            if item.is_none() {
                break;
            }
        }
        Ok(line)
    }
}
