//! Bounded questions to a member. Questions and answers are plain data, so that they can also travel over a stream.

use std::{sync::Arc, time::Duration};

use federation_crds::marks::{FIELDS_ANNOTATION, MANAGED_LABEL};
use federation_plan::{
    copy::{
        Desired,
        ownership::{Integrity, is_sole_owner},
    },
    kinds::Target,
    prune::Fact,
    replicas::Pod,
};
use federation_runtime::{Api, ApiError, Key, Request, Resource, controller::watch};
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::{Value, json};

use crate::{PushMember, TypeSyncSpec, occupants, sighting::Observation, volumes};

pub const MAX_PODS: usize = 20_000;

#[derive(Clone, Debug)]
pub enum Query {
    Object {
        resource: Resource,
        key: Key,
    },
    Scale {
        resource: Resource,
        key: Key,
    },
    /// The Pods that match a label selector, less those that have finished or are being deleted.
    Pods {
        namespace: String,
        selector: String,
    },
    /// The API group versions whose discovery fails.
    FailingApis,
    /// Some of the claims, and of the workloads that this federation has not placed, in a namespace.
    NamespaceOccupants {
        name: String,
        federation_id: String,
    },
    /// Some of what is the member's own in a namespace, of every type: the occupants, and any other object that has no
    /// owner, is no copy and is not put into every namespace. What cannot be looked at is named too, so an empty answer
    /// means that there is nothing.
    OwnObjects {
        namespace: String,
        federation: String,
    },
    /// Some of the objects in a namespace that a federation has written, whether or not it has let go of them since.
    KeptCopies {
        namespace: String,
        /// The types, as `plural.group`, whose labelled copies the caller judges itself. They are left out.
        judged: Vec<String>,
    },
    /// Some of the instances of a CRD.
    DefinitionOccupants {
        name: String,
    },
    /// The claims that an object owns, directly or through other objects.
    DependentClaims {
        group: String,
        kind: String,
        key: Key,
    },
    /// What this order would do, by dry runs. The answer is an object that decodes as a [`DryRunResult`](crate::Forecast).
    DryRun {
        spec: Arc<TypeSyncSpec>,
        key: Key,
        desired: Desired,
    },
    /// The keys of this federation's copies of a type, as a JSON list. `Absent` if the member does not serve the type.
    Copies(Arc<TypeSyncSpec>),
    /// The same, for those that were last written by a release which could leave stale fields in them.
    UncheckedCopies(Arc<TypeSyncSpec>),
}

/// It has no `Debug`, because an object may be a Secret.
#[derive(Clone)]
pub enum Answer {
    /// The member confirmed that there is no such object.
    Absent,
    Object(Value),
    /// The replicas that exist, and the selector of their Pods if the type names one.
    Scale {
        replicas: u32,
        selector: Option<String>,
    },
    Pods(Vec<Pod>),
    FailingApis(Vec<String>),
    Occupants(Vec<String>),
}

impl Answer {
    /// The names with which a question from [`Query::of_fact`] is answered.
    pub fn into_occupants(self) -> Result<Vec<String>, ApiError> {
        match self {
            Self::Occupants(names) => Ok(names),
            _ => Err(ApiError::Transport("the answer does not fit the question".into())),
        }
    }
}

impl Query {
    /// The question that finds a fact about the copy of this name, if it is the member that knows.
    pub fn of_fact(fact: &Fact, target: &Target, name: &str, federation_id: &str) -> Option<Self> {
        let (name, federation_id) = (name.to_owned(), federation_id.to_owned());
        match fact {
            Fact::Occupants if target.is_namespace() => Some(Self::NamespaceOccupants { name, federation_id }),
            Fact::Occupants => Some(Self::DefinitionOccupants { name }),
            Fact::OwnObjects => Some(Self::OwnObjects { namespace: name, federation: federation_id }),
            Fact::VolumeClaims { namespace } => Some(Self::DependentClaims {
                group: target.group.clone(),
                kind: target.kind.clone(),
                key: Key::new(namespace.as_deref(), &name),
            }),
            Fact::KeptCopies => Some(Self::KeptCopies { namespace: name, judged: Vec::new() }),
            Fact::Count(_) | Fact::Inside | Fact::QuietPeriod => None,
        }
    }

    pub(crate) async fn answer(self, member: &PushMember, deadline: Duration) -> Result<Answer, ApiError> {
        let api = &member.api;
        let answer = async {
            match self {
                Self::Object { resource, key } => object(api, resource.path(&key)).await,
                Self::Scale { resource, key } => scale(api, resource.path(&key) + "/scale").await,
                Self::Pods { namespace, selector } => pods(api, &namespace, selector).await,
                Self::DryRun { spec, key, desired } => {
                    let copies = member.copies(spec, Arc::default(), Arc::new(|_| {}));
                    Ok(Answer::Object(json!(copies.rehearse(&key, desired).await?)))
                }
                Self::Copies(spec) => copies(api, &spec, |_| true).await,
                Self::UncheckedCopies(spec) => {
                    let may_be_wrong = |copy: &Observation| {
                        copy.meta.annotation(FIELDS_ANNOTATION).is_none()
                            && (spec.target.has_defaults() || !is_sole_owner(&copy.meta.managed_fields))
                    };
                    copies(api, &spec, may_be_wrong).await
                }
                Self::FailingApis => crate::health::failing_apis(api).await.map(Answer::FailingApis),
                Self::NamespaceOccupants { name, federation_id } => {
                    occupants::of_namespace(api, &name, &federation_id).await.map(Answer::Occupants)
                }
                Self::OwnObjects { namespace, federation } => {
                    occupants::own_objects(api, &namespace, &federation).await.map(Answer::Occupants)
                }
                Self::KeptCopies { namespace, judged } => {
                    occupants::leftovers(api, &namespace, &judged).await.map(Answer::Occupants)
                }
                Self::DependentClaims { group, kind, key } => {
                    volumes::claims_of(api, &group, &kind, &key).await.map(Answer::Occupants)
                }
                Self::DefinitionOccupants { name } => occupants::of_definition(api, &name).await.map(Answer::Occupants),
            }
        };
        tokio::time::timeout(deadline, answer).await.unwrap_or(Err(ApiError::Deadline(deadline)))
    }
}

async fn object(api: &Api, path: String) -> Result<Answer, ApiError> {
    let Some(json) = api.find(Request::get(path)).await? else { return Ok(Answer::Absent) };
    Ok(Answer::Object(serde_json::from_slice(&json)?))
}

async fn copies(api: &Api, spec: &TypeSyncSpec, is_wanted: impl Fn(&Observation) -> bool) -> Result<Answer, ApiError> {
    let all = watch::Query::all(spec.resource.clone(), spec.namespace.as_deref());
    let query = watch::Query { label_selector: Some(format!("{MANAGED_LABEL}=true")), metadata_only: true, ..all };
    let mut keys = Vec::new();
    let keep = |json: &[u8]| {
        let is_ours =
            |copy: &Observation| spec.policy.owns(&copy.record(&spec.federation_id, Integrity::Drifted { by: None }));
        let copy = Observation::decode(spec, json)
            .ok()
            .filter(|copy| !copy.meta.is_deleting() && !copy.has_inherited_marks())
            .filter(is_ours)
            .filter(&is_wanted);
        keys.extend(copy.map(|copy| copy.meta.key().to_string()));
    };
    match watch::list(api, &query, keep).await {
        Err(error) if error.is_not_served() => Ok(Answer::Absent),
        outcome => outcome.map(|()| Answer::Object(json!(keys))),
    }
}

async fn scale(api: &Api, path: String) -> Result<Answer, ApiError> {
    let Some(json) = api.find(Request::get(path)).await? else { return Ok(Answer::Absent) };
    let status = serde_json::from_slice::<Scale>(&json)?.status.unwrap_or_default();
    Ok(Answer::Scale {
        replicas: status.replicas.try_into().unwrap_or(0),
        // An empty selector would match every Pod in the namespace.
        selector: status.selector.filter(|selector| !selector.is_empty()),
    })
}

async fn pods(api: &Api, namespace: &str, selector: String) -> Result<Answer, ApiError> {
    let mut query = watch::Query::all(Resource::new("", "v1", "pods"), Some(namespace));
    query.label_selector = Some(selector);
    let (mut pods, mut fault) = (Vec::new(), None);
    watch::list(api, &query, |json| match Pod::decode(json) {
        Ok(pod) if pods.len() < MAX_PODS => pods.extend(pod),
        Ok(_) => fault = Some(ApiError::Transport(format!("the selector matches more than {MAX_PODS} Pods"))),
        Err(error) => fault = Some(error.into()),
    })
    .await?;
    fault.map_or(Ok(Answer::Pods(pods)), Err)
}
