//! The record, on a copy, of the fields that our last write sent.
//!
//! `managedFields` forgets that we sent a field when somebody changes it, or when a backup tool creates the copy again.
//! The record does not, so such a field still goes when the template drops it. It is a sorted list of four-byte hashes
//! of paths. Only the member knows the key of a list, so each plain value of an item is hashed too.

use std::{borrow::Cow, collections::VecDeque};

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use federation_crds::marks::FIELDS_ANNOTATION;

use crate::json::Value;

/// The version of the record. It is stored on copies, so a change to how it is computed needs a new prefix.
const PREFIX: &str = "v1:";
/// How many fields are recorded, the outermost first. Deeper ones, as in the schema of a CRD, are left to
/// `managedFields`.
const MOST_FIELDS: usize = 512;

/// A decoded record.
pub(crate) struct SentFields(Vec<[u8; 4]>);

/// The hash of a path.
#[derive(Clone, Copy, Default)]
pub(crate) struct PathHash([u8; 8]);

impl PathHash {
    pub fn field(self, name: &str) -> Self {
        self.child(b'f', name.as_bytes())
    }

    fn item(self, index: usize) -> Self {
        self.child(b'i', &(index as u64).to_be_bytes())
    }

    fn with_value(self, value: &Value) -> Self {
        self.child(b'v', value.to_string().as_bytes())
    }

    fn child(self, tag: u8, step: &[u8]) -> Self {
        let mut child = Self::default();
        blake3::Hasher::new().update(&self.0).update(&[tag]).update(step).finalize_xof().fill(&mut child.0);
        child
    }

    fn short(self) -> [u8; 4] {
        [self.0[0], self.0[1], self.0[2], self.0[3]]
    }
}

/// The value of the annotation for a write of this object.
pub(crate) fn record_of(object: &Value) -> String {
    let (mut hashes, mut waiting) = (Vec::new(), VecDeque::from([(PathHash::default(), Cow::Borrowed(object))]));
    while hashes.len() < MOST_FIELDS
        && let Some((path, value)) = waiting.pop_front()
    {
        // Of a large map or list, only as much is decoded as can be recorded.
        match value.beginning(MOST_FIELDS).map_or(value, Cow::Owned) {
            Cow::Borrowed(value) => {
                record_level(path, value, &mut hashes, |path, child| waiting.push_back((path, Cow::Borrowed(child))));
            }
            Cow::Owned(value) => record_level(path, &value, &mut hashes, |path, child| {
                waiting.push_back((path, Cow::Owned(child.clone())));
            }),
        }
    }
    hashes.sort_unstable();
    hashes.dedup();
    PREFIX.to_owned() + &BASE64_STANDARD_NO_PAD.encode(hashes.as_flattened())
}

/// Adds the hashes for one map, or for one list and its items, and passes on the maps and lists beneath.
fn record_level<'a>(
    path: PathHash,
    value: &'a Value,
    hashes: &mut Vec<[u8; 4]>,
    mut descend: impl FnMut(PathHash, &'a Value),
) {
    let is_plain = |value: &Value| !value.is_object() && !value.is_array();
    for (name, value) in value.as_object().into_iter().flatten().take(MOST_FIELDS) {
        hashes.push(path.field(name).short());
        if !is_plain(value) {
            descend(path.field(name), value);
        }
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate().take(MOST_FIELDS) {
        if is_plain(item) {
            hashes.push(path.with_value(item).short());
            continue;
        }
        // An item is recorded whole or not at all, since a key that is missing reads as a default.
        if hashes.len() >= MOST_FIELDS {
            break;
        }
        let path = path.item(index);
        hashes.push(path.short());
        for (name, value) in item.as_object().into_iter().flatten().take(MOST_FIELDS) {
            hashes.push(path.field(name).short());
            match is_plain(value) {
                true => hashes.push(path.field(name).with_value(value).short()),
                false => descend(path.field(name), value),
            }
        }
    }
}

impl SentFields {
    /// Reads the record from a copy. `None` if the copy has none that can be read.
    pub fn on(copy: &Value) -> Option<Self> {
        let text = copy["metadata"]["annotations"][FIELDS_ANNOTATION].as_str()?.strip_prefix(PREFIX)?;
        Some(Self(BASE64_STANDARD_NO_PAD.decode(text).ok()?.as_chunks().0.to_vec()))
    }

    /// The path, if it was sent.
    pub fn find(&self, path: PathHash) -> Option<PathHash> {
        self.0.binary_search(&path.short()).is_ok().then_some(path)
    }

    /// The path of the item that was sent with this key, or that is this plain value.
    pub fn find_item(&self, list: PathHash, key: &Value) -> Option<PathHash> {
        let Value::Object(fields) = key else { return self.find(list.with_value(key)) };
        // A field of the key that was not sent has its default, so the item with the most equal fields is the one.
        let equal_fields = |item: PathHash| {
            let score = |(name, value): (&String, &Value)| match self.find(item.field(name)) {
                Some(field) => self.find(field.with_value(value)).map(|_| 1),
                None => may_be_default(name, value).then_some(0),
            };
            fields.iter().map(score).sum::<Option<usize>>()
        };
        let items = (0..MOST_FIELDS).map_while(|index| self.find(list.item(index)));
        let candidates = items.filter_map(|item| Some((equal_fields(item).filter(|count| *count > 0)?, item)));
        candidates.max_by_key(|(count, _)| *count).map(|(_, item)| item)
    }
}

/// Whether a field of a key may have this value by default. No port is UDP or SCTP unless it says so, and no item
/// gets a name.
pub(crate) fn may_be_default(name: &str, value: &Value) -> bool {
    match name {
        "protocol" => value != "UDP" && value != "SCTP",
        "name" => value == "",
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    fn sent(object: &Value) -> SentFields {
        SentFields::on(&json!({"metadata": {"annotations": {FIELDS_ANNOTATION: record_of(object)}}})).unwrap()
    }

    #[test]
    fn the_stored_record_never_changes_and_has_no_value_outside_a_list() {
        let record = |password: &str| record_of(&json!({"data": {"password": password}, "list": [1, {"name": "a"}]}));
        assert_eq!(record("x"), "v1:HsVwNCJiTwqQ4ARUzV2T3dIawFvtUOUh9VW2+g");
        assert_eq!(record("x"), record("y"));
    }

    #[test]
    fn an_item_is_found_by_any_key_with_or_without_its_defaults() {
        let ports = json!([{"port": 53, "name": "tcp"}, {"port": 53, "protocol": "UDP", "appProtocol": "dns"}]);
        let (record, list) = (sent(&json!({"ports": ports})), PathHash::default().field("ports"));
        let has = |key: Value, field| record.find_item(list, &key).map(|item| record.find(item.field(field)).is_some());
        assert_eq!(has(json!({"port": 53, "protocol": "TCP"}), "name"), Some(true));
        assert_eq!(has(json!({"port": 53, "protocol": "UDP"}), "name"), Some(false));
        assert_eq!(has(json!({"port": 53, "protocol": "UDP"}), "appProtocol"), Some(true));
        assert_eq!(has(json!({"port": 53, "protocol": "SCTP"}), "port"), None);
        assert_eq!(has(json!({"port": 54, "protocol": "TCP"}), "port"), None);
        assert_eq!(has(json!({"ip": "10.0.0.1"}), "ip"), None);
    }

    #[test]
    fn the_record_of_a_huge_object_is_small() {
        let wide: Value = (0..5_000).map(|n| (n.to_string(), json!([{"a": n}]))).collect();
        assert!(record_of(&json!({"a": wide, "b": wide, "c": vec![json!({"a": 1}); 5_000]})).len() < 6_000);
    }
}
