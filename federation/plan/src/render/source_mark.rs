//! The annotation `kubefed.io/source`, which says for which federated object a copy was written.

use std::{fmt, sync::Arc};

use crate::common::fingerprint;

/// The federated object, at one generation, on whose behalf we write. Each write leaves it on the copy as an
/// annotation.
#[derive(Debug, PartialEq, Eq)]
pub struct SourceMark {
    federation: Arc<str>,
    uid: Box<str>,
    pub(crate) object: u64,
    pub(crate) generation: i64,
    ignored_fields: Vec<String>,
}

impl SourceMark {
    pub fn new(federation: Arc<str>, uid: &str, generation: i64) -> Self {
        Self {
            federation,
            uid: uid.into(),
            object: fingerprint(uid.as_bytes()),
            generation,
            ignored_fields: Vec::new(),
        }
    }

    /// Adds the object's `status.ignoredFields`.
    #[must_use]
    pub fn ignoring(self, ignored_fields: Vec<String>) -> Self {
        Self { ignored_fields, ..self }
    }

    /// The unknown fields that a new copy may be written without.
    pub fn ignored_fields(&self) -> &[String] {
        &self.ignored_fields
    }

    pub fn uid(&self) -> &str {
        &self.uid
    }

    pub fn generation(&self) -> i64 {
        self.generation
    }
}

impl fmt::Display for SourceMark {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.federation, self.uid, self.generation)
    }
}
