//! Reads YAML and JSON as kubectl does. Every file that a user gives us comes through here.
//!
//! Files hold credentials, so an error says where it is and never quotes a value.

mod objects;
mod origin;
mod parse;
mod value;

use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    path::Path,
};

use anyhow::{Result, anyhow, bail};
use encoding_rs_io::DecodeReaderBytes;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

pub use self::{
    objects::{read_manifests, read_objects, require_name},
    origin::Origin,
    parse::documents,
};
use crate::terminal::inert;

const SIZE_LIMIT_MIB: u64 = 32;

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

/// The documents in a file, or in standard input if `path` is `-`. `role` says in errors what the file is.
pub fn read(path: &Path, role: &str) -> Result<Vec<Document>> {
    let is_stdin = path == Path::new("-");
    let file = if is_stdin { "standard input".to_owned() } else { format!("{role} {}", path.display()) };
    let text = if is_stdin { decode(io::stdin()) } else { File::open(path).and_then(decode) };
    match text {
        Ok(text) => documents(&text, &file),
        Err(error) if error.kind() == ErrorKind::InvalidData => bail!("{file} is not UTF-8 text: save it as UTF-8"),
        Err(error) => bail!("cannot read {file}: {error}"),
    }
}

fn decode(source: impl Read) -> io::Result<String> {
    let (mut limited, mut text) = (source.take((SIZE_LIMIT_MIB << 20) + 1), String::new());
    let outcome = DecodeReaderBytes::new(&mut limited).read_to_string(&mut text);
    if limited.limit() == 0 {
        return Err(io::Error::other(format!("it is larger than {SIZE_LIMIT_MIB} MiB: split it")));
    }
    outcome.map(|_| text)
}
