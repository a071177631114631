//! Chooses the health rule for a type, and runs it.

use std::sync::Arc;

use federation_crds::core::{HealthRules, TypeHealth};

use super::{
    assessment::{Assessment, Health},
    conventions, declared,
    input::{HealthInput, Rule},
    operators,
};

/// The health check for the copies of one type.
#[derive(Clone, Debug)]
pub(crate) enum Check {
    /// The type has no health.
    None,
    BuiltIn(Rule),
    Custom(Rule),
    Declared(Arc<HealthRules>),
    /// The declared rules cannot be read, for this reason. The type is still delivered, and no copy counts as healthy.
    Invalid(String),
}

impl Check {
    pub fn of_custom_kind(group: &str, kind: &str) -> Self {
        Self::Custom(operators::rule(group, kind).unwrap_or(conventions::assess))
    }

    pub fn assess(&self, input: &HealthInput<'_>) -> Option<Assessment> {
        let assessment = match self {
            Self::None => return None,
            Self::BuiltIn(rule) => return Some(rule(input)),
            Self::Invalid(cause) => return Some(Assessment::progressing(format!("its FederatedTypeConfig's {cause}"))),
            Self::Custom(rule) => rule(input),
            Self::Declared(rules) => declared::assess(rules, input),
        };
        Some(if input.is_paused() { assessment.excused("its spec pauses it") } else { assessment })
    }

    /// Whether the status may be from before the last write. Only a custom kind, or one with `spec.health`, is doubted
    /// here.
    pub fn may_lag(&self, input: &HealthInput<'_>, health: Health) -> bool {
        let may_be_outdated = match health {
            Health::Healthy => input.generation > 1,
            Health::NotJudged => true,
            Health::Progressing | Health::Failed => false,
        };
        may_be_outdated && matches!(self, Self::Custom(_) | Self::Declared(_)) && !input.names_generation()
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
