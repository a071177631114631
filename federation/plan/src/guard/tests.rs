use std::{collections::BTreeMap, sync::Arc};

use federation_crds::federated::{FederatedStatus, Hold};
use proptest::{prelude::*, sample::subsequence};
use serde_json::{Value, json};

use super::*;
use crate::{
    Admits, NamespaceGate, decode_spec,
    ledger::{Stored, decode_status},
    testing::{member, seeded, target},
};

const GENERATION: i64 = 2;

fn selecting(env: &str) -> Value {
    json!({"matchLabels": {"env": env}})
}

fn status(fields: &Value) -> FederatedStatus {
    decode_status(&fields.to_string())
}

fn choice(placement: &Value, placer: Placer, stored: &Value) -> Choice {
    let spec = decode_spec(&json!({"placement": placement}).to_string()).unwrap();
    Choice::of(&spec, placer, &status(stored), GENERATION).unwrap()
}

fn by_selector(env: &str) -> Choice {
    choice(&json!({"clusterSelector": selecting(env)}), Placer::Owner, &json!({}))
}

fn namespace_on(placement: &Value) -> Surroundings {
    Surroundings {
        gate: NamespaceGate::of(&json!({"placement": placement}).to_string()).labelled(Some(Arc::default())),
        choice: Some(choice(placement, Placer::Owner, &json!({})).into()),
        ..Surroundings::NONE
    }
}

fn unfederated() -> Surroundings {
    Surroundings { gate: NamespaceGate::NotFederated, ..Surroundings::NONE }
}

fn dev() -> Member {
    member("a", &[("env", "dev")])
}

#[test]
fn only_an_edit_of_the_placement_is_the_owners_doing() {
    let (prod, named) =
        (json!({"clusterSelector": selecting("prod")}), json!({"clusters": [], "clusterSelector": selecting("prod")}));
    let was =
        |env: &str, observed: i64| json!({"observedGeneration": observed, "selectedBy": selecting(env).to_string()});
    let labels = Some(Cause::MemberLabels);
    for (placement, placer, stored, expected) in [
        (&named, Placer::Owner, json!({}), None),
        (&prod, Placer::Owner, was("prod", 2), labels),
        // The template was edited while the label went.
        (&prod, Placer::Owner, was("prod", 1), labels),
        (&prod, Placer::Owner, was("dev", 1), None),
        (&prod, Placer::Owner, was("test", 1), labels),
        (&prod, Placer::Owner, json!({"observedGeneration": 1}), None),
        (&prod, Placer::Owner, json!({"observedGeneration": 2}), labels),
        (&prod, Placer::Owner, json!({"observedGeneration": -1}), labels),
        (&prod, Placer::Owner, json!({"observedGeneration": 2, "clusters": [{"name": "a", "unplaced": true}]}), None),
        (&named, Placer::Preference { follows_selector: true }, json!({}), labels),
        (&named, Placer::Preference { follows_selector: false }, json!({}), None),
    ] {
        let found = indirect_cause(Some(&choice(placement, placer, &stored)), &Surroundings::NONE, &dev());
        assert_eq!(found, expected, "{placement} {placer:?} {stored}");
    }
}

#[test]
fn a_namespace_that_leaves_is_the_cause_of_all_that_goes_with_it() {
    let (wants, nowhere) = (by_selector("dev"), json!({"clusters": []}));
    let unplaced = choice(&nowhere, Placer::Owner, &json!({}));
    let scheduled = choice(&nowhere, Placer::Preference { follows_selector: false }, &json!({}));
    let deleted = Surroundings { deleting: true, ..Surroundings::NONE };
    let picky = Member { admits: Admits::of(Some(&serde_json::from_value(selecting("shop")).unwrap())), ..dev() };
    for (own, around, member, expected) in [
        (Some(&wants), namespace_on(&nowhere), dev(), Some(Cause::NamespacePlacement)),
        (Some(&scheduled), namespace_on(&nowhere), dev(), Some(Cause::NamespacePlacement)),
        (Some(&wants), unfederated(), dev(), Some(Cause::NamespacePlacement)),
        (Some(&wants), namespace_on(&json!({"clusterSelector": selecting("prod")})), dev(), Some(Cause::MemberLabels)),
        (Some(&wants), namespace_on(&json!({"clusterSelector": {}})), picky, Some(Cause::NamespaceSelector)),
        (Some(&unplaced), unfederated(), dev(), None),
        (None, unfederated(), dev(), None),
        (None, deleted, dev(), Some(Cause::NamespaceDeletion)),
    ] {
        assert_eq!(indirect_cause(own, &around, &member), expected, "{own:?} {around:?}");
    }
}

#[test]
fn a_tally_keeps_causes_and_namespaces_apart_and_doubts_a_status_that_is_behind() {
    let members = BTreeMap::from([("a".into(), dev())]);
    let listed = json!({"observedGeneration": 2, "clusters": [{"name": "a"}]});
    let mut tally = Tally::default();
    for (namespace, env, around, stored) in [
        ("shop", "prod", Surroundings::NONE, listed.clone()),
        ("lab", "prod", Surroundings::NONE, listed.clone()),
        ("lab", "prod", Surroundings::NONE, json!({})),
        ("lab", "prod", Surroundings::NONE, json!({"observedGeneration": 2})),
        ("shop", "dev", Surroundings::NONE, listed.clone()),
        ("old", "dev", unfederated(), listed.clone()),
        ("older", "dev", unfederated(), listed),
    ] {
        let (status, choice) = (status(&stored), by_selector(env));
        let stored = Stored { status: &status, generation: GENERATION, deleting: false, has_finalizer: true };
        let object =
            Counted { namespace: Some(namespace), content: Some(("Kind", env)), stored, choice: Some(&choice) };
        tally.add(&object, &around, &members);
    }
    let size = |cause, namespace| tally.size(&Batch::new(&dev(), cause, Some(namespace)));
    assert_eq!(size(Cause::MemberLabels, "any"), Size { listed: 2, possible: 1 });
    assert_eq!(size(Cause::NamespacePlacement, "old"), Size { listed: 1, possible: 0 });
    assert_eq!(["old", "other"].map(|namespace| tally.inside(&dev(), namespace)), [Some("Kind dev".into()), None]);
}

fn verdict(case: Case<'_>, findings: &Findings) -> String {
    match case.review(findings) {
        Ok(()) => "Delete".into(),
        Err(problem) if problem.held_for.is_empty() => "Wait".into(),
        Err(problem) => problem.held_for.names().join("+"),
    }
}

#[test]
fn a_deletion_is_held_for_every_cause_that_applies() {
    let (on, off) = (DeletionGuard::default(), serde_json::from_value(json!({"enabled": false})).unwrap());
    let (config_map, namespace, claim) =
        (target("", "ConfigMap"), target("", "Namespace"), target("", "PersistentVolumeClaim"));
    let (member, prod, wants) = (dev(), by_selector("prod"), by_selector("dev"));
    let (gone, guarded) = (unfederated(), Surroundings { protected: true, ..unfederated() });
    let lost = Surroundings { type_lost: true, ..unfederated() };
    let deleted = Case {
        settings: &on,
        target: &config_map,
        member: &member,
        action: Action::Remove,
        protected: false,
        namespace: Some("shop"),
        around: &Surroundings::NONE,
        choice: None,
        precedent: Precedent::default(),
    };
    let (relabelled, left_behind) =
        (Case { choice: Some(&prod), ..deleted }, Case { choice: Some(&wants), around: &gone, ..deleted });
    let held = |answer| Precedent { held_for: Cause::MemberLabels.into(), answer };
    let batch = |listed, possible| Findings { batch: Size { listed, possible }, ..Findings::default() };
    let inside = Findings { inside: Some("FederatedSecret paused".into()), ..Findings::default() };
    let left_over = Findings { leftovers: vec!["Secret kept".into()], ..Findings::default() };
    let occupied = Findings { occupants: vec!["Pod own".into()], ..Findings::default() };
    for (case, findings, expected) in [
        (deleted, batch(0, 0), "Delete"),
        (Case { protected: true, settings: &off, ..deleted }, batch(0, 0), "Protected"),
        (relabelled, batch(25, 0), "Delete"),
        (relabelled, batch(25, 1), "Wait"),
        (relabelled, batch(26, 0), "MemberLabels"),
        (Case { precedent: held(None), ..relabelled }, batch(0, 0), "MemberLabels"),
        (Case { precedent: held(None), ..deleted }, batch(0, 0), "Delete"),
        (Case { precedent: held(None), settings: &off, ..relabelled }, batch(0, 0), "Delete"),
        (Case { precedent: held(Some(Answer::Proceed)), ..relabelled }, batch(0, 0), "Delete"),
        (
            Case { precedent: held(Some(Answer::Proceed)), protected: true, ..relabelled },
            batch(0, 0),
            "Protected+MemberLabels",
        ),
        (Case { around: &guarded, ..left_behind }, batch(1, 0), "NamespaceProtected"),
        (Case { around: &guarded, ..deleted }, batch(0, 0), "Delete"),
        (Case { around: &lost, settings: &off, ..left_behind }, batch(0, 0), "NamespaceTypeLost"),
        (Case { target: &claim, ..left_behind }, batch(1, 0), "InUse"),
        (Case { target: &claim, ..deleted }, batch(0, 0), "Delete"),
        (Case { target: &namespace, ..deleted }, batch(25, 0), "Delete"),
        (Case { target: &namespace, ..deleted }, batch(26, 0), "NamespacePlacement"),
        (Case { target: &namespace, ..deleted }, inside, "Wait"),
        (Case { target: &namespace, settings: &off, ..deleted }, left_over, "KeptContents"),
        (Case { target: &namespace, ..deleted }, occupied, "InUse"),
    ] {
        assert_eq!(verdict(case, &findings), expected, "{case:?} {findings:?}");
    }
}

#[test]
fn an_approval_is_for_one_hold_on_one_copy_at_one_generation() {
    let stored = |id: &str| {
        status(&json!({"clusters": [{"name": "a", "hold": {"id": id, "action": "Remove", "causes": ["InUse"]}}]}))
    };
    let hold: Hold = stored("first").clusters[0].hold.clone().unwrap();
    let mut approvals = Approvals::default();
    approvals.add(&[("proceed".into(), format!("other\r\n{}\n", ticket("uid", 2, "a", &hold)))].into());
    for (object, id, action, expected) in [
        (("uid", 2), "first", Action::Remove, Some(Answer::Proceed)),
        (("uid", 3), "first", Action::Remove, None),
        (("new", 2), "first", Action::Remove, None),
        (("uid", 2), "second", Action::Remove, None),
        (("uid", 2), "first", Action::Update, None),
    ] {
        assert_eq!(approvals.precedent(object, &stored(id), "a", action).answer, expected, "{object:?} {id}");
    }
    approvals.add(&[("keep".into(), ticket("uid", 2, "a", &hold))].into());
    assert_eq!(approvals.precedent(("uid", 2), &stored("first"), "a", Action::Remove).answer, Some(Answer::Keep));
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn an_approval_of_what_was_shown_lets_a_deletion_through_and_no_lesser_one_does(
        flags in any::<[bool; 7]>(),
        kind in "ConfigMap|Namespace|PersistentVolumeClaim",
        listed in 0..50_usize,
        others in subsequence(Cause::ALL, 0..Cause::ALL.len()),
    ) {
        let [protected, deleting, guarded, type_lost, is_live, holds_kept, is_occupied] = flags;
        let (settings, target, member, own) = (DeletionGuard::default(), target("", &kind), dev(), by_selector("dev"));
        let case = Case {
            settings: &settings,
            target: &target,
            member: &member,
            action: Action::Remove,
            protected,
            namespace: Some("shop"),
            around: &Surroundings { deleting, protected: guarded, type_lost, ..unfederated() },
            choice: is_live.then_some(&own),
            precedent: Precedent::default(),
        };
        let findings = Findings {
            batch: Size { listed: if case.batch().is_some() { listed } else { 0 }, possible: 0 },
            inside: None,
            leftovers: holds_kept.then(|| "Secret kept".into()).into_iter().collect(),
            occupants: is_occupied.then(|| "Pod own".into()).into_iter().collect(),
        };
        let shown = case.review(&findings).err().map(|problem| problem.held_for).unwrap_or_default();
        prop_assert_eq!(shown.has(Cause::Protected), protected);
        let passes = |held_for| Case { precedent: Precedent { held_for, answer: Some(Answer::Proceed) }, ..case }.review(&findings).is_ok();
        let other: Causes = others.into_iter().collect();
        prop_assert!(passes(shown) && (other.covers(shown) || !passes(other)));
    }
}
