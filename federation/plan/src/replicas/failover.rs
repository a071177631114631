//! When a member that is not ready is given up, and when one that is ready again is trusted.
//!
//! This is decided once for the whole fleet, so that all workloads agree. Times are spans since any fixed start.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

/// What the health checks say of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reachability {
    Unknown,
    Up,
    Down,
}

/// Whether a member may be given replicas, going by its reachability over time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability {
    /// No probe has ended yet.
    Probing,
    /// Ready, but not yet for `availableDelay`.
    Recent,
    Available,
    /// Not ready, and not yet given up.
    Unreachable,
    /// Not ready for `unavailableDelay`, so its replicas move.
    Lost,
}

/// The availability of every member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FleetAvailability {
    pub by_member: BTreeMap<Arc<str>, Availability>,
    /// Most members are unreachable at once. The fault is then more likely the host's, so none is given up.
    pub frozen: bool,
}

/// Tracks the members' reachability over time.
#[derive(Debug)]
pub struct Failover {
    available_delay: Duration,
    unavailable_delay: Duration,
    members: BTreeMap<Arc<str>, Record>,
    /// When a member was last given up, or a freeze ended. The next member is given up a whole `unavailableDelay` later
    /// at the earliest.
    calm_since: Duration,
    frozen: bool,
}

#[derive(Clone, Copy, Debug)]
struct Record {
    reach: Reachability,
    since: Duration,
    lost: bool,
}

impl Failover {
    pub fn new(available_delay: Duration, unavailable_delay: Duration) -> Self {
        Self { available_delay, unavailable_delay, members: BTreeMap::new(), calm_since: Duration::ZERO, frozen: false }
    }

    /// Takes the reachability of every member. Returns their availability, and the time at which that changes by
    /// itself.
    pub fn observe(
        &mut self,
        now: Duration,
        fleet: impl Iterator<Item = (Arc<str>, Reachability)>,
    ) -> (FleetAvailability, Option<Duration>) {
        let before = std::mem::take(&mut self.members);
        self.members.extend(fleet.map(|(name, reach)| {
            let unchanged = before.get(&name).filter(|record| record.reach == reach).copied();
            (name, unchanged.unwrap_or(Record { reach, since: now, lost: false }))
        }));

        let counted = || self.members.values().filter(|record| !record.lost);
        let frozen = counted().filter(|record| record.reach == Reachability::Down).count() * 2 > counted().count();
        // Members that went together come back one by one, and the last must not be given up for that.
        if std::mem::replace(&mut self.frozen, frozen) && !frozen {
            self.calm_since = now;
        }
        if let Some((due, record)) = self.next_loss()
            && due <= now
        {
            record.lost = true;
            self.calm_since = now;
        }

        let mut changes_at = Vec::from_iter(self.next_loss().map(|(due, _)| due));
        let by_member = self.members.iter().map(|(name, record)| {
            let trusted_at = record.since.saturating_add(self.available_delay);
            let availability = match record.reach {
                Reachability::Unknown => Availability::Probing,
                Reachability::Up if now < trusted_at => {
                    changes_at.push(trusted_at);
                    Availability::Recent
                }
                Reachability::Up => Availability::Available,
                Reachability::Down if record.lost => Availability::Lost,
                Reachability::Down => Availability::Unreachable,
            };
            (name.clone(), availability)
        });
        (FleetAvailability { by_member: by_member.collect(), frozen }, changes_at.into_iter().min())
    }

    fn next_loss(&mut self) -> Option<(Duration, &mut Record)> {
        let waiting = self.members.values_mut().filter(|record| record.reach == Reachability::Down && !record.lost);
        let longest = waiting.min_by_key(|record| record.since).filter(|_| !self.frozen)?;
        Some((longest.since.max(self.calm_since).saturating_add(self.unavailable_delay), longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a time, each member's reach, the initials of their availability (`!` if frozen), and the next
    /// change.
    fn play(steps: &[(u64, &str, &str, Option<u64>)]) {
        let mut failover = Failover::new(Duration::from_secs(20), Duration::from_secs(60));
        for (now, reaches, expected, next) in steps {
            let fleet = reaches.char_indices().map(|(index, sign)| {
                (index.to_string().into(), if sign == '+' { Reachability::Up } else { Reachability::Down })
            });
            let (fleet_availability, changes_at) = failover.observe(Duration::from_secs(*now), fleet);
            let initials = fleet_availability
                .by_member
                .values()
                .filter_map(|availability| format!("{availability:?}").chars().next());
            let found: String = initials.chain(fleet_availability.frozen.then_some('!')).collect();
            assert_eq!((&*found, changes_at), (*expected, next.map(Duration::from_secs)), "at {now}");
        }
    }

    #[test]
    fn both_delays_start_anew_when_a_member_flaps() {
        play(&[
            (0, "++", "RR", Some(20)),
            (20, "+-", "AU", Some(80)),
            (79, "++", "AR", Some(99)),
            (81, "+-", "AU", Some(141)),
            (141, "+-", "AL", None),
            (150, "++", "AR", Some(170)),
            (170, "++", "AA", None),
        ]);
    }

    #[test]
    fn members_are_given_up_one_at_a_time() {
        play(&[(0, "++--", "RRUU", Some(20)), (60, "++--", "AALU", Some(120)), (120, "++--", "AALL", None)]);
    }

    #[test]
    fn losing_most_together_freezes_but_losing_them_in_turn_does_not() {
        play(&[
            (0, "+--", "RUU!", Some(20)),
            (500, "+--", "AUU!", None),
            (510, "++-", "ARU", Some(530)),
            (570, "++-", "AAL", None),
            (600, "+--", "AUL", Some(660)),
            (660, "+--", "ALL", None),
        ]);
    }
}
