//! Reads the events of a watch.

use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::Value;
use tokio::time::timeout;

use crate::PATIENCE;

/// An open watch, from [`Cluster::watch`](crate::Cluster::watch).
#[derive(Debug)]
pub struct Watch {
    body: Incoming,
    unread: Vec<u8>,
}

impl Watch {
    pub(crate) fn new(body: Incoming) -> Self {
        Self { body, unread: Vec::new() }
    }

    /// The next `{type, object}`, or `None` once the watch has ended or been cut. Cancelling it loses no event.
    pub async fn next(&mut self) -> Option<Value> {
        timeout(PATIENCE, self.next_without_limit()).await.expect("the watch brought no event in time")
    }

    /// [`next`](Self::next), for a watch that may rightly stay silent.
    pub async fn next_without_limit(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let event = serde_json::from_slice(&self.unread[..end]).expect("a watch event is JSON");
                self.unread.drain(..=end);
                return Some(event);
            }
            let frame = self.body.frame().await;
            self.unread.extend_from_slice(frame?.ok()?.data_ref()?);
        }
    }
}
