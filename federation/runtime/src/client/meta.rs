//! Object metadata, decoded without the rest of the object.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer};

use super::key::Key;

/// The metadata that controllers act on. `Fields` is the type of `managedFields`, which are skipped by default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<Fields: Default = serde::de::IgnoredAny> {
    pub name: String,
    pub namespace: Option<String>,
    pub uid: String,
    pub resource_version: Version,
    pub generation: i64,
    pub creation_timestamp: Option<String>,
    pub deletion_timestamp: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub finalizers: Vec<String>,
    /// The owners are skipped, and only their number is kept.
    pub owner_references: Vec<serde::de::IgnoredAny>,
    pub managed_fields: Fields,
}

impl<Fields: Default> Meta<Fields> {
    /// Decodes the metadata of a whole object.
    pub fn of<'a>(object: &'a [u8]) -> Result<Self, serde_json::Error>
    where
        Fields: Deserialize<'a>,
    {
        #[derive(Deserialize)]
        struct Object<Fields: Default> {
            metadata: Meta<Fields>,
        }
        serde_json::from_slice::<Object<Fields>>(object).map(|object| object.metadata)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }
}

/// A resource version, which orders the states of one resource in one cluster.
///
/// Kubernetes guarantees that order for built-in and custom resources. An aggregated server may use other strings,
/// which read as unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Version(u64);

impl Version {
    pub fn parse(text: &str) -> Self {
        Self(text.parse().unwrap_or(0))
    }

    /// Whether a state at this version should replace one at `known`. Unknown versions go by order of arrival.
    pub fn supersedes(self, known: Self) -> bool {
        self.0 == 0 || self.0 > known.0
    }

    /// Returns the version as a precondition for a write, or `None` if it is unknown.
    pub fn precondition(self) -> Option<String> {
        (self.0 != 0).then(|| self.to_string())
    }
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(|text| Self::parse(&text))
    }
}
