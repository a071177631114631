//! The baseline: a bare client that makes the manager's writes, and neither watches nor decides anything.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_crds::marks::{
    DIGEST_ANNOTATION, FIELD_MANAGER, FIELDS_ANNOTATION, MANAGED_LABEL, SOURCE_ANNOTATION, SYNC_FINALIZER,
};
use federation_testkit::{Cluster, Federation, Site};
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use crate::workload::{Revision, Workload};

pub struct Floor {
    host: Cluster,
    members: Vec<Cluster>,
    federation_id: String,
    /// One that the manager wrote.
    status: Value,
}

impl Floor {
    pub async fn new(federation: &Federation, status: Value) -> Self {
        let config = federation.host.get(&federation.system_object("KubeFedConfig", "kubefed")).await.unwrap();
        let as_joined = async |member| client(member).with_token(&joined_token(federation, member.name()).await);
        Self {
            host: client(&federation.host),
            members: join_all(federation.members().map(as_joined)).await,
            federation_id: config["spec"]["federationID"].as_str().expect("the federation has an id").into(),
            status,
        }
    }

    pub async fn add_finalizer(&self, workload: &Workload, name: &str) {
        self.host.patch(&workload.federated_object(name), json!({"metadata": {"finalizers": [SYNC_FINALIZER]}})).await;
    }

    /// Applies to all members at once. `owner` is the metadata of the federated object.
    pub async fn apply_copies(&self, workload: &Workload, owner: &Value, revision: Revision) {
        let [name, uid] = ["name", "uid"].map(|field| owner[field].as_str().unwrap());
        let annotations = json!({
            // To a server a digest is only so many bytes that change with the content.
            DIGEST_ANNOTATION: format!("v1:{:032x}", revision.0),
            FIELDS_ANNOTATION: format!("v1:{:064}", 0),
            SOURCE_ANNOTATION: format!("{}/{uid}/{}", self.federation_id, owner["generation"]),
        });
        let path = format!("{}?fieldManager={FIELD_MANAGER}&force=true", workload.copy(name));
        let apply = async |member: &Cluster| {
            let mut copy = workload.manifest(name, revision, Some(member.name()));
            copy["metadata"]["labels"][MANAGED_LABEL] = "true".into();
            copy["metadata"]["annotations"] = annotations.clone();
            member.request(Method::PATCH, &path, "application/apply-patch+yaml", &copy).await.success()
        };
        join_all(self.members.iter().map(apply)).await;
    }

    pub async fn write_status(&self, workload: &Workload, owner: &Value) {
        let mut status = self.status.clone();
        status["observedGeneration"] = owner["generation"].clone();
        for condition in status["conditions"].as_array_mut().unwrap() {
            condition["observedGeneration"] = owner["generation"].clone();
        }
        let path = workload.federated_object(owner["name"].as_str().unwrap());
        self.host.patch_subresource(&path, "status", json!({"status": status})).await;
    }
}

/// A connection of its own, which asks for answers as short as the manager's.
fn client(site: &Site) -> Cluster {
    Cluster::new(site.plane.access()).as_manager(FIELD_MANAGER).metadata_only()
}

/// The token that `join` stored. An admin's would skip RBAC and the server's fair queueing.
async fn joined_token(federation: &Federation, member: &str) -> String {
    let cluster = federation.host.get(&federation.system_object("KubeFedCluster", member)).await.unwrap();
    let name = cluster["spec"]["secretRef"]["name"].as_str().unwrap();
    let path = format!("/api/v1/namespaces/{}/secrets/{name}", federation.system_namespace);
    let secret = federation.host.get(&path).await.unwrap();
    String::from_utf8(BASE64_STANDARD.decode(secret["data"]["token"].as_str().unwrap()).unwrap()).unwrap()
}
