//! The controllers that run for types, by `name` for sync and `name/status` for status.

use std::sync::Arc;

use dashmap::DashMap;
use federation_runtime::{Key, Priority, Queue, Resource, Task};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::namespaces::Namespaces;

/// What a controller was started with. A change of any part restarts it.
#[derive(Clone, PartialEq)]
pub(super) struct Launch {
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
    /// Takes the config of a controller whose trouble has changed.
    queue: Arc<Queue>,
    running: DashMap<String, Running>,
}

struct Running {
    launch: Launch,
    trouble: Arc<Mutex<Option<String>>>,
    task: Task,
}

impl Controllers {
    pub fn new(alive: CancellationToken, queue: Arc<Queue>) -> Self {
        Self { alive, queue, running: DashMap::new() }
    }

    pub fn launch_of(&self, name: &str) -> Option<Launch> {
        self.running.get(name).map(|running| running.launch.clone())
    }

    pub fn trouble(&self, name: &str) -> Option<String> {
        self.running.get(name).and_then(|running| running.trouble.lock().clone())
    }

    /// Leaves a controller that has this launch alone, and replaces any other.
    pub async fn keep_running<Work>(&self, name: &str, launch: &Launch, start: impl FnOnce(ReportTrouble) -> Work)
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        if self.launch_of(name).as_ref() == Some(launch) {
            return;
        }
        self.stop(name).await;
        tracing::info!(controller = name, "starting");
        let trouble = Arc::new(Mutex::new(None));
        let (shared, queue, config) = (trouble.clone(), self.queue.clone(), launch.config.clone());
        let report = move |now: Option<String>| {
            if std::mem::replace(&mut *shared.lock(), now.clone()) != now {
                queue.push(config.clone(), Priority::Fresh);
            }
        };
        let task = Task::spawn(&self.alive, start(Box::new(report)));
        self.running.insert(name.into(), Running { launch: launch.clone(), trouble, task });
    }

    /// When this returns, the controller has no request in flight and no watch open.
    pub async fn stop(&self, name: &str) {
        if let Some((_, running)) = self.running.remove(name) {
            running.task.stop().await;
            tracing::info!(controller = name, "stopped");
        }
    }
}
