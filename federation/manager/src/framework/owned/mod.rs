//! The objects that the manager makes for itself, and how one is kept as it should be.

mod fields;

use std::fmt;

use federation_crds::{
    core::RelatedObject,
    marks::{FIELD_MANAGER, INSTALLATION_LABEL},
};
use federation_runtime::{Api, ApiError, Key, Request, Resource, controller::watch::Query};
use k8s_openapi::api::{
    admissionregistration::v1::{
        ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
    },
    coordination::v1::Lease,
    core::v1::{ConfigMap, Secret, Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
    rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding},
};
use kube::core::ApiResource;
use serde_json::{Value, json};

use self::fields::{covers, merge};

/// Whether a role counts in the system namespace or in the whole cluster.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RoleKind {
    Role,
    ClusterRole,
}

impl RoleKind {
    pub const ALL: [Self; 2] = [Self::Role, Self::ClusterRole];
}

/// One object of one installation. The names are stored format.
#[derive(Clone, Debug)]
pub struct Owned {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
    installation: String,
}

impl Owned {
    pub(crate) fn account(installation: &str, controller: &str) -> Self {
        Self::new::<ServiceAccount>(installation, &format!("federation-{controller}"))
    }

    /// The role of a controller's account, and its binding: for the whole cluster, or for the system namespace.
    pub(crate) fn grant(installation: &str, controller: &str, kind: RoleKind) -> [Self; 2] {
        if kind == RoleKind::ClusterRole {
            let name = format!("federation:{installation}:{controller}");
            [Self::new::<ClusterRole>, Self::new::<ClusterRoleBinding>]
                .map(|new| Self { namespace: None, ..new(installation, &name) })
        } else {
            let name = Self::account(installation, controller).name;
            [Self::new::<Role>, Self::new::<RoleBinding>].map(|new| new(installation, &name))
        }
    }

    pub fn webhooks(installation: &str) -> Self {
        let name = format!("federation-webhook-{installation}");
        Self { namespace: None, ..Self::new::<ValidatingWebhookConfiguration>(installation, &name) }
    }

    /// The admission policy for `kubectl delete --cascade=orphan`, and its binding.
    pub fn orphan_policy(installation: &str) -> [Self; 2] {
        let name = format!("federation-orphan-{installation}");
        [Self::new::<ValidatingAdmissionPolicy>, Self::new::<ValidatingAdmissionPolicyBinding>]
            .map(|new| Self { namespace: None, ..new(installation, &name) })
    }

    pub(crate) fn service(installation: &str) -> Self {
        Self::new::<Service>(installation, "federation-webhook")
    }

    pub(crate) fn budget(installation: &str) -> Self {
        Self::new::<PodDisruptionBudget>(installation, "federation-manager")
    }

    pub fn signer(installation: &str) -> Self {
        Self::new::<Secret>(installation, "federation-signer")
    }

    pub fn serving(installation: &str) -> Self {
        Self::new::<Secret>(installation, "federation-serving-cert")
    }

    /// The Lease whose holder is the address at which the leader takes agents from the other replicas.
    pub(crate) fn agent_address(installation: &str) -> Self {
        Self::new::<Lease>(installation, "federation-agents")
    }

    pub fn bundle(installation: &str) -> Self {
        Self::new::<ConfigMap>(installation, "federation-ca-bundle")
    }

    /// An object in the installation's namespace. A controller can name one of its own with this.
    pub(crate) fn new<K: kube::Resource<DynamicType = ()>>(installation: &str, name: &str) -> Self {
        let (resource, namespace) = (ApiResource::erase::<K>(&()), Some(installation.into()));
        Self { resource, namespace, name: name.into(), installation: installation.into() }
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace.as_deref(), &self.name)
    }

    pub fn collection(&self) -> Resource {
        Resource::new(&self.resource.group, &self.resource.version, &self.resource.plural)
    }

    pub(crate) fn query(&self) -> Query {
        Query::one(self.collection(), &self.key())
    }

    pub(crate) fn related(&self) -> RelatedObject {
        let namespace = self.namespace.as_deref().unwrap_or_default();
        RelatedObject::new(&self.resource.group, &self.resource.plural, namespace, &self.name)
    }

    pub(crate) async fn read(&self, api: &Api) -> Result<Option<Value>, ApiError> {
        let found = api.find(Request::get(self.collection().path(&self.key()))).await?;
        Ok(found.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    /// Adds the label by which the installation knows its own objects.
    pub(crate) fn labelled(&self, mut fields: Value) -> Value {
        fields["metadata"]["labels"][INSTALLATION_LABEL] = self.installation.as_str().into();
        fields
    }

    /// The object to write so that `stored` has the `wanted` fields and lacks the null ones. `None` if it is so already.
    pub(crate) fn revise(&self, stored: Option<&Value>, wanted: Value) -> Option<Value> {
        let wanted = self.labelled(wanted);
        let new = json!({
            "apiVersion": self.resource.api_version,
            "kind": self.resource.kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
        });
        let mut object = stored.cloned().unwrap_or(new);
        let is_due = !covers(&object, &wanted) && object["metadata"]["deletionTimestamp"].is_null();
        is_due.then(|| {
            merge(&mut object, wanted);
            object
        })
    }

    /// Stores the result of [`Self::revise`]. The write succeeds only at the version that it was made from.
    pub(crate) async fn write(&self, api: &Api, object: &Value) -> Result<(), ApiError> {
        let (resource, body) = (self.collection(), object.to_string().into_bytes());
        let request = match object["metadata"].get("resourceVersion") {
            Some(_) => Request::replace(resource.path(&self.key()), FIELD_MANAGER, body),
            None => Request::create(resource.collection_path(self.namespace.as_deref()), FIELD_MANAGER, body),
        };
        api.send(request.metadata()).await?;
        tracing::info!("wrote {self}");
        Ok(())
    }

    pub(crate) async fn remove(&self, api: &Api) -> Result<(), ApiError> {
        let Some(stored) = self.read(api).await? else { return Ok(()) };
        let metadata = &stored["metadata"];
        if metadata["labels"][INSTALLATION_LABEL] == self.installation && metadata["deletionTimestamp"].is_null() {
            let options = json!({"preconditions": {"uid": metadata["uid"]}});
            api.find(Request::delete(self.collection().path(&self.key()), &options)).await?;
            tracing::info!("removed {self}");
        }
        Ok(())
    }
}

impl fmt::Display for Owned {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.resource.kind, self.key())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_difference_in_our_fields_is_written_and_the_rest_is_kept() {
        let service = Owned::service("shop");
        let ours = json!({"selector": {"app": "a"}, "ports": [{"port": 443}], "externalName": null});
        let revise = |stored: &Value| service.revise(Some(stored), json!({"spec": ours}));
        let mut right = service.revise(None, json!({"spec": ours})).unwrap();
        merge(&mut right, json!({"spec": {"clusterIP": "10.0.0.1"}}));
        for (change, is_written) in [
            (json!({"metadata": {"labels": {"team": "x"}}}), false),
            (json!({"spec": {"ports": [{"port": 443, "protocol": "TCP"}]}}), false),
            (json!({"metadata": {"deletionTimestamp": "now"}, "spec": {"ports": []}}), false),
            (json!({"metadata": {"labels": {INSTALLATION_LABEL: "other"}}}), true),
            (json!({"spec": {"selector": {"app": "a", "more": "b"}}}), true),
            (json!({"spec": {"ports": [{"port": 443}, {"port": 80}]}}), true),
            (json!({"spec": {"externalName": "elsewhere"}}), true),
        ] {
            let mut stored = right.clone();
            merge(&mut stored, change.clone());
            assert_eq!(revise(&stored), is_written.then(|| right.clone()), "{change}");
        }
    }

    #[test]
    fn a_write_keeps_what_others_added_to_a_named_item() {
        let hook = |name: &str, bundle: &str| json!({"name": name, "clientConfig": {"caBundle": bundle}});
        let mut narrowed = hook("objects", "old");
        narrowed["namespaceSelector"] = json!({"matchLabels": {"theirs": "x", "once-ours": "y"}});
        let stored = json!({"webhooks": [hook("stranger", "old"), hook("settings", "old"), narrowed]});
        let mut wanted = json!({"webhooks": [hook("objects", "new"), hook("settings", "new")]});
        wanted["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": {"once-ours": null}});

        let revised = Owned::webhooks("shop").revise(Some(&stored), wanted.clone()).unwrap();
        assert_eq!(Owned::webhooks("shop").revise(Some(&revised), wanted.clone()), None);
        wanted["webhooks"][0]["namespaceSelector"] = json!({"matchLabels": {"theirs": "x"}});
        assert_eq!(revised["webhooks"], wanted["webhooks"]);
    }
}
