//! Explains one federated object: why each member has or lacks it, and which manifest it gets.

use std::sync::Arc;

use anyhow::Result;
use federation_crds::{
    federated::{ClusterStatus, Drift},
    rollout::RolloutPolicy,
    scheduling::{ClusterShare, ReplicaSchedulingPreference},
};
use federation_manager::reading::read_revision;
use federation_plan::{
    Problem,
    fleet::Cluster,
    inventory::decode_status,
    planner::{Outcome, Phase, Plan, PlanRenderer, Rollout, World},
    render::{Renderer, shown, value_for},
    rollout::{PolicyNamespace, RevisionAssignments, RevisionCache, Rules, Selected, needed},
    schedule::Placer,
    source::{PatchOperation, Spec},
    status::DisplayStatus,
};
use federation_runtime::{Key, controller::reflector::Parts};
use serde::Serialize;
use serde_json::Value;

use super::{
    conditions, installation::Installation, lookup::no_such_object, snapshot::Snapshot, types::enabled::EnabledType,
};
use crate::client::{RawObject, if_allowed, status_code};

/// The explanation of one object, in the form that `--output` prints.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub status: DisplayStatus,
    /// Why no member is touched.
    pub frozen_because: Option<String>,
    pub replicas: Option<String>,
    pub rollout: Option<String>,
    pub clusters: Vec<MemberExplanation>,
    /// Whether `clusters` has every member. Otherwise it has only those that the status names.
    #[serde(skip)]
    pub has_every_member: bool,
    pub notes: Vec<String>,
}

/// The explanation for one member.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MemberExplanation {
    pub name: String,
    /// Whether the object is placed on this member, or `None` if that is unknown.
    pub chosen: Option<bool>,
    pub because: String,
    pub status: Option<DisplayStatus>,
    pub overrides: Vec<AppliedOverride>,
    pub replicas: Option<ClusterShare>,
    pub last_drift: Option<Drift>,
    pub hold: Option<String>,
    pub rollout: Option<String>,
    pub manifest: Option<Value>,
    /// Why a member that is chosen has no manifest.
    pub no_manifest_because: Option<String>,
}

/// One operation of an override.
#[derive(Serialize)]
pub struct AppliedOverride {
    pub source: String,
    pub op: String,
    pub path: String,
    pub value: Option<Value>,
}

/// The ReplicaSchedulingPreference and the RolloutPolicy that apply to the object.
#[derive(Default)]
struct Related {
    shares: Vec<ClusterShare>,
    count_path: Option<String>,
    policy: Option<RolloutPolicy>,
}

/// Reads the object and plans it. If the user may not read what a plan needs, the explanation has only the status.
pub async fn explain(installation: &Installation, type_: &EnabledType, key: &Key) -> Result<Explanation> {
    let host = &installation.host;
    let mut snapshot = Snapshot::default();
    snapshot.add(type_, Vec::from_iter(host.get_raw(&type_.resource(), key).await?));
    if snapshot.object(type_, key).is_none() {
        snapshot.read_tombstones(installation, |it, deleted| it.name == type_.name && deleted == key).await?;
    }
    let Some(raw) = snapshot.object(type_, key).cloned() else {
        let anywhere = if_allowed(host.list_raw(&type_.resource(), None).await)?;
        let others = match anywhere {
            Some(all) => all,
            None => if_allowed(host.list_raw(&type_.resource(), key.namespace()).await)?.unwrap_or_default(),
        };
        return Err(no_such_object(type_, key, Vec::from_iter(others.iter().map(|it| it.meta.key())).iter()));
    };
    let mut explanation = Explanation::from_status(type_, &raw);
    explanation.notes.clone_from(&installation.notes);
    let read = async {
        if key.namespace().is_some() {
            snapshot.read_context(installation, key.namespace()).await?;
        }
        snapshot.read_members(installation).await
    };
    let read = read.await;
    let related = explanation.read_related(&snapshot, type_, &raw);
    if let Err(error) = read {
        if status_code(&error) != Some(403) {
            return Err(error);
        }
        let cause = error.to_string();
        explanation
            .notes
            .push(format!("placement and manifests are left out: {}", cause.lines().next().unwrap_or_default()));
    } else {
        let federated = snapshot.federated(installation, type_, &raw);
        explanation.has_every_member = true;
        if key.namespace().is_some() && !snapshot.knows_policies {
            let unread = "you may not list the RolloutPolicies, so the manifests are those at the end of any rollout";
            explanation.notes.push(unread.into());
        }
        let mut assignments = None;
        if let Some(policy) = &related.policy {
            assignments = if_allowed(read_assignments(installation, policy).await)?.map(Ok::<_, Problem>);
            let unread = "you may not read the revisions, so the manifests are those at the end of the rollout";
            explanation.notes.extend(assignments.is_none().then(|| unread.into()));
        }
        let (spec, count_path) = (Parts::of(&raw.json).spec().into(), related.count_path.clone());
        let object = &Selected {
            uid: raw.meta.uid.clone(),
            name: format!("{}/{}", type_.federated.kind, raw.meta.name),
            resource: type_.resource().qualified_name(),
            is_deleted: raw.meta.is_deleting(),
            spec,
            count_path,
            ..Selected::default()
        };
        let rollout = assignments.as_ref().map(|assignments| Rollout { assignments, object });
        explanation.add_plan(&federated.plan_in(World { rollout, ..federated.world() }), &related);
    }
    explanation.clusters.iter_mut().for_each(|member| member.add_related(&related));
    Ok(explanation)
}

async fn read_assignments(installation: &Installation, policy: &RolloutPolicy) -> Result<Arc<RevisionAssignments>> {
    let (status, uid) = (policy.status.clone().unwrap_or_default(), policy.metadata.uid.as_deref().unwrap_or_default());
    let (host, needed, mut revisions) = (&installation.host, needed(&status), Vec::new());
    for record in status.revisions.iter().filter(|record| needed.contains(&record.number)) {
        let read = read_revision(host.api(), &installation.namespace, uid, record).await;
        revisions
            .extend(read.map_err(|error| host.error("read a revision", &error))?.map(|it| (record.number, it.into())));
    }
    let cache = RevisionCache::new(&status, revisions.into_iter().collect());
    let assignments = RevisionAssignments::new(
        policy.metadata.name.as_deref().unwrap_or_default(),
        &status,
        Rules::of(&policy.spec, PolicyNamespace::Other).ok(),
        cache,
    );
    Ok(assignments.into())
}

impl Explanation {
    fn from_status(type_: &EnabledType, raw: &RawObject) -> Self {
        let status = decode_status(Parts::of(&raw.json).status().unwrap_or_default());
        let member = |entry: &ClusterStatus| MemberExplanation {
            name: entry.name.clone(),
            status: Some(DisplayStatus::of_copy_at(entry, &status, raw.meta.generation)),
            last_drift: entry.last_drift.clone(),
            hold: entry.hold.as_ref().map(|hold| {
                format!(
                    "{} waits for `federation approve`, because of {}; `federation holds` has its ID",
                    hold.action,
                    hold.causes.join(", ")
                )
            }),
            ..MemberExplanation::default()
        };
        Self {
            kind: type_.federated.kind.clone(),
            namespace: raw.meta.namespace.clone(),
            name: raw.meta.name.clone(),
            status: DisplayStatus::of_object(&status, raw.meta.generation),
            frozen_because: None,
            replicas: None,
            rollout: None,
            clusters: status.clusters.iter().map(member).collect(),
            has_every_member: false,
            notes: Vec::new(),
        }
    }

    fn read_related(&mut self, snapshot: &Snapshot, type_: &EnabledType, raw: &RawObject) -> Related {
        let mut related = Related::default();
        let preference = snapshot.preferences.get(&raw.meta.key());
        let preference = preference.and_then(|it| serde_json::from_slice::<ReplicaSchedulingPreference>(&it.json).ok());
        if let Some(preference) = preference.filter(|it| it.spec.target_kind == type_.federated.kind) {
            let status = preference.status.unwrap_or_default();
            let readiness = conditions::find(&status.conditions, "Ready").map_or("no split yet", |it| &it.message);
            let (total, summary) = (preference.spec.total_replicas, status.summary.as_deref().unwrap_or("none"));
            self.replicas = Some(format!("a ReplicaSchedulingPreference splits {total} as {summary}; {readiness}"));
            (related.shares, related.count_path) = (status.clusters, status.replicas_path);
        }
        related.policy = snapshot.policy_of(type_, &raw.meta).and_then(|it| serde_json::from_slice(&it.json).ok());
        self.rollout = related.policy.as_ref().map(|policy| {
            let message = policy.status.as_ref().map_or("", |status| &status.message);
            format!("RolloutPolicy {}: {message}", policy.metadata.name.as_deref().unwrap_or_default())
        });
        related
    }

    fn add_plan(&mut self, plan: &Plan<'_>, related: &Related) {
        let names = plan.world.members.iter().map(|member| &*member.name);
        let unlisted = names.filter(|name| self.clusters.iter().all(|member| member.name != *name));
        let new: Vec<_> =
            unlisted.map(|name| MemberExplanation { name: name.into(), ..MemberExplanation::default() }).collect();
        self.clusters.extend(new);
        self.clusters.sort_by(|one, other| one.name.cmp(&other.name));
        let ignored = plan.source.options.ignore_fields.as_deref();
        self.notes.extend(
            ignored
                .map(|paths| format!("a manifest is that of a new copy; an existing one keeps its own {paths:.200}")),
        );
        let lenience = "a member that does not know a field of its manifest gets the copy without that field";
        self.notes.extend(plan.source.options.apply.ignore_unknown_fields.then(|| lenience.into()));
        self.notes.extend(plan.source.options.unknown.as_deref().map(String::from));
        match &plan.phase {
            Phase::Unusable(problem) => return self.frozen_because = Some(problem.message.clone()),
            Phase::BoundsOnly(bounds) => return self.frozen_because = Some(bounds.remark.clone()),
            Phase::Deleting | Phase::Placed(_) => {}
        }
        let mut renderer = PlanRenderer::new(plan, plan.mark("".into()));
        for member in &mut self.clusters {
            let Some(planned) = plan.member(&member.name) else {
                (member.chosen, member.because) = (Some(false), "no KubeFedCluster has this name".into());
                continue;
            };
            (member.chosen, member.because) = (Some(planned.outcome != Outcome::Absent), plan.because(planned));
            let Some(placement) = plan.placement().filter(|_| planned.outcome != Outcome::Absent) else { continue };
            let variants = placement.variants.as_ref();
            let Some(spec) = variants.map_or(Some(&placement.spec), |it| it.spec_of(&member.name, &placement.spec))
            else {
                member.no_manifest_because = Some("its revision lacks this object".into());
                continue;
            };
            let count_path = related.count_path.as_deref().filter(|_| placement.choice.placer() != Placer::Owner);
            member.add_overrides(plan, spec, planned.member, count_path);
            match renderer.render(planned) {
                Ok(manifest) => member.manifest = shown::alone(plan.source.target, manifest.to_value()).decode().ok(),
                Err(problem) => member.no_manifest_because = Some(problem.cause().into()),
            }
        }
    }
}

impl MemberExplanation {
    fn add_overrides(&mut self, plan: &Plan<'_>, spec: &Spec, member: &Cluster, count_path: Option<&str>) {
        let target = plan.source.target;
        let renderer = Renderer::new(target, plan.source.copy_namespace(), plan.source.name, spec);
        let applied_override = |(index, operation): (usize, &PatchOperation)| {
            let is_named = spec.overrides.iter().flatten().nth(index).is_some_and(|entry| entry.cluster_name.is_some());
            let value =
                value_for(operation, member).unwrap_or_else(|_| operation.value_template.clone().map(Into::into));
            AppliedOverride {
                source: match count_path == Some(&operation.path) && is_named {
                    true => "the ReplicaSchedulingPreference".into(),
                    false => format!("spec.overrides[{index}], by {}", if is_named { "name" } else { "selector" }),
                },
                op: operation.op.clone().filter(|op| !op.is_empty()).unwrap_or("replace".into()),
                path: operation.path.clone(),
                value: value.and_then(|value| {
                    if target.has_secret_values() { Some(shown::MASK.into()) } else { value.decode().ok() }
                }),
            }
        };
        self.overrides = renderer.overrides_of(member).into_iter().map(applied_override).collect();
    }

    fn add_related(&mut self, related: &Related) {
        self.replicas = related.shares.iter().find(|share| share.name == self.name).cloned();
        let mut progress = related.policy.iter().flat_map(|policy| &policy.status).flat_map(|status| &status.clusters);
        self.rollout = progress.find(|member| member.name == self.name).map(|member| {
            let cause = member.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
            format!("stage {}, {:?} at revision {}{cause}", member.stage, member.state, member.revision)
        });
    }
}
