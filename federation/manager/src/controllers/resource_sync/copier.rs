//! Resource sync for one kind.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use federation_crds::{
    core::{KubeFedConfig, SyncedKind},
    marks::ON_IMMUTABLE_ANNOTATION,
};
use federation_deliver::{Connection, MemberClient, Notice, Notify, PushMember, SyncStatus, TypeSync, TypeSyncSpec};
use federation_plan::{
    Problem, Reason,
    copy::{AdoptionPolicy, Desired, History, Replace},
    kinds::Target,
    render::{Manifest, SourceMark},
    resource_sync::{Content, Route, SourceRefusal},
    shorten,
    source::{ApplyOptions, PausedOn},
};
use federation_runtime::{
    Key, Meta, Priority,
    controller::{
        conditions::{Aspect, Reporter, some_of},
        reflector::{Contents, Store, reflector},
        watch::Query,
    },
};
use futures::future::OptionFuture;
use parking_lot::Mutex;

use super::{reaches_members, resource_of};
use crate::{
    framework::controller::Context,
    host::Host,
    shared::{
        fleet::Connectivity,
        garbage::Garbage,
        members::{self, MemberHandles},
    },
};

/// The pause after each round, which merges a burst of results into one.
const PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PROBLEM: usize = 300;

/// The objects of the system namespace. One that no entry names is `None`.
type Sources = Store<Option<Result<Content, SourceRefusal>>>;

pub(super) struct Copier {
    spec: Arc<TypeSyncSpec>,
    /// The mark on the copies. It is the same for every copy and for all time, so that a source which is made anew
    /// still updates its copies.
    source: Arc<SourceMark>,
    routes: Vec<Route>,
    invalid_entries: BTreeSet<String>,
    system_namespace: String,
    on_host: Option<Arc<dyn TypeSync>>,
    handles: Mutex<MemberHandles>,
    /// Every name that has had a desired state, or under which a copy was found.
    known: Arc<Mutex<BTreeSet<Key>>>,
    wake: Arc<tokio::sync::Notify>,
    conditions: Reporter,
}

/// One cluster, and the copies that the routes want there.
struct Destination<'a> {
    name: &'a str,
    type_sync: &'a dyn TypeSync,
    is_host: bool,
    paused: bool,
    wanted: BTreeSet<Key>,
}

impl Copier {
    pub async fn run(Context { host, shared, process, .. }: &Context, kind: SyncedKind) {
        let mut copier = Self::new(host, kind, process.findings.reporter(super::CONTROLLER.name));
        let names: BTreeSet<String> = copier.routes.iter().map(|route| route.name.clone()).collect();
        let named = |meta: Meta, json: &[u8]| names.contains(&meta.name).then(|| Content::of(kind, json));
        let query = Query::all(resource_of(kind), Some(&host.system_namespace));
        let (sources, watch_sources) = reflector(host.api.clone(), query, named);

        let notify = copier.notifier();
        let deliver_on_host = copier.routes.iter().any(|route| route.on_host().next().is_some()).then(|| {
            let itself = PushMember::new(&Connection::over(host.api.clone()));
            let (type_sync, work) = itself.open(copier.spec.clone(), notify.clone());
            copier.on_host = Some(type_sync);
            work
        });
        let copier = &copier;
        let deliver_to_members = reaches_members(&host.config).then(|| {
            members::follow(shared.fleet.subscribe(), |known| {
                let Ok(members) = known else { return Vec::new() };
                copier.wake.notify_one();
                members::update_handles(&mut copier.handles.lock(), members, &copier.spec, &notify)
            })
        });
        tokio::join!(
            watch_sources,
            OptionFuture::from(deliver_on_host),
            OptionFuture::from(deliver_to_members),
            copier.follow(sources),
            shared.garbage.answer(|_| copier.leftovers()),
        );
    }

    fn new(host: &Host, kind: SyncedKind, conditions: Reporter) -> Self {
        let (mut routes, mut invalid_entries) = (Vec::new(), BTreeSet::new());
        for entry in host.config.resource_sync.iter().filter(|entry| entry.kind == kind) {
            match Route::of(entry, &host.system_namespace, host.config.scope) {
                Ok(route) => routes.push(route),
                Err(cause) => drop(invalid_entries.insert(format!("{} {} ({cause})", kind.name(), entry.name))),
            }
        }
        // No federation can have this id. So these copies and those of federated objects are foreign to each other.
        let federation_id: Arc<str> = format!("{}:resource-sync", host.federation_id).into();
        let spec = TypeSyncSpec {
            target: Target::new("", "v1", kind.name()),
            resource: resource_of(kind),
            namespace: host.confined_to().map(Into::into),
            federation_id: federation_id.clone(),
            policy: AdoptionPolicy { adopt: false, overwrite: false, host_namespaces: false, marked_only: true },
            collects_status: false,
            observes_only: false,
        };
        Self {
            spec: spec.into(),
            source: SourceMark::new(federation_id, KubeFedConfig::NAME, 0).into(),
            routes,
            invalid_entries,
            system_namespace: host.system_namespace.clone(),
            on_host: None,
            handles: Mutex::default(),
            known: Arc::default(),
            wake: Arc::default(),
            conditions,
        }
    }

    fn notifier(&self) -> Notify {
        let (known, wake) = (self.known.clone(), self.wake.clone());
        Arc::new(move |notice| match notice {
            Notice::Unplanned(copy) => drop(known.lock().insert(copy.clone())),
            Notice::Progress(_) | Notice::Listed => wake.notify_one(),
            Notice::Minor(_) => {}
        })
    }

    async fn follow(&self, mut sources: Sources) {
        let (mut manifests, mut is_stale) = (BTreeMap::new(), true);
        loop {
            if is_stale {
                manifests = self.render(&sources.borrow_and_update());
            }
            self.set_desired(&manifests);
            tokio::time::sleep(PAUSE).await;
            is_stale = tokio::select! {
                Ok(()) = sources.changed() => true,
                () = self.wake.notified() => false,
            };
        }
    }

    /// The manifest of every copy whose source is there and may be copied.
    fn render(&self, sources: &Contents<Option<Result<Content, SourceRefusal>>>) -> BTreeMap<Key, Arc<Manifest>> {
        let (mut manifests, mut unusable) = (BTreeMap::new(), self.invalid_entries.clone());
        for route in &self.routes {
            let key = Key::new(Some(&self.system_namespace), &route.name);
            let content = match sources {
                Contents::Unknown(None) => continue,
                Contents::Unknown(Some(cause)) => Err(cause.to_string()),
                Contents::Synced(all) => match all.get(&key).and_then(|found| found.as_ref().as_ref()) {
                    Some(found) => found.as_ref().map_err(ToString::to_string),
                    None => Err("it is not in the system namespace".into()),
                },
            };
            let rendered = route.namespaces().try_for_each(|namespace| {
                let manifest = content
                    .clone()?
                    .render(&self.spec.target, namespace, &route.name)
                    .map_err(|problem| problem.message)?;
                manifests.insert(Key::new(Some(namespace), &route.name), manifest);
                Ok::<_, String>(())
            });
            unusable.extend(rendered.err().map(|cause| format!("{} {} ({cause})", self.spec.target.kind, route.name)));
        }
        self.raise("SourceUnusable", "not copied, and any copies stay as they are", &unusable);
        manifests
    }

    /// Gives every destination its desired state. Giving the same again changes nothing, so this also serves to collect
    /// the results.
    fn set_desired(&self, manifests: &BTreeMap<Key, Arc<Manifest>>) {
        let known = {
            let mut known = self.known.lock();
            known.extend(manifests.keys().cloned());
            known.clone()
        };
        let mut failed = BTreeSet::new();
        for Destination { name, type_sync, paused, wanted, .. } in self.destinations(&self.handles.lock()) {
            for copy in &known {
                let desired = manifests.get(copy).filter(|_| wanted.contains(copy)).map(|manifest| Desired::Present {
                    manifest: manifest.clone(),
                    source: self.source.clone(),
                    options: ApplyOptions { paused: paused.then_some(PausedOn::Cluster), ..ApplyOptions::default() },
                    // There is no inventory, so the copy is read first. That spares a refused write at each start where
                    // another object has the name.
                    history: History::Namesake,
                    replace: Replace::No,
                });
                type_sync.set_desired(copy, desired.map(Arc::new), Priority::Low);
                if let SyncStatus::Problem(problem) = type_sync.status(copy)
                    && problem.reason != Reason::Paused
                {
                    failed.insert(format!("{} {copy} in {name} ({})", self.spec.target.kind, explain(&problem)));
                }
            }
        }
        self.raise("CopyFailed", "not up to date", &failed);
    }

    fn leftovers(&self) -> Garbage {
        let (known, mut garbage) = (self.known.lock().clone(), Garbage::default());
        let handles = self.handles.lock();
        let destinations = self.destinations(&handles);
        // A host that is also a member is two destinations.
        let on_host = destinations.iter().filter(|each| each.is_host).flat_map(|each| &each.wanted).cloned().collect();
        for Destination { name, type_sync, is_host, wanted, .. } in &destinations {
            let left =
                known.difference(if *is_host { &on_host } else { wanted }).filter(|copy| type_sync.has_copy(copy));
            garbage.strays.extend(left.map(|copy| format!("{} {copy} in {name}", self.spec.target.kind)));
        }
        garbage
    }

    fn destinations<'a>(&'a self, handles: &'a MemberHandles) -> Vec<Destination<'a>> {
        let copy = |route: &Route, namespace: &str| Key::new(Some(namespace), &route.name);
        let on_host: BTreeSet<Key> =
            self.routes.iter().flat_map(|route| route.on_host().map(move |it| copy(route, it))).collect();
        let mut destinations = Vec::new();
        for (name, handle) in handles {
            let (Some(type_sync), Connectivity::Up { is_host, .. }) =
                (handle.type_sync(), &handle.registered.connectivity)
            else {
                continue;
            };
            let member = &handle.registered.cluster;
            let routes = self.routes.iter();
            let wanted = routes.flat_map(|route| route.on_member(member, *is_host).map(move |it| copy(route, it)));
            destinations.push(Destination {
                name,
                type_sync,
                is_host: *is_host,
                paused: member.paused,
                wanted: wanted.collect(),
            });
        }
        let on_host_sync = self.on_host.as_deref();
        destinations.extend(on_host_sync.map(|type_sync| Destination {
            name: "the host",
            type_sync,
            is_host: true,
            paused: false,
            wanted: on_host,
        }));
        destinations
    }

    fn raise(&self, reason: &'static str, what: &str, problems: &BTreeSet<String>) {
        let listed = some_of(problems.iter().map(|problem| shorten(problem, LONGEST_PROBLEM)));
        self.conditions.set(Aspect::Degraded, reason, (!listed.is_empty()).then(|| format!("{what}: {listed}")));
    }
}

/// The text of a problem. The usual remedy for an immutable field is an annotation on a federated object, and here
/// there is none.
fn explain(problem: &Problem) -> String {
    match problem.to_string() {
        words if words.contains(ON_IMMUTABLE_ANNOTATION) => "it cannot be changed; delete it to get a new one".into(),
        words => words,
    }
}
