//! Divides a number of replicas by minimum, maximum, weight and capacity, with the same results as KubeFed.

use std::cmp::Reverse;

use super::preferences::{Preference, Preferences};

/// What the planner knows of one member.
#[derive(Clone, Copy, Debug)]
pub(super) struct Site<'a> {
    pub name: &'a str,
    /// The replicas that stay where they are, unless the preference rebalances.
    pub current: u32,
    pub capacity: Option<u32>,
}

/// What one member gets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Allotment {
    pub planned: u32,
    /// Asked of the member beyond its capacity, so that it shows when there is room again.
    pub overflow: u32,
    /// The parts of `planned` that come from the minimum and from replicas that stay. The rest comes by weight.
    pub minimum: u32,
    pub kept: u32,
}

struct Bidder {
    site: usize,
    preference: Preference,
    capacity: u32,
    allotment: Allotment,
    /// Kept replicas that have not yet been set against its share by weight.
    credit: u32,
    is_full: bool,
}

/// One allotment for each site, in their order. `key` breaks ties, so that workloads do not all favour one member.
pub(super) fn divide(preferences: &Preferences, total: u32, key: &str, sites: &[Site<'_>]) -> Vec<Allotment> {
    let bidder = |(index, site): (usize, &Site<'_>)| {
        Some(Bidder {
            site: index,
            preference: preferences.for_member(site.name)?,
            capacity: site.capacity.unwrap_or(u32::MAX),
            allotment: Allotment::default(),
            credit: 0,
            is_full: false,
        })
    };
    let mut bidders: Vec<Bidder> = sites.iter().enumerate().filter_map(bidder).collect();
    bidders.sort_by_cached_key(|bidder| {
        let name = sites[bidder.site].name;
        (Reverse(bidder.preference.weight), fnv1(name.bytes().chain(key.bytes())), name)
    });

    let mut left = total;
    for Bidder { preference, capacity, allotment, .. } in &mut bidders {
        allotment.minimum = preference.min.min(*capacity).min(left);
        allotment.planned = allotment.minimum;
        left -= allotment.minimum;
    }
    if !preferences.rebalance {
        for Bidder { site, preference, capacity, allotment, credit, .. } in &mut bidders {
            let staying = sites[*site].current.min(preference.max).min(*capacity);
            allotment.kept = staying.saturating_sub(allotment.planned).min(left);
            allotment.planned += allotment.kept;
            *credit = allotment.kept;
            left -= allotment.kept;
        }
    }
    while left > 0 && share_by_weight(&mut bidders, &mut left) {}

    let mut allotments = vec![Allotment::default(); sites.len()];
    for Bidder { site, mut allotment, .. } in bidders {
        if !preferences.rebalance {
            allotment.overflow = allotment.overflow.min(left);
        }
        allotments[site] = allotment;
    }
    allotments
}

/// One round. Returns whether anyone was left to take part.
fn share_by_weight(bidders: &mut [Bidder], left: &mut u32) -> bool {
    let mut open: Vec<_> =
        bidders.iter_mut().filter(|bidder| !bidder.is_full && bidder.preference.weight > 0).collect();
    let weights: u128 = open.iter().map(|bidder| u128::from(bidder.preference.weight)).sum();
    let pot = *left;
    let due = |bidder: &Bidder| {
        let due = (u128::from(pot) * u128::from(bidder.preference.weight)).div_ceil(weights);
        u32::try_from(due).unwrap_or(pot)
    };
    // Rounds that credit pays in full are all alike, and there could be billions of them.
    let Some(idle_rounds) = open.iter().map(|bidder| bidder.credit / due(bidder)).min() else { return false };
    for bidder in &mut open {
        bidder.credit -= idle_rounds * due(bidder);
        let share = due(bidder).min(*left);
        let paid = share.min(bidder.credit);
        bidder.credit -= paid;

        let offered = bidder.allotment.planned + (share - paid);
        let allowed = offered.min(bidder.preference.max);
        let taken = allowed.min(bidder.capacity);
        bidder.is_full = taken < offered;
        *left -= taken - bidder.allotment.planned;
        (bidder.allotment.planned, bidder.allotment.overflow) = (taken, allowed - taken);
    }
    true
}

/// 32-bit FNV-1. The `fnv` crate has only FNV-1a, which would order members differently from KubeFed.
fn fnv1(bytes: impl Iterator<Item = u8>) -> u32 {
    bytes.fold(2_166_136_261, |hash: u32, byte| hash.wrapping_mul(16_777_619) ^ u32::from(byte))
}

#[cfg(test)]
mod tests;
