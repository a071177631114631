//! Keeps a monitor running for each KubeFedCluster, and publishes the fleet.

mod batching;
mod monitor;
mod probe_results;
mod status;
mod transport;

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::core::{KubeFedCluster, KubeFedClusterSpec};
use federation_link::server::Peers;
use federation_runtime::{
    Events, Key, Meta, Resource, Task,
    controller::{
        conditions::{Aspect, Reporter, some_of},
        reflector::{Contents, reflector},
        watch::Query,
    },
};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Secret;
use serde_json::json;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{
    monitor::{Monitor, Settings, Start},
    probe_results::ProbeResults,
};
use crate::{
    framework::{
        controller::{Context, Descriptor, related},
        rights::{READ, Right, RightScope},
        spans,
    },
    host::Host,
    shared::{
        fleet::{Access, ClusterObject, ConfigError, Connectivity, RegisteredMember, read_secret, to_cluster},
        renewals::Renewals,
    },
};

struct Controller {
    host: Arc<Host>,
    alive: CancellationToken,
    results: Arc<ProbeResults>,
    events: Arc<Events>,
    renewals: Renewals,
    peers: Arc<Peers>,
    monitors: BTreeMap<Key, Running>,
}

struct Running {
    uid: String,
    settings: watch::Sender<Settings>,
    task: Task,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    is_essential: true,
    settings: |configuration| json!(configuration.spec.cluster_health_check),
    apis: || vec![Resource::of::<KubeFedCluster>()],
    rights: Some(|| {
        let on_clusters = |verbs| Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), verbs);
        let secrets = Right::new(RightScope::System, Resource::of::<Secret>(), READ);
        vec![on_clusters(READ), on_clusters(&["patch"]).status(), secrets, Right::events(RightScope::System)]
    }),
    related: |configuration| vec![related(&Resource::of::<KubeFedCluster>(), &configuration.system_namespace, "")],
    withdraw: |shared, _| drop(shared.fleet.send_replace(Contents::Unknown(None))),
    ..Descriptor::new("clusters", |context| Box::pin(run(context).map(Ok)))
};

async fn run(Context { host, shared, conditions, alive, .. }: Context) {
    let query = |resource| Query::all(resource, Some(&host.system_namespace));
    let (mut clusters, watch_clusters) =
        reflector(host.api.clone(), query(Resource::of::<KubeFedCluster>()), ClusterObject::decode);
    let (mut secrets, watch_secrets) = reflector(host.api.clone(), query(Resource::of::<Secret>()), read_secret);
    let (events, write_events) = Events::new(&host.api, "kubefedcluster-controller".into());

    let mut controller = Controller {
        host,
        alive,
        results: Arc::default(),
        events: events.into(),
        renewals: shared.renewals.clone(),
        peers: shared.peers.clone(),
        monitors: BTreeMap::new(),
    };
    let reconcile = async move {
        // A standby leaves the members alone. With the fleet unknown, no other controller plans anything.
        controller.host.leading().await;
        tracing::info!("Starting cluster controller");
        let mut earlier = BTreeMap::new();
        loop {
            let known =
                clusters.borrow_and_update().known().and_then(|all| Ok((all, secrets.borrow_and_update().known()?)));
            let seen = known.as_ref().map(|(clusters, _)| clusters.clone()).unwrap_or_default();
            if has_gone_back(&earlier, &seen) {
                tracing::warn!("a KubeFedCluster has gone back, as after a restore of the host");
                return controller.host.restored.cancel();
            }
            earlier.clone_from(&seen);
            let contents = match known {
                Ok((clusters, secrets)) => Contents::Synced(controller.reconcile(clusters, &secrets).await),
                Err(cause) => Contents::Unknown(cause),
            };
            report(&conditions, &contents);
            if *shared.fleet.borrow() != contents {
                shared.fleet.send_replace(contents);
            }
            batching::pause(&seen, clusters.clone()).await;
            tokio::select! {
                biased;
                _ = clusters.changed() => {}
                _ = secrets.changed() => {}
                () = controller.results.changed() => {}
            }
        }
    };
    tokio::join!(watch_clusters, watch_secrets, write_events, reconcile);
}

/// Whether any KubeFedCluster is older than it was. Its labels and status are then not those that the term knows.
fn has_gone_back(earlier: &BTreeMap<Key, Arc<ClusterObject>>, now: &BTreeMap<Key, Arc<ClusterObject>>) -> bool {
    earlier.iter().any(|(key, earlier)| {
        let known = earlier.meta.resource_version;
        now.get(key).map(|now| now.meta.resource_version).is_some_and(|found| known != found && known.supersedes(found))
    })
}

/// Raises the fleet's conditions. Lost members degrade the installation, but never make it unavailable: the manager
/// still does all that it can.
fn report(conditions: &Reporter, fleet: &Contents<RegisteredMember>) {
    let members = |chosen: fn(&Connectivity) -> bool, state: &str| {
        let mut names = fleet
            .synced()?
            .values()
            .filter(|each| chosen(&each.connectivity))
            .map(|each| &each.cluster.name)
            .peekable();
        names.peek().is_some().then(|| format!("{state}: {}", some_of(names)))
    };
    conditions.set(
        Aspect::Degraded,
        "MembersNotReady",
        members(|connectivity| matches!(connectivity, Connectivity::Down(_)), "not ready"),
    );
    conditions.set(
        Aspect::Progressing,
        "Probing",
        members(|connectivity| matches!(connectivity, Connectivity::Probing), "not yet reached"),
    );
    let unknown = if let Contents::Unknown(cause) = fleet { cause.clone() } else { None };
    conditions.set(Aspect::Unavailable, "WatchFailed", unknown);
}

impl Controller {
    async fn reconcile(
        &mut self,
        mut clusters: BTreeMap<Key, Arc<ClusterObject>>,
        secrets: &BTreeMap<Key, Arc<Access>>,
    ) -> BTreeMap<Key, Arc<RegisteredMember>> {
        clusters.retain(|_, cluster| !cluster.meta.is_deleting());
        let gone = |key: &Key, running: &mut Running| clusters.get(key).is_none_or(|now| now.meta.uid != running.uid);
        for (key, running) in self.monitors.extract_if(.., gone).collect::<Vec<_>>() {
            running.task.stop().await;
            self.results.remove(key.name());
        }
        self.results.reserve_recorded_ids(
            clusters.iter().filter(|(key, _)| !self.monitors.contains_key(key)).map(|(_, new)| &**new),
        );

        let mut fleet = BTreeMap::new();
        for (key, cluster) in clusters {
            self.keep_monitored(key, &cluster, secrets).await;
            let Meta { name, uid, creation_timestamp, .. } = cluster.meta.clone();
            let registered = RegisteredMember {
                connectivity: self.results.connectivity(&name),
                cluster: to_cluster(&cluster),
                is_pull: cluster.spec.as_ref().is_ok_and(KubeFedClusterSpec::is_pull),
                uid,
                created: creation_timestamp.unwrap_or_default(),
            };
            fleet.insert(Key::new(None, &name), Arc::new(registered));
        }
        fleet
    }

    /// Starts the cluster's monitor, anew if its spec or its Secret calls for another connection.
    async fn keep_monitored(&mut self, key: Key, cluster: &Arc<ClusterObject>, secrets: &BTreeMap<Key, Arc<Access>>) {
        let access = cluster.spec.as_ref().map_err(ConfigError::new).and_then(|spec| {
            let secret = Key::new(key.namespace(), &spec.secret_ref.name);
            let missing = || {
                Err(ConfigError::new(format_args!(
                    "secret \"{secret}\" does not exist; create it, or join the member again"
                )))
            };
            secrets.get(&secret).map_or_else(missing, |access| (**access).clone())
        });
        let is_pull = cluster.spec.as_ref().is_ok_and(KubeFedClusterSpec::is_pull);
        let settings = Settings { cluster: cluster.clone(), access: Some(access).filter(|_| !is_pull) };
        if self.monitors.get(&key).is_some_and(|running| settings.offer_to(&running.settings)) {
            return;
        }
        let replaced = self.monitors.remove(&key);
        let start = if replaced.is_some() { Start::Afresh } else { Start::FromStatus };
        if let Some(replaced) = replaced {
            replaced.task.stop().await;
        }
        let monitor = Monitor {
            host: self.host.clone(),
            results: self.results.clone(),
            events: self.events.clone(),
            renewals: self.renewals.clone(),
            peers: self.peers.clone(),
            cluster: cluster.clone(),
        };
        let (settings, current) = watch::channel(settings);
        let task = Task::spawn(&self.alive, monitor.start(current, start).instrument(spans::member(key.name())));
        self.monitors.insert(key, Running { uid: cluster.meta.uid.clone(), settings, task });
    }
}
