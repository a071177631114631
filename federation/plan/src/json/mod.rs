//! Operations on JSON that know nothing of Kubernetes: pointers, patches, sets of paths, and size.

mod field_paths;
mod measure;
pub(crate) mod patch;
mod pointer;

pub use self::pointer::escape;
pub(crate) use self::{
    field_paths::FieldPaths,
    measure::{WIDEST_ESCAPE, nesting, stored_length},
    pointer::unescape,
};
