//! One simulated member's objects. It keeps their metadata only, and knows applies of maps, reads, lists and watches.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Bound,
};

use bytes::Bytes;
use futures::channel::mpsc;
use serde_json::{Map, Value, json};

#[derive(Default)]
pub struct Member {
    version: u64,
    /// By plural.
    collections: HashMap<String, Collection>,
}

#[derive(Default)]
struct Collection {
    /// By `namespace/name`.
    objects: BTreeMap<String, Stored>,
    watches: Vec<mpsc::UnboundedSender<Bytes>>,
}

struct Stored {
    version: u64,
    uid: u128,
    json: Bytes,
}

impl Member {
    pub fn get(&self, plural: &str, key: &str) -> Option<Bytes> {
        Some(self.collections.get(plural)?.objects.get(key)?.json.clone())
    }

    /// `None` if the object is not at the version that the apply names.
    pub fn apply(&mut self, plural: &str, key: &str, mut object: Value) -> Option<Bytes> {
        let collection = self.collections.entry(plural.into()).or_default();
        let existing = collection.objects.get(key);
        let wanted = object["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse::<u64>().ok());
        if existing.zip(wanted).is_some_and(|(existing, wanted)| existing.version != wanted) {
            return None;
        }
        // No object has version 1, which is how a write is made create-only.
        self.version = self.version.max(1) + 1;
        let (version, uid) = (self.version, existing.map_or_else(|| fastrand::u128(..), |existing| existing.uid));

        let entry = json!({
            "manager": "federation", "operation": "Apply", "apiVersion": object["apiVersion"],
            "time": "2026-01-01T00:00:00Z", "fieldsType": "FieldsV1", "fieldsV1": owned_fields(&object),
        });
        let (mut metadata, digits) = (object["metadata"].take(), format!("{uid:032x}"));
        metadata["uid"] = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-").into();
        metadata["resourceVersion"] = version.to_string().into();
        metadata["creationTimestamp"] = entry["time"].clone();
        metadata["managedFields"] = Value::Array(vec![entry]);
        let json = format!(r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#);
        let json = Bytes::from(json.into_boxed_str().into_boxed_bytes());

        collection.watches.retain(|watch| watch.unbounded_send(event(&json)).is_ok());
        collection.objects.insert(key.into(), Stored { version, uid, json: json.clone() });
        Some(json)
    }

    /// A token is the list's version and its last key. The watch brings what changes between pages.
    pub fn list(&mut self, plural: &str, limit: usize, token: Option<&str>) -> Bytes {
        let resumed = token.and_then(|token| token.split_once('-'));
        let version = resumed.map_or(self.version.to_string(), |(version, _)| version.into());
        let after = resumed.map(|(_, key)| key.replace('_', "/"));
        let objects = &self.collections.entry(plural.into()).or_default().objects;
        let page: Vec<_> =
            objects.range((after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded)).take(limit).collect();
        let last = page.last().filter(|_| page.len() == limit);
        let next = last.map(|(key, _)| format!("{version}-{}", key.replace('/', "_"))).unwrap_or_default();
        let head = format!(r#"{{"metadata":{},"items":["#, json!({"resourceVersion": version, "continue": next}));
        let items = page.iter().map(|(_, stored)| &stored.json[..]).collect::<Vec<_>>().join(&b',');
        [head.as_bytes(), &items, b"]}"].concat().into()
    }

    pub fn watch(&mut self, plural: &str, after: u64) -> mpsc::UnboundedReceiver<Bytes> {
        let (collection, (sender, events)) = (self.collections.entry(plural.into()).or_default(), mpsc::unbounded());
        let mut missed: Vec<_> = collection.objects.values().filter(|stored| stored.version > after).collect();
        missed.sort_by_key(|stored| stored.version);
        missed.into_iter().for_each(|stored| sender.unbounded_send(event(&stored.json)).unwrap());
        collection.watches.push(sender);
        events
    }

    pub fn open_watches(&self) -> usize {
        self.collections.values().flat_map(|collection| &collection.watches).filter(|it| !it.is_closed()).count()
    }
}

fn event(object: &[u8]) -> Bytes {
    [br#"{"type":"MODIFIED","object":"#, object, b"}\n"].concat().into()
}

/// The `managedFields` of an apply: every field but those that say which object it is.
fn owned_fields(value: &Value) -> Value {
    const IDENTITY: [&str; 6] = ["apiVersion", "kind", "name", "namespace", "resourceVersion", "uid"];
    let fields = value.as_object().into_iter().flatten().filter(|(name, _)| !IDENTITY.contains(&name.as_str()));
    fields.map(|(name, value)| (format!("f:{name}"), owned_fields(value))).collect::<Map<_, _>>().into()
}
