//! Starts, restarts and stops the sync and status controllers of each FederatedTypeConfig.

mod descriptor;
mod finalizers;
mod running;
mod status;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use federation_crds::{
    core::{ControllerState, FederatedTypeConfig, FederatedTypeConfigSpec},
    marks::TYPE_CONFIG_FINALIZER,
};
use federation_runtime::{
    ApiError, Backoff, Key, Meta, Priority, Queue, Resource, Task, Version,
    controller::{
        conditions::{Aspect, Reporter, some_of},
        reflector::{Contents, Store, reflector},
        watch::Query,
    },
};
use futures::future::OptionFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub(crate) use self::descriptor::CONTROLLER;
use self::{
    descriptor::{honours_splits, schedules, unattended_policies},
    running::{Controllers, StartParameters},
};
use crate::{
    framework::{
        controller::Context,
        metrics::{Outcome, Reconciles},
        spans,
    },
    host::{Finalizers, Generation, Host, now},
    propagation::{guard::Guard, sync},
    shared::{
        fleet::Fleet,
        garbage::GarbageSources,
        namespaces::Namespaces,
        preferences::SchedulerHandle,
        rollouts::Rollouts,
        type_configs::{
            Enablement, TypeConfig, decode_type_config, enablement, federated_resource, namespace_resource,
            workload_types,
        },
    },
};

struct Controller {
    host: Arc<Host>,
    fleet: Fleet,
    garbage: GarbageSources,
    guard: Arc<Guard>,
    scheduler: Option<SchedulerHandle>,
    rollouts: Rollouts,
    conditions: Reporter,
    alive: CancellationToken,
    configs: Store<TypeConfig>,
    queue: Arc<Queue>,
    reconciles: Reconciles,
    controllers: Controllers,
    namespaces: Mutex<Option<(Namespaces, Task)>>,
    progress: Mutex<HashMap<Key, Progress>>,
}

/// What is kept of one config between reconciles.
#[derive(Clone, Default)]
struct Progress {
    failures: u32,
    /// The version of our last write. Until the cache has it, a reconcile would repeat that write.
    written: Option<Version>,
    /// The generation for which our finalizer has been removed from the objects.
    finalizers_removed: Option<Generation>,
    finalizer_failure: Option<String>,
}

async fn run(Context { host, configuration, process, shared, conditions, alive, .. }: Context) {
    let query = Query::all(Resource::of::<FederatedTypeConfig>(), Some(&host.system_namespace));
    let (configs, watch) = reflector(host.api.clone(), query, decode_type_config);
    let queue = Arc::new(Queue::named("federatedtypeconfig"));
    let (guard, follow_approvals) = Guard::follow(host.clone(), configs.clone());
    let controller = Controller {
        guard,
        reconciles: Reconciles::new("federatedtypeconfig", host.api.limiter()),
        controllers: Controllers::new(alive.clone(), process.supervisor.clone(), queue.clone()),
        host,
        fleet: shared.fleet.subscribe(),
        garbage: shared.garbage.clone(),
        scheduler: honours_splits(&configuration).then(|| shared.scheduler.clone()),
        rollouts: shared.rollouts.clone(),
        conditions,
        alive,
        configs,
        queue,
        namespaces: Mutex::default(),
        progress: Mutex::default(),
    };
    let work = controller.queue.work(controller.host.api.limiter(), |key, _| {
        let span = spans::object("FederatedTypeConfig", &key);
        controller.handle(key).instrument(span)
    });
    let take_the_lead = async {
        controller.host.leading().await;
        let configs = controller.configs.borrow().known().unwrap_or_default();
        configs.into_keys().for_each(|key| controller.queue.push(key, Priority::High));
    };
    let unscheduled = controller.scheduler.as_ref().filter(|_| !schedules(&configuration));
    // The preferences that were cached before the feature gate went off may be of any age.
    if let Some(scheduler) = unscheduled {
        scheduler.preferences.send_replace(Contents::Unknown(None));
    }
    let follow_splits = OptionFuture::from(unscheduled.map(|scheduler| scheduler.follow(&controller.host)));
    let follow_policies =
        controller.rollouts.follow(&controller.host, unattended_policies(&configuration).map(Into::into));
    let follow_tombstones = controller.rollouts.mirror_tombstones(&controller.host);
    let follow_inputs = async { tokio::join!(follow_policies, follow_tombstones, follow_splits, follow_approvals) };
    tokio::join!(follow_inputs, watch, controller.notice_changes(), work, take_the_lead);
}

fn status_name(name: &str) -> String {
    format!("{name}/status")
}

impl Controller {
    /// Queues all configs at any change, because they are few and depend on each other.
    async fn notice_changes(&self) {
        let (mut configs, mut known) = (self.configs.clone(), BTreeMap::new());
        while configs.changed().await.is_ok() {
            let listed = configs.borrow_and_update().known();
            self.conditions.set(Aspect::Unavailable, "WatchFailed", listed.as_ref().err().cloned().flatten());
            let Ok(current) = listed else { continue };
            known.keys().chain(current.keys()).for_each(|key: &Key| self.queue.push(key.clone(), Priority::High));
            let scope = self.host.config.scope;
            let types = workload_types(&current, scope, self.follow_namespaces(&current).as_ref());
            self.rollouts.set_types(types.iter().map(|each| each.federated.clone()).collect());
            if let Some(scheduler) = &self.scheduler {
                scheduler.set_types(types);
            }
            known = current;
        }
    }

    async fn handle(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        let Ok(all) = self.configs.borrow().known() else { return reconcile.note(Outcome::NotSynced) };
        let namespaces = self.follow_namespaces(&all);
        let mut progress = self.progress.lock().remove(&key).unwrap_or_default();
        let Some(config) = all.get(&key) else {
            self.stop(key.name()).await;
            return self.report_troubles();
        };
        let enablement = enablement(config, &all, self.host.config.scope);
        match self.reconcile(config, &enablement, namespaces, &mut progress).await {
            Ok(()) => progress.failures = 0,
            Err(error) => {
                if !error.is_conflict() && !error.is_missing() {
                    tracing::warn!(%error, "cannot reconcile the FederatedTypeConfig");
                }
                reconcile.note(Outcome::of(&error));
                progress.failures += 1;
                self.queue.push_after(key.clone(), Backoff::DEFAULT.after(progress.failures), Priority::High);
            }
        }
        self.progress.lock().insert(key, progress);
        self.report_troubles();
    }

    fn report_troubles(&self) {
        let troubled = self.controllers.troubled();
        let message = format!("these cannot work, and their FederatedTypeConfigs say why: {}", some_of(&troubled));
        self.conditions.set(Aspect::Degraded, "TypesFailing", (!troubled.is_empty()).then_some(message));
    }

    async fn reconcile(
        &self,
        config: &TypeConfig,
        enablement: &Enablement,
        namespaces: Option<Namespaces>,
        progress: &mut Progress,
    ) -> Result<(), ApiError> {
        let meta = &config.meta;
        if progress.written.take().is_some_and(|written| written.supersedes(meta.resource_version)) {
            self.queue.push_after(meta.key(), Backoff::DEFAULT.first, Priority::High);
            return Ok(());
        }
        let resource = Resource::of::<FederatedTypeConfig>();
        let mut version = meta.resource_version;
        let (path, finalizers) =
            (|| resource.path(&meta.key()), |version| Finalizers { names: meta.finalizers.clone(), version });
        let has_finalizer = meta.finalizers.iter().any(|each| each == TYPE_CONFIG_FINALIZER);
        let accepted = config.spec.as_ref().ok().filter(|_| !matches!(enablement, Enablement::Refused { .. }));
        if !self.host.leads() {
            // A standby runs a type's controllers for their caches, once a leader has taken the config on.
            return if has_finalizer {
                self.run_controllers(config, enablement, namespaces).await.map(drop)
            } else {
                Ok(())
            };
        }
        if accepted.is_some() && !has_finalizer && !meta.is_deleting() {
            let written = self.host.add_finalizer(path(), &finalizers(version), TYPE_CONFIG_FINALIZER).await?;
            version = *progress.written.insert(written.resource_version);
        }

        let status_controller = self.run_controllers(config, enablement, namespaces).await?;
        let trouble =
            self.controllers.trouble(&meta.name).or_else(|| self.controllers.trouble(&status_name(&meta.name)));
        let status = status::compose(
            config,
            enablement,
            status_controller,
            trouble.as_deref().or(progress.finalizer_failure.as_deref()),
            now(),
        );
        if config.status.as_ref() != Some(&status) {
            let patch = json!({"metadata": {"resourceVersion": version.to_string()}, "status": status});
            let written = self.host.patch(resource.status_path(&meta.key()), &patch).await?;
            version = *progress.written.insert(written.resource_version);
        }

        match accepted
            .filter(|_| *enablement == Enablement::Off && progress.finalizers_removed != Some(Generation::of(meta)))
        {
            Some(spec) => self.remove_objects_finalizers(meta, spec, progress).await?,
            None => progress.finalizer_failure = None,
        }
        if has_finalizer && meta.is_deleting() {
            self.host.remove_finalizer(path(), &finalizers(version), TYPE_CONFIG_FINALIZER).await?;
        }
        Ok(())
    }

    /// Removes our finalizer from the objects of a type that is switched off, so that they can be deleted without it.
    async fn remove_objects_finalizers(
        &self,
        config: &Meta,
        spec: &FederatedTypeConfigSpec,
        progress: &mut Progress,
    ) -> Result<(), ApiError> {
        let outcome = finalizers::remove_sync_finalizers(&self.host, &federated_resource(spec)).await;
        let failure =
            outcome.as_ref().err().map(|error| format!("cannot remove finalizers: {}", error.without_values()));
        if std::mem::replace(&mut progress.finalizer_failure, failure.clone()) != failure {
            // The next reconcile puts the failure, or its end, into the status.
            self.queue.push(config.key(), Priority::High);
        }
        outcome?;
        progress.finalizers_removed = Some(Generation::of(config));
        Ok(())
    }

    /// Starts, restarts or stops the config's two controllers. Returns the state of the status controller.
    async fn run_controllers(
        &self,
        config: &TypeConfig,
        enablement: &Enablement,
        namespaces: Option<Namespaces>,
    ) -> Result<ControllerState, ApiError> {
        let (meta, sync_name, status_name) = (&config.meta, &config.meta.name, status_name(&config.meta.name));
        let Some(spec) = config
            .spec
            .as_ref()
            .ok()
            .filter(|_| matches!(enablement, Enablement::Run | Enablement::Off) && !meta.is_deleting())
        else {
            self.stop(sync_name).await;
            return Ok(ControllerState::NotRunning);
        };
        let parameters = StartParameters {
            config: meta.key(),
            uid: meta.uid.clone(),
            generation: meta.generation,
            federated: federated_resource(spec),
            namespaces: namespaces
                .filter(|_| spec.target_type.is_namespaced() || meta.name == FederatedTypeConfig::NAMESPACES),
        };
        let previous = self.controllers.parameters_of(sync_name).map(|previous| previous.federated);
        if let Some(previous) =
            previous.filter(|previous| previous.qualified_name() != parameters.federated.qualified_name())
        {
            self.stop(sync_name).await;
            if self.host.leads() {
                finalizers::remove_sync_finalizers(&self.host, &previous).await?;
            }
        }

        let (host, fleet) = (&self.host, &self.fleet);
        if *enablement == Enablement::Run {
            let inputs = sync::Dependencies {
                scheduler: self.scheduler.clone(),
                rollouts: self.rollouts.clone(),
                host: host.clone(),
                fleet: fleet.clone(),
                garbage: self.garbage.clone(),
                guard: self.guard.clone(),
                namespaces: parameters.namespaces.clone(),
            };
            let (spec, federated) = (spec.clone(), parameters.federated.clone());
            let start = move |report| sync::run(inputs.clone(), spec.clone(), federated.clone(), report);
            self.controllers.keep_running(sync_name, &parameters, start).await;
        } else {
            self.controllers.stop(sync_name).await;
        }
        let Some(status_type) = spec.status_type.clone().filter(|_| spec.collects_status()) else {
            self.controllers.stop(&status_name).await;
            return Ok(ControllerState::NotRunning);
        };
        let (host, fleet, spec) = (host.clone(), fleet.clone(), spec.clone());
        let start = move |report| {
            crate::propagation::status::run(host.clone(), fleet.clone(), spec.clone(), status_type.clone(), report)
        };
        self.controllers.keep_running(&status_name, &parameters, start).await;
        Ok(ControllerState::Running)
    }

    async fn stop(&self, name: &str) {
        self.controllers.stop(name).await;
        self.controllers.stop(&status_name(name)).await;
    }

    /// Keeps one watch of FederatedNamespaces for all types, while they have a type.
    fn follow_namespaces(&self, all: &BTreeMap<Key, Arc<TypeConfig>>) -> Option<Namespaces> {
        let wanted = namespace_resource(all, self.host.config.scope);
        let mut following = self.namespaces.lock();
        if following.as_ref().map(|(namespaces, _)| &namespaces.resource) != wanted.as_ref() {
            *following = wanted.map(|resource| {
                let (namespaces, follow) = Namespaces::follow(self.host.clone(), resource);
                (namespaces, Task::spawn(&self.alive, follow))
            });
        }
        let config = all.values().find(|config| config.meta.name == FederatedTypeConfig::NAMESPACES);
        let scope = self.host.config.scope;
        let are_propagated = config.is_some_and(|config| enablement(config, all, scope) == Enablement::Run);
        following.as_ref().map(|(namespaces, _)| Namespaces { are_propagated, ..namespaces.clone() })
    }
}
