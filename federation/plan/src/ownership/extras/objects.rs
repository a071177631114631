//! The objects that dry runs try, each with some of a copy's extras.

use serde_json::{Map, Value, json};

use super::{Extra, Extras, Fate, Holder};
use crate::{Manifest, render::SERVER_METADATA};

impl Extras<'_> {
    /// Adds the fields that the member has allocated or retains. Without them, it may refuse a plain update.
    #[must_use]
    pub fn with_members_fields(&self, object: Value) -> Value {
        self.with(object, |extra| extra.fate == Fate::Members)
    }

    /// Adds all that the update keeps, so that a plain update with the result stores what the apply will.
    #[must_use]
    pub fn with_kept_fields(&self, object: Value) -> Value {
        self.with(object, |extra| matches!(extra.fate, Fate::Members | Fate::Foreign | Fate::Default))
    }

    /// The copy with only the fields that we have sent or are about to send, at the values that they have now.
    pub fn earlier_object(&self) -> Value {
        let mut object = self.live.clone();
        for extra in &self.fields {
            remove(&mut object, extra.outermost_steps());
        }
        remove(&mut object, &["f:status".into()]);
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
        }
        self.with(object, |extra| extra.holder == Holder::Us)
    }

    /// The earlier object with the manifest's fields where it has none. Somebody may have removed a required one.
    pub fn completed_earlier_object(&self, manifest: &Manifest) -> Value {
        let mut object = self.earlier_object();
        complete(&mut object, &manifest.to_value());
        object
    }

    /// Whether the server would put back a field that the template has dropped, as it does a Service's `ipFamilyPolicy`.
    /// A default does that too.
    pub fn has_survivors(&self, updated: &Value) -> bool {
        self.survivors(updated).next().is_some()
    }

    /// The manifest with the value of a first delivery in each such field.
    pub fn resetting_survivors(&self, manifest: &Manifest, updated: &Value, created: &Value) -> Manifest {
        let mut object = manifest.to_value();
        for extra in self.survivors(updated).filter(|extra| !extra.is_in(created)) {
            value_at(created, &extra.steps).into_iter().for_each(|value| insert(&mut object, &extra.steps, value, 0));
        }
        manifest.with_content(object)
    }

    fn survivors(&self, updated: &Value) -> impl Iterator<Item = &Extra<'_>> {
        let dropped = self.fields.iter().filter(|extra| extra.fate == Fate::Dropped && !extra.is_metadata());
        dropped.filter(|extra| !extra.is_generated && extra.is_in(updated))
    }

    fn with(&self, mut object: Value, is_wanted: impl Fn(&Extra<'_>) -> bool) -> Value {
        let empty = json!({});
        for extra in self.fields.iter().filter(|extra| is_wanted(extra)) {
            let index = extra.pointer.rsplit('/').next().and_then(|index| index.parse().ok()).unwrap_or_default();
            insert(&mut object, &extra.steps, extra.value.unwrap_or(&empty), index);
        }
        object
    }
}

pub(super) fn value_at<'a>(object: &'a Value, steps: &[String]) -> Option<&'a Value> {
    steps.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
        Some(name) => value.get(name),
        None => value.get(position(value.as_array()?, step)?),
    })
}

/// Where the item of a step is. An item of a manifest may leave out the defaults in its key.
fn position(items: &[Value], step: &str) -> Option<usize> {
    let key: Value = serde_json::from_str(&step[2..]).ok()?;
    let Some(fields) = key.as_object().filter(|_| step.starts_with("k:")) else {
        return items.iter().position(|item| *item == key);
    };
    let has_key = |item: &Value, allow_defaults: bool| {
        fields.iter().all(|(name, value)| item.get(name).map_or(allow_defaults, |own| own == value))
    };
    [false, true].into_iter().find_map(|allow_defaults| items.iter().position(|item| has_key(item, allow_defaults)))
}

/// Adds a value that the object lacks, with the maps and the list that lead to it. An item goes to `index`.
fn insert(object: &mut Value, steps: &[String], value: &Value, index: usize) {
    let Some((step, rest)) = steps.split_first() else { return };
    match (object, step.strip_prefix("f:"), rest.first()) {
        (Value::Object(fields), Some(name), None) => drop(fields.entry(name).or_insert_with(|| value.clone())),
        (Value::Object(fields), Some(name), Some(next)) => {
            let parent = || if next.starts_with("f:") { Map::new().into() } else { Value::Array(Vec::new()) };
            insert(fields.entry(name).or_insert_with(parent), rest, value, index);
        }
        (Value::Array(items), None, None) if !items.contains(value) => {
            items.insert(index.min(items.len()), value.clone())
        }
        (Value::Array(items), None, Some(_)) => {
            position(items, step).into_iter().for_each(|at| insert(&mut items[at], rest, value, index));
        }
        _ => {}
    }
}

fn remove(object: &mut Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else { return };
    match (object, step.strip_prefix("f:")) {
        (Value::Object(fields), Some(name)) if rest.is_empty() => drop(fields.remove(name)),
        (Value::Object(fields), Some(name)) => fields.get_mut(name).into_iter().for_each(|field| remove(field, rest)),
        (Value::Array(items), None) => match position(items, step) {
            Some(at) if rest.is_empty() => drop(items.remove(at)),
            Some(at) => remove(&mut items[at], rest),
            None => {}
        },
        _ => {}
    }
}

fn complete(object: &mut Value, sent: &Value) {
    match (object, sent) {
        (Value::Object(fields), Value::Object(sent)) => {
            sent.iter().for_each(|(name, sent)| complete(fields.entry(name).or_insert_with(|| sent.clone()), sent));
        }
        (Value::Array(items), Value::Array(sent)) if items.is_empty() => items.clone_from(sent),
        (Value::Array(items), Value::Array(sent)) => {
            for sent in sent.iter().filter(|sent| sent.get("name").is_some()) {
                match items.iter_mut().find(|item| item["name"] == sent["name"]) {
                    Some(item) => complete(item, sent),
                    None => items.push(sent.clone()),
                }
            }
        }
        _ => {}
    }
}
