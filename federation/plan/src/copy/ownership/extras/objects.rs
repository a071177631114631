//! The objects that dry runs try, each with some of a copy's extras.

use super::fields::{Extra, Extras, Fate, Owner, value_at};
use crate::{
    copy::ownership::items::position,
    json::{Map, Value},
    render::{Manifest, SERVER_METADATA},
};

impl Extras<'_> {
    /// Adds the fields that the member has allocated or retains. Without them, it may refuse a plain update.
    #[must_use]
    pub fn with_protected_fields(&self, object: Value) -> Value {
        self.with(object, |extra| extra.fate == Fate::Protected)
    }

    /// Adds all that the update keeps, so that a plain update with the result stores what the apply will.
    #[must_use]
    pub fn with_kept_fields(&self, object: Value) -> Value {
        self.with(object, |extra| matches!(extra.fate, Fate::Protected | Fate::Foreign | Fate::Default))
    }

    /// The copy with only the fields that we have sent, at the values that they have now. For an object that we adopt,
    /// those are the fields that we are about to send.
    pub(super) fn earlier_object(&self) -> Value {
        let mut object = self.live.clone();
        for path in self.fields.iter().map(Extra::outermost_steps).chain(self.newly_sent.iter().map(Vec::as_slice)) {
            remove(&mut object, path);
        }
        remove(&mut object, &["f:status".into()]);
        if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
            metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
        }
        self.with(object, |extra| extra.owner == Owner::Us)
    }

    /// The earlier object with the manifest's fields where it has none. Somebody may have removed a required one.
    pub(crate) fn completed_earlier_object(&self, manifest: &Manifest) -> Value {
        let mut object = self.earlier_object();
        complete(&mut object, &manifest.to_value());
        object
    }

    /// The manifest with the value of a first delivery in each dropped field that an update would fill in otherwise.
    /// The server puts a Service's `ipFamilyPolicy` back, and gives only a new Ingress the default class. `updated` is
    /// `None` if the member refuses a plain update.
    pub(super) fn as_first_delivered(&self, manifest: &Manifest, updated: Option<&Value>, created: &Value) -> Manifest {
        let mut object = manifest.to_value();
        // `created` has another name than the copy, and a webhook may have made a value from that.
        let is_from_name =
            |value: &Value| created["metadata"]["name"].as_str().is_some_and(|name| value.to_string().contains(name));
        // Sending the field could suppress that sibling's default, and so hide that the copy cannot be made equal.
        let lacks_sibling = |extra: &Extra<'_>| {
            let parent = extra.parent_steps();
            let mut names = value_at(created, parent).and_then(Value::as_object).into_iter().flat_map(Map::keys);
            names.any(|name| value_at(self.live, parent).is_none_or(|live| live.get(name).is_none()))
        };
        for extra in self.fields.iter().filter(|extra| extra.is_dropped_content() && extra.value.is_some()) {
            if let Some(first) = value_at(created, &extra.steps)
                && updated
                    .map_or_else(|| !lacks_sibling(extra), |updated| value_at(updated, &extra.steps) != Some(first))
                && !is_from_name(first)
            {
                insert(&mut object, &extra.steps, first, extra.index());
            }
        }
        manifest.with_content(object)
    }

    fn with(&self, mut object: Value, is_wanted: impl Fn(&Extra<'_>) -> bool) -> Value {
        let empty = Value::empty_map();
        for extra in self.fields.iter().filter(|extra| is_wanted(extra)) {
            insert(&mut object, &extra.steps, extra.value.unwrap_or(&empty), extra.index());
        }
        object
    }
}

impl Extra<'_> {
    /// Its place in the copy's list, if it is an item.
    fn index(&self) -> usize {
        self.pointer.rsplit('/').next().and_then(|index| index.parse().ok()).unwrap_or_default()
    }
}

/// Adds a value that the object lacks, with the maps and the list that lead to it. An item goes to `index`.
fn insert(object: &mut Value, steps: &[String], value: &Value, index: usize) {
    let Some((step, rest)) = steps.split_first() else { return };
    match (object, step.strip_prefix("f:"), rest.first()) {
        (Value::Object(fields), Some(name), None) => drop(fields.entry(name).or_insert_with(|| value.clone())),
        (Value::Object(fields), Some(name), Some(next)) => {
            let parent = || if next.starts_with("f:") { Map::new().into() } else { Value::from(Vec::new()) };
            insert(fields.entry(name).or_insert_with(parent), rest, value, index);
        }
        (Value::Array(items), None, None) if !items.contains(value) => {
            let index = index.min(items.len());
            items.insert(index, value.clone());
        }
        (Value::Array(items), None, Some(_)) => {
            if let Some(at) = position(items, step) {
                insert(&mut items[at], rest, value, index);
            }
        }
        _ => {}
    }
}

fn remove(object: &mut Value, steps: &[String]) {
    let Some((step, rest)) = steps.split_first() else { return };
    match (object, step.strip_prefix("f:")) {
        (Value::Object(fields), Some(name)) if rest.is_empty() => drop(fields.remove(name)),
        (Value::Object(fields), Some(name)) => {
            if let Some(field) = fields.get_mut(name) {
                remove(field, rest);
            }
        }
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
