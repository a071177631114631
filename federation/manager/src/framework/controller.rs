//! What a controller declares, and what it is given.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::core::{Feature, RelatedObject};
use federation_runtime::{Failure, Resource, controller::conditions::Reporter};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::{configuration::Configuration, options::Flags, owned::Owned, process::Process, rights::Right};
use crate::{host::Host, shared::Shared};

type Run = fn(Context) -> BoxFuture<'static, Result<(), Failure>>;

pub(crate) struct Descriptor {
    /// Its name in `--controllers`, the user agent, the service account, the log and the conditions.
    pub name: &'static str,
    /// Its main function. That runs on every replica, and must wait for [`Host::leading`] before it writes. After an
    /// error it is restarted.
    pub run: Run,
    /// Whether the installation is unavailable while it fails.
    pub is_essential: bool,
    /// It is switched off unless all of these are met.
    pub requires: &'static [Requirement],
    /// The flags that only this controller reads.
    pub flags: Option<Flags>,
    /// The part of the configuration that it reads, and is restarted for.
    pub settings: fn(&Configuration) -> Value,
    /// It does not start until the host serves these.
    pub apis: fn() -> Vec<Resource>,
    /// What its own service account may do. With `None` it always has the manager's credentials.
    pub rights: Option<fn() -> Vec<Right>>,
    /// Its entries in the KubeFedConfig's `status.relatedObjects`.
    pub related: fn(&Configuration) -> Vec<RelatedObject>,
    /// The objects that it may make for an installation in this system namespace. `uninstall` removes them.
    pub owns: fn(&str) -> Vec<Owned>,
    /// Withdraws what it has shared, when it is switched off. That would otherwise age, and be planned from later.
    pub withdraw: fn(&Shared, &Configuration),
}

/// Something that a controller cannot run without.
pub(crate) enum Requirement {
    FeatureGate(Feature),
    /// The controller of this name runs.
    Controller(&'static str),
    /// The function finds no reason for the controller to stay off.
    Setting(fn(&Configuration) -> Option<String>),
}

impl Descriptor {
    pub const fn new(name: &'static str, run: Run) -> Self {
        Self {
            name,
            run,
            is_essential: false,
            requires: &[],
            flags: None,
            settings: |_| Value::Null,
            apis: Vec::new,
            rights: None,
            related: |_| Vec::new(),
            owns: |_| Vec::new(),
            withdraw: |_, _| {},
        }
    }
}

/// One run of one controller.
pub(crate) struct Context {
    /// The host, with a client of the controller's own whose writes fail unless this replica leads.
    pub host: Arc<Host>,
    /// The configuration as it was at the start of this run.
    pub configuration: Arc<Configuration>,
    pub process: Arc<Process>,
    /// Every controller of this manager, whether it runs or not.
    pub controllers: &'static [Descriptor],
    pub shared: Arc<Shared>,
    pub conditions: Reporter,
    /// The parent token for the tasks that the controller spawns.
    pub alive: CancellationToken,
}

/// An object or, without a name, all objects of a resource.
pub(crate) fn related(resource: &Resource, namespace: &str, name: &str) -> RelatedObject {
    RelatedObject::new(&resource.group, &resource.plural, namespace, name)
}

/// Why each of the controllers is switched off in this configuration, or `None` for one that runs.
pub(crate) fn select(
    controllers: &[Descriptor],
    configuration: &Configuration,
) -> BTreeMap<&'static str, Option<String>> {
    controllers.iter().map(|controller| (controller.name, why_off(controller, controllers, configuration))).collect()
}

fn why_off(controller: &Descriptor, all: &[Descriptor], configuration: &Configuration) -> Option<String> {
    if !is_chosen(controller.name, &configuration.options.controllers) {
        return Some("--controllers leaves it out".into());
    }
    controller.requires.iter().find_map(|requirement| match *requirement {
        Requirement::FeatureGate(feature) => {
            (!configuration.spec.is_enabled(feature)).then(|| format!("the feature gate {} is off", feature.name()))
        }
        Requirement::Controller(name) => {
            let runs = all.iter().any(|other| other.name == name && why_off(other, all, configuration).is_none());
            (!runs).then(|| format!("it needs the controller {name}"))
        }
        Requirement::Setting(objection) => objection(configuration),
    })
}

/// Whether `--controllers` chooses a controller. The first mention of its name decides, and otherwise `*` does. A list
/// that only takes away implies `*`.
fn is_chosen(name: &str, choices: &[String]) -> bool {
    let mention = choices.iter().find(|choice| choice.strip_prefix('-').unwrap_or(choice) == name);
    let by_default = choices.iter().any(|choice| choice == "*") || choices.iter().all(|choice| choice.starts_with('-'));
    mention.map_or(by_default, |choice| choice == name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_beats_the_star() {
        for (list, chosen) in [
            ("*", true),
            ("*,-types", false),
            ("-types,*", false),
            ("types", true),
            ("clusters", false),
            ("-clusters", true),
        ] {
            let choices: Vec<_> = list.split(',').map(String::from).collect();
            assert_eq!(is_chosen("types", &choices), chosen, "{list}");
        }
    }
}
