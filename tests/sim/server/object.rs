//! One version of a stored object.

use std::sync::OnceLock;

use serde_json::Value;

use super::{Kind, fields::Owners};

pub struct Object {
    pub kind: &'static Kind,
    pub namespace: String,
    pub name: String,
    /// Without `managedFields`, which are written from `owners`.
    pub value: Value,
    pub(super) owners: Owners,
    /// Whole, and as metadata only. Most versions are sent several times.
    json: [OnceLock<String>; 2],
}

impl Object {
    pub(super) fn new(kind: &'static Kind, value: Value, owners: Owners) -> Self {
        let text = |field| value["metadata"][field].as_str().unwrap_or_default().to_owned();
        Self { kind, namespace: text("namespace"), name: text("name"), value, owners, json: Default::default() }
    }

    /// An object that no server stores.
    pub fn detached(kind: &'static Kind, value: Value) -> Self {
        Self::new(kind, value, Owners::default())
    }

    pub fn meta(&self, field: &str) -> &Value {
        &self.value["metadata"][field]
    }

    pub fn uid(&self) -> &str {
        self.meta("uid").as_str().expect("a stored object has a UID")
    }

    pub fn generation(&self) -> i64 {
        self.meta("generation").as_i64().unwrap_or_default()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta("labels")[key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta("annotations")[key].as_str()
    }

    pub fn is_deleting(&self) -> bool {
        !self.meta("deletionTimestamp").is_null()
    }

    pub(super) fn at_version(&self, version: usize) -> Self {
        let mut value = self.value.clone();
        value["metadata"]["resourceVersion"] = version.to_string().into();
        Self::new(self.kind, value, self.owners.clone())
    }

    pub(super) fn json(&self, metadata_only: bool) -> &str {
        const METADATA: &str = r#""metadata":{"#;
        self.json[usize::from(metadata_only)].get_or_init(|| {
            let json = if metadata_only {
                let metadata = self.value["metadata"].to_string();
                format!(r#"{{"metadata":{metadata},"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1"}}"#)
            } else {
                self.value.to_string()
            };
            match self.owners.json() {
                Some(entries) => json.replacen(METADATA, &format!(r#"{METADATA}"managedFields":{entries},"#), 1),
                None => json,
            }
        })
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} {}", self.kind.name, self.name)
    }
}
