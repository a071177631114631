//! Keeps each controller running, with the configuration of the moment, for one term.

use std::{pin::pin, sync::Arc, time::Duration};

use federation_runtime::{
    Api, Backoff, Failure, Fence, Task,
    client::{BrokenWatches, ClientOptions, Dialer},
    controller::conditions::{Aspect, Reporter},
};
use futures::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::service_account::Account;
use crate::{
    controllers::CONTROLLERS,
    framework::{
        configuration::Configuration,
        controller::{Context, Descriptor},
        process::{Installation, Process},
        spans,
    },
    host::Host,
    shared::Shared,
};

const DISCOVERY_RETRY: Backoff = Backoff { longest: Duration::from_secs(10), ..Backoff::DEFAULT };

/// One run of all controllers, from standing by to the loss of the lead.
pub(crate) struct Term {
    process: Arc<Process>,
    fence: Fence,
    restored: CancellationToken,
    broken_watches: BrokenWatches,
    tasks: Vec<Task>,
}

/// Runs one controller during a term.
struct Runner {
    descriptor: &'static Descriptor,
    process: Arc<Process>,
    shared: Arc<Shared>,
    fence: Fence,
    restored: CancellationToken,
    broken_watches: BrokenWatches,
}

impl Term {
    pub fn begin(process: &Arc<Process>, fence: Fence, restored: CancellationToken) -> Self {
        let (shared, broken_watches) = (Arc::<Shared>::default(), BrokenWatches::default());
        process.peers.send_replace(Arc::downgrade(&shared.peers));
        let (interval, mut delay) = (*process.options.borrow().controller_start_interval, Duration::ZERO);
        let start = |descriptor: &'static Descriptor| {
            let runner = Runner {
                descriptor,
                process: process.clone(),
                shared: shared.clone(),
                fence: fence.clone(),
                restored: restored.clone(),
                broken_watches: broken_watches.clone(),
            };
            let task = Task::spawn(
                &process.finished,
                runner.keep_running(delay).instrument(spans::controller(descriptor.name)),
            );
            delay += interval.mul_f64(1.0 + fastrand::f64());
            task
        };
        let tasks = CONTROLLERS.iter().map(start).collect();
        Self { process: process.clone(), fence, restored, broken_watches, tasks }
    }

    pub fn has_broken_watches(&self) -> bool {
        self.broken_watches.any()
    }

    /// Starts every controller again, with empty caches.
    pub async fn restart(&mut self) {
        self.end().await;
        *self = Self::begin(&self.process, self.fence.clone(), self.restored.clone());
    }

    pub async fn end(&mut self) {
        join_all(self.tasks.drain(..).map(Task::stop)).await;
    }
}

impl Runner {
    /// Starts the controller after `delay`, and again whenever its part of the configuration changes.
    async fn keep_running(self, delay: Duration) {
        let Some(installation) = self.process.installation.get() else { return };
        let starting = self.process.initial_lists.begin(format!("what {} watches", self.descriptor.name));
        sleep(delay).await;
        drop(starting);
        let mut configuration = installation.configuration.subscribe();
        loop {
            let current = configuration.borrow_and_update().clone();
            let started_with = self.restarts_for(&current);
            let changed = async { drop(configuration.wait_for(|now| self.restarts_for(now) != started_with).await) };
            let run = async {
                self.run(installation, &current).await;
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = changed => {}
                () = run => {}
            }
        }
    }

    /// The part of the configuration whose change restarts the controller.
    fn restarts_for(&self, configuration: &Configuration) -> impl PartialEq + Send + Sync + use<> {
        let Configuration { options, spec, .. } = configuration;
        let common = (
            options.host_limits(),
            options.member_limits(),
            options.use_service_account_credentials,
            spec.federation_id.clone(),
        );
        match configuration.why_off(self.descriptor.name) {
            Some(reason) => Err(reason.to_owned()),
            None => Ok((common, (self.descriptor.settings)(configuration))),
        }
    }

    async fn run(&self, installation: &Installation, configuration: &Arc<Configuration>) {
        let name = self.descriptor.name;
        if let Some(reason) = configuration.why_off(name) {
            (self.descriptor.withdraw)(&self.shared, configuration);
            return tracing::info!("not running: {reason}");
        }
        let conditions = self.process.findings.reporter(name);
        self.await_apis(&installation.api, &conditions).await;
        let report = |failure| self.report(&conditions, "ControllerFailed", failure);
        let attempt = |alive| self.attempt(installation, configuration, alive);
        self.process.supervisor.supervise(&format!("the controller {name}"), report, attempt).await;
    }

    /// Waits until the host serves the controller's APIs. Only a clear "no" makes it wait, since a controller can cope
    /// with a host that does not answer.
    async fn await_apis(&self, api: &Api, conditions: &Reporter) {
        for resource in (self.descriptor.apis)() {
            let mut rounds = 0;
            while let Ok(true) = api.lacks(&resource).await {
                let reason = format!(
                    "the controller {} is skipped until the host serves {}; run `federation install`",
                    self.descriptor.name,
                    resource.qualified_name()
                );
                if rounds == 0 {
                    tracing::warn!("{reason}");
                }
                self.report(conditions, "ApiMissing", Some(reason));
                rounds += 1;
                sleep(DISCOVERY_RETRY.after(rounds)).await;
            }
        }
        self.report(conditions, "ApiMissing", None);
    }

    fn report(&self, conditions: &Reporter, reason: &'static str, trouble: Option<String>) {
        conditions.set(Aspect::Unavailable, reason, trouble.clone().filter(|_| self.descriptor.is_essential));
        conditions.set(Aspect::Degraded, reason, trouble);
    }

    async fn attempt(
        &self,
        installation: &Installation,
        configuration: &Arc<Configuration>,
        alive: CancellationToken,
    ) -> Result<(), Failure> {
        let Descriptor { name, rights, run, .. } = self.descriptor;
        let start = |dialer: &Dialer| {
            tracing::debug!("starting");
            run(Context {
                host: self.host(installation, configuration, dialer.named(name)).into(),
                configuration: configuration.clone(),
                process: self.process.clone(),
                controllers: CONTROLLERS,
                shared: self.shared.clone(),
                conditions: self.process.findings.reporter(name),
                alive,
            })
        };
        if rights.is_none() || !configuration.options.use_service_account_credentials {
            return start(&installation.dialer).await;
        }
        let account = self.sign_in(installation, &configuration.system_namespace).await?;
        tokio::select! {
            biased;
            outcome = start(&account.dialer) => outcome,
            failure = account.stay_signed_in() => Err(failure),
        }
    }

    /// Waits for the controller's service account. The replica is unready meanwhile, unless it is a standby whose
    /// account is missing: the leader may have other flags and never make it, and a rolling update keeps that leader
    /// until this replica is ready.
    async fn sign_in(&self, installation: &Installation, namespace: &str) -> Result<Account, Failure> {
        let name = self.descriptor.name;
        let be_unready = || {
            let waiting = self.process.findings.reporter(name);
            let trouble = format!("the controller {name} is waiting for its service account");
            self.report(&waiting, "NoAccount", Some(trouble));
            (self.process.initial_lists.begin(format!("what {name} watches")), waiting)
        };
        let mut unready = be_unready();
        let mut signing_in = pin!(Account::sign_in(installation, namespace, name));
        if !self.fence.is_open() && Account::is_missing(installation, namespace, name).await? {
            drop(unready);
            tokio::select! {
                biased;
                account = &mut signing_in => return account,
                _ = self.fence.opened() => unready = be_unready(),
            }
        }
        let account = signing_in.await;
        drop(unready);
        account
    }

    fn host(&self, installation: &Installation, configuration: &Configuration, dialer: Dialer) -> Host {
        let Configuration { system_namespace, options, spec, .. } = configuration;
        let (fence, initial_lists) = (self.fence.clone(), self.process.initial_lists.clone());
        Host {
            api: Api::with_options(
                dialer,
                ClientOptions {
                    limits: options.host_limits(),
                    fence: fence.clone(),
                    initial_lists,
                    broken_watches: self.broken_watches.clone(),
                    ..ClientOptions::default()
                },
            ),
            member_options: ClientOptions { limits: options.member_limits(), fence, ..ClientOptions::default() },
            restored: self.restored.clone(),
            system_namespace: system_namespace.clone(),
            cluster_id: installation.cluster_id.clone(),
            federation_id: spec.federation_id.as_deref().unwrap_or(&installation.cluster_id).into(),
            config: spec.clone(),
        }
    }
}
