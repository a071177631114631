//! Decides which Event a warning belongs to, and whether it is worth a write now.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use tokio::time::Instant;

use crate::token_bucket::TokenBucket;

/// Further wordings of one reason share an Event.
const WORDINGS: usize = 3;
const BURST: u32 = 10;
const SPACING: Duration = Duration::from_secs(300);
/// An API server keeps an Event this long by default.
const MEMORY: Duration = Duration::from_secs(3600);
const MAX_SUBJECTS: usize = 256;

/// The Event to write.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub id: u64,
    /// Includes the warnings that were not worth a write.
    pub count: i32,
    pub combined: bool,
    pub written_before: bool,
}

#[derive(Default)]
pub(super) struct Correlator {
    /// By object and reason, so that a new kind of failure is not silenced by an old one. Only hashes are kept.
    subjects: HashMap<u64, Subject>,
    hasher: RandomState,
}

struct Subject {
    last_seen: Instant,
    writes: TokenBucket,
    /// By message; the combined one has none.
    entries: Vec<(Option<u64>, Entry)>,
}

impl Correlator {
    pub fn observe(&mut self, uid: &str, reason: &str, message: &str, now: Instant) -> Option<Entry> {
        let key = self.hasher.hash_one((uid, reason));
        self.subjects.retain(|_, subject| now - subject.last_seen < MEMORY);
        if self.subjects.len() >= MAX_SUBJECTS && !self.subjects.contains_key(&key) {
            let oldest = *self.subjects.iter().min_by_key(|(_, subject)| subject.last_seen)?.0;
            self.subjects.remove(&oldest);
        }
        let new = || Subject { last_seen: now, writes: TokenBucket::new(BURST, SPACING), entries: Vec::new() };
        let Subject { last_seen, writes, entries } = self.subjects.entry(key).or_insert_with(new);
        *last_seen = now;

        let is_known = |wording| entries.iter().any(|(known, _)| *known == wording);
        let wording = Some(self.hasher.hash_one(message)).filter(|it| is_known(Some(*it)) || entries.len() < WORDINGS);
        if !is_known(wording) {
            let entry = Entry { id: fastrand::u64(..), count: 0, combined: wording.is_none(), written_before: false };
            entries.push((wording, entry));
        }
        let (_, entry) = entries.iter_mut().find(|(known, _)| *known == wording)?;
        entry.count = entry.count.saturating_add(1);
        writes.take(now).then(|| std::mem::replace(entry, Entry { written_before: true, ..*entry }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_many_wordings_are_combined() {
        let (mut correlator, now) = (Correlator::default(), Instant::now());
        let entries = ["a", "a", "b", "c", "d", "e", "b"].map(|text| correlator.observe("1", "X", text, now).unwrap());
        let first_with_id = entries.map(|entry| entries.iter().position(|other| other.id == entry.id).unwrap());
        assert_eq!(first_with_id, [0, 0, 2, 3, 4, 4, 2]);
        assert_eq!(entries.map(|entry| entry.count), [1, 2, 1, 1, 1, 2, 2]);
        assert_eq!(entries.map(|entry| u8::from(entry.written_before)), [0, 1, 0, 0, 0, 1, 1]);
        assert_eq!(entries.map(|entry| u8::from(entry.combined)), [0, 0, 0, 0, 1, 1, 0]);
        assert_ne!(correlator.observe("1", "X", "a", now + MEMORY).unwrap().id, entries[0].id);
    }

    #[test]
    fn a_flood_is_counted_but_not_written_and_silences_nothing_else() {
        let (mut correlator, now) = (Correlator::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| correlator.observe("1", "X", "a", now)).count(), BURST as usize);
        assert!(correlator.observe("1", "Y", "a", now).is_some() && correlator.observe("2", "X", "a", now).is_some());
        assert_eq!(correlator.observe("1", "X", "a", now + SPACING).unwrap().count, 101);

        assert_eq!((3..1003).filter_map(|uid| correlator.observe(&uid.to_string(), "X", "a", now)).count(), 1000);
        assert_eq!(correlator.subjects.len(), MAX_SUBJECTS);
    }
}
