//! What the registry knows of a controller, and what it gives one.

use std::sync::Arc;

use federation_crds::core::RelatedObject;
use federation_runtime::{Failure, Resource, controller::conditions::Reporter};
use futures::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::{accounts::Right, configuration::Configuration, host::Host, process::Process};

type Run = fn(Context) -> BoxFuture<'static, Result<(), Failure>>;

pub(crate) struct Descriptor {
    /// In `--controllers`, the user agent, the service account and the conditions.
    pub name: &'static str,
    /// It runs on every replica, and must wait for [`Host::leading`] before it writes. An error has it restarted.
    pub run: Run,
    /// Whether the installation is unavailable while it fails.
    pub is_essential: bool,
    /// Why this configuration has it switched off.
    pub off_because: fn(&Configuration) -> Option<String>,
    /// The part of the configuration that it reads, and is restarted for.
    pub settings: fn(&Configuration) -> Value,
    /// It does not start until the host serves these.
    pub apis: fn() -> Vec<Resource>,
    /// What its own service account may do. With `None` it always has the manager's credentials.
    pub rights: Option<fn() -> Vec<Right>>,
    pub related: fn(&Configuration) -> Vec<RelatedObject>,
}

impl Descriptor {
    pub const fn new(name: &'static str, run: Run) -> Self {
        Self {
            name,
            run,
            is_essential: false,
            off_because: |_| None,
            settings: |_| Value::Null,
            apis: Vec::new,
            rights: None,
            related: |_| Vec::new(),
        }
    }
}

/// One run of one controller.
pub(crate) struct Context {
    /// With a client of its own, whose writes fail unless this replica leads.
    pub host: Arc<Host>,
    /// As it was at the start of this run.
    pub configuration: Arc<Configuration>,
    pub process: Arc<Process>,
    pub shared: Arc<Shared>,
    pub conditions: Reporter,
    /// The parent for its tasks.
    pub alive: CancellationToken,
}

/// An object or, without a name, all objects of a resource.
pub(crate) fn related(resource: &Resource, namespace: &str, name: &str) -> RelatedObject {
    RelatedObject::new(&resource.group, &resource.plural, namespace, name)
}
