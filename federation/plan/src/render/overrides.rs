//! Which overrides a member gets, and what they do to the template.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::error::{InvalidOperation, InvalidOverride, InvalidValueTemplate};
use crate::{
    common::{InvalidSelector, Problem, Reason, Selector, is_label_key},
    fleet::Cluster,
    json::{
        Value,
        patch::{self, Op},
    },
    limits,
    source::{Override, PatchOperation},
};

const FORBIDDEN_PATHS: [&str; 4] = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/generateName"];
const VARIABLE: &str = "${cluster.";
const LONGEST_LABEL_VALUE: usize = 63;

/// `spec.overrides`, indexed. A faulty entry fails only the members that it is for.
pub(crate) struct Overrides<'a> {
    entries: &'a [Override],
    by_name: HashMap<&'a str, Vec<usize>>,
    by_selector: Vec<(usize, Result<Selector, InvalidSelector>)>,
    /// For each named entry, the first that has the same operations. Their members need one rendering between them.
    first_alike: HashMap<usize, usize>,
}

impl<'a> Overrides<'a> {
    pub fn new(entries: &'a [Override]) -> Self {
        let mut overrides =
            Self { entries, by_name: HashMap::new(), by_selector: Vec::new(), first_alike: HashMap::new() };
        let mut by_operations = HashMap::new();
        for (index, entry) in entries.iter().enumerate() {
            match (entry.cluster_name.as_deref().filter(|name| !name.is_empty()), &entry.cluster_selector) {
                (Some(name), _) => {
                    overrides.by_name.entry(name).or_default().push(index);
                    let first = by_operations.entry(serde_json::to_vec(&entry.cluster_overrides).ok()).or_insert(index);
                    overrides.first_alike.insert(index, *first);
                }
                (None, Some(selector)) => overrides.by_selector.push((index, Selector::parse(selector))),
                (None, None) => {}
            }
        }
        overrides
    }

    /// The indexes of the entries to apply for this member, in order. An equal entry of another member may stand for
    /// its own.
    pub fn for_member(&self, member: &Cluster) -> Result<Vec<usize>, Problem> {
        let faulty = |cause: InvalidOverride| Problem::terminal(Reason::ApplyOverridesFailed, cause.to_string());
        let mut chosen = Vec::new();
        for entry in self.selectors() {
            // Nobody can tell whom an invalid selector was meant for, so it fails every member.
            let (index, selector) = entry.map_err(faulty)?;
            if selector.matches(&member.labels) {
                chosen.push(index);
            }
        }
        chosen.extend(self.named(&member.name).map_err(faulty)?.and_then(|own| self.first_alike.get(&own)));
        let count = |index: &usize| self.entries[*index].cluster_overrides.as_ref().map_or(0, Vec::len);
        chosen.retain(|index| count(index) > 0);
        limits::OPERATIONS.check("this member", chosen.iter().map(count).sum())?;
        Ok(chosen)
    }

    /// Each operation that is meant for this member, with the index of its entry, in the order in which they apply.
    pub fn meant_for(&self, member: &Cluster) -> Vec<(usize, &'a PatchOperation)> {
        let own = self.named(&member.name).ok().flatten();
        let as_written = |index: usize| own.filter(|own| self.first_alike.get(own) == Some(&index)).unwrap_or(index);
        let chosen = self.for_member(member).unwrap_or_default().into_iter().map(as_written);
        let entries = self.entries;
        chosen.flat_map(|index| entries[index].cluster_overrides.iter().flatten().map(move |it| (index, it))).collect()
    }

    /// Rewrites a problem that was found in an equal entry, so that it names the member's own.
    pub fn as_meant_for(&self, member: &Cluster, mut problem: Problem) -> Problem {
        if let Ok(Some(own)) = self.named(&member.name)
            && let Some(first) = self.first_alike.get(&own)
            && let Some(rest) = problem.message.strip_prefix(&format!("spec.overrides[{first}]"))
        {
            problem.message = format!("spec.overrides[{own}]{rest}");
        }
        problem
    }

    /// The size of all the renderings that these members need, with each variable at its longest.
    pub fn bytes_of_variants(&self, template_bytes: usize, members: &[&Cluster]) -> usize {
        let weigh = |entry: &Override| {
            entry.cluster_overrides.iter().flatten().fold((0, 0), |(bytes, variables), operation| {
                let value = operation.value.as_ref().map_or(0, |value| value.to_string().len());
                let template = operation.value_template.as_deref().unwrap_or_default();
                (bytes + operation.path.len() + value + template.len(), variables + template.matches(VARIABLE).count())
            })
        };
        let weights: Vec<(usize, usize)> = self.entries.iter().map(weigh).collect();
        let mut shared = HashSet::new();
        let rendering = |member: &&Cluster| {
            let chosen = self.for_member(member).ok()?;
            let longest = LONGEST_LABEL_VALUE.max(member.name.len());
            let added: usize = chosen.iter().map(|index| weights[*index].0 + weights[*index].1 * longest).sum();
            (self.vary_by_member(&chosen) || shared.insert(chosen)).then_some(template_bytes + added)
        };
        members.iter().filter_map(rendering).fold(0, usize::saturating_add)
    }

    /// What is wrong whatever the template and the members are.
    pub fn faults(&self) -> Vec<InvalidOverride> {
        let mut faults: Vec<_> = self.selectors().filter_map(Result::err).collect();
        for (index, entry) in self.entries.iter().enumerate() {
            faults.extend(entry.cluster_name.as_ref().and_then(|name| self.named(name).err()));
            for step in self.steps(index) {
                let filled = step.operation.value_template.as_ref().map(|template| fill(template, "", |_| Some("")));
                let fault = step.check().and(filled.transpose().map_err(Into::into)).err();
                faults.extend(fault.map(|cause| step.locate(cause)));
            }
        }
        faults
    }

    fn selectors(&self) -> impl Iterator<Item = Result<(usize, &Selector), InvalidOverride>> {
        self.by_selector.iter().map(|(index, selector)| match selector {
            Ok(selector) => Ok((*index, selector)),
            Err(cause) => Err(InvalidOverride::Selector { index: *index, cause: cause.clone() }),
        })
    }

    fn named(&self, name: &str) -> Result<Option<usize>, InvalidOverride> {
        match self.by_name.get(name).map(Vec::as_slice).unwrap_or_default() {
            [] => Ok(None),
            [index] if self.entries[*index].cluster_selector.is_some() => {
                Err(InvalidOverride::BothTargets { index: *index })
            }
            [index] => Ok(Some(*index)),
            [first, second, ..] => {
                Err(InvalidOverride::SameCluster { first: *first, second: *second, name: name.into() })
            }
        }
    }

    /// Whether these entries give different results for different members.
    pub fn vary_by_member(&self, chosen: &[usize]) -> bool {
        self.operations(chosen).any(|operation| operation.value_template.is_some())
    }

    /// Whether these entries decide the value at `path`.
    pub fn set(&self, chosen: &[usize], path: &str) -> bool {
        let covers =
            |prefix: &str| path.strip_prefix(prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
        self.operations(chosen).any(|operation| covers(&operation.path))
    }

    pub fn apply(&self, chosen: &[usize], member: &Cluster, object: &mut Value) -> Result<(), InvalidOverride> {
        for step in chosen.iter().flat_map(|index| self.steps(*index)) {
            step.apply(member, object).map_err(|cause| step.locate(cause))?;
        }
        Ok(())
    }

    fn steps(&self, index: usize) -> impl Iterator<Item = OverrideStep<'_>> {
        let mut paths = BTreeSet::new();
        self.entries[index].cluster_overrides.iter().flatten().enumerate().map(move |(step, operation)| OverrideStep {
            operation,
            index,
            step,
            is_repeated: !paths.insert(&operation.path),
        })
    }

    fn operations(&self, chosen: &[usize]) -> impl Iterator<Item = &PatchOperation> {
        chosen.iter().flat_map(|index| self.entries[*index].cluster_overrides.iter().flatten())
    }
}

/// One operation, with its place in `spec.overrides`.
struct OverrideStep<'a> {
    operation: &'a PatchOperation,
    index: usize,
    step: usize,
    /// An earlier operation of the same entry has the same path.
    is_repeated: bool,
}

impl OverrideStep<'_> {
    fn check(&self) -> Result<Op, InvalidOperation> {
        let operation = self.operation;
        let (op, path) = (Op::parse(operation.op.as_deref())?, operation.path.as_str());
        if FORBIDDEN_PATHS.contains(&path) {
            return Err(InvalidOperation::Identity);
        }
        // Adding to or removing from a list twice at one place makes sense. Any other repeat hides a mistake.
        let in_list = path.rsplit('/').next().is_some_and(|last| last == "-" || last.parse::<isize>().is_ok());
        if self.is_repeated && (op == Op::Replace || !in_list) {
            return Err(InvalidOperation::RepeatedPath);
        }
        if operation.value.is_some() && operation.value_template.is_some() {
            return Err(InvalidOperation::BothValues);
        }
        Ok(op)
    }

    fn apply(&self, member: &Cluster, object: &mut Value) -> Result<(), InvalidOperation> {
        let op = self.check()?;
        Ok(patch::apply(object, op, &self.operation.path, value_for(self.operation, member)?.unwrap_or_default())?)
    }

    fn locate(&self, cause: InvalidOperation) -> InvalidOverride {
        InvalidOverride::Operation { index: self.index, step: self.step, path: self.operation.path.clone(), cause }
    }
}

/// The value that an operation has for this member, or why its template cannot be filled in.
pub fn value_for(operation: &PatchOperation, member: &Cluster) -> Result<Option<Value>, InvalidValueTemplate> {
    let Some(template) = &operation.value_template else { return Ok(operation.value.clone()) };
    fill(template, &member.name, |key| member.labels.get(key).map(String::as_str)).map(|text| Some(text.into()))
}

/// Fills in `${cluster...}`. Other `${...}` are left alone, because scripts and configuration files are full of them.
fn fill<'a>(
    template: &str,
    name: &str,
    label: impl Fn(&str) -> Option<&'a str>,
) -> Result<String, InvalidValueTemplate> {
    let mut pieces = template.split(VARIABLE);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (variable, rest) = piece.split_once('}').ok_or(InvalidValueTemplate::Unclosed)?;
        filled += match variable.strip_prefix("labels.") {
            // With its brace forgotten, a variable runs on into text that may be a secret.
            Some(key) if !is_label_key(key) => {
                return Err(InvalidValueTemplate::NoLabelKey);
            }
            Some(key) => label(key).ok_or_else(|| InvalidValueTemplate::MissingLabel(key.into()))?,
            None if variable == "name" => name,
            None => return Err(InvalidValueTemplate::UnknownVariable),
        };
        filled += rest;
    }
    Ok(filled)
}
