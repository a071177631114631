use std::sync::Arc;

use federation_crds::marks::{DIGEST_ANNOTATION, MANAGED_LABEL, PAUSED_ANNOTATION, SOURCE_ANNOTATION};
use proptest::prelude::*;

use super::{
    manifest::Manifest,
    renderer::{REPLICAS, Renderer},
};
use crate::{
    common::{Problem, Reason},
    fleet::Cluster,
    json::{Value, json},
    source::decode_spec,
    testing::{manifest, member, render, seeded, target},
};

fn deployment(spec: Value, member: &Cluster) -> Result<Arc<Manifest>, Problem> {
    render(&target("apps", "Deployment"), &spec, member)
}

fn overridden(operations: Value) -> Result<Value, Problem> {
    let spec = json!({
        "template": {"spec": {"args": ["x", "y"]}},
        "overrides": [{"clusterName": "a", "clusterOverrides": operations}],
    });
    deployment(spec, &member("a", &[("region", "north")])).map(|manifest| manifest.to_value())
}

#[test]
fn an_exported_object_loses_what_its_server_wrote() {
    let rendered = manifest(
        "apps",
        "Deployment",
        json!({
            "apiVersion": "apps/v1", "kind": "Other", "status": {"replicas": 1},
            "metadata": {
                "name": "old", "namespace": "old", "uid": "1", "resourceVersion": "2", "generation": 3, "managedFields": [],
                "finalizers": ["x"], "ownerReferences": [{"uid": "2"}], "labels": {"app": "web", MANAGED_LABEL: "false"},
                "annotations": {
                    "team": "shop", "deployment.kubernetes.io/revision": "4",
                    SOURCE_ANNOTATION: "x/y/1", PAUSED_ANNOTATION: "true",
                },
            },
            "spec": {"replicas": null, "template": {"metadata": {"creationTimestamp": null}}},
        }),
    );
    assert_eq!(
        rendered.to_value(),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {
                "name": "web", "namespace": "shop", "labels": {"app": "web", MANAGED_LABEL: "true"},
                "annotations": {"team": "shop", DIGEST_ANNOTATION: rendered.digest().to_string()},
            },
            "spec": {"template": {"metadata": {}}},
        })
    );
}

#[test]
fn a_secrets_value_that_is_not_base64_is_named_but_not_quoted() {
    let secret =
        |value| render(&target("", "Secret"), &json!({"template": {"data": {"key": value}}}), &member("a", &[]));
    assert!(secret("eQ\r\n==").is_ok() && secret("eR==").is_ok() && secret("").is_ok());
    let message = secret("hunter2!").err().unwrap().to_string();
    assert!(message.contains("data.key is not base64") && !message.contains("hunter2"), "{message}");
}

#[test]
fn the_usual_mistakes_in_a_secret_are_named_with_no_value() {
    let secret = |template| render(&target("", "Secret"), &json!({"template": template}), &member("a", &[]));
    let halves = |more: usize| json!({"stringData": {"a": "x".repeat(1 << 19), "b": "x".repeat((1 << 19) + more)}});
    assert!(secret(halves(0)).is_ok() && secret(json!({"data": {".a-B_9": "", "unset": null}})).is_ok());
    for (template, words) in [
        (json!({"data": {"pin": 4711}}), "data.pin is not base64"),
        (json!({"data": {"my key": ""}}), "a key in data is invalid"),
        (json!({"stringData": {"pin=4711": 1}}), "a key in stringData is invalid"),
        (json!({"metadata": {"labels": {"v": 4711}}}), "metadata.labels.v must be a string"),
        (json!({"metadata": {"annotations": {"on": true}}}), "metadata.annotations.on must be a string"),
        (halves(1), "over the 1048576 bytes"),
    ] {
        let message = secret(template).err().unwrap().to_string();
        assert!(message.contains(words) && !message.contains("4711"), "{message}");
    }
}

#[test]
fn a_token_secret_names_an_account_and_no_path() {
    let is_accepted = |account| {
        let metadata = json!({"annotations": {"kubernetes.io/service-account.name": account}});
        let template = json!({"type": "kubernetes.io/service-account-token", "metadata": metadata});
        render(&target("", "Secret"), &json!({"template": template}), &member("a", &[])).is_ok()
    };
    assert!(is_accepted("robot-1.shop"));
    assert_eq!(["", "..", "../../pods/web", "robot/token", "a%2Fb"].map(is_accepted), [false; 5]);
}

#[test]
fn each_kind_follows_its_rules() {
    for (group, kind, template, pointer, expected) in [
        ("", "Secret", json!({"data": {"a": "eA=="}, "stringData": {"a": "y"}}), "/data", json!({"a": "eQ=="})),
        ("", "Secret", json!({"stringData": {"a": "y"}}), "/stringData", json!(null)),
        (
            "",
            "Service",
            json!({"spec": {"clusterIP": "", "ports": [{"nodePort": 0}]}}),
            "/spec",
            json!({"ports": [{}]}),
        ),
        (
            "",
            "Secret",
            json!({"type": "kubernetes.io/service-account-token", "data": {"token": "eA=="}}),
            "/data",
            json!(null),
        ),
        ("", "PersistentVolumeClaim", json!({"spec": {"volumeName": "chosen"}}), "/spec/volumeName", json!("chosen")),
        (
            "",
            "PersistentVolumeClaim",
            json!({"metadata": {"annotations": {"pv.kubernetes.io/bound-by-controller": "yes"}}, "spec": {"volumeName": "bound"}}),
            "/spec",
            json!({}),
        ),
        (
            "batch",
            "Job",
            json!({"spec": {"selector": {}, "template": {"metadata": {"labels": {"controller-uid": "1"}}}}}),
            "/spec",
            json!({"template": {"metadata": {"labels": {}}}}),
        ),
        ("batch", "Job", json!({"spec": {"manualSelector": true, "selector": {}}}), "/spec/selector", json!({})),
        ("", "ServiceAccount", json!({"secrets": []}), "/secrets", json!(null)),
        (
            "rbac.authorization.k8s.io",
            "ClusterRole",
            json!({"aggregationRule": {}, "rules": []}),
            "/rules",
            json!(null),
        ),
        ("example.com", "Widget", json!({"spec": {"nullable": null}}), "/spec", json!({"nullable": null})),
    ] {
        let rendered = manifest(group, kind, template).to_value();
        assert_eq!(rendered.pointer(pointer).cloned().unwrap_or_default(), expected, "{kind}");
    }
}

#[test]
fn selector_overrides_apply_in_order_and_the_named_one_last() {
    let append = |text| json!([{"op": "add", "path": "/spec/args/-", "value": text}]);
    let spec = json!({"template": {"spec": {"args": []}}, "overrides": [
        {"clusterName": "a", "clusterOverrides": append("named")},
        {"clusterSelector": {"matchLabels": {"env": "prod"}}, "clusterOverrides": append("prod")},
        {"clusterOverrides": append("nobody")},
        {"clusterSelector": {}, "clusterOverrides": append("all")},
    ]});
    let args = |member| deployment(spec.clone(), &member).unwrap().to_value()["spec"]["args"].clone();
    assert_eq!(args(member("a", &[("env", "prod")])), json!(["prod", "all", "named"]));
    assert_eq!(args(member("b", &[])), json!(["all"]));
}

#[test]
fn overrides_that_make_sense_work() {
    let append = json!({"op": "add", "path": "/spec/args/-", "value": "z"});
    for (operations, pointer, expected) in [
        (json!([append, append]), "/spec/args", json!(["x", "y", "z", "z"])),
        (
            json!([{"path": "/spec/big", "value": 9_007_199_254_740_993_u64}]),
            "/spec/big",
            json!(9_007_199_254_740_993_u64),
        ),
        (json!([{"path": "/metadata/annotations/a", "value": "b"}]), "/metadata/annotations/a", json!("b")),
        (json!([{"path": "/metadata", "value": {"finalizers": ["f"]}}]), "/metadata/name", json!("web")),
        (json!([{"path": "/metadata/labels", "value": {}}]), "/metadata/labels", json!({MANAGED_LABEL: "true"})),
        (json!([{"path": "/apiVersion", "value": "apps/v2"}]), "/apiVersion", json!("apps/v2")),
        (
            json!([{"path": "/spec/host", "valueTemplate": "${cluster.name}.${cluster.labels.region}.${HOME}"}]),
            "/spec/host",
            json!("a.north.${HOME}"),
        ),
    ] {
        assert_eq!(overridden(operations.clone()).unwrap().pointer(pointer), Some(&expected), "{operations}");
    }
}

#[test]
fn overrides_that_do_not_are_refused_with_the_cause() {
    for (operations, words) in [
        (json!([{"path": "/metadata/name", "value": "web"}]), "cannot change which object"),
        (json!([{"path": "/metadata", "value": {"namespace": "kube-system"}}]), "the object's namespace"),
        (json!([{"path": "", "value": {"kind": "ClusterRole"}}]), "the object's kind"),
        (json!([{"path": "", "value": 3}]), "no object"),
        (json!([{"path": "/metadata", "value": {"ownerReferences": [{"uid": "1"}]}}]), "cannot set ownerReferences"),
        (json!([{"path": "/apiVersion", "value": "batch/v1"}]), "API group"),
        (json!([{"path": "/apiVersion", "value": "apps/v1/../../x"}]), "API group"),
        (json!([{"path": "/spec/a", "value": 1}, {"path": "/spec/a", "value": 2}]), "occurs twice"),
        (json!([{"path": "/spec/no/key", "value": 1}]), "clusterOverrides[0], path /spec/no/key: /spec/no does not"),
        (json!([{"op": "move", "path": "/spec"}]), "not an operation"),
        (json!([{"path": "/spec/a", "valueTemplate": "${cluster.labels.zone}"}]), "no label \"zone\""),
        (json!([{"path": "/spec/a", "valueTemplate": "${cluster.nam}"}]), "knows only"),
    ] {
        let problem = overridden(operations.clone()).unwrap_err();
        assert_eq!(problem.reason, Reason::ApplyOverridesFailed);
        assert!(problem.message.contains(words), "{operations}: {problem}");
    }
}

#[test]
fn a_bad_entry_fails_only_its_own_member() {
    let spec = json!({"overrides": [
        {"clusterName": "a"}, {"clusterName": "a"},
        {"clusterName": "b", "clusterOverrides": [{"path": "/kind", "value": "Job"}]},
    ]});
    let works = |name| deployment(spec.clone(), &member(name, &[])).is_ok();
    assert_eq!(["a", "b", "c"].map(works), [false, false, true]);
}

#[test]
fn an_override_beats_a_retained_field() {
    let spec = json!({
        "retainReplicas": true, "template": {"spec": {"replicas": 2}},
        "overrides": [{"clusterName": "a", "clusterOverrides": [{"path": "/spec/replicas", "value": 2}]}],
    });
    let [a, b] = ["a", "b"].map(|name| deployment(spec.clone(), &member(name, &[])).unwrap());
    assert_eq!((a.retained(), b.retained()), (&[][..], &[REPLICAS.into()][..]));
    assert_ne!(a.digest(), b.digest());
}

#[test]
fn a_pinned_cluster_ip_is_retained_but_headless_is_not() {
    let service = |ip| manifest("", "Service", json!({"spec": {"clusterIP": ip, "clusterIPs": [ip]}}));
    assert_eq!(service("10.0.0.9").retained(), ["/spec/clusterIP", "/spec/clusterIPs"].map(Box::from));
    assert!(service("None").retained().is_empty());
}

#[test]
fn equal_results_share_one_manifest() {
    let same = json!([{"path": "/data", "value": {"k": "v"}}]);
    let spec = json!({"overrides": [
        {"clusterName": "a", "clusterOverrides": same}, {"clusterName": "b", "clusterOverrides": same},
    ]});
    let (target, spec) = (target("", "ConfigMap"), decode_spec(&spec.to_string()).unwrap());
    let mut renderer = Renderer::new(&target, Some("shop"), "web", &spec);
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|name| renderer.render(&member(name, &[])).unwrap());
    assert!(Arc::ptr_eq(&a, &b) && Arc::ptr_eq(&c, &d) && !Arc::ptr_eq(&a, &c));
}

const FIELDS: &str = "kind|apiVersion|metadata|name|namespace|labels|annotations|uid|spec";

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), Just(json!(1)), "|x|v1|apps/v2|batch/v1".prop_map(Value::from)];
    leaf.prop_recursive(3, 12, 3, |inner| prop::collection::btree_map(FIELDS, inner, 0..3).prop_map(Value::from_iter))
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn nothing_changes_which_object_is_written(
        template in values(),
        operations in prop::collection::vec(("add|remove|replace", prop::collection::vec(FIELDS, 0..3), values()), 0..3),
    ) {
        let operations: Vec<Value> = operations.into_iter().map(|(op, path, value)| {
            json!({"op": op, "path": path.iter().map(|field| format!("/{field}")).collect::<String>(), "value": value})
        }).collect();
        let spec = json!({"template": template, "overrides": [{"clusterName": "a", "clusterOverrides": operations}]});
        if let Ok(manifest) = deployment(spec, &member("a", &[])) {
            let object = manifest.to_value();
            let metadata = &object["metadata"];
            prop_assert_eq!([&object["kind"], &metadata["namespace"], &metadata["name"]], ["Deployment", "shop", "web"]);
            prop_assert_eq!(&object["apiVersion"], &format!("apps/{}", manifest.version()));
            prop_assert_eq!(&metadata["labels"][MANAGED_LABEL], "true");
            prop_assert!(metadata.get("uid").is_none());
        }
    }
}
