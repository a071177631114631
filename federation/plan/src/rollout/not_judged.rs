//! Which of a policy's objects pass their stages with a health that cannot be read.

use std::collections::BTreeSet;

use super::delivery_state::DeliveryState;
use crate::kinds::Health;

/// The most objects that a policy's status names.
const MOST_NAMES: usize = 64;

/// One copy of a selected object.
#[derive(Clone, Copy, Debug)]
pub struct CopyHealth<'a> {
    /// The federated object, as `Kind/name`.
    pub object: &'a str,
    pub state: &'a DeliveryState,
    pub health: Option<Health>,
}

/// The next `status.notJudged`. An object stays listed while one of its copies is not heard of, so that neither a
/// restart nor an outage makes it look judged.
pub fn not_judged<'a>(listed: &[String], copies: impl Iterator<Item = CopyHealth<'a>>) -> Vec<String> {
    let is_not_judged = |copy: &CopyHealth<'_>| match (copy.health, copy.state) {
        (Some(health), _) => health == Health::NotJudged,
        (None, DeliveryState::Healthy) => false,
        (None, _) => listed.iter().any(|name| name == copy.object),
    };
    let names: BTreeSet<_> = copies.filter(is_not_judged).map(|copy| copy.object).collect();
    names.into_iter().take(MOST_NAMES).map(Into::into).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_is_listed_until_its_copies_are_seen_to_be_judged() {
        let away = DeliveryState::Unreachable("down".into());
        for (was_listed, state, health, expected) in [
            (false, &DeliveryState::Healthy, Some(Health::NotJudged), true),
            (false, &DeliveryState::Unknown, None, false),
            (true, &DeliveryState::Unknown, None, true),
            (true, &away, None, true),
            (true, &DeliveryState::Healthy, Some(Health::Healthy), false),
            (true, &DeliveryState::Healthy, None, false),
        ] {
            let listed = Vec::from_iter(was_listed.then(|| "Kind/web".to_owned()));
            let judged =
                CopyHealth { object: "Kind/web", state: &DeliveryState::Healthy, health: Some(Health::Healthy) };
            let names = not_judged(&listed, [judged, CopyHealth { state, health, ..judged }].into_iter());
            assert_eq!(names, Vec::from_iter(expected.then_some("Kind/web")), "{was_listed} {state:?} {health:?}");
        }
    }
}
