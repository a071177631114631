//! Whether a copy does what it is for, going by its status.
//!
//! `built_in` has the rules for Kubernetes's own kinds. A custom kind is judged by `conventions`, unless `operators` has a
//! rule for it. The `spec.health` of a FederatedTypeConfig, which `declared` evaluates, replaces any of these.

pub(super) mod built_in;
mod conventions;
mod declared;
mod operators;
mod subject;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use federation_crds::core::{HealthRules, TypeHealth};

pub(crate) use self::subject::{HealthInput, SpecFields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Healthy,
    Progressing,
    Failed,
    /// The copy is delivered, and nothing tells whether it works. It holds nothing up, and is never called healthy.
    NotJudged,
}

impl Health {
    pub fn parse(text: &str) -> Option<Self> {
        [Self::Healthy, Self::Progressing, Self::Failed, Self::NotJudged]
            .into_iter()
            .find(|health| health.as_str() == text)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Healthy => "Healthy",
            Self::Progressing => "Progressing",
            Self::Failed => "Failed",
            Self::NotJudged => "NotJudged",
        }
    }
}

/// A health and, unless it is `Healthy`, its cause.
#[derive(Debug)]
pub(crate) struct Assessment {
    pub health: Health,
    pub message: String,
}

impl Assessment {
    const HEALTHY: Self = Self { health: Health::Healthy, message: String::new() };

    fn progressing(message: impl Into<String>) -> Self {
        Self { health: Health::Progressing, message: message.into() }
    }

    fn failed(message: impl Into<String>) -> Self {
        Self { health: Health::Failed, message: message.into() }
    }

    fn not_judged(message: impl Into<String>) -> Self {
        Self { health: Health::NotJudged, message: message.into() }
    }

    /// For a copy that a person or a queue keeps from progressing, so that waiting for it would only run into a deadline.
    fn excused(self, cause: &str) -> Self {
        if self.health == Health::Progressing { Self::not_judged(format!("{cause}: {}", self.message)) } else { self }
    }
}

pub(crate) type Rule = fn(&HealthInput<'_>) -> Assessment;

/// How the copies of one type are judged.
#[derive(Clone, Debug)]
pub(crate) enum Check {
    /// The type has no health.
    None,
    BuiltIn(Rule),
    Custom(Rule),
    Declared(Arc<HealthRules>),
    /// Why the declared rules cannot be read. The type is still delivered, and no copy passes for healthy.
    Invalid(String),
}

impl Check {
    pub fn of_custom_kind(group: &str, kind: &str) -> Self {
        Self::Custom(operators::rule(group, kind).unwrap_or(conventions::assess))
    }

    pub fn assess(&self, subject: &HealthInput<'_>) -> Option<Assessment> {
        let assessment = match self {
            Self::None => return None,
            Self::BuiltIn(rule) => return Some(rule(subject)),
            Self::Invalid(cause) => return Some(Assessment::progressing(format!("its FederatedTypeConfig's {cause}"))),
            Self::Custom(rule) => rule(subject),
            Self::Declared(rules) => declared::assess(rules, subject),
        };
        Some(if subject.is_paused() { assessment.excused("its spec pauses it") } else { assessment })
    }

    /// Whether the status of a custom kind, or one that `spec.health` judges, may be from before the last write.
    pub fn may_lag(&self, subject: &HealthInput<'_>, health: Health) -> bool {
        let may_be_outdated = match health {
            Health::Healthy => subject.generation > 1,
            Health::NotJudged => true,
            Health::Progressing | Health::Failed => false,
        };
        may_be_outdated && matches!(self, Self::Custom(_) | Self::Declared(_)) && !subject.names_generation()
    }
}

impl From<TypeHealth> for Check {
    fn from(health: TypeHealth) -> Self {
        match health {
            TypeHealth::None => Self::None,
            TypeHealth::Rules(rules) => Self::Declared(rules.into()),
        }
    }
}
