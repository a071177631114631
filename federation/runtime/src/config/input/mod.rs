//! Reads YAML and JSON as kubectl does. Every file that a user gives us comes through here.
//!
//! Files hold credentials, so an error says where it is and never quotes a value.

mod budget;
mod document;
mod file;
mod objects;
mod origin;
mod parse;
mod value;

pub use self::{
    document::Document,
    file::read,
    objects::{read_manifests, read_objects, require_name},
    origin::Origin,
    parse::documents,
};
