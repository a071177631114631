//! Gives each preference the split that the scheduler would come to.

use federation_crds::scheduling::{ReplicaSchedulingPreference, ReplicaSchedulingPreferenceStatus};
use federation_plan::{
    decode_spec,
    ledger::decode_status,
    replicas::{Occasion, Round, Scaling, Workload, forecast},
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
    let (spec, stored) = (&preference.spec, preference.status.clone().unwrap_or_default());
    let generation = preference.metadata.generation.unwrap_or_default();
    let occasion = Occasion::of(spec, generation, &stored);
    if occasion == Occasion::Routine && !moves_members {
        return Ok(None);
    }
    let type_ = installation.types.iter().find(|it| it.federated.kind == spec.target_kind && it.target.is_namespaced());
    let type_ = type_.ok_or_else(|| format!("no enabled type has the kind {:?}", spec.target_kind))?;
    let Some(workload) = declared.object(type_, key) else {
        let is_edited = occasion == Occasion::Edited || preference.metadata.uid.is_none();
        return if is_edited { Err(format!("there is no {} of its name", spec.target_kind)) } else { Ok(None) };
    };
    let parts = Parts::of(&workload.json);
    let workload = Workload {
        spec: &decode_spec(parts.spec()).map_err(|problem| problem.message)?,
        status: &decode_status(parts.status().unwrap_or_default()),
        namespace: &declared.surroundings(installation, type_, key),
    };
    let members: Vec<_> = declared.members.values().collect();
    let round = Round::begin(spec, generation, &stored, workload, &members).map_err(|verdict| verdict.message)?;
    let path = match Scaling::of(&type_.target.group, &type_.target.plural_name) {
        Scaling::At(path) => path,
        Scaling::Never => return Err(format!("{} has no scale subresource", type_.name)),
        Scaling::AsDefined => round.stored_path().ok_or("only a manager finds where a custom type has its replicas")?,
    };
    let (previous, eligible) = (round.previous(path), &round.eligible);
    let is_same_fleet = previous.iter().all(|share| eligible.iter().any(|member| *member.name == *share.name))
        && eligible.iter().all(|member| {
            !round.preferences.covers(&member.name) || previous.iter().any(|it| *it.name == *member.name)
        });
    if occasion == Occasion::Routine && is_same_fleet {
        return Ok(None);
    }
    let ready: Vec<_> =
        eligible.iter().map(|it| (*it, declared.cluster(&it.name).is_some_and(|it| it.is_ready()))).collect();
    let shares = forecast(&round.preferences, &key.to_string(), occasion, previous.clone(), &ready);
    round.finish(path, &previous, shares).map(Some).map_err(|verdict| verdict.message)
}
