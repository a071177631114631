//! Whether the host's etcd takes writes.

use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::{Value, json};

use super::{finding::Finding, input::CheckInput};
use crate::client::ObjectRef;

const OUT_OF_SPACE: &str = "database space exceeded";

/// Finds an etcd that is at its quota, which passes `/readyz`, every read and every dry run.
///
/// This asks to create a ServiceAccount that every namespace has. A sound host answers that it exists and stores nothing,
/// while etcd checks its quota before it looks at the name.
pub(super) async fn check_quota(CheckInput { host, installation, .. }: &CheckInput<'_>) -> Option<Finding> {
    let account = ObjectRef::namespaced::<ServiceAccount>(&installation.namespace, "default");
    let refusal = host.send::<Value>(account.create_request("federation-doctor", json!({}))).await.err()?;
    refusal.to_string().contains(OUT_OF_SPACE).then(|| {
        Finding::failure(
            "the host's etcd is at its quota and takes no write, so no manager can renew its Lease",
            "compact and defragment etcd or raise its --quota-backend-bytes, then run `etcdctl alarm disarm`. A manager \
             that is running then leads again",
        )
    })
}
