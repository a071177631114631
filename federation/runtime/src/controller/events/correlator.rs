//! Decides which Event a warning belongs to, and whether it is worth a write now.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use tokio::time::Instant;

use crate::token_bucket::TokenBucket;

/// Further messages for one object and reason are combined into one Event.
const MAX_DISTINCT_MESSAGES: usize = 3;
const BURST: u32 = 10;
const REFILL_INTERVAL: Duration = Duration::from_secs(300);
/// An API server keeps an Event this long by default.
const EVENT_TTL: Duration = Duration::from_secs(3600);
const MAX_TOPICS: usize = 256;

/// The Event to write.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub id: u64,
    /// How often the warning has occurred, including the times that were not written.
    pub count: i32,
    pub combined: bool,
    pub written_before: bool,
}

#[derive(Default)]
pub(super) struct Correlator {
    /// The topics by a hash of object and reason, so that an old kind of failure does not silence a new one.
    topics: HashMap<u64, Topic>,
    hasher: RandomState,
}

/// The warnings with one reason about one object.
struct Topic {
    last_seen: Instant,
    writes: TokenBucket,
    /// The Events by the hash of their message. The combined Event has no hash.
    entries: Vec<(Option<u64>, Entry)>,
}

impl Correlator {
    pub fn observe(&mut self, uid: &str, reason: &str, message: &str, now: Instant) -> Option<Entry> {
        let key = self.hasher.hash_one((uid, reason));
        self.topics.retain(|_, topic| now - topic.last_seen < EVENT_TTL);
        if self.topics.len() >= MAX_TOPICS && !self.topics.contains_key(&key) {
            let oldest = *self.topics.iter().min_by_key(|(_, topic)| topic.last_seen)?.0;
            self.topics.remove(&oldest);
        }
        let new = || Topic { last_seen: now, writes: TokenBucket::new(BURST, REFILL_INTERVAL), entries: Vec::new() };
        let Topic { last_seen, writes, entries } = self.topics.entry(key).or_insert_with(new);
        *last_seen = now;

        let is_known = |message_hash| entries.iter().any(|(known, _)| *known == message_hash);
        let message_hash = Some(self.hasher.hash_one(message))
            .filter(|it| is_known(Some(*it)) || entries.len() < MAX_DISTINCT_MESSAGES);
        if !is_known(message_hash) {
            let entry =
                Entry { id: fastrand::u64(..), count: 0, combined: message_hash.is_none(), written_before: false };
            entries.push((message_hash, entry));
        }
        let (_, entry) = entries.iter_mut().find(|(known, _)| *known == message_hash)?;
        entry.count = entry.count.saturating_add(1);
        writes.take(now).then(|| std::mem::replace(entry, Entry { written_before: true, ..*entry }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_counted_and_many_messages_are_combined() {
        let (mut correlator, now) = (Correlator::default(), Instant::now());
        let entries = ["a", "a", "b", "c", "d", "e", "b"].map(|text| correlator.observe("1", "X", text, now).unwrap());
        let first_with_id = entries.map(|entry| entries.iter().position(|other| other.id == entry.id).unwrap());
        assert_eq!(first_with_id, [0, 0, 2, 3, 4, 4, 2]);
        assert_eq!(entries.map(|entry| entry.count), [1, 2, 1, 1, 1, 2, 2]);
        assert_eq!(entries.map(|entry| u8::from(entry.written_before)), [0, 1, 0, 0, 0, 1, 1]);
        assert_eq!(entries.map(|entry| u8::from(entry.combined)), [0, 0, 0, 0, 1, 1, 0]);
        assert_ne!(correlator.observe("1", "X", "a", now + EVENT_TTL).unwrap().id, entries[0].id);
    }

    #[test]
    fn a_flood_is_counted_but_not_written_and_silences_nothing_else() {
        let (mut correlator, now) = (Correlator::default(), Instant::now());
        assert_eq!((0..100).filter_map(|_| correlator.observe("1", "X", "a", now)).count(), BURST as usize);
        assert!(correlator.observe("1", "Y", "a", now).is_some() && correlator.observe("2", "X", "a", now).is_some());
        assert_eq!(correlator.observe("1", "X", "a", now + REFILL_INTERVAL).unwrap().count, 101);

        assert_eq!((3..1003).filter_map(|uid| correlator.observe(&uid.to_string(), "X", "a", now)).count(), 1000);
        assert_eq!(correlator.topics.len(), MAX_TOPICS);
    }
}
