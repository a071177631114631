//! Tells a mistyped edit of a policy's selector from an ordinary one, by the objects that it drops.

use std::collections::BTreeMap;

use crate::common::{Selector, did_you_mean};

type Labels = BTreeMap<String, String>;

/// A selector edit after which the policy would lose objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Narrowing {
    /// It asks for labels that objects have.
    Ordinary,
    /// It is most likely mistyped, so the objects stay under the policy. The words give the cause and the remedy.
    Slip(String),
}

impl Narrowing {
    /// Classifies the edit. `objects` are the labels of each federated object in the namespace. `None` if the edit
    /// drops no object.
    pub fn of(earlier: &Selector, edited: &Selector, objects: &[Labels]) -> Option<Self> {
        objects.iter().find(|labels| earlier.matches(labels) && !edited.matches(labels))?;
        let selects_nothing = !objects.iter().any(|labels| edited.matches(labels));
        let cause = unknown_label(earlier, edited, objects)
            .or_else(|| selects_nothing.then(|| format!("no federated object matches {:.300}", edited.to_string())));
        Some(cause.map_or(Self::Ordinary, |cause| {
            Self::Slip(format!(
                "spec.selector: {cause}. The objects that it selected before stay under the policy. Correct the \
                 selector, label an object, or delete the policy"
            ))
        }))
    }
}

/// Describes the first label that only `edited` asks for and that no object has.
fn unknown_label(earlier: &Selector, edited: &Selector, objects: &[Labels]) -> Option<String> {
    edited.wanted_labels().find_map(|(key, values)| {
        let before = || earlier.wanted_labels().filter(|(wanted, _)| *wanted == key);
        let known = || objects.iter().filter_map(|labels| labels.get(key));
        if known().next().is_none() && before().next().is_none() {
            let hint = did_you_mean(key, objects.iter().flat_map(Labels::keys).map(String::as_str));
            return Some(format!("no federated object has the label {key}{hint}"));
        }
        let is_new = |value: &&String| !before().any(|(_, wanted)| wanted.contains(value));
        let value = values.iter().filter(is_new).find(|value| !known().any(|known| known == *value))?;
        let hint = did_you_mean(value, known().map(String::as_str));
        Some(format!("no federated object has the label {key}={value}{hint}"))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_an_edit_that_lets_objects_go_over_an_unknown_label_or_for_nothing_is_a_slip() {
        let objects = json!([{"app": "shop", "tier": "web"}, {"app": "shop"}, {"app": "blog", "tier": "db"}]);
        let objects: Vec<Labels> = serde_json::from_value(objects).unwrap();
        let parse = |selector: Value| Selector::from_json(&selector.to_string()).unwrap();
        let labels = |labels: Value| parse(json!({"matchLabels": labels}));
        let apps =
            |apps: &[&str]| parse(json!({"matchExpressions": [{"key": "app", "operator": "In", "values": apps}]}));
        for (earlier, edited, expected) in [
            (apps(&["shop"]), apps(&["shpo"]), r#"app=shpo (did you mean "shop"?)"#),
            (apps(&["shop", "blog"]), apps(&["shpo", "blog"]), "app=shpo"),
            (apps(&["shop"]), labels(json!({"apq": "shop"})), r#"label apq (did you mean "app"?)"#),
            (apps(&["shop"]), labels(json!({"app": "shop", "tier": "db"})), "matches app=shop,tier=db"),
            (apps(&["shop"]), labels(json!({"app": "shop", "tier": "web"})), "Ordinary"),
            (apps(&["shop", "blog", "later"]), apps(&["blog", "later"]), "Ordinary"),
            (apps(&["shop"]), apps(&["shop", "later"]), "None"),
            (apps(&["shpo"]), apps(&["later"]), "None"),
        ] {
            let found = match Narrowing::of(&earlier, &edited, &objects) {
                Some(Narrowing::Slip(words)) => words,
                other => format!("{other:?}"),
            };
            assert!(found.contains(expected), "{earlier} to {edited}: {found}");
        }
    }
}
