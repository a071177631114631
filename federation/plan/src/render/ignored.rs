//! The annotation `kubefed.io/ignore-fields`. A path that was meant and does not apply would let a write take what is
//! the member's, so anything doubtful stops the write.

use federation_crds::marks::IGNORE_FIELDS_ANNOTATION;

use crate::{
    json::{Value, escape, patch::position, unescape},
    limits::NESTING,
};

const MOST_IGNORED: usize = 100;
const LONGEST_PATH: usize = 500;
/// The only parts of the metadata that a manifest can leave to the member.
const OPEN_METADATA: [&str; 3] = ["annotations", "finalizers", "labels"];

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
    #[error("annotation {IGNORE_FIELDS_ANNOTATION} has {path:?}, which names no field; did you mean {meant:?}?")]
    Mistyped { path: String, meant: String },
    #[error("annotation {IGNORE_FIELDS_ANNOTATION} is in the template; move it to the federated object's own metadata")]
    InTemplate,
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

/// Parses a JSON Pointer, or a path with dots as `kubectl explain` has it.
fn parse_path(word: &str) -> Result<Box<str>, BadIgnoredFields> {
    // This is how JSONPath is written for kubectl.
    let word = word.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(word);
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
        None => {
            !segment.is_empty()
                && !segment.contains(['[', ']', '{', '}', ';'])
                && (segment == "*" || !segment.contains('*'))
        }
    };
    if word.len() > LONGEST_PATH || segments.len() > NESTING.most || !segments.iter().all(is_segment) {
        return Err(BadIgnoredFields::NoPath(shown()));
    }
    match Vec::from_iter(segments.iter().map(String::as_str))[..] {
        ["metadata", part @ ("annotations" | "labels"), ref key @ ..] if key.len() > 1 => {
            let key = key.join(if word.starts_with('/') { "~1" } else { "." });
            return Err(BadIgnoredFields::Mistyped { path: shown(), meant: format!("/metadata/{part}/{key:.300}") });
        }
        ["metadata", part, ..] if OPEN_METADATA.contains(&part) => {}
        [] | ["*" | "apiVersion" | "kind" | "metadata", ..] => return Err(BadIgnoredFields::Identity(shown())),
        _ => {}
    }
    Ok(format!("/{}", segments.join("/")).into())
}

/// Refuses a path that misses the manifest and nearly names one of its fields. A path may well name a field that only
/// the member sets, so one that is near nothing stands.
pub(crate) fn check_against(paths: &[Box<str>], manifest: &Value) -> Result<(), BadIgnoredFields> {
    let is_federated = manifest["apiVersion"].as_str().is_some_and(|version| version.contains("kubefed.io/"));
    if !is_federated && manifest["metadata"]["annotations"].get(IGNORE_FIELDS_ANNOTATION).is_some() {
        return Err(BadIgnoredFields::InTemplate);
    }
    for path in paths {
        let segments: Vec<&str> = path.split('/').skip(1).collect();
        if names_field(manifest, &segments) {
            continue;
        }
        // The path may be that within the federated object, or only the end of one.
        let in_template =
            segments.strip_prefix(&["spec", "template"]).filter(|rest| !rest.is_empty() && names_field(manifest, rest));
        let meant = in_template.map(|rest| format!("/{}", rest.join("/"))).or_else(|| corrected(manifest, &segments));
        let meant =
            meant.or_else(|| manifest.get(segments[0]).is_none().then(|| ending_in(manifest, &segments)).flatten());
        if let Some(meant) = meant.filter(|meant| paths.iter().all(|path| **path != **meant)) {
            return Err(BadIgnoredFields::Mistyped { path: path.to_string(), meant });
        }
    }
    Ok(())
}

/// The children that a segment names.
fn children<'a>(value: &'a Value, segment: &str) -> Vec<&'a Value> {
    match value {
        Value::Object(fields) if segment == "*" => fields.values().collect(),
        Value::Object(fields) => fields.get(&unescape(segment)).into_iter().collect(),
        Value::Array(items) if segment == "*" => items.iter().collect(),
        Value::Array(items) => position(items, segment, 0).map(|index| &items[index]).into_iter().collect(),
        _ => Vec::new(),
    }
}

fn names_field(value: &Value, segments: &[&str]) -> bool {
    segments
        .split_first()
        .is_none_or(|(first, rest)| children(value, first).iter().any(|child| names_field(child, rest)))
}

/// The path with a missing `*` or one misspelt name put right, where it leaves `value`.
fn corrected(value: &Value, segments: &[&str]) -> Option<String> {
    let (first, rest) = segments.split_first()?;
    let followed_by = |segment: &str, rest: &[&str]| [&["", segment], rest].concat().join("/");
    let is_item = *first == "*" || first.starts_with('[') || first.parse::<isize>().is_ok();
    // Keys such as `shard-1` and `shard-2` are near each other and are no typing mistakes.
    let is_near = |name: &&String| {
        name.eq_ignore_ascii_case(first)
            || (name.len() > 5
                && name.chars().chain(first.chars()).all(char::is_alphabetic)
                && strsim::osa_distance(name, first) == 1)
    };
    match (value, &children(value, first)[..]) {
        (Value::Array(_), _) if !is_item => Some(followed_by("*", segments)),
        (Value::Object(fields), []) => fields.keys().find(is_near).map(|name| followed_by(&escape(name), rest)),
        (_, children) => children.iter().find_map(|child| corrected(child, rest)).map(|rest| format!("/{first}{rest}")),
    }
}

/// The path of a field of `value` that ends in these segments.
fn ending_in(value: &Value, segments: &[&str]) -> Option<String> {
    match value {
        Value::Object(_) if names_field(value, segments) => Some(format!("/{}", segments.join("/"))),
        Value::Object(fields) => {
            fields.iter().find_map(|(name, field)| Some(format!("/{}{}", escape(name), ending_in(field, segments)?)))
        }
        Value::Array(items) => items.iter().find_map(|item| Some(format!("/*{}", ending_in(item, segments)?))),
        _ => None,
    }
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
    use crate::{json::json, testing::seeded};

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

    #[test]
    fn a_path_that_nearly_names_a_field_is_refused_with_the_one_that_does() {
        let manifest = json!({"webhooks": [{"clientConfig": {"caBundle": ""}}], "data": {"shard1": "", "minSize": ""}});
        let check = |path: &str| parse_ignored(path).and_then(|paths| check_against(&paths, &manifest));
        let right = "/webhooks/*/clientConfig/caBundle";
        for (path, meant) in [
            ("/webhooks/*/clientConfig/cabundle", right),
            ("/webhook/*/clientConfig/caBundle", right),
            ("/webhooks/clientConfig/caBundle", right),
            ("/spec/template/webhooks/*/clientConfig/caBundle", right),
            ("/caBundle", right),
            ("/metadata/annotations/example.com/owner", "/metadata/annotations/example.com~1owner"),
        ] {
            assert_eq!(check(path), Err(BadIgnoredFields::Mistyped { path: path.into(), meant: meant.into() }));
        }
        for path in [
            right,
            "{.webhooks[*].clientConfig.caBundle}",
            "/data/shard2",
            "/data/maxSize",
            "/webhooks/3/a",
            "/secrets",
        ] {
            assert_eq!(check(path), Ok(()), "{path}");
        }
        let misplaced = json!({"metadata": {"annotations": {IGNORE_FIELDS_ANNOTATION: right}}});
        assert_eq!(check_against(&[], &misplaced), Err(BadIgnoredFields::InTemplate));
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
