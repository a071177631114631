//! Faults in a cluster's own servers.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::Site;
use crate::{object, unique};

impl Site {
    /// Drops all history, so that no watch can resume from before now.
    pub async fn compact_etcd(&self) {
        // A write, because only its version is sure to be the latest.
        let latest = self.create(&object("v1", "ConfigMap", "default", &unique("compaction"))).await;
        let body = json!({"revision": latest["metadata"]["resourceVersion"], "physical": true}).to_string();
        let request = format!("POST /v3/kv/compaction HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut etcd = UnixStream::connect(self.plane.etcd_socket()).await.expect("etcd listens");
        etcd.write_all(request.as_bytes()).await.expect("etcd reads");
        let mut answer = String::new();
        etcd.read_to_string(&mut answer).await.expect("etcd answers");
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
    }

    /// Kills the API server, and returns once it and the controllers work again.
    pub async fn restart_api_server(&self) {
        // Its watches would go on backing off into the next test.
        self.plane.controller_manager().stop();
        self.plane.api_server().stop();
        self.plane.start_api_server().await.unwrap_or_else(|cause| panic!("{cause}"));
        self.plane.start_controller_manager().unwrap_or_else(|cause| panic!("{cause}"));
        let namespace = unique("restarted");
        self.create(&object("v1", "Namespace", "", &namespace)).await;
        self.wait_for(&object("v1", "ServiceAccount", &namespace, "default"), |_| true).await;
    }
}
