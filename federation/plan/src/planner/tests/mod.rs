//! A host with one federated object, whose plans are followed as the sync controller would follow them.

mod explain;
mod guard;
mod slips;
mod staging;

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::{
    core::DeletionGuard,
    federated::{ClusterBaseline, FederatedStatus},
};
use serde_json::{Value, json};

use super::{
    desired::PlanRenderer,
    input::{Source, World},
    plan::{Outcome, Phase, Plan, Why},
    *,
};
use crate::{
    common::{Digest, Problem},
    copy::Removal,
    fleet::Cluster,
    guard::{Action, ApprovalAnswer, Approvals, approval_key},
    inventory::{Inventory, stored_entry},
    kinds::Target,
    prune::{BatchSize, Fact, Findings, RemovalDecision, RemovalFacts, review_removal},
    rollout::TombstoneState,
    schedule::{Choice, DeclaredNamespace, NamespacePlacement, NamespaceState, Placer, ReplicaSchedule},
    source::{ChosenBy, Options, decode_spec},
    status::{Departure, Disposition, Entry, State, Summary, compose},
    testing::{member, target},
};

#[derive(Clone)]
struct Host {
    target: Target,
    name: &'static str,
    spec: Value,
    generation: i64,
    deleted_at: Option<i64>,
    annotations: BTreeMap<String, String>,
    tombstone: Option<TombstoneState>,
    status: FederatedStatus,
    members: Vec<Cluster>,
    namespace: NamespaceState,
    claim: Option<ReplicaSchedule>,
    approvals: Approvals,
    settings: DeletionGuard,
    /// What is found when a review asks. Whatever is missing here is empty.
    findings: Findings,
    own_objects: Vec<String>,
}

fn on(names: &[&str]) -> Value {
    json!({"clusters": names.iter().map(|name| json!({"name": name})).collect::<Value>()})
}

fn env_in(values: &[&str]) -> Value {
    json!({"clusterSelector": {"matchExpressions": [{"key": "env", "operator": "In", "values": values}]}})
}

impl Host {
    /// A ConfigMap that has been delivered to those of oslo, lima (both `env=prod`) and rome (`env=stage`) that it asks
    /// for.
    fn with(placement: Value) -> Self {
        Self::of("ConfigMap", json!({"template": {}, "placement": placement}))
    }

    fn of(kind: &str, spec: Value) -> Self {
        let members = [("lima", "prod"), ("oslo", "prod"), ("rome", "stage")];
        let group = match kind {
            "StatefulSet" => "apps",
            "VolumeSnapshot" => "snapshot.storage.k8s.io",
            "Database" => "example.com",
            _ => "",
        };
        let mut host = Self {
            target: target(group, kind),
            name: "shop",
            spec,
            generation: 1,
            deleted_at: None,
            annotations: BTreeMap::new(),
            tombstone: None,
            status: FederatedStatus::default(),
            members: members.map(|(name, env)| member(name, &[("env", env), ("city", name)])).into(),
            namespace: NamespaceState::NONE,
            claim: None,
            approvals: Approvals::default(),
            settings: DeletionGuard::default(),
            findings: Findings::default(),
            own_objects: Vec::new(),
        };
        host.sync();
        host
    }

    /// Sets one field of the spec, or drops it for null.
    fn edit(mut self, field: &str, value: Value) -> Self {
        let fields = self.spec.as_object_mut().unwrap();
        fields.insert(field.into(), value);
        fields.retain(|_, value| !value.is_null());
        self.generation += 1;
        self
    }

    fn annotate(mut self, key: &str, value: &str) -> Self {
        self.annotations.insert(format!("kubefed.io/{key}"), value.into());
        self
    }

    fn delete(self) -> Self {
        Self { deleted_at: Some(100), generation: self.generation + 1, ..self }
    }

    fn change(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn synced(self) -> Self {
        self.change(|host| drop(host.sync()))
    }

    /// Puts the object into the namespace that `home` declares.
    fn inside(mut self, home: &Self) -> Self {
        let spec = decode_spec(&home.spec.to_string()).unwrap();
        let declared = DeclaredNamespace {
            uid: "uid".into(),
            generation: home.generation,
            status: home.status.clone(),
            approve: home.options().approve,
            choice: Choice::of(&spec, Placer::Owner, &home.status, home.generation).ok(),
        };
        self.namespace.placement = NamespacePlacement::of(&home.spec.to_string()).labelled(Some(Arc::default()));
        (self.namespace.declared, self.namespace.protected) =
            (Some(declared.into()), home.options().protection.is_some());
        self
    }

    /// Answers every hold as an administrator.
    fn answer(mut self, answer: ApprovalAnswer) -> Self {
        let holds = self
            .status
            .clusters
            .iter()
            .filter_map(|it| Some(approval_key("uid", self.generation, &it.name, it.hold.as_ref()?)));
        self.approvals.add(&[(answer.key().into(), holds.collect::<Vec<_>>().join("\r\n"))].into());
        self
    }

    fn entry(&self, member: &str) -> &federation_crds::federated::ClusterStatus {
        stored_entry(&self.status, member).unwrap()
    }

    fn options(&self) -> Options {
        Options::of(&BTreeMap::new(), &self.annotations, &[])
    }

    fn planned<T>(&self, read: impl FnOnce(&Plan<'_>) -> T) -> T {
        let (spec, options, members) = (&self.spec.to_string(), &self.options(), Vec::from_iter(&self.members));
        let (name, deleted_at) = (self.name, self.deleted_at);
        let source = Source {
            target: &self.target,
            kind: "Kind",
            namespace: Some(name),
            name,
            uid: "uid",
            deleted_at,
            tombstone: self.tombstone,
            spec,
            options,
        };
        let world = World {
            schedule: self.claim.as_ref(),
            is_unselected: true,
            approvals: &self.approvals,
            ..World::new(&members, "system", &self.namespace)
        };
        let deleting = deleted_at.is_some();
        read(&plan(
            source,
            world,
            Inventory { status: &self.status, generation: self.generation, deleting, has_finalizer: true },
        ))
    }

    /// The answer, and the facts that it took.
    fn review(&self, plan: &Plan<'_>, member: &str, action: Action) -> (Result<Removal, Problem>, Vec<Fact>) {
        let mut facts = RemovalFacts { settings: &self.settings, is_host: false, findings: Findings::default() };
        let mut asked = Vec::new();
        loop {
            let fact = match review_removal(plan, member, action, &facts) {
                RemovalDecision::Permit(removal) => return (Ok(removal), asked),
                RemovalDecision::Refuse(problem) => return (Err(problem), asked),
                RemovalDecision::Need(fact) => fact,
            };
            assert!(!asked.contains(&fact), "{fact:?} is asked for twice");
            let found = |names: &Option<Vec<String>>| names.clone().unwrap_or_default();
            match &fact {
                Fact::Count(_) => facts.findings.batch = Some(self.findings.batch.unwrap_or_default()),
                Fact::QuietPeriod => facts.findings.is_quiet = true,
                Fact::OwnObjects => facts.findings.add_names(&fact, self.own_objects.clone()),
                Fact::Occupants => facts.findings.add_names(&fact, found(&self.findings.occupants)),
                Fact::VolumeClaims { .. } => facts.findings.add_names(&fact, found(&self.findings.claims)),
                Fact::Inside => facts.findings.add_names(&fact, found(&self.findings.inside)),
                Fact::KeptCopies => facts.findings.add_names(&fact, found(&self.findings.kept_copies)),
            }
            asked.push(fact);
        }
    }

    /// Follows the plan and stores the status. Returns what became of each copy that was not simply delivered.
    fn sync(&mut self) -> String {
        let (summary, events) = self.planned(|plan| {
            let (mut entries, mut events) = (Vec::new(), Vec::new());
            let mut renderer = PlanRenderer::new(plan, plan.mark("federation".into()));
            for planned in plan.members.iter().filter(|it| it.why != Why::NotPlanned) {
                let (member, is_absent) = (planned.member.name.clone(), planned.outcome == Outcome::Absent);
                let outcome = match stored_entry(&self.status, &member) {
                    _ if !is_absent => renderer
                        .render(planned)
                        .and_then(|_| plan.hold_unless_equal(planned.member).map_or(Ok(()), Err)),
                    None => continue,
                    Some(_) => match self.review(plan, &member, Action::Remove).0 {
                        Ok(removal) => {
                            events.push(format!(
                                "{member} {}",
                                if removal == Removal::Orphan { "released" } else { "deleted" }
                            ));
                            continue;
                        }
                        Err(problem) => Err(problem),
                    },
                };
                let state = outcome.map_or_else(State::Problem, |()| State::InSync);
                if let State::Problem(problem) = &state {
                    let causes = Some(problem.held_for.names().join("+")).filter(|causes| !causes.is_empty());
                    events.push(format!("{member} {}", causes.unwrap_or(problem.reason.as_str().into())));
                }
                let disposition = match planned.slip {
                    _ if !is_absent => Disposition::Stays,
                    Some(_) => Disposition::Leaves(Departure::Slip),
                    None if plan.has_unplaced(planned) => Disposition::Leaves(Departure::Unplaced),
                    None => Disposition::Leaves(Departure::Other),
                };
                entries.push(Entry {
                    member,
                    wanted: !is_absent,
                    disposition,
                    state,
                    observed: None,
                    baseline: planned.baseline,
                });
            }
            entries.extend(plan.unknown_member_problems().map(|(name, problem)| Entry {
                member: name.into(),
                wanted: true,
                disposition: Disposition::Stays,
                state: State::Problem(problem),
                observed: None,
                baseline: ClusterBaseline::default(),
            }));
            entries.sort_by(|one, other| one.member.cmp(&other.member));
            let (chosen_by, baseline) = match &plan.phase {
                Phase::Placed(placement) => (ChosenBy::of(&placement.spec), placement.baseline.clone()),
                Phase::BoundsOnly(bounds) => (bounds.chosen_by.clone(), bounds.baseline.clone()),
                _ => (ChosenBy::Nothing, None),
            };
            let (generation, uid, baseline) = (self.generation, "uid".into(), baseline.map(Arc::new));
            let version = Digest::of(json!(self.status).to_string().as_bytes()).short();
            let (is_nowhere, unreleased) = (plan.why_nowhere().is_some(), plan.unreleased.clone().map(Arc::new));
            (
                Summary {
                    generation,
                    uid,
                    version,
                    chosen_by,
                    baseline,
                    is_nowhere,
                    unreleased,
                    entries,
                    ..Summary::default()
                },
                events,
            )
        });
        self.status = compose(&self.status, &summary, "now").unwrap_or(self.status.clone());
        events.join(", ")
    }

    /// Syncs and checks the result. What is held must stay held in the next sync, as after a restart.
    #[track_caller]
    fn expect(mut self, expected: &str) -> Self {
        assert_eq!(self.sync(), expected, "{}", self.spec);
        let persistent =
            expected.split(", ").filter(|event| !event.ends_with("deleted") && !event.ends_with(" released"));
        assert_eq!(self.sync(), persistent.collect::<Vec<_>>().join(", "), "in the next sync of {}", self.spec);
        self
    }

    fn with_batch(self, listed: usize, possible: usize, among: Option<usize>) -> Self {
        self.change(|host| host.findings.batch = Some(BatchSize { listed, possible, among }))
    }

    fn relabel(self, name: &str, env: &str) -> Self {
        self.change(|host| {
            let member = host.members.iter_mut().find(|member| *member.name == *name).unwrap();
            member.labels.insert("env".into(), env.into());
        })
    }
}
