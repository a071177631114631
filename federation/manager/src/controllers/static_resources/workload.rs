//! The Service and the PodDisruptionBudget that follow from the manager's own Deployment.

use federation_crds::core::Scope;
use federation_runtime::{
    Key, Request, Resource,
    controller::watch::{Query, list},
    server::Address,
};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, json};

use crate::framework::{
    configuration::Configuration,
    controller::Context,
    options::SERVICE_PORT,
    owned::Owned,
    owned_reconciler::{OwnedReconciler, ReconcileError, ReconcileResult},
};

pub(super) async fn keep(context: &Context) {
    let Some(name) = context.configuration.options.endpoints.deployment() else { return };
    let (reconciler, namespace) =
        (OwnedReconciler::new(context, "WorkloadNotKept"), context.host.system_namespace.as_str());
    let deployment = Query::one(Resource::of::<Deployment>(), &Key::new(Some(namespace), name));
    tokio::join!(
        reconciler.watch(deployment),
        reconciler.watch(Owned::service(namespace).query()),
        reconciler.watch(budgets(namespace)),
        reconciler.repeat(|| reconcile(&reconciler, name)),
    );
}

/// The number of the TLS port. `None` also for a port that the system chooses, which differs from replica to replica.
pub(super) fn tls_port(configuration: &Configuration) -> Option<u16> {
    let port = match configuration.options.serving.tls_address() {
        Address::Off => 0,
        Address::Everywhere(port) => port,
        Address::At(address) => address.port(),
    };
    (port != 0).then_some(port)
}

fn budgets(namespace: &str) -> Query {
    Query::all(Owned::budget(namespace).collection(), Some(namespace))
}

async fn reconcile(reconciler: &OwnedReconciler<'_>, name: &str) -> ReconcileResult {
    let Context { host, configuration, .. } = reconciler.context;
    let (namespace, key) = (&host.system_namespace, Key::new(Some(&host.system_namespace), name));
    let failed = |error| reconciler.error_for(format!("what belongs to Deployment {key}"), Scope::Namespaced, &error);
    let found = host.api.find(Request::get(Resource::of::<Deployment>().path(&key))).await.map_err(failed)?;
    let Some(deployment) = found.and_then(|json| serde_json::from_slice::<Value>(&json).ok()) else {
        return Err(ReconcileError::Failed(format!(
            "there is no Deployment {key}; name the manager's own with --deployment"
        )));
    };
    if !deployment["metadata"]["deletionTimestamp"].is_null() {
        return Ok(None);
    }

    let service = tls_port(configuration).map(|port| service(&deployment, port));
    let (ours, mut others) = (Owned::budget(namespace), Vec::new());
    let collect = |json: &[u8]| {
        others.extend(serde_json::from_slice::<Value>(json).ok().filter(|it| it["metadata"]["name"] != ours.name));
    };
    list(&host.api, &budgets(namespace), collect).await.map_err(failed)?;
    reconciler.keep(&Owned::service(namespace), service).await?;
    reconciler.keep(&ours, budget(&deployment, &others)).await?;
    Ok(None)
}

fn service(deployment: &Value, port: u16) -> Value {
    let spec = &deployment["spec"];
    let selector = spec["selector"].get("matchLabels").unwrap_or(&spec["template"]["metadata"]["labels"]);
    let ports = [json!({"name": "https", "protocol": "TCP", "port": SERVICE_PORT, "targetPort": port})];
    json!({"metadata": owned_by(deployment), "spec": {"selector": selector, "ports": ports}})
}

/// The PodDisruptionBudget, if there is to be one. A budget for a lone replica would block every drain of its node, and
/// so would two budgets for one pod.
fn budget(deployment: &Value, others: &[Value]) -> Option<Value> {
    let spec = &deployment["spec"];
    let labels = serde_json::from_value(spec["template"]["metadata"]["labels"].clone()).unwrap_or_default();
    let covers_our_pods = |other: &Value| {
        let selector = serde_json::from_value(other["spec"]["selector"].clone()).ok();
        let selector = selector.and_then(|selector| federation_plan::Selector::parse(&selector).ok());
        selector.is_some_and(|selector| selector.matches(&labels))
    };
    (spec["replicas"].as_i64() > Some(1) && !others.iter().any(covers_our_pods)).then(|| {
        json!({"metadata": owned_by(deployment), "spec": {
            "selector": spec["selector"],
            "maxUnavailable": 1,
            "minAvailable": null,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }})
    })
}

fn owned_by(deployment: &Value) -> Value {
    let (name, uid) = (&deployment["metadata"]["name"], &deployment["metadata"]["uid"]);
    json!({"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": name, "uid": uid}]})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_a_budget_only_for_several_replicas_that_have_no_other() {
        for (replicas, other_selector, expected) in [
            (2, Value::Null, true),
            (2, json!({"matchLabels": {"app": "shop"}}), true),
            (1, Value::Null, false),
            (0, Value::Null, false),
            (2, json!({"matchLabels": {"tier": "control"}}), false),
            (2, json!({}), false),
        ] {
            let template = json!({"metadata": {"labels": {"app": "manager", "tier": "control"}}});
            let deployment = json!({"spec": {"replicas": replicas, "template": template}});
            let found = budget(&deployment, &[json!({"spec": {"selector": other_selector}})]);
            assert_eq!(found.is_some(), expected, "{replicas} replicas beside {other_selector}");
        }
    }
}
