//! The parts of a copy that health is read from.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::assessment::{Assessment, Health};
use crate::json::Value;

pub(super) const UNOBSERVED: &str = "the member's controller has not seen this generation";

/// The fields of a spec that the rules read. Decoding its pod template too would be most of the cost of a change in
/// status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct SpecFields {
    pub(super) replicas: Value,
    pub(super) update_strategy: Value,
    pub(super) parallelism: Value,
    pub(super) storage_class_name: Value,
    pub(super) volume_name: Value,
    #[serde(rename = "type")]
    pub(super) type_: Value,
    pub(super) sync_policy: Value,
    suspend: Value,
    paused: Value,
}

/// One copy, as a health rule sees it.
pub(crate) struct HealthInput<'a> {
    pub generation: i64,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a SpecFields,
    pub status: &'a Value,
}

/// One item of a list of conditions.
#[derive(Clone, Copy)]
pub(super) struct Condition<'a>(&'a Value);

impl<'a> Condition<'a> {
    /// The conditions of a status, or of a part of one.
    pub fn all_in(status: &'a Value) -> impl Iterator<Item = Self> {
        items(&status["conditions"]).map(Self)
    }

    pub fn type_(self) -> &'a str {
        self.text("type")
    }

    pub fn reason(self) -> &'a str {
        self.text("reason")
    }

    /// The condition's status. Some controllers write a boolean where the convention asks for a string.
    pub fn status(self) -> &'a str {
        match self.0["status"].as_bool() {
            Some(true) => "True",
            Some(false) => "False",
            None => self.text("status"),
        }
    }

    pub fn is_true(self) -> bool {
        self.status().eq_ignore_ascii_case("True")
    }

    /// An assessment of `health`, with the condition's own message.
    pub fn means(self, health: Health) -> Assessment {
        let words = [self.text("message"), self.reason()].into_iter().find(|text| !text.is_empty());
        let message = words.map_or_else(|| format!("{} is {}", self.type_(), self.status()), Into::into);
        Assessment { health, message }
    }

    fn text(self, field: &str) -> &'a str {
        self.0[field].as_str().unwrap_or_default()
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The `observedGeneration` of a status or a condition. Argo Rollouts, for one, writes it as a string.
fn observed_generation(part: &Value) -> Option<i64> {
    let observed = &part["observedGeneration"];
    observed.as_i64().or_else(|| observed.as_str()?.parse().ok())
}

impl<'a> HealthInput<'a> {
    /// Whether the workload has any replica. `None` for a copy that is no workload. A DaemonSet has its count in its
    /// status, and so may a custom kind.
    pub fn has_replicas(&self) -> Option<bool> {
        let counts = [&self.spec.replicas, &self.status["desiredNumberScheduled"], &self.status["replicas"]];
        counts.into_iter().find_map(Value::as_i64).map(|count| count > 0)
    }

    pub fn is_paused(&self) -> bool {
        self.spec.paused == true || self.spec.suspend == true
    }

    pub(super) fn condition(&self, type_: &str) -> Option<Condition<'a>> {
        Condition::all_in(self.status).find(|condition| condition.type_() == type_)
    }

    pub(super) fn is_true(&self, type_: &str) -> bool {
        self.condition(type_).is_some_and(Condition::is_true)
    }

    /// An assessment of `health`, with the condition's own message, if the condition has this status.
    pub(super) fn when(&self, type_: &str, status: &str, health: Health) -> Option<Assessment> {
        self.condition(type_).filter(|condition| condition.status() == status).map(|condition| condition.means(health))
    }

    /// Whether the condition names another generation than the copy's.
    pub(super) fn is_outdated(&self, condition: Condition<'_>) -> bool {
        observed_generation(condition.0).is_some_and(|observed| observed != self.generation)
    }

    /// `Progressing` if the status names another generation, and so describes another spec. A later generation counts
    /// too: it is left by a backup tool that restores an object with its status.
    pub(super) fn unobserved(&self) -> Option<Assessment> {
        let is_outdated = observed_generation(self.status).is_some_and(|observed| observed != self.generation);
        is_outdated.then(|| Assessment::progressing(UNOBSERVED))
    }

    /// Whether anything in the status shows that a controller has seen the present spec.
    pub(super) fn names_generation(&self) -> bool {
        let parts = items(&self.status["parents"]).chain(items(&self.status["ancestors"])).chain([self.status]);
        let conditions = parts.flat_map(|part| items(&part["conditions"]));
        conditions.chain([self.status]).any(|part| observed_generation(part) == Some(self.generation))
    }
}

/// The health rule for one kind.
pub(crate) type Rule = fn(&HealthInput<'_>) -> Assessment;
