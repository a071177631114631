//! What a copy says about itself, in a form that is small enough to keep.

use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::Drift;
use k8s_openapi::jiff::Timestamp;

use crate::{
    common::{Digest, shorten},
    json::{Map, Value, nesting, stored_length},
    kinds::{Health, HealthInput, SpecFields, Target},
    limits::{COLLECTED_BYTES, COLLECTED_BYTES_OF_ONE, NESTING},
};

const REPEAT_SECONDS: i64 = 60;
/// The key that marks a collected status from which fields were left out.
const CUT_MARK: &str = "kubefed.io/truncated";
/// What a collected status takes in a member's entry even when all of it is cut.
const LEAST_BYTES: usize = r#","remoteStatus":{"":true}"#.len() + CUT_MARK.len();

/// A copy's health, collected status and last repair.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Observed {
    pub health: Option<Health>,
    /// Why the copy is not healthy, and any warning about it.
    pub message: Option<Box<str>>,
    /// The copy's `status` as JSON, where that is collected.
    pub status: Option<Box<str>>,
    /// For a kind that runs once, the manifest that the copy was created from.
    pub ran: Option<Digest>,
    pub repair: Option<Arc<Repair>>,
    /// The unknown fields that the copy was written without.
    pub ignored_fields: Box<[String]>,
    /// For a workload, whether it has any replica. One that is paused before it has run its spec counts as having none.
    pub has_replicas: Option<bool>,
    /// The copy's status names no generation, so `health` may be from before its controller saw the last write.
    pub may_lag: bool,
    /// For a pending claim, the StorageClass that tells whether it only waits for a Pod. See [`Self::with_binding`].
    pub storage_class: Option<Box<str>>,
}

/// When a member binds the claims of one StorageClass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VolumeBinding {
    Immediate,
    WaitsForConsumer,
    NoSuchClass,
    /// We may not read the class, as in scope Namespaced.
    Forbidden,
    /// The read has failed, and is tried again.
    Unanswered,
}

/// The last time that somebody's change to the copy was undone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repair {
    /// Unix time.
    pub at: i64,
    /// The field manager that had last written, if one left a trace.
    pub by: Option<Box<str>>,
    pub deleted: bool,
}

impl Repair {
    /// The next `lastDrift` in status. A repeat within a minute changes nothing, so that a fight over a copy does not
    /// become a stream of writes to the host.
    pub(crate) fn recorded(&self, old: Option<&Drift>) -> Option<Drift> {
        let is_repeat = |old: &&Drift| {
            (old.manager.as_deref(), old.deleted) == (self.by.as_deref(), self.deleted)
                && old.time.parse::<Timestamp>().is_ok_and(|time| self.at < time.as_second() + REPEAT_SECONDS)
        };
        old.filter(is_repeat).cloned().or_else(|| {
            let mut drift = Drift::default();
            drift.time = Timestamp::from_second(self.at).ok()?.to_string();
            (drift.manager, drift.deleted) = (self.by.as_deref().map(Into::into), self.deleted);
            Some(drift)
        })
    }
}

/// The parts of a copy, with spec and status as JSON.
pub struct Contents<'a> {
    pub generation: i64,
    pub digest: Option<Digest>,
    pub annotations: &'a BTreeMap<String, String>,
    pub spec: &'a str,
    pub status: Option<&'a str>,
    /// The type's FederatedTypeConfig asks for statuses to be collected.
    pub collects_status: bool,
}

impl Observed {
    pub fn of(target: &Target, copy: &Contents<'_>) -> Self {
        let status = copy.status.and_then(|json| Value::parse(json).ok()).unwrap_or_default();
        let spec = target.has_health().then(|| serde_json::from_str::<SpecFields>(copy.spec).ok());
        let spec = &spec.flatten().unwrap_or_default();
        let input = HealthInput { generation: copy.generation, annotations: copy.annotations, spec, status: &status };
        let assessment = target.health.assess(&input);
        let health = assessment.as_ref().map(|assessment| assessment.health);
        let is_stopped = health == Some(Health::NotJudged) && input.is_paused();
        let is_plain_claim = target.is_volume_claim() && target.declared_health().is_none();
        let collects_status = copy.collects_status && !target.has_secret_values();
        let collected = status.as_object().filter(|fields| collects_status && !fields.is_empty());
        Self {
            health,
            message: assessment.filter(|it| !it.message.is_empty()).map(|it| shorten(&it.message, 1024).into()),
            may_lag: health.is_some_and(|health| target.may_lag(&input, health)),
            storage_class: input.deciding_storage_class().filter(|_| is_plain_claim).map(Into::into),
            status: collected.map(|fields| cut(fields, COLLECTED_BYTES_OF_ONE).to_string().into()),
            ran: copy.digest.filter(|_| target.rules.runs_once),
            has_replicas: if is_stopped { Some(false) } else { input.has_replicas() },
            ..Self::default()
        }
    }

    /// A pending claim, once the binding of its [`Self::storage_class`] is known.
    #[must_use]
    pub fn with_binding(&self, binding: VolumeBinding) -> Self {
        let class = self.storage_class.as_deref().unwrap_or_default();
        let (health, cause) = match binding {
            VolumeBinding::Immediate | VolumeBinding::Unanswered => return self.clone(),
            VolumeBinding::WaitsForConsumer => (Health::NotJudged, "it waits for the first Pod that uses it".into()),
            VolumeBinding::NoSuchClass => (Health::Progressing, format!("the member has no StorageClass {class:?}")),
            VolumeBinding::Forbidden => {
                (Health::NotJudged, format!("it may wait for a Pod, but the StorageClass {class:?} may not be read"))
            }
        };
        let message = format!("{}: {cause}", self.message.as_deref().unwrap_or_default());
        Self { health: Some(health), message: Some(message.into()), ..self.clone() }
    }

    /// Adds a remark about the copy. It goes first, where no shortening can take it.
    pub fn warn(&mut self, warning: String) {
        self.message =
            Some(self.message.as_ref().map(|health| format!("{warning}; {health}")).unwrap_or(warning).into());
    }

    /// The collected status, cut to the share of one among so many members.
    pub fn status_among(&self, members: usize) -> Option<serde_json::Value> {
        self.status_within(COLLECTED_BYTES / members.max(1))
    }

    pub(crate) fn status_within(&self, bytes: usize) -> Option<serde_json::Value> {
        let fields = Value::parse(self.status.as_deref()?).ok()?.into_object()?;
        cut(&fields, bytes.checked_sub(LEAST_BYTES)?).decode().ok()
    }
}

pub(crate) fn is_cut(status: &serde_json::Value) -> bool {
    status.get(CUT_MARK).is_some()
}

/// Cuts a status to `room` bytes. It keeps whole top-level fields, the smallest first: those are the counters and
/// conditions that people look for.
fn cut(fields: &Map, room: usize) -> Value {
    let shallow = fields.iter().filter_map(|(name, value)| {
        let json = value.to_string();
        let size = stored_length(&Value::from(name.as_str()).to_string()) + stored_length(&json) + 2;
        // A deeper field could make the federated object's status undecodable.
        (nesting(&json) < NESTING.most).then_some((size, name, value))
    });
    let mut sized: Vec<_> = shallow.collect();
    sized.sort_by_key(|(size, name, _)| (*size, *name));
    let mut used = 0;
    let fitting = sized.into_iter().take_while(|(size, ..)| {
        used += size;
        used <= room
    });
    let mut kept: Map = fitting.map(|(_, name, value)| (name.clone(), value.clone())).collect();
    if kept.len() < fields.len() {
        kept.insert(CUT_MARK.into(), true.into());
    }
    kept.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::target;

    #[test]
    fn a_large_status_keeps_its_small_fields_and_is_marked() {
        let status = json!({"phase": "Up", "log": "x".repeat(800 << 10), "peers": "y".repeat(9_000)}).to_string();
        let annotations = &BTreeMap::new();
        let copy = Contents {
            generation: 1,
            digest: None,
            annotations,
            spec: "{}",
            status: Some(&status),
            collects_status: true,
        };
        let observed = Observed::of(&target("example.com", "Widget"), &copy);
        assert_eq!(observed.status_among(3), Some(json!({"phase": "Up", "peers": "y".repeat(9_000), CUT_MARK: true})));
        assert_eq!(observed.status_among(1_000), Some(json!({"phase": "Up", CUT_MARK: true})));
        assert_eq!(
            Observed::of(&target("example.com", "Widget"), &Contents { collects_status: false, ..copy }).status,
            None
        );
    }
}
