//! Both ends of the link in one process, over a member that obeys at once.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use federation_deliver::{Answer, Connection, MemberClient, Notice, Notify, Query, SyncStatus, TypeSync, TypeSyncSpec};
use federation_plan::{
    Digest,
    copy::{AdoptionPolicy, Desired, History, Observed, Removal, Replace},
    kinds::Target,
    render::{Manifest, SourceMark},
    source::ApplyOptions,
};
use federation_runtime::{Api, ApiError, Fence, FenceHandle, Key, Priority, Resource, client::Dialer};
use futures::{StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    LinkError, Pipe,
    agent::{Client, Snapshot},
    server::{Agent, Delivery, Peer, Peers},
    wire::{self, Down, Up},
};

/// The copies of the one type, and their desired state.
#[derive(Default)]
pub struct Cluster {
    pub copies: BTreeMap<Key, Digest>,
    pub desired: HashMap<Key, Desired>,
    pub writes: usize,
    notify: Option<Notify>,
}

#[derive(Clone, Default)]
pub struct FakeMember(pub Arc<Mutex<Cluster>>);

impl FakeMember {
    pub fn has(&self, name: &str) -> Option<Digest> {
        self.0.lock().copies.get(&key(name)).copied()
    }

    pub fn delete_by_hand(&self, name: &str) {
        self.change(&key(name), |cluster| _ = cluster.copies.remove(&key(name)));
    }

    fn change(&self, key: &Key, change: impl FnOnce(&mut Cluster)) {
        let mut cluster = self.0.lock();
        change(&mut cluster);
        let before = cluster.copies.get(key).copied();
        let after = match cluster.desired.get(key).filter(|desired| desired.options().paused.is_none()) {
            Some(Desired::Present { manifest, options, .. }) => {
                before.filter(|_| options.remembered).or(Some(manifest.digest()))
            }
            Some(Desired::Absent { permit: Some(_), .. }) => None,
            _ => before,
        };
        cluster.writes += usize::from(before != after);
        cluster.copies.remove(key);
        cluster.copies.extend(after.map(|digest| (key.clone(), digest)));
        cluster.notify.iter().for_each(|notify| notify(Notice::Progress(key)));
    }
}

impl MemberClient for FakeMember {
    fn open(&self, _: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>) {
        let mut cluster = self.0.lock();
        (cluster.desired, cluster.notify) = (HashMap::new(), Some(notify));
        (Arc::new(self.clone()), Box::pin(std::future::pending()))
    }

    /// Answers as an agent does that cannot look at every type in a namespace, nor for a copy's claims.
    fn query(&self, query: Query, _: Duration) -> BoxFuture<'_, Result<Answer, ApiError>> {
        Box::pin(std::future::ready(match query {
            Query::OwnObjects { .. } | Query::DependentClaims { .. } => {
                Err(ApiError::Transport(wire::UNKNOWN_QUESTION.into()))
            }
            Query::NamespaceOccupants { .. } => Ok(Answer::Occupants(Vec::new())),
            _ => Ok(Answer::Absent),
        }))
    }
}

impl TypeSync for FakeMember {
    fn set_desired(&self, key: &Key, desired: Option<Arc<Desired>>, _: Priority) {
        self.change(key, |cluster| {
            cluster.desired.remove(key);
            cluster.desired.extend(desired.map(|desired| (key.clone(), Arc::unwrap_or_clone(desired))));
        });
    }

    fn permit(&self, key: &Key, removal: Removal) {
        self.change(key, |cluster| _ = cluster.desired.get_mut(key).map(|desired| desired.attach_permit(removal)));
    }

    fn status(&self, key: &Key) -> SyncStatus {
        let cluster = self.0.lock();
        match (cluster.desired.get(key), cluster.copies.get(key)) {
            (Some(Desired::Present { manifest, .. }), Some(digest)) if manifest.digest() == *digest => {
                SyncStatus::InSync
            }
            (Some(Desired::Absent { .. }), Some(_)) => SyncStatus::AwaitingPermit,
            (Some(Desired::Absent { .. }), None) => SyncStatus::Gone,
            _ => SyncStatus::Pending,
        }
    }

    fn has_copy(&self, key: &Key) -> bool {
        self.0.lock().copies.contains_key(key)
    }

    fn observed(&self, _: &Key) -> Option<Arc<Observed>> {
        None
    }

    fn is_listed(&self) -> bool {
        true
    }

    fn keys(&self) -> Vec<Key> {
        self.0.lock().copies.keys().cloned().collect()
    }
}

/// One term of one leader, with one type.
pub struct Leader {
    pub peer: Arc<Peer>,
    pub lease: FenceHandle,
    pub delivery: Option<Delivery>,
    pub sync: Arc<dyn TypeSync>,
    pub open: Option<BoxFuture<'static, ()>>,
}

impl Leader {
    pub fn new() -> Self {
        let fence = Fence::default();
        let (peer, lease) = (Peers::default().peer("uid", &fence), fence.add_handle());
        lease.open(None);
        let spec = TypeSyncSpec {
            target: Target::new("", "v1", "ConfigMap"),
            resource: Resource::new("", "v1", "configmaps"),
            namespace: None,
            federation_id: "us".into(),
            policy: AdoptionPolicy { adopt: true, overwrite: false, host_namespaces: false, marked_only: false },
            collects_status: false,
            observes_only: false,
        };
        let delivery = peer.deliver();
        let (sync, open) = delivery.member().open(spec.into(), Arc::new(|_| ()));
        Self { peer, lease, delivery: Some(delivery), sync, open: Some(open) }
    }

    pub fn place(&self, name: &str, content: u8, priority: Priority) {
        self.place_with(name, content, ApplyOptions::default(), priority);
    }

    pub fn place_with(&self, name: &str, content: u8, options: ApplyOptions, priority: Priority) {
        self.place_manifest(name, content, "", options, priority);
    }

    /// Places a manifest of about so many bytes.
    pub fn place_padded(&self, name: &str, content: u8, bytes: usize) {
        self.place_manifest(name, content, &"x".repeat(bytes), ApplyOptions::default(), Priority::High);
    }

    fn place_manifest(&self, name: &str, content: u8, padding: &str, options: ApplyOptions, priority: Priority) {
        let json = format!(r#"{{"metadata":{{"annotations":{{"n":"{content}{padding}"}}}}}}"#);
        let manifest = Manifest::from_parts(json.as_bytes(), digest(content), "v1", &[]).unwrap().into();
        let (history, replace) = (History::Nothing, Replace::No);
        self.sync.set_desired(
            &key(name),
            Some(Desired::Present { manifest, source: source(), options, history, replace }.into()),
            priority,
        );
    }

    pub fn remove(&self, name: &str) {
        let desired =
            Desired::Absent { source: source(), options: ApplyOptions::default(), permit: None, accounted: true };
        self.sync.set_desired(&key(name), Some(desired.into()), Priority::High);
    }

    pub fn permit(&self, name: &str) {
        self.sync.permit(&key(name), Removal::Delete(Default::default()));
    }

    pub fn status(&self, name: &str) -> SyncStatus {
        self.sync.status(&key(name))
    }

    pub fn serve(&self, pipe: Pipe<Up, Down>) -> AbortOnDropHandle<LinkError> {
        let (peer, protocol) = (self.peer.clone(), *wire::VERSIONS.end());
        let agent = Agent { release: "1".into(), protocol, cluster_id: "id".into(), certificate_expiry: 0 };
        AbortOnDropHandle::new(tokio::spawn(async move { peer.serve(agent, pipe.incoming, &pipe.outgoing).await }))
    }
}

/// One run of the agent.
pub struct Process {
    pub client: Arc<Client>,
    _running: AbortOnDropHandle<()>,
}

impl Process {
    pub fn start(cluster: &FakeMember, stored: &[wire::StoredType]) -> Self {
        cluster.0.lock().desired.clear();
        let mut unused = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        // Spares loading the system's roots.
        unused.root_cert = Some(Vec::new());
        let unused = Dialer::new(unused, Default::default()).unwrap();
        let connection = Connection::over(Api::new(unused));
        let client = Arc::new(Client::over(Arc::new(cluster.clone()), connection, "system", stored.into()));
        let running = client.clone();
        Self { client, _running: AbortOnDropHandle::new(tokio::spawn(async move { running.run().await })) }
    }

    pub fn save(&self) -> Vec<wire::StoredType> {
        let Snapshot { revision, types: stored } = self.client.snapshot();
        self.client.saved(revision);
        stored
    }
}

/// A stream, each of whose directions can be held up. Dropping it cuts the link.
pub struct Stream {
    pub down: Direction<Down>,
    pub up: Direction<Up>,
    pub at_agent: AbortOnDropHandle<LinkError>,
    _at_leader: AbortOnDropHandle<LinkError>,
}

pub struct Direction<T> {
    pub flows: watch::Sender<bool>,
    pub passed: Arc<Mutex<Vec<T>>>,
}

impl Stream {
    pub fn between(leader: &Leader, process: &Process) -> Self {
        let ((to_agent, from_leader, down), (to_leader, from_agent, up)) = (direction(), direction());
        let client = process.client.clone();
        let at_agent = tokio::spawn(async move { client.serve(from_leader, &to_leader).await });
        let at_leader = leader.serve(Pipe { incoming: from_agent, outgoing: to_agent });
        Self { down, up, at_agent: AbortOnDropHandle::new(at_agent), _at_leader: at_leader }
    }
}

pub type Incoming<T> = futures::stream::BoxStream<'static, Result<T, LinkError>>;

pub fn direction<T: Clone + Send + 'static>() -> (mpsc::Sender<T>, Incoming<T>, Direction<T>) {
    let (sender, mut receiver) = mpsc::channel::<T>(64);
    let (flows, passed) = (watch::Sender::new(true), Arc::<Mutex<Vec<T>>>::default());
    let (gate, record) = (flows.clone(), passed.clone());
    let incoming = futures::stream::poll_fn(move |context| receiver.poll_recv(context)).then(move |message| {
        let (mut gate, record) = (gate.subscribe(), record.clone());
        async move {
            gate.wait_for(|flows| *flows).await.unwrap();
            record.lock().push(message.clone());
            Ok(message)
        }
    });
    (sender, incoming.boxed(), Direction { flows, passed })
}

/// The clock is paused, so this ends only when nothing else can run.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub fn key(name: &str) -> Key {
    Key::new(Some("shop"), name)
}

pub fn digest(content: u8) -> Digest {
    Digest::of(&[content])
}

fn source() -> Arc<SourceMark> {
    SourceMark::new("us".into(), "uid", 1).into()
}
