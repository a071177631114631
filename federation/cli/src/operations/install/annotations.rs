//! Lists the template annotations that KubeFed dropped and we deliver, since one may change what a member does.

use anyhow::Result;
use federation_crds::core::{FederatedTypeConfigSpec, Scope};
use federation_plan::{fleet::Cluster, kinds::Target, render::Renderer, source::decode_spec};
use serde_json::{Value, json, value::RawValue};

use super::existing::Existing;
use crate::{client::resource_of, fleet::types::configs::is_in_use, terminal::output::inert};

pub async fn report_dropped(found: &Existing<'_>) -> Result<()> {
    for config in found.types.iter().filter(|config| is_in_use(&config.spec, found.scope)) {
        report_type(found, &config.spec).await?;
    }
    Ok(())
}

async fn report_type(found: &Existing<'_>, config: &FederatedTypeConfigSpec) -> Result<()> {
    let Existing { host, namespace, scope, .. } = *found;
    let FederatedTypeConfigSpec { federated_type: federated, target_type: target, .. } = config;
    let target = Target::new(&target.group, &target.version, &target.kind);
    let within = (scope == Scope::Namespaced).then_some(namespace);
    // The objects are decoded one by one, so that one which is nested too deeply does not stop the installation.
    let items: Vec<Box<RawValue>> = host.list(&resource_of(federated), within).await?;
    let objects = items.iter().filter_map(|item| serde_json::from_str::<Value>(item.get()).ok());
    for object in objects.filter(|object| !is_taken_over(object)) {
        let keys = delivered_keys(&target, &object);
        if !keys.is_empty() {
            let name: Vec<_> =
                ["namespace", "name"].iter().filter_map(|part| object["metadata"][part].as_str()).collect();
            host.report.note(inert(&format!(
                "{}: {} {} will deliver annotations that KubeFed dropped: {}",
                host.name(),
                federated.kind,
                name.join("/"),
                keys.join(", ")
            )));
        }
    }
    Ok(())
}

/// Whether our manager has written the object's status. KubeFed writes no `Ready` condition.
fn is_taken_over(object: &Value) -> bool {
    object["status"]["conditions"].as_array().into_iter().flatten().any(|condition| condition["type"] == "Ready")
}

/// The keys of the template's annotations that rendering keeps. Overrides may still remove one for some members.
fn delivered_keys(target: &Target, object: &Value) -> Vec<String> {
    let declared = &object["spec"]["template"]["metadata"]["annotations"];
    let Some(keys) = declared.as_object().map(|annotations| annotations.keys()) else { return Vec::new() };
    let any_member = Cluster::default();
    let rendered = decode_spec(&json!({"template": {"metadata": {"annotations": declared}}}).to_string())
        .and_then(|spec| Renderer::new(target, None, "any", &spec).render(&any_member))
        .map(|manifest| manifest.to_value())
        .unwrap_or_default();
    keys.filter(|key| declared[key].as_str().is_some_and(|value| rendered["metadata"]["annotations"][key] == value))
        .cloned()
        .collect()
}
