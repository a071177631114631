//! Warning Events, written in the background at a bounded rate.

use std::time::Duration;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::runtime::events::{Event, EventType, Recorder};
use tokio::sync::mpsc;

use crate::{Api, Key, REQUEST_DEADLINE, Resource};

const BACKLOG: usize = 64;
const SPACING: Duration = Duration::from_millis(200);
const MAX_NOTE_BYTES: usize = 1024;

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
    /// The handle, and the future that writes what it is given.
    pub fn new(api: &Api, controller: String) -> (Self, impl Future<Output = ()> + use<>) {
        let (sender, mut warnings) = mpsc::channel::<Warning>(BACKLOG);
        let recorder = Recorder::new(api.client(), controller.into());
        let write = async move {
            while let Some(Warning { regarding, reason, mut message }) = warnings.recv().await {
                message.truncate(message.floor_char_boundary(MAX_NOTE_BYTES));
                let (type_, action) = (EventType::Warning, "Reconcile".into());
                let event = Event { type_, reason, note: Some(message), action, secondary: None };
                if let Ok(Err(error)) =
                    tokio::time::timeout(REQUEST_DEADLINE, recorder.publish(&event, &regarding)).await
                {
                    tracing::debug!(%error, "cannot record an event");
                }
                tokio::time::sleep(SPACING).await;
            }
        };
        (Self(sender), write)
    }

    /// Drops the warning when too many are waiting: status is the record, and Events only draw attention to it.
    pub fn warn(&self, warning: Warning) {
        let _ = self.0.try_send(warning);
    }
}
