//! Divides a number of replicas by minimum, maximum, weight and capacity, with the same results as KubeFed.

use std::cmp::Reverse;

use super::preferences::{Preference, Preferences};

/// What the division needs to know of one member.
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

struct Recipient {
    site: usize,
    preference: Preference,
    capacity: u32,
    allotment: Allotment,
    /// Kept replicas that have not yet been set against its share by weight.
    credit: u32,
    is_full: bool,
}

/// Divides `total` into one allotment for each site, in their order. `key` breaks ties, so that workloads do not all
/// favour one member.
pub(super) fn divide(preferences: &Preferences, total: u32, key: &str, sites: &[Site<'_>]) -> Vec<Allotment> {
    let recipient = |(index, site): (usize, &Site<'_>)| {
        Some(Recipient {
            site: index,
            preference: preferences.for_member(site.name)?,
            capacity: site.capacity.unwrap_or(u32::MAX),
            allotment: Allotment::default(),
            credit: 0,
            is_full: false,
        })
    };
    let mut recipients: Vec<Recipient> = sites.iter().enumerate().filter_map(recipient).collect();
    recipients.sort_by_cached_key(|recipient| {
        let name = sites[recipient.site].name;
        (Reverse(recipient.preference.weight), fnv1(name.bytes().chain(key.bytes())), name)
    });

    let mut left = total;
    for Recipient { preference, capacity, allotment, .. } in &mut recipients {
        allotment.minimum = preference.min.min(*capacity).min(left);
        allotment.planned = allotment.minimum;
        left -= allotment.minimum;
    }
    if !preferences.rebalance {
        for Recipient { site, preference, capacity, allotment, credit, .. } in &mut recipients {
            let staying = sites[*site].current.min(preference.max).min(*capacity);
            allotment.kept = staying.saturating_sub(allotment.planned).min(left);
            allotment.planned += allotment.kept;
            *credit = allotment.kept;
            left -= allotment.kept;
        }
    }
    while left > 0 && share_by_weight(&mut recipients, &mut left) {}

    let mut allotments = vec![Allotment::default(); sites.len()];
    for Recipient { site, mut allotment, .. } in recipients {
        if !preferences.rebalance {
            allotment.overflow = allotment.overflow.min(left);
        }
        allotments[site] = allotment;
    }
    allotments
}

/// Hands out one round of the replicas that are `left`. Returns whether any member could still take some.
fn share_by_weight(recipients: &mut [Recipient], left: &mut u32) -> bool {
    let mut open: Vec<_> =
        recipients.iter_mut().filter(|recipient| !recipient.is_full && recipient.preference.weight > 0).collect();
    let weights: u128 = open.iter().map(|recipient| u128::from(recipient.preference.weight)).sum();
    let to_divide = *left;
    let due = |recipient: &Recipient| {
        let due = (u128::from(to_divide) * u128::from(recipient.preference.weight)).div_ceil(weights);
        u32::try_from(due).unwrap_or(to_divide)
    };
    // Rounds that credit pays in full are all alike, and there could be billions of them.
    let Some(idle_rounds) = open.iter().map(|recipient| recipient.credit / due(recipient)).min() else { return false };
    for recipient in &mut open {
        recipient.credit -= idle_rounds * due(recipient);
        let share = due(recipient).min(*left);
        let paid = share.min(recipient.credit);
        recipient.credit -= paid;

        let offered = recipient.allotment.planned + (share - paid);
        let allowed = offered.min(recipient.preference.max);
        let taken = allowed.min(recipient.capacity);
        recipient.is_full = taken < offered;
        *left -= taken - recipient.allotment.planned;
        (recipient.allotment.planned, recipient.allotment.overflow) = (taken, allowed - taken);
    }
    true
}

/// 32-bit FNV-1. The `fnv` crate has only FNV-1a, which would order members differently from KubeFed.
fn fnv1(bytes: impl Iterator<Item = u8>) -> u32 {
    bytes.fold(2_166_136_261, |hash: u32, byte| hash.wrapping_mul(16_777_619) ^ u32::from(byte))
}

#[cfg(test)]
mod tests;
