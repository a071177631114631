use super::{
    by_hand::claim_hand_edits,
    entry::{FieldsEntry, our_tree},
    handover::without_shared_fields,
    integrity::Integrity,
    order::note_order,
};
use crate::{
    json::{Value, json},
    kinds::Target,
    render::Manifest,
    source::ApplyOptions,
    testing::{ignoring, manifest, member, render, target},
};

fn entries(mut ours: Value, other_writer: Value) -> Vec<FieldsEntry> {
    ours["f:metadata"] =
        json!({"f:annotations": {"f:kubefed.io/digest": {}}, "f:labels": {"f:kubefed.io/managed": {}}});
    let entries = json!([
        {"manager": "federation", "operation": "Apply", "fieldsV1": ours},
        {"manager": "kubectl-edit", "operation": "Update", "time": "2026-01-01T00:00:00Z", "fieldsV1": other_writer},
        {"manager": "kubelet", "subresource": "status", "time": "2026-02-01T00:00:00Z", "fieldsV1": {"f:status": {}}},
    ]);
    serde_json::from_str(&entries.to_string()).unwrap()
}

pub(super) fn entry(manager: &str, operation: &str, tree: Value) -> FieldsEntry {
    let entry = json!({"manager": manager, "operation": operation, "apiVersion": "apps/v1", "fieldsV1": tree});
    serde_json::from_str(&entry.to_string()).unwrap()
}

fn checked(target: &Target, manifest: &Manifest, entries: Vec<FieldsEntry>, before: Option<&Integrity>) -> Integrity {
    let mut integrity = Integrity::observed(entries, before);
    integrity.check(target, manifest, ApplyOptions::default());
    integrity
}

#[test]
fn without_a_baseline_our_entry_must_cover_what_we_sent() {
    let (tcp, udp) = (r#"k:{"port":53,"protocol":"TCP"}"#, r#"k:{"port":53,"protocol":"UDP"}"#);
    let ports = json!({"ports": [{"port": 53}, {"port": 53, "protocol": "UDP"}]});
    let (port, full_port) = (json!({".": {}, "f:port": {}}), json!({".": {}, "f:port": {}, "f:protocol": {}}));
    for (sent, ours, other_writer, intact) in [
        (json!({"a": 1, "b": 2}), json!({"f:a": {}, "f:b": {}}), json!({"f:c": {}}), true),
        (json!({"a": 1, "b": 2}), json!({"f:a": {}}), json!({"f:b": {}}), false),
        (json!({"selector": {"app": "x"}}), json!({"f:selector": {}}), json!({}), true),
        (json!({"selector": {"app": "x"}}), json!({"f:other": {}}), json!({}), false),
        (json!({"emptyDir": {}}), json!({"f:other": {}}), json!({}), false),
        (ports.clone(), json!({"f:ports": {tcp: port, udp: full_port}}), json!({}), true),
        (ports.clone(), json!({"f:ports": {udp: full_port}}), json!({}), false),
        (ports.clone(), json!({"f:ports": {tcp: port, udp: port}}), json!({}), false),
        (json!({"set": ["a", "b"]}), json!({"f:set": {"v:\"a\"": {}}}), json!({}), false),
        (json!({"a": 1, "env": []}), json!({"f:a": {}}), json!({"f:env": {"k:{\"name\":\"x\"}": {}}}), true),
        (json!({"a": 1, "ingress": []}), json!({"f:a": {}}), json!({"f:ingress": {}}), false),
    ] {
        let manifest = manifest("apps", "Thing", json!({"spec": sent}));
        let seen = entries(json!({"f:spec": ours}), json!({"f:spec": other_writer}));
        match checked(&target("apps", "Thing"), &manifest, seen, None) {
            Integrity::Intact { .. } => assert!(intact, "{sent} under {ours}"),
            Integrity::Drifted { by } => assert_eq!((intact, by.as_deref()), (false, Some("kubectl-edit")), "{sent}"),
            other => panic!("{sent}: {other:?}"),
        }
    }
}

#[test]
fn after_a_write_only_a_change_to_our_entry_is_drift() {
    let target = target("apps", "Deployment");
    let spec = json!({"retainReplicas": true, "template": {"spec": {"replicas": 1, "a": 1, "neverRecorded": 1}}});
    let manifest = render(&target, &spec, &member("a", &[])).unwrap();
    let owning = |fields| entries(json!({"f:spec": fields}), json!({}));
    let written = Integrity::written(&owning(json!({"f:a": {}, "f:replicas": {}})), &manifest);

    let scaled = checked(&target, &manifest, owning(json!({"f:a": {}})), Some(&written));
    assert!(matches!(scaled, Integrity::Intact { .. }));
    let edited = checked(&target, &manifest, owning(json!({"f:replicas": {}})), Some(&scaled));
    assert!(matches!(edited, Integrity::Drifted { .. }));
}

#[test]
fn values_decide_where_ownership_cannot() {
    for (group, kind, field, ours, other_writer) in [
        ("", "Secret", "data", json!({"f:data": {"f:k": {}}}), json!({"f:stringData": {"f:k": {}}})),
        ("example.com", "Widget", "spec", json!({"f:spec": {}}), json!({})),
    ] {
        let manifest = manifest(group, kind, json!({field: {"k": "eA=="}}));
        let listed = checked(&target(group, kind), &manifest, entries(ours.clone(), other_writer.clone()), None);
        let doubtful = checked(&target(group, kind), &manifest, entries(ours, other_writer), Some(&listed));
        let condition = |live| {
            let mut integrity = doubtful.clone();
            integrity.compare(&manifest, &json!({field: live}));
            integrity
        };
        assert!(matches!(condition(json!({"k": "eA==", "local": "eQ=="})), Integrity::Intact { .. }), "{kind}");
        assert!(matches!(condition(json!({"k": "eQ=="})), Integrity::Drifted { .. }), "{kind}");
        assert!(matches!(condition(json!({})), Integrity::Drifted { .. }), "{kind}");
    }
}

#[test]
fn what_people_added_is_claimed_but_not_their_annotations() {
    let manifest = manifest("", "ConfigMap", json!({}));
    let noted = json!({"f:metadata": {"f:annotations": {"f:note": {}}}});
    let mut edited = noted.clone();
    edited["f:data"] = json!({"f:extra": {}});
    let claimed = claim_hand_edits(&manifest, &entries(json!({}), edited)).unwrap();
    assert_eq!((claimed[0].tree(), &our_tree(&claimed)["f:data"]), (noted, &json!({"f:extra": {}})));
    assert!(claim_hand_edits(&manifest, &claimed).is_none());
    let without_the_apply = checked(&target("", "ConfigMap"), &manifest, claimed, None);
    assert!(matches!(without_the_apply, Integrity::Drifted { .. }), "{without_the_apply:?}");
}

#[test]
fn items_that_change_places_are_drift_with_or_without_a_baseline() {
    let list =
        |names: &[&str]| json!({"spec": {"init": Vec::from_iter(names.iter().map(|name| json!({"name": name})))}});
    let (target, item) = (target("apps", "Thing"), json!({".": {}, "f:name": {}}));
    let seen = |names: &[&str]| {
        let tree = json!({"f:spec": {"f:init": {r#"k:{"name":"a"}"#: item, r#"k:{"name":"b"}"#: item}}});
        let mut entries = entries(tree, json!({}));
        note_order(&mut entries, list(names).to_string().as_bytes());
        entries
    };
    for (ignored, names, is_drift) in [
        ("", &["b", "a"][..], false),
        ("", &["b", "injected", "a"], false),
        ("", &["a", "b"], true),
        ("/spec/init/*/image", &["a", "b"], true),
        ("/spec/init", &["a", "b"], false),
    ] {
        let manifest = ignoring(ignored, list(&["b", "a"]));
        for baseline in [None, Some(&Integrity::written(&seen(&["b", "a"]), &manifest))] {
            let found = checked(&target, &manifest, seen(names), baseline);
            assert_eq!(matches!(found, Integrity::Drifted { .. }), is_drift, "{ignored} {names:?} {baseline:?}");
        }
    }
}

#[test]
fn an_adoption_takes_only_the_fields_that_we_send() {
    let item = r#"k:{"name":"a"}"#;
    let ours = entry("federation", "Apply", json!({"f:data": {"f:a": {}}, "f:list": {item: {".": {}, "f:name": {}}}}));
    let theirs = json!({"f:data": {".": {}, "f:a": {}, "f:b": {}}, "f:list": {item: {".": {}, "f:name": {}}}});
    let after = without_shared_fields(&[entry("helm", "Update", theirs), ours]).unwrap();
    assert_eq!(after[0].tree(), json!({"f:data": {".": {}, "f:b": {}}}));
    assert!(without_shared_fields(&after).is_none());
}
