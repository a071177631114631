//! Reviews one object, by its kind.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::{
    core::{
        FederatedTypeConfig, FederatedTypeConfigSpec, KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus,
        KubeFedConfig,
    },
    marks::CLUSTER_ID_ANNOTATION,
};
use federation_plan::{
    admission::{
        AdmissionContext, Registration, Review, review_federated, review_policy, review_preference, review_registration,
    },
    kinds::Target,
    planner::Source,
    rollout::PolicyNamespace,
    schedule::NamespacePlacement,
};
use federation_runtime::{
    Meta, Resource,
    client::certificates,
    controller::reflector::{Object, Parts, Store},
    telemetry::metrics::{Counter, Family},
};
use futures::future::BoxFuture;
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use super::{
    cache::Recency,
    host_reader::HostReader,
    protocol::{self, AdmissionRequest},
};
use crate::{
    framework::process::Admission,
    host::{Host, resource_of},
    shared::{
        federated::HostObject,
        preferences::Preference,
        rollouts::Policy,
        type_configs::{Enablement, TypeConfig, decode_type_config, enablement, namespace_resource},
    },
};

static REVIEWS: Family<Counter, 1> =
    Family::new("federation_admission_reviews_total", "Objects that the webhook has reviewed.", ["result"]);

pub(crate) struct Reviewer {
    host: Arc<Host>,
    configs: Store<TypeConfig>,
    reader: HostReader,
    results: [Arc<Counter>; 3],
}

/// One state of the object under review.
struct ObjectState<'a> {
    meta: Meta,
    json: &'a [u8],
}

/// A create or an update.
struct Change<'a> {
    new: ObjectState<'a>,
    old: Option<ObjectState<'a>>,
}

impl<'a> ObjectState<'a> {
    fn of(object: Option<&'a RawValue>) -> Option<Self> {
        let json = object?.get().as_bytes();
        Some(Self { meta: Meta::of(json).ok()?, json })
    }

    /// The spec as JSON. An object with no spec places nothing, which the controllers report.
    fn spec(&self) -> &'a str {
        Some(Parts::of(self.json).spec()).filter(|spec| *spec != "null").unwrap_or("{}")
    }
}

impl Change<'_> {
    fn review(&self, review: impl Fn(&ObjectState<'_>) -> Review) -> Review {
        let found = review(&self.new);
        match self.old.as_ref().filter(|_| !found.faults.is_empty()) {
            Some(old) => found.excusing(&review(old)),
            None => found,
        }
    }
}

impl Reviewer {
    pub fn new(host: Arc<Host>, configs: Store<TypeConfig>) -> Self {
        let results = ["refused", "warned", "accepted"].map(|result| REVIEWS.with([result]));
        Self { reader: HostReader::new(host.clone()), host, configs, results }
    }

    /// The types whose objects are synced, or wait to be. `None` until they are known.
    pub fn enabled_types(&self) -> Option<Vec<FederatedTypeConfigSpec>> {
        let (all, scope) = (self.configs.borrow().known().ok()?, self.host.config.scope);
        let enabled = all
            .values()
            .filter(|config| matches!(enablement(config, &all, scope), Enablement::Run | Enablement::Waiting));
        Some(enabled.filter_map(|config| config.spec.clone().ok()).collect())
    }

    /// Answers an AdmissionReview.
    pub async fn admit(&self, body: &[u8]) -> Vec<u8> {
        let Some(request) = AdmissionRequest::of(body) else { return protocol::unreadable() };
        let review = match ObjectState::of(request.object).filter(|new| !new.meta.is_deleting()) {
            Some(new) => {
                let (group, plural) = (&request.resource.group, &request.resource.resource);
                self.review(&format!("{plural}.{group}"), &Change { new, old: ObjectState::of(request.old_object) })
                    .await
            }
            None => Review::default(),
        };
        let [refused, warned, accepted] = &self.results;
        match (review.faults.is_empty(), review.doubts.is_empty()) {
            (false, _) => refused.increment(),
            (true, false) => warned.increment(),
            (true, true) => accepted.increment(),
        }
        request.answer(&review)
    }

    async fn review(&self, resource: &str, change: &Change<'_>) -> Review {
        let is = |kind: Resource| kind.qualified_name() == resource;
        if is(Resource::of::<KubeFedConfig>()) {
            return review_settings(change);
        } else if is(Resource::of::<KubeFedCluster>()) {
            return self.review_cluster(change).await;
        } else if is(Resource::of::<FederatedTypeConfig>()) {
            return self.review_type(change).await;
        }
        // A review that finds something is repeated on fresh reads, so that no warning or refusal rests on a cache.
        let arrived = Instant::now();
        match self.review_tenants_object(resource, change, Recency::Recent).await {
            review if review == Review::default() => review,
            _ => self.review_tenants_object(resource, change, Recency::Since(arrived)).await,
        }
    }

    async fn review_tenants_object(&self, resource: &str, change: &Change<'_>, recency: Recency) -> Review {
        let Ok(configs) = self.configs.borrow().known() else { return Review::default() };
        let mut specs = configs.values().filter_map(|config| config.spec.as_ref().ok());
        if resource == Preference::resource().qualified_name() {
            let specs = specs.filter(|spec| spec.propagation.is_enabled() && spec.target_type.is_namespaced());
            let kinds: Vec<_> = specs.map(|spec| spec.federated_type.kind.as_str()).collect();
            let members = self.reader.members(recency).await;
            return change.review(|state| match serde_json::from_str(state.spec()) {
                Ok(spec) => review_preference(&spec, &kinds, members.as_deref()),
                Err(_) => Review::default(),
            });
        }

        if resource == Policy::resource().qualified_name() {
            let members = self.reader.members(recency).await;
            let policy_namespace =
                PolicyNamespace::of(change.new.meta.namespace.as_deref(), &self.host.system_namespace);
            return change.review(|state| match serde_json::from_str(state.spec()) {
                Ok(spec) => review_policy(&spec, policy_namespace, members.as_deref()),
                Err(_) => Review::default(),
            });
        }

        let Some(spec) = specs.find(|spec| spec.federated_type.qualified_name() == resource) else {
            return Review::default();
        };
        let (of, namespace) = (&spec.target_type, change.new.meta.namespace.as_deref());
        let placement = async {
            let scope = self.host.config.scope;
            let resource = namespace_resource(&configs, scope).filter(|_| of.is_namespaced())?;
            Some(self.reader.placement(resource, namespace?, recency).await?.in_scope(scope))
        };
        let (members, placement, shape) =
            tokio::join!(self.reader.members(recency), placement, self.reader.shape(of, recency));
        let placement = &placement.unwrap_or(NamespacePlacement::Open);
        let context = AdmissionContext {
            members: members.as_deref(),
            system_namespace: &self.host.system_namespace,
            namespace: placement,
            shape: shape.as_deref(),
        };
        let target = &Target::new(&of.group, &of.version, &of.kind);
        change.review(|state| {
            // The source borrows its spec from the request, so the object needs no copy of it.
            let object = HostObject::of_parts(state.meta.clone(), "", Parts::of(state.json).status());
            let key = state.meta.key();
            let source = Source { spec: state.spec(), ..object.source(&key, &spec.federated_type.kind, target) };
            review_federated(source, object.inventory(&object.status()), context)
        })
    }

    async fn review_cluster(&self, change: &Change<'_>) -> Review {
        let all = self.reader.current(Resource::of::<KubeFedCluster>(), registration).await.unwrap_or_default();
        change.review(|state| {
            let Some(subject) = registration(state.meta.clone(), state.json) else { return Review::default() };
            let mut review = review_registration(&subject, &all);
            if subject.spec.ca_bundle.is_some_and(|bundle| !bundle.0.is_empty() && certificates(&bundle.0).is_err()) {
                review.fault("spec.caBundle holds no PEM certificate; give the PEM text, in base64 once");
            }
            review
        })
    }

    async fn review_type(&self, change: &Change<'_>) -> Review {
        let decode = |meta: Meta, json: &[u8]| Some((meta.key(), Arc::new(decode_type_config(meta, json))));
        let others = self.reader.current(Resource::of::<FederatedTypeConfig>(), decode).await.unwrap_or_default();
        change.review(|state| {
            let mut config = decode_type_config(state.meta.clone(), state.json);
            let federated =
                |config: &TypeConfig| Some(resource_of(&config.spec.as_ref().ok()?.federated_type).qualified_name());
            // Whoever has the federated type now keeps it, even against an older config that is edited to name it.
            if !others.iter().any(|(key, stored)| *key == config.meta.key() && federated(stored) == federated(&config))
            {
                config.meta.creation_timestamp = Some("9999".into());
            }
            let config = Arc::new(config);
            let all: BTreeMap<_, _> = others.iter().cloned().chain([(config.meta.key(), config.clone())]).collect();
            let mut review = Review::default();
            if let Ok(Err(invalid)) = config.spec.as_ref().map(|spec| spec.check_health()) {
                review.fault(invalid.to_string());
            }
            match enablement(&config, &all, self.host.config.scope) {
                // `install` makes the same ten configs in either scope.
                Enablement::Refused { reason: "ClusterScoped", message } => review.doubt(message),
                Enablement::Refused { message, .. } => review.fault(message),
                Enablement::Waiting if !others.is_empty() => {
                    review.doubt(
                        "nothing is synced until the type namespaces is enabled; run `federation enable namespaces`",
                    );
                }
                _ => {}
            }
            review
        })
    }
}

fn registration(meta: Meta, json: &[u8]) -> Option<Registration> {
    let Object { meta, spec, status } = Object::<KubeFedClusterSpec, KubeFedClusterStatus>::decode(meta, json);
    let joined = meta.annotation(CLUSTER_ID_ANNOTATION).filter(|id| !id.is_empty()).map(String::from);
    let id = joined.or(status.and_then(|status| status.cluster_id));
    Some(Registration { name: meta.name, id, spec: spec.ok()? })
}

fn review_settings(change: &Change<'_>) -> Review {
    let id = |state: &ObjectState<'_>| {
        Some(serde_json::from_str::<Value>(state.spec()).ok()?["federationID"].as_str()?.to_owned())
    };
    let mut review = Review::default();
    if change.new.meta.name != KubeFedConfig::NAME {
        review.doubt(format!("only the KubeFedConfig named {:?} is read", KubeFedConfig::NAME));
    } else if let Some((old, new)) = change.old.as_ref().and_then(id).zip(id(&change.new))
        && old != new
    {
        review.doubt(format!(
            "spec.federationID was {old:?}; the copies that carry it now count as another federation's"
        ));
    }
    review
}

impl Admission for Reviewer {
    fn review<'a>(&'a self, body: &'a [u8]) -> BoxFuture<'a, Vec<u8>> {
        Box::pin(self.admit(body))
    }
}
