//! Gives each preference the split that the scheduler would come to.

use federation_crds::scheduling::{ReplicaSchedulingPreference, ReplicaSchedulingPreferenceStatus};
use federation_plan::{
    decode_spec,
    ledger::decode_status,
    replicas::{Occasion, Preferences, Scaling, Split, eligible, forecast, inherit},
};
use federation_runtime::{Key, store::Parts};
use serde_json::json;

use crate::fleet::{declared::Declared, installation::Installation, reader::Raw};

/// A split that is current stays, unless `moves_members` and the eligible ones are no longer those that it was made for.
pub(super) fn forecast_all(
    installation: &Installation,
    declared: &mut Declared,
    moves_members: bool,
    notes: &mut Vec<String>,
) {
    for (key, raw) in declared.preferences.clone() {
        let Ok(mut preference) = serde_json::from_slice::<ReplicaSchedulingPreference>(&raw.json) else { continue };
        match next_status(installation, declared, &key, &preference, moves_members) {
            Ok(None) => {}
            Ok(status) => {
                preference.status = status;
                declared.preferences.extend(Raw::of(json!(preference).to_string().as_bytes()).map(|raw| (key, raw)));
            }
            Err(cause) => notes.push(format!("ReplicaSchedulingPreference {key} gets no new split: {cause}")),
        }
    }
}

fn next_status(
    installation: &Installation,
    declared: &Declared,
    key: &Key,
    preference: &ReplicaSchedulingPreference,
    moves_members: bool,
) -> Result<Option<ReplicaSchedulingPreferenceStatus>, String> {
    let (spec, mut status) = (&preference.spec, preference.status.clone().unwrap_or_default());
    let occasion = match Split::of(&status).filter(|_| status.target_kind.as_ref() == Some(&spec.target_kind)) {
        None => Occasion::First,
        Some(_) if status.scheduled_generation != preference.metadata.generation => Occasion::Edited,
        Some(_) if moves_members => Occasion::Routine,
        Some(_) => return Ok(None),
    };
    let type_ = installation.types.iter().find(|it| it.federated.kind == spec.target_kind && it.target.is_namespaced());
    let type_ = type_.ok_or_else(|| format!("no enabled type has the kind {:?}", spec.target_kind))?;
    let Some(workload) = declared.object(type_, key) else {
        let is_edited = occasion == Occasion::Edited || preference.metadata.uid.is_none();
        return if is_edited { Err(format!("there is no {} of its name", spec.target_kind)) } else { Ok(None) };
    };
    let parts = Parts::of(&workload.json);
    let declared_spec = decode_spec(parts.spec()).map_err(|problem| problem.message)?;
    let gate = declared.standing(installation, type_, key).around.gate;
    let preferences = Preferences::of(spec).map_err(|verdict| verdict.message)?;
    let members = eligible(declared.members.values(), &declared_spec, spec.intersect_with_cluster_selector, &gate);
    let members = members
        .and_then(|members| preferences.require_any(&members).map(|()| members))
        .map_err(|verdict| verdict.message)?;
    let path = match Scaling::of(&type_.target.group, &type_.target.plural_name) {
        Scaling::At(path) => path.to_owned(),
        Scaling::Never => return Err(format!("{} has no scale subresource", type_.name)),
        Scaling::AsDefined => {
            status.replicas_path.clone().ok_or("only a manager finds where a custom type has its replicas")?
        }
    };
    let previous = match occasion {
        Occasion::First => inherit(&declared_spec, &decode_status(parts.status().unwrap_or_default()), &path, &members),
        _ => status.clusters.clone(),
    };
    let is_same_fleet = previous.iter().all(|share| members.iter().any(|member| *member.name == *share.name))
        && members
            .iter()
            .all(|member| !preferences.covers(&member.name) || previous.iter().any(|it| *it.name == *member.name));
    if occasion == Occasion::Routine && is_same_fleet {
        return Ok(None);
    }
    let members: Vec<_> =
        members.into_iter().map(|it| (it, declared.cluster(&it.name).is_some_and(|it| it.is_ready()))).collect();
    status.clusters = forecast(&preferences, &key.to_string(), occasion, previous, &members);
    (status.target_kind, status.replicas_path) = (Some(spec.target_kind.clone()), Some(path));
    Ok(Some(status))
}
