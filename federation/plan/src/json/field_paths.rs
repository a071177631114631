//! Paths that name fields of a copy. They are JSON Pointers in which a list's item may also be `[key=value]`, as in an
//! override, and in which `*` is every item or key.

use super::{patch::position, pointer::unescape, value::Value};

/// What remains of a set of paths at one place in an object.
#[derive(Clone, Default)]
pub(crate) struct FieldPaths<'a>(Vec<&'a str>);

impl<'a> FieldPaths<'a> {
    pub fn new(paths: impl IntoIterator<Item = &'a str>) -> Self {
        Self(paths.into_iter().collect())
    }

    /// Whether no path leads to or through this place.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a path names this place or a parent of it.
    pub fn is_reached(&self) -> bool {
        self.0.contains(&"")
    }

    pub fn field(&self, name: &str) -> Self {
        self.descend(|segment| unescape(segment) == name)
    }

    pub fn item(&self, items: &[Value], index: usize) -> Self {
        self.descend(|segment| position(items, segment, 0) == Some(index))
    }

    /// For an item that the manifest lacks. An index counts in the manifest, so none names such an item.
    pub fn unsent_item(&self, item: &Value) -> Self {
        self.descend(|segment| segment.starts_with('[') && position(std::slice::from_ref(item), segment, 0).is_some())
    }

    fn descend(&self, selects: impl Fn(&str) -> bool) -> Self {
        let rest = |path: &&'a str| {
            let Some(path) = path.strip_prefix('/') else { return Some("") };
            let (segment, rest) = path.split_at(path.find('/').unwrap_or(path.len()));
            (segment == "*" || selects(segment)).then_some(rest)
        };
        Self(self.0.iter().filter_map(rest).collect())
    }
}
