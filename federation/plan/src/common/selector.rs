//! Label selectors, as strict as Kubernetes's own.
//!
//! kube's conversion accepts `In` with no values, and any key. Such a selector matches nothing, which here would mean
//! removing every copy, so it must be an error.

use std::{collections::BTreeMap, fmt};

use federation_crds::marks::MANAGED_LABEL;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

/// Narrows a label selector to objects that are no copies. A copy may have any label, and must not be taken for an
/// object that we store for ourselves, and deleted.
pub fn without_copies(selector: &str) -> String {
    format!("{selector},!{MANAGED_LABEL}")
}

/// A valid label selector.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

const LABEL_RULE: &str = "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";

/// Why a label selector cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidSelector {
    #[error("operator {operator} on key {key:?} needs at least one value")]
    NoValues { operator: String, key: String },
    #[error("operator {operator} on key {key:?} takes no values")]
    UnwantedValues { operator: String, key: String },
    #[error("{0:?} is not an operator; use In, NotIn, Exists or DoesNotExist")]
    Operator(String),
    #[error("{0:?} is not a label key; after an optional DNS prefix and '/', {LABEL_RULE}")]
    Key(String),
    #[error("{0:?} is not a label value; {LABEL_RULE}")]
    Value(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// The values that the label may have. It is empty for any value.
    values: Vec<String>,
    negated: bool,
}

impl Selector {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn parse(selector: &LabelSelector) -> Result<Self, InvalidSelector> {
        let labels = selector.match_labels.iter().flatten();
        let labels = labels.map(|(key, value)| Requirement::new(key, vec![value.clone()]));
        let expressions = selector.match_expressions.iter().flatten().map(Requirement::parse);
        labels.chain(expressions).collect::<Result<_, _>>().map(Self)
    }

    /// A selector as status records it. `None` if it is not a valid one.
    pub fn from_json(json: &str) -> Option<Self> {
        Self::parse(&serde_json::from_str(json).ok()?).ok()
    }

    /// Each key that a match must have, with the values that it may have. No values stand for any.
    pub(crate) fn wanted_labels(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter(|it| !it.negated).map(|it| (&*it.key, &*it.values))
    }

    /// Whether these labels miss a requirement on this key.
    pub(crate) fn misses_key(&self, key: &str, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().any(|requirement| requirement.key == key && !requirement.is_met_by(labels))
    }

    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.iter().all(|requirement| requirement.is_met_by(labels))
    }

    /// Describes the first requirement that these labels do not meet.
    pub fn miss(&self, labels: &BTreeMap<String, String>) -> Option<String> {
        let missed @ Requirement { key, .. } = self.0.iter().find(|requirement| !requirement.is_met_by(labels))?;
        let found =
            labels.get(key).map_or(format!("there is no label {key}"), |value| format!("the label is {key}={value}"));
        Some(format!("asks for {}, and {found}", Self(vec![missed.clone()])))
    }
}

/// Writes the selector as the `labelSelector` parameter of a request.
impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let write = |Requirement { key, values, negated }: &Requirement| match (&values[..], negated) {
            ([], false) => key.clone(),
            ([], true) => format!("!{key}"),
            ([value], false) => format!("{key}={value}"),
            (_, false) => format!("{key} in ({})", values.join(",")),
            (_, true) => format!("{key} notin ({})", values.join(",")),
        };
        formatter.write_str(&self.0.iter().map(write).collect::<Vec<_>>().join(","))
    }
}

impl Requirement {
    fn is_met_by(&self, labels: &BTreeMap<String, String>) -> bool {
        labels.get(&self.key).is_some_and(|value| self.values.is_empty() || self.values.contains(value)) != self.negated
    }

    fn parse(
        LabelSelectorRequirement { key, operator, values }: &LabelSelectorRequirement,
    ) -> Result<Self, InvalidSelector> {
        let values = values.clone().unwrap_or_default();
        match (operator.as_str(), values.is_empty()) {
            ("In", false) | ("Exists", true) => Self::new(key, values),
            ("NotIn", false) | ("DoesNotExist", true) => Ok(Self { negated: true, ..Self::new(key, values)? }),
            ("In" | "NotIn", true) => Err(InvalidSelector::NoValues { operator: operator.clone(), key: key.clone() }),
            ("Exists" | "DoesNotExist", false) => {
                Err(InvalidSelector::UnwantedValues { operator: operator.clone(), key: key.clone() })
            }
            _ => Err(InvalidSelector::Operator(operator.clone())),
        }
    }

    fn new(key: &str, values: Vec<String>) -> Result<Self, InvalidSelector> {
        if !is_label_key(key) {
            return Err(InvalidSelector::Key(key.into()));
        }
        if let Some(value) = values.iter().find(|value| !value.is_empty() && !is_label_name(value)) {
            return Err(InvalidSelector::Value(value.clone()));
        }
        Ok(Self { key: key.into(), values, negated: false })
    }
}

pub(crate) fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_dns_subdomain(prefix) && is_label_name(name),
        None => is_label_name(key),
    }
}

fn is_label_name(text: &str) -> bool {
    let alphanumeric = |letter: char| letter.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|letter| alphanumeric(letter) || "-_.".contains(letter))
}

fn is_dns_subdomain(text: &str) -> bool {
    let is_part = |part: &str| is_label_name(part) && !part.contains(|c: char| c == '_' || c.is_ascii_uppercase());
    text.len() <= 253 && text.split('.').all(is_part)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    fn parse(selector: Value) -> Result<Selector, InvalidSelector> {
        Selector::parse(&serde_json::from_value(selector).unwrap())
    }

    #[test]
    fn matches_as_kubernetes_does() {
        let labels = BTreeMap::from([("env".into(), "prod".into()), ("example.com/blank".into(), String::new())]);
        for (selector, expected) in [
            (json!({}), true),
            (json!({"matchLabels": {}}), true),
            (json!({"matchLabels": {"env": "prod", "example.com/blank": ""}}), true),
            (json!({"matchLabels": {"env": "prod", "ring": "a"}}), false),
            (json!({"matchLabels": {"ring": ""}}), false),
            (expression("env", "In", &["dev", "prod"]), true),
            (expression("ring", "In", &["a"]), false),
            (expression("env", "NotIn", &["prod"]), false),
            (expression("ring", "NotIn", &["a"]), true),
            (expression("env", "Exists", &[]), true),
            (expression("env", "DoesNotExist", &[]), false),
            (expression("ring", "DoesNotExist", &[]), true),
        ] {
            assert_eq!(parse(selector.clone()).unwrap().matches(&labels), expected, "{selector}");
        }
    }

    #[test]
    fn a_selector_that_cannot_be_meant_is_an_error_and_not_an_empty_match() {
        for (selector, words) in [
            (expression("env", "In", &[]), "needs at least one value"),
            (expression("env", "Exists", &["prod"]), "takes no values"),
            (expression("env", "in", &["prod"]), "is not an operator"),
            (expression("", "Exists", &[]), "is not a label key"),
            (expression("Example.com/env", "Exists", &[]), "is not a label key"),
            (json!({"matchLabels": {"env=prod": "x"}}), "is not a label key"),
            (json!({"matchLabels": {"env": "prod, dev"}}), "is not a label value"),
            (json!({"matchLabels": {"env": "prod "}}), "is not a label value"),
        ] {
            assert!(parse(selector.clone()).unwrap_err().to_string().contains(words), "{selector}");
        }
    }
}
