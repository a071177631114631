use std::{collections::BTreeMap, sync::Arc};

use federation_crds::marks::DIGEST_ANNOTATION;
use proptest::{prelude::*, sample::select};

use super::*;
use crate::{
    copy::record::CopyMetadata,
    json::json,
    source::DeleteOptions,
    testing::{manifest, seeded},
};

const ADOPT: AdoptionPolicy =
    AdoptionPolicy { adopt: true, overwrite: false, host_namespaces: false, marked_only: false };
const STRICT: AdoptionPolicy =
    AdoptionPolicy { adopt: false, overwrite: false, host_namespaces: false, marked_only: false };
const HOST: AdoptionPolicy =
    AdoptionPolicy { adopt: false, overwrite: false, host_namespaces: true, marked_only: false };

fn wanted() -> Arc<Manifest> {
    manifest("", "ConfigMap", json!({}))
}

fn source() -> Arc<SourceMark> {
    Arc::new(SourceMark::new("us".into(), "uid", 5))
}

fn present() -> Desired {
    hold_with(ApplyOptions::default(), History::Nothing, Replace::No)
}

fn hold_with(options: ApplyOptions, history: History, replace: Replace) -> Desired {
    Desired::Present { manifest: wanted(), source: source(), options, history, replace }
}

fn absent(permit: Option<Removal>) -> Desired {
    Desired::Absent {
        source: source(),
        options: ApplyOptions::default(),
        permit: permit.map(Arc::new),
        accounted: true,
    }
}

fn delete() -> Desired {
    absent(Some(Removal::Delete(DeleteOptions::default())))
}

/// An empty `label` or `source` is absent.
fn copy(label: &str, source: &str, same_content: bool) -> CopyRecord {
    let map = |pairs: &[(&str, &str)]| -> BTreeMap<String, String> {
        pairs.iter().filter(|(_, value)| !value.is_empty()).map(|&(key, value)| (key.into(), value.into())).collect()
    };
    let digest = if same_content { wanted().digest().to_string() } else { "v1:0".into() };
    let annotations = map(&[(SOURCE_ANNOTATION, source), (DIGEST_ANNOTATION, &digest)]);
    CopyRecord::read(
        "us",
        CopyMetadata {
            uid: "copy",
            labels: &map(&[(MANAGED_LABEL, label)]),
            annotations: &annotations,
            terminating: false,
        },
        Integrity::Intact { owned: 0 },
    )
}

fn outcome(desired: &Desired, copy: CopyRecord, policy: AdoptionPolicy) -> String {
    match next_step(desired, &Seen::Present(copy), policy) {
        Step::Blocked(problem) => problem.reason.as_str().into(),
        step => format!("{step:?}"),
    }
}

#[test]
fn marks_decide_what_happens_to_an_existing_object() {
    for (label, source, same_content, policy, held, deleted) in [
        ("true", "us/uid/5", true, ADOPT, "InSync", "Delete"),
        ("true", "us/uid/2", true, ADOPT, "InSync", "Delete"),
        ("true", "us/uid/4", false, STRICT, "Update", "Delete"),
        ("true", "", false, STRICT, "Update", "Delete"),
        ("", "", false, ADOPT, "Update", "Gone"),
        ("", "", false, STRICT, "AlreadyExists", "Gone"),
        ("", "us/uid/5", true, STRICT, "Update", "Gone"),
        ("false", "", false, ADOPT, "ManagedLabelFalse", "Gone"),
        ("false", "us/uid/5", true, STRICT, "ManagedLabelFalse", "Gone"),
        ("true", "them/uid/5", true, ADOPT, "OwnedElsewhere", "Gone"),
        ("true", "us/garbled", true, ADOPT, "OwnedElsewhere", "Gone"),
        ("true", "us/uid/6", false, ADOPT, "UpdateHeld", "RemovalHeld"),
        ("true", "us/uid/6", true, ADOPT, "InSync", "RemovalHeld"),
        ("true", "us/other/1", false, ADOPT, "UpdateHeld", "RemovalHeld"),
        ("true", "us/other/1", true, ADOPT, "Update", "RemovalHeld"),
        ("", "", false, HOST, "Update", "Gone"),
        ("true", "us/uid/5", true, HOST, "InSync", "Orphan"),
    ] {
        let outcomes =
            [present(), delete()].map(|desired| outcome(&desired, copy(label, source, same_content), policy));
        assert_eq!(outcomes, [held, deleted], "label {label:?}, source {source:?}, {policy:?}");
    }
}

#[test]
fn a_terminating_copy_is_no_success_and_is_waited_for() {
    let terminating = || CopyRecord { terminating: true, ..copy("true", "us/uid/5", true) };
    assert_eq!(outcome(&present(), terminating(), ADOPT), "WaitingForRemoval");
    assert_eq!(outcome(&delete(), terminating(), ADOPT), "WaitingForRemoval");
    assert_eq!(outcome(&delete(), terminating(), HOST), "Gone");
}

#[test]
fn a_copy_that_the_ledger_does_not_account_for_is_kept() {
    let permit = Some(Arc::new(Removal::Delete(DeleteOptions::default())));
    let desired = Desired::Absent { source: source(), options: ApplyOptions::default(), permit, accounted: false };
    assert_eq!(
        ["us/uid/5", ""].map(|source| outcome(&desired, copy("true", source, true), ADOPT)),
        ["RemovalHeld", "RemovalHeld"]
    );
}

#[test]
fn a_pause_stops_every_write_and_hides_no_difference() {
    let options = ApplyOptions { paused: Some(PausedOn::Cluster), ..ApplyOptions::default() };
    let paused = hold_with(options, History::Nothing, Replace::No);
    assert_eq!([true, false].map(|same| outcome(&paused, copy("true", "us/uid/5", same), ADOPT)), ["InSync", "Paused"]);
    assert!(
        matches!(next_step(&paused, &Seen::Absent, ADOPT), Step::Blocked(problem) if problem.message.contains("missing"))
    );
    for desired in [present(), delete(), absent(Some(Removal::Orphan)), Desired::Disown] {
        assert_eq!(outcome(&desired, CopyRecord { paused: true, ..copy("true", "", false) }, ADOPT), "Paused");
    }
}

#[test]
fn a_copy_is_replaced_only_with_a_permit_and_only_if_it_is_ours_and_outdated() {
    let needed = hold_with(ApplyOptions::default(), History::Nothing, Replace::Needed);
    let mut permitted = needed.clone();
    permitted.attach_permit(Removal::Delete(DeleteOptions::default()));
    for (label, source, same_content, expected) in [
        ("true", "us/uid/4", false, ["AwaitPermit", "Delete"]),
        ("true", "us/uid/5", true, ["InSync", "InSync"]),
        ("true", "us/uid/6", false, ["UpdateHeld", "UpdateHeld"]),
        ("", "", false, ["Update", "Update"]),
    ] {
        assert_eq!(
            [&needed, &permitted].map(|desired| outcome(desired, copy(label, source, same_content), ADOPT)),
            expected
        );
    }
}

#[test]
fn only_a_direct_read_shows_that_a_copy_is_gone() {
    let steps =
        |desired: &Desired| [Seen::Unknown, Seen::Unlisted, Seen::Absent].map(|seen| next_step(desired, &seen, ADOPT));
    assert_eq!(steps(&delete()), [Step::Read, Step::Read, Step::Gone]);
    assert_eq!(steps(&present()), [Step::Read, Step::Create, Step::Create]);
}

#[test]
fn a_stray_loses_its_label_only_if_no_federation_marked_it() {
    let outcomes =
        ["", "us/uid/5", "them/uid/5"].map(|source| outcome(&Desired::Disown, copy("true", source, true), ADOPT));
    assert_eq!(outcomes, ["Orphan", "Gone", "Gone"]);
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn nothing_is_deleted_without_a_permit_and_nothing_foreign_is_written(
        desired in select(vec![present(), absent(None), absent(Some(Removal::Orphan)), delete(), Desired::Disown]),
        label in "true|false|yes|",
        source in "((us|them)/(uid|other)/[4-6])?",
        policy in select(vec![ADOPT, STRICT, HOST]),
        (same_content, terminating, drifted) in any::<(bool, bool, bool)>(),
    ) {
        let mut copy = CopyRecord { terminating, ..copy(&label, &source, same_content) };
        if drifted {
            copy.integrity = Integrity::Drifted { by: None };
        }
        let step = next_step(&desired, &Seen::Present(copy), policy);
        if step == Step::Delete {
            prop_assert!(desired == delete() && label == "true" && !policy.host_namespaces);
            prop_assert!(["", "us/uid/4", "us/uid/5"].contains(&source.as_str()));
        }
        if label == "false" || source.starts_with("them") {
            prop_assert!(matches!(step, Step::Blocked(_) | Step::Gone), "{step:?}");
        }
    }
}

#[test]
fn where_only_marked_objects_are_ours_nothing_else_is_written_to() {
    let step = |label, source| {
        next_step(&present(), &Seen::Present(copy(label, source, false)), AdoptionPolicy { marked_only: true, ..ADOPT })
    };
    for (label, source) in [("", ""), ("true", ""), ("true", "them/uid/1")] {
        let refused = matches!(step(label, source), Step::Blocked(Problem { reason: Reason::AlreadyExists, .. }));
        assert!(refused, "{label:?} {source:?}");
    }
    assert_eq!(step("true", "us/uid/5"), Step::Update);
}

#[test]
fn a_remembered_order_repairs_and_updates_but_never_rolls_back() {
    let remembered =
        hold_with(ApplyOptions { remembered: true, ..ApplyOptions::default() }, History::Nothing, Replace::No);
    let drifted = CopyRecord { integrity: Integrity::Drifted { by: None }, ..copy("true", "us/uid/5", true) };
    for (copy, expected) in [
        (drifted, "Update"),
        (copy("true", "us/uid/4", false), "Update"),
        (copy("true", "us/uid/5", false), "UpdateHeld"),
        (copy("true", "us/uid/6", false), "UpdateHeld"),
    ] {
        assert_eq!(outcome(&remembered, copy, ADOPT), expected);
    }
}

#[test]
fn a_newer_copy_is_overruled_only_by_an_approval_that_a_manager_vouches_for() {
    for (is_approved, remembered, expected) in
        [(true, false, "Update"), (true, true, "UpdateHeld"), (false, false, "UpdateHeld")]
    {
        let approved = if is_approved { Cause::NewerCopy } else { Cause::Adoption }.into();
        let desired =
            hold_with(ApplyOptions { approved, remembered, ..ApplyOptions::default() }, History::Nothing, Replace::No);
        for source in ["us/uid/6", "us/other/1"] {
            assert_eq!(outcome(&desired, copy("true", source, false), ADOPT), expected, "{source}");
        }
    }
}
