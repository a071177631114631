//! The flags that say where federated objects go.

use serde_json::{Map, Value, json};

use crate::args::names::dns_subdomain;

const SELECTOR_FORMS: &str =
    "join with commas any of KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY and !KEY";

#[derive(clap::Args)]
pub struct PlacementOptions {
    /// Place on these members [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = dns_subdomain)]
    clusters: Vec<String>,
    /// Place on the members whose labels match, as in `env=prod,region in (eu,us)`
    #[arg(long, value_name = "SELECTOR", value_parser = selector, conflicts_with = "clusters")]
    cluster_selector: Option<Value>,
}

impl PlacementOptions {
    pub fn placement(&self) -> Value {
        match &self.cluster_selector {
            Some(selector) => json!({"clusterSelector": selector}),
            None if self.clusters.is_empty() => json!({"clusterSelector": {"matchLabels": {}}}),
            None => json!({"clusters": self.clusters.iter().map(|name| json!({"name": name})).collect::<Value>()}),
        }
    }
}

fn selector(text: &str) -> Result<Value, &'static str> {
    let (mut labels, mut expressions, mut in_set) = (Map::new(), Vec::new(), false);
    let ends_term = |letter| {
        in_set = letter == '(' || (in_set && letter != ')');
        letter == ',' && !in_set
    };
    for term in text.split(ends_term) {
        let Requirement { key, operator, values } = requirement(term.trim()).ok_or(SELECTOR_FORMS)?;
        match values[..] {
            [value] if operator == "In" && !labels.contains_key(key) => drop(labels.insert(key.into(), value.into())),
            [] => expressions.push(json!({"key": key, "operator": operator})),
            _ => expressions.push(json!({"key": key, "operator": operator, "values": values})),
        }
    }
    let mut selector = json!({"matchLabels": labels});
    if !expressions.is_empty() {
        selector["matchExpressions"] = expressions.into();
    }
    Ok(selector)
}

/// One term of a label selector.
struct Requirement<'a> {
    key: &'a str,
    operator: &'static str,
    values: Vec<&'a str>,
}

fn requirement(term: &str) -> Option<Requirement<'_>> {
    let (key, operator, values) = if let Some((head, set)) = term.split_once('(') {
        let (key, word) = head.trim_end().rsplit_once(' ')?;
        let operator = [("in", "In"), ("notin", "NotIn")].into_iter().find(|known| known.0 == word)?.1;
        (key, operator, set.strip_suffix(')')?.split(',').collect())
    } else if let Some((key, value)) = term.split_once("!=") {
        (key, "NotIn", vec![value])
    } else if let Some((key, value)) = term.split_once("==").or(term.split_once('=')) {
        (key, "In", vec![value])
    } else {
        term.strip_prefix('!').map_or((term, "Exists", Vec::new()), |key| (key, "DoesNotExist", Vec::new()))
    };
    let (key, values): (_, Vec<_>) = (key.trim(), values.into_iter().map(str::trim).collect());
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let is_key = key.splitn(2, '/').all(|part| !part.is_empty() && is_word(part));
    (is_key && values.iter().copied().all(is_word)).then_some(Requirement { key, operator, values })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_are_written_as_for_kubectl() {
        let expressions = json!([
            {"key": "region", "operator": "In", "values": ["eu", "us"]},
            {"key": "ring", "operator": "NotIn", "values": ["0"]},
            {"key": "example.com/gpu", "operator": "Exists"},
            {"key": "old", "operator": "DoesNotExist"},
        ]);
        assert_eq!(
            selector("env==prod, region in (eu, us),ring!=0,example.com/gpu,!old"),
            Ok(json!({"matchLabels": {"env": "prod"}, "matchExpressions": expressions}))
        );
        for wrong in ["", "a,", "a in (b", "a within (b)", "a=b=c", "env: prod"] {
            assert!(selector(wrong).is_err(), "{wrong}");
        }
    }
}
