//! Turns the results of dry runs into changes, each of which covers the members with the same result.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Result;
use federation_deliver::{DryRunResult, Effect};
use federation_plan::json::Value;
use federation_runtime::Key;
use similar::TextDiff;

use super::outcome::Change;
use crate::{fleet::snapshot::FederatedObject, terminal::output::Format};

/// What would happen to one copy.
pub struct CopyResult {
    /// `None` if the object is frozen, and so no member would be touched.
    pub member: Option<Arc<str>>,
    pub result: DryRunResult,
}

/// The changes to the copies of one object.
pub fn of_object(object: &FederatedObject<'_>, results: Vec<CopyResult>) -> Result<Vec<Change>> {
    let mut members_by_result = BTreeMap::<_, Vec<_>>::new();
    for CopyResult { member, result: DryRunResult { effect, before, after, message, causes, .. } } in results {
        let diff = after.is_some().then(|| unified_diff(before.as_ref(), after.as_ref())).transpose()?;
        members_by_result.entry((effect, causes, message, diff)).or_default().extend(member);
    }
    let mut changes = Vec::new();
    for ((effect, causes, message, diff), mut clusters) in members_by_result {
        clusters.sort();
        let (kind, object) = (object.type_.target.kind.clone(), object.type_.copy_key(&object.key).to_string());
        changes.push(Change { kind, object, clusters, effect, causes, message, diff });
    }
    changes.sort_by(|one, other| one.clusters.cmp(&other.clusters));
    Ok(changes)
}

/// The entry for a ReplicaSchedulingPreference that the scheduler would refuse.
pub fn of_refused_preference(key: &Key, cause: &str) -> Change {
    Change {
        kind: "ReplicaSchedulingPreference".into(),
        object: key.to_string(),
        clusters: Vec::new(),
        effect: Effect::Refused,
        causes: Vec::new(),
        message: Some(format!("it gets no new split: {cause}")),
        diff: None,
    }
}

fn unified_diff(before: Option<&Value>, after: Option<&Value>) -> Result<String> {
    let yaml = |object: &Value| Format::Yaml.render(&object.decode::<serde_json::Value>()?);
    let [before, after] = [before, after].map(|side| side.map_or(Ok(String::new()), yaml));
    Ok(TextDiff::from_lines(&before?, &after?).unified_diff().header("live", "planned").to_string())
}
