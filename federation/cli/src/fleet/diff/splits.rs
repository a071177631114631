//! Gives each ReplicaSchedulingPreference in a proposal the split that the scheduler would compute.

use anyhow::Result;
use federation_crds::scheduling::{ReplicaSchedulingPreference, ReplicaSchedulingPreferenceStatus};
use federation_plan::{
    inventory::decode_status,
    replicas::{Round, Scaling, Trigger, Workload, forecast, replicas_path_in},
    source::decode_spec,
};
use federation_runtime::{Key, Resource, controller::reflector::Parts};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::json;

use super::proposal::Proposal;
use crate::{
    client::{RawObject, if_allowed},
    fleet::{
        installation::Installation,
        types::enabled::{EnabledType, ObjectId},
    },
};

/// Why a preference is given no new split.
enum NoSplit {
    /// The scheduler would make none either, for this cause.
    Refused(String),
    /// The workload is of this custom type, and the host does not show where that has its replicas.
    Unknown(String),
    Failed(anyhow::Error),
}

impl From<String> for NoSplit {
    fn from(cause: String) -> Self {
        Self::Refused(cause)
    }
}

/// Updates the status of each preference. A current split stays, unless the files change which members are eligible for
/// it.
pub async fn update_all(installation: &Installation, proposal: &mut Proposal) -> Result<()> {
    for (key, raw) in proposal.after.preferences.clone() {
        let Ok(mut preference) = serde_json::from_slice::<ReplicaSchedulingPreference>(&raw.json) else { continue };
        match next_status(installation, proposal, &key, &preference).await {
            Ok(None) => {}
            Ok(status) => {
                preference.status = status;
                proposal
                    .after
                    .preferences
                    .extend(RawObject::of(json!(preference).to_string().as_bytes()).map(|raw| (key, raw)));
            }
            Err(NoSplit::Refused(cause)) if proposal.named_preferences.contains(&key) => {
                proposal.refused_preferences.insert(key, cause);
            }
            Err(NoSplit::Refused(cause)) => {
                proposal.notes.push(format!("ReplicaSchedulingPreference {key} gets no new split: {cause}"));
            }
            Err(NoSplit::Unknown(type_name)) => {
                proposal.unknown.push(format!(
                    "the first split of ReplicaSchedulingPreference {key}: the host does not show you the CRD {type_name}"
                ));
                proposal.unknown_splits.insert(ObjectId { key, type_name });
            }
            Err(NoSplit::Failed(error)) => return Err(error),
        }
    }
    Ok(())
}

/// The path of a custom type's replicas, going by its CRD on the host. `None` if it has no scale subresource.
async fn defined_path(installation: &Installation, type_: &EnabledType) -> Result<Option<String>, NoSplit> {
    let (definitions, key) = (Resource::of::<CustomResourceDefinition>(), Key::new(None, &type_.name));
    let found = if_allowed(installation.host.get_raw(&definitions, &key).await).map_err(NoSplit::Failed)?.flatten();
    let definition = found.and_then(|raw| serde_json::from_slice(&raw.json).ok());
    Ok(replicas_path_in(&definition.ok_or_else(|| NoSplit::Unknown(type_.name.clone()))?, &type_.target.version))
}

async fn next_status(
    installation: &Installation,
    proposal: &Proposal,
    key: &Key,
    preference: &ReplicaSchedulingPreference,
) -> Result<Option<ReplicaSchedulingPreferenceStatus>, NoSplit> {
    let snapshot = &proposal.after;
    let (spec, stored) = (&preference.spec, preference.status.clone().unwrap_or_default());
    let generation = preference.metadata.generation.unwrap_or_default();
    let trigger = Trigger::of(spec, generation, &stored);
    if trigger == Trigger::Routine && !proposal.may_move_members {
        return Ok(None);
    }
    let mut types =
        installation.types.iter().filter(|it| it.federated.kind == spec.target_kind && it.target.is_namespaced());
    let type_ = types.next().ok_or_else(|| format!("no enabled type has the kind {:?}", spec.target_kind))?;
    if types.next().is_some() {
        return Err(format!("several enabled types have the kind {:?}", spec.target_kind).into());
    }
    let Some(workload) = snapshot.object(type_, key) else {
        let is_edited = trigger == Trigger::Edited || preference.metadata.uid.is_none();
        return if is_edited { Err(format!("there is no {} of its name", spec.target_kind).into()) } else { Ok(None) };
    };
    let parts = Parts::of(&workload.json);
    let workload = Workload {
        spec: &decode_spec(parts.spec()).map_err(|problem| problem.message)?,
        status: &decode_status(parts.status().unwrap_or_default()),
        namespace: &snapshot.namespace_state(installation, type_, key),
    };
    let members: Vec<_> = snapshot.members.values().collect();
    let round = Round::begin(spec, generation, &stored, workload, &members).map_err(|refusal| refusal.message)?;
    let path = match (Scaling::of(&type_.target.group, &type_.target.plural_name), round.stored_path()) {
        (Scaling::At(path), _) | (Scaling::AsDefined, Some(path)) => Some(path.to_owned()),
        (Scaling::AsDefined, None) => defined_path(installation, type_).await?,
        (Scaling::Never, _) => None,
    };
    let path = &path.ok_or_else(|| format!("{} has no scale subresource", type_.name))?;
    let (previous, eligible) = (round.previous(path), &round.eligible);
    let is_same_fleet = previous.iter().all(|share| eligible.iter().any(|member| *member.name == *share.name))
        && eligible.iter().all(|member| {
            !round.preferences.covers(&member.name) || previous.iter().any(|it| *it.name == *member.name)
        });
    if trigger == Trigger::Routine && is_same_fleet {
        return Ok(None);
    }
    let ready: Vec<_> =
        eligible.iter().map(|it| (*it, snapshot.cluster(&it.name).is_some_and(|it| it.is_ready()))).collect();
    let shares = forecast(&round.preferences, &key.to_string(), trigger, previous.clone(), &ready);
    round.finish(path, &previous, shares).map(Some).map_err(|refusal| refusal.message.into())
}
