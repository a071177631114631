//! The extras of one copy, each with its owner and with what the update does to it.

use crate::{
    copy::ownership::{
        changes::Change,
        entry::{FieldsEntry, owns},
        field_set::has,
        handover::sharing_trees,
        items::position,
    },
    json::{Value, escape},
};

/// The extras of one copy. It has no `Debug`, because a value may be a secret.
#[derive(Clone)]
pub struct Extras<'a> {
    pub(super) live: &'a Value,
    pub(super) fields: Vec<Extra<'a>>,
    /// The paths of the fields that the copy has, and that we send for the first time.
    pub(super) newly_sent: Vec<Vec<String>>,
    /// The copy is ours and has no record of what was sent, so no update has yet removed its stale defaults.
    pub(super) is_unrecorded: bool,
}

/// A plain value, an atomic value, or an item of a keyed list.
#[derive(Clone)]
pub(super) struct Extra<'a> {
    /// Its path in a field set.
    pub(super) steps: Vec<String>,
    /// How many of the steps lead to the outermost field that the manifest lacks.
    pub(super) outermost: usize,
    /// A JSON Pointer into the copy.
    pub(super) pointer: String,
    /// `None` for a map that we sent empty, whose content is listed by itself.
    pub(super) value: Option<&'a Value>,
    pub(super) owner: Owner,
    pub(super) fate: Fate,
    /// The member fills it in anew if we stop sending it.
    pub(super) is_generated: bool,
    /// The manifest has the parent of the outermost field, with nothing in it.
    pub(super) is_in_emptied: bool,
}

/// Who has put an extra there, as far as the copy tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Owner {
    Us,
    /// The server, or a webhook.
    Nobody,
    /// A plain update, which also owns what the server defaulted for it.
    Update,
    /// An apply or a subresource, which owns only what it has asked for.
    Request,
}

/// What the update does to an extra.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Undecided,
    /// It is retained, allocated or generated, a controller's metadata, or a count of replicas.
    Protected,
    /// The member has added it.
    Foreign,
    Default,
    /// We sent it, and the template has dropped it.
    Dropped,
    /// It is the default of an earlier template, or makes the manifest invalid.
    Stale,
    /// Nobody owns it, and a first delivery would not have it. An earlier edit has left it.
    Leftover,
}

impl Fate {
    pub(super) fn goes(self) -> bool {
        matches!(self, Self::Dropped | Self::Stale | Self::Leftover)
    }
}

impl<'a> Extras<'a> {
    /// Whether a dry run can still change what becomes of an extra.
    pub(super) fn has_undecided(&self) -> bool {
        self.fields.iter().any(|extra| extra.fate == Fate::Undecided)
    }

    /// Whether the template has dropped a field that the member might fill in differently in a new object.
    pub(super) fn has_dropped(&self) -> bool {
        self.fields.iter().any(Extra::is_dropped_content)
    }

    /// Whether the template has dropped a number, which may be the count of replicas.
    pub fn has_dropped_number(&self) -> bool {
        self.fields.iter().any(|extra| extra.fate == Fate::Dropped && extra.value.is_some_and(Value::is_u64))
    }

    /// Keeps the count of replicas for an autoscaler. Our own count of zero goes, since no autoscaler scales up from
    /// it.
    pub fn keep_count(&mut self, pointer: &str, entries: &[FieldsEntry]) {
        for extra in self.fields.iter_mut().filter(|extra| extra.pointer == pointer) {
            if !(extra.value.is_some_and(|count| *count == 0) && owns(entries, pointer)) {
                extra.fate = Fate::Protected;
            }
        }
    }

    /// Marks the extras that are defaults. `stored` is what the member would store for the manifest.
    pub(super) fn find_defaults(&mut self, stored: &Value) {
        self.decide(Fate::Default, |extra| extra.is_in(stored));
    }

    /// Marks the extras that are defaults of the earlier template. `stored` is what the member would store for
    /// [`Self::earlier_object`].
    pub(crate) fn find_stale(&mut self, stored: &Value) {
        self.decide(Fate::Stale, |extra| extra.is_in(stored));
    }

    /// Whether the member fills in a dropped field in `stored`, its result for the manifest, and the copy has defaults
    /// that could keep it from doing so. A Job gets `completions` only while it has no `parallelism`.
    pub(super) fn may_suppress_default(&self, stored: &Value) -> bool {
        let mut refilled = self.fields.iter().filter(|it| it.is_dropped_content() && it.has_value_in(stored));
        let defaults = || self.fields.iter().filter(|extra| extra.fate == Fate::Default);
        refilled.any(|dropped| defaults().any(|default| default.parent_steps() == dropped.parent_steps()))
    }

    /// Has the member set all defaults anew, if keeping them changes what a dropped field becomes. `stored` is its
    /// result for the manifest, and `with_defaults` that for the manifest and the kept fields, or `None` for a refusal.
    pub(super) fn renew_suppressing_defaults(&mut self, stored: &Value, with_defaults: Option<&Value>) {
        let differs = |extra: &Extra<'_>| {
            with_defaults.is_none_or(|other| value_at(other, &extra.steps) != value_at(stored, &extra.steps))
        };
        if self.fields.iter().any(|extra| extra.is_dropped_content() && differs(extra)) {
            self.fields.iter_mut().filter(|it| it.fate == Fate::Default).for_each(|it| it.fate = Fate::Stale);
        }
    }

    /// Whether an undecided extra has no owner, so that only the server or a webhook can have set it.
    pub(super) fn has_unowned(&self) -> bool {
        self.fields.iter().any(|extra| extra.fate == Fate::Undecided && extra.owner == Owner::Nobody)
    }

    /// Whether an undecided extra may be a leftover, which an earlier version of ours has failed to remove.
    pub(super) fn may_have_leftovers(&self) -> bool {
        self.is_unrecorded && self.has_unowned()
    }

    /// Keeps the leftovers, for a write that is no edit of the template. Nobody expects such a write to restart pods.
    pub fn keep_leftovers(&mut self) {
        self.fields.iter_mut().filter(|it| it.fate == Fate::Leftover).for_each(|it| it.fate = Fate::Protected);
    }

    /// Whether the apply might turn into null a map or list that the manifest has empty, and `stored` has too. The
    /// server does that when it removes the last field that has an owner.
    pub(super) fn would_nullify(&self, stored: &Value) -> bool {
        let mut going = self.fields.iter().filter(|extra| extra.is_in_emptied && extra.fate.goes());
        going.any(|extra| value_at(stored, &extra.steps[..extra.outermost - 1]).is_some())
    }

    /// Marks the unowned extras that neither an update nor a new object would have. `updated` and `created` are what
    /// the member would store for the manifest. They differ in what a webhook adds at creation, which nobody owns
    /// either.
    pub(super) fn find_leftovers(&mut self, updated: &Value, created: &Value) {
        let agree = |extra: &Extra<'_>| value_at(updated, &extra.steps) == value_at(created, &extra.steps);
        self.decide(Fate::Leftover, |extra| extra.owner == Owner::Nobody && agree(extra));
    }

    /// Ends the dry runs: what none of them has explained is the member's.
    pub fn keep_undecided(&mut self) {
        self.decide(Fate::Foreign, |_| true);
    }

    /// Lets each unowned extra go with a parent that we drop, as in any apply. It is for a member that has refused a
    /// dry run.
    pub(super) fn leave_to_the_apply(&mut self) {
        let dropped = self.fields.iter().filter(|extra| extra.owner == Owner::Us);
        let parents: Vec<Vec<String>> = dropped.map(|extra| extra.outermost_steps().into()).collect();
        self.decide(Fate::Stale, |it| it.owner == Owner::Nobody && parents.iter().any(|up| up == it.outermost_steps()));
    }

    fn decide(&mut self, fate: Fate, applies: impl Fn(&Extra<'a>) -> bool) {
        self.fields.iter_mut().filter(|it| it.fate == Fate::Undecided && applies(it)).for_each(|it| it.fate = fate);
    }

    /// The outermost fields in which the member has added something. Removing one may make an invalid manifest valid.
    pub fn foreign_fields(&self) -> Vec<ForeignField> {
        let foreign = self.fields.iter().filter(|extra| extra.fate == Fate::Foreign && !extra.is_metadata());
        let mut fields: Vec<_> = foreign.map(|extra| ForeignField(extra.outermost_steps().into())).collect();
        fields.dedup();
        fields
    }

    /// The same extras, with those in `field` marked for removal.
    #[must_use]
    pub fn without(&self, field: &ForeignField) -> Self {
        let mut rest = self.clone();
        let inside = rest.fields.iter_mut().filter(|it| it.fate == Fate::Foreign && it.outermost_steps() == field.0);
        inside.for_each(|extra| extra.fate = Fate::Stale);
        rest
    }

    /// The fields that go because the template lacks them.
    pub fn dropped(&self) -> Vec<Change> {
        self.removals(Extra::is_dropped_content)
    }

    /// The values that the copy loses.
    pub fn lost(&self) -> Vec<Change> {
        self.removals(|extra| extra.fate.goes() && !extra.is_metadata())
    }

    fn removals(&self, is_wanted: impl Fn(&Extra<'a>) -> bool) -> Vec<Change> {
        let wanted = self.fields.iter().filter(|it| is_wanted(it) && it.value.is_some());
        wanted.map(|extra| Change { pointer: extra.pointer.clone(), is_removal: true }).collect()
    }

    /// The paths of what the member has added and keeps.
    pub fn foreign_paths(&self) -> Vec<String> {
        self.paths(|extra| extra.fate == Fate::Foreign)
    }

    /// The paths of the leftovers.
    pub fn leftover_paths(&self) -> Vec<String> {
        self.paths(|extra| extra.fate == Fate::Leftover)
    }

    /// The paths of the foreign fields that an earlier template may have had. The copy has no record to tell by, and
    /// their owner also shares fields with us, as the maker of an adopted object does.
    pub fn doubtful_paths(&self, entries: &[FieldsEntry]) -> Vec<String> {
        let makers = if self.is_unrecorded { sharing_trees(entries) } else { Vec::new() };
        let is_a_makers = |extra: &Extra<'_>| makers.iter().any(|tree| has(tree, &extra.steps));
        self.paths(|extra| extra.fate == Fate::Foreign && !extra.is_metadata() && is_a_makers(extra))
    }

    fn paths(&self, is_wanted: impl Fn(&Extra<'a>) -> bool) -> Vec<String> {
        self.fields.iter().filter(|extra| is_wanted(extra)).map(Extra::path).collect()
    }
}

/// An outermost field that the manifest lacks, and in which the member has added something.
#[derive(PartialEq, Eq)]
pub struct ForeignField(Vec<String>);

impl Extra<'_> {
    fn is_metadata(&self) -> bool {
        self.steps.first().is_some_and(|step| step == "f:metadata")
    }

    pub(super) fn is_dropped_content(&self) -> bool {
        self.fate == Fate::Dropped && !self.is_metadata() && !self.is_generated
    }

    pub(super) fn outermost_steps(&self) -> &[String] {
        &self.steps[..self.outermost]
    }

    pub(super) fn parent_steps(&self) -> &[String] {
        self.steps.split_last().map_or(&[], |(_, parent)| parent)
    }

    fn has_value_in(&self, object: &Value) -> bool {
        self.value.is_some() && value_at(object, &self.steps).is_some()
    }

    fn is_in(&self, object: &Value) -> bool {
        self.value.is_some() && value_at(object, &self.steps) == self.value
    }

    /// The extra's path as an override or `kubefed.io/ignore-fields` would write it.
    fn path(&self) -> String {
        let segment = |(step, index): (&String, &str)| {
            let key: Value = step.strip_prefix("k:").and_then(|key| serde_json::from_str(key).ok()).unwrap_or_default();
            match key.as_object().and_then(|fields| fields.iter().next()) {
                Some((name, Value::String(text))) => format!("/[{name}={}]", escape(text)),
                Some((name, number)) => format!("/[{name}={number}]"),
                None => format!("/{index}"),
            }
        };
        self.steps.iter().zip(self.pointer.split('/').skip(1)).map(segment).collect()
    }
}

pub(super) fn value_at<'a>(object: &'a Value, steps: &[String]) -> Option<&'a Value> {
    steps.iter().try_fold(object, |value, step| match step.strip_prefix("f:") {
        Some(name) => value.get(name),
        None => value.get(position(value.as_array()?, step)?),
    })
}
