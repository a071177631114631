//! A cluster's own servers: their faults and their size.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::Site;
use crate::{object, objects::text, unique};

impl Site {
    /// Drops all history, so that no watch can resume from before now.
    pub async fn compact_etcd(&self) {
        // A write, because only its version is sure to be the latest.
        let latest = self.create(&object("v1", "ConfigMap", "default", &unique("compaction"))).await;
        let revision = &latest["metadata"]["resourceVersion"];
        self.ask_etcd("kv/compaction", json!({"revision": revision, "physical": true})).await;
    }

    /// The bytes in use in etcd's database, history included.
    pub async fn etcd_bytes(&self) -> u64 {
        let status = self.ask_etcd("maintenance/status", json!({})).await;
        text(&status["dbSizeInUse"]).parse().expect("etcd gives its size")
    }

    async fn ask_etcd(&self, path: &str, body: Value) -> Value {
        let body = body.to_string();
        let request = format!("POST /v3/{path} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        let mut etcd = UnixStream::connect(self.plane.etcd_socket()).await.expect("etcd listens");
        etcd.write_all(request.as_bytes()).await.expect("etcd reads");
        let mut answer = String::new();
        etcd.read_to_string(&mut answer).await.expect("etcd answers");
        let (_, body) = answer.split_once("\r\n\r\n").filter(|_| answer.starts_with("HTTP/1.0 200")).expect(&answer);
        serde_json::from_str(body).expect("etcd answers in JSON")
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
