//! Single changes to a JSON document.

use std::fmt;

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub enum Change {
    /// Sets a field or replaces an item, and makes the maps that lead to it.
    Set {
        pointer: String,
        value: Value,
    },
    Insert {
        list: String,
        index: usize,
        item: Value,
    },
    Remove {
        pointer: String,
    },
    /// Moves the first item of a list to its end.
    Rotate {
        list: String,
    },
}

impl Change {
    /// The pointer of the value that it is about.
    pub fn target(&self) -> String {
        match self {
            Self::Set { pointer, .. } | Self::Remove { pointer } | Self::Rotate { list: pointer } => pointer.clone(),
            Self::Insert { list, index, .. } => format!("{list}/{index}"),
        }
    }

    /// Does nothing where `document` lacks the place.
    pub fn apply(&self, document: &mut Value) {
        match self {
            Self::Set { pointer, value } => set(document, pointer, value.clone()),
            Self::Remove { pointer } => remove(document, pointer),
            Self::Insert { list, index, item } => {
                if let Some(Value::Array(items)) = document.pointer_mut(list) {
                    items.insert(items.len().min(*index), item.clone());
                }
            }
            Self::Rotate { list } => {
                if let Some(Value::Array(items)) = document.pointer_mut(list) {
                    let first = items.len().min(1);
                    items.rotate_left(first);
                }
            }
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Set { pointer, value } => write!(formatter, "set {pointer} to {value}"),
            Self::Insert { list, index, item } => write!(formatter, "insert {item} at {list}/{index}"),
            Self::Remove { pointer } => write!(formatter, "remove {pointer}"),
            Self::Rotate { list } => write!(formatter, "reorder {list}"),
        }
    }
}

pub fn changed(document: &Value, changes: &[Change]) -> Value {
    let mut document = document.clone();
    for change in changes {
        change.apply(&mut document);
    }
    document
}

pub fn set(document: &mut Value, pointer: &str, value: Value) {
    if let Some(present) = document.pointer_mut(pointer) {
        *present = value;
        return;
    }
    let (parent, name) = split(pointer);
    if name.parse::<usize>().is_ok() {
        return;
    }
    if document.pointer(parent).is_none() {
        set(document, parent, json!({}));
    }
    if let Some(Value::Object(fields)) = document.pointer_mut(parent) {
        fields.insert(name, value);
    }
}

pub fn remove(document: &mut Value, pointer: &str) {
    let (parent, name) = split(pointer);
    match (document.pointer_mut(parent), name.parse::<usize>()) {
        (Some(Value::Object(fields)), _) => drop(fields.remove(&name)),
        (Some(Value::Array(items)), Ok(index)) if index < items.len() => drop(items.remove(index)),
        _ => {}
    }
}

pub fn child_pointer(parent: &str, step: &str) -> String {
    format!("{parent}/{}", step.replace('~', "~0").replace('/', "~1"))
}

/// The parent's pointer, and the last step.
pub fn split(pointer: &str) -> (&str, String) {
    let (parent, step) = pointer.rsplit_once('/').expect("the pointer has a step");
    (parent, step.replace("~1", "/").replace("~0", "~"))
}
