//! Lists the federated objects that an uninstall deletes, and has the user confirm that.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use federation_crds::core::ApiResource;

use crate::{
    client::{Client, PartialObject},
    terminal::prompt,
};

const NAMES_SHOWN: usize = 10;

/// The federated objects that would be deleted with their CRDs.
#[derive(Default)]
pub(super) struct ObjectsToDelete {
    /// `namespace/name` of each object, by the name of its type.
    names: BTreeMap<String, Vec<String>>,
    uids: BTreeSet<String>,
}

impl ObjectsToDelete {
    pub fn add(&mut self, resource: &ApiResource, objects: Vec<PartialObject>) {
        for object in objects.iter().filter(|object| self.uids.insert(object.uid().into())) {
            let namespace = object.metadata.namespace.as_ref().map(|namespace| format!("{namespace}/"));
            self.names
                .entry(resource.qualified_name())
                .or_default()
                .push(namespace.unwrap_or_default() + object.name());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.uids.is_empty()
    }

    /// One line for each type.
    pub fn summary(&self) -> impl Iterator<Item = String> {
        self.names.iter().map(|(type_name, names)| {
            let (shown, rest) = names.split_at(names.len().min(NAMES_SHOWN));
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            format!("To be deleted, {} of {type_name}: {}{more}", names.len(), shown.join(", "))
        })
    }

    pub fn ask(&self, host: &Client) -> Result<()> {
        let what = format!("the federated objects above ({}) from {}", self.uids.len(), host.description());
        let question = format!("Delete {what}? Their copies stay in the members. [y/N]");
        let typed = prompt::ask(&question, &format!("delete {what}"))?;
        if !["y", "yes"].contains(&typed.to_lowercase().as_str()) {
            bail!("the answer was not yes, so nothing was changed");
        }
        Ok(())
    }

    /// Fails if `present` has an object that the user was not shown.
    pub fn check_covers(&self, present: &Self) -> Result<()> {
        if !present.uids.is_subset(&self.uids) {
            bail!("more federated objects were created meanwhile, so nothing was changed\nRun the command again.");
        }
        Ok(())
    }
}
