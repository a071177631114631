//! The engine on a fleet that exists only as a table.

mod contents;
mod proof;
mod properties;
mod turns;

use std::collections::BTreeMap;

use federation_crds::rollout::{MemberProgress, Phase, RevisionRecord, RolloutPolicyStatus as Status, SelectedType};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::{SignedDuration, Timestamp},
};
use serde_json::{Value, json};

use super::{
    advance::advance,
    coverage::Coverage,
    delivery_state::DeliveryState,
    describe::describe,
    history::{prune, record},
    input::{Participant, RolloutInput},
    requests::Requests,
    revisions::fingerprint,
    rules::{InvalidPolicy, PolicyNamespace, Rules},
    *,
};
use crate::testing::member;

/// Members are named after their stage: `prod1` is in `prod`.
struct Fleet {
    rules: Rules,
    status: Status,
    states: BTreeMap<String, DeliveryState>,
    /// Full, for a member that is not named.
    coverage: BTreeMap<String, Coverage>,
    requests: Requests,
    blocked: Option<&'static str>,
    listening_since: Timestamp,
    now: Timestamp,
}

fn rules(mut spec: Value) -> Result<Rules, InvalidPolicy> {
    spec["selector"] = json!({});
    for stage in spec.get_mut("stages").and_then(Value::as_array_mut).into_iter().flatten() {
        stage["clusterSelector"] = json!({"matchLabels": {"ring": stage["name"]}});
    }
    Rules::of(&serde_json::from_value(spec).unwrap(), PolicyNamespace::Other)
}

fn stage_of(member: &str) -> &str {
    member.trim_end_matches(char::is_numeric)
}

fn unhealthy() -> DeliveryState {
    DeliveryState::Progressing("0 of 1".into())
}

fn failed() -> DeliveryState {
    DeliveryState::Failed("it crashed".into())
}

fn unreachable() -> DeliveryState {
    DeliveryState::Unreachable("no route".into())
}

impl Fleet {
    /// A fleet whose stable revision is 1.
    fn new(spec: Value, members: &[&str]) -> Self {
        let states = members.iter().map(|name| ((*name).into(), DeliveryState::Healthy)).collect();
        let (status, requests, now) = (Status::default(), Requests::default(), Timestamp::UNIX_EPOCH);
        let (rules, coverage) = (rules(spec).unwrap(), BTreeMap::new());
        let mut fleet = Self { rules, status, states, coverage, requests, blocked: None, listening_since: now, now };
        let mut selected = SelectedType::default();
        selected.digest = fingerprint([("uid", 1)]);
        fleet.status.selected.push(selected);
        fleet.edit(true);
        fleet.step();
        fleet
    }

    fn edit(&mut self, is_proven: bool) {
        let mut new = RevisionRecord::default();
        new.number = self.status.latest_revision + 1;
        record(&mut self.status, new, is_proven, self.now);
    }

    /// One pass. Whoever gets another revision in it has no result yet.
    fn step(&mut self) -> Option<Timestamp> {
        let before = self.status.clusters.clone();
        let participant = |(name, state): (&String, &DeliveryState)| {
            let coverage = self.coverage.get(name).copied().unwrap_or(Coverage::FULL);
            (name.clone(), Participant { stage: stage_of(name).into(), state: state.clone(), excused: false, coverage })
        };
        let registered: Vec<_> = self.states.keys().map(|name| member(name, &[("ring", stage_of(name))])).collect();
        let members = self.states.iter().map(participant).collect();
        let Self { rules, status, requests, now, blocked, listening_since, .. } = self;
        let listening_since = Some(*listening_since);
        let input = RolloutInput {
            rules,
            fleet: &registered.iter().collect::<Vec<_>>(),
            members: Some(&members),
            blocked: *blocked,
            listening_since,
            can_return: true,
            lacking: &BTreeMap::new(),
            undeleted: None,
            requests,
            now: *now,
        };
        let run = status.run;
        let due = advance(status, &input);
        prune(status, rules);
        describe(status, &input, None, &Time(*now));
        if status.run != run {
            *requests = Requests { paused: requests.paused, ..Requests::default() };
        }
        for old in before {
            if self.member(&old.name).is_some_and(|new| new.revision != old.revision) {
                self.states.entry(old.name).and_modify(|state| {
                    if *state != unreachable() {
                        *state = DeliveryState::Unknown;
                    }
                });
            }
        }
        due
    }

    fn see(&mut self, member: &str, state: DeliveryState) -> String {
        self.states.insert(member.into(), state);
        self.step();
        self.picture()
    }

    fn wait(&mut self, seconds: i64) -> String {
        self.now += SignedDuration::from_secs(seconds);
        self.step();
        self.picture()
    }

    /// All members are well, and every approval is given, until nothing changes.
    fn heal(&mut self) {
        for _ in 0..8 + 4 * self.states.len() {
            self.states.values_mut().for_each(|state| *state = DeliveryState::Healthy);
            self.requests.promote.clone_from(&self.status.stage);
            self.wait(30);
        }
    }

    fn member(&self, name: &str) -> Option<&MemberProgress> {
        self.status.clusters.iter().find(|member| member.name == name)
    }

    /// The phase, and each member's revision and state.
    fn picture(&self) -> String {
        let members = self.status.clusters.iter().map(|it| format!(" {}{:?}", it.revision, it.state));
        format!("{:?}:{}", self.status.phase.unwrap(), String::from_iter(members))
    }
}
