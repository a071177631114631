//! Warning Events, correlated and written in the background at a bounded rate.

mod correlator;

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};

use self::correlator::{Correlator, Entry};
use crate::client::{Api, ApiError, Key, Request, Resource};

const BACKLOG: usize = 64;
const SPACING: Duration = Duration::from_millis(200);
const MAX_MESSAGE_BYTES: usize = 1024;
/// The part of an Event's name that comes from its object. It leaves room for a suffix within the 253 bytes of a name.
const MAX_STEM_BYTES: usize = 230;

/// Something that went wrong with an object.
pub struct Warning {
    regarding: Box<ObjectReference>,
    reason: String,
    message: String,
}

impl Warning {
    pub fn new(resource: &Resource, kind: &str, key: &Key, uid: &str, reason: &str, message: String) -> Self {
        let regarding = ObjectReference {
            api_version: Some(resource.api_version()),
            kind: Some(kind.into()),
            namespace: key.namespace().map(Into::into),
            name: Some(key.name().into()),
            uid: Some(uid.into()),
            ..ObjectReference::default()
        };
        Self { regarding: regarding.into(), reason: reason.into(), message }
    }
}

/// Takes warnings for one reporting controller.
pub struct Events(mpsc::Sender<Warning>);

impl Events {
    /// Returns the handle, and the future that writes the warnings.
    pub fn new(api: &Api, controller: String) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, mut warnings) = mpsc::channel::<Warning>(BACKLOG);
        let api = api.clone();
        let write = async move {
            let mut correlator = Correlator::default();
            while let Some(warning) = warnings.recv().await {
                let uid = warning.regarding.uid.as_deref().unwrap_or_default();
                if let Some(entry) = correlator.observe(uid, &warning.reason, &warning.message, Instant::now()) {
                    if let Err(error) = record(&api, &controller, warning, entry).await {
                        tracing::debug!(%error, "cannot record an event");
                    }
                    tokio::time::sleep(SPACING).await;
                }
            }
        };
        (Self(sender), write)
    }

    /// Queues a warning, or drops it when too many are waiting: status is the record, and Events only draw attention to
    /// it.
    pub fn warn(&self, warning: Warning) {
        let _ = self.0.try_send(warning);
    }
}

/// Writes an Event through the core API, whose Events can change their message, and which KubeFed's roles allow.
async fn record(api: &Api, controller: &str, warning: Warning, entry: Entry) -> Result<(), ApiError> {
    let Warning { regarding, reason, mut message } = warning;
    if entry.combined {
        message.insert_str(0, "(combined from similar events): ");
    }
    message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let (events, now) = (Resource::new("", "v1", "events"), format!("{:.0}", crate::simulation::now()));
    let name = regarding.name.as_deref().unwrap_or_default();
    let stem = name[..name.floor_char_boundary(MAX_STEM_BYTES)].trim_end_matches(['.', '-']);
    let key = Key::new(regarding.namespace.as_deref().or(Some("default")), &format!("{stem}.{:016x}", entry.id));

    if entry.written_before {
        let patch = json!({"count": entry.count, "lastTimestamp": now, "message": message});
        match api.send(Request::merge_patch(events.path(&key), controller, &patch).metadata()).await {
            // The Event has expired, or its first write failed.
            Err(error) if error.is_absent() => {}
            outcome => return outcome.map(drop),
        }
    }
    let event = json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": key.name()},
        "type": "Warning", "involvedObject": regarding, "reason": reason, "message": message,
        "source": {"component": controller}, "reportingComponent": controller,
        "count": entry.count, "firstTimestamp": now, "lastTimestamp": now,
    });
    let create = Request::create(events.collection_path(key.namespace()), controller, event.to_string().into_bytes());
    api.send(create.metadata()).await.map(drop)
}
