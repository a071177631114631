//! The named controllers, and which of them run.

mod descriptor;
mod term;

use std::sync::Arc;

use federation_crds::core::Feature;
use federation_link::server::Peers;
use federation_runtime::controller::reflector::Contents;
use tokio::sync::watch;

pub(crate) use self::{
    descriptor::{Context, Descriptor, related},
    term::Term,
};
use crate::{
    accounts, agents, certificates,
    clusters::{self, Registered},
    configuration::Configuration,
    credentials::{self, Renewals},
    garbage::{self, Register},
    operator,
    replicas::{self, Scheduler},
    resource_sync,
    rollouts::{self, Releases},
    static_resources, types, webhook,
};

/// In the order in which they start.
pub(crate) static CONTROLLERS: &[Descriptor] = &[
    credentials::CONTROLLER,
    accounts::CONTROLLER,
    clusters::CONTROLLER,
    replicas::CONTROLLER,
    rollouts::CONTROLLER,
    types::CONTROLLER,
    resource_sync::CONTROLLER,
    garbage::CONTROLLER,
    certificates::CONTROLLER,
    agents::CONTROLLER,
    webhook::CONTROLLER,
    static_resources::CONTROLLER,
    operator::CONTROLLER,
];

/// What controllers tell each other. It lasts for a term, so that one can restart without the others.
pub(crate) struct Shared {
    /// Known only on the leader.
    pub fleet: watch::Sender<Contents<Registered>>,
    pub scheduler: Scheduler,
    pub releases: Releases,
    pub renewals: Renewals,
    pub garbage: Register,
    pub lines: Arc<Peers>,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            fleet: watch::Sender::new(Contents::Unknown(None)),
            scheduler: Scheduler::default(),
            releases: Releases::default(),
            renewals: Renewals::default(),
            garbage: Register::default(),
            lines: Arc::default(),
        }
    }
}

impl Descriptor {
    /// Why it does not run, by `--controllers` or by its own rule.
    pub fn why_off(&self, configuration: &Configuration) -> Option<String> {
        match is_chosen(self.name, &configuration.options.controllers) {
            true => (self.off_because)(configuration),
            false => Some("--controllers leaves it out".into()),
        }
    }

    /// For the `off_because` of a controller that cannot work without this one.
    pub fn needed(&self, configuration: &Configuration) -> Option<String> {
        self.why_off(configuration).map(|_| format!("it needs the controller {}", self.name))
    }
}

/// For the `off_because` of a controller behind a feature gate.
pub(crate) fn gated(configuration: &Configuration, feature: Feature) -> Option<String> {
    (!configuration.spec.is_enabled(feature)).then(|| format!("the feature gate {} is off", feature.name()))
}

/// The first mention of the name decides, and otherwise `*` does. A list that only takes away implies it.
fn is_chosen(name: &str, choices: &[String]) -> bool {
    let mention = choices.iter().find(|choice| choice.strip_prefix('-').unwrap_or(choice) == name);
    let by_default = choices.iter().any(|choice| choice == "*") || choices.iter().all(|choice| choice.starts_with('-'));
    mention.map_or(by_default, |choice| choice == name)
}

pub(crate) fn parse_choice(text: &str) -> Result<String, String> {
    let (choice, names) = (text.trim(), CONTROLLERS.iter().map(|controller| controller.name).collect::<Vec<_>>());
    if choice == "*" || names.contains(&choice.strip_prefix('-').unwrap_or(choice)) {
        return Ok(choice.into());
    }
    Err(format!("there is no such controller; the names are {}", names.join(", ")))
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
            let choices: Vec<_> = list.split(',').map(|choice| parse_choice(choice).unwrap()).collect();
            assert_eq!(is_chosen("types", &choices), chosen, "{list}");
        }
        assert!(parse_choice("-typs").unwrap_err().contains("clusters, "));
    }
}
