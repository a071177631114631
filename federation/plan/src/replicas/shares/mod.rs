//! Takes the last split to the next one: who takes part, what each is meant to have, and what it must keep for now.

use std::{collections::HashMap, sync::Arc};

use federation_crds::scheduling::{ClusterShare, ShareState};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{
    divide::{Allotment, Site, divide},
    failover::Availability,
    pods::Count,
    preferences::Preferences,
};

/// An eligible member.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub name: Arc<str>,
    pub availability: Availability,
    pub count: CountResult,
}

/// The result of counting the replicas in a member.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CountResult {
    Counted(Count),
    /// The member could not be asked.
    Unasked,
    Failed(String),
}

/// Why a preference is scheduled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// There is no split yet, and the previous shares are inherited.
    First,
    /// The preference has been edited since the last split.
    Edited,
    /// The preference is as it was for the last split.
    Routine,
}

/// A member that is in the next split, with what is known of it.
struct MemberShare<'a> {
    name: &'a str,
    state: ShareState,
    count: Option<Count>,
    previous: Option<&'a ClusterShare>,
}

/// How sure it is that replicas serve. The surest are the last to go.
#[derive(Clone, Copy)]
enum Assurance {
    Ready,
    Unseen,
    GivenUp,
}

/// The next split, in the order of `candidates`. With inputs that stay the same, it comes to rest.
pub fn schedule(
    preferences: &Preferences,
    key: &str,
    trigger: Trigger,
    previous: &[ClusterShare],
    candidates: &[Candidate],
) -> Vec<ClusterShare> {
    let by_name: HashMap<&str, _> = previous.iter().map(|share| (share.name.as_str(), share)).collect();
    let members: Vec<_> = candidates
        .iter()
        .filter_map(|each| MemberShare::new(each, by_name.get(&*each.name).copied(), trigger))
        .collect();
    let mut shares: Vec<_> = members.iter().map(MemberShare::carried_over).collect();

    let routine = trigger == Trigger::Routine;
    let taking_part = || members.iter().filter(|member| member.state.takes_part());
    let gained = taking_part().any(|member| !member.took_part());
    let changed = gained
        || taking_part().count() != previous.iter().filter(|share| share.state.takes_part()).count()
        || taking_part().any(|member| member.capacity() != member.previous.and_then(|share| share.capacity));
    // Planning around a silent member could round differently, so silence alone is no reason to plan.
    if !routine || changed || taking_part().all(|member| member.count.is_some()) {
        let current = |member: &MemberShare<'_>| match (member.count, trigger) {
            (None, _) => member.last_target(),
            // Replicas on their way count as running, or a move would be taken back before it is done.
            (Some(_), Trigger::Routine) if !gained => member.last_target(),
            (Some(_), Trigger::First) if is_whole_mirror(previous, preferences) => member.last_target(),
            (Some(count), _) => count.ready,
        };
        set_targets(preferences, key, trigger, &members, current, &mut shares);
    }
    keep_until_replaced(preferences.total, trigger, &members, &mut shares);
    shares
}

fn is_whole_mirror(inherited: &[ClusterShare], preferences: &Preferences) -> bool {
    inherited.iter().all(|share| share.state.takes_part())
        && inherited.iter().map(|share| u64::from(share.replicas)).sum::<u64>() == u64::from(preferences.total)
}

/// Sets the number of replicas that each member is meant to end up with. Only an edit changes the share of a member
/// that does not answer: failing over to it would help nobody.
fn set_targets(
    preferences: &Preferences,
    key: &str,
    trigger: Trigger,
    members: &[MemberShare<'_>],
    current: impl Fn(&MemberShare<'_>) -> u32,
    shares: &mut [ClusterShare],
) {
    let routine = trigger == Trigger::Routine;
    let taking_part = members.iter().zip(shares).filter(|(member, _)| member.state.takes_part());
    let (pinned, free): (Vec<_>, Vec<_>) = taking_part.partition(|(member, _)| routine && member.count.is_none());
    let total = pinned.iter().fold(preferences.total, |left, (_, share)| left.saturating_sub(fitting(share)));
    let sites: Vec<_> = free
        .iter()
        .map(|(member, _)| Site { name: member.name, current: current(member), capacity: member.capacity() })
        .collect();
    for ((member, share), allotment) in free.into_iter().zip(divide(preferences, total, key, &sites)) {
        share.target_replicas = allotment.planned.saturating_add(allotment.overflow);
        let as_before = |last: &ClusterShare| {
            last.state.takes_part() && (last.target_replicas, last.capacity) == (share.target_replicas, share.capacity)
        };
        // The reason that a number came about stays its reason, though by now it is merely being kept.
        if !(routine && member.previous.is_some_and(as_before)) {
            share.message = explain(preferences, share, allotment);
        }
    }
}

/// Sets the number of replicas that each member has now. Growth is at once. A member gives up replicas that may be
/// serving only as fast as others become ready, unless an edit asks for it.
fn keep_until_replaced(total: u32, trigger: Trigger, members: &[MemberShare<'_>], shares: &mut [ClusterShare]) {
    let routine = trigger == Trigger::Routine;
    let serving =
        members.iter().zip(&*shares).filter_map(|(member, share)| Some(member.count?.ready.min(share.target_replicas)));
    let mut missing = serving.fold(total, u32::saturating_sub);
    shares.iter_mut().for_each(|share| share.replicas = share.target_replicas);
    for assurance in [Assurance::Ready, Assurance::Unseen, Assurance::GivenUp] {
        for (member, share) in
            members.iter().zip(&mut *shares).filter(|(member, _)| routine || !member.state.takes_part())
        {
            let kept = member.had(assurance).saturating_sub(share.replicas).min(missing);
            missing -= kept;
            share.replicas += kept;
        }
    }
}

/// A member for which an edit must wait: without it, `shares` would take replicas away that then fit nowhere.
pub fn awaited<'a>(
    preferences: &Preferences,
    previous: &[ClusterShare],
    shares: &[ClusterShare],
    candidates: &'a [Candidate],
) -> Option<&'a str> {
    let by_name: HashMap<&str, _> = shares.iter().map(|share| (share.name.as_str(), share)).collect();
    let shrinks = |last: &ClusterShare| by_name.get(&*last.name).map_or(0, |share| share.replicas) < last.replicas;
    let is_due = |each: &&Candidate| {
        matches!(each.availability, Availability::Probing | Availability::Recent)
            && preferences.covers(&each.name)
            && by_name.get(&*each.name).is_none_or(|share| !share.state.takes_part())
    };
    let loses_replicas = unplaced(preferences, shares) > 0 && previous.iter().any(shrinks);
    candidates.iter().find(is_due).filter(|_| loses_replicas).map(|each| &*each.name)
}

pub(super) fn unplaced(preferences: &Preferences, shares: &[ClusterShare]) -> u32 {
    shares.iter().map(fitting).fold(preferences.total, u32::saturating_sub)
}

/// The part of a share that the member has room for.
fn fitting(share: &ClusterShare) -> u32 {
    share.target_replicas.min(share.capacity.unwrap_or(u32::MAX))
}

fn explain(preferences: &Preferences, share: &ClusterShare, allotment: Allotment) -> String {
    let Some(preference) = preferences.for_member(&share.name) else {
        return "spec.clusters has no entry for this member, and no \"*\"".into();
    };
    let Allotment { planned, overflow, minimum, kept } = allotment;
    let parts = [
        (minimum > 0).then(|| format!("{minimum} as its minimum")),
        (kept > 0).then(|| format!("{kept} kept in place as rebalance is off")),
        Some(format!("{} by weight {}", planned - minimum - kept, preference.weight)),
        (planned == preference.max).then(|| "at its maximum".into()),
        share.capacity.map(|capacity| format!("room for only {capacity}")),
        (overflow > 0).then(|| format!("{overflow} more waiting for room")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

impl<'a> MemberShare<'a> {
    /// The candidate's place in the split. A member that is in the split stays in it, whatever its health. Any other
    /// enters only to take part.
    fn new(candidate: &'a Candidate, previous: Option<&'a ClusterShare>, trigger: Trigger) -> Option<Self> {
        let took_part = previous.is_some_and(|share| share.state.takes_part());
        let state = match candidate.availability {
            Availability::Available => ShareState::Active,
            Availability::Probing | Availability::Recent if trigger == Trigger::First => ShareState::Active,
            Availability::Probing => previous?.state,
            Availability::Recent if took_part => ShareState::Active,
            Availability::Recent => ShareState::Returning,
            Availability::Unreachable if took_part => ShareState::Unreachable,
            Availability::Unreachable | Availability::Lost => ShareState::FailedOver,
        };
        let count = if let CountResult::Counted(count) = candidate.count { Some(count) } else { None };
        (state.takes_part() || previous.is_some()).then_some(Self { name: &candidate.name, state, count, previous })
    }

    fn took_part(&self) -> bool {
        self.previous.is_some_and(|share| share.state.takes_part())
    }

    fn last_target(&self) -> u32 {
        self.previous.map_or(0, |share| share.target_replicas)
    }

    /// The member's replicas in the last split, as far as they have this assurance.
    fn had(&self, assurance: Assurance) -> u32 {
        let had = self.previous.map_or(0, |last| last.replicas);
        match (assurance, self.count, self.state.takes_part()) {
            (Assurance::Ready, Some(count), _) => had.min(count.ready),
            (Assurance::Unseen, None, true) | (Assurance::GivenUp, _, false) => had,
            _ => 0,
        }
    }

    fn capacity(&self) -> Option<u32> {
        self.count.map_or(self.previous.and_then(|share| share.capacity), |count| count.capacity)
    }

    fn refused_since(&self) -> Option<Time> {
        match self.count {
            Some(count) => Timestamp::from_second(count.refused_since?).ok().map(Time),
            None => self.previous?.pods_refused_since.clone(),
        }
    }

    fn carried_over(&self) -> ClusterShare {
        let mut share = ClusterShare::default();
        (share.name, share.state) = (self.name.into(), self.state);
        share.message = match self.state {
            ShareState::FailedOver => "none while the member is not ready".into(),
            ShareState::Returning => "none until the member has been ready for availableDelay".into(),
            ShareState::Active | ShareState::Unreachable => {
                (share.target_replicas, share.capacity) = (self.last_target(), self.capacity());
                share.pods_refused_since = self.refused_since();
                let last = self.previous.filter(|_| self.took_part());
                last.map_or("none until the member answers", |last| &last.message).into()
            }
        };
        share
    }
}

#[cfg(test)]
mod tests;
