//! List items that share a key. All of them are kept, in order: `$(NAME)` in a variable means the one before it.

use super::place::{ItemKey, Place, has_key, parse_key, step_of};
use crate::json::Value;

#[derive(Debug, PartialEq)]
pub(super) struct Repeated {
    /// A JSON Pointer to the list in the manifest.
    list: String,
    key: ItemKey,
    indices: Vec<usize>,
    /// The items as `managedFields` names them.
    pub steps: Vec<String>,
}

impl Repeated {
    pub fn find(sent: &Value, list: &Place, key: &str) -> Option<Self> {
        let (key, _) = parse_key(key).filter(|(key, _)| !key.contains_key(""))?;
        let items = sent.pointer(&list.pointer)?.as_array()?;
        let indices: Vec<_> = (0..items.len()).filter(|&index| has_key(&items[index], &key)).collect();
        let steps = [&list.steps[..], &[step_of(&key)]].concat();
        (indices.len() > 1).then(|| Self { list: list.pointer.clone(), key, indices, steps })
    }

    pub fn pointers(&self) -> Vec<String> {
        self.indices.iter().map(|index| format!("{}/{index}", self.list)).collect()
    }

    /// The list in an object whose items may stand elsewhere than in the manifest.
    fn list_in<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        self.steps.split_last()?.1.iter().try_fold(object, |value, step| match (value, step.split_at_checked(2)?) {
            (Value::Object(fields), ("f:", name)) => Some(fields.entry(name).or_insert(Value::Null)),
            (Value::Array(items), ("k:", key)) => {
                let key = Value::parse(key).ok()?.into_object()?;
                items.iter_mut().find(|item| has_key(item, &key))
            }
            (Value::Array(items), (_, index)) => items.get_mut(index.parse::<usize>().ok()?),
            _ => None,
        })
    }
}

pub(super) fn restore(all: &[Repeated], sent: &Value, object: &mut Value) {
    for repeated in all {
        let neighbours: Vec<_> = all.iter().filter(|other| other.list == repeated.list).collect();
        if let (Some(Value::Array(sent)), Some(list)) = (sent.pointer(&repeated.list), repeated.list_in(object)) {
            let live = list.as_array().map_or(&[][..], Vec::as_slice);
            *list = interleave(sent, live, &neighbours).into();
        }
    }
}

/// Our items in the manifest's order, in the places where `live` has ours. What others added stays where it is.
fn interleave(sent: &[Value], live: &[Value], repeats: &[&Repeated]) -> Vec<Value> {
    let is_repeated = |item: &Value| repeats.iter().any(|repeated| has_key(item, &repeated.key));
    let names = || repeats.iter().take(1).flat_map(|repeated| repeated.key.keys());
    let same_key =
        |sent: &Value, live: &Value| has_key(sent, &names().map(|name| (name.clone(), live[name].clone())).collect());
    // A single item keeps what others added inside it.
    let mut ours = sent.iter().map(|item| {
        let merged = live.iter().find(|live| !is_repeated(item) && same_key(item, live));
        merged.unwrap_or(item).clone()
    });
    let is_ours = |live: &Value| sent.iter().any(|item| same_key(item, live));
    let last_of_ours = live.iter().rposition(is_ours);

    let mut list = Vec::new();
    for (index, item) in live.iter().enumerate() {
        match is_ours(item) {
            true if Some(index) == last_of_ours => list.extend(&mut ours),
            true => list.extend(ours.next()),
            false => list.push(item.clone()),
        }
    }
    list.extend(ours);
    list
}
