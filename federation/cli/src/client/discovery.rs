//! API discovery: the types that a cluster serves, and the names that people call them by.

use anyhow::{Result, bail};
use federation_crds::core::{ApiResource, Scope};
use federation_runtime::Request;
use serde::Deserialize;

use super::{connection::Client, object::PartialObject};
use crate::terminal::output::inert;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// One version of one type.
pub struct ServedType {
    pub resource: ApiResource,
    pub short_names: Vec<String>,
    singular: String,
    verbs: Vec<String>,
    /// Whether this is the most preferred of the group's versions that have the type.
    is_preferred: bool,
}

/// The types that a cluster serves, from its aggregated discovery documents.
pub struct Discovery {
    types: Vec<ServedType>,
    /// API versions whose server does not answer, so that their types are unknown.
    pub unavailable: Vec<String>,
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    #[serde(flatten)]
    partial: PartialObject,
    #[serde(default)]
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    resource: String,
    response_kind: Option<Kind>,
    scope: String,
    singular_resource: String,
    short_names: Vec<String>,
    verbs: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Kind {
    kind: String,
}

impl ServedType {
    pub fn allows(&self, verb: &str) -> bool {
        self.verbs.iter().any(|allowed| allowed == verb)
    }

    /// Whether `name` is the type's plural, singular, kind or short name, in any case, and with or without a dot and
    /// the group.
    pub fn answers_to(&self, name: &str) -> bool {
        let ApiResource { group, kind, plural_name, .. } = &self.resource;
        let (name, asked_group) = name.split_once('.').unwrap_or((name, group));
        let mut names = [plural_name, &self.singular, kind].into_iter().chain(&self.short_names);
        asked_group.eq_ignore_ascii_case(group) && names.any(|known| known.eq_ignore_ascii_case(name))
    }
}

impl Discovery {
    pub async fn read(host: &Client) -> Result<Self> {
        let read = |root| host.get_document::<Groups>(Request::get(root).accept(AGGREGATED));
        let (core, named) = tokio::try_join!(read("/api"), read("/apis"))?;
        let mut discovery = Self { types: Vec::new(), unavailable: Vec::new() };
        for Group { partial, versions } in core.items.into_iter().chain(named.items) {
            for version in versions {
                discovery.add(partial.name(), version);
            }
        }
        Ok(discovery)
    }

    fn add(&mut self, group: &str, Version { version, freshness, resources }: Version) {
        if freshness == "Stale" {
            return self.unavailable.push(inert(&format!("{group}/{version}")));
        }
        for entry in resources {
            let Some(Kind { kind }) = entry.response_kind.filter(|found| !found.kind.is_empty()) else { continue };
            let scope = if entry.scope == "Namespaced" { Scope::Namespaced } else { Scope::Cluster };
            let mut resource = ApiResource::new(group, &version, &kind, scope);
            resource.plural_name = entry.resource;
            let same = |other: &ServedType| {
                other.resource.group == group && other.resource.plural_name == resource.plural_name
            };
            self.types.push(ServedType {
                is_preferred: !self.types.iter().any(same),
                resource,
                short_names: entry.short_names,
                singular: entry.singular_resource,
                verbs: entry.verbs.unwrap_or_default(),
            });
        }
    }

    /// Each type once, in its preferred version.
    pub fn preferred(&self) -> impl Iterator<Item = &ServedType> {
        self.types.iter().filter(|served| served.is_preferred)
    }

    /// Finds the one type with this name. The core group wins over others, since those can be named with their group.
    pub fn find(&self, name: &str, version: Option<&str>) -> Result<&ServedType> {
        let has_version =
            |served: &ServedType| version.map_or(served.is_preferred, |asked| served.resource.version == asked);
        let matches: Vec<_> =
            self.types.iter().filter(|served| has_version(served) && served.answers_to(name)).collect();
        if let Some(core) = matches.iter().find(|served| served.resource.group.is_empty()) {
            return Ok(core);
        }
        match matches[..] {
            [only] => Ok(only),
            [] => {
                let version = version.map(|version| format!(" in version {version}")).unwrap_or_default();
                let remedy = match self.unavailable.join(", ") {
                    none if none.is_empty() => {
                        "See `kubectl api-resources`, or install its CRD there. `enable --crd` needs none.".to_owned()
                    }
                    some => format!("It may be in {some}, whose server does not answer."),
                };
                bail!("the host serves no type {name:?}{version}\n{remedy}")
            }
            _ => {
                let names: Vec<_> = matches.iter().map(|served| served.resource.qualified_name()).collect();
                bail!("{name:?} names several types: choose one of {}", inert(&names.join(", ")))
            }
        }
    }
}
