//! Merges findings into `Available`, `Progressing`, `Degraded` and `Upgradeable`, and into each component's own
//! conditions.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use super::{Aspect, Finding};

const ASPECTS: [Aspect; 4] = [Aspect::Unavailable, Aspect::Progressing, Aspect::Degraded, Aspect::NotUpgradeable];
const MAX_MESSAGE_BYTES: usize = 4096;
/// The inertia of all conditions but `Degraded`. It hides the moments in which a healthy process starts.
const SHORT_INERTIA: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Inertia {
    /// How long a finding must last before it makes `Degraded` true.
    pub degraded: Duration,
    /// How long this leader has gathered findings. Until a component has had time to report, its published condition
    /// stands.
    pub observed_for: Duration,
    /// The types of the conditions that this leader has found itself. Their published state is no longer carried over.
    pub confirmed: BTreeSet<String>,
}

impl Aspect {
    /// Returns the type of the aspect's condition, and the status that a finding gives it.
    fn condition(self) -> (&'static str, bool) {
        match self {
            Self::Unavailable => ("Available", false),
            Self::Progressing => ("Progressing", true),
            Self::Degraded => ("Degraded", true),
            Self::NotUpgradeable => ("Upgradeable", false),
        }
    }
}

/// Returns the four merged conditions, and then one such as `ClustersDegraded` for each component and aspect that has a
/// finding.
pub fn merge(
    previous: &[Condition],
    findings: &[Finding],
    inertia: &mut Inertia,
    generation: i64,
    now: &Time,
) -> Vec<Condition> {
    let condition = |type_: &str, holds: bool, reason: &str, mut message: String| {
        let status = if holds { "True" } else { "False" };
        let same = previous.iter().find(|old| old.type_ == type_ && old.status == status);
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: reason.into(),
            message,
            observed_generation: Some(generation),
            last_transition_time: same.map_or(now, |old| &old.last_transition_time).clone(),
        }
    };
    let (mut merged, mut own) = (Vec::new(), Vec::new());
    for aspect in ASPECTS {
        let (type_, when_found) = aspect.condition();
        let wait = if aspect == Aspect::Degraded { inertia.degraded } else { SHORT_INERTIA.min(inertia.degraded) };
        let published = previous.iter().filter(|old| old.type_ != type_ && old.type_.ends_with(type_));

        let mut found = BTreeMap::<String, Vec<(&str, &str)>>::new();
        for finding in findings.iter().filter(|finding| finding.aspect == aspect) {
            let own_type = pascal_case(finding.source) + type_;
            if finding.age.is_none_or(|age| age >= wait) || published.clone().any(|old| old.type_ == own_type) {
                inertia.confirmed.insert(own_type.clone());
                found.entry(own_type).or_default().push((finding.reason, &finding.message));
            }
        }
        // A condition for an older generation may be about a setting that has been mended since.
        for old in published.filter(|old| {
            inertia.observed_for < wait
                && old.observed_generation == Some(generation)
                && !inertia.confirmed.contains(&old.type_)
        }) {
            found.entry(old.type_.clone()).or_insert_with(|| vec![(&old.reason, &old.message)]);
        }

        let first = own.len();
        for (own_type, mut parts) in found {
            parts.sort_unstable();
            let messages: Vec<&str> = parts.iter().map(|(_, message)| *message).collect();
            own.push(condition(&own_type, when_found, parts[0].0, messages.join("; ")));
        }
        let causes: &[Condition] = &own[first..];
        let lines: Vec<String> = causes.iter().map(|cause| format!("{}: {}", cause.type_, cause.message)).collect();
        merged.push(match causes {
            [] => condition(type_, !when_found, "AsExpected", String::new()),
            [only] => condition(type_, when_found, &only.reason, lines.join("\n")),
            _ => condition(type_, when_found, "SeveralCauses", lines.join("\n")),
        });
    }
    merged.extend(own);
    merged
}

fn pascal_case(name: &str) -> String {
    name.split('-')
        .flat_map(|word| word.chars().take(1).map(|first| first.to_ascii_uppercase()).chain(word.chars().skip(1)))
        .collect()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::jiff::Timestamp;

    use super::*;

    fn finding(source: &'static str, aspect: Aspect, age: Option<u64>) -> Finding {
        Finding {
            source,
            aspect,
            reason: "Broken",
            message: format!("{source} broke"),
            age: age.map(Duration::from_secs),
        }
    }

    fn merge_at(second: u64, previous: &[Condition], findings: &[Finding]) -> Vec<Condition> {
        let inertia = &mut Inertia {
            degraded: Duration::from_secs(60),
            observed_for: Duration::from_secs(second),
            ..Inertia::default()
        };
        merge(previous, findings, inertia, 1, &Time(Timestamp::from_second(second.cast_signed()).unwrap()))
    }

    fn states(conditions: &[Condition]) -> String {
        conditions.iter().map(|each| format!("{}={}", each.type_, &each.status[..1])).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_finding_shows_once_it_has_lasted_or_if_it_is_certain() {
        let healthy = "Available=T Progressing=F Degraded=F Upgradeable=T";
        for (findings, expected) in [
            (vec![], healthy),
            (
                vec![finding("clusters", Aspect::Degraded, Some(59)), finding("types", Aspect::Unavailable, Some(4))],
                healthy,
            ),
            (
                vec![finding("resource-sync", Aspect::Degraded, Some(60))],
                "Available=T Progressing=F Degraded=T Upgradeable=T ResourceSyncDegraded=T",
            ),
            (
                vec![finding("types", Aspect::Unavailable, Some(5)), finding("config", Aspect::NotUpgradeable, None)],
                "Available=F Progressing=F Degraded=F Upgradeable=F TypesAvailable=F ConfigUpgradeable=F",
            ),
        ] {
            assert_eq!(states(&merge_at(100, &[], &findings)), expected);
        }
    }

    #[test]
    fn what_a_new_leader_has_found_itself_goes_as_soon_as_it_is_mended() {
        let (mut inertia, now) =
            (Inertia { degraded: Duration::from_secs(60), ..Inertia::default() }, Time(Timestamp::UNIX_EPOCH));
        let broken = merge(&[], &[finding("config", Aspect::Degraded, None)], &mut inertia, 1, &now);
        assert_eq!([&broken[2].status, &merge(&broken, &[], &mut inertia, 1, &now)[2].status], ["True", "False"]);
    }

    #[test]
    fn a_new_leader_changes_nothing_until_it_knows_better() {
        let faults = ["types", "clusters"].map(|source| finding(source, Aspect::Degraded, Some(90)));
        let before = merge_at(100, &[], &faults);
        assert_eq!(before[2].message, "ClustersDegraded: clusters broke\nTypesDegraded: types broke");
        assert_eq!(merge_at(0, &before, &[]), before);
        assert_eq!(merge_at(60, &before, &faults.map(|fault| Finding { age: Some(Duration::ZERO), ..fault })), before);
        assert_eq!(merge_at(60, &before, &[])[2].status, "False");
    }
}
