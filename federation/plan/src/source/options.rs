//! What the annotations of a federated object ask for.

use std::collections::BTreeMap;

use federation_crds::marks::{
    ADOPT_ANNOTATION, APPROVE_ANNOTATION, DELETE_OPTION_ANNOTATION, DIGEST_ANNOTATION, FIELDS_ANNOTATION,
    FLAWS_ANNOTATION, FOREIGN_FIELDS_ANNOTATION, IGNORE_FIELDS_ANNOTATION, ON_IMMUTABLE_ANNOTATION, ORPHAN_ANNOTATION,
    PAUSED_ANNOTATION, PROTECT_ANNOTATION, SOURCE_ANNOTATION, UNKNOWN_FIELDS_ANNOTATION, is_set,
};

use super::apply_options::{ApplyOptions, IGNORE_UNKNOWN_FIELDS};
use crate::common::did_you_mean;

type Map = BTreeMap<String, String>;

/// The finalizer that `kubectl delete --cascade=orphan` adds.
pub const ORPHAN_FINALIZER: &str = "orphan";

const DOMAIN: &str = "kubefed.io";
const SWITCH: &[&str] = &["true", "false"];
/// The annotations that a federated object may have, each with its values. An empty list allows any value.
const KNOWN: &[(&str, &[&str])] = &[
    (PROTECT_ANNOTATION, SWITCH),
    (ORPHAN_ANNOTATION, SWITCH),
    (PAUSED_ANNOTATION, SWITCH),
    (ON_IMMUTABLE_ANNOTATION, &["Recreate"]),
    (FOREIGN_FIELDS_ANNOTATION, &["Remove"]),
    (ADOPT_ANNOTATION, &["Overwrite"]),
    (UNKNOWN_FIELDS_ANNOTATION, &[IGNORE_UNKNOWN_FIELDS]),
    (DELETE_OPTION_ANNOTATION, &[]),
    (APPROVE_ANNOTATION, &[]),
    (IGNORE_FIELDS_ANNOTATION, &[]),
    // A federated object may itself be a copy that another federation has made.
    (DIGEST_ANNOTATION, &[]),
    (FIELDS_ANNOTATION, &[]),
    (FLAWS_ANNOTATION, &[]),
    (SOURCE_ANNOTATION, &[]),
];
/// A key this many edits from one of ours is taken for a mistyping of it, as `kubfed.io/protect` is.
const MISTYPED_WITHIN: usize = 3;
/// More would not fit into a condition's message.
const MOST_REPORTED: usize = 3;

/// The options of one federated object. An annotation that we do not understand counts on the safe side.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    pub apply: ApplyOptions,
    /// Copies stay when the object is deleted.
    pub orphan: bool,
    /// Why every removal needs an approval, if it does. The words follow the name of the object.
    pub protection: Option<Box<str>>,
    pub delete_option: Option<Box<str>>,
    /// The IDs of the holds that the object's editor has approved.
    pub approve: Option<Box<str>>,
    /// The value of `kubefed.io/ignore-fields`.
    pub ignore_fields: Option<Box<str>>,
    /// `kubefed.io/unknown-fields` has a value that it does not take.
    pub has_invalid_unknown_fields: bool,
    /// A message about the keys and values that we do not know.
    pub unknown: Option<Box<str>>,
}

impl Options {
    pub fn of(labels: &Map, annotations: &Map, finalizers: &[String]) -> Self {
        let annotation = |key: &str| annotations.get(key).map(String::as_str);
        let strange_keys = annotations.keys().filter(|key| is_mistyped(key)).map(|key| {
            let hint = did_you_mean(key, KNOWN.iter().map(|(known, _)| *known));
            format!("has the unknown annotation {key}{hint}")
        });
        let misplaced = [PROTECT_ANNOTATION, ORPHAN_ANNOTATION, PAUSED_ANNOTATION]
            .into_iter()
            .filter(|key| is_set(labels.get(*key).map(String::as_str)))
            .map(|key| format!("has {key} as a label and not as an annotation"));
        let protecting: Vec<String> = strange_keys.chain(misplaced).take(MOST_REPORTED).collect();

        let strange_values = KNOWN.iter().filter_map(|(key, values)| describe_value(key, annotation(key)?, values));
        let reported =
            protecting.iter().map(|words| format!("the object {words}, which counts as {PROTECT_ANNOTATION}"));
        let reported: Vec<String> = reported.chain(strange_values).take(MOST_REPORTED).collect();
        let protected =
            is_set(annotation(PROTECT_ANNOTATION)).then(|| format!("has the annotation {PROTECT_ANNOTATION}"));
        let is_meant_as_ignore = |key: &str| {
            is_mistyped(key) && strsim::osa_distance(&key.to_lowercase(), IGNORE_FIELDS_ANNOTATION) <= MISTYPED_WITHIN
        };
        let mistyped_ignore = || annotations.iter().find(|(key, _)| is_meant_as_ignore(key)).map(|(_, paths)| &**paths);
        Self {
            apply: ApplyOptions::of(annotations),
            orphan: is_set(annotation(ORPHAN_ANNOTATION)) || finalizers.iter().any(|name| name == ORPHAN_FINALIZER),
            protection: protected.or(protecting.into_iter().next()).map(Into::into),
            delete_option: annotation(DELETE_OPTION_ANNOTATION).map(Into::into),
            approve: annotation(APPROVE_ANNOTATION).map(Into::into),
            ignore_fields: annotation(IGNORE_FIELDS_ANNOTATION).or_else(mistyped_ignore).map(Into::into),
            has_invalid_unknown_fields: annotation(UNKNOWN_FIELDS_ANNOTATION)
                .is_some_and(|it| it != IGNORE_UNKNOWN_FIELDS),
            unknown: (!reported.is_empty()).then(|| reported.join("; ").into()),
        }
    }
}

/// Whether an annotation with this key has a bearing on the options.
pub(crate) fn is_option(key: &str) -> bool {
    KNOWN.iter().any(|(known, _)| *known == key) || is_mistyped(key)
}

/// Whether the key was meant as one of ours, and is none of them.
fn is_mistyped(key: &str) -> bool {
    let lower = key.to_lowercase();
    let is_near = |known: &str| {
        known.len().abs_diff(key.len()) <= MISTYPED_WITHIN && strsim::osa_distance(&lower, known) <= MISTYPED_WITHIN
    };
    // Other projects have domains and keys that are only a few letters from ours, such as `kubedb.io/paused`.
    let (domain, _) = lower.split_once('/').unwrap_or((&lower, ""));
    let is_our_domain = domain.contains("kubefed") || strsim::osa_distance(domain, DOMAIN) <= 1;
    is_our_domain
        && KNOWN.iter().all(|(known, _)| *known != key)
        && (domain == DOMAIN || KNOWN.iter().any(|(known, _)| is_near(known)))
}

/// Says what becomes of a value that the key does not take. `None` for a valid value.
fn describe_value(key: &str, value: &str, values: &[&str]) -> Option<String> {
    let shown = &value[..value.floor_char_boundary(40)];
    match values {
        [] => None,
        SWITCH if SWITCH.iter().any(|known| value.trim().eq_ignore_ascii_case(known)) => None,
        SWITCH => Some(format!("annotation {key} is {shown:?}, which counts as \"true\"; write \"true\" or \"false\"")),
        _ if values.contains(&value) => None,
        _ => Some(format!("annotation {key} is {shown:?}, which has no effect; write {:?}", values.join(" or "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_understood_is_reported_and_counts_on_the_safe_side() {
        for (key, value, protected, orphan, reported) in [
            ("kubefed.io/protect", "True", true, false, ""),
            ("kubefed.io/protect", " FALSE", false, false, ""),
            ("kubefed.io/protect", "yes", true, false, r#""yes", which counts as "true""#),
            ("kubefed.io/protect", "", true, false, "counts as"),
            ("kubefed.io/orphan", "no", false, true, "counts as"),
            ("kubefed.io/protected", "true", true, false, r#"did you mean "kubefed.io/protect""#),
            ("kubefed.io/keep", "true", true, false, "unknown annotation kubefed.io/keep"),
            ("kubefed.io/Orphan", "true", true, false, r#"did you mean "kubefed.io/orphan""#),
            ("kubfed.io/orphan", "true", true, false, "unknown annotation"),
            ("kubefed/protect", "true", true, false, "unknown annotation"),
            ("kubefed.io.protect", "true", true, false, "unknown annotation"),
            ("kubefed.io/on-immutable", "recreate", false, false, r#"no effect; write "Recreate""#),
            ("kubefed.io/unknown-fields", "Ignore", false, false, ""),
            ("kubefed.io/unknown-fields", "true", false, false, r#"no effect; write "Ignore""#),
            ("kubefed.io/deleteoption", "{}", false, false, ""),
            ("kubedb.io/paused", "true", false, false, ""),
            ("scheduling.kubefed.io/owner", "x", false, false, ""),
            ("example.com/protect", "true", false, false, ""),
        ] {
            let options = Options::of(&Map::new(), &[(key.into(), value.into())].into(), &[]);
            assert_eq!((options.protection.is_some(), options.orphan), (protected, orphan), "{key}={value}");
            let words = options.unknown.unwrap_or_default();
            assert!(words.contains(reported) && words.is_empty() == reported.is_empty(), "{key}={value}: {words}");
        }
    }

    #[test]
    fn the_paths_under_a_mistyped_key_are_ignored_all_the_same() {
        for (key, expected) in [("ignore-field", Some("/a")), ("ignoreFields", Some("/a")), ("foreign-field", None)] {
            let options = Options::of(&Map::new(), &[(format!("kubefed.io/{key}"), "/a".into())].into(), &[]);
            assert_eq!(options.ignore_fields.as_deref(), expected, "{key}");
        }
    }

    #[test]
    fn a_label_in_place_of_the_annotation_protects_and_the_orphan_finalizer_orphans() {
        let labelled = Options::of(&[(ORPHAN_ANNOTATION.into(), "true".into())].into(), &Map::new(), &[]);
        assert!(labelled.protection.is_some_and(|words| words.contains("as a label")));
        assert!(Options::of(&Map::new(), &Map::new(), &[ORPHAN_FINALIZER.into()]).orphan);
    }
}
