use std::time::Duration;

use proptest::{prelude::*, test_runner::RngSeed};
use rustls::{
    RootCertStore,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::UnixTime,
};

use super::{Step::*, *};

const START: Seconds = 1_800_000_000;
const NAME: &str = "hook.shop.svc";

/// The three stored objects, and every bundle that was ever published, with its time.
#[derive(Clone)]
struct World {
    policy: Policy,
    stored: State,
    bundles: Vec<(Seconds, Vec<Certificate>)>,
}

impl World {
    fn new(signer_life: Seconds, serving_life: Seconds) -> Self {
        let names = vec![NAME.into()];
        let policy = Policy { signer_name: "ca".into(), signer_life, serving_life, names, provided: Vec::new() };
        let mut world = Self { policy, stored: State::default(), bundles: vec![(Seconds::MIN, Vec::new())] };
        assert_eq!(world.settle(0), [Regenerate, Bundle, IssueServing]);
        world.bundles.remove(0);
        world
    }

    fn published(&self) -> &[Certificate] {
        &self.bundles.last().unwrap().1
    }

    /// One pass of a controller that dies after `writes` of its three writes.
    fn pass(&mut self, age: Seconds, writes: usize) -> Vec<Step> {
        let mut next = self.stored.clone();
        let steps = next.advance(&self.policy, self.published(), START + age).unwrap();
        if writes >= 2 && next.bundle() != self.published() {
            self.bundles.push((age, next.bundle()));
        }
        if writes < 3 {
            next.serving = self.stored.serving.clone();
        }
        if writes >= 1 {
            self.stored = next;
        }
        steps
    }

    fn settle(&mut self, age: Seconds) -> Vec<Step> {
        let steps = [self.pass(age, 3), self.pass(age, 3)].concat();
        assert_eq!(self.pass(age, 3), [], "there is still work at {age}");
        steps
    }

    /// Whether a real TLS client accepts the server, with each bundle that was current in the last `lag` seconds.
    fn is_accepted(&self, serving: &Identity, age: Seconds, lag: Seconds) -> bool {
        let oldest = self.bundles.iter().rposition(|(since, _)| *since <= age - lag).unwrap_or(0);
        self.bundles[oldest..].iter().all(|(_, bundle)| {
            let mut roots = RootCertStore::empty();
            // rustls does not look at a root's dates, but the API server does.
            let valid = bundle.iter().filter(|root| root.is_valid_at(START + age));
            roots.add_parsable_certificates(valid.map(|root| root.der.clone()));
            let now = UnixTime::since_unix_epoch(Duration::from_secs((START + age).unsigned_abs()));
            #[expect(deprecated, reason = "it lacks post-quantum key exchange, which plays no part here")]
            let provider = rustls::crypto::ring::default_provider().into();
            WebPkiServerVerifier::builder_with_provider(roots.into(), provider).build().is_ok_and(|verifier| {
                verifier.verify_server_cert(&serving.certificate.der, &[], &NAME.try_into().unwrap(), &[], now).is_ok()
            })
        })
    }

    fn serves(&self, age: Seconds, lag: Seconds) -> bool {
        self.is_accepted(self.stored.serving.as_ref().unwrap(), age, lag)
    }
}

#[test]
fn each_step_comes_at_its_time() {
    let mut world = World::new(1_000, 400);
    let mut age = 0;
    for (expected_age, expected, authorities) in [
        (320, &[IssueServing][..], 1),
        (640, &[IssueServing], 1),
        (800, &[MakeSuccessor, Bundle, Announce], 2),
        (900, &[Promote, IssueServing], 2),
        (1_000, &[Bundle], 1),
        (1_220, &[IssueServing], 1),
    ] {
        age = world.stored.next_change(&world.policy, START + age).unwrap() - START;
        assert_eq!(world.clone().settle(age - 1), []);
        assert_eq!((age, &world.settle(age)[..], world.published().len()), (expected_age, expected, authorities));
    }
}

#[test]
fn whatever_was_lost_or_changed_one_pass_recovers() {
    let afresh = &[Regenerate, Bundle, IssueServing][..];
    type Change = fn(&mut World);
    let cases: [(&str, Change, Seconds, &[Step]); 9] = [
        ("a restart", |_| {}, 10, &[]),
        ("off past the serving certificate", |_| {}, 500, &[IssueServing]),
        ("off past the signer", |_| {}, 5_000, afresh),
        ("off with a successor waiting", |world| drop(world.settle(800)), 1_100, &[Promote, Bundle, IssueServing]),
        ("off past the successor", |world| drop(world.settle(800)), 1_800, afresh),
        ("a lost signer", |world| world.stored.signer = None, 10, afresh),
        ("a lost bundle", |world| world.stored.authorities.clear(), 10, &[Bundle]),
        ("a new name", |world| world.policy.names.push("10.0.0.7".into()), 10, &[IssueServing]),
        ("a shorter life", |world| world.policy.serving_life = 10, 10, &[IssueServing]),
    ];
    for (case, change, age, expected) in cases {
        let mut world = World::new(1_000, 400);
        change(&mut world);
        assert_eq!(world.settle(age), expected, "{case}");
        assert!(world.serves(age, 0), "{case}");
    }
}

#[test]
fn a_clock_that_is_behind_replaces_no_signer_and_breaks_no_client_whose_clock_is_right() {
    const DAY: Seconds = 86_400;
    for (case, made, behind, expected) in [
        ("a new signer", 0, 600, &[][..]),
        ("a clock that was never set", 0, START, &[]),
        ("a new serving certificate", 25 * DAY, 600, &[IssueServing]),
        ("further than a serving certificate lasts", 100 * DAY, 40 * DAY, &[]),
        ("a new successor", 300 * DAY, 600, &[IssueServing]),
    ] {
        let mut world = World::new(365 * DAY, 30 * DAY);
        world.settle(made);
        let before = world.stored.clone();
        assert_eq!(world.settle(made - behind), expected, "{case}");
        assert_eq!(State { serving: before.serving.clone(), ..world.stored.clone() }, before, "{case}");
        assert!(world.serves(made, 0), "{case}");
    }
}

#[test]
fn a_successor_that_nobody_can_know_of_does_not_sign() {
    let mut world = World::new(1_000, 400);
    world.settle(700);
    for age in [800, 900, 960] {
        world.pass(age, 1);
    }
    assert_eq!(world.settle(960), [Announce]);
    assert_eq!(world.settle(979), []);
    assert_eq!(world.settle(980), [Promote, IssueServing]);
}

#[test]
fn provided_authorities_stay_until_they_expire_but_do_not_pile_up() {
    let mut world = World::new(1_000, 400);
    let all: Vec<_> = (0..12).map(|_| Identity::new_signer("theirs", START, 100).unwrap().certificate).collect();
    for authority in &all {
        world.policy.provided = vec![authority.clone()];
        assert_eq!(world.settle(1), [Bundle]);
    }
    assert_eq!(world.stored.provided, all[3..]);
    assert_eq!(world.settle(100), [Bundle]);
    assert_eq!(world.published(), world.stored.authorities);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(20_261_225), cases: 12, failure_persistence: None, ..ProptestConfig::default()
    })]

    /// The controller wakes when it asked to and dies after any write. Clients and other replicas lag behind it.
    #[test]
    fn the_served_certificate_always_verifies_against_every_bundle_still_held(
        signer_life in 200..2_000_i64,
        serving_percent in 10..150_i64,
        deaths in prop::collection::vec(0..4_usize, 64),
    ) {
        let mut world = World::new(signer_life, signer_life * serving_percent / 100);
        let (mut age, mut promotions, client_lag) = (0, 0, signer_life / 11);
        for writes in deaths.into_iter().cycle() {
            age = world.stored.next_change(&world.policy, START + age).unwrap() - START;
            prop_assert!(world.serves(age - 1, client_lag), "just before {age}");
            let before = world.stored.serving.clone().unwrap();
            let mut steps = world.pass(age, writes);
            prop_assert!(world.serves(age, client_lag), "after {writes} writes at {age}");
            steps.extend(world.settle(age));
            prop_assert!(world.serves(age, client_lag), "at {age}");
            prop_assert!(world.is_accepted(&before, age + 2, client_lag), "on a slower replica at {age}");
            prop_assert!(world.published().len() <= 2);
            promotions += usize::from(steps.contains(&Promote));
            if promotions == 3 {
                break;
            }
            prop_assert!(age < signer_life * 3);
        }
    }

    #[test]
    fn after_any_outage_the_server_is_accepted_and_no_valid_signer_has_left(
        outages in prop::collection::vec((1..1_500_i64, 0..4_usize), 5),
    ) {
        let (mut world, mut age) = (World::new(1_000, 300), 0);
        for (outage, writes) in outages {
            age += outage;
            let before = world.published().to_vec();
            world.pass(age, writes);
            world.pass(age, 3);
            prop_assert!(world.serves(age, 0));
            prop_assert!(before.iter().all(|old| world.published().contains(old) == (old.expires > START + age)));
        }
    }
}

#[test]
fn each_signer_endorses_the_next_however_late_and_a_lost_signer_ends_the_lineage() {
    let mut world = World::new(1_000, 100);
    let mut signers = vec![world.stored.signer.clone().unwrap().certificate];
    // The first change comes in its time. Before each later one, the manager is off until the signer has expired.
    world.settle(800);
    for age in [900].into_iter().chain((2..30).map(|lives| lives * 2_000)) {
        world.settle(age);
        signers.push(world.stored.signer.clone().unwrap().certificate);
        let (lineage, latest) = (&world.stored.lineage, &signers[signers.len().saturating_sub(LONGEST_LINEAGE)..]);
        assert_eq!(lineage.len(), latest.len(), "at {age}");
        assert!(lineage.iter().zip(latest).all(|(link, signer)| link.has_key_of(signer)), "at {age}");
        assert!(lineage[1..].iter().zip(latest).all(|(link, before)| link.is_signed_by(before)), "at {age}");
    }
    world.stored.signer = None;
    world.settle(60_000);
    assert_eq!(world.stored.lineage, []);
}
