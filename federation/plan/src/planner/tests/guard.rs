//! What the host's evidence permits, and what the guard then holds.

use proptest::{prelude::*, sample::subsequence};

use super::*;
use crate::{
    common::{Cause, Causes},
    fleet::NamespaceSelector,
    guard::HeldObject,
    index::{Group, Index},
    prune::removal_group,
    testing::seeded,
};

fn kind_on_oslo(kind: &str) -> Host {
    let selector = json!({"clusterSelector": {"matchLabels": {"env": "prod", "city": "oslo"}}});
    Host::of(kind, json!({"template": {}, "placement": selector}))
}

fn config_map() -> Host {
    kind_on_oslo("ConfigMap")
}

fn claim() -> Host {
    kind_on_oslo("PersistentVolumeClaim")
}

fn owner_of_claim(kind: &str) -> Host {
    kind_on_oslo(kind).change(|host| host.findings.claims = names("PersistentVolumeClaim data"))
}

fn names(name: &str) -> Option<Vec<String>> {
    Some(vec![name.into()])
}

impl Host {
    fn unfederated(self) -> Self {
        self.change(|host| host.namespace.placement = NamespacePlacement::NotFederated)
    }

    fn in_protected_namespace(self) -> Self {
        self.change(|host| host.namespace.protected = true)
    }

    fn namespace_deleted_at(self, second: i64) -> Self {
        self.change(|host| host.namespace.deleted_at = Some(second))
    }

    fn mislabelled(self) -> Self {
        self.relabel("oslo", "prdo")
    }

    fn without_guard(self) -> Self {
        self.change(|host| host.settings.enabled = Some(false))
    }
}

#[test]
fn only_positive_evidence_permits_a_removal() {
    let options = |json| config_map().annotate("deleteoption", json);
    let foreground = r#"{"propagationPolicy": "Foreground", "kind": "DeleteOptions"}"#;
    let orphaned = |host: Host| host.change(|host| host.namespace.orphaned = true);
    let picky = |host: &mut Host| {
        host.namespace.placement = NamespacePlacement::Itself(None);
        host.members[1].admits = NamespaceSelector::Invalid("a typo".into());
    };
    for (row, (host, expected)) in [
        (config_map(), "Pending"),
        (config_map().delete().annotate("paused", "yes"), "Paused"),
        (config_map().edit("placement", on(&[])), "Background"),
        (options(foreground).annotate("orphan", "true").edit("placement", on(&[])), "Background"),
        (config_map().edit("placement", json!(3)), "ComputePlacementFailed"),
        (config_map().change(|host| host.namespace.placement = NamespacePlacement::of("3")), "ComputePlacementFailed"),
        (config_map().change(picky), "ComputePlacementFailed"),
        (config_map().change(|host| drop(host.members.remove(1))).delete(), "Pending"),
        (config_map().unfederated(), "Background"),
        (config_map().unfederated().change(|host| host.namespace.paused = true), "Paused"),
        (config_map().delete().change(|host| host.namespace.paused = true), "Background"),
        (orphaned(config_map().unfederated()), "Release"),
        (orphaned(config_map().edit("placement", on(&[]))), "Release"),
        (orphaned(config_map().delete()), "Release"),
        (config_map().edit("placement", json!(3)).delete(), "Background"),
        (options(foreground).delete(), "Foreground"),
        (options(r#"{"orphanDependents": true}"#).delete(), "Orphan"),
        (options("{").delete(), "DeletionFailed"),
        (options(r#"{"propagationPolicy": "orphan"}"#).delete(), "DeletionFailed"),
        (options(r#"{"propogationPolicy": "Orphan"}"#).delete(), "DeletionFailed"),
        (options("{").annotate("orphan", "yes").delete(), "Release"),
    ]
    .into_iter()
    .enumerate()
    {
        let condition = match host.planned(|plan| host.review(plan, "oslo", Action::Remove).0) {
            Ok(Removal::Delete(options)) => format!("{:?}", options.propagation_policy),
            Ok(Removal::Orphan) => "Release".into(),
            Err(problem) => problem.reason.as_str().into(),
        };
        assert_eq!(condition, expected, "row {row}");
    }
}

#[test]
fn a_replacement_passes_the_same_review() {
    let recreated = |host: Host| host.annotate("on-immutable", "Recreate");
    for (host, expected) in [
        (recreated(config_map()), Ok(())),
        (config_map(), Err(Causes::NONE)),
        (recreated(config_map()).delete(), Err(Causes::NONE)),
        (recreated(config_map()).mislabelled(), Err(Causes::NONE)),
        (recreated(config_map()).annotate("protect", "true"), Err(Cause::Protected.into())),
        (recreated(claim()).in_protected_namespace(), Err(Cause::NamespaceProtected.into())),
        (recreated(owner_of_claim("Database")).in_protected_namespace(), Err(Cause::NamespaceProtected.into())),
    ] {
        let (outcome, _) = host.planned(|plan| host.review(plan, "oslo", Action::Replace));
        assert_eq!(outcome.map(drop).map_err(|problem| problem.held_for), expected, "{:?}", host.annotations);
    }
}

#[test]
fn a_deletion_is_held_for_every_cause_that_applies() {
    let namespace = || kind_on_oslo("Namespace");
    let with_own = || namespace().change(|host| host.own_objects = vec!["ConfigMap own".into()]);
    let in_template = json!({"metadata": {"annotations": {"kubefed.io/protect": "true"}}});
    let held = || config_map().mislabelled().with_batch(26, 0, None).synced().with_batch(0, 0, None);
    for (host, expected) in [
        (config_map().delete(), "deleted"),
        (config_map().annotate("protect", "true").without_guard().delete(), "Protected"),
        (config_map().annotate("protected", "true").delete(), "Protected"),
        (config_map().edit("template", in_template).delete(), "Protected"),
        (config_map().mislabelled().with_batch(25, 0, Some(50)), "deleted"),
        (config_map().mislabelled().with_batch(25, 1, Some(100)), "WaitingForRemoval"),
        (config_map().mislabelled().with_batch(26, 0, Some(100)), "MemberLabels"),
        (config_map().mislabelled().with_batch(4, 0, Some(4)), "deleted"),
        (config_map().mislabelled().with_batch(5, 0, Some(10)), "deleted"),
        (config_map().mislabelled().with_batch(5, 0, Some(9)), "MemberLabels"),
        (config_map().mislabelled().with_batch(4, 1, Some(4)), "WaitingForRemoval"),
        (held(), "MemberLabels"),
        (held().delete(), "deleted"),
        (held().without_guard(), "deleted"),
        (held().answer(ApprovalAnswer::Proceed), "deleted"),
        (held().answer(ApprovalAnswer::Proceed).annotate("protect", "true"), "Protected+MemberLabels"),
        (held().answer(ApprovalAnswer::Proceed).edit("template", json!({"data": {}})), "MemberLabels"),
        (claim().delete(), "deleted"),
        (claim().edit("placement", on(&[])), "deleted"),
        (claim().unfederated(), "InUse"),
        (claim().mislabelled(), "InUse"),
        (claim().mislabelled().without_guard(), "deleted"),
        (kind_on_oslo("PersistentVolume").mislabelled(), "InUse"),
        (kind_on_oslo("VolumeSnapshot").mislabelled(), "InUse"),
        (kind_on_oslo("VolumeSnapshot").in_protected_namespace().delete(), "NamespaceProtected"),
        (kind_on_oslo("StatefulSet").mislabelled(), "deleted"),
        (kind_on_oslo("Database").in_protected_namespace().delete(), "deleted"),
        (owner_of_claim("StatefulSet").mislabelled(), "InUse"),
        (owner_of_claim("StatefulSet").mislabelled().synced().answer(ApprovalAnswer::Proceed), "deleted"),
        (owner_of_claim("StatefulSet").delete(), "deleted"),
        (owner_of_claim("Database").unfederated(), "InUse"),
        (owner_of_claim("Database").namespace_deleted_at(95).delete(), "InUse"),
        (owner_of_claim("Database").in_protected_namespace().without_guard().delete(), "NamespaceProtected"),
        (claim().namespace_deleted_at(95).delete(), "InUse"),
        (claim().namespace_deleted_at(99).delete().with_batch(26, 0, None), "deleted"),
        (config_map().namespace_deleted_at(95).delete().with_batch(26, 0, None), "NamespaceDeletion"),
        (config_map().in_protected_namespace().delete(), "deleted"),
        (claim().in_protected_namespace().delete(), "NamespaceProtected"),
        (config_map().in_protected_namespace().unfederated(), "NamespaceProtected"),
        (config_map().in_protected_namespace().unfederated().delete(), "NamespaceProtected"),
        (
            config_map().unfederated().without_guard().change(|host| host.namespace.type_lost = true),
            "NamespaceTypeLost",
        ),
        (namespace().delete().with_batch(25, 0, None), "deleted"),
        (namespace().delete().with_batch(26, 0, None), "NamespacePlacement"),
        (namespace().delete().change(|host| host.findings.inside = names("Kind paused")), "WaitingForRemoval"),
        (
            namespace().delete().without_guard().change(|host| host.findings.kept_copies = names("Secret kept")),
            "KeptContents",
        ),
        (namespace().delete().change(|host| host.findings.occupants = names("Pod own")), "InUse"),
        (
            namespace()
                .delete()
                .change(|host| host.findings.occupants = names("PersistentVolumeClaim data"))
                .change(|host| host.findings.inside = names("Kind data")),
            "WaitingForRemoval",
        ),
        (with_own().delete(), "deleted"),
        (with_own().mislabelled(), "InUse"),
    ] {
        host.expect(&format!("oslo {expected}"));
    }
}

#[test]
fn the_member_is_asked_for_claims_only_where_they_would_hold_the_removal() {
    let database = || owner_of_claim("Database");
    let orphaning = |host: Host| host.annotate("deleteoption", r#"{"propagationPolicy": "Orphan"}"#);
    for (row, (host, is_asked)) in [
        (database().mislabelled(), true),
        (database().in_protected_namespace().delete(), true),
        (database().mislabelled().without_guard(), false),
        (database().delete(), false),
        (database().edit("placement", on(&[])), false),
        (orphaning(database()).in_protected_namespace().delete(), false),
        // The annotation applies to a deletion, and not to a copy that is only unplaced.
        (orphaning(database()).mislabelled(), true),
        (config_map().mislabelled().in_protected_namespace(), false),
        (kind_on_oslo("VolumeSnapshot").mislabelled(), false),
    ]
    .into_iter()
    .enumerate()
    {
        let (outcome, asked) = host.planned(|plan| host.review(plan, "oslo", Action::Remove));
        assert_eq!(asked.contains(&Fact::VolumeClaims { namespace: Some("shop".into()) }), is_asked, "row {row}");
        let naming = outcome.err().filter(|hold| hold.message.contains("the data in PersistentVolumeClaim data"));
        let is_polled = naming.map(|hold| host.planned(|plan| plan.may_clear_unnoticed(hold.held_for)));
        assert_eq!(is_polled, is_asked.then_some(true), "row {row}");
    }
}

#[test]
fn a_review_waits_for_the_rest_of_a_deletion_only_where_that_could_change_its_answer() {
    for (host, waits) in [
        (config_map().delete(), false),
        (config_map().unfederated(), false),
        (config_map().annotate("protect", "true").delete(), false),
        (config_map().in_protected_namespace().delete(), true),
        (claim().unfederated(), true),
        (claim().unfederated().synced(), false),
    ] {
        let (_, asked) = host.planned(|plan| host.review(plan, "oslo", Action::Remove));
        assert_eq!(asked.contains(&Fact::QuietPeriod), waits, "{:?}", host.namespace);
    }
}

#[test]
fn only_an_edit_of_the_placement_is_the_owners_doing() {
    let picky = |host: &mut Host| {
        host.namespace.placement = NamespacePlacement::Itself(Some(Arc::default()));
        host.members[1].admits =
            NamespaceSelector::of(Some(&serde_json::from_value(json!({"matchLabels": {"team": "a"}})).unwrap()));
    };
    let home = |placement| Host::of("Namespace", json!({"placement": placement}));
    let (labels, placement) = (Some(Cause::MemberLabels), Some(Cause::NamespacePlacement));
    for (row, (host, expected)) in [
        (config_map().edit("placement", on(&[])), None),
        (config_map().edit("placement", env_in(&["stage"])), None),
        (Host::with(on(&["oslo"])).edit("placement", env_in(&["stage"])), None),
        (config_map().edit("placement", env_in(&["stage"])).annotate("paused", "true").synced(), None),
        (config_map().mislabelled(), labels),
        (config_map().mislabelled().edit("template", json!({"data": {}})), labels),
        (config_map().mislabelled().edit("placement", env_in(&["stage"])), labels),
        (Host::with(env_in(&["prod"])).mislabelled().change(|host| host.status = Default::default()), labels),
        (config_map().inside(&home(on(&[]))), placement),
        (config_map().unfederated(), placement),
        (Host::with(on(&["oslo"])).inside(&home(env_in(&["prod"]))).mislabelled(), labels),
        (config_map().change(picky), Some(Cause::NamespaceSelector)),
        (config_map().edit("placement", on(&[])).unfederated(), None),
        (config_map().delete().unfederated(), None),
        (config_map().delete().namespace_deleted_at(90), Some(Cause::NamespaceDeletion)),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(host.planned(|plan| plan.indirect_cause(&host.members[1])), expected, "row {row}");
    }
}

#[test]
fn the_count_keeps_causes_and_namespaces_apart_and_doubts_a_status_that_is_behind() {
    let named = |name, host: Host| host.change(|host| host.name = name);
    let mut index = Index::default();
    for host in [
        config_map().mislabelled(),
        named("lab", config_map().mislabelled()),
        Host::with(env_in(&["prod"])).mislabelled().change(|host| host.status = Default::default()),
        Host::with(on(&["lima"])).mislabelled(),
        config_map(),
        named("old", config_map().unfederated()),
        named("older", config_map().unfederated()),
    ] {
        host.planned(|plan| plan.count_into(&mut index));
    }
    let size = |cause, namespace| BatchSize::of(&index, &removal_group(cause, Some(namespace)), "oslo");
    assert_eq!(size(Cause::MemberLabels, "any"), BatchSize { listed: 2, possible: 1, among: Some(5) });
    assert_eq!(size(Cause::NamespacePlacement, "old"), BatchSize { listed: 1, possible: 0, among: None });
    let inside = |name: &str| index.get(&Group::Namespace(name.into()), "oslo").map(|copies| &*copies.example);
    assert_eq!(["old", "other"].map(inside), [Some("Kind old"), None]);
}

#[test]
fn an_approval_is_for_one_hold_of_one_action_on_one_object() {
    let held = config_map().annotate("protect", "true").delete().synced().answer(ApprovalAnswer::Proceed);
    let answer = |uid, host: &Host, action| {
        let object = HeldObject { uid, generation: host.generation, status: &host.status, approve: None };
        host.approvals.hold_state(object, "oslo", action).answer
    };
    assert_eq!(answer("uid", &held, Action::Remove), Some(ApprovalAnswer::Proceed));
    assert_eq!(answer("another", &held, Action::Remove), None);
    assert_eq!(answer("uid", &held, Action::Update), None);
    let later = held.clone().change(|host| host.status.clusters[0].hold.as_mut().unwrap().id = "later".into());
    assert_eq!(answer("uid", &later, Action::Remove), None);
    assert_eq!(answer("uid", &held.answer(ApprovalAnswer::Keep), Action::Remove), Some(ApprovalAnswer::Keep));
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
        let [protected, namespace_deleted, guarded, type_lost, is_deleted, holds_kept, is_occupied] = flags;
        let mut host = kind_on_oslo(&kind).unfederated().with_batch(listed, 0, None).annotate("protect", &protected.to_string());
        host = if is_deleted { host.delete() } else { host };
        host.namespace = NamespaceState { deleted_at: namespace_deleted.then_some(0), protected: guarded, type_lost, ..host.namespace };
        host.findings.kept_copies = names("Secret kept").filter(|_| holds_kept);
        host.findings.occupants = names("Pod own").filter(|_| is_occupied);
        host.own_objects = host.findings.occupants.clone().unwrap_or_default();

        let passes = |held_for: Causes| {
            let hold = json!({"id": "id", "action": "Remove", "causes": held_for.names()});
            let host = host.clone().change(|host| host.status.clusters[0].hold = serde_json::from_value(hold).ok());
            let host = host.answer(ApprovalAnswer::Proceed);
            host.planned(|plan| host.review(plan, "oslo", Action::Remove).0).map_err(|problem| problem.held_for)
        };
        // What is kept in a Namespace is looked for only once nothing else holds it, so it may be shown second.
        let first = passes(Causes::NONE).err().unwrap_or_default();
        let shown = passes(first).err().unwrap_or(first);
        prop_assert!(shown == first || shown == first | Cause::KeptContents.into());
        prop_assert_eq!(shown.has(Cause::Protected), protected);
        let other: Causes = others.into_iter().filter(|cause| *cause != Cause::KeptContents || shown.has(*cause)).collect();
        prop_assert!(passes(shown).is_ok() && (other.covers(shown) || passes(other).is_err()));
    }
}
