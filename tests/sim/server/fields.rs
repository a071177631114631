//! Field ownership and server-side apply, for objects that are made of maps of strings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Data,
    Annotations,
    Finalizers,
    Labels,
}

/// An item of a section or, with the empty name, the section itself.
type Field = (Section, String);

/// The fields of each manager, apart for its applies (`true`) and its updates.
#[derive(Clone, Default, PartialEq)]
pub struct Owners(BTreeMap<(String, bool), BTreeSet<Field>>);

impl Section {
    const ALL: [Self; 4] = [Self::Data, Self::Annotations, Self::Finalizers, Self::Labels];

    fn name(self) -> &'static str {
        ["data", "annotations", "finalizers", "labels"][self as usize]
    }

    fn of(self, object: &Value) -> &Value {
        if self == Self::Data { &object["data"] } else { &object["metadata"][self.name()] }
    }

    fn of_mut(self, object: &mut Value) -> &mut Value {
        if self == Self::Data { &mut object["data"] } else { &mut object["metadata"][self.name()] }
    }
}

/// Every field, with its value. A section has none of its own.
fn fields(object: &Value) -> BTreeMap<Field, &str> {
    let mut fields = BTreeMap::new();
    for section in Section::ALL {
        let (before, found) = (fields.len(), section.of(object));
        for (key, value) in found.as_object().into_iter().flatten() {
            fields.insert((section, key.clone()), value.as_str().unwrap_or_default());
        }
        for item in found.as_array().into_iter().flatten().filter_map(Value::as_str) {
            fields.insert((section, item.into()), "");
        }
        if fields.len() > before {
            fields.insert((section, String::new()), "");
        }
    }
    fields
}

impl Owners {
    /// Whoever adds or changes a field takes it from all others.
    pub fn update(&mut self, manager: &str, old: &Value, new: &Value) {
        let (old, new) = (fields(old), fields(new));
        let changed = || new.iter().filter(|(field, value)| old.get(field) != Some(value)).map(|(field, _)| field);
        for owned in self.0.values_mut() {
            owned.retain(|field| old.get(field) == new.get(field));
        }
        self.0.entry((manager.into(), false)).or_default().extend(changed().cloned());
        self.0.retain(|_, owned| !owned.is_empty());
    }

    /// A forced apply. What the manager no longer sends goes, unless another owns it too.
    pub fn apply(&mut self, manager: &str, object: &mut Value, sent: &Value) {
        let mut sent = fields(sent);
        sent.retain(|(_, item), _| !item.is_empty());
        let earlier = self.0.remove(&(manager.into(), true)).unwrap_or_default();
        for (field @ (section, item), value) in &sent {
            if section.of(object).is_null() {
                self.0.values_mut().for_each(|owned| owned.retain(|(other, _)| other != section));
            }
            let slot = &mut section.of_mut(object)[item];
            if slot.as_str() != Some(value) {
                *slot = (*value).into();
                self.0.values_mut().for_each(|owned| owned.retain(|other| other != field));
            }
        }
        for field @ (section, item) in earlier.iter().filter(|field| !sent.contains_key(field)) {
            if !self.0.values().any(|owned| owned.contains(field)) {
                section.of_mut(object).as_object_mut().map(|items| items.remove(item));
            }
        }
        self.0.insert((manager.into(), true), sent.into_keys().collect());
        self.0.retain(|_, owned| !owned.is_empty());
    }

    pub fn parse(entries: &Value) -> Self {
        let fields = |tree: &Value| {
            let mut owned = BTreeSet::new();
            for section in Section::ALL {
                let parent = if section == Section::Data { tree } else { &tree["f:metadata"] };
                let Some(steps) = parent[format!("f:{}", section.name())].as_object() else { continue };
                let items = steps.keys().map(|step| step.get(2..).unwrap_or_default().trim_matches('"'));
                owned.extend(items.chain(steps.is_empty().then_some("")).map(|item| (section, item.to_owned())));
            }
            owned
        };
        let owner = |it: &Value| {
            ((it["manager"].as_str().unwrap().into(), it["operation"] == "Apply"), fields(&it["fieldsV1"]))
        };
        Self(entries.as_array().unwrap().iter().map(owner).filter(|(_, owned)| !owned.is_empty()).collect())
    }

    /// As `managedFields`, without times.
    pub fn json(&self) -> Option<String> {
        let entry = |((manager, applied), owned): (&(String, bool), &BTreeSet<Field>)| {
            let mut tree = Value::Null;
            for (section, item) in owned {
                let parent = if *section == Section::Data { &mut tree } else { &mut tree["f:metadata"] };
                let node = &mut parent[format!("f:{}", section.name())];
                match (section, item.as_str()) {
                    (_, "") if owned.iter().filter(|(other, _)| other == section).count() == 1 => *node = json!({}),
                    (_, "") => node["."] = json!({}),
                    (Section::Finalizers, _) => node[format!("v:{item:?}")] = json!({}),
                    _ => node[format!("f:{item}")] = json!({}),
                }
            }
            let operation = if *applied { "Apply" } else { "Update" };
            format!(
                r#"{{"manager":"{manager}","operation":"{operation}","apiVersion":"v1","fieldsType":"FieldsV1","fieldsV1":{tree}}}"#
            )
        };
        (!self.0.is_empty()).then(|| format!("[{}]", self.0.iter().map(entry).collect::<Vec<_>>().join(",")))
    }
}

/// A server stores no empty map or list of these.
pub fn drop_empty_sections(object: &mut Value) {
    for section in Section::ALL {
        let is_empty = match section.of(object) {
            Value::Object(items) => items.is_empty(),
            Value::Array(items) => items.is_empty(),
            _ => true,
        };
        if is_empty {
            let parent = if section == Section::Data { &mut *object } else { &mut object["metadata"] };
            parent.as_object_mut().map(|parent| parent.remove(section.name()));
        }
    }
}
