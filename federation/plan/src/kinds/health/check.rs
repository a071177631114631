//! Chooses the health rule for a type, and runs it.

use std::sync::Arc;

use federation_crds::core::{HealthRules, TypeHealth};

use super::{
    assessment::{Assessment, Health},
    conventions, declared,
    input::{HealthInput, Rule},
    operators,
};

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
