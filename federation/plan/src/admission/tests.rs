use federation_crds::core::KubeFedClusterSpec;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{
    registration::{Registration, review_registration},
    review::Review,
    scheduling::review_preference,
};
use crate::{
    fleet::Cluster,
    kinds::{Shape, Target},
    schedule::NamespacePlacement,
    testing::{admit, member, render, seeded, target},
};

fn members() -> [Cluster; 2] {
    [member("a", &[("tier", "gold")]), member("b", &[])]
}

fn shape(kind: &str) -> Option<Shape> {
    let to = |name: &str| json!({"allOf": [{"$ref": format!("#/components/schemas/{name}")}]});
    let text = json!({"type": "string"});
    let document = json!({"paths": {}, "components": {"schemas": {
        "Box": {
            "x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Box"}],
            "properties": {"apiVersion": text, "kind": text, "metadata": {"type": "object"}, "spec": to("Part")},
        },
        "Part": {"properties": {
            "size": text,
            "parts": {"items": {"$ref": "#/components/schemas/Part"}},
            "byName": {"additionalProperties": to("Part")},
            "free": {"x-kubernetes-preserve-unknown-fields": true, "properties": {"known": text}},
            "any": {"additionalProperties": true},
            "lost": to("Missing"),
        }},
    }}});
    Shape::of(document.to_string().as_bytes(), &target("", kind))
}

fn review_in(namespace: &NamespacePlacement, target: &Target, spec: &Value) -> Review {
    admit(target, &spec.to_string(), Some(&members()), namespace, shape(&target.kind).as_ref())
}

fn review(spec: &Value) -> Review {
    review_in(&NamespacePlacement::Open, &target("", "Box"), spec)
}

fn on_all(overrides: Value) -> Value {
    json!({"template": {"spec": {"size": "1"}}, "placement": {"clusterSelector": {}}, "overrides": overrides})
}

fn on(names: &[&str]) -> Value {
    json!({"placement": {"clusters": names.iter().map(|name| json!({"name": name})).collect::<Value>()}})
}

fn set(cluster: &str, path: &str) -> Value {
    json!({"clusterName": cluster, "clusterOverrides": [{"path": path, "value": "2"}]})
}

/// `expected` is empty, or `fault: ` or `doubt: ` and some words of the only finding.
#[track_caller]
fn assert_finds(review: Review, expected: &str) {
    let (kind, words) = expected.split_once(": ").unwrap_or_default();
    let found = [("fault", &review.faults), ("doubt", &review.doubts)];
    let fits = |(name, all): &(&str, &Vec<String>)| match *name == kind {
        true => all.len() == 1 && all[0].contains(words),
        false => all.is_empty(),
    };
    assert!(found.iter().all(fits), "expected {expected:?}, found {review:?}");
}

#[test]
fn refuses_what_cannot_work_and_doubts_what_may_not() {
    let templated = |text: &str| {
        on_all(json!([{"clusterName": "b", "clusterOverrides": [{"path": "/spec/size", "valueTemplate": text}]}]))
    };
    let bad_selector = json!({"matchExpressions": [{"key": "tier", "operator": "In"}]});
    let mut unplaced = on(&["b"]);
    unplaced["overrides"] = json!([set("a", "/spec/none/size")]);
    for (spec, expected) in [
        (on_all(json!([set("a", "/spec/size")])), ""),
        (json!({}), ""),
        (unplaced, ""),
        (templated("${cluster.name}"), ""),
        (json!({"placement": 3}), "fault: spec.placement cannot be decoded"),
        (json!({"placement": {"clusterSelector": bad_selector}}), "fault: needs at least one value"),
        (on_all(json!([{"clusterSelector": bad_selector}])), "fault: spec.overrides[0].clusterSelector"),
        (on_all(json!([set("a", "/spec/size"), set("a", "/spec/any")])), "fault: both name cluster a"),
        (on_all(json!([set("a", "/metadata/name")])), "fault: cannot change which object this is"),
        (on_all(json!([set("a", "spec")])), "fault: must begin with"),
        (on_all(json!([set("a", "/spec/none/size")])), "fault: /spec/none does not exist"),
        (on_all(json!([set("a", "/apiVersion"), set("b", "/metadata/labels/x")])), ""),
        (json!({"template": {"apiVersion": "apps/v1"}}), "fault: must stay in the type's API group"),
        (templated("${cluster.zone}"), "fault: knows only"),
        (templated("${cluster.labels.tier}"), "doubt: for \"b\", spec.overrides[0]"),
        (on(&["a", "z"]), "doubt: spec.placement.clusters names \"z\", which is not a member"),
        (json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "gold"}}}}), ""),
        (json!({"placement": {"clusterSelector": {"matchLabels": {"tier": "glod"}}}}), "doubt: matches no member"),
        (on(&["a", "a"]), "doubt: names \"a\" twice"),
        (on_all(json!([set("z", "/spec/size")])), "doubt: spec.overrides[0] names \"z\""),
        (on_all(json!([{}])), "doubt: is for no member"),
        (json!({"placement": {"clusters": [], "clusterSelector": {}}}), "doubt: clusterSelector is ignored"),
        (json!({"template": {"metadata": {"finalizers": ["x"]}}}), "doubt: finalizers are not propagated"),
        (json!({"template": {"spec": {"sise": "1"}}}), "doubt: Box has no field spec.sise"),
        (on_all(json!([set("b", "/spec/sise")])), "doubt: Box has no field spec.sise"),
        (json!({"template": {"apiVersion": "v2", "spec": {"sise": "1"}}}), ""),
    ] {
        assert_finds(review(&spec), expected);
    }
}

#[test]
fn the_namespace_is_doubted_only_where_it_thwarts_the_author() {
    let on_a = NamespacePlacement::of(&on(&["a"]).to_string());
    for (namespace, spec, expected) in [
        (&on_a, on(&["a"]), ""),
        (&on_a, on_all(json!([])), ""),
        (&on_a, on(&["a", "b"]), "doubt: \"b\" gets no copy"),
        (&NamespacePlacement::NotFederated, on(&["a"]), "doubt: the namespace is not federated"),
        (&NamespacePlacement::of("3"), on(&["a"]), "doubt: FederatedNamespace of this namespace is unusable"),
    ] {
        assert_finds(review_in(namespace, &target("", "Box"), &spec), expected);
    }
    assert_finds(
        review_in(&NamespacePlacement::Open, &target("", "Namespace"), &on(&[])),
        "fault: must be named \"shop\"",
    );
}

#[test]
fn what_is_unknown_raises_no_doubt() {
    let (target, spec) = (target("", "Box"), on(&["z"]).to_string());
    assert_finds(admit(&target, &spec, None, &NamespacePlacement::Open, None), "");
}

#[test]
fn an_old_fault_blocks_no_edit_but_a_new_one_does() {
    let before = review(&on_all(json!([set("a", "/kind")])));
    let after = |overrides| review(&on_all(overrides)).excusing(&before);
    assert_finds(after(json!([set("b", "/spec/size"), set("a", "/kind")])), "doubt: which object this is");
    assert_finds(after(json!([set("a", "/metadata/name")])), "fault: which object this is");
    assert_eq!(after(json!([set("a", "/kind"), set("b", "/kind")])).faults.len(), 1);
}

#[test]
fn no_finding_holds_a_secret_value() {
    let patch = |operation: Value| json!([{"clusterName": "a", "clusterOverrides": [operation]}]);
    for spec in [
        json!({"template": {"stringData": {"key": ["hunter2"]}}}),
        json!({"template": {"stringData": "hunter2"}}),
        json!({"template": {"metadata": "hunter2"}}),
        json!({"template": {"apiVersion": "hunter2/v1"}}),
        json!({"overrides": "hunter2"}),
        on_all(patch(json!({"path": "/data/key/deeper", "value": "hunter2"}))),
        on_all(patch(json!({"path": "/kind", "value": "hunter2"}))),
        on_all(patch(json!({"path": "/data", "valueTemplate": "${cluster.hunter2}"}))),
        on_all(patch(json!({"path": "/data", "valueTemplate": 2, "value": "hunter2"}))),
    ] {
        let review = review_in(&NamespacePlacement::Open, &target("", "Secret"), &spec);
        assert!(review.faults.len() == 1 && !format!("{review:?}").contains("hunter2"), "{review:?}");
    }
}

#[test]
fn a_shape_follows_references_lists_and_maps() {
    let object = json!({"typo": 1, "spec": {
        "parts": [{"size": "1"}, {"parts": [{"sise": "2"}]}],
        "byName": {"lid": {"colour": "red"}},
        "free": {"new": 1}, "any": {"new": {"newer": 1}}, "lost": {"new": 1}, "size": {"wrong": "type"},
    }});
    let mut found = shape("Box").unwrap().unknown_fields(&crate::json::Value::of(&object).unwrap());
    found.sort();
    assert_eq!(found, ["spec.byName.lid.colour", "spec.parts[1].parts[0].sise", "typo"]);
    let known = shape("Box").unwrap();
    let nearest =
        ["/spec/parts/1/parts/0/sise", "/spec/byName/lid/Parts", "/spec/byName/lid/colour", "/spec/free/knwn"];
    assert_eq!(nearest.map(|pointer| known.nearest_field(pointer)), [Some("size"), Some("parts"), None, None]);
    assert!(shape("Crate").is_none() && Shape::of(b"<html>", &target("", "Box")).is_none());
}

#[test]
fn a_preference_is_doubted_where_it_cannot_be_met() {
    for (kind, clusters, expected) in [
        ("FederatedDeployment", json!({}), ""),
        ("FederatedDeployment", json!({"*": {"weight": 1}, "a": {"maxReplicas": 1}}), ""),
        ("FederatedDeployment", json!({"*": {"minReplicas": 2, "maxReplicas": 1}}), "fault: must not be above"),
        ("Deployment", json!({}), "doubt: not an enabled federated kind"),
        ("FederatedDeployment", json!({"z": {}}), "doubt: names \"z\""),
        ("FederatedDeployment", json!({"a": {"minReplicas": 3}, "b": {"minReplicas": 3}}), "doubt: add up to 6"),
        ("FederatedDeployment", json!({"a": {"maxReplicas": 1}, "b": {"maxReplicas": 3}}), "doubt: only 4"),
    ] {
        let spec = serde_json::from_value(json!({"targetKind": kind, "totalReplicas": 5, "clusters": clusters}));
        assert_finds(review_preference(&spec.unwrap(), &["FederatedDeployment"], Some(&members())), expected);
    }
}

#[test]
fn a_namespace_selector_that_limits_nothing_is_doubted() {
    for (selector, expected) in [
        (json!(null), ""),
        (json!({"matchLabels": {"tier": "prod"}}), ""),
        (json!({}), "doubt: admits every namespace"),
        (json!({"matchLabels": {}}), "doubt: admits every namespace"),
    ] {
        let mut spec = KubeFedClusterSpec::new("oslo", "oslo");
        spec.namespace_selector = serde_json::from_value(selector).unwrap();
        assert_finds(review_registration(&Registration { name: "oslo".into(), id: None, spec }, &[]), expected);
    }
}

#[test]
fn a_cluster_joins_once() {
    let cluster = |name: &str, id: Option<&str>, endpoint: &str, secret: &str| Registration {
        name: name.into(),
        id: id.map(Into::into),
        spec: KubeFedClusterSpec::new(endpoint, secret),
    };
    let all = [cluster("oslo", Some("1"), "https://oslo:443/", "oslo"), cluster("lima", None, "lima", "lima")];
    for (subject, expected) in [
        (all[0].clone(), ""),
        (cluster("new", None, "new", "oslo"), ""),
        (cluster("new", Some("1"), "new", "new"), "fault: already joined as \"oslo\""),
        (cluster("new", None, "OSLO", "oslo"), "fault: already joined as \"oslo\""),
        (cluster("new", Some("2"), "oslo", "new"), "doubt: the same spec.apiEndpoint"),
    ] {
        assert_finds(review_registration(&subject, &all), expected);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_object_is_refused_exactly_when_a_member_could_not_be_served(
        entries in prop::collection::vec((
            prop::sample::select(&["a", "b"][..]),
            prop::sample::select(&["/spec/size", "/spec/parts", "/spec/parts/0", "/kind", "/metadata", "spec", ""][..]),
        ), 0..3),
    ) {
        let spec = on_all(entries.iter().map(|(cluster, path)| set(cluster, path)).collect());
        let fails = members().iter().any(|member| render(&target("", "Box"), &spec, member).is_err());
        let review = review(&spec);
        prop_assert_eq!(!review.faults.is_empty(), fails);
        prop_assert!(review.clone().excusing(&review).faults.is_empty());
    }
}
