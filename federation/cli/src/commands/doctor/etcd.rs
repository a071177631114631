//! Whether the host's etcd takes writes.

use federation_runtime::{Request, Resource};
use k8s_openapi::api::core::v1::ServiceAccount;
use serde_json::json;

use super::{finding::Finding, input::Patient};

const OUT_OF_SPACE: &str = "database space exceeded";

/// Finds an etcd that is at its quota, which passes `/readyz`, every read and every dry run.
///
/// This asks to create a ServiceAccount that every namespace has. A sound host answers that it exists and stores nothing,
/// while etcd checks its quota before it looks at the name.
pub(super) async fn lack_of_space(Patient { installation, .. }: &Patient<'_>) -> Option<Finding> {
    let accounts = Resource::of::<ServiceAccount>().collection_path(Some(&installation.namespace));
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    let request = Request::create(accounts, "federation-doctor", account.to_string().into_bytes());
    let refusal = installation.reader.api.send(request).await.err()?;
    refusal.to_string().contains(OUT_OF_SPACE).then(|| {
        Finding::failure(
            "the host's etcd is at its quota and takes no write, so no manager can renew its Lease",
            "compact and defragment etcd or raise its --quota-backend-bytes, then run `etcdctl alarm disarm`. A manager \
             that is running then leads again",
        )
    })
}
