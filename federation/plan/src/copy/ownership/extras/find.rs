//! Walks a copy beside the manifest, and finds its extras and who owns each.

use std::collections::HashMap;

use super::fields::{Extra, Extras, Fate, Owner};
use crate::{
    copy::ownership::{
        entry::{FieldsEntry, has_our_entry, owns},
        field_set::is_leaf,
        items::{counterparts, item_steps},
    },
    json::{FieldPaths, Value, escape},
    kinds::{Target, is_allocation},
    render::{Manifest, PathHash, SentFields, TOOL_ANNOTATIONS},
};

/// The metadata that tools and controllers keep for themselves, and that is never listed as foreign.
const CONTROLLERS_METADATA: [&str; 5] = [
    "/metadata/annotations/meta.helm.sh~1release-name",
    "/metadata/annotations/meta.helm.sh~1release-namespace",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
    "/metadata/finalizers",
    "/metadata/ownerReferences",
];

struct Walk<'a, 'w> {
    target: &'w Target,
    record: Option<SentFields>,
    /// The record or our entry tells which fields we have sent.
    knows_sent: bool,
    found: Vec<Extra<'a>>,
    newly_sent: Vec<Vec<String>>,
}

/// One place in the copy.
struct Place<'a, 'w> {
    live: &'a Value,
    /// What the manifest has there.
    sent: Option<&'w Value>,
    steps: Vec<String>,
    /// How many of the steps lead to the outermost field that the manifest lacks, once there is one.
    outermost: Option<usize>,
    pointer: String,
    /// The field sets that have something there.
    trees: Vec<(Owner, &'w Value)>,
    /// Another manager owns a parent as a leaf, and so perhaps all that is in it.
    is_in_foreign_leaf: bool,
    /// The manifest has the parent of the outermost field, with nothing in it.
    is_in_emptied: bool,
    /// The place's path in the record, if our last write sent it.
    recorded: Option<PathHash>,
    retained: FieldPaths<'w>,
    allocated: FieldPaths<'w>,
    generated: FieldPaths<'w>,
}

fn extras<'a>(target: &Target, manifest: &Manifest, live: &'a Value, entries: &[FieldsEntry]) -> Extras<'a> {
    let owner = |entry: &FieldsEntry| match (entry.is_ours(), entry.is_plain_update()) {
        (true, _) => Owner::Us,
        (false, true) => Owner::Update,
        (false, false) => Owner::Request,
    };
    let owners = entries.iter().filter(|entry| entry.is_ours() || entry.is_other_writer());
    let (trees, sent) = (Vec::from_iter(owners.map(|entry| (owner(entry), entry.tree()))), manifest.to_value());
    let record = SentFields::on(live);
    let is_unrecorded = record.is_none() && owns(entries, "/metadata/annotations/kubefed.io~1digest");
    let knows_sent = record.is_some() || has_our_entry(entries);
    let mut walk = Walk { target, record, knows_sent, found: Vec::new(), newly_sent: Vec::new() };
    walk.visit(&Place {
        live,
        sent: Some(&sent),
        steps: Vec::new(),
        outermost: None,
        pointer: String::new(),
        trees: trees.iter().map(|(owner, tree)| (*owner, tree)).collect(),
        is_in_foreign_leaf: false,
        is_in_emptied: false,
        recorded: Some(PathHash::default()),
        retained: manifest.retained_paths(),
        allocated: FieldPaths::new(target.rules.allocated.iter().copied()),
        generated: FieldPaths::new(target.rules.generated.iter().chain(&CONTROLLERS_METADATA).copied()),
    });
    Extras { live, fields: walk.found, newly_sent: walk.newly_sent, is_unrecorded }
}

impl<'a> Walk<'a, '_> {
    fn visit(&mut self, place: &Place<'a, '_>) {
        let is_content =
            place.steps.first().is_some_and(|step| !["f:apiVersion", "f:kind", "f:metadata"].contains(&step.as_str()));
        let is_field = place.steps.last().is_some_and(|step| step.starts_with("f:"));
        if self.knows_sent && is_content && is_field && place.sent.is_some() && !place.is_ours() {
            self.newly_sent.push(place.steps.clone());
        }
        if place.sent == Some(place.live) || is_bookkeeping(&place.steps) {
            return;
        }
        let before = self.found.len();
        let trees: Vec<_> = place.trees.iter().map(|(_, tree)| *tree).collect();
        match place.live {
            _ if place.sent.is_none() && !is_field => self.add(place, Some(place.live)),
            Value::Object(fields) if !fields.is_empty() && !self.is_atomic(place) => {
                fields.iter().for_each(|(name, live)| self.visit(&self.field(place, name, live)));
                let has_ours = self.found[before..].iter().any(|extra| extra.owner == Owner::Us);
                if place.sent.is_none() && place.is_ours() && !has_ours {
                    self.add(place, None);
                }
            }
            // Without a field set that has items the list is atomic, and need not be decoded.
            Value::Array(items)
                if !trees.iter().all(|tree| is_leaf(tree))
                    && let Some(steps) = item_steps(items, &trees) =>
            {
                self.visit_items(place, items, &steps)
            }
            _ if place.sent.is_none() => self.add(place, Some(place.live)),
            _ => {}
        }
    }

    fn visit_items(&mut self, list: &Place<'a, '_>, live: &'a [Value], steps: &[String]) {
        let sent = list.sent.and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let pairs = counterparts(sent, live, Some(steps)).into_iter().enumerate();
        let sent_at: HashMap<usize, usize> = pairs.filter_map(|(at, index)| Some((index?, at))).collect();
        let mut counts = HashMap::<&String, usize>::new();
        steps.iter().for_each(|step| *counts.entry(step).or_default() += 1);
        for (index, (item, step)) in live.iter().zip(steps).enumerate() {
            let at = sent_at.get(&index).copied();
            // The server counts items that share a key as one field, and they have their own way of being written.
            if counts[step] > 1 || at.is_some_and(|at| sent[at] == *item) {
                continue;
            }
            let mut place = list.child(step.clone(), &index.to_string(), item, at.map(|at| &sent[at]));
            [place.retained, place.allocated, place.generated] = [&list.retained, &list.allocated, &list.generated]
                .map(|paths| at.map_or_else(|| paths.unsent_item(item), |at| paths.item(sent, at)));
            let key = serde_json::from_str(&step[2..]).unwrap_or_default();
            place.recorded = self.record.as_ref().zip(list.recorded).and_then(|(it, list)| it.find_item(list, &key));
            self.visit(&place);
        }
    }

    fn field<'w>(&self, map: &Place<'a, 'w>, name: &str, live: &'a Value) -> Place<'a, 'w> {
        Place {
            recorded: self.recorded_field(map, name),
            retained: map.retained.field(name),
            allocated: map.allocated.field(name),
            generated: map.generated.field(name),
            ..map.child(format!("f:{name}"), &escape(name), live, map.sent.and_then(|sent| sent.get(name)))
        }
    }

    fn recorded_field(&self, map: &Place<'_, '_>, name: &str) -> Option<PathHash> {
        self.record.as_ref()?.find(map.recorded?.field(name))
    }

    /// Whether the map is one atomic value. A field set has such a map as a leaf, but also a map that was applied empty
    /// and has been filled since.
    fn is_atomic(&self, map: &Place<'_, '_>) -> bool {
        let names = || map.live.as_object().into_iter().flatten().map(|(name, _)| name);
        // Without a record, a map that we drop goes whole in either case.
        let was_sent_full = || match self.record {
            Some(_) => names().any(|name| self.recorded_field(map, name).is_some()),
            None => map.sent.is_none(),
        };
        let is_proof = |owner: &Owner| *owner == Owner::Update || (*owner == Owner::Us && was_sent_full());
        map.trees.iter().all(|(_, tree)| is_leaf(tree)) && map.trees.iter().map(|(owner, _)| owner).any(is_proof)
    }

    fn add(&mut self, place: &Place<'a, '_>, value: Option<&'a Value>) {
        let is_owned_by = |owner: &Owner| place.trees.iter().any(|(other, _)| other == owner);
        let other_writer = [Owner::Request, Owner::Update]
            .into_iter()
            .find(is_owned_by)
            .or(place.is_in_foreign_leaf.then_some(Owner::Update));
        let owner = if place.is_ours() { Owner::Us } else { other_writer.unwrap_or(Owner::Nobody) };
        let is_allocated = place.allocated.is_reached() && is_allocation(place.live);
        let may_be_default = self.target.has_defaults() && place.steps[0] != "f:metadata";
        let is_controllers = |name: &&str| place.pointer.strip_prefix("/metadata/annotations/") == Some(&escape(name));
        let is_generated =
            place.generated.is_reached() || self.target.rules.controller_annotations.iter().any(is_controllers);
        let fate = match owner {
            _ if place.retained.is_reached() || is_allocated => Fate::Protected,
            Owner::Us => Fate::Dropped,
            _ if is_generated => Fate::Protected,
            Owner::Nobody | Owner::Update if may_be_default => Fate::Undecided,
            _ => Fate::Foreign,
        };
        let (steps, pointer) = (place.steps.clone(), place.pointer.clone());
        self.found.push(Extra {
            outermost: place.outermost.unwrap_or(steps.len()),
            steps,
            pointer,
            value,
            owner,
            fate,
            is_generated,
            is_in_emptied: place.is_in_emptied,
        });
    }
}

fn is_empty_container(value: &Value) -> bool {
    is_leaf(value) || value.as_array().is_some_and(Vec::is_empty)
}

/// Whether the steps lead to what the server writes, or to a mark of ours.
fn is_bookkeeping(steps: &[String]) -> bool {
    match Vec::from_iter(steps.iter().take(4).map(|step| &step[2..]))[..] {
        ["status"] => true,
        ["metadata", part] => !["annotations", "finalizers", "labels", "ownerReferences"].contains(&part),
        ["metadata", "annotations", name] => name.starts_with("kubefed.io/") && TOOL_ANNOTATIONS.contains(&name),
        _ => false,
    }
}

impl<'a, 'w> Place<'a, 'w> {
    fn is_ours(&self) -> bool {
        self.recorded.is_some() || self.trees.iter().any(|(owner, _)| *owner == Owner::Us)
    }

    /// The child, as yet with no record and no paths.
    fn child(&self, step: String, segment: &str, live: &'a Value, sent: Option<&'w Value>) -> Self {
        Self {
            live,
            sent,
            trees: self.trees.iter().filter_map(|(owner, tree)| Some((*owner, tree.get(&step)?))).collect(),
            outermost: self.outermost.or(sent.is_none().then_some(self.steps.len() + 1)),
            steps: self.steps.iter().cloned().chain([step]).collect(),
            pointer: format!("{}/{segment}", self.pointer),
            is_in_foreign_leaf: self.is_in_foreign_leaf
                || self.trees.iter().any(|(owner, tree)| *owner != Owner::Us && is_leaf(tree)),
            is_in_emptied: self.sent.map_or(self.is_in_emptied, is_empty_container),
            recorded: None,
            retained: FieldPaths::default(),
            allocated: FieldPaths::default(),
            generated: FieldPaths::default(),
        }
    }
}

impl<'a> Extras<'a> {
    /// Finds the extras of `live`. `manifest` is what the apply will send, and `entries` the `managedFields` that it
    /// will meet.
    pub fn of(target: &Target, manifest: &Manifest, live: &'a Value, entries: &[FieldsEntry]) -> Self {
        extras(target, manifest, live, entries)
    }
}
