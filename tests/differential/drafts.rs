//! Draws valid templates and edits. A dry-run create on the reference cluster says which drafts are valid.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::change::{Change, changed, child_pointer, split};
use crate::schema::{Field, Located, Shape};
use crate::subject::Subject;
use crate::values::{Values, listed};

/// How many drafts may be refused for each change that is wanted.
const TRIES_FOR_A_CHANGE: usize = 4;
/// How often a refused draft is mended as the server's answer suggests.
const MENDINGS: usize = 2;

/// A template that the API accepts.
#[derive(Clone)]
pub struct Draft {
    pub template: Value,
    /// What a first delivery of the template stores.
    pub first_delivery: Value,
    /// How the template differs from the one that it was made from.
    pub changes: Vec<Change>,
}

/// An addition in the member, followed by an edit of the template.
pub struct ForeignField {
    pub addition: Change,
    /// The present template with the addition.
    pub before_edit: Draft,
    pub edit: Draft,
    /// The edited template with the addition.
    pub after_edit: Draft,
}

#[derive(Clone, Copy)]
enum Mutation {
    Add,
    Drop,
    Alter,
    Reorder,
    /// Drops a field and adds another beside it, as when a probe goes from TCP to HTTP.
    Switch,
}

use Mutation::{Add, Alter, Drop, Reorder, Switch};

const GROWTH: &[Mutation] = &[Add];
const EDITS: &[Mutation] = &[Drop, Drop, Drop, Drop, Switch, Switch, Alter, Alter, Alter, Add, Add, Add, Reorder];
const HAND_EDITS: &[Mutation] = &[Drop, Drop, Alter, Alter, Alter, Switch, Switch, Switch, Reorder, Reorder, Add];

pub struct Drafts<'a> {
    subject: &'a Subject<'a>,
    root: Field<'a>,
    values: Values<'a>,
    smallest: Value,
}

impl<'a> Drafts<'a> {
    pub fn new(subject: &'a Subject<'a>, rng: fastrand::Rng) -> Self {
        let root = subject.fleet.schema(subject.kind).root();
        let smallest = (subject.kind.smallest)(&subject.names);
        Self { subject, root, values: Values { rng, names: &subject.names }, smallest }
    }

    /// The smallest template of the kind, with some more fields.
    pub async fn first(&mut self) -> Draft {
        let first_delivery = self.subject.first_delivery(&self.smallest).await.success();
        let smallest = Draft { template: self.smallest.clone(), first_delivery, changes: Vec::new() };
        let count = self.values.rng.usize(3..=9);
        self.mutate(&smallest, GROWTH, count).await
    }

    /// The next template, which most often drops or switches something that `from` sets.
    pub async fn edit(&mut self, from: &Draft) -> Draft {
        let count = self.values.rng.usize(1..=3);
        self.mutate(from, EDITS, count).await
    }

    /// What somebody else might write in place of `ours`, such that nothing of the difference may stay.
    ///
    /// A field that no template has had stays. So the result has such a field only where the API refuses it beside our
    /// own, as it does two members of a union.
    pub async fn rival(&mut self, ours: &Draft) -> Option<Draft> {
        'drafts: for _ in 0..TRIES_FOR_A_CHANGE {
            let rival = self.mutate(ours, HAND_EDITS, 1).await;
            let mut extras = Vec::new();
            find_extras(self.root, "", &ours.template, &rival.template, &mut extras);
            for extra in extras {
                if self.subject.first_delivery(&changed(&ours.template, &[extra])).await.code == 201 {
                    continue 'drafts;
                }
            }
            if rival.template != ours.template {
                return Some(rival);
            }
        }
        None
    }

    /// A field or list item that somebody in the member might add to `ours`, and an edit that does not concern it.
    pub async fn foreign_field(&mut self, ours: &Draft) -> Option<ForeignField> {
        for _ in 0..TRIES_FOR_A_CHANGE {
            let mut extras = Vec::new();
            let grown = self.mutate(ours, GROWTH, 1).await;
            find_extras(self.root, "", &ours.template, &grown.template, &mut extras);
            let Ok([addition]) = <[Change; 1]>::try_from(extras) else { continue };
            let edit = self.edit(ours).await;
            if edit.template != ours.template
                && self.has_same_place(&addition, &ours.template, &edit.template)
                && let Some(before_edit) = self.with_addition(ours, &addition).await
                && let Some(after_edit) = self.with_addition(&edit, &addition).await
            {
                return Some(ForeignField { addition, before_edit, edit, after_edit });
            }
        }
        None
    }

    /// Whether both templates have all that leads to the addition, with the same items in each list on the way.
    fn has_same_place(&self, addition: &Change, one: &Value, other: &Value) -> bool {
        let target = addition.target();
        let is_above = |place: &&Located| target.starts_with(&format!("{}/", place.pointer));
        self.root.locate(one).iter().filter(is_above).all(|place| {
            let identities =
                |list: &Value| Some(Vec::from_iter(list.as_array()?.iter().map(|it| place.field.identity(it))));
            other.pointer(&place.pointer).is_some_and(|other| identities(other) == identities(place.value))
        })
    }

    /// `None` unless the server stores the addition, and has nothing in its place otherwise.
    async fn with_addition(&self, draft: &Draft, addition: &Change) -> Option<Draft> {
        let (template, target) = (changed(&draft.template, std::slice::from_ref(addition)), addition.target());
        if draft.template.pointer(&target).or(draft.first_delivery.pointer(&target)).is_some() {
            return None;
        }
        let reply = self.subject.first_delivery(&template).await;
        let is_stored = reply.code == 201 && reply.body.pointer(&target).is_some();
        is_stored.then(|| Draft { template, first_delivery: reply.body, changes: Vec::new() })
    }

    /// The paths of the template's scalars and empty values.
    pub fn paths(&self, template: &Value) -> BTreeSet<String> {
        let is_leaf = |it: &Located| it.field.shape() == Shape::Scalar || is_empty(it.value);
        let leaves = self.root.locate(template).into_iter().skip(1).filter(is_leaf);
        leaves.map(|leaf| format!("{}{}", self.subject.kind.name, leaf.path)).collect()
    }

    async fn mutate(&mut self, from: &Draft, mutations: &[Mutation], count: usize) -> Draft {
        let (mut draft, mut missing) = (Draft { changes: Vec::new(), ..from.clone() }, count);
        for _ in 0..count * TRIES_FOR_A_CHANGE {
            let mutation = mutations[self.values.rng.usize(..mutations.len())];
            let Some(changes) = self.propose(mutation, &draft) else { continue };
            if let Some(mut next) = self.validate(&draft.template, changes).await {
                next.changes.splice(..0, draft.changes);
                (draft, missing) = (next, missing - 1);
            }
            if missing == 0 {
                break;
            }
        }
        draft
    }

    async fn validate(&mut self, from: &Value, mut changes: Vec<Change>) -> Option<Draft> {
        for _ in 0..=MENDINGS {
            let template = changed(from, &changes);
            if template == *from || self.has_unusable_keys(&template) {
                return None;
            }
            let reply = self.subject.first_delivery(&template).await;
            if reply.code == 201 {
                return Some(Draft { template, first_delivery: reply.body, changes });
            }
            let causes = reply.body["details"]["causes"].as_array()?;
            let mendings: Option<Vec<_>> = causes.iter().map(|cause| self.mend(&template, cause)).collect();
            changes.extend(mendings?);
        }
        None
    }

    /// A plain create accepts an item without its key, or two with the same, but `managedFields` cannot name them.
    fn has_unusable_keys(&self, template: &Value) -> bool {
        self.root.locate(template).iter().filter(|list| !list.field.is_atomic()).any(|list| {
            let items = list.value.as_array().map_or(&[][..], Vec::as_slice);
            let identities = items.iter().map(|item| list.field.identity(item));
            let usable = identities.filter(|keys| !keys.as_array().is_some_and(|keys| keys.contains(&Value::Null)));
            usable.map(|keys| keys.to_string()).collect::<BTreeSet<_>>().len() < items.len()
        })
    }

    /// Adds a field that the server requires, or removes one that it forbids.
    fn mend(&mut self, template: &Value, cause: &Value) -> Option<Change> {
        let steps: Vec<_> = cause["field"].as_str()?.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
        let field = steps.iter().try_fold(self.root, |field, step| field.child(step))?;
        let pointer = steps.iter().fold(String::new(), |parent, step| child_pointer(&parent, step));
        match (cause["reason"].as_str()?, template.pointer(&pointer)) {
            ("FieldValueRequired", None) => Some(Change::Set { pointer, value: self.values.draw(field) }),
            ("FieldValueRequired", Some(value)) => {
                self.add_to(&Located { field, value, pointer, path: String::new() }, &Value::Null)
            }
            ("FieldValueForbidden", Some(_)) if !steps.is_empty() => Some(Change::Remove { pointer }),
            _ => None,
        }
    }

    fn propose(&mut self, mutation: Mutation, draft: &Draft) -> Option<Vec<Change>> {
        let places = self.root.locate(&draft.template);
        let parent_of = |place: &Located| places.iter().find(|parent| parent.pointer == split(&place.pointer).0);
        // Most of the smallest template is required, so its fields are seldom tried.
        let droppable = |place: &Located| match place.pointer.as_str() {
            "" => 0,
            pointer if parent_of(place).is_some_and(|parent| parent.field.requires(&split(pointer).1)) => 0,
            pointer if self.smallest.pointer(pointer).is_some() => 1,
            pointer if self.smallest.pointer(split(pointer).0).is_some() => 16,
            _ => 6,
        };
        let weights: Vec<usize> = places
            .iter()
            .map(|place| match (mutation, place.field.shape()) {
                (Add, Shape::Struct) => 2 * absent_fields(place).len().isqrt(),
                (Add, Shape::List | Shape::Map) => 1,
                (Drop, _) => droppable(place),
                (Switch, _) if droppable(place) == 0 => 0,
                // The members of a union are most often structs in a small struct.
                (Switch, shape) => parent_of(place).map_or(0, |parent| match parent.field.properties().len() {
                    0 => 0,
                    1..=10 if shape == Shape::Struct => 12,
                    1..=10 => 3,
                    _ => 1,
                }),
                (Alter, Shape::Scalar) if place.field.keyword("enum").is_array() || listed(place.field).is_some() => 3,
                (Alter, Shape::Scalar) => 1,
                (Reorder, Shape::List) => usize::from(place.value.get(1).is_some()),
                _ => 0,
            })
            .collect();
        let place = &places[self.weighted(&weights)?];
        let pointer = place.pointer.clone();
        Some(match mutation {
            Add => vec![self.add_to(place, &draft.first_delivery)?],
            Drop => vec![Change::Remove { pointer }],
            Reorder => vec![Change::Rotate { list: pointer }],
            Alter => {
                let value = (0..4).map(|_| self.values.draw(place.field)).find(|value| value != place.value)?;
                vec![Change::Set { pointer, value }]
            }
            Switch => {
                let parent = parent_of(place)?;
                let siblings = absent_fields(parent);
                let weight = |sibling: &Field| if sibling.shape() == place.field.shape() { 6 } else { 1 };
                let sibling = siblings[self.weighted(&siblings.iter().map(weight).collect::<Vec<_>>())?];
                vec![Change::Remove { pointer }, self.set_field(parent, sibling)]
            }
        })
    }

    /// Adds a field, a key or an item. It favours the fields that the server defaults or that the dictionary knows.
    fn add_to(&mut self, place: &Located, first_delivery: &Value) -> Option<Change> {
        match place.field.shape() {
            Shape::Struct => {
                let fields = absent_fields(place);
                let weight = |field: &Field| {
                    let is_defaulted = first_delivery.pointer(&child_pointer(&place.pointer, field.name)).is_some();
                    if is_defaulted || listed(*field).is_some() { 3 } else { 1 }
                };
                let field = fields[self.weighted(&fields.iter().map(weight).collect::<Vec<_>>())?];
                Some(self.set_field(place, field))
            }
            Shape::Map => {
                let pointer = child_pointer(&place.pointer, &self.values.key(place.field));
                Some(Change::Set { pointer, value: self.values.draw(place.field.element()) })
            }
            Shape::List => {
                let index = self.values.rng.usize(..=place.value.as_array()?.len());
                Some(Change::Insert {
                    list: place.pointer.clone(),
                    index,
                    item: self.values.draw(place.field.element()),
                })
            }
            Shape::Scalar => None,
        }
    }

    fn set_field(&mut self, parent: &Located, field: Field) -> Change {
        Change::Set { pointer: child_pointer(&parent.pointer, field.name), value: self.values.draw(field) }
    }

    /// An index, drawn in proportion to its weight.
    fn weighted(&mut self, weights: &[usize]) -> Option<usize> {
        let total = Some(weights.iter().sum::<usize>()).filter(|total| *total > 0)?;
        let (drawn, mut sum) = (self.values.rng.usize(..total), 0);
        weights.iter().position(|weight| {
            sum += weight;
            drawn < sum
        })
    }
}

fn absent_fields<'a>(place: &Located<'a, '_>) -> Vec<Field<'a>> {
    place.field.properties().into_iter().filter(|field| place.value.get(field.name).is_none()).collect()
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| fields.is_empty()) || value.as_array().is_some_and(Vec::is_empty)
}

/// Finds what `theirs` has and an apply of `ours` would not overwrite, each as the change that adds it to `ours`.
fn find_extras(field: Field, pointer: &str, ours: &Value, theirs: &Value, extras: &mut Vec<Change>) {
    match (ours, theirs) {
        _ if field.is_atomic() => {}
        (Value::Object(ours), Value::Object(theirs)) => {
            for (name, value) in theirs {
                let pointer = child_pointer(pointer, name);
                match (ours.get(name), field.child(name)) {
                    (Some(ours), Some(field)) => find_extras(field, &pointer, ours, value, extras),
                    (Some(_), None) => {}
                    (None, _) => extras.push(Change::Set { pointer, value: value.clone() }),
                }
            }
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            for item in theirs {
                match ours.iter().position(|ours| field.identity(ours) == field.identity(item)) {
                    Some(at) => find_extras(field.element(), &format!("{pointer}/{at}"), &ours[at], item, extras),
                    None => extras.push(Change::Insert { list: pointer.into(), index: ours.len(), item: item.clone() }),
                }
            }
        }
        _ => {}
    }
}
