//! A member that this process reaches through its API server.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use federation_crds::marks::FIELDS_ANNOTATION;
use federation_plan::{
    copy::{Desired, Observed, Removal, ownership::is_sole_owner},
    json::Value,
};
use federation_runtime::{Api, ApiError, Key, Priority, Queue, client::LARGE_BYTES};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{OnceCell, broadcast};

use crate::{
    cache::{CopyCache, Observation, StorageClasses},
    connection::Connection,
    inspect::{
        claims_of, definition_occupants, failing_apis, kept_copies, list_copies, list_pods, namespace_occupants,
        own_objects, read_object, read_scale,
    },
    interface::{Answer, MemberClient, Notify, Query, SyncStatus, TypeSync, TypeSyncSpec},
    large_copies::LargeCopies,
    size_budget::{LONGEST_WAIT, SizeBudget},
    syncer::{Arrival, Syncer},
};

/// A [`MemberClient`] that makes its own requests to the member's API server.
pub struct PushMember {
    api: Api,
    name: Option<Arc<str>>,
    arrivals: broadcast::Sender<Arrival>,
    size_budget: Arc<SizeBudget>,
}

impl PushMember {
    pub fn new(connection: &Connection) -> Self {
        Self {
            api: connection.api.clone(),
            name: None,
            arrivals: broadcast::Sender::new(16),
            size_budget: SizeBudget::new().into(),
        }
    }

    /// Names the member in log lines.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    fn syncer(&self, spec: Arc<TypeSyncSpec>, queue: Arc<Queue>, notify: Notify) -> Syncer {
        Syncer {
            api: self.api.clone(),
            member: self.name.clone(),
            storage_classes: StorageClasses::new(notify.clone()),
            cache: Mutex::new(CopyCache::new(spec.clone(), queue.clone(), notify)),
            queue,
            served: Mutex::new(spec.resource.clone()),
            shape: OnceCell::new(),
            watch_opened: tokio::sync::Notify::new(),
            refuses_create_only: AtomicBool::new(false),
            arrivals: self.arrivals.clone(),
            spec,
        }
    }
}

impl MemberClient for PushMember {
    fn open(&self, spec: Arc<TypeSyncSpec>, notify: Notify) -> (Arc<dyn TypeSync>, BoxFuture<'static, ()>) {
        let name = format!("{}-members", spec.resource.qualified_name());
        let (queue, large) = (Queue::named(&name), LargeCopies::new(Queue::named(&name)));
        let syncer = Arc::new(self.syncer(spec, queue.into(), notify));
        let (type_sync, size_budget) = (syncer.clone(), self.size_budget.clone());
        let run = async move {
            tokio::join!(
                syncer.work(&large, &size_budget),
                syncer.watch_copies(),
                syncer.wake_on_namespaces(),
                syncer.deliver_newly_known_fields(),
                syncer.look_up_storage_classes()
            );
        };
        (type_sync, Box::pin(run))
    }

    fn query(&self, query: Query, deadline: Duration) -> BoxFuture<'_, Result<Answer, ApiError>> {
        Box::pin(query.answer(self, deadline))
    }
}

impl Syncer {
    /// Works through the queue for ever. Large copies wait for the link in a queue of their own.
    async fn work(&self, large: &LargeCopies, budget: &SizeBudget) {
        let is_large = move |key: &Key| self.cache.lock().size(key) >= LARGE_BYTES;
        let small_turn = move |key: Key, priority| async move {
            if !large.take(&key, priority, is_large(&key)) {
                self.reconcile_within(budget, key, priority).await;
            }
        };
        let large_turn = move |key: Key, priority| async move {
            // Copies that wait for a slow link must not hold the room that other members need.
            if is_large(&key) {
                self.api.room_for_large_call().await;
            }
            self.reconcile_within(budget, key, priority).await;
        };
        tokio::join!(self.queue.work(self.api.limiter(), small_turn), large.work(self.api.large_limiter(), large_turn));
    }

    /// Takes a copy's turn once there is room for its manifest. The turn decides its steps only then, so none is stale.
    async fn reconcile_within(&self, budget: &SizeBudget, key: Key, priority: Priority) {
        let weight = self.cache.lock().weight(&key);
        let room = budget.reserve(key.namespace().unwrap_or_default(), weight).await;
        match room {
            Some(_room) => self.reconcile(key.clone()).await,
            None => self.queue.push_after(key.clone(), LONGEST_WAIT, priority),
        }
    }
}

impl TypeSync for Syncer {
    fn set_desired(&self, key: &Key, desired: Option<Arc<Desired>>, priority: Priority) {
        self.cache.lock().set_desired(key, desired, priority);
    }

    fn permit(&self, key: &Key, removal: Removal) {
        self.cache.lock().permit(key, removal);
    }

    fn observed(&self, key: &Key) -> Option<Arc<Observed>> {
        let observed = self.cache.lock().observed(key)?;
        Some(self.storage_classes.complete(key, observed))
    }

    fn is_listed(&self) -> bool {
        self.cache.lock().is_listed()
    }

    fn keys(&self) -> Vec<Key> {
        self.cache.lock().keys()
    }

    fn status(&self, key: &Key) -> SyncStatus {
        let cache = self.cache.lock();
        let awaits_class = || cache.observed(key).is_some_and(|it| self.storage_classes.is_awaited(key, &it));
        match cache.status(key) {
            // `InSync` before the class is known would be taken back at once, and cost status writes at every restart.
            SyncStatus::InSync if self.spec.target.is_volume_claim() && awaits_class() => SyncStatus::Pending,
            status => status,
        }
    }

    fn has_copy(&self, key: &Key) -> bool {
        self.cache.lock().has_copy(key)
    }
}

impl Query {
    pub(crate) async fn answer(self, member: &PushMember, deadline: Duration) -> Result<Answer, ApiError> {
        let api = &member.api;
        let answer = async {
            match self {
                Self::Object { resource, key } => read_object(api, resource.path(&key)).await,
                Self::Scale { resource, key } => read_scale(api, resource.path(&key) + "/scale").await,
                Self::Pods { namespace, selector } => list_pods(api, &namespace, selector).await,
                Self::DryRun { spec, key, desired } => {
                    let syncer = member.syncer(spec, Arc::default(), Arc::new(|_| {}));
                    Ok(Answer::Object(Value::of(&syncer.dry_run(&key, desired).await?)?))
                }
                Self::Copies(spec) => list_copies(api, &spec, |_| true).await,
                Self::UncheckedCopies(spec) => {
                    let may_be_wrong = |copy: &Observation| {
                        copy.meta.annotation(FIELDS_ANNOTATION).is_none()
                            && (spec.target.has_defaults() || !is_sole_owner(&copy.meta.managed_fields))
                    };
                    list_copies(api, &spec, may_be_wrong).await
                }
                Self::FailingApis => failing_apis(api).await.map(Answer::FailingApis),
                Self::NamespaceOccupants { name, federation_id } => {
                    namespace_occupants(api, &name, &federation_id).await.map(Answer::Occupants)
                }
                Self::OwnObjects { namespace, federation } => {
                    own_objects(api, &namespace, &federation).await.map(Answer::Occupants)
                }
                Self::KeptCopies { namespace, judged } => {
                    kept_copies(api, &namespace, &judged).await.map(Answer::Occupants)
                }
                Self::DependentClaims { group, kind, key } => {
                    claims_of(api, &group, &kind, &key).await.map(Answer::Occupants)
                }
                Self::DefinitionOccupants { name } => definition_occupants(api, &name).await.map(Answer::Occupants),
            }
        };
        tokio::time::timeout(deadline, answer).await.unwrap_or(Err(ApiError::Deadline(deadline)))
    }
}
