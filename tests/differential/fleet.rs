//! The control planes that all histories share.

use std::collections::HashMap;

use federation_testkit::{Cluster, Federation, is_ready, object};
use futures::future::join_all;

use crate::kinds::{KINDS, Kind, widget_definition};
use crate::schema::Schema;

pub struct Fleet {
    federation: Federation,
    pub namespace: String,
    /// The only address that a webhook may name. It is the test's own listener, on loopback.
    pub webhook_url: String,
    /// The schema of each kind, by the kind's name.
    schemas: HashMap<&'static str, Schema>,
}

impl Fleet {
    /// Member a is a push member, and b a pull member. Cluster c never joins.
    pub async fn start() -> Self {
        let setup = Federation::setup(env!("CARGO_BIN_EXE_federation")).own_fleet().without_relays();
        // The run keeps every core busy, which must not pass for a dead member.
        let patient_probes = serde_json::json!({"clusterHealthCheck": {"period": "10s", "timeout": "9s"}});
        let federation = setup.config(patient_probes).fast_join().members(&["a"]).taking_agents().start().await;
        federation.join_pull("b").await;

        let definition = widget_definition();
        for site in federation.sites() {
            // Nothing but the product and the histories may write to a copy, and Pods would only cost time.
            site.plane.controller_manager().stop();
            site.create(&definition).await;
        }
        for site in federation.sites() {
            site.collection_path(&object("example.com/v1", "Widget", "", "")).await;
        }
        let mut types: Vec<_> = KINDS.iter().map(Kind::type_name).collect();
        types.sort_unstable();
        types.dedup();
        federation.cli(["enable"].into_iter().chain(types.iter().map(String::as_str))).await.success();
        federation.wait_until_ready("b").await;
        for name in &types {
            federation.host.wait_for(&federation.system_object("FederatedTypeConfig", name), is_ready).await;
        }
        let namespace = federation.federated_namespace(&["a", "b"]).await;
        federation.c.create(&object("v1", "Namespace", "", &namespace)).await;

        let schemas = join_all(KINDS.iter().map(async |kind| (kind.name, Schema::fetch(&federation.a, kind).await)));
        let schemas = schemas.await.into_iter().collect();
        let webhook_url = federation.c.relay.access().url.clone();
        Self { federation, namespace, webhook_url, schemas }
    }

    pub fn host(&self) -> &Cluster {
        &self.federation.host
    }

    pub fn push_member(&self) -> &Cluster {
        &self.federation.a
    }

    pub fn pull_member(&self) -> &Cluster {
        &self.federation.b
    }

    /// An API server like the members' that holds no copy. A dry-run create there shows a first delivery.
    pub fn reference(&self) -> &Cluster {
        &self.federation.c
    }

    pub fn schema(&self, kind: &Kind) -> &Schema {
        &self.schemas[kind.name]
    }
}
