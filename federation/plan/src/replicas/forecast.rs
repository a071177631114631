//! The split at which a preference would come to rest, if each member ran what it is given.

use federation_crds::scheduling::{ClusterShare, ShareState};

use super::{
    failover::Availability,
    pods::Count,
    preferences::Preferences,
    shares::{Candidate, CountResult, Trigger, schedule},
};
use crate::fleet::Cluster;

/// A split rests within a few rounds: one to add replicas, and one to take away those that they replace.
const ROUNDS: usize = 8;

/// Repeats [`schedule`] until the split stops changing. `members` are the eligible ones, each with whether it is ready.
pub fn forecast(
    preferences: &Preferences,
    key: &str,
    mut trigger: Trigger,
    mut shares: Vec<ClusterShare>,
    members: &[(&Cluster, bool)],
) -> Vec<ClusterShare> {
    for _ in 0..ROUNDS {
        let candidate = |(member, is_ready): &(&Cluster, bool)| {
            let share = shares.iter().find(|share| *share.name == *member.name);
            let (availability, count) = match share.map(|share| share.state) {
                _ if *is_ready => {
                    let capacity = share.and_then(|share| share.capacity);
                    let ready = share.map_or(0, |share| share.replicas).min(capacity.unwrap_or(u32::MAX));
                    (Availability::Available, CountResult::Counted(Count { ready, capacity, refused_since: None }))
                }
                Some(ShareState::Active | ShareState::Unreachable) => (Availability::Unreachable, CountResult::Unasked),
                _ => (Availability::Lost, CountResult::Unasked),
            };
            Candidate { name: member.name.clone(), availability, count }
        };
        let next = schedule(preferences, key, trigger, &shares, &members.iter().map(candidate).collect::<Vec<_>>());
        if std::mem::replace(&mut shares, next) == shares {
            break;
        }
        trigger = Trigger::Routine;
    }
    shares
}
