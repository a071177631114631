//! Removes what earlier tests left that a new manager would see.
//!
//! Namespaces and CRDs stay. Deleting a namespace sets off dozens of writes some seconds later, in the middle of the
//! next test's counts; and a server delays creates for five seconds after their CRD is established.

use federation_crds::marks::{DIGEST_ANNOTATION, FIELDS_ANNOTATION, MANAGED_LABEL, SOURCE_ANNOTATION};
use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::Federation;
use crate::cluster::api_path;
use crate::objects::text;
use crate::{Cluster, PATIENCE, eventually_within};

const CONCURRENT_REMOVALS: usize = 16;
const JOIN_ROLE_PREFIX: &str = "kubefed-controller-manager:";
const TYPES_THAT_STAY: [(&str, &str); 2] =
    [("v1", "namespaces"), ("apiextensions.k8s.io/v1", "customresourcedefinitions")];

/// The objects of one type, in all namespaces.
struct Collection<'a> {
    cluster: &'a Cluster,
    api: String,
    plural: &'a str,
}

pub(super) async fn clear(federation: &Federation) {
    // First, as a webhook whose server is gone could refuse the rest.
    join_all(federation.sites().map(|site| clear_webhooks_and_join_roles(site))).await;
    let kinds = clear_host(&federation.host).await;
    join_all(federation.sites().map(|site| clear_copies(site, &kinds))).await;
}

async fn clear_webhooks_and_join_roles(cluster: &Cluster) {
    for plural in [
        "mutatingwebhookconfigurations",
        "validatingwebhookconfigurations",
        "validatingadmissionpolicybindings",
        "validatingadmissionpolicies",
    ] {
        Collection::new(cluster, "admissionregistration.k8s.io/v1", plural).remove("", |_| true).await;
    }
    for plural in ["clusterrolebindings", "clusterroles"] {
        let roles = Collection::new(cluster, "rbac.authorization.k8s.io/v1", plural);
        let not_built_in = "labelSelector=!kubernetes.io/bootstrapping";
        roles.remove(not_built_in, |role| text(&role["metadata"]["name"]).starts_with(JOIN_ROLE_PREFIX)).await;
    }
}

/// Empties every `kubefed.io` type, and returns the kinds that can be federated.
async fn clear_host(host: &Cluster) -> Vec<String> {
    let types = resources(host).await;
    let ours: Vec<_> = types.iter().filter(|(api_version, _)| api_version.contains(".kubefed.io/")).collect();
    join_all(ours.iter().map(async |(api_version, resource)| {
        Collection::new(host, api_version, text(&resource["resource"])).remove("", |_| true).await;
    }))
    .await;
    ours.iter().filter_map(|(_, resource)| Some(kind(resource).strip_prefix("Federated")?.to_owned())).collect()
}

/// Copies that stayed would be strays to the next manager.
async fn clear_copies(cluster: &Cluster, kinds: &[String]) {
    let managed = format!("labelSelector={MANAGED_LABEL}");
    for (api_version, resource) in resources(cluster).await {
        if !kinds.iter().any(|federated| federated == kind(&resource)) {
            continue;
        }
        let copies = Collection::new(cluster, &api_version, text(&resource["resource"]));
        if TYPES_THAT_STAY.contains(&(&api_version, copies.plural)) {
            copies.unmark(&managed).await;
        } else {
            copies.remove(&managed, |_| true).await;
        }
    }
}

/// Every type that a cluster serves, in its preferred version, from aggregated discovery.
async fn resources(cluster: &Cluster) -> Vec<(String, Value)> {
    let mut resources = Vec::new();
    for root in ["/api", "/apis"] {
        let groups = cluster.accepting("application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList");
        for group in groups.list(root).await {
            let preferred = &group["versions"][0];
            let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&preferred["version"]));
            let served = preferred["resources"].as_array().into_iter().flatten();
            resources.extend(served.map(|resource| (api_version.trim_start_matches('/').to_owned(), resource.clone())));
        }
    }
    resources
}

fn kind(resource: &Value) -> &str {
    text(&resource["responseKind"]["kind"])
}

impl<'a> Collection<'a> {
    fn new(cluster: &'a Cluster, api_version: &str, plural: &'a str) -> Self {
        Self { cluster, api: api_path(api_version), plural }
    }

    /// Deletes the objects that match `query` and `chosen`, whatever their finalizers, and waits until they are gone.
    async fn remove(&self, query: &str, chosen: impl Fn(&Value) -> bool) {
        let sweep = async || {
            let objects: Vec<_> = self.list(query).await.into_iter().filter(&chosen).collect();
            stream::iter(&objects).for_each_concurrent(CONCURRENT_REMOVALS, |object| self.force_out(object)).await;
            objects.len()
        };
        let what = format!("no {} of earlier tests are left on {}", self.plural, self.cluster.name());
        eventually_within(PATIENCE * 4, &what, sweep, |&found| found == 0).await;
    }

    async fn force_out(&self, object: &Value) {
        let (cluster, path) = (self.cluster.metadata_only(), self.path(object));
        if !object["metadata"]["finalizers"].is_null() {
            cluster.try_patch(&path, json!({"metadata": {"finalizers": null}})).await.found();
        }
        cluster.delete(&path).await;
    }

    async fn unmark(&self, query: &str) {
        let unmarked = json!({"metadata": {
            "labels": {MANAGED_LABEL: null},
            "annotations": {DIGEST_ANNOTATION: null, FIELDS_ANNOTATION: null, SOURCE_ANNOTATION: null},
        }});
        for object in self.list(query).await {
            self.cluster.try_patch(&self.path(&object), unmarked.clone()).await.found();
        }
    }

    async fn list(&self, query: &str) -> Vec<Value> {
        // Metadata alone, as a test may have left a spec that is too deep to decode.
        let metadata = self.cluster.accepting("application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        // The type may be gone by now, if an earlier test deleted its CRD.
        let list = metadata.get(&format!("{}/{}?{query}", self.api, self.plural)).await;
        list.and_then(|mut list| serde_json::from_value(list["items"].take()).ok()).unwrap_or_default()
    }

    fn path(&self, object: &Value) -> String {
        let Self { api, plural, .. } = self;
        let name = text(&object["metadata"]["name"]);
        match object["metadata"]["namespace"].as_str() {
            Some(namespace) => format!("{api}/namespaces/{namespace}/{plural}/{name}"),
            None => format!("{api}/{plural}/{name}"),
        }
    }
}
