//! A policy's spec, checked and with its defaults.

use std::collections::{BTreeMap, BTreeSet};

use federation_crds::{
    core::GoDuration,
    rollout::{self, LAST_STAGE, OnFailure, RolloutPolicySpec},
};
use k8s_openapi::{apimachinery::pkg::util::intstr::IntOrString, jiff::SignedDuration};

use crate::common::{InvalidSelector, Selector};

const DEADLINE: SignedDuration = SignedDuration::from_mins(10);
const HISTORY: usize = 5;

/// The valid spec of a RolloutPolicy.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    /// The selector of the policy's objects. `None` for a policy that upgrades agents.
    pub selector: Option<Selector>,
    /// The stages in order. The last takes every member that is left.
    pub(super) stages: Vec<Stage>,
    pub(super) deadline: SignedDuration,
    pub(super) rolls_back: bool,
    pub(super) history: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Stage {
    pub name: String,
    pub soak: SignedDuration,
    pub approval: bool,
    pub optional: bool,
    pub selector: Option<Selector>,
    pace: Pace,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Pace {
    Members(usize),
    Percent(usize),
}

/// Where a RolloutPolicy is. Only one in the system namespace may upgrade agents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PolicyNamespace {
    System,
    Other,
}

/// Why a RolloutPolicy cannot be followed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidPolicy {
    #[error("spec.selector: {:.500}", .0.to_string())]
    Selector(InvalidSelector),
    #[error("spec.agentImage: only a policy in the system namespace upgrades agents; move it")]
    AgentsElsewhere,
    #[error("spec.selector: set it or agentImage, but not both")]
    NotOneTarget,
    #[error("spec.stages[{index}].{:.500}", .cause.to_string())]
    Stage { index: usize, cause: InvalidStage },
}

/// A fault in one stage of a RolloutPolicy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidStage {
    #[error("name: {0:?} is taken; choose another")]
    NameTaken(String),
    #[error("clusterSelector: {0}")]
    Selector(InvalidSelector),
    #[error("maxConcurrent: must be a number above zero, or a percentage from 1% to 100%")]
    MaxConcurrent,
}

impl PolicyNamespace {
    pub fn of(namespace: Option<&str>, system_namespace: &str) -> Self {
        if namespace == Some(system_namespace) { Self::System } else { Self::Other }
    }
}

impl Rules {
    /// Checks a spec, and fills in its defaults.
    pub fn of(spec: &RolloutPolicySpec, namespace: PolicyNamespace) -> Result<Self, InvalidPolicy> {
        let selector = match (&spec.selector, &spec.agent_image) {
            (Some(selector), None) => Some(Selector::parse(selector).map_err(InvalidPolicy::Selector)?),
            (None, Some(_)) if namespace == PolicyNamespace::System => None,
            (None, Some(_)) => {
                return Err(InvalidPolicy::AgentsElsewhere);
            }
            _ => return Err(InvalidPolicy::NotOneTarget),
        };
        let pace = if selector.is_some() { Pace::Percent(100) } else { Pace::Members(1) };
        let mut names = BTreeSet::from([LAST_STAGE]);
        let mut stages = Vec::new();
        for (index, stage) in spec.stages.iter().enumerate() {
            let checked = match names.insert(&stage.name) {
                true => Stage::of(stage, pace),
                false => Err(InvalidStage::NameTaken(stage.name.clone())),
            };
            stages.push(checked.map_err(|cause| InvalidPolicy::Stage { index, cause })?);
        }
        stages.push(Stage {
            name: LAST_STAGE.into(),
            soak: SignedDuration::ZERO,
            approval: false,
            optional: true,
            selector: None,
            pace,
        });
        Ok(Self {
            selector,
            stages,
            deadline: spec.progress_deadline.map_or(DEADLINE, duration),
            rolls_back: spec.on_failure == Some(OnFailure::Rollback),
            history: spec.revision_history_limit.and_then(|limit| limit.try_into().ok()).unwrap_or(HISTORY),
        })
    }

    /// The name of the stage of a member with these labels.
    pub fn stage_of(&self, labels: &BTreeMap<String, String>) -> &str {
        let takes = |stage: &&Stage| stage.selector.as_ref().is_some_and(|selector| selector.matches(labels));
        self.stages.iter().find(takes).map_or(LAST_STAGE, |stage| &stage.name)
    }

    pub(super) fn stages_after<'a>(&'a self, stage: &'a Stage) -> impl Iterator<Item = &'a Stage> {
        self.stages.iter().skip_while(|each| each.name != stage.name).skip(1)
    }
}

impl Stage {
    fn of(stage: &rollout::Stage, default_pace: Pace) -> Result<Self, InvalidStage> {
        let selector = Selector::parse(&stage.cluster_selector).map_err(InvalidStage::Selector)?;
        let pace = match &stage.max_concurrent {
            None => Some(default_pace),
            Some(IntOrString::Int(members)) => usize::try_from(*members).ok().map(Pace::Members),
            Some(IntOrString::String(text)) => text.strip_suffix('%').and_then(|it| it.parse().ok()).map(Pace::Percent),
        };
        let Some(pace @ (Pace::Members(1..) | Pace::Percent(1..=100))) = pace else {
            return Err(InvalidStage::MaxConcurrent);
        };
        let soak = stage.soak.map_or(SignedDuration::ZERO, duration);
        let (approval, optional) = (stage.approval, stage.optional);
        Ok(Self { name: stage.name.clone(), soak, approval, optional, selector: Some(selector), pace })
    }

    /// How many of so many members may be updating or unavailable at once.
    pub fn limit(&self, members: usize) -> usize {
        match self.pace {
            Pace::Members(limit) => limit,
            Pace::Percent(share) => (members * share / 100).max(1),
        }
    }
}

fn duration(duration: GoDuration) -> SignedDuration {
    std::time::Duration::from(duration).try_into().unwrap_or(SignedDuration::MAX)
}
