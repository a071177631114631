//! Reads single objects, lists of copies, and the replicas of workloads.

use federation_crds::marks::MANAGED_LABEL;
use federation_plan::{copy::ownership::Integrity, json::Value, replicas::Pod};
use federation_runtime::{Api, ApiError, Request, Resource, controller::watch};
use k8s_openapi::api::autoscaling::v1::Scale;

use crate::{
    cache::Observation,
    interface::{Answer, MAX_PODS, TypeSyncSpec},
};

pub(crate) async fn read_object(api: &Api, path: String) -> Result<Answer, ApiError> {
    let Some(json) = api.find(Request::get(path)).await? else { return Ok(Answer::Absent) };
    Ok(Answer::Object(Value::parse(&json)?))
}

/// The keys of this federation's copies for which `is_wanted` is true.
pub(crate) async fn list_copies(
    api: &Api,
    spec: &TypeSyncSpec,
    is_wanted: impl Fn(&Observation) -> bool,
) -> Result<Answer, ApiError> {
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
        outcome => outcome.map(|()| Answer::Object(Value::from_iter(keys))),
    }
}

pub(crate) async fn read_scale(api: &Api, path: String) -> Result<Answer, ApiError> {
    let Some(json) = api.find(Request::get(path)).await? else { return Ok(Answer::Absent) };
    let status = serde_json::from_slice::<Scale>(&json)?.status.unwrap_or_default();
    Ok(Answer::Scale {
        replicas: status.replicas.try_into().unwrap_or(0),
        // An empty selector would match every Pod in the namespace.
        selector: status.selector.filter(|selector| !selector.is_empty()),
    })
}

pub(crate) async fn list_pods(api: &Api, namespace: &str, selector: String) -> Result<Answer, ApiError> {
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
