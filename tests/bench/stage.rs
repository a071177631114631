//! The fleet that the manager and the floor take turns on.

use federation_crds::marks::MANAGED_LABEL;
use federation_testkit::{Cluster, Federation, Setup};
use futures::{StreamExt, future::join_all, stream};
use http::Method;
use serde_json::{Value, json};

use crate::{
    floor::Floor,
    observers::{MEMBERS, is_placed},
    workload::{Kind, Revision, Workload},
};

const SPECIMEN: &str = "specimen";
const CONCURRENT_REMOVALS: usize = 32;

/// Control planes of its own, with nothing between them and the manager, and the default health checks.
pub fn setup() -> Setup {
    let default_probes = json!({"clusterHealthCheck": {"period": null, "timeout": null}});
    Federation::setup(env!("CARGO_BIN_EXE_federation")).own_fleet().without_relays().config(default_probes)
}

/// Between turns the manager is stopped, and the workload has no federated object and no copy.
pub struct Stage {
    pub federation: Federation,
    pub workload: Workload,
    pub floor: Floor,
    pub manager_flags: Vec<String>,
}

impl Stage {
    /// Sets the fleet up, and proves that the floor stores what the manager stores.
    pub async fn start(kind: Kind, manager_flags: Vec<String>) -> Self {
        let federation = setup().start().await;
        let mut workload = Workload::new(&federation, federation.federated_namespace(&["*"]).await);
        workload.kind = kind;

        let revision = Revision::fresh();
        workload.create(SPECIMEN, revision).await;
        let specimen = workload.federated_object(SPECIMEN);
        let mut delivered = federation.host.wait_for(&specimen, |found| is_placed(found, MEMBERS.len())).await;
        federation.manager.stop().await;
        let floor = Floor::new(&federation, delivered["status"].take()).await;
        let stage = Self { federation, workload, floor, manager_flags };
        let by_manager = stage.specimen_fields().await;
        stage.clear().await;

        let Self { workload, floor, .. } = &stage;
        let owner = workload.create(SPECIMEN, revision).await;
        floor.add_finalizer(workload, SPECIMEN).await;
        floor.apply_copies(workload, &owner, revision).await;
        floor.write_status(workload, &owner).await;
        assert_eq!(stage.specimen_fields().await, by_manager, "the floor must write the fields that the manager does");
        stage.clear().await;
        stage
    }

    pub fn start_manager(&self, extra_flag: Option<&str>) {
        let flags = self.manager_flags.iter().map(String::as_str).chain(extra_flag);
        self.federation.manager.start_with_flags(&Vec::from_iter(flags));
    }

    /// Who wrote which fields of the federated object and of a copy.
    async fn specimen_fields(&self) -> Vec<String> {
        let federated = self.federation.host.get(&self.workload.federated_object(SPECIMEN)).await.unwrap();
        let copy = self.federation.a.get(&self.workload.copy(SPECIMEN)).await.unwrap();
        let entries =
            [&federated, &copy].into_iter().flat_map(|it| it["metadata"]["managedFields"].as_array().unwrap());
        // A member's controllers come in their own time.
        let entries = entries.filter(|entry| entry["manager"] != "kube-controller-manager");
        let mut fields: Vec<_> =
            entries.map(|entry| format!("{} {} {}", entry["manager"], entry["operation"], entry["fieldsV1"])).collect();
        fields.sort();
        fields
    }

    /// Removes every federated object of the workload and every copy. The manager must be stopped.
    pub async fn clear(&self) {
        let Self { federation, workload, .. } = self;
        let copies = format!("{}?labelSelector={MANAGED_LABEL}", workload.copies());
        let members = join_all(federation.members().map(|member| delete_all(member, &copies)));
        tokio::join!(self.clear_host(), members);
    }

    async fn clear_host(&self) {
        let (host, objects) = (self.federation.host.metadata_only(), self.workload.federated_objects());
        let remove = async |object: Value| {
            let path = self.workload.federated_object(object["metadata"]["name"].as_str().unwrap());
            host.patch(&path, json!({"metadata": {"finalizers": null}})).await;
            host.delete(&path).await;
        };
        stream::iter(self.federation.host.list(&objects).await).for_each_concurrent(CONCURRENT_REMOVALS, remove).await;
    }
}

pub async fn delete_all(cluster: &Cluster, collection: &str) {
    cluster.request(Method::DELETE, collection, "application/json", &Value::Null).await.success();
}
