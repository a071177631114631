//! A map with sorted string keys that takes little memory when it has few entries.
//!
//! The smallest node of a `BTreeMap` has room for eleven entries. That is over 600 bytes for a map whose JSON may have
//! five.

use std::{
    collections::{BTreeMap, btree_map},
    fmt, iter, slice, vec,
};

use either::Either;

/// The most entries that are kept in a vector, where an insertion moves all later ones.
const FEW: usize = 32;

#[derive(Clone)]
pub struct SortedMap<V>(Entries<V>);

#[derive(Clone)]
enum Entries<V> {
    Few(Vec<(String, V)>),
    #[allow(clippy::box_collection, reason = "every JSON value would otherwise be a word larger")]
    Many(Box<BTreeMap<String, V>>),
}

/// The place of one key in a map.
pub struct Entry<'a, V> {
    map: &'a mut SortedMap<V>,
    key: String,
}

type Iter<'a, V> =
    Either<iter::Map<slice::Iter<'a, (String, V)>, fn(&(String, V)) -> (&String, &V)>, btree_map::Iter<'a, String, V>>;
type IterMut<'a, V> = Either<
    iter::Map<slice::IterMut<'a, (String, V)>, fn(&mut (String, V)) -> (&String, &mut V)>,
    btree_map::IterMut<'a, String, V>,
>;

/// Adds an item. Many lists and maps have only one, and a vector's first allocation would be for four.
pub(super) fn insert_sparingly<T>(items: &mut Vec<T>, index: usize, item: T) {
    if items.is_empty() {
        items.reserve_exact(1);
    }
    items.insert(index, item);
}

fn search<V>(entries: &[(String, V)], key: &str) -> Result<usize, usize> {
    entries.binary_search_by(|(known, _)| known.as_str().cmp(key))
}

impl<V> SortedMap<V> {
    pub const fn new() -> Self {
        Self(Entries::Few(Vec::new()))
    }

    pub fn len(&self) -> usize {
        self.iter().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn get(&self, key: &str) -> Option<&V> {
        match &self.0 {
            Entries::Few(entries) => search(entries, key).ok().map(|index| &entries[index].1),
            Entries::Many(entries) => entries.get(key),
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut V> {
        match &mut self.0 {
            Entries::Few(entries) => search(entries, key).ok().map(|index| &mut entries[index].1),
            Entries::Many(entries) => entries.get_mut(key),
        }
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Sets the value of a key, and returns the one that it had.
    pub fn insert(&mut self, key: String, value: V) -> Option<V> {
        if let Some(known) = self.get_mut(&key) {
            return Some(std::mem::replace(known, value));
        }
        self.entry(key).or_insert(value);
        None
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        match &mut self.0 {
            Entries::Few(entries) => search(entries, key).ok().map(|index| entries.remove(index).1),
            Entries::Many(entries) => entries.remove(key),
        }
    }

    pub fn entry(&mut self, key: impl Into<String>) -> Entry<'_, V> {
        Entry { map: self, key: key.into() }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&String, &mut V) -> bool) {
        match &mut self.0 {
            Entries::Few(entries) => entries.retain_mut(|(key, value)| keep(key, value)),
            Entries::Many(entries) => entries.retain(keep),
        }
    }

    pub fn iter(&self) -> Iter<'_, V> {
        let parts: fn(&(String, V)) -> (&String, &V) = |(key, value)| (key, value);
        match &self.0 {
            Entries::Few(entries) => Either::Left(entries.iter().map(parts)),
            Entries::Many(entries) => Either::Right(entries.iter()),
        }
    }

    pub fn iter_mut(&mut self) -> IterMut<'_, V> {
        let parts: fn(&mut (String, V)) -> (&String, &mut V) = |(key, value)| (key, value);
        match &mut self.0 {
            Entries::Few(entries) => Either::Left(entries.iter_mut().map(parts)),
            Entries::Many(entries) => Either::Right(entries.iter_mut()),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.iter_mut().map(|(_, value)| value)
    }
}

impl<'a, V> Entry<'a, V> {
    pub fn or_insert(self, value: V) -> &'a mut V {
        self.or_insert_with(|| value)
    }

    pub fn or_insert_with(self, value: impl FnOnce() -> V) -> &'a mut V {
        let Self { map, key } = self;
        if let Entries::Few(entries) = &mut map.0
            && entries.len() >= FEW
        {
            map.0 = Entries::Many(Box::new(entries.drain(..).collect()));
        }
        match &mut map.0 {
            Entries::Few(entries) => {
                let index = search(entries, &key).unwrap_or_else(|index| {
                    insert_sparingly(entries, index, (key, value()));
                    index
                });
                &mut entries[index].1
            }
            Entries::Many(entries) => entries.entry(key).or_insert_with(value),
        }
    }
}

impl<V> Default for SortedMap<V> {
    fn default() -> Self {
        Self::new()
    }
}

impl<V: fmt::Debug> fmt::Debug for SortedMap<V> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_map().entries(self).finish()
    }
}

impl<V: Eq> Eq for SortedMap<V> {}

impl<V: PartialEq> PartialEq for SortedMap<V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other)
    }
}

impl<V> Extend<(String, V)> for SortedMap<V> {
    fn extend<I: IntoIterator<Item = (String, V)>>(&mut self, entries: I) {
        for (key, value) in entries {
            self.insert(key, value);
        }
    }
}

impl<V> FromIterator<(String, V)> for SortedMap<V> {
    fn from_iter<I: IntoIterator<Item = (String, V)>>(entries: I) -> Self {
        let mut map = Self::new();
        map.extend(entries);
        map
    }
}

impl<V> IntoIterator for SortedMap<V> {
    type Item = (String, V);
    type IntoIter = Either<vec::IntoIter<(String, V)>, btree_map::IntoIter<String, V>>;

    fn into_iter(self) -> Self::IntoIter {
        match self.0 {
            Entries::Few(entries) => Either::Left(entries.into_iter()),
            Entries::Many(entries) => Either::Right(entries.into_iter()),
        }
    }
}

impl<'a, V> IntoIterator for &'a SortedMap<V> {
    type Item = (&'a String, &'a V);
    type IntoIter = Iter<'a, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a, V> IntoIterator for &'a mut SortedMap<V> {
    type Item = (&'a String, &'a mut V);
    type IntoIter = IterMut<'a, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter_mut()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..seeded() })]

        #[test]
        fn it_behaves_as_a_btree_map_on_both_sides_of_the_threshold(
            steps in prop::collection::vec((0..8_u8, 0..2 * FEW, any::<u8>()), 0..200),
        ) {
            let (mut map, mut model) = (SortedMap::new(), BTreeMap::new());
            for (step, key, value) in steps {
                let key = key.to_string();
                match step {
                    0 => prop_assert_eq!(map.remove(&key), model.remove(&key)),
                    1 => prop_assert_eq!(map.entry(&key).or_insert(value), model.entry(key).or_insert(value)),
                    2 => prop_assert_eq!(map.get(&key), model.get(&key)),
                    3 => {
                        map.retain(|_, known| *known != value);
                        model.retain(|_, known| *known != value);
                    }
                    _ => prop_assert_eq!(map.insert(key.clone(), value), model.insert(key, value)),
                }
                prop_assert!(map.iter().eq(&model));
            }
        }
    }
}
