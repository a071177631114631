//! Slips that leave a member its copy, and take something out of it: overrides, the template, or replicas.

use std::collections::{BTreeMap, HashMap};

use federation_crds::federated::{Baseline, ClusterBaseline};
use serde_json::json;

use super::kind::Slip;
use crate::{
    common::{Cause, Causes, Digest, Selector},
    fleet::{Cluster, UnknownName, is_member},
    inventory::{Inventory, stored_entry},
    kinds::Target,
    schedule::{DeclaredReplicas, Selection, Split},
    source::{Override, PatchOperation, Spec},
};

/// How many unknown names of overrides status keeps. Any beyond them count as new, which errs towards a hold.
const MOST_RECORDED: usize = 100;
const LONGEST_RECORDED: usize = 80;
/// The size of the Bloom filter. Every reader of JSON keeps a number of this many bits exact.
const FILTER_BITS: u8 = 53;
const BITS_PER_PATH: usize = 4;

/// A summary of override operations, from which the loss of one shows.
#[derive(Clone, Copy, Default)]
struct Operations {
    count: u32,
    /// A Bloom filter of the paths. It shows a loss that other operations make up for in the count.
    paths: i64,
}

impl Operations {
    fn at(path: &str) -> Self {
        let hash = blake3::hash(path.as_bytes());
        let bits = hash.as_bytes()[..BITS_PER_PATH].iter().map(|byte| 1 << (byte % FILTER_BITS));
        Self { count: 1, paths: bits.fold(0, |all, bit| all | bit) }
    }

    fn of(baseline: ClusterBaseline) -> Self {
        Self { count: baseline.operations.unwrap_or(0), paths: baseline.paths.unwrap_or(0) }
    }

    fn and(self, other: Self) -> Self {
        Self { count: self.count.saturating_add(other.count), paths: self.paths | other.paths }
    }

    fn lacks_some_of(self, earlier: Self) -> bool {
        self.count < earlier.count || earlier.paths & !self.paths != 0
    }
}

/// The overrides of a spec, by whom they are for. Unlike rendering, it takes faulty entries as they come.
struct OverrideCheck<'a> {
    by_name: HashMap<&'a str, Operations>,
    by_selector: Vec<(Selector, Operations)>,
    /// The `add` and `replace` operations that have no value, each by the form in which status records it.
    valueless: Vec<(String, &'a Override)>,
    /// What points at nothing, by the form in which status records it.
    dangling: BTreeMap<String, Slip>,
    /// A digest of whom the entries are for. It tells an edit from a change of the fleet.
    targets: Option<String>,
}

impl<'a> OverrideCheck<'a> {
    /// Sums up the entries. The operations at `count_path` are a preference's, and are not counted.
    pub fn new(entries: &'a [Override], count_path: Option<&str>, members: &[&Cluster]) -> Self {
        let mut check = Self {
            by_name: HashMap::new(),
            by_selector: Vec::new(),
            valueless: Vec::new(),
            dangling: BTreeMap::new(),
            targets: None,
        };
        let mut targets = String::new();
        for entry in entries {
            let operations = entry.cluster_overrides.iter().flatten().filter(|it| Some(&*it.path) != count_path);
            let operations = operations.map(|it| Operations::at(&it.path)).fold(Operations::default(), Operations::and);
            let name = entry.cluster_name.as_deref().filter(|name| !name.is_empty());
            let target = name.map_or_else(|| json!(entry.cluster_selector).to_string(), String::from);
            if entry.cluster_overrides.is_none() || (name.is_none() && entry.cluster_selector.is_none()) {
                check.note(format!("incomplete {target}"), Slip::IncompleteOverride);
                targets += "incomplete ";
            }
            for operation in entry.cluster_overrides.iter().flatten().filter(|it| lacks_value(it)) {
                let recorded = Digest::of(format!("{target} {}", operation.path).as_bytes()).short();
                targets += &recorded;
                check.note(recorded.clone(), Slip::IncompleteOverride);
                check.valueless.push((recorded, entry));
            }
            targets += &target;
            targets.push('\n');
            if let Some(name) = name {
                let named = check.by_name.entry(name).or_default();
                *named = named.and(operations);
                if !is_member(members, name) {
                    check.note_name(UnknownName::Member(name.into()));
                }
            } else if let Some(Ok(selector)) = entry.cluster_selector.as_ref().map(Selector::parse) {
                for name in UnknownName::in_selector(&selector, members) {
                    check.note_name(name);
                }
                check.by_selector.push((selector, operations));
            }
        }
        check.targets = (!entries.is_empty()).then(|| Digest::of(targets.as_bytes()).short());
        check
    }

    fn note_name(&mut self, name: UnknownName) {
        let recorded = match &name {
            UnknownName::Member(name) => name.clone(),
            UnknownName::Key(key) => format!("{key}="),
            UnknownName::Value { key, value } => format!("{key}={value}"),
        };
        self.note(recorded, Slip::OverrideName(name));
    }

    fn note(&mut self, recorded: String, slip: Slip) {
        let is_short = recorded.len() <= LONGEST_RECORDED;
        self.dangling.insert(if is_short { recorded } else { Digest::of(recorded.as_bytes()).short() }, slip);
    }

    /// Whether the member gets an operation with no value that the `baseline` does not have.
    fn drops_field(&self, member: &Cluster, baseline: &Baseline) -> bool {
        let is_for_member = |entry: &Override| match (&entry.cluster_name, &entry.cluster_selector) {
            (Some(name), _) if !name.is_empty() => **name == *member.name,
            (_, Some(selector)) => Selector::parse(selector).is_ok_and(|selector| selector.matches(&member.labels)),
            _ => false,
        };
        self.targets != baseline.override_targets
            && self.valueless.iter().any(|(name, entry)| !baseline.unknown_names.contains(name) && is_for_member(entry))
    }

    fn operations_of(&self, member: &Cluster) -> Operations {
        let matching = self.by_selector.iter().filter(|(selector, _)| selector.matches(&member.labels));
        let all = matching.map(|(_, operations)| operations).chain(self.by_name.get(&*member.name));
        all.copied().fold(Operations::default(), Operations::and)
    }
}

fn lacks_value(operation: &PatchOperation) -> bool {
    operation.op.as_deref() != Some("remove") && operation.value.is_none() && operation.value_template.is_none()
}

/// Whether a member that had the `stored` baseline is given an override operation that this does not have.
pub(crate) fn gains_overrides(stored: ClusterBaseline, given: ClusterBaseline) -> bool {
    Operations::of(stored).lacks_some_of(Operations::of(given))
}

/// Compares what a spec gives each member with what status says that it was given.
pub(crate) struct ContentCheck<'a> {
    inventory: Inventory<'a>,
    overrides: OverrideCheck<'a>,
    /// The first name in the overrides that points at nothing and is new since the baseline.
    new_dangling: Option<Slip>,
    lacks_template: bool,
    split: Option<&'a Split>,
    /// The spec's own placement and replicas, where a split is or was in force.
    own: Option<(Option<Selection>, DeclaredReplicas<'a>)>,
    retains_replicas: bool,
}

impl<'a> ContentCheck<'a> {
    /// Prepares the comparison. `spec` is as its owner wrote it, without the split.
    pub fn new(
        spec: &'a Spec,
        split: Option<&'a Split>,
        inventory: Inventory<'a>,
        members: &[&Cluster],
        target: &Target,
    ) -> Self {
        let baseline = &inventory.status.baseline;
        let path = split.map(Split::path).or(baseline.replicas_path.as_deref());
        let overrides =
            OverrideCheck::new(spec.overrides.as_deref().unwrap_or_default(), split.map(Split::path), members);
        let is_edited = overrides.targets != baseline.override_targets;
        let new = overrides.dangling.iter().find(|(name, _)| is_edited && !baseline.unknown_names.contains(name));
        Self {
            inventory,
            new_dangling: new.map(|(_, slip)| slip.clone()),
            overrides,
            // A Namespace is complete without a template.
            lacks_template: spec.template.is_none() && !target.is_namespace(),
            split,
            own: path.map(|path| (Selection::of(spec).ok(), DeclaredReplicas::new(spec, path))),
            retains_replicas: spec.retain_replicas == Some(true),
        }
    }

    /// What to record for a member that gets the spec.
    pub fn baseline_of(&self, member: &Cluster) -> ClusterBaseline {
        let mut baseline = ClusterBaseline::default();
        let Operations { count, paths } = self.overrides.operations_of(member);
        (baseline.operations, baseline.paths) = (count > 0).then_some((count, paths)).unzip();
        baseline.no_template = self.lacks_template;
        let share = self.split.and_then(|split| split.replicas_of(&member.name));
        baseline.replicas = share.filter(|share| self.falls_below(member, *share));
        baseline
    }

    /// What to record for the object. The stored names stand while a listed member keeps its own stored baseline: that
    /// member is yet to be compared with this spec, as when one typo is in both the placement and an override.
    pub fn baseline<'m>(&self, mut not_followed: impl Iterator<Item = &'m Cluster>) -> Baseline {
        let mut baseline = self.inventory.status.baseline.clone();
        if !not_followed.any(|member| self.inventory.listed_entry(&member.name).is_some()) {
            baseline.override_targets.clone_from(&self.overrides.targets);
            baseline.unknown_names = self.overrides.dangling.keys().take(MOST_RECORDED).cloned().collect();
            baseline.replicas_path = None;
        }
        baseline.replicas_path = self.split.map(|split| split.path().into()).or(baseline.replicas_path);
        baseline
    }

    /// The slip that would take something out of the member's copy. `now` is what the spec gives it.
    pub fn slip(&self, member: &Cluster, now: ClusterBaseline) -> Option<Slip> {
        let entry = stored_entry(self.inventory.status, &member.name)?;
        let loses_overrides = Operations::of(now).lacks_some_of(Operations::of(entry.baseline));
        // KubeFed's status has no baseline.
        let is_edited = self.inventory.is_ours() && self.inventory.is_behind();
        let is_held = entry.hold.as_ref().is_some_and(|hold| Causes::of(hold).has(Cause::MissingField));
        let loses_template = now.no_template && !entry.baseline.no_template && (is_edited || is_held);
        // An operation with no value drops a field, so a new one takes something from each member that gets it.
        let loses_field = self.overrides.drops_field(member, &self.inventory.status.baseline) && (is_edited || is_held);
        (self.lost_split(member))
            .or_else(|| self.new_dangling.clone().filter(|_| loses_overrides))
            .or(loses_field.then_some(Slip::IncompleteOverride))
            .or(loses_template.then_some(Slip::NoTemplate))
    }

    /// The loss of a preference that had given the member more than the spec does by itself.
    pub fn lost_split(&self, member: &Cluster) -> Option<Slip> {
        let replicas =
            stored_entry(self.inventory.status, &member.name)?.baseline.replicas.filter(|_| self.split.is_none())?;
        self.falls_below(member, replicas).then_some(Slip::PreferenceGone { replicas })
    }

    /// Whether the spec by itself would give the member no copy, or fewer replicas than these.
    fn falls_below(&self, member: &Cluster, replicas: u32) -> bool {
        self.own.as_ref().is_some_and(|(selection, declared)| {
            !selection.as_ref().is_some_and(|selection| selection.includes(member))
                || (!self.retains_replicas && declared.of(member).replicas < replicas)
        })
    }
}
