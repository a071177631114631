//! Federates the objects in files, without asking any cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry};

use anyhow::{Context, Result, bail};
use federation_crds::{
    core::{ApiResource, FederatedTypeConfigSpec, Scope},
    federated::default_types,
};
use federation_runtime::{
    config::input::{Document, Origin, require_name},
    controller::conditions::some_of,
};
use serde_json::Value;

use super::{
    draft::Draft,
    eligibility::{is_ours, reason_to_skip},
    fields::name_of,
    hooks::Hook,
};
use crate::{
    args::names::{dns_subdomain, dotted_group},
    fleet::types::{built_in, custom, federated_api::FederatedApi},
    terminal::{
        output::{self, inert},
        program,
    },
};

/// One value of `--federated-group`.
#[derive(Clone)]
pub struct GroupChoice {
    /// The API group whose kinds are meant. `None` stands for every custom kind.
    target_group: Option<String>,
    federated_group: String,
}

impl GroupChoice {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        Ok(match text.split_once('=') {
            Some(("", group)) => Self { target_group: Some(String::new()), federated_group: dotted_group(group)? },
            Some((of, group)) => Self { target_group: Some(dns_subdomain(of)?), federated_group: dotted_group(group)? },
            None => Self { target_group: None, federated_group: dotted_group(text)? },
        })
    }
}

/// The settings with which files are converted.
pub struct Conversion<'a> {
    /// The namespace of objects that name none.
    pub namespace: Option<&'a str>,
    pub groups: &'a [GroupChoice],
    pub placement: &'a Value,
}

/// An object of the input, and its type.
struct InputObject {
    object: Value,
    origin: Origin,
    target: ApiResource,
    /// Whether the input has the CRD of its type, which the host may therefore lack.
    is_defined_here: bool,
    /// Whether the object is for the host itself, and so is printed as it is.
    is_for_host: bool,
}

impl InputObject {
    fn title(&self) -> String {
        let metadata = &self.object["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str()).unwrap_or_default();
        inert(&format!("{} {name}", self.target.kind))
    }
}

impl Conversion<'_> {
    pub fn run(&self, documents: Vec<Document>) -> Result<Vec<Value>> {
        let sources = self.sources(documents)?;
        let types = self.types(&sources)?;
        let mut manifests = Manifests::default();
        let defined_here = sources.iter().filter(|source| source.is_defined_here);
        let defined_here: BTreeSet<_> = defined_here.map(|source| type_name(&source.target)).collect();
        for source in sources {
            let title = source.title();
            let InputObject { object, origin, target, is_for_host, .. } = source;
            if is_for_host {
                manifests.add(object, origin, &title)?;
                continue;
            }
            for warning in warnings(&object, &target) {
                output::note(format_args!("warning: {origin}: {title} {warning}"));
            }
            let types = types.get(&type_name(&target)).context("a type of the input was overlooked")?;
            let draft = Draft::new(object, types, self.placement).with_context(|| origin.to_string())?;
            if types.targets_namespaces() {
                manifests.add(draft.host_namespace(), origin.clone(), &title)?;
            }
            manifests.add(draft.manifest(), origin, &title)?;
        }
        self.note_types_to_enable(&types, &defined_here);
        // kubectl applies in order, and nothing can be created before its namespace.
        manifests.all.sort_by_key(|manifest| manifest["kind"] != "Namespace");
        Ok(manifests.all)
    }

    /// The objects that are not skipped, each in its namespace.
    fn sources(&self, documents: Vec<Document>) -> Result<Vec<InputObject>> {
        let definitions = documents.iter().map(|document| &document.value).filter(|object| {
            object["kind"] == "CustomResourceDefinition" && group_of(object) == "apiextensions.k8s.io"
        });
        let definitions: Vec<_> = definitions.map(|definition| &definition["spec"]).collect();
        let targets: Vec<_> = documents.iter().map(|document| target_of(&document.value, &definitions)).collect();
        let is_defined = |document: &Document| definition_of(&document.value, &definitions).is_some();
        let are_defined: Vec<_> = documents.iter().map(is_defined).collect();
        // A FederatedNamespace lives in its Namespace, which the host therefore needs too.
        let federated = documents.iter().filter(|document| document.value["kind"] == "FederatedNamespace");
        let federated_namespaces: BTreeSet<_> = federated.map(|document| name_of(&document.value).to_owned()).collect();
        let (mut sources, mut other_namespaces) = (Vec::new(), BTreeSet::new());
        for ((Document { value: mut object, origin }, target), is_defined_here) in
            documents.into_iter().zip(targets).zip(are_defined)
        {
            built_in::check_kind(&target.group, &target.kind).with_context(|| origin.at(["kind"]).to_string())?;
            match (self.namespace, object["metadata"]["namespace"].as_str().filter(|name| !name.is_empty())) {
                (Some(given), None) => object["metadata"]["namespace"] = given.into(),
                (Some(given), Some(own)) if own != given && target.is_namespaced() => {
                    other_namespaces.insert(inert(own));
                }
                _ => {}
            }
            let is_for_host = is_ours(&object, &target)
                || (type_name(&target) == "Namespace" && federated_namespaces.contains(name_of(&object)));
            let source = InputObject { object, origin, target, is_defined_here, is_for_host };
            match reason_to_skip(&source.object, &source.target) {
                Some(reason) => output::note(format_args!("Skipped {}, {reason}", source.title())),
                None => {
                    require_name(&source.object, &source.origin)?;
                    sources.push(source);
                }
            }
        }
        // Charts put a few objects into kube-system on purpose, so this is no error.
        if !other_namespaces.is_empty() {
            output::note(format_args!(
                "warning: --namespace is only for objects that name none, and some of the input stays in {}",
                some_of(other_namespaces)
            ));
        }
        Ok(sources)
    }

    /// The federated type of each type in the input, by [`type_name`].
    fn types(&self, sources: &[InputObject]) -> Result<BTreeMap<String, FederatedTypeConfigSpec>> {
        let mut seen = BTreeSet::new();
        let ordinary = sources.iter().filter(|source| !source.is_for_host);
        let first_of_type: Vec<_> = ordinary.filter(|source| seen.insert(type_name(&source.target))).collect();
        let requested: Vec<_> = first_of_type.iter().map(|source| &source.target).collect();
        let defaults = default_types().into_iter().map(|default| default.config.spec);
        let mut known: Vec<_> = defaults.collect();
        let mut types = BTreeMap::new();
        for InputObject { origin, target, .. } in first_of_type {
            let mut api = FederatedApi::default_for(target, &requested, &[]);
            if let Some(group) = self.chosen_group(target) {
                api.group = group.into();
            }
            let spec = api.federate(target).config.spec;
            let federated = &spec.federated_type;
            let conflicts = |other: &&FederatedTypeConfigSpec| {
                type_name(&other.federated_type) == type_name(federated) && other.target_type.group != target.group
            };
            if let Some(other) = known.iter().find(conflicts) {
                bail!(
                    "{origin}: {} in {} would stand for both {} and {}\nName a group for each with --federated-group \
                     API_GROUP=GROUP, or leave that flag out.",
                    inert(&federated.kind),
                    inert(&federated.group),
                    inert(&type_name(&other.target_type)),
                    inert(&type_name(target)),
                );
            }
            known.push(spec.clone());
            types.insert(type_name(target), spec);
        }
        Ok(types)
    }

    fn chosen_group(&self, target: &ApiResource) -> Option<&str> {
        let is_custom = target.group.contains('.') && !target.group.ends_with(".k8s.io");
        let for_group = self.groups.iter().rfind(|choice| choice.target_group.as_ref() == Some(&target.group));
        let for_all = self.groups.iter().rfind(|choice| is_custom && choice.target_group.is_none());
        for_group.or(for_all).map(|choice| choice.federated_group.as_str())
    }

    /// Prints one `enable` command for all types whose group it chooses rightly by itself, and one for each group that
    /// the user chose.
    fn note_types_to_enable(&self, types: &BTreeMap<String, FederatedTypeConfigSpec>, defined_here: &BTreeSet<String>) {
        let defaults: Vec<_> =
            default_types().iter().map(|default| type_name(&default.config.spec.target_type)).collect();
        let mut by_group = BTreeMap::<_, Vec<_>>::new();
        for (name, spec) in types.iter().filter(|(name, _)| !defaults.contains(name)) {
            let argument = match defined_here.contains(name) {
                true => format!("--crd {}", custom::format(&spec.target_type)),
                false => name.to_lowercase(),
            };
            by_group.entry(self.chosen_group(&spec.target_type)).or_default().push(argument);
        }
        for (group, names) in by_group {
            let flag = group.map(|group| format!(" --federated-group {group}")).unwrap_or_default();
            let names = inert(&names.join(" "));
            output::note(format_args!(
                "Beyond the default types, this needs: {} enable {names}{flag}",
                program::command()
            ));
        }
    }
}

/// The output, in which no two objects have one identity, since an apply would silently keep the later one.
#[derive(Default)]
struct Manifests {
    all: Vec<Value>,
    /// The index in `all` and the origin of each, by group, kind, namespace and name.
    places: HashMap<[String; 4], (usize, Origin)>,
}

impl Manifests {
    /// Adds a manifest. An exact repeat is dropped, and any other with the same identity is an error.
    fn add(&mut self, manifest: Value, origin: Origin, title: &str) -> Result<()> {
        let [kind, namespace] =
            [&manifest["kind"], &manifest["metadata"]["namespace"]].map(|field| field.as_str().unwrap_or_default());
        let identity = [group_of(&manifest), kind, namespace, name_of(&manifest)].map(String::from);
        match self.places.entry(identity) {
            Entry::Vacant(place) => {
                place.insert((self.all.len(), origin));
                self.all.push(manifest);
            }
            Entry::Occupied(place) => {
                let (index, earlier) = place.get();
                if self.all[*index] != manifest {
                    bail!(
                        "{origin}: {title} is also declared, with other content, in {earlier}\nRemove or rename one \
                         of the two."
                    );
                }
            }
        }
        Ok(())
    }
}

/// `Kind.group`, or the kind alone in the core group.
fn type_name(resource: &ApiResource) -> String {
    format!("{}.{}", resource.kind, resource.group).trim_end_matches('.').into()
}

fn group_of(object: &Value) -> &str {
    object["apiVersion"].as_str().and_then(|api_version| api_version.split_once('/')).map_or("", |(group, _)| group)
}

fn version_of(object: &Value) -> &str {
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    api_version.split_once('/').map_or(api_version, |(_, version)| version)
}

/// The type of an object. An unknown kind counts as namespaced, which does no harm: a server drops a namespace that a
/// kind does not take.
fn target_of(object: &Value, definitions: &[&Value]) -> ApiResource {
    let (group, version, kind) = (group_of(object), version_of(object), object["kind"].as_str().unwrap_or_default());
    let definition = definition_of(object, definitions);
    let spans_cluster =
        built_in::is_cluster_scoped(group, kind) || definition.is_some_and(|spec| spec["scope"] == "Cluster");
    let mut target =
        ApiResource::new(group, version, kind, if spans_cluster { Scope::Cluster } else { Scope::Namespaced });
    if let Some(plural) = definition.and_then(|spec| spec["names"]["plural"].as_str()) {
        target.plural_name = plural.into();
    }
    target
}

/// The spec of the object's CRD, if that is among `definitions`.
fn definition_of<'a>(object: &Value, definitions: &[&'a Value]) -> Option<&'a Value> {
    let group = group_of(object);
    definitions.iter().copied().find(|spec| spec["group"] == group && spec["names"]["kind"] == object["kind"])
}

/// Describes what the author asked for and the federated object will not do, as words that follow the object's name.
fn warnings(object: &Value, target: &ApiResource) -> Vec<String> {
    let hook = Hook::of(object).map(|hook| format!("is {}: it will be created at once, and kept", hook.description));
    let mut warnings = Vec::from_iter(hook);
    if target.group.is_empty() && target.kind == "Service" && object["metadata"]["uid"].is_null() {
        let spec = &object["spec"];
        let has_address = spec["clusterIP"].as_str().is_some_and(|address| !["", "None"].contains(&address));
        let mut ports = spec["ports"].as_array().into_iter().flatten();
        if has_address || ports.any(|port| port["nodePort"].as_u64().is_some_and(|number| number > 0)) {
            warnings.push(
                "loses its clusterIP and nodePorts: to fix them in every member, add them to the template".into(),
            );
        }
    }
    warnings
}
