//! One parsed document, and its decoding into a type.

use anyhow::{Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::origin::Origin;
use crate::terminal::inert;

pub struct Document {
    pub value: Value,
    pub origin: Origin,
}

impl Document {
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&self.value).map_err(|error| {
            let (field, cause) = (inert(&error.path().to_string()), error.inner().to_string());
            let origin = self.origin.at(error.path().iter().map(|segment| match segment {
                Segment::Seq { index } => index.to_string(),
                key => key.to_string(),
            }));
            // Only these two of serde's messages are sure to hold no value.
            if cause.starts_with("missing field") || cause.starts_with("unknown field") {
                anyhow!("{origin}: at {field}, {}", inert(&cause))
            } else {
                anyhow!("{origin}: {field} has the wrong type or value: check its indentation and quotes")
            }
        })
    }
}
