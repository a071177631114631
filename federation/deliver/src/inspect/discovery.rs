//! Finds the member's aggregated APIs that do not answer.

use federation_runtime::{Api, ApiError, Meta, Request};
use serde::Deserialize;

/// The API group versions that discovery marks as stale, because their extension server does not answer.
pub(crate) async fn failing_apis(api: &Api) -> Result<Vec<String>, ApiError> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Groups {
        items: Vec<Group>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Group {
        metadata: Meta,
        versions: Vec<GroupVersion>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct GroupVersion {
        version: String,
        freshness: String,
    }
    let groups: Groups = serde_json::from_slice(&api.send(Request::aggregated_discovery()).await?)?;
    let failing = groups.items.iter().flat_map(|group| {
        let stale = group.versions.iter().filter(|each| each.freshness == "Stale");
        stale.map(|each| format!("{}/{}", group.metadata.name, each.version))
    });
    Ok(failing.collect())
}
