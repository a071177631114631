//! Why one object is as it is in each member.

use anyhow::Result;
use federation_crds::{
    federated::{ClusterStatus, Drift, FederatedSpec, PatchOperation},
    rollout::RolloutPolicy,
    scheduling::{ClusterShare, ReplicaSchedulingPreference},
};
use federation_manager::reading::read_revision;
use federation_plan::{
    Member, Placed, Renderer, grounds,
    guard::Placer,
    ledger::decode_status,
    rollout::{Grants, Library, Rules, Selected, Variants, needed},
    shown,
    status::standing::Standing,
    value_for,
};
use federation_runtime::{Key, store::Parts};
use serde::Serialize;
use serde_json::Value;

use super::{
    declared::{Declared, Plan, Subject},
    installation::{Installation, Type},
    naming::no_such_object,
    reader::Raw,
};
use crate::cluster::{if_allowed, refusal_code};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    #[serde(flatten)]
    pub standing: Standing,
    /// Why no member is touched.
    pub frozen_because: Option<String>,
    pub replicas: Option<String>,
    pub rollout: Option<String>,
    pub clusters: Vec<Account>,
    pub notes: Vec<String>,
}

/// One member's part.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub name: String,
    /// `None` where nobody can tell.
    pub chosen: Option<bool>,
    pub because: String,
    pub status: Option<Standing>,
    pub overrides: Vec<Setting>,
    pub replicas: Option<ClusterShare>,
    pub last_drift: Option<Drift>,
    pub hold: Option<String>,
    pub rollout: Option<String>,
    pub manifest: Option<Value>,
    /// Why there is none for a member that is chosen.
    pub no_manifest_because: Option<String>,
}

/// One operation of an override.
#[derive(Serialize)]
pub struct Setting {
    pub source: String,
    pub op: String,
    pub path: String,
    pub value: Option<Value>,
}

/// What has a say in the object besides its own spec.
#[derive(Default)]
struct Influences {
    shares: Vec<ClusterShare>,
    count_path: Option<String>,
    policy: Option<RolloutPolicy>,
    /// `None` also if the revisions cannot be read.
    variants: Option<Variants>,
}

pub async fn explain(installation: &Installation, type_: &Type, key: &Key) -> Result<Explanation> {
    let reader = &installation.reader;
    let Some(raw) = reader.get(&type_.resource(), key).await? else {
        let anywhere = if_allowed(reader.list(&type_.resource(), None).await)?;
        let others = match anywhere {
            Some(all) => all,
            None => if_allowed(reader.list(&type_.resource(), key.namespace()).await)?.unwrap_or_default(),
        };
        return Err(no_such_object(type_, key, Vec::from_iter(others.iter().map(|it| it.meta.key())).iter()));
    };
    let mut explanation = Explanation::from_status(type_, &raw);
    explanation.notes.clone_from(&installation.notes);
    let mut declared = Declared::default();
    let read = async {
        if key.namespace().is_some() {
            declared.read_surroundings(installation, key.namespace()).await?;
        }
        declared.read_members(installation).await
    };
    let read = read.await;
    let mut influences = explanation.read_influences(&declared, type_, &raw);
    if let Err(error) = read {
        if refusal_code(&error) != Some(403) {
            return Err(error);
        }
        let cause = error.to_string();
        explanation
            .notes
            .push(format!("placement and manifests are left out: {}", cause.lines().next().unwrap_or_default()));
    } else {
        let subject = declared.subject(installation, type_, &raw);
        if let (Ok(plan), Some(policy)) = (&subject.plan, &influences.policy) {
            influences.variants = if_allowed(variants(installation, &declared, &raw, plan, policy, &influences).await)?;
            let unread = "you may not read the revisions, so the manifests are those at the end of the rollout";
            explanation.notes.extend(influences.variants.is_none().then(|| unread.into()));
        }
        explanation.add_plan(&declared, &subject, &influences);
    }
    explanation.clusters.iter_mut().for_each(|account| account.add_influences(&influences));
    Ok(explanation)
}

async fn variants(
    installation: &Installation,
    declared: &Declared,
    raw: &Raw,
    plan: &Plan,
    policy: &RolloutPolicy,
    influences: &Influences,
) -> Result<Variants> {
    let (status, uid) = (policy.status.clone().unwrap_or_default(), policy.metadata.uid.as_deref().unwrap_or_default());
    let (reader, needed, mut revisions) = (&installation.reader, needed(&status), Vec::new());
    for record in status.revisions.iter().filter(|record| needed.contains(&record.number)) {
        let read = read_revision(&reader.api, &installation.namespace, uid, record).await;
        revisions.extend(
            read.map_err(|error| reader.explain("read a revision", &error))?.map(|it| (record.number, it.into())),
        );
    }
    let library = Library::new(&status, revisions.into_iter().collect());
    let grants = Grants::new(
        policy.metadata.name.as_deref().unwrap_or_default(),
        &status,
        Rules::of(&policy.spec, false).ok(),
        library,
    );
    let (spec, count_path) = (Parts::of(&raw.json).spec().into(), influences.count_path.clone());
    let object = Selected { uid: raw.meta.uid.clone(), name: raw.meta.name.clone(), spec, released: None, count_path };
    let holders = declared.members.values().filter(|member| plan.placed[&member.name] == Placed::Yes);
    Ok(grants.variants(&object, (&plan.spec, plan.choice.selection()), holders))
}

impl Explanation {
    fn from_status(type_: &Type, raw: &Raw) -> Self {
        let status = decode_status(Parts::of(&raw.json).status().unwrap_or_default());
        let account = |entry: &ClusterStatus| Account {
            name: entry.name.clone(),
            status: Some(Standing::of_copy(entry)),
            last_drift: entry.last_drift.clone(),
            hold: entry.hold.as_ref().map(|hold| {
                format!(
                    "{} waits for `federation approve`, because of {}; `federation holds` has its ID",
                    hold.action,
                    hold.causes.join(", ")
                )
            }),
            ..Account::default()
        };
        Self {
            kind: type_.federated.kind.clone(),
            namespace: raw.meta.namespace.clone(),
            name: raw.meta.name.clone(),
            standing: Standing::of_object(&status, raw.meta.generation),
            frozen_because: None,
            replicas: None,
            rollout: None,
            clusters: status.clusters.iter().map(account).collect(),
            notes: Vec::new(),
        }
    }

    fn read_influences(&mut self, declared: &Declared, type_: &Type, raw: &Raw) -> Influences {
        let mut influences = Influences::default();
        let preference = declared.preferences.get(&raw.meta.key());
        let preference = preference.and_then(|it| serde_json::from_slice::<ReplicaSchedulingPreference>(&it.json).ok());
        if let Some(preference) = preference.filter(|it| it.spec.target_kind == type_.federated.kind) {
            let status = preference.status.unwrap_or_default();
            let verdict =
                status.conditions.iter().find(|it| it.type_ == "Ready").map_or("no split yet", |it| &it.message);
            let (total, summary) = (preference.spec.total_replicas, status.summary.as_deref().unwrap_or("none"));
            self.replicas = Some(format!("a ReplicaSchedulingPreference splits {total} as {summary}; {verdict}"));
            (influences.shares, influences.count_path) = (status.clusters, status.replicas_path);
        }
        influences.policy = declared.policy_of(type_, &raw.meta).and_then(|it| serde_json::from_slice(&it.json).ok());
        self.rollout = influences.policy.as_ref().map(|policy| {
            let message = policy.status.as_ref().map_or("", |status| &status.message);
            format!("RolloutPolicy {}: {message}", policy.metadata.name.as_deref().unwrap_or_default())
        });
        influences
    }

    fn add_plan(&mut self, declared: &Declared, subject: &Subject<'_>, influences: &Influences) {
        let unlisted = |name: &&std::sync::Arc<str>| self.clusters.iter().all(|account| *account.name != ***name);
        let new: Vec<_> = declared
            .members
            .keys()
            .filter(unlisted)
            .map(|name| Account { name: name.to_string(), ..Account::default() })
            .collect();
        self.clusters.extend(new);
        self.clusters.sort_by(|one, other| one.name.cmp(&other.name));
        let plan = match &subject.plan {
            Ok(plan) => plan,
            Err(problem) => return self.frozen_because = Some(problem.message.clone()),
        };
        for account in &mut self.clusters {
            let Some(member) = declared.members.get(&*account.name) else {
                (account.chosen, account.because) = (Some(false), "no KubeFedCluster has this name".into());
                continue;
            };
            let (placed, is_deleting) = (plan.placed[&member.name], subject.raw.meta.is_deleting());
            account.chosen = Some(placed == Placed::Yes && !is_deleting);
            account.because = match is_deleting {
                true => "the object is being deleted".into(),
                false => grounds(
                    placed,
                    (&plan.spec, plan.choice.selection(), plan.placer),
                    &subject.standing.around.gate,
                    member,
                ),
            };
            if account.chosen == Some(true) {
                match influences.variants.as_ref().map_or(Some(&plan.spec), |it| it.spec_of(&member.name, &plan.spec)) {
                    Some(spec) => account.add_rendering(
                        subject,
                        spec,
                        member,
                        influences.count_path.as_deref().filter(|_| plan.placer != Placer::Owner),
                    ),
                    None => account.no_manifest_because = Some("its revision lacks this object".into()),
                }
            }
        }
    }
}

impl Account {
    fn add_rendering(
        &mut self,
        subject: &Subject<'_>,
        spec: &FederatedSpec,
        member: &Member,
        count_path: Option<&str>,
    ) {
        let (target, copy) = (subject.type_.rules(), subject.type_.copy_key(&subject.raw.meta.key()));
        let mut renderer = Renderer::new(&target, copy.namespace(), copy.name(), spec);
        let setting = |(index, operation): (usize, &PatchOperation)| {
            let is_named = spec.overrides.iter().flatten().nth(index).is_some_and(|entry| entry.cluster_name.is_some());
            let value =
                value_for(operation, member).unwrap_or_else(|_| operation.value_template.clone().map(Into::into));
            Setting {
                source: match count_path == Some(&operation.path) && is_named {
                    true => "the ReplicaSchedulingPreference".into(),
                    false => format!("spec.overrides[{index}], by {}", if is_named { "name" } else { "selector" }),
                },
                op: operation.op.clone().filter(|op| !op.is_empty()).unwrap_or("replace".into()),
                path: operation.path.clone(),
                value: value.map(|value| if target.holds_secrets() { shown::MASK.into() } else { value }),
            }
        };
        self.overrides = renderer.overrides_of(member).into_iter().map(setting).collect();
        match renderer.render(member) {
            Ok(manifest) => self.manifest = Some(shown::alone(&target, manifest.to_value())),
            Err(problem) => self.no_manifest_because = Some(problem.message),
        }
    }

    fn add_influences(&mut self, influences: &Influences) {
        self.replicas = influences.shares.iter().find(|share| share.name == self.name).cloned();
        let mut progress =
            influences.policy.iter().flat_map(|policy| &policy.status).flat_map(|status| &status.clusters);
        self.rollout = progress.find(|member| member.name == self.name).map(|member| {
            let cause = member.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
            format!("stage {}, {:?} at revision {}{cause}", member.stage, member.state, member.revision)
        });
    }
}
