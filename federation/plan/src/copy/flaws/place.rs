//! Finds what a server means by a path such as `.spec.containers[name="web"].env`.
//!
//! Such a path escapes nothing, so it is matched against the manifest rather than parsed.

use serde_json::Deserializer;

use crate::json::{Map, Value, escape};

/// The fields that identify an item of a list, with their values.
pub(super) type ItemKey = Map;

/// One field or item of a manifest.
#[derive(Clone, Default)]
pub(super) struct Place {
    pub pointer: String,
    /// The same place as `managedFields` names it.
    pub steps: Vec<String>,
}

impl Place {
    /// Every place that fits the path. There are several beneath items that share a key.
    pub fn find(object: &Value, path: &str) -> Vec<Self> {
        let mut found = Vec::new();
        Self::default().descend(object, path, &mut found);
        found
    }

    fn descend(self, value: &Value, path: &str, found: &mut Vec<Self>) {
        match value {
            _ if path.is_empty() => found.extend((!self.steps.is_empty()).then_some(self)),
            Value::Object(fields) => {
                for (name, value) in fields {
                    if let Some(rest) = path.strip_prefix('.').and_then(|path| path.strip_prefix(name.as_str())) {
                        self.child(&escape(name), format!("f:{name}")).descend(value, rest, found);
                    }
                }
            }
            Value::Array(items) => {
                let keyed = parse_key(path);
                for (index, item) in items.iter().enumerate() {
                    let (step, rest) = match (&keyed, path.strip_prefix(&format!("[{index}]"))) {
                        (_, Some(rest)) => (format!("i:{index}"), rest),
                        (Some((key, rest)), _) if has_key(item, key) => (step_of(key), *rest),
                        _ => continue,
                    };
                    self.child(&index.to_string(), step).descend(item, rest, found);
                }
            }
            _ => {}
        }
    }

    fn child(&self, segment: &str, step: String) -> Self {
        Self { pointer: format!("{}/{segment}", self.pointer), steps: [&self.steps[..], &[step]].concat() }
    }
}

/// Reads a leading `[port=80,protocol="TCP"]`, and returns what follows it too.
pub(super) fn parse_key(text: &str) -> Option<(ItemKey, &str)> {
    let (mut key, mut rest) = (Map::new(), text.strip_prefix('[')?);
    loop {
        let (name, text) = rest.split_once('=')?;
        let mut values = Deserializer::from_str(text).into_iter::<Value>();
        key.insert(name.into(), values.next()?.ok()?);
        match text[values.byte_offset()..].split_at_checked(1)? {
            (",", more) => rest = more,
            ("]", after) => return Some((key, after)),
            _ => return None,
        }
    }
}

/// Whether the item has this key. A key includes defaults that an item may leave out, and among built-in kinds that is
/// only `protocol`.
pub(super) fn has_key(item: &Value, key: &ItemKey) -> bool {
    key.iter().all(|(name, value)| item.get(name).map_or(name != "protocol" || value == "TCP", |own| own == value))
}

pub(super) fn step_of(key: &ItemKey) -> String {
    format!("k:{}", Value::from(key.clone()))
}
