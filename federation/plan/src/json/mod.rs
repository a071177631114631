//! Operations on JSON that know nothing of Kubernetes: values, pointers, patches, sets of paths, and size.

mod canonical;
mod field_paths;
mod lazy;
mod measure;
pub(crate) mod patch;
mod pointer;
mod sorted_map;
mod value;

pub(crate) use self::{
    field_paths::FieldPaths,
    measure::{WIDEST_ESCAPE, nesting, stored_length, weight},
    pointer::unescape,
};
pub use self::{
    pointer::escape,
    value::{Map, Value},
};

/// `serde_json`'s macro, for a [`Value`] of ours.
#[cfg(test)]
macro_rules! json {
    ($($json:tt)+) => {
        $crate::json::Value::of(&serde_json::json!($($json)+)).unwrap()
    };
}
#[cfg(test)]
pub(crate) use json;
