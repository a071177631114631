//! The controllers that run for types, by `name` for sync and `name/status` for status.

use std::sync::Arc;

use dashmap::DashMap;
use federation_runtime::{Key, Priority, Queue, Resource, Supervisor, Task};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{framework::spans, shared::namespaces::Namespaces};

/// What a controller was started with. A change of any part restarts it.
#[derive(Clone, PartialEq)]
pub(super) struct StartParameters {
    pub config: Key,
    pub uid: String,
    pub generation: i64,
    pub federated: Resource,
    pub namespaces: Option<Namespaces>,
}

/// Learns why a controller cannot work, or that it can.
pub(super) type ReportTrouble = Box<dyn Fn(Option<String>) + Send + Sync>;

pub(super) struct Controllers {
    /// Each task has a child of this token.
    alive: CancellationToken,
    supervisor: Supervisor,
    /// The queue of configs, which gets the config of each controller whose trouble has changed.
    queue: Arc<Queue>,
    running: DashMap<String, Running>,
}

struct Running {
    parameters: StartParameters,
    /// The controller's last failure, and the trouble that it reports itself.
    troubles: Arc<Mutex<[Option<String>; 2]>>,
    task: Task,
}

impl Controllers {
    pub fn new(alive: CancellationToken, supervisor: Supervisor, queue: Arc<Queue>) -> Self {
        Self { alive, supervisor, queue, running: DashMap::new() }
    }

    pub fn parameters_of(&self, name: &str) -> Option<StartParameters> {
        self.running.get(name).map(|running| running.parameters.clone())
    }

    pub fn trouble(&self, name: &str) -> Option<String> {
        self.running.get(name).and_then(|running| running.troubles.lock().iter().flatten().next().cloned())
    }

    /// The names of the controllers with trouble, sorted.
    pub fn troubled(&self) -> Vec<String> {
        let troubled = self.running.iter().filter(|running| running.troubles.lock().iter().any(Option::is_some));
        let mut names: Vec<_> = troubled.map(|running| running.key().clone()).collect();
        names.sort();
        names
    }

    /// Starts a controller. One that runs with the same parameters is left alone, and any other is replaced.
    pub async fn keep_running<Work>(
        &self,
        name: &str,
        parameters: &StartParameters,
        start: impl Fn(ReportTrouble) -> Work + Send + Sync + 'static,
    ) where
        Work: Future<Output = ()> + Send + 'static,
    {
        if self.parameters_of(name).as_ref() == Some(parameters) {
            return;
        }
        self.stop(name).await;
        tracing::info!(controller = name, "starting");
        let troubles = Arc::<Mutex<[Option<String>; 2]>>::default();
        let reporter = |slot: usize| {
            let (troubles, queue, config) = (troubles.clone(), self.queue.clone(), parameters.config.clone());
            move |now: Option<String>| {
                if std::mem::replace(&mut troubles.lock()[slot], now.clone()) != now {
                    queue.push(config.clone(), Priority::High);
                }
            }
        };
        // Each controller is supervised by itself, so that one type's panic restarts no other.
        let (supervisor, label) = (self.supervisor.clone(), format!("the controller of {name}"));
        let (report_failure, report) = (reporter(0), reporter(1));
        let attempt = move |_| start(Box::new(report.clone())).map(Ok);
        let supervised = async move { supervisor.supervise(&label, report_failure, attempt).await };
        let task = Task::spawn(&self.alive, supervised.instrument(spans::controller(name)));
        self.running.insert(name.into(), Running { parameters: parameters.clone(), troubles, task });
    }

    /// When this returns, the controller has no request in flight and no watch open.
    pub async fn stop(&self, name: &str) {
        if let Some((_, running)) = self.running.remove(name) {
            running.task.stop().await;
            tracing::info!(controller = name, "stopped");
        }
    }
}
