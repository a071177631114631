//! Turns a template and its overrides into the [`Manifest`] that one member is sent.
//!
//! [`Renderer`] is the entry point. A manifest is serialised once, and shared by all members that get the same.

mod error;
mod ignored;
mod manifest;
mod metadata;
mod overrides;
mod renderer;
mod sent_fields;
pub mod shown;
mod source_mark;
#[cfg(test)]
mod tests;
mod text;

#[cfg(test)]
pub(crate) use self::sent_fields::record_of;
pub use self::{
    error::InvalidValueTemplate,
    manifest::{Manifest, Preconditions, apply_body},
    overrides::value_for,
    renderer::Renderer,
    source_mark::SourceMark,
};
pub(crate) use self::{
    metadata::{SERVER_METADATA, TOOL_ANNOTATIONS},
    overrides::Overrides,
    sent_fields::{PathHash, SentFields, may_be_default},
};
