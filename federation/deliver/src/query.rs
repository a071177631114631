//! Bounded questions to a member. Questions and answers are plain data, so that they can also travel over a stream.

use std::time::Duration;

use federation_plan::{Target, replicas::Pod};
use federation_runtime::{Api, ApiError, Key, Request, Resource, watch};
use k8s_openapi::api::autoscaling::v1::Scale;
use serde_json::Value;

use crate::occupants;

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
    /// Some of the objects in a namespace that a federation has written, whether or not it has let go of them since.
    Leftovers {
        namespace: String,
    },
    /// Some of the instances of a CRD.
    DefinitionOccupants {
        name: String,
    },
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

impl Query {
    /// What to ask before the copy of this name is deleted, for the kinds that contain others.
    pub fn occupants(target: &Target, name: &str, federation_id: &str) -> Option<Self> {
        let (name, federation_id) = (name.into(), federation_id.into());
        if target.is_namespace() {
            return Some(Self::NamespaceOccupants { name, federation_id });
        }
        target.is_definition().then_some(Self::DefinitionOccupants { name })
    }

    pub(crate) async fn answer(self, api: &Api, deadline: Duration) -> Result<Answer, ApiError> {
        let answer = async {
            match self {
                Self::Object { resource, key } => object(api, resource.path(&key)).await,
                Self::Scale { resource, key } => scale(api, resource.path(&key) + "/scale").await,
                Self::Pods { namespace, selector } => pods(api, &namespace, selector).await,
                Self::FailingApis => crate::health::failing_apis(api).await.map(Answer::FailingApis),
                Self::NamespaceOccupants { name, federation_id } => {
                    occupants::of_namespace(api, &name, &federation_id).await.map(Answer::Occupants)
                }
                Self::Leftovers { namespace } => {
                    occupants::leftovers(api, &namespace, &[]).await.map(Answer::Occupants)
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
