//! Whether our `managedFields` entry still covers every field of a manifest.
//!
//! A field set describes itself (`f:` field, `k:` keyed item, `v:` set item), so no schema is needed to walk it.

use super::{
    entry::{FieldsEntry, our_tree},
    field_set::{descend, is_leaf},
    items::steps_for,
    order::orders_in,
    retained::unretained_tree,
};
use crate::{
    json::{FieldPaths, Value, escape},
    kinds::Target,
    render::Manifest,
};

const UNTRACKED: [&str; 4] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];

pub(super) struct Coverage {
    pub complete: bool,
    /// JSON Pointers to maps that we own either whole, or with no key left.
    pub doubts: Vec<String>,
}

struct Walk {
    schemaless_maps: bool,
    doubts: Vec<String>,
}

/// One place in the manifest.
struct Place<'a> {
    pointer: String,
    /// The other managers' field sets that have something there.
    other_writers: Vec<&'a Value>,
    retained: FieldPaths<'a>,
}

impl Coverage {
    pub fn of(target: &Target, manifest: &Manifest, entries: &[FieldsEntry]) -> Self {
        let other_writers: Vec<Value> =
            entries.iter().filter(|entry| entry.is_other_writer()).map(FieldsEntry::tree).collect();
        let mut walk = Walk { schemaless_maps: !target.is_built_in(), doubts: Vec::new() };
        let root = Place {
            pointer: String::new(),
            other_writers: other_writers.iter().collect(),
            retained: manifest.retained_paths(),
        };
        let sent = manifest.to_value();
        let is_in_order = |ours: &FieldsEntry| {
            let wanted = orders_in(&sent, &unretained_tree(ours, manifest));
            ours.orders.iter().all(|list| wanted.iter().all(|wanted| wanted.path != list.path || wanted == list))
        };
        let complete = walk.fields(&sent, &our_tree(entries), &root)
            && entries.iter().filter(|entry| !entry.orders.is_empty()).all(is_in_order);
        Self { complete, doubts: walk.doubts }
    }
}

impl Walk {
    fn fields(&mut self, sent: &Value, ours: &Value, map: &Place<'_>) -> bool {
        sent.as_object().into_iter().flatten().all(|(name, sent)| {
            let (pointer, step) = (format!("{}/{}", map.pointer, escape(name)), format!("f:{name}"));
            let field = Place {
                pointer,
                other_writers: descend(&map.other_writers, &step),
                retained: map.retained.field(name),
            };
            UNTRACKED.contains(&field.pointer.as_str())
                || field.retained.is_reached()
                || self.value(sent, ours.get(&step), field)
        })
    }

    fn value(&mut self, sent: &Value, ours: Option<&Value>, place: Place<'_>) -> bool {
        match (sent, ours) {
            (Value::Null, None) => true,
            // An empty keyed list is never recorded. An empty atomic one is, until somebody else takes it.
            (Value::Array(items), None) => {
                items.is_empty() && !place.other_writers.iter().any(|other_writer| is_leaf(other_writer))
            }
            (Value::Object(fields), None) => !fields.is_empty() && self.fields(sent, &Value::Null, &place),
            (_, None) => false,
            (Value::Object(fields), Some(ours)) if is_leaf(ours) => {
                if self.schemaless_maps && !fields.is_empty() && place.retained.is_empty() {
                    self.doubts.push(place.pointer);
                }
                true
            }
            (Value::Object(_), Some(ours)) => self.fields(sent, ours, &place),
            (Value::Array(items), Some(ours)) if !is_leaf(ours) => {
                steps_for(items, ours).into_iter().zip(items).enumerate().all(|(index, (step, item))| {
                    let (pointer, retained) = (format!("{}/{index}", place.pointer), place.retained.item(items, index));
                    retained.is_reached()
                        || step.is_some_and(|step| {
                            let place = Place { pointer, other_writers: descend(&place.other_writers, step), retained };
                            // An atomic item is a leaf; a keyed one always owns at least its key.
                            is_leaf(&ours[step]) || self.fields(item, &ours[step], &place)
                        })
                })
            }
            _ => true,
        }
    }
}
