use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::{replicas::preferences::tests::preferences, testing::seeded};

const NAMES: [&str; 5] = ["A", "B", "C", "D", "E"];

/// Reads `A w1 min4 max6; * w2`.
fn clusters(text: &str) -> Value {
    let entry = |entry: &str| {
        let (name, settings) = entry.split_once(' ').unwrap();
        let fields = [("w", "weight"), ("min", "minReplicas"), ("max", "maxReplicas")];
        let given = fields.into_iter().filter_map(|(short, field)| Some((field, number(settings, short)?)));
        (name.to_owned(), given.collect::<Value>())
    };
    text.split("; ").map(entry).collect()
}

/// The number after `label` in `A4 B8`.
fn number(text: &str, label: &str) -> Option<u32> {
    text.split(' ').find_map(|word| word.strip_prefix(label)?.parse().ok())
}

fn sites<'a>(names: impl Iterator<Item = &'a str>, current: &str, capacity: &str) -> Vec<Site<'a>> {
    names
        .map(|name| Site { name, current: number(current, name).unwrap_or(0), capacity: number(capacity, name) })
        .collect()
}

#[test]
fn the_results_are_those_of_kubefed() {
    let four = "A w10000 max10; B w1; C w1 max21; D w1 max10";
    let five = format!("{four}; E w1");
    // Total, rebalance, preferences, current, capacity; then the plan, which names every member, and the overflow.
    for (total, rebalance, wishes, current, capacity, planned, overflow) in [
        (50, false, "* w1", "", "", "A16 B17 C17", ""),
        (1, false, "* w1", "", "", "A0 B1", ""),
        (1, false, "* w1", "", "", "A0 B0 C0 D1", ""),
        (50, false, "* w1", "C30", "", "A10 B10 C30", ""),
        (15, false, "* w1", "A4 B8", "", "A7 B8", ""),
        (50, false, "* w1", "A10 B20", "", "A25 B25", ""),
        (50, false, "* w1", "A10 B70", "", "A0 B50", ""),
        (500_000, false, "* w1", "A300000", "", "A300000 B200000", ""),
        (50, true, "* w1", "", "C10", "A20 B20 C10", "C7"),
        (50, true, "A w10000; B w1", "", "B10", "B10 C0", "B40"),
        (71, true, four, "", "C10", "A10 B41 C10 D10", "C11"),
        (60, true, "* w1 min20", "", "B10", "A50 B10", "B15"),
        (60, false, "A w1; B w1", "", "A10 B10", "A10 B10 C0", "A20 B20"),
        (60, false, "A w1; B w5", "", "B10", "A50 B10 C0", ""),
        (50, false, "* w0 min20", "", "B10", "A20 B10 C20", ""),
        (50, false, "* w0 min20", "", "", "A10 B20 C20", ""),
        (50, false, "* w0 min20; A w1 min100", "", "", "A50 B0 C0", ""),
        (50, false, "* w1 min10 max12", "", "", "A12 B12 C12", ""),
        (50, false, "* w0 max2", "", "", "A0 B0 C0", ""),
        (91, false, &five, "", "", "A10 B25 C21 D10 E25", ""),
        (9, false, "A w1; B w2", "", "", "A3 B6 C0", ""),
        (9, false, "A w1 min4 max6; B w2 min4 max8", "", "", "A4 B5 C0", ""),
        (50, false, "* w1; C w1 max20", "", "", "A16 B17 C17", ""),
        (50, false, "* w1; C w1 max20", "", "", "A30 C20", ""),
        (50, false, "* w1; C w1 max20", "", "", "C20", ""),
    ] {
        let sites = sites(planned.split(' ').map(|word| &word[..1]), current, capacity);
        let found = divide(&preferences(total.into(), rebalance, clusters(wishes)).unwrap(), total, "", &sites);
        for (Site { name, .. }, found) in sites.iter().zip(found) {
            let expected = (number(planned, name).unwrap(), number(overflow, name).unwrap_or(0));
            assert_eq!((found.planned, found.overflow), expected, "{name} in {total} by {wishes} as {planned}");
        }
    }
}

#[test]
fn the_workloads_name_decides_who_gets_the_remainder() {
    let sites = sites(NAMES.into_iter().take(3), "", "");
    let found = divide(&preferences(50, false, json!({})).unwrap(), 50, "test-ns/test-deployment", &sites);
    assert_eq!(found.iter().map(|each| each.planned).collect::<Vec<_>>(), [17, 17, 16]);
}

#[test]
fn the_largest_numbers_neither_overflow_nor_take_a_round_each() {
    let most = json!({"*": {"weight": i64::MAX, "maxReplicas": i64::MAX}});
    let sites = sites(NAMES.into_iter().take(2), "A1073741823 B1073741823", "");
    let found = divide(&preferences(i32::MAX.into(), false, most).unwrap(), i32::MAX.unsigned_abs(), "", &sites);
    assert_eq!((found[0].planned, found[1].planned), (1_073_741_823, 1_073_741_824));
}

fn cases() -> impl Strategy<Value = (Preferences, Vec<Site<'static>>)> {
    let member = (0..6u32, 0..20u32, prop::option::of(0..40u32), 0..60u32, prop::option::of(0..40u32));
    (0..200i64, any::<bool>(), prop::collection::vec(member, 1..=5)).prop_map(|(total, rebalance, members)| {
        let (mut wishes, mut sites) = (json!({}), Vec::new());
        for (name, (weight, min, span, current, capacity)) in NAMES.into_iter().zip(members) {
            wishes[name] = json!({"weight": weight, "minReplicas": min, "maxReplicas": span.map(|span| min + span)});
            sites.push(Site { name, current, capacity });
        }
        (preferences(total, rebalance, wishes).unwrap(), sites)
    })
}

/// The plan and overflow of each site by the plain rules, with no shortcut.
fn round_by_round(wishes: &Preferences, sites: &[Site<'_>]) -> Vec<(u32, u32)> {
    let wish = |at: usize| wishes.for_member(sites[at].name).unwrap();
    let weight = |at: usize| u32::try_from(wish(at).weight).unwrap();
    let room = |at: usize| sites[at].capacity.unwrap_or(u32::MAX);
    let mut open: Vec<_> = (0..sites.len()).collect();
    open.sort_by_key(|at| (Reverse(weight(*at)), fnv1(sites[*at].name.bytes())));

    let (mut left, [mut planned, mut credit, mut overflow]) = (wishes.total, [[0; NAMES.len()]; 3]);
    for &at in &open {
        planned[at] = wish(at).min.min(room(at)).min(left);
        left -= planned[at];
    }
    for &at in open.iter().filter(|_| !wishes.rebalance) {
        credit[at] = sites[at].current.min(wish(at).max).min(room(at)).saturating_sub(planned[at]).min(left);
        planned[at] += credit[at];
        left -= credit[at];
    }
    while let (pot @ 1.., weights @ 1..) = (left, open.iter().map(|at| weight(*at)).sum::<u32>()) {
        open.retain(|&at| {
            let share = (pot * weight(at)).div_ceil(weights).min(left);
            let offered = planned[at] + share.saturating_sub(credit[at]);
            credit[at] = credit[at].saturating_sub(share);
            let taken = offered.min(wish(at).max).min(room(at));
            overflow[at] = offered.min(wish(at).max) - taken;
            left -= taken - std::mem::replace(&mut planned[at], taken);
            taken == offered
        });
    }
    let most = if wishes.rebalance { u32::MAX } else { left };
    (0..sites.len()).map(|at| (planned[at], overflow[at].min(most))).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn bounds_hold_and_replicas_are_left_over_only_when_all_are_full((wishes, sites) in cases()) {
        let found = divide(&wishes, wishes.total, "shop/web", &sites);
        let placed: u32 = found.iter().map(|each| each.planned).sum();
        let minimums: u32 = sites.iter().map(|site| wishes.for_member(site.name).unwrap().min).sum();
        prop_assert!(placed <= wishes.total);
        for (site, found) in sites.iter().zip(found) {
            let Preference { min, max, weight } = wishes.for_member(site.name).unwrap();
            let room = max.min(site.capacity.unwrap_or(u32::MAX));
            prop_assert!(found.planned <= room && found.planned + found.overflow <= max);
            prop_assert!(minimums > wishes.total || found.planned >= min.min(room));
            prop_assert!(placed == wishes.total || weight == 0 || found.planned == room);
        }
    }

    #[test]
    fn skipping_the_rounds_that_credit_pays_changes_no_result((wishes, sites) in cases()) {
        let found = divide(&wishes, wishes.total, "", &sites);
        prop_assert_eq!(found.iter().map(|each| (each.planned, each.overflow)).collect::<Vec<_>>(), round_by_round(&wishes, &sites));
    }

    #[test]
    fn a_plan_that_is_running_stays_in_whatever_order_members_come((wishes, mut sites) in cases()) {
        let planned = |sites: &[Site<'_>]| -> Vec<u32> {
            divide(&wishes, wishes.total, "shop/web", sites).iter().map(|each| each.planned).collect()
        };
        let mut first = planned(&sites);
        sites.iter_mut().zip(&first).for_each(|(site, planned)| site.current = *planned);
        sites.reverse();
        first.reverse();
        prop_assert_eq!(planned(&sites), first);
    }
}
