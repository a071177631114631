//! Starts, restarts and stops a sync controller for each FederatedTypeConfig.

mod release;
mod status;
mod verdict;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use dashmap::DashMap;
use federation_crds::{
    core::{FederatedTypeConfig, FederatedTypeConfigSpec},
    marks::TYPE_CONFIG_FINALIZER,
};
use federation_runtime::{
    ApiError, Backoff, Key, Priority, Queue, Resource, Task, Version,
    store::{Store, mirror},
    watch::Query,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use self::verdict::{TypeConfig, Verdict, federated_resource, judge, namespace_resource};
use crate::{
    clusters::Fleet,
    host::{Host, now},
    namespaces::Namespaces,
    sync,
};

struct Controller {
    host: Arc<Host>,
    fleet: Fleet,
    alive: CancellationToken,
    configs: Store<TypeConfig>,
    queue: Arc<Queue>,
    /// By the name of the config. Each task has its own child of `alive`.
    running: DashMap<String, Running>,
    namespaces: Mutex<Option<(Namespaces, Task)>>,
    progress: Mutex<HashMap<Key, Progress>>,
}

struct Running {
    /// The config's UID and generation, and its view of the FederatedNamespaces. A change of any restarts it.
    started_for: (String, i64, Option<Namespaces>),
    federated: Resource,
    /// Why the controller cannot work, while it cannot.
    trouble: Arc<Mutex<Option<String>>>,
    task: Task,
}

#[derive(Clone, Default)]
struct Progress {
    failures: u32,
    /// Our last write. Until the cache has it, a decision would repeat that write.
    written: Option<Version>,
    /// The UID and generation for which the objects have been let go.
    released: Option<(String, i64)>,
    release_failure: Option<String>,
}

pub(crate) async fn run(host: Arc<Host>, fleet: Fleet, alive: CancellationToken) {
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let (configs, watch) = mirror(host.api.clone(), query, verdict::decode);
    let controller = Controller {
        host,
        fleet,
        alive,
        configs,
        queue: Arc::default(),
        running: DashMap::new(),
        namespaces: Mutex::default(),
        progress: Mutex::default(),
    };
    let work = controller.queue.work(controller.host.api.limiter(), |key, _| controller.handle(key));
    tokio::join!(watch, controller.notice_changes(), work);
}

impl Controller {
    /// Configs depend on each other and are few, so any change has all of them looked at.
    async fn notice_changes(&self) {
        let (mut configs, mut known) = (self.configs.clone(), BTreeMap::new());
        while configs.changed().await.is_ok() {
            let Ok(current) = configs.borrow_and_update().known() else { continue };
            known.keys().chain(current.keys()).for_each(|key: &Key| self.queue.push(key.clone(), Priority::Fresh));
            known = current;
        }
    }

    async fn handle(&self, key: Key) {
        let Ok(all) = self.configs.borrow().known() else { return };
        let namespaces = self.follow_namespaces(&all);
        let mut progress = self.progress.lock().remove(&key).unwrap_or_default();
        let Some(config) = all.get(&key) else {
            return self.stop(key.name()).await;
        };
        let verdict = judge(config, &all, self.host.confined_to().is_some());
        match self.reconcile(config, &verdict, namespaces, &mut progress).await {
            Ok(()) => progress.failures = 0,
            Err(error) => {
                if !error.is_conflict() && !error.is_not_found() {
                    tracing::warn!(r#type = key.name(), %error, "cannot reconcile the FederatedTypeConfig");
                }
                progress.failures += 1;
                self.queue.push_after(key.clone(), Backoff::DEFAULT.after(progress.failures), Priority::Fresh);
            }
        }
        self.progress.lock().insert(key, progress);
    }

    async fn reconcile(
        &self,
        config: &TypeConfig,
        verdict: &Verdict,
        namespaces: Option<Namespaces>,
        progress: &mut Progress,
    ) -> Result<(), ApiError> {
        let meta = &config.meta;
        if progress.written.take().is_some_and(|written| written.supersedes(meta.resource_version)) {
            self.queue.push_after(meta.key(), Backoff::DEFAULT.first, Priority::Fresh);
            return Ok(());
        }
        let resource = Resource::of::<FederatedTypeConfig>();
        let mut version = meta.resource_version;
        let set_finalizer = |version, present| {
            self.host.set_finalizer(
                resource.path(&meta.key()),
                (&meta.finalizers, version),
                TYPE_CONFIG_FINALIZER,
                present,
            )
        };
        let has_finalizer = meta.finalizers.iter().any(|each| each == TYPE_CONFIG_FINALIZER);
        let accepted = config.spec.as_ref().ok().filter(|_| !matches!(verdict, Verdict::Refused { .. }));
        if accepted.is_some() && !has_finalizer && !meta.is_deleting() {
            version = *progress.written.insert(set_finalizer(version, true).await?.resource_version);
        }

        match accepted.filter(|_| *verdict == Verdict::Run) {
            Some(spec) => self.start(config, spec, namespaces).await?,
            None => self.stop(&meta.name).await,
        }

        let trouble = self.running.get(&meta.name).and_then(|running| running.trouble.lock().clone());
        let status =
            status::compose(config, verdict, trouble.as_deref().or(progress.release_failure.as_deref()), now());
        if config.status.as_ref() != Some(&status) {
            let patch = json!({"metadata": {"resourceVersion": version.to_string()}, "status": status});
            version = *progress
                .written
                .insert(self.host.patch(resource.status_path(&meta.key()), &patch).await?.resource_version);
        }

        let this = Some((meta.uid.clone(), meta.generation));
        if let Some(spec) = accepted.filter(|_| *verdict == Verdict::Off && progress.released != this) {
            let released = release::release_objects(&self.host, &federated_resource(spec)).await;
            let failure =
                released.as_ref().err().map(|error| format!("cannot remove finalizers: {}", error.without_values()));
            if std::mem::replace(&mut progress.release_failure, failure.clone()) != failure {
                self.queue.push(meta.key(), Priority::Fresh);
            }
            released?;
            progress.released = this;
        } else {
            progress.release_failure = None;
        }
        if has_finalizer && meta.is_deleting() {
            set_finalizer(version, false).await?;
        }
        Ok(())
    }

    async fn start(
        &self,
        config: &TypeConfig,
        spec: &FederatedTypeConfigSpec,
        namespaces: Option<Namespaces>,
    ) -> Result<(), ApiError> {
        let name = &config.meta.name;
        let namespaces = namespaces.filter(|_| spec.target_type.is_namespaced());
        let started_for = (config.meta.uid.clone(), config.meta.generation, namespaces.clone());
        let current =
            self.running.get(name).map(|running| (running.started_for == started_for, running.federated.clone()));
        let federated = federated_resource(spec);
        match current {
            Some((true, _)) => return Ok(()),
            Some((false, previous)) => {
                self.stop(name).await;
                if previous.qualified_name() != federated.qualified_name() {
                    release::release_objects(&self.host, &previous).await?;
                }
            }
            None => {}
        }

        tracing::info!(r#type = name, "starting the sync controller");
        let trouble = Arc::new(Mutex::new(None));
        let report = {
            let (trouble, queue, key) = (trouble.clone(), self.queue.clone(), config.meta.key());
            move |now: Option<String>| {
                if std::mem::replace(&mut *trouble.lock(), now.clone()) != now {
                    queue.push(key.clone(), Priority::Fresh);
                }
            }
        };
        let inputs = sync::Inputs { host: self.host.clone(), fleet: self.fleet.clone(), namespaces };
        let task = Task::spawn(&self.alive, sync::run(inputs, spec.clone(), federated.clone(), report));
        self.running.insert(name.clone(), Running { started_for, federated, trouble, task });
        Ok(())
    }

    /// When this returns, the controller has no request in flight and no watch open.
    async fn stop(&self, name: &str) {
        if let Some((_, running)) = self.running.remove(name) {
            running.task.stop().await;
            tracing::info!(r#type = name, "stopped the sync controller");
        }
    }

    /// Keeps one watch of FederatedNamespaces for all types, while there is a `namespaces` config.
    fn follow_namespaces(&self, all: &BTreeMap<Key, Arc<TypeConfig>>) -> Option<Namespaces> {
        let wanted = namespace_resource(all).filter(|_| self.host.confined_to().is_none());
        let mut following = self.namespaces.lock();
        if following.as_ref().map(|(namespaces, _)| &namespaces.resource) != wanted.as_ref() {
            *following = wanted.map(|resource| {
                let (namespaces, follow) = Namespaces::follow(self.host.clone(), resource);
                (namespaces, Task::spawn(&self.alive, follow))
            });
        }
        following.as_ref().map(|(namespaces, _)| namespaces.clone())
    }
}
