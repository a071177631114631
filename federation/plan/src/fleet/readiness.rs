//! Whether a member counts as ready, given its probes.

use std::time::Duration;

use federation_crds::core::{ClusterHealthCheck, LatencyProfile};

/// How one member is probed.
#[derive(Clone, Copy, Debug)]
pub struct ProbeSchedule {
    pub period: Duration,
    thresholds: Thresholds,
    /// How long after a good probe a failed one does not count.
    grace: Duration,
}

impl ProbeSchedule {
    pub fn of(profile: LatencyProfile, check: &ClusterHealthCheck) -> Self {
        let (period, grace, failures) = match profile {
            LatencyProfile::Medium => (Duration::from_secs(20), Duration::from_secs(120), 1),
            LatencyProfile::Slow => (Duration::from_secs(60), Duration::from_secs(300), 1),
            _ => (check.period(), Duration::ZERO, check.failure_threshold()),
        };
        Self { period, grace, thresholds: Thresholds { failures, successes: check.success_threshold() } }
    }
}

/// How many like results in a row it takes to flip.
#[derive(Clone, Copy, Debug)]
struct Thresholds {
    failures: u32,
    successes: u32,
}

/// Whether one member is ready. The answer flips only after enough probes in a row contradict it.
#[derive(Clone, Copy, Debug)]
pub struct Readiness {
    ready: Option<bool>,
    /// How many probes in a row have contradicted `ready`.
    against: u32,
}

impl Readiness {
    /// Starts from what was last published. Without that, the first probe decides.
    pub fn starting_from(ready: Option<bool>) -> Self {
        Self { ready, against: 0 }
    }

    /// Takes the result of a probe that ended `silence` after the last good one, and returns whether the member is
    /// ready.
    pub fn observe_with_grace(&mut self, succeeded: bool, silence: Duration, schedule: ProbeSchedule) -> bool {
        let forgiven = self.ready == Some(true) && silence < schedule.grace;
        self.observe(succeeded || forgiven, schedule.thresholds)
    }

    fn observe(&mut self, succeeded: bool, thresholds: Thresholds) -> bool {
        self.against = if self.ready == Some(succeeded) { 0 } else { self.against + 1 };
        let needed = if succeeded { thresholds.successes } else { thresholds.failures };
        if self.ready.is_none() || self.against >= needed {
            *self = Self::starting_from(Some(succeeded));
        }
        self.ready == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silent_member_stays_ready_for_the_grace_of_its_profile() {
        for (profile, period, unready_after) in
            [(LatencyProfile::Default, 10, 30), (LatencyProfile::Medium, 20, 120), (LatencyProfile::Slow, 60, 300)]
        {
            let schedule = ProbeSchedule::of(profile, &ClusterHealthCheck::default());
            let mut readiness = Readiness::starting_from(Some(true));
            let mut silences = (1..100).map(|probes| schedule.period * probes);
            let flipped = silences.find(|silence| !readiness.observe_with_grace(false, *silence, schedule));
            assert_eq!((schedule.period.as_secs(), flipped), (period, Some(Duration::from_secs(unready_after))));

            for never_ready in [None, Some(false)] {
                assert!(!Readiness::starting_from(never_ready).observe_with_grace(false, Duration::ZERO, schedule));
            }
            assert!(readiness.observe_with_grace(true, Duration::MAX, schedule));
        }
    }

    #[test]
    fn thresholds_count_like_results_in_a_row() {
        for (published, probes, expected) in [
            (None, "+++++--+---", "++++++++++-"),
            (None, "-+-++", "----+"),
            (Some(true), "--+", "+++"),
            (Some(false), "++", "-+"),
        ] {
            let mut readiness = Readiness::starting_from(published);
            let mut observe = |probe| readiness.observe(probe == '+', Thresholds { failures: 3, successes: 2 });
            let seen: String = probes.chars().map(|probe| if observe(probe) { '+' } else { '-' }).collect();
            assert_eq!(seen, expected, "{published:?} {probes}");
        }
    }
}
