//! Paths that name fields of a copy. They are JSON Pointers in which a list's item may also be `[key=value]`, as in an
//! override, and in which `*` is every item or key.

use federation_crds::marks::IGNORE_FIELDS_ANNOTATION;
use serde_json::Value;

use crate::{
    limits::NESTING,
    patch::position,
    pointer::{escape, unescape},
};

const MOST_IGNORED: usize = 100;
const LONGEST_PATH: usize = 500;
/// The only parts of the metadata that a manifest can leave to the member.
const OPEN_METADATA: [&str; 3] = ["annotations", "finalizers", "labels"];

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

/// Why the value of `kubefed.io/ignore-fields` cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum BadIgnoredFields {
    #[error("annotation {IGNORE_FIELDS_ANNOTATION} has more than {MOST_IGNORED} paths; name their parents instead")]
    TooMany,
    #[error(
        "annotation {IGNORE_FIELDS_ANNOTATION} has {0:?}, which is no path; write paths such as \
         /webhooks/*/clientConfig/caBundle, with commas or lines between them"
    )]
    NoPath(String),
    #[error("annotation {IGNORE_FIELDS_ANNOTATION} has {0:?}, which says what object the copy is; name other fields")]
    Identity(String),
}

/// The paths in the value of `kubefed.io/ignore-fields`, sorted.
pub(crate) fn parse_ignored(annotation: &str) -> Result<Vec<Box<str>>, BadIgnoredFields> {
    let words = annotation.split(|letter: char| letter == ',' || letter.is_whitespace());
    // People also write the value as a list in JSON or YAML.
    let words = words.map(|word| word.trim_start_matches(['[', '"', '\'']));
    let words = words.map(|word| if word.contains('[') { word } else { word.trim_end_matches(']') });
    let words = words.map(|word| word.strip_suffix("\"]").unwrap_or(word).trim_end_matches(['"', '\'']));
    let words = words.filter(|word| !word.is_empty() && *word != "-");
    let mut paths = words.take(MOST_IGNORED + 1).map(parse_path).collect::<Result<Vec<_>, _>>()?;
    if paths.len() > MOST_IGNORED {
        return Err(BadIgnoredFields::TooMany);
    }
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Takes a pointer, or a path with dots as `kubectl explain` has it.
fn parse_path(word: &str) -> Result<Box<str>, BadIgnoredFields> {
    let shown = || word[..word.floor_char_boundary(80)].to_owned();
    let mut segments: Vec<String> = match word.strip_prefix('/') {
        Some(pointer) => pointer.trim_end_matches('/').split('/').map(Into::into).collect(),
        // A key with a slash has dots of its own, so only a pointer can name it.
        None if word.contains(['/', '\\', '"', '\'']) => return Err(BadIgnoredFields::NoPath(shown())),
        None => word.trim_start_matches(['$', '.']).replace('[', ".[").split('.').map(dotted_segment).collect(),
    };
    while segments.last().is_some_and(|last| last == "*") {
        segments.pop();
    }
    let is_segment = |segment: &String| match segment.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(keyed) => keyed.contains('=') && !keyed.starts_with('?'),
        None => !segment.is_empty() && !segment.contains(['[', ']', ';']) && (segment == "*" || !segment.contains('*')),
    };
    if word.len() > LONGEST_PATH || segments.len() > NESTING.most || !segments.iter().all(is_segment) {
        return Err(BadIgnoredFields::NoPath(shown()));
    }
    match Vec::from_iter(segments.iter().map(String::as_str))[..] {
        ["metadata", part, ..] if OPEN_METADATA.contains(&part) => {}
        [] | ["*" | "apiVersion" | "kind" | "metadata", ..] => return Err(BadIgnoredFields::Identity(shown())),
        _ => {}
    }
    Ok(format!("/{}", segments.join("/")).into())
}

fn dotted_segment(segment: &str) -> String {
    match segment.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some("" | "*") => "*".into(),
        Some(index) if index.parse::<isize>().is_ok() => index.into(),
        _ => escape(segment),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn paths_are_read_as_people_write_them() {
        let both = ["/spec/ports/*/nodePort", "/spec/selector"].map(Box::from);
        for annotation in [
            "/spec/selector,/spec/ports/*/nodePort",
            " /spec/selector/ ,\r\n/spec/ports/*/nodePort,\n/spec/selector/*\n",
            "spec.selector spec.ports[*].nodePort",
            ".spec.selector, .spec.ports.*.nodePort",
            r#"["/spec/selector", "spec.ports[].nodePort"]"#,
            "- /spec/selector\n- '/spec/ports/*/nodePort'\n",
        ] {
            assert_eq!(parse_ignored(annotation).unwrap(), both, "{annotation}");
        }
        for (annotation, expected) in [
            ("spec.containers[name=web].image", "/spec/containers/[name=web]/image"),
            ("/spec/containers/[name=web]", "/spec/containers/[name=web]"),
            ("spec.containers[0].image", "/spec/containers/0/image"),
            ("/metadata/annotations/example.com~1owner", "/metadata/annotations/example.com~1owner"),
        ] {
            assert_eq!(parse_ignored(annotation).unwrap(), [Box::<str>::from(expected)]);
        }
        assert_eq!(parse_ignored(" "), Ok(Vec::new()));
    }

    #[test]
    fn what_names_no_field_or_the_copy_itself_is_refused() {
        for word in ["spec/replicas", "/spec//a", "/spec/ports[*]/port", "/a;/b", "/data/app*", "a[?(@.b==1)]"] {
            assert_eq!(parse_ignored(word), Err(BadIgnoredFields::NoPath(word.into())));
        }
        for word in ["/*", "/metadata", "metadata.name", "/kind", "/*/name"] {
            assert_eq!(parse_ignored(word), Err(BadIgnoredFields::Identity(word.into())));
        }
        assert_eq!(parse_ignored(&"/a,".repeat(101)), Err(BadIgnoredFields::TooMany));
    }

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn a_parsed_path_parses_as_itself(annotation in r#"[ab/.*=\[\]~01"' ,é-]{0,14}"#) {
            for path in parse_ignored(&annotation).unwrap_or_default() {
                prop_assert_eq!(parse_path(&path), Ok(path));
            }
        }
    }
}
