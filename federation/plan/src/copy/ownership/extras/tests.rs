use federation_crds::marks::FIELDS_ANNOTATION;
use proptest::prelude::*;

use super::{
    defaults::{DryRuns, UpdateMethod},
    fields::Extras,
};
use crate::{
    copy::ownership::{
        entry::{FieldsEntry, our_tree},
        field_set::has,
        tests::entry,
    },
    json::{Value, json},
    render::record_of,
    testing::{manifest, seeded, target},
};

/// A copy with this spec, whose last write sent `sent`.
fn copy(spec: &Value, sent: &Value) -> Value {
    json!({"metadata": {"annotations": {FIELDS_ANNOTATION: record_of(&json!({"spec": sent}))}}, "spec": spec})
}

fn owning(manager: &str, operation: &str, spec: Value) -> FieldsEntry {
    entry(manager, operation, json!({"f:spec": spec}))
}

fn extras<'a>(sent: &Value, live: &'a Value, entries: &[FieldsEntry]) -> Extras<'a> {
    Extras::of(&target("apps", "Thing"), &manifest("apps", "Thing", json!({"spec": sent})), live, entries)
}

/// What each manager owns of the spec after the claims.
fn claimed(extras: &Extras<'_>, entries: &[FieldsEntry]) -> Option<Value> {
    let entries = extras.claims(&manifest("apps", "Thing", json!({})), entries)?;
    Some(entries.iter().map(|entry| (entry.manager.clone(), entry.tree()["f:spec"].clone())).collect())
}

#[test]
fn a_default_is_claimed_only_if_it_follows_from_what_we_sent_and_no_longer_holds() {
    let sent = json!({"account": "admin", "image": "a"});
    let spec =
        json!({"account": "admin", "alias": "admin", "image": "a", "policy": "Always", "injected": 1, "theirs": 1});
    let live = copy(&spec, &sent);
    let entries = [
        owning("federation", "Apply", json!({"f:account": {}, "f:image": {}})),
        owning("helm", "Update", json!({"f:alias": {}, "f:theirs": {}})),
    ];
    let mut extras = extras(&json!({"image": "a"}), &live, &entries);
    assert_eq!(extras.earlier_object()["spec"], sent);
    extras.find_defaults(&json!({"spec": {"image": "a", "policy": "Always"}}));
    extras.find_stale(&json!({"spec": {"account": "admin", "alias": "admin", "image": "a", "policy": "Always"}}));
    assert!(!extras.may_have_leftovers());
    extras.keep_undecided();

    assert_eq!(extras.foreign_paths(), ["/spec/injected", "/spec/theirs"]);
    let ours = json!({"f:account": {}, "f:alias": {}, "f:image": {}});
    assert_eq!(claimed(&extras, &entries), Some(json!({"federation": ours, "helm": {"f:theirs": {}}})));
    assert_eq!(extras.with_kept_fields(json!({})), json!({"spec": {"injected": 1, "policy": "Always", "theirs": 1}}));
}

#[test]
fn a_default_is_set_anew_only_if_keeping_it_suppresses_that_of_a_dropped_field() {
    let stored = json!({"spec": {"a": 1, "completions": 1, "parallelism": 1}});
    let live = copy(&stored["spec"], &json!({"a": 1, "completions": 1}));
    let entries = [owning("federation", "Apply", json!({"f:a": {}, "f:completions": {}}))];
    let suppressed = json!({"spec": {"a": 1, "parallelism": 1}});
    for (with_defaults, is_renewed) in [(Some(&stored), false), (Some(&suppressed), true), (None, true)] {
        let mut extras = extras(&json!({"a": 1}), &live, &entries);
        extras.find_defaults(&stored);
        assert!(extras.may_suppress_default(&stored) && !extras.may_suppress_default(&suppressed));
        extras.renew_suppressing_defaults(&stored, with_defaults);
        assert_eq!(extras.with_kept_fields(json!({})) == json!({}), is_renewed, "{with_defaults:?}");
    }
}

#[test]
fn the_earlier_object_lacks_a_default_that_we_now_send_unless_the_copy_is_adopted() {
    let (sent, spec) = (json!({"a": 1, "parallelism": 1}), json!({"a": 1, "parallelism": 1, "completions": 1}));
    assert_eq!(extras(&sent, &copy(&spec, &json!({"a": 1})), &[]).earlier_object()["spec"], json!({"a": 1}));
    assert_eq!(extras(&sent, &json!({"spec": spec}), &[]).earlier_object()["spec"], sent);
}

#[test]
fn what_we_sent_goes_whoever_owns_it_now() {
    let (a, b) = (r#"k:{"name":"A"}"#, r#"k:{"name":"B"}"#);
    let sent = json!({"env": [{"name": "A"}], "user": {"id": 0}, "selector": {"app": "x"}});
    let spec = json!({"env": [{"name": "A"}, {"name": "B"}], "user": {"id": 7}, "selector": {"app": "x", "b": "y"}});
    let live = copy(&spec, &sent);
    let all = json!({"f:env": {a: {".": {}}, b: {".": {}}}, "f:user": {".": {}, "f:id": {}}, "f:selector": {}});
    let entries = [owning("restore", "Update", all)];
    let mut extras = extras(&json!({"selector": {"app": "x"}}), &live, &entries);
    extras.keep_undecided();
    assert_eq!(extras.foreign_paths(), ["/spec/env/[name=B]"]);
    let theirs = json!({"f:env": {b: {".": {}}}, "f:selector": {}});
    let ours = json!({"f:env": {a: {}}, "f:user": {}});
    assert_eq!(claimed(&extras, &entries), Some(json!({"federation": ours, "restore": theirs})));
}

#[test]
fn a_field_that_the_apply_removes_by_itself_needs_no_claim() {
    let live = copy(&json!({"a": 1, "probe": {"port": 1, "scheme": "HTTP"}}), &json!({"a": 1, "probe": {"port": 1}}));
    let entries = [owning("federation", "Apply", json!({"f:a": {}, "f:probe": {"f:port": {}}}))];
    let mut extras = extras(&json!({"a": 1}), &live, &entries);
    extras.find_stale(&live);
    assert_eq!(claimed(&extras, &entries), None);
}

#[test]
fn replicas_and_what_a_webhook_added_get_an_owner_before_we_drop_them() {
    for (replicas, is_kept) in [(12, true), (0, false)] {
        let sent = json!({"a": 1, "replicas": replicas, "notes": {"ours": 1}});
        let live = copy(&json!({"a": 1, "replicas": replicas, "notes": {"ours": 1, "injected": 1}}), &sent);
        let entries = [owning("federation", "Apply", json!({"f:a": {}, "f:replicas": {}, "f:notes": {"f:ours": {}}}))];
        let mut extras = extras(&json!({"a": 1}), &live, &entries);
        extras.keep_count("/spec/replicas", &entries);
        extras.keep_undecided();
        let owners = claimed(&extras, &entries).unwrap();
        assert_eq!(owners["before-first-apply"]["f:notes"], json!({"f:injected": {}}));
        assert_eq!(owners["before-first-apply"].get("f:replicas").is_some(), is_kept);
        assert_eq!(owners["federation"].get("f:replicas").is_none(), is_kept);
    }
}

#[test]
fn a_map_that_was_sent_empty_is_no_atomic_value() {
    let live = copy(&json!({"strategy": {"type": "Rolling", "rolling": {"surge": 1}}}), &json!({"strategy": {}}));
    let entries = [owning("federation", "Apply", json!({"f:strategy": {}}))];
    let mut extras = extras(&json!({"strategy": {"type": "Recreate"}}), &live, &entries);
    extras.find_stale(&live);
    assert_eq!(claimed(&extras, &entries).unwrap()["federation"]["f:strategy"], json!({".": {}, "f:rolling": {}}));
}

#[test]
fn only_a_copy_without_a_record_has_leftovers_and_no_webhooks_field_is_one() {
    let live = json!({"spec": {"a": 1, "account": "admin", "types": ["In"], "injected": 1, "user": 0}});
    let marks = json!({"f:annotations": {"f:kubefed.io/digest": {}}});
    let entries = [
        entry("federation", "Apply", json!({"f:metadata": marks, "f:spec": {"f:a": {}}})),
        owning("kubectl", "Update", json!({"f:a": {}, "f:user": {}})),
    ];
    let mut extras = extras(&json!({"a": 1}), &live, &entries);
    assert!(extras.may_have_leftovers());
    let updated = json!({"spec": {"a": 1, "types": ["In", "Out"]}});
    extras.find_leftovers(&updated, &json!({"spec": {"a": 1, "types": ["In", "Out"], "injected": 2}}));
    extras.keep_undecided();
    assert_eq!(extras.leftover_paths(), ["/spec/account", "/spec/types"]);
    assert_eq!(extras.doubtful_paths(&entries), ["/spec/user"]);
}

#[test]
fn a_dropped_field_that_an_update_would_fill_in_otherwise_is_sent_as_a_first_delivery_has_it() {
    let sent = json!({"sticky": "Dual", "class": "own", "usual": 1, "named": "x"});
    let (live, entries) = (copy(&sent, &sent), []);
    let (extras, manifest) = (extras(&json!({}), &live, &entries), manifest("apps", "Thing", json!({"spec": {}})));
    let updated = json!({"spec": {"sticky": "Dual", "usual": 1, "named": "web"}});
    let created = json!({"sticky": "Single", "class": "default", "usual": 1, "named": "web-dry-run"});
    let first = extras.as_first_delivered(
        &manifest,
        Some(&updated),
        &json!({"metadata": {"name": "web-dry-run"}, "spec": created}),
    );
    assert_eq!(first.to_value()["spec"], json!({"sticky": "Single", "class": "default"}));
    for (created, sent) in
        [(json!({"class": "own"}), json!({"class": "own"})), (json!({"usual": 1, "new": 1}), json!({}))]
    {
        assert_eq!(extras.as_first_delivered(&manifest, None, &json!({"spec": created})).to_value()["spec"], sent);
    }
}

#[test]
fn a_map_whose_last_field_goes_would_become_null() {
    let sent = json!({"emptyDir": {"medium": "Memory"}});
    for (spec, stored, expected) in [
        (sent.clone(), json!({"emptyDir": {}}), true),
        (sent.clone(), json!({}), false),
        (json!({"emptyDir": {"medium": "Memory", "default": 1}}), json!({"emptyDir": {}}), true),
        (json!({"emptyDir": {"default": 1}}), json!({"emptyDir": {}}), false),
    ] {
        let live = copy(&spec, &sent);
        assert_eq!(
            extras(&json!({"emptyDir": {}}), &live, &[]).would_nullify(&json!({"spec": stored})),
            expected,
            "{spec}"
        );
    }
}

#[test]
fn the_keys_of_an_atomic_map_go_with_their_map_in_a_copy_without_a_record() {
    let live = json!({"spec": {"a": 1, "ours": {"disk": "ssd"}, "theirs": {"zone": "a"}}});
    let marks = json!({"f:annotations": {"f:kubefed.io/digest": {}}});
    let entries = [
        entry("federation", "Apply", json!({"f:metadata": marks, "f:spec": {"f:a": {}, "f:ours": {}}})),
        owning("scheduler", "Apply", json!({"f:theirs": {}})),
    ];
    let mut extras = extras(&json!({"a": 1}), &live, &entries);
    assert!(!extras.may_have_leftovers());
    extras.keep_undecided();
    assert_eq!((extras.foreign_paths(), claimed(&extras, &entries)), (vec!["/spec/theirs/zone".into()], None));
}

/// Two levels of maps, so that parents are shared between owners.
fn nested(fields: impl IntoIterator<Item = usize>, prefix: &str, leaf: &Value) -> Value {
    let mut object = json!({});
    for field in fields {
        object[format!("{prefix}{}", field / 3)][format!("{prefix}{}", field % 3)] = leaf.clone();
    }
    object
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn afterwards_we_alone_own_what_goes_and_somebody_else_what_stays(flags: [[bool; 4]; 9]) {
        let [was_sent, is_sent, is_ours, is_theirs] = [0, 1, 2, 3].map(|flag| move |field: &usize| flags[*field][flag]);
        let values = |is_in: &dyn Fn(&usize) -> bool| nested((0..9).filter(is_in), "", &json!(1));
        let tree = |is_in: &dyn Fn(&usize) -> bool| nested((0..9).filter(is_in).chain([9]), "f:", &json!({}));
        let live = copy(&values(&|_| true), &values(&was_sent));
        let entries = [
            owning("federation", "Apply", tree(&|field| was_sent(field) && is_ours(field))),
            owning("other", "Update", tree(&is_theirs)),
        ];
        let mut extras = extras(&values(&is_sent), &live, &entries);
        extras.keep_undecided();
        let after = extras.claims(&manifest("apps", "Thing", json!({})), &entries).unwrap_or(entries.into());

        let (ours, other_writers) = (our_tree(&after), Vec::from_iter(after.iter().filter(|it| it.is_other_writer()).map(FieldsEntry::tree)));
        for field in (0..9).filter(|field| !is_sent(field)) {
            let path = ["f:spec".into(), format!("f:{}", field / 3), format!("f:{}", field % 3)];
            let is_parent_sent = (0..9).any(|other| other / 3 == field / 3 && is_sent(&other));
            let goes = |path: &[String]| has(&ours, path) && !other_writers.iter().any(|tree| has(tree, path));
            prop_assert_eq!(goes(&path) || (!is_parent_sent && goes(&path[..2])), was_sent(&field), "field {}", field);
        }
    }
}

/// A member that answers dry runs from a list, and notes the kind of each.
struct Scripted {
    answers: std::cell::RefCell<std::vec::IntoIter<Option<Value>>>,
    asked: std::cell::RefCell<Vec<&'static str>>,
}

impl Scripted {
    fn answer(&self, kind: &'static str) -> std::future::Ready<Result<Option<Value>, ()>> {
        self.asked.borrow_mut().push(kind);
        std::future::ready(self.answers.borrow_mut().next().ok_or(()))
    }
}

impl DryRuns for Scripted {
    type Error = ();

    fn update(&self, _: Value) -> impl Future<Output = Result<Option<Value>, ()>> + Send {
        self.answer("update")
    }

    fn create(&self, _: Value) -> impl Future<Output = Result<Option<Value>, ()>> + Send {
        self.answer("create")
    }
}

#[test]
fn each_further_dry_run_is_made_only_for_what_the_earlier_ones_leave_open() {
    let live = copy(&json!({"a": 1, "b": "old"}), &json!({"a": 1}));
    let entries = [owning("federation", "Apply", json!({"f:a": {}}))];
    let stored = |b: &str| Some(json!({"spec": {"a": 2, "b": b}}));
    for (answers, expected, is_removed) in [
        (vec![stored("old")], "update", false),
        (vec![stored("new"), stored("old")], "update update", true),
        (vec![stored("new"), stored("other")], "update update", false),
        (vec![None, stored("new"), stored("old")], "update create create", true),
        (vec![stored("new"), None, None, stored("new")], "update update update create", true),
        (vec![None, None], "update create", false),
    ] {
        let member = Scripted { answers: answers.into_iter().into(), asked: Default::default() };
        let mut extras = extras(&json!({"a": 2}), &live, &entries);
        let mut sent = (*manifest("apps", "Thing", json!({"spec": {"a": 2}}))).clone();
        let body = sent.to_value();
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let outcome = std::pin::pin!(extras.classify_defaults(&mut sent, body, &member)).poll(&mut context);
        assert_eq!(outcome, std::task::Poll::Ready(Ok(UpdateMethod::Apply)), "{expected}");
        assert_eq!((&*member.asked.borrow().join(" "), !extras.lost().is_empty()), (expected, is_removed));
    }
}
