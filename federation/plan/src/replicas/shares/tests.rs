use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Trigger::*, *};
use crate::{
    replicas::{Availability::*, preferences::tests::preferences},
    testing::seeded,
};

type Seen = (Availability, Option<Count>);

const SILENT: Seen = (Unreachable, None);
const LOST: Seen = (Lost, None);

fn up(ready: u32) -> Seen {
    (Available, Some(Count { ready, ..Count::default() }))
}

fn full(ready: u32) -> Seen {
    (Available, Some(Count { ready, capacity: Some(ready), refused_since: None }))
}

struct Story {
    wishes: Preferences,
    shares: Vec<ClusterShare>,
}

impl Story {
    fn new(total: i64, rebalance: bool, clusters: Value) -> Self {
        Self { wishes: preferences(total, rebalance, clusters).unwrap(), shares: Vec::new() }
    }

    fn next(&mut self, trigger: Trigger, members: &[Seen]) -> Vec<u32> {
        self.shares = schedule(&self.wishes, "shop/web", trigger, &self.shares, &candidates(members));
        self.shares.iter().map(|share| share.replicas).collect()
    }
}

fn candidates(members: &[Seen]) -> Vec<Candidate> {
    let candidate = |(name, (availability, count)): (&str, &Seen)| Candidate {
        name: name.into(),
        availability: *availability,
        count: count.map_or(CountResult::Unasked, CountResult::Counted),
    };
    ["a", "b", "c"].into_iter().zip(members).map(candidate).collect()
}

#[test]
fn a_failover_and_the_way_back_both_add_before_they_remove() {
    let mut story = Story::new(6, true, json!({}));
    assert_eq!(story.next(First, &[up(0), up(0)]), [3, 3]);
    for (members, expected) in [
        ([up(3), SILENT], [3, 3]),
        ([up(3), LOST], [6, 3]),
        ([up(4), LOST], [6, 2]),
        ([up(6), LOST], [6, 0]),
        // A restart forgets that the member was given up, but the split does not.
        ([(Probing, None), SILENT], [6, 0]),
        ([up(6), (Recent, Some(Count::default()))], [6, 0]),
        ([up(6), up(0)], [6, 3]),
        ([up(6), up(3)], [3, 3]),
    ] {
        assert_eq!(story.next(Routine, &members), expected, "{members:?}");
    }
}

#[test]
fn nothing_fails_over_to_a_silent_member_and_what_fits_nowhere_stays() {
    let mut story = Story::new(6, false, json!({"*": {"weight": 1}, "a": {"weight": 1, "maxReplicas": 3}}));
    assert_eq!(story.next(First, &[up(0), up(0), up(0)]), [2, 2, 2]);
    assert_eq!(story.next(Routine, &[up(2), SILENT, LOST]), [3, 2, 2]);
    assert_eq!(story.next(Routine, &[up(3), up(2), LOST]), [3, 3, 1]);
}

#[test]
fn without_rebalancing_replicas_that_found_no_room_do_not_come_back() {
    let mut story = Story::new(10, false, json!({}));
    assert_eq!(story.next(First, &[up(0), up(0)]), [5, 5]);
    assert_eq!(story.next(Routine, &[up(5), full(2)]), [8, 2]);
    assert_eq!(story.next(Routine, &[up(5), up(2)]), [8, 2]);
}

#[test]
fn an_edit_moves_running_replicas_at_once_but_only_with_rebalancing() {
    for (rebalance, expected) in [(true, [5, 1]), (false, [3, 3])] {
        let mut story = Story::new(6, rebalance, json!({}));
        story.next(First, &[up(0), up(0)]);
        story.wishes = preferences(6, rebalance, json!({"a": {"weight": 5}, "b": {"weight": 1}})).unwrap();
        assert_eq!(story.next(Edited, &[up(3), up(3)]), expected);
    }
}

#[test]
fn the_replicas_of_a_lost_member_go_before_any_that_may_serve() {
    for b in [up(3), (Available, None)] {
        let mut story = Story::new(6, true, json!({"*": {"weight": 1}, "c": {"minReplicas": 6}}));
        assert_eq!(story.next(First, &[up(0), up(0)]), [3, 3]);
        assert_eq!(story.next(Routine, &[up(3), up(3), up(0)]), [3, 3, 6]);
        assert_eq!(story.next(Routine, &[LOST, b, up(3)]), [0, 3, 6], "{b:?}");
    }
}

#[test]
fn an_edit_waits_for_a_newcomer_only_if_it_would_lose_replicas_without_it() {
    let (recent, one) = ((Recent, up(0).1), json!({"weight": 1}));
    for (total, clusters, b, expected) in [
        (6, json!({"b": one}), recent, Some("b")),
        (6, json!({"b": one}), (Probing, None), Some("b")),
        (6, json!({"b": one}), up(0), None),
        (6, json!({"b": one}), SILENT, None),
        (4, json!({"*": one}), recent, None),
        (9, json!({"*": {"weight": 1, "maxReplicas": 7}}), recent, None),
        (6, json!({"a": {"weight": 1, "maxReplicas": 2}}), recent, None),
    ] {
        let mut story = Story::new(6, true, json!({}));
        story.next(First, &[up(0)]);
        let (previous, members) = (story.shares.clone(), [up(6), b]);
        story.wishes = preferences(total, true, clusters.clone()).unwrap();
        story.next(Edited, &members);
        assert_eq!(awaited(&story.wishes, &previous, &story.shares, &candidates(&members)), expected, "{clusters}");
    }
}

fn members() -> impl Strategy<Value = Vec<Seen>> {
    let silent =
        prop::sample::select(vec![Probing, Available, Unreachable, Lost]).prop_map(|availability| (availability, None));
    let recent = (0..20u32).prop_map(|ready| (Recent, up(ready).1));
    prop::collection::vec(prop_oneof![(0..20u32).prop_map(up), (0..20u32).prop_map(full), recent, silent], 3)
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn whatever_befalls_the_members_none_is_dropped_and_the_split_comes_to_rest(
        total in 0..40i64,
        rebalance in any::<bool>(),
        history in prop::collection::vec(members(), 1..8),
    ) {
        let mut story = Story::new(total, rebalance, json!({"*": {"weight": 1}, "a": {"weight": 3}}));
        story.next(First, &[up(0), up(0), up(0)]);
        for members in history {
            let before = story.shares.clone();
            let after = story.next(Routine, &members);
            prop_assert_eq!(after.len(), 3);
            let serving = |shares: &[ClusterShare]| -> i64 {
                let ready = |(share, (_, count)): (&ClusterShare, &Seen)| Some((*count)?.ready.min(share.replicas));
                shares.iter().zip(&members).filter_map(ready).map(i64::from).sum()
            };
            prop_assert!(serving(&story.shares) >= serving(&before).min(total), "ready replicas went unreplaced");
            for ((before, after), (_, count)) in before.iter().zip(after).zip(&members) {
                prop_assert!(count.is_some() || after <= before.replicas, "a silent member grew");
            }
            // Replicas that wait for room may be dealt once more, now that the others count as placed.
            story.next(Routine, &members);
            let at_rest = story.shares.clone();
            story.next(Routine, &members);
            prop_assert_eq!(&story.shares, &at_rest);
        }
    }
}
