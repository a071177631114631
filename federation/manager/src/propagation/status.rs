//! The status controller of one type: beside each federated object, a status object with each ready member's status.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::{
    core::{ApiResource, FederatedTypeConfigSpec},
    marks::{DIGEST_ANNOTATION, FIELD_MANAGER},
};
use federation_deliver::{Notice, Notify, TypeSyncSpec};
use federation_plan::Digest;
use federation_runtime::{
    ApiError, Backoff, Events, Key, Meta, Priority, Queue, Request, Warning,
    controller::{
        reflector::{Store, both_synced, reflector_with_changes},
        watch::Query,
    },
};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    framework::{
        metrics::{Outcome, Reconciles},
        spans,
    },
    host::{Host, resource_of},
    shared::{
        fleet::{Connectivity, Fleet},
        members::{self, MemberHandles, type_sync_spec},
        namespaces::key_for,
    },
};

/// Changes within this time of the first are written together.
const GATHER: Duration = Duration::from_millis(500);
const RETRY: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(10) };

struct Controller {
    host: Arc<Host>,
    federated: ApiResource,
    status_type: ApiResource,
    sync_spec: TypeSyncSpec,
    /// The UID of each federated object that is not being deleted.
    owners: Store<Option<String>>,
    /// The digest of each status object's content. The server prunes and defaults, so the content itself would differ.
    written: Store<Option<Digest>>,
    handles: Mutex<MemberHandles>,
    queue: Arc<Queue>,
    events: Events,
    reconciles: Reconciles,
}

/// Runs for ever. `report_trouble` learns why the controller cannot work, or that it can.
pub(crate) async fn run(
    host: Arc<Host>,
    fleet: Fleet,
    spec: FederatedTypeConfigSpec,
    status_type: ApiResource,
    report_trouble: impl Fn(Option<String>),
) {
    let query = |of| Query { metadata_only: true, ..Query::all(resource_of(of), host.confined_to()) };
    let owner = |meta: Meta, _: &[u8]| (!meta.is_deleting()).then_some(meta.uid);
    let changed = Queue::default();
    let note = |key: &Key| changed.push(key.clone(), Priority::Low);
    let (owners, watch_owners) = reflector_with_changes(host.api.clone(), query(&spec.federated_type), owner, note);
    let digest = |meta: Meta, _: &[u8]| meta.annotation(DIGEST_ANNOTATION).and_then(Digest::parse);
    let (written, watch_written) = reflector_with_changes(host.api.clone(), query(&status_type), digest, note);
    let name = status_type.kind.to_lowercase();
    let (events, write_events) = Events::new(&host.api, format!("{name}-controller"));
    let controller = Controller {
        sync_spec: TypeSyncSpec {
            collects_status: true,
            observes_only: true,
            ..type_sync_spec(&host, &spec.target_type)
        },
        federated: spec.federated_type,
        status_type,
        owners,
        written,
        handles: Mutex::default(),
        queue: Queue::named(&name).into(),
        reconciles: Reconciles::new(&name, host.api.limiter()),
        events,
        host,
    };

    let notify = controller.notifier();
    let follow_fleet = members::follow(fleet.clone(), |members| {
        let Ok(members) = members else { return Vec::new() };
        let opened = members::update_handles(&mut controller.handles.lock(), members, &controller.sync_spec, &notify);
        notify(Notice::Listed);
        opened
    });
    let work = async {
        changed.discard_until(controller.host.leading()).await;
        let follow_host = controller.follow_host(&changed, report_trouble);
        let write = async {
            // Before the fleet is listed, every member would seem to have left. An error means that the manager is
            // stopping.
            if fleet.clone().wait_for(|fleet| fleet.synced().is_some()).await.is_ok() {
                controller.queue.work(controller.host.api.limiter(), |key, _| controller.handle(key)).await;
            }
        };
        tokio::join!(follow_host, write);
    };
    tokio::join!(watch_owners, watch_written, write_events, follow_fleet, work);
}

impl Controller {
    fn notifier(&self) -> Notify {
        let (queue, owners, is_namespace) =
            (self.queue.clone(), self.owners.clone(), self.sync_spec.target.is_namespace());
        Arc::new(move |notice| {
            let later = |key| queue.push_after(key, GATHER, Priority::Low);
            match notice {
                Notice::Progress(copy) | Notice::Unplanned(copy) => {
                    later(if is_namespace { key_for(copy.name()) } else { copy.clone() })
                }
                Notice::Minor(_) => {}
                Notice::Listed => {
                    owners.borrow().synced().into_iter().flat_map(BTreeMap::keys).cloned().for_each(later)
                }
            }
        })
    }

    /// Queues every object once both types are listed, and from then on each key of `changed`.
    async fn follow_host(&self, changed: &Queue, report_trouble: impl Fn(Option<String>)) {
        changed.discard_until(both_synced(self.owners.clone(), self.written.clone(), &report_trouble)).await;
        report_trouble(None);
        self.notifier()(Notice::Listed);
        changed
            .drain(|key, priority| {
                self.queue.push_after(key, GATHER, priority);
                1
            })
            .await;
    }

    async fn handle(&self, key: Key) {
        let mut reconcile = self.reconciles.begin();
        let Some(uid) = self.owners.borrow().synced().and_then(|all| (**all.get(&key)?).clone()) else { return };
        let Some(written) = self.written.borrow().synced().map(|all| all.get(&key).and_then(|digest| **digest)) else {
            return reconcile.note(Outcome::NotSynced);
        };
        if let Err(error) = self.write(&key, &uid, written).await {
            reconcile.note(Outcome::of(&error));
            let message = format!("cannot write the {}: {error}", self.status_type.kind);
            spans::object(&self.federated.kind, &key).in_scope(|| tracing::warn!("{message}"));
            let federated = resource_of(&self.federated);
            self.events.warn(Warning::new(&federated, &self.federated.kind, &key, &uid, "StatusUpdateFailed", message));
            self.queue.push_after(key, RETRY.after(1), Priority::Low);
        }
    }

    async fn write(&self, key: &Key, uid: &str, written: Option<Digest>) -> Result<(), ApiError> {
        let path = resource_of(&self.status_type).path(key);
        let mut statuses = self.collect(key);
        if statuses.iter().any(|(_, status)| status.is_none()) {
            // A member that has not answered yet keeps its entry, and delays no other.
            let stored = self.host.api.find(Request::get(&path)).await?;
            let stored: Value = stored.map(|json| serde_json::from_slice(&json)).transpose()?.unwrap_or_default();
            for (name, status) in statuses.iter_mut().filter(|(_, status)| status.is_none()) {
                let mut entries = stored["clusterStatus"].as_array().into_iter().flatten();
                *status = entries.find(|entry| entry["clusterName"] == **name).map(|entry| entry["status"].clone());
            }
        }
        let entries =
            statuses.into_iter().filter_map(|(name, status)| Some(json!({"clusterName": name, "status": status?})));
        let mut object = json!({
            "apiVersion": self.status_type.api_version(),
            "kind": self.status_type.kind,
            "metadata": {
                "name": key.name(),
                "ownerReferences": [
                    {"apiVersion": self.federated.api_version(), "kind": self.federated.kind, "name": key.name(), "uid": uid},
                ],
            },
            "clusterStatus": entries.collect::<Value>(),
        });
        let digest = Digest::of(object.to_string().as_bytes());
        if written != Some(digest) {
            object["metadata"]["annotations"] = json!({DIGEST_ANNOTATION: digest.to_string()});
            let body = federation_plan::render::apply_body(&object);
            // The decoded form can be a hundred times as large, so it does not wait for the answer.
            drop(object);
            self.host.api.send(Request::apply(path, FIELD_MANAGER, body).metadata()).await?;
        }
        Ok(())
    }

    /// The status in each member that is not known to be down: empty without a copy, and `None` while it is unknown.
    fn collect(&self, key: &Key) -> Vec<(Arc<str>, Option<Value>)> {
        // A misnamed FederatedNamespace learns nothing of the namespace whose name it has.
        let is_namespace = self.sync_spec.target.is_namespace() && *key == key_for(key.name());
        let copy = if is_namespace { Key::new(None, key.name()) } else { key.clone() };
        let handles = self.handles.lock();
        let candidates =
            handles.iter().filter(|(_, handle)| !matches!(handle.registered.connectivity, Connectivity::Down(_)));
        let status = |type_sync: &dyn federation_deliver::TypeSync| {
            type_sync.observed(&copy).and_then(|observed| observed.status_among(handles.len())).unwrap_or(json!({}))
        };
        candidates
            .map(|(name, handle)| {
                (name.clone(), handle.type_sync().filter(|type_sync| type_sync.is_listed()).map(status))
            })
            .collect()
    }
}
