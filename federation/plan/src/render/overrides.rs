//! Which overrides a member gets, and what they do to the template.

use std::collections::{BTreeSet, HashMap, HashSet};

use federation_crds::federated::{Override, PatchOperation};
use serde_json::{Value, json};

use crate::{
    common::{Problem, Reason, Selector, is_label_key},
    fleet::Cluster,
    json::patch::{self, Op},
    limits,
};

const FORBIDDEN_PATHS: [&str; 4] = ["/kind", "/metadata/name", "/metadata/namespace", "/metadata/generateName"];
const VARIABLE: &str = "${cluster.";
const LONGEST_LABEL_VALUE: usize = 63;

/// `spec.overrides`, indexed. A faulty entry fails only the members that it is for.
pub(crate) struct Overrides<'a> {
    entries: &'a [Override],
    by_name: HashMap<&'a str, Vec<usize>>,
    by_selector: Vec<(usize, Result<Selector, String>)>,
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
                    let first = by_operations.entry(json!(entry.cluster_overrides).to_string()).or_insert(index);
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
        let faulty = |cause: String| Problem::terminal(Reason::ApplyOverridesFailed, cause);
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
    pub fn faults(&self) -> Vec<String> {
        let mut faults: Vec<_> = self.selectors().filter_map(Result::err).collect();
        for (index, entry) in self.entries.iter().enumerate() {
            faults.extend(entry.cluster_name.as_ref().and_then(|name| self.named(name).err()));
            for (operation, repeated, at) in self.steps(index) {
                let filled = operation.value_template.as_ref().map(|template| fill(template, "", |_| Some("")));
                faults.extend(check(operation, repeated).and(filled.transpose()).err().map(at));
            }
        }
        faults
    }

    fn selectors(&self) -> impl Iterator<Item = Result<(usize, &Selector), String>> {
        self.by_selector.iter().map(|(index, selector)| match selector {
            Ok(selector) => Ok((*index, selector)),
            Err(cause) => Err(format!("spec.overrides[{index}].clusterSelector: {cause:.500}")),
        })
    }

    fn named(&self, name: &str) -> Result<Option<usize>, String> {
        match self.by_name.get(name).map(Vec::as_slice).unwrap_or_default() {
            [] => Ok(None),
            [index] if self.entries[*index].cluster_selector.is_some() => {
                Err(format!("spec.overrides[{index}] has both clusterName and clusterSelector; keep one"))
            }
            [index] => Ok(Some(*index)),
            [first, second, ..] => {
                Err(format!("spec.overrides[{first}] and [{second}] both name cluster {name:.253}; merge them"))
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

    pub fn apply(&self, chosen: &[usize], member: &Cluster, object: &mut Value) -> Result<(), String> {
        for (operation, repeated, at) in chosen.iter().flat_map(|index| self.steps(*index)) {
            apply_one(operation, repeated, member, object).map_err(at)?;
        }
        Ok(())
    }

    /// Each operation of an entry, whether its path came before, and what puts its place in front of a cause.
    fn steps(&self, index: usize) -> impl Iterator<Item = (&PatchOperation, bool, impl Fn(String) -> String)> {
        let mut paths = BTreeSet::new();
        self.entries[index].cluster_overrides.iter().flatten().enumerate().map(move |(step, operation)| {
            let path = &operation.path;
            let at = move |cause| {
                format!("spec.overrides[{index}].clusterOverrides[{step}], path {path:.300}: {cause:.500}")
            };
            (operation, !paths.insert(path), at)
        })
    }

    fn operations(&self, chosen: &[usize]) -> impl Iterator<Item = &PatchOperation> {
        chosen.iter().flat_map(|index| self.entries[*index].cluster_overrides.iter().flatten())
    }
}

fn check(operation: &PatchOperation, repeated: bool) -> Result<Op, String> {
    let (op, path) = (Op::parse(operation.op.as_deref())?, operation.path.as_str());
    if FORBIDDEN_PATHS.contains(&path) {
        return Err("an override cannot change which object this is".into());
    }
    // Adding to or removing from a list twice at one place makes sense. Any other repeat hides a mistake.
    let in_list = path.rsplit('/').next().is_some_and(|last| last == "-" || last.parse::<isize>().is_ok());
    if repeated && (op == Op::Replace || !in_list) {
        return Err("the path occurs twice in this entry; keep one".into());
    }
    if operation.value.is_some() && operation.value_template.is_some() {
        return Err("it has both value and valueTemplate; keep one".into());
    }
    Ok(op)
}

fn apply_one(operation: &PatchOperation, repeated: bool, member: &Cluster, object: &mut Value) -> Result<(), String> {
    let op = check(operation, repeated)?;
    patch::apply(object, op, &operation.path, value_for(operation, member)?.unwrap_or_default())
}

/// The value that an operation has for this member, or why its template cannot be filled in.
pub fn value_for(operation: &PatchOperation, member: &Cluster) -> Result<Option<Value>, String> {
    let Some(template) = &operation.value_template else { return Ok(operation.value.clone()) };
    fill(template, &member.name, |key| member.labels.get(key).map(String::as_str)).map(|text| Some(text.into()))
}

/// Fills in `${cluster...}`. Other `${...}` are left alone, because scripts and configuration files are full of them.
fn fill<'a>(template: &str, name: &str, label: impl Fn(&str) -> Option<&'a str>) -> Result<String, String> {
    let mut pieces = template.split(VARIABLE);
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (variable, rest) = piece.split_once('}').ok_or("valueTemplate has a \"${cluster.\" with no \"}\"")?;
        filled += match variable.strip_prefix("labels.") {
            // With its brace forgotten, a variable runs on into text that may be a secret.
            Some(key) if !is_label_key(key) => {
                return Err("valueTemplate has no label key after \"${cluster.labels.\"".into());
            }
            Some(key) => label(key).ok_or_else(|| format!("the cluster has no label {key:?}"))?,
            None if variable == "name" => name,
            None => return Err("valueTemplate knows only ${cluster.name} and ${cluster.labels.KEY}".into()),
        };
        filled += rest;
    }
    Ok(filled)
}
