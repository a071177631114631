//! Whether a type has a replica count, going by its schema.

use anyhow::Result;
use federation_crds::core::ApiResource;
use federation_runtime::Request;
use serde_json::Value;

use super::configs::crd_ref;
use crate::client::{Client, if_allowed};

/// Whether `spec.replicas` is an int32.
pub async fn has_replicas(host: &Client, target: &ApiResource) -> Result<bool> {
    let is_count = |field: &Value| field["type"] == "integer" && field["format"] == "int32";
    // The CRD comes first, because OpenAPI lags behind a new one.
    let definition = if_allowed(host.get::<Value>(&crd_ref(&target.qualified_name())).await)?;
    if let Some(definition) = definition.flatten() {
        let mut versions = definition["spec"]["versions"].as_array().into_iter().flatten();
        let schema = versions.find(|version| version["name"] == target.version).map(|version| &version["schema"]);
        return Ok(
            schema.is_some_and(|it| is_count(&it["openAPIV3Schema"]["properties"]["spec"]["properties"]["replicas"]))
        );
    }

    let root = if target.group.is_empty() { "api" } else { "apis" };
    let api: Value = host.get_document(Request::get(format!("/openapi/v3/{root}/{}", target.api_version()))).await?;
    let mut schemas = api["components"]["schemas"].as_object().into_iter().flat_map(|schemas| schemas.values());
    let is_target = |schema: &&Value| {
        let mut kinds = schema["x-kubernetes-group-version-kind"].as_array().into_iter().flatten();
        kinds.any(|kind| kind["kind"] == target.kind && kind["group"] == target.group)
    };
    let Some(spec) = schemas.find(is_target).map(|schema| &schema["properties"]["spec"]) else { return Ok(false) };
    let reference = spec["allOf"][0]["$ref"].as_str().or(spec["$ref"].as_str());
    let spec = reference.and_then(|path| api.pointer(path.trim_start_matches('#'))).unwrap_or(spec);
    Ok(is_count(&spec["properties"]["replicas"]))
}
