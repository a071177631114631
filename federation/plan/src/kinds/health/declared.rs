//! The health of a copy by the `spec.health` of its FederatedTypeConfig.

use federation_crds::core::{HealthRules, HealthTest};

use super::{
    assessment::{Assessment, Health},
    input::{HealthInput, UNOBSERVED},
};
use crate::json::Value;

pub(super) fn assess(rules: &HealthRules, it: &HealthInput<'_>) -> Assessment {
    let is_outdated = |test: &HealthTest| match test {
        HealthTest::Condition { type_, .. } => it.condition(type_).is_some_and(|condition| it.is_outdated(condition)),
        HealthTest::Field { .. } => false,
    };
    let failures = || rules.failed.iter().filter(|test| is_met(test, it));
    if let Some(failure) = failures().find(|test| !is_outdated(test)).filter(|_| it.unobserved().is_none()) {
        return describe(failure, it, Health::Failed);
    }
    if it.unobserved().is_some() || rules.healthy.iter().chain(failures()).any(is_outdated) {
        return Assessment::progressing(UNOBSERVED);
    }
    let unmet = rules.healthy.iter().find(|test| !is_met(test, it));
    unmet.map_or(Assessment::HEALTHY, |test| describe(test, it, Health::Progressing))
}

fn is_met(test: &HealthTest, it: &HealthInput<'_>) -> bool {
    match test {
        HealthTest::Condition { type_, status, reason } => it.condition(type_).is_some_and(|condition| {
            condition.status().eq_ignore_ascii_case(status)
                && reason.as_ref().is_none_or(|reason| condition.reason() == reason)
        }),
        HealthTest::Field { pointer, values } => text_at(pointer, it).is_some_and(|text| values.contains(&text)),
    }
}

fn describe(test: &HealthTest, it: &HealthInput<'_>, health: Health) -> Assessment {
    let message = match test {
        HealthTest::Condition { type_, .. } => match it.condition(type_) {
            Some(condition) => return condition.means(health),
            None => format!("it has no condition {type_}"),
        },
        HealthTest::Field { pointer, values } => match text_at(pointer, it) {
            Some(text) if !values.contains(&text) => format!("{pointer} is {text}, and not {}", values.join(" or ")),
            Some(text) => format!("{pointer} is {text}"),
            None => format!("{pointer} has no value"),
        },
    };
    Assessment { health, message }
}

/// The string, number or boolean at a pointer that begins with `/status`.
fn text_at(pointer: &str, it: &HealthInput<'_>) -> Option<String> {
    match it.status.pointer(pointer.strip_prefix("/status")?)? {
        Value::String(text) => Some(text.clone()),
        scalar @ (Value::Bool(_) | Value::Number(_)) => Some(scalar.to_string()),
        _ => None,
    }
}
