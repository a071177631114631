//! Rewrites what a member would store in another form, fill in itself, or fight over.

use super::secret::InvalidSecret;
use crate::json::{Map, Value};

/// Removes a Job's selector and the labels that go with it. In an exported Job they were generated from its UID in the
/// other cluster.
pub(super) fn leave_the_selector_to_the_member(job: &mut Map) -> Result<(), InvalidSecret> {
    const GENERATED: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    let Some(spec) = job.get_mut("spec").filter(|spec| spec["manualSelector"] != true) else { return Ok(()) };
    let forget = |labels: Option<&mut Value>| {
        if let Some(Value::Object(labels)) = labels {
            labels.retain(|key, _| !GENERATED.contains(&key.as_str()));
        }
    };
    forget(spec.pointer_mut("/template/metadata/labels"));
    spec.as_object_mut().and_then(|spec| spec.remove("selector"));
    forget(job.get_mut("metadata").and_then(|metadata| metadata.get_mut("labels")));
    Ok(())
}

/// Removes the `volumeName` to which another cluster has bound an exported claim. A name that a person chose stays.
pub(super) fn leave_binding_to_the_member(claim: &mut Map) -> Result<(), InvalidSecret> {
    let annotations = claim.get("metadata").map_or(&Value::Null, |metadata| &metadata["annotations"]);
    let was_bound = annotations.get("pv.kubernetes.io/bound-by-controller").is_some();
    if let Some(Value::Object(spec)) = claim.get_mut("spec") {
        spec.retain(|field, value| field != "volumeName" || !(was_bound || value == ""));
    }
    Ok(())
}

/// Removes a Service's empty addresses and ports, which we would otherwise own.
pub(super) fn leave_blanks_to_the_allocator(service: &mut Map) -> Result<(), InvalidSecret> {
    if let Some(Value::Object(spec)) = service.get_mut("spec") {
        for field in ["clusterIP", "clusterIPs", "healthCheckNodePort"] {
            remove_if_blank(spec, field);
        }
        for port in spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten() {
            if let Value::Object(port) = port {
                remove_if_blank(port, "nodePort");
            }
        }
    }
    Ok(())
}

pub(super) fn leave_secrets_to_the_member(account: &mut Map) -> Result<(), InvalidSecret> {
    remove_if_blank(account, "secrets");
    Ok(())
}

/// Removes the rules of an aggregated ClusterRole, which a controller writes.
pub(super) fn leave_aggregated_rules(role: &mut Map) -> Result<(), InvalidSecret> {
    if role.contains_key("aggregationRule") {
        role.remove("rules");
    }
    Ok(())
}

fn remove_if_blank(fields: &mut Map, name: &str) {
    if fields.get(name).is_some_and(|value| value == "" || *value == 0 || value.as_array().is_some_and(Vec::is_empty)) {
        fields.remove(name);
    }
}
