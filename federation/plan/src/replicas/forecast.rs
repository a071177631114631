//! The split at which a preference would come to rest, if each member ran what it is given.

use federation_crds::scheduling::{ClusterShare, ShareState};

use super::{Candidate, Count, Occasion, Preferences, Sight, Standing, schedule};
use crate::Member;

/// A split rests within a few rounds: one to add replicas, and one to take away those that they replace.
const ROUNDS: usize = 8;

/// `members` are the eligible ones, each with whether it is ready.
pub fn forecast(
    preferences: &Preferences,
    key: &str,
    mut occasion: Occasion,
    mut shares: Vec<ClusterShare>,
    members: &[(&Member, bool)],
) -> Vec<ClusterShare> {
    for _ in 0..ROUNDS {
        let candidate = |(member, is_ready): &(&Member, bool)| {
            let share = shares.iter().find(|share| *share.name == *member.name);
            let (standing, sight) = match share.map(|share| share.state) {
                _ if *is_ready => {
                    let capacity = share.and_then(|share| share.capacity);
                    let ready = share.map_or(0, |share| share.replicas).min(capacity.unwrap_or(u32::MAX));
                    (Standing::Available, Sight::Counted(Count { ready, capacity, refused_since: None }))
                }
                Some(ShareState::Active | ShareState::Unreachable) => (Standing::Unreachable, Sight::Unasked),
                _ => (Standing::Lost, Sight::Unasked),
            };
            Candidate { name: member.name.clone(), standing, sight }
        };
        let next = schedule(preferences, key, occasion, &shares, &members.iter().map(candidate).collect::<Vec<_>>());
        if std::mem::replace(&mut shares, next) == shares {
            break;
        }
        occasion = Occasion::Routine;
    }
    shares
}
