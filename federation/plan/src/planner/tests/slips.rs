//! Mistakes that are held, beside the ordinary work that they resemble.

use proptest::{prelude::*, sample::subsequence};

use super::*;
use crate::{common::Cause, guard::edit_id, inventory::has_dropped_member, schedule::Split, testing::seeded};

fn labelled(key: &str, value: &str) -> Value {
    json!({"clusterSelector": {"matchLabels": {key: value}}})
}

/// An override entry for `whom`, which is a placement with one name or a selector.
fn entry_for(whom: &Value) -> Value {
    let operations = json!([{"path": "/data", "value": {"own": "yes"}}]);
    match whom.get("clusterSelector") {
        Some(selector) => json!({"clusterSelector": selector, "clusterOverrides": operations}),
        None => json!({"clusterName": whom["clusters"][0]["name"], "clusterOverrides": operations}),
    }
}

#[test]
fn a_placement_is_held_only_if_its_edit_both_points_at_nothing_and_takes_a_copy() {
    let (prod, both) = (|| labelled("env", "prod"), "lima UnknownName, oslo UnknownName");
    let impossible = json!({"clusterSelector": {"matchLabels": {"env": "prod", "city": "rome"}}});
    let narrowed = json!({"clusterSelector": {"matchLabels": {"city": "oslo"}, "matchExpressions": [
        {"key": "env", "operator": "In", "values": ["prod", "edge"]},
        {"key": "retired", "operator": "DoesNotExist"},
    ]}});
    for (before, after, expected, words) in [
        (prod(), labelled("env", "prdo"), both, r#"env=prdo (did you mean "prod"?)"#),
        (prod(), labelled("evn", "prod"), both, r#"label evn (did you mean "env"?)"#),
        (prod(), impossible, both, "matches no member"),
        (on(&["lima", "oslo"]), labelled("env", "prdo"), both, "prdo"),
        (env_in(&["prod", "stage"]), env_in(&["prod", "stgae"]), "rome UnknownName", r#""stage"?"#),
        (prod(), json!({}), "lima MissingField, oslo MissingField", "only `clusters: []` says nowhere"),
        (on(&["oslo"]), json!(null), "oslo MissingField", "neither clusters nor clusterSelector"),
        (on(&["lima", "oslo"]), on(&["lima", "olso"]), "oslo UnknownName", r#"did you mean "oslo"?"#),
        (prod(), on(&["lima", "olso"]), "oslo UnknownName", "olso"),
        (on(&["gone", "oslo"]), on(&["gone", "olso"]), "oslo UnknownName", "olso"),
        (on(&["lima", "oslo"]), on(&["lima"]), "oslo deleted", ""),
        (on(&["lima", "oslo"]), on(&[]), "lima deleted, oslo deleted", ""),
        (on(&["lima"]), on(&["lima", "soon"]), "", ""),
        (on(&["gone", "lima", "oslo"]), on(&["gone", "lima"]), "oslo deleted", ""),
        (prod(), labelled("city", "oslo"), "lima deleted", ""),
        (prod(), narrowed, "lima deleted", ""),
        (prod(), labelled("env", "stage"), "lima deleted, oslo deleted", ""),
        (env_in(&["prod", "stage", "gone"]), env_in(&["prod", "gone"]), "rome deleted", ""),
        (prod(), env_in(&["prod", "soon"]), "", ""),
    ] {
        let host = Host::with(before.clone()).edit("placement", after).expect(expected);
        let held = host.status.clusters.iter().filter(|entry| entry.hold.is_some());
        held.for_each(|entry| assert!(entry.message.as_ref().unwrap().contains(words), "{entry:?}"));
        // An edit of something else changes nothing about it, and the correction ends it.
        let persistent = if expected.contains("deleted") { "" } else { expected };
        let host = host.edit("template", json!({"data": {}})).expect(persistent);
        if !persistent.is_empty() {
            host.edit("placement", before).expect("");
        }
    }
}

#[test]
fn a_held_name_ends_with_its_member_or_its_removal_and_not_with_another_typo() {
    let held = Host::with(on(&["lima", "oslo"])).edit("placement", on(&["lima", "pisa"])).expect("oslo UnknownName");
    held.clone().edit("placement", on(&["lima", "piza"])).expect("oslo UnknownName");
    held.clone().edit("placement", on(&["lima"])).expect("oslo deleted");
    held.clone().change(|host| host.members.insert(2, member("pisa", &[]))).expect("oslo deleted");
    held.clone().answer(ApprovalAnswer::Keep).expect("oslo released");
    // Once approved, the name is an old one.
    held.answer(ApprovalAnswer::Proceed).expect("oslo deleted").edit("placement", on(&["pisa"])).expect("lima deleted");
}

#[test]
fn a_member_that_was_taken_out_on_purpose_or_has_retired_raises_no_hold() {
    let waiting = Host::with(on(&["lima", "oslo"])).annotate("paused", "true").edit("placement", on(&["lima"]));
    let waiting = waiting.expect("oslo Paused").annotate("paused", "false");
    waiting.edit("placement", on(&["lima", "soon"])).expect("oslo deleted");

    let retired = Host::with(on(&["lima", "oslo", "rome"])).change(|host| drop(host.members.pop()));
    retired.edit("placement", on(&["lima", "rome"])).expect("oslo deleted");
}

#[test]
fn a_selector_that_takes_no_copy_is_ready_for_no_members() {
    let host = Host::with(labelled("env", "prdo"));
    let ready = &host.status.conditions[1];
    assert_eq!((&*ready.status, ready.reason.as_deref()), ("True", Some("NoMembers")));
    assert!(host.planned(|plan| plan.remarks().any(|remark| remark.contains(r#"did you mean "prod""#))));
}

#[test]
fn a_member_keeps_its_copy_when_a_slip_would_take_its_overrides_or_its_template() {
    let (oslo, stage) = (entry_for(&on(&["oslo"])), entry_for(&labelled("env", "stage")));
    let (gone, soon) = (entry_for(&on(&["gone"])), entry_for(&on(&["soon"])));
    let spec =
        json!({"template": {"data": {}}, "placement": {"clusterSelector": {}}, "overrides": [oslo, stage, gone]});
    let start = Host::of("ConfigMap", spec);
    let other_path = json!({"clusterSelector": {}, "clusterOverrides": [{"path": "/immutable", "value": false}]});
    let nameless = json!({"clusterOverrides": oslo["clusterOverrides"]});
    for (field, value, expected) in [
        ("overrides", json!([entry_for(&on(&["olso"])), stage, gone]), "oslo UnknownName"),
        ("overrides", json!([oslo, entry_for(&labelled("env", "stgae"))]), "rome UnknownName"),
        ("overrides", json!([nameless, stage]), "oslo MissingField"),
        ("overrides", json!([{"clusterName": "oslo"}, stage]), "oslo MissingField"),
        (
            "overrides",
            json!([{"clusterName": "oslo", "clusterOverrides": [{"path": "/data"}]}, stage]),
            "oslo MissingField",
        ),
        (
            "overrides",
            json!([oslo, stage, gone, {"clusterName": "lima", "clusterOverrides": [{"path": "/data"}]}]),
            "lima MissingField",
        ),
        (
            "overrides",
            json!([oslo, stage, gone, {"clusterName": "lima", "clusterOverrides": [{"op": "remove", "path": "/data"}]}]),
            "",
        ),
        ("template", json!(null), "lima MissingField, oslo MissingField, rome MissingField"),
        ("template", json!({}), ""),
        ("overrides", json!([stage, gone]), ""),
        ("overrides", json!([oslo, stage, soon]), ""),
        ("overrides", json!([oslo, soon]), "rome UnknownName"),
        ("overrides", json!([entry_for(&labelled("city", "olso")), stage]), "oslo UnknownName"),
        ("overrides", json!([entry_for(&on(&["olso"])), stage, other_path]), "oslo UnknownName"),
        ("overrides", json!([entry_for(&labelled("city", "oslo")), stage, soon]), ""),
        ("overrides", json!([entry_for(&on(&["lima"])), stage, gone]), ""),
        ("overrides", json!(null), ""),
    ] {
        let host =
            start.clone().edit(field, value).expect(expected).edit("retainReplicas", json!(false)).expect(expected);
        host.clone().answer(ApprovalAnswer::Proceed).expect("");
        host.edit(field, start.spec[field].clone()).expect("");
    }
    // One typo is made throughout the file, and at first corrected only where the hold points.
    let twice = start.clone().edit("placement", on(&["lima", "olso", "rome"]));
    let twice = twice.edit("overrides", json!([entry_for(&on(&["olso"])), stage])).expect("oslo UnknownName");
    twice.edit("placement", on(&["lima", "oslo", "rome"])).expect("oslo UnknownName");
    let first = |host: &Host| host.planned(|plan| Vec::from_iter(plan.members.iter().map(|it| plan.records_first(it))));
    let gained = start.clone().edit("overrides", json!([oslo, stage, entry_for(&on(&["lima"]))]));
    assert_eq!([first(&gained), first(&gained.synced())], [[true, false, false], [false; 3]]);
    // The last member leaves the ring, and nobody has edited anything.
    start.relabel("rome", "prod").expect("");
}

#[test]
fn an_editor_approves_the_holds_of_one_edit_and_no_others() {
    let slipped = Host::with(labelled("env", "prod")).edit("placement", labelled("env", "prdo"));
    let held = slipped.clone().expect("lima UnknownName, oslo UnknownName");
    let id = &held.entry("lima").hold.clone().unwrap().id;
    assert!(held.entry("oslo").message.as_ref().unwrap().ends_with(&format!("kubefed.io/approve={id}")));

    held.clone().annotate("approve", &format!("other, {id}")).expect("lima deleted, oslo deleted");
    slipped.clone().annotate("approve", id).expect("lima deleted, oslo deleted");
    slipped
        .annotate("approve", id)
        .annotate("protect", "true")
        .expect("lima UnknownName+Protected, oslo UnknownName+Protected");
    held.annotate("approve", id)
        .edit("placement", labelled("env", "pord"))
        .expect("lima UnknownName, oslo UnknownName");

    let claim = Host::of("PersistentVolumeClaim", json!({"template": {}, "placement": on(&["oslo"])}));
    let claim = claim.edit("placement", labelled("env", "edge")).expect("oslo UnknownName");
    let id = &claim.entry("oslo").hold.clone().unwrap().id;
    claim.annotate("approve", id).expect("oslo deleted");

    let relabelled =
        Host::with(labelled("env", "prod")).relabel("oslo", "prdo").with_batch(26, 0, None).expect("oslo MemberLabels");
    let id = &relabelled.entry("oslo").hold.clone().unwrap().id;
    relabelled.clone().annotate("approve", id).expect("oslo MemberLabels");

    // An approval that comes with the edit also counts where the copy was held for another cause before.
    let dropped = relabelled.edit("placement", json!(null));
    let held = dropped.clone().expect("lima MissingField, oslo MissingField");
    dropped.annotate("approve", &held.entry("oslo").hold.clone().unwrap().id).expect("lima deleted, oslo deleted");
}

#[test]
fn a_slip_in_a_federated_namespace_holds_what_is_in_it_however_little_that_is() {
    // `default` has no copies of its own, so its status has no entries to go by.
    for name in ["shop", "default"] {
        let start = |placement| {
            Host::of("Namespace", json!({}))
                .change(|host| host.name = name)
                .change(|host| host.status = Default::default())
                .edit("placement", placement)
                .synced()
        };
        for (before, after, expected) in [
            (on(&["lima", "oslo"]), on(&["lima", "olso"]), "oslo UnknownName"),
            (labelled("env", "prod"), labelled("env", "prdo"), "lima UnknownName, oslo UnknownName"),
            (on(&["oslo"]), json!({}), "oslo MissingField"),
            (on(&["gone", "lima", "oslo"]), on(&["gone", "lima"]), "oslo deleted"),
        ] {
            let home = start(before);
            let inside = Host::with(on(&[])).inside(&home).edit("placement", json!({"clusterSelector": {}})).synced();
            let edited = home.edit("placement", after);
            // The object is judged alike before and after the FederatedNamespace's status is written.
            inside.clone().inside(&edited).expect(expected);
            inside.inside(&edited.synced()).expect(expected);
        }
    }
    let default =
        Host::of("Namespace", json!({})).change(|host| host.name = "default").edit("placement", on(&["oslo"]));
    let default = default.synced().edit("placement", on(&["soon"])).synced();
    assert_eq!(default.status.baseline.clusters, ["oslo"]);
    let id = edit_id("uid", default.generation, Cause::UnknownName.into());
    assert_eq!(default.annotate("approve", &id).synced().status.baseline.clusters, ["soon"]);

    let home = Host::of("Namespace", json!({"placement": on(&["oslo"])}));
    let inside = Host::with(on(&["oslo"])).inside(&home);
    let home = home.edit("placement", on(&["olso"])).expect("oslo UnknownName");
    let inside = inside.inside(&home).expect("oslo UnknownName");
    let id = &home.entry("oslo").hold.clone().unwrap().id;
    inside.clone().inside(&home.clone().annotate("approve", id)).expect("oslo deleted");
    inside.inside(&home.answer(ApprovalAnswer::Keep).expect("oslo released")).expect("oslo UnknownName");
}

#[test]
fn the_loss_of_a_preference_is_held_where_the_spec_alone_gives_a_member_less() {
    let shares = [("lima", 1), ("oslo", 5)]
        .map(|(name, replicas)| json!({"name": name, "replicas": replicas, "targetReplicas": replicas, "state": "Active", "message": ""}));
    let status = json!({"targetKind": "Kind", "replicasPath": "/spec/replicas", "clusters": shares});
    let claim = ReplicaSchedule {
        target_kind: "Kind".into(),
        split: Split::of(&serde_json::from_value(status).unwrap()),
        follows_selector: false,
    };
    let mirror = json!([{"clusterName": "oslo", "clusterOverrides": [{"path": "/spec/replicas", "value": 5}]}]);
    for (placement, replicas, overrides, expected) in [
        (json!(null), 1, json!(null), "lima PreferenceDeleted, oslo PreferenceDeleted"),
        (on(&["lima", "oslo"]), 2, json!(null), "oslo PreferenceDeleted"),
        (on(&["oslo"]), 5, json!(null), "lima PreferenceDeleted"),
        (on(&["lima", "oslo"]), 5, json!(null), ""),
        (on(&["lima", "oslo"]), 1, mirror, ""),
    ] {
        let host = Host::with(on(&[])).change(|host| host.claim = Some(claim.clone()));
        let host = host.edit("template", json!({"spec": {"replicas": replicas}})).edit("placement", placement);
        let host = host.edit("overrides", overrides).expect("").change(|host| host.claim = None).expect(expected);
        host.clone().change(|host| host.claim = Some(claim.clone())).expect("");
        host.clone().delete().expect("lima deleted, oslo deleted");
        host.edit("placement", on(&["lima", "oslo"])).edit("template", json!({"spec": {"replicas": 5}})).expect("");
    }
}

#[test]
fn a_copy_that_was_held_for_its_labels_outlasts_their_correction_until_the_split_has_it_again() {
    let split = |names: &[&str]| {
        let share = |name| json!({"name": name, "replicas": 1, "targetReplicas": 1, "state": "Active", "message": ""});
        let status =
            json!({"targetKind": "Kind", "replicasPath": "/r", "clusters": Value::from_iter(names.iter().map(share))});
        let split = Split::of(&serde_json::from_value(status).unwrap());
        move |host: &mut Host| {
            host.claim = Some(ReplicaSchedule { target_kind: "Kind".into(), split, follows_selector: true })
        }
    };
    let host = Host::with(labelled("env", "prod")).change(split(&["lima", "oslo"])).expect("").with_batch(26, 0, None);
    let held = host.relabel("oslo", "prdo").change(split(&["lima"])).expect("oslo MemberLabels");
    held.relabel("oslo", "prod").expect("oslo WaitingForRemoval").change(split(&["lima", "oslo"])).expect("");
}

#[test]
fn the_baseline_moves_on_once_the_copy_that_kept_it_behind_is_gone() {
    let is_behind = |host: &Host| host.planned(|plan| plan.placement().unwrap().is_baseline_behind);
    let home = Host::of("Namespace", json!({"placement": on(&["lima", "oslo"])}));
    let host = Host::with(on(&["lima", "oslo"])).inside(&home).edit("overrides", json!([entry_for(&on(&["oslo"]))]));
    assert!(!is_behind(&host));

    let narrowed = home.edit("placement", on(&["lima"])).synced();
    let before = host.synced().inside(&narrowed).edit("overrides", json!([]));
    assert!(is_behind(&before));
    let after = before.clone().expect("oslo deleted");
    assert!(has_dropped_member(&before.status, &after.status) && !has_dropped_member(&after.status, &after.status));
    assert!(!is_behind(&after));
}

const NAMES: [&str; 3] = ["lima", "oslo", "rome"];

fn placement(by_selector: bool, names: &[String]) -> Value {
    let selector =
        json!({"clusterSelector": {"matchExpressions": [{"key": "city", "operator": "In", "values": names}]}});
    if by_selector { selector } else { on(&Vec::from_iter(names.iter().map(String::as_str))) }
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn ordinary_edits_meet_no_hold_and_a_typo_in_any_name_then_takes_nothing(
        history in prop::collection::vec((any::<bool>(), subsequence(&NAMES, 1..=3), subsequence(&NAMES, 0..=3)), 1..5),
        which in any::<prop::sample::Index>(),
        letter in "[b-d]",
        in_override in any::<bool>(),
    ) {
        let overrides = |names: &[String]| Value::from_iter(names.iter().map(|name| entry_for(&on(&[name]))));
        let (mut host, mut last) = (Host::with(on(&[])), Default::default());
        for (by_selector, placed, overridden) in history {
            let [placed, overridden] = [placed, overridden].map(|names| Vec::from_iter(names.into_iter().map(String::from)));
            host = host.edit("placement", placement(by_selector, &placed)).edit("overrides", overrides(&overridden));
            let events = host.sync();
            prop_assert!(events.split(", ").all(|event| event.is_empty() || event.ends_with("deleted")), "{events}");
            last = (by_selector, placed, overridden);
        }
        let (by_selector, mut placed, mut overridden) = last;
        let holders = placed.clone();
        let names = if in_override && !overridden.is_empty() { &mut overridden } else { &mut placed };
        let at = which.index(names.len());
        let expected = if holders.contains(&names[at]) { format!("{} UnknownName", names[at]) } else { String::new() };
        names[at] += &letter;
        host.edit("placement", placement(by_selector, &placed)).edit("overrides", overrides(&overridden)).expect(&expected);
    }
}

#[test]
fn a_copy_outlasts_the_split_that_was_made_while_its_namespace_was_mistyped() {
    let claim = |names: &[&str]| {
        let share = |name| json!({"name": name, "replicas": 1, "targetReplicas": 1, "state": "Active", "message": ""});
        let shares = Value::from_iter(names.iter().map(share));
        let status = json!({"targetKind": "Kind", "replicasPath": "/spec/replicas", "clusters": shares});
        let split = Split::of(&serde_json::from_value(status).unwrap());
        Some(ReplicaSchedule { target_kind: "Kind".into(), split, follows_selector: false })
    };
    let home = Host::of("Namespace", json!({"placement": on(&["lima", "oslo"])}));
    let host = Host::with(on(&[])).edit("template", json!({"spec": {"replicas": 1}})).inside(&home);
    let host = host.change(|host| host.claim = claim(&["lima", "oslo"])).expect("");

    let mistyped = home.edit("placement", on(&["lima", "olso"])).synced();
    let host = host.inside(&mistyped).change(|host| host.claim = claim(&["lima"])).expect("oslo UnknownName");
    let host = host.inside(&mistyped.edit("placement", on(&["lima", "oslo"]))).expect("oslo WaitingForRemoval");
    host.change(|host| host.claim = claim(&["lima", "oslo"])).expect("");
}
