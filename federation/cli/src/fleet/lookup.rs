//! Finds the type that a command line names, and says what a mistyped name may have meant.

use std::sync::Arc;

use anyhow::{Result, bail};
use federation_crds::{core::ApiResource, federated::DEFAULT_GROUP};
use federation_runtime::Key;

use super::{installation::Installation, types::enabled::EnabledType};
use crate::{client::discovery::Discovery, terminal::suggest::suggestion};

impl Installation {
    /// Finds a type by any name of the federated type or of its target, short names included.
    pub async fn find_type(&self, typed: &str) -> Result<Arc<EnabledType>> {
        let spellings = |each: &'_ EnabledType| {
            let of = |it: &ApiResource| [it.qualified_name(), it.plural_name.clone(), it.kind.clone()];
            [of(&each.target), of(&each.federated)].concat()
        };
        let known: Vec<_> = self.types.iter().map(|each| (spellings(each), each)).collect();
        let spelt = known.iter().filter(|(names, _)| names.iter().any(|name| name.eq_ignore_ascii_case(typed)));
        let mut found: Vec<_> = spelt.map(|(_, each)| *each).collect();
        if found.is_empty() {
            let discovery = Discovery::read(&self.host).await?;
            let served: Vec<_> = discovery
                .preferred()
                .filter(|it| it.answers_to(typed))
                .map(|it| it.resource.qualified_name())
                .collect();
            found.extend(
                known.iter().filter(|(names, _)| served.iter().any(|it| names.contains(it))).map(|(_, each)| *each),
            );
            if let ([], [first, ..]) = (&found[..], &served[..]) {
                bail!("the type {first} is not being synced; see `federation enable`, and its FederatedTypeConfig");
            }
        }
        // Discovery also shows the federated types of other installations, and those that were disabled.
        let is_usual = |each: &&Arc<EnabledType>| each.federated.group == DEFAULT_GROUP;
        if self.types_are_inferred && found.iter().any(is_usual) {
            found.retain(is_usual);
        }
        match found
            .iter()
            .find(|each| each.name.eq_ignore_ascii_case(typed))
            .or(found.first().filter(|_| found.len() == 1))
        {
            Some(only) => Ok(Arc::clone(only)),
            None if found.is_empty() => {
                let candidates = known.iter().flat_map(|(names, each)| names.iter().map(|name| (&**name, &*each.name)));
                let all: Vec<_> = self.types.iter().map(|each| &*each.name).collect();
                bail!(
                    "there is no federated type {typed:?}.{}\nThe types are {}.",
                    suggestion(typed, candidates),
                    all.join(", ")
                )
            }
            None => bail!(
                "{typed:?} names several types: choose one of {}",
                Vec::from_iter(found.iter().map(|it| &*it.name)).join(", ")
            ),
        }
    }
}

/// A type and perhaps an object's name, as they were typed.
pub struct TypeAndName<'a> {
    pub type_name: &'a str,
    pub name: Option<&'a str>,
}

impl<'a> TypeAndName<'a> {
    /// Takes kubectl's `TYPE/NAME` as well as two arguments.
    pub fn of(first: &'a str, second: Option<&'a str>) -> Self {
        match first.split_once('/').filter(|_| second.is_none()) {
            Some((type_name, name)) => Self { type_name, name: Some(name) },
            None => Self { type_name: first, name: second },
        }
    }
}

/// The error for an object that is not among `known`.
pub fn no_such_object<'a>(type_: &EnabledType, typed: &Key, known: impl Iterator<Item = &'a Key>) -> anyhow::Error {
    let how_to_name = |key: &Key| match key.namespace().filter(|_| key.namespace() != typed.namespace()) {
        Some(namespace) => format!("{} -n {namespace}", key.name()),
        None => key.name().to_owned(),
    };
    let mut known: Vec<_> =
        known.map(|key| (key.namespace() != typed.namespace(), key.name(), how_to_name(key))).collect();
    known.sort();
    let suggestion = suggestion(typed.name(), known.iter().map(|(_, name, words)| (*name, words.as_str())));
    anyhow::anyhow!("there is no {} {typed}.{suggestion}", type_.federated.kind)
}
