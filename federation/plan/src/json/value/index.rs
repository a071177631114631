//! Finds a part of a value by its name, its index or a JSON Pointer.

use std::ops;

use super::Value;
use crate::json::pointer::unescape;

impl Value {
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
