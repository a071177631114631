//! Turns a template and its overrides into the manifest of each member.

use std::{collections::HashMap, sync::Arc};

use federation_crds::marks::MANAGED_LABEL;

use super::{
    error::InvalidObject,
    ignored::{BadIgnoredFields, check_against, parse_ignored},
    manifest::Manifest,
    metadata::{SERVER_METADATA, TOOL_ANNOTATIONS},
    overrides::Overrides,
    text::SpecIndex,
};
use crate::{
    common::{Digest, Problem, Reason},
    fleet::Cluster,
    json::{Map, Value, nesting},
    kinds::{Target, is_allocation},
    limits::{MANIFEST, NESTING},
    source::{Options, PatchOperation, Spec},
};

pub(super) const REPLICAS: &str = "/spec/replicas";
/// The longest API version, which is a DNS label. It also travels beside the manifest, in a message of limited size.
const LONGEST_VERSION: usize = 63;

/// Renders one federated object. Members with equal results share one manifest.
pub struct Renderer<'a> {
    target: &'a Target,
    namespace: Option<&'a str>,
    name: &'a str,
    spec: &'a Spec,
    overrides: Overrides<'a>,
    /// The paths in `kubefed.io/ignore-fields`.
    ignored: Result<Vec<Box<str>>, BadIgnoredFields>,
    by_overrides: HashMap<Vec<usize>, Result<Arc<Manifest>, Problem>>,
    by_digest: HashMap<Digest, Arc<Manifest>>,
    kept_spec: Option<SpecIndex>,
}

impl<'a> Renderer<'a> {
    /// A renderer for `spec`. `namespace` and `name` are those of the copies.
    pub fn new(target: &'a Target, namespace: Option<&'a str>, name: &'a str, spec: &'a Spec) -> Self {
        let overrides = Overrides::new(spec.overrides.as_deref().unwrap_or_default());
        let (by_overrides, by_digest) = Default::default();
        Self {
            target,
            namespace,
            name,
            spec,
            overrides,
            ignored: Ok(Vec::new()),
            by_overrides,
            by_digest,
            kept_spec: None,
        }
    }

    /// Has the manifests share their text with the JSON of a spec, if the caller keeps that in any case.
    #[must_use]
    pub fn sharing(self, kept_spec: Option<&Arc<str>>) -> Self {
        Self { kept_spec: kept_spec.and_then(SpecIndex::of), ..self }
    }

    /// Leaves to the member the fields that the options name, except a count that a ReplicaSchedulingPreference sets.
    #[must_use]
    pub fn ignoring(mut self, options: &Options, scheduled_count: Option<&str>) -> Self {
        self.ignored = parse_ignored(options.ignore_fields.as_deref().unwrap_or_default());
        if let Ok(paths) = &mut self.ignored {
            paths.retain(|path| Some(&**path) != scheduled_count);
        }
        self
    }

    /// What a user should know about a template that renders all the same.
    pub fn remark(&self) -> Option<&'static str> {
        let metadata = self.spec.template.as_ref()?.get("metadata")?;
        if !metadata["finalizers"][0].is_null() {
            return Some("the template's finalizers are not propagated; set them with an override");
        }
        (!metadata["ownerReferences"][0].is_null()).then_some("the template's ownerReferences are not propagated")
    }

    /// The overrides of this member in the order in which they apply, each with its place in `spec.overrides`.
    pub fn overrides_of(&self, member: &Cluster) -> Vec<(usize, &'a PatchOperation)> {
        self.overrides.meant_for(member)
    }

    /// The member's manifest.
    pub fn render(&mut self, member: &Cluster) -> Result<Arc<Manifest>, Problem> {
        let chosen = self.overrides.for_member(member)?;
        self.render_chosen(chosen, member).map_err(|problem| self.overrides.as_meant_for(member, problem))
    }

    fn render_chosen(&mut self, chosen: Vec<usize>, member: &Cluster) -> Result<Arc<Manifest>, Problem> {
        if let Some(rendered) = self.by_overrides.get(&chosen) {
            return rendered.clone();
        }
        let rendered = self.build(&chosen, member).map(|manifest| self.share(manifest));
        if !self.overrides.vary_by_member(&chosen) {
            self.by_overrides.insert(chosen, rendered.clone());
        }
        rendered
    }

    /// An equal manifest that was rendered earlier, or else this one without the text that the spec has too.
    fn share(&mut self, mut manifest: Manifest) -> Arc<Manifest> {
        let shared = self.by_digest.entry(manifest.digest()).or_insert_with(|| {
            if let Some(spec) = &mut self.kept_spec {
                manifest.borrow_from(spec);
            }
            manifest.into()
        });
        shared.clone()
    }

    fn build(&self, chosen: &[usize], member: &Cluster) -> Result<Manifest, Problem> {
        let mut object = Value::from(self.base().map_err(bad_template)?);
        let exported_owners = object["metadata"]["ownerReferences"].clone();
        self.overrides.apply(chosen, member, &mut object).map_err(bad_override)?;
        // A member's garbage collector deletes an object whose owner it lacks, and nobody would have reviewed that
        // removal.
        let owners = &object["metadata"]["ownerReferences"];
        if !owners[0].is_null() && *owners != exported_owners {
            return Err(bad_override(InvalidObject::OwnerReferences));
        }
        if self.target.is_built_in() {
            drop_nulls(&mut object);
        }
        let ignored = self.ignored.clone().and_then(|paths| check_against(&paths, &object).map(|()| paths));
        let ignored = ignored.map_err(|bad| Problem::terminal(Reason::ComputeResourceFailed, bad.to_string()))?;
        let Some(mut fields) = object.into_object() else {
            return Err(bad_override(InvalidObject::NothingLeft));
        };
        let version = self.set_identity(&mut fields).map_err(bad_override)?;
        (self.target.rules.normalise)(&mut fields).map_err(|cause| bad_template(cause.into()))?;
        self.mark(&mut fields).map_err(bad_template)?;
        let retained = self.retained(chosen, &fields).into_iter().map(Into::into).chain(ignored).collect();
        let manifest = Manifest::new(fields, &version, retained);
        check_manifest(&manifest).map(|()| manifest)
    }

    /// The template as overrides see it.
    fn base(&self) -> Result<Map, InvalidObject> {
        let mut fields = match &self.spec.template {
            Some(Value::Object(fields)) => Map::clone(fields),
            Some(_) => return Err(InvalidObject::NotAnObject),
            None => Map::new(),
        };
        fields.remove("kind");
        let metadata = map_at(&mut fields, "metadata")?;
        for field in ["name", "namespace", "generateName", "finalizers"] {
            metadata.remove(field);
        }
        // So that an override can add one key, whether or not the template has others.
        map_at(metadata, "labels")?;
        map_at(metadata, "annotations")?;
        self.set_identity(&mut fields)?;
        Ok(fields)
    }

    /// Fills in what says which object this is, refuses anything else there, and returns the API version.
    ///
    /// It looks at the result and not at override paths, so replacing a parent gets round nothing.
    fn set_identity(&self, fields: &mut Map) -> Result<String, InvalidObject> {
        let Target { group, version, kind, .. } = self.target;
        require(fields, "kind", Some(kind))?;
        let metadata = map_at(fields, "metadata")?;
        require(metadata, "name", Some(self.name))?;
        require(metadata, "namespace", self.namespace)?;
        require(metadata, "generateName", None)?;

        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        let api_version = fields.entry("apiVersion").or_insert(Value::Null);
        if api_version.is_null() || api_version == "" {
            *api_version = format!("{prefix}{version}").into();
        }
        let is_version = |text: &&str| {
            (1..=LONGEST_VERSION).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        let chosen = api_version.as_str().and_then(|text| text.strip_prefix(&prefix)).filter(is_version);
        chosen.map(Into::into).ok_or_else(|| InvalidObject::ApiVersion(format!("{prefix}{version}")))
    }

    /// Adds our label, and removes the status and the metadata that is not a template's to set.
    fn mark(&self, fields: &mut Map) -> Result<(), InvalidObject> {
        fields.remove("status");
        let metadata = map_at(fields, "metadata")?;
        metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
        map_at(metadata, "labels")?.insert(MANAGED_LABEL.into(), "true".into());
        let theirs = |name: &str| {
            TOOL_ANNOTATIONS.iter().chain(self.target.rules.controller_annotations).any(|known| *known == name)
        };
        map_at(metadata, "annotations")?.retain(|name, _| !theirs(name));
        Ok(())
    }

    /// The fields that the manifest sets at creation only. An override of such a field makes it ours for good.
    fn retained(&self, chosen: &[usize], fields: &Map) -> Vec<&'static str> {
        let is_set = |pointer: &&str| {
            let value = pointer[1..].split_once('/').and_then(|(parent, name)| fields.get(parent)?.get(name));
            value.is_some_and(is_allocation)
        };
        let allocated = self.target.rules.allocated.iter().copied().filter(is_set);
        let replicas = (self.spec.retain_replicas == Some(true)).then_some(REPLICAS);
        allocated.chain(replicas).filter(|pointer| !self.overrides.set(chosen, pointer)).collect()
    }
}

fn bad_override(cause: impl ToString) -> Problem {
    Problem::terminal(Reason::ApplyOverridesFailed, cause.to_string())
}

fn bad_template(cause: InvalidObject) -> Problem {
    Problem::terminal(Reason::ComputeResourceFailed, format!("the template is unusable: {:.500}", cause.to_string()))
}

fn map_at<'a>(parent: &'a mut Map, name: &'static str) -> Result<&'a mut Map, InvalidObject> {
    let value = parent.entry(name).or_insert(Value::Null);
    if value.is_null() {
        *value = Map::new().into();
    }
    value.as_object_mut().ok_or(InvalidObject::NotAMap(name))
}

/// Sets or removes a field that identifies the object, and refuses any other value there.
fn require(fields: &mut Map, name: &'static str, required: Option<&str>) -> Result<(), InvalidObject> {
    let found = match required {
        Some(required) => fields.insert(name.into(), required.into()),
        None => fields.remove(name),
    };
    match found {
        Some(found) if !found.is_null() && found != "" && found.as_str() != required => {
            Err(InvalidObject::Identity(name))
        }
        _ => Ok(()),
    }
}

/// Removes null fields. To a built-in kind null means unset, yet an apply would claim the field and take it from
/// whoever fills it.
fn drop_nulls(value: &mut Value) {
    match value {
        _ if value.as_text().is_some_and(|text| !text.contains(":null")) => {}
        Value::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn check_manifest(manifest: &Manifest) -> Result<(), Problem> {
    MANIFEST.check("this member's manifest", manifest.json().len())?;
    NESTING.check("this member's manifest", nesting(&manifest.json()))
}
