//! The ways in which a FederatedSecret can fail. Each has objects of its own, so that all can run at once.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{
    Federation, Relay, Request, Visitor, condition, eventually, federated, member_status, object,
};
use serde_json::{Value, json};

use super::{super::fixtures::*, deliverer, echo};
use crate::{
    canary::{PIN, WORD, encoded},
    webhook::{Port, configuration, wait_until_guarded},
};

pub fn secret(namespace: &str, name: &str) -> Value {
    let mut secret = object("v1", "Secret", namespace, name);
    (secret["data"], secret["stringData"]) = (json!({"key": encoded(WORD)}), json!({"password": WORD}));
    secret
}

/// With the canary in its data, its stringData and an override.
fn declared(namespace: &str, name: &str) -> Value {
    with_override(namespace, name, json!({"path": "/stringData/local", "value": WORD}))
}

fn with_override(namespace: &str, name: &str, operation: Value) -> Value {
    let mut declared = federated(&secret(namespace, name), &["a"]);
    declared["spec"]["overrides"] = json!([{"clusterName": "a", "clusterOverrides": [operation]}]);
    declared
}

fn new_password() -> Value {
    json!({"spec": {"template": {"stringData": {"password": format!("new {WORD}")}}}})
}

async fn fails(f: &Federation, declared: &Value, reason: &str, words: &str) {
    let says_so = |object: &Value| {
        let entry = member_status(object, "a");
        entry["status"] == reason && entry["message"].as_str().is_some_and(|message| message.contains(words))
    };
    f.host.wait_for(declared, says_so).await;
}

/// An object that we refuse ourselves, with the reason and some of the words.
pub type Faulty = (Value, &'static str, &'static str);

pub async fn store_faulty(f: &Federation, namespace: &str) -> Vec<Faulty> {
    let (template, overrides) = ("ComputeResourceFailed", "ApplyOverridesFailed");
    let unclosed = format!("${{cluster.labels.ring password={WORD} home=${{HOME}}");
    let mut faulty = Vec::new();
    for (number, (operation, reason, words)) in [
        (json!({"path": "/data/key", "value": format!("{WORD}!")}), template, "is not base64"),
        (json!({"path": "/stringData/password", "value": [WORD, PIN]}), template, "must be a string"),
        (json!({"path": "/data/key", "value": PIN}), template, "is not base64"),
        (json!({"path": "/stringData", "value": {format!("password={WORD}"): ""}}), template, "is invalid"),
        (json!({"path": "/stringData", "value": WORD}), template, "must be maps"),
        (json!({"path": "/no/such", "value": WORD}), overrides, "does not exist"),
        (json!({"path": "/data/key/deeper", "value": WORD}), overrides, "neither an object nor a list"),
        (json!({"path": "/metadata/name", "value": WORD}), overrides, "which object this is"),
        (json!({"path": "/apiVersion", "value": format!("{WORD}/v1")}), overrides, "API group"),
        (json!({"path": "", "value": WORD}), overrides, "leave no object"),
        (json!({"path": "/stringData/x", "valueTemplate": format!("${{cluster.{WORD}}}")}), overrides, "knows only"),
        (json!({"path": "/stringData/x", "valueTemplate": unclosed}), overrides, "label"),
    ]
    .into_iter()
    .enumerate()
    {
        let declared = with_override(namespace, &format!("faulty-{number}"), operation);
        f.host.create(&declared).await;
        faulty.push((declared, reason, words));
    }
    faulty
}

/// In status, and in the webhook, whose answers it returns.
pub async fn our_own_refusals(f: &Federation, port: &Port, faulty: &[Faulty]) -> String {
    let namespace = faulty[0].0["metadata"]["namespace"].as_str().unwrap();
    wait_until_guarded(f, namespace).await;
    let hooks = f.host.get(&configuration(&f.system_namespace)).await.unwrap();
    let bundle = BASE64_STANDARD.decode(hooks["webhooks"][0]["clientConfig"]["caBundle"].as_str().unwrap()).unwrap();
    let webhook = Visitor::new(port.address()).trusting(&String::from_utf8(bundle).unwrap(), "127.0.0.1");
    let ask = async |object: &Value, words: &str| {
        let resource = json!({"group": "types.kubefed.io", "resource": "federatedsecrets"});
        let review = json!({"request": {"uid": "1", "resource": resource, "object": object}});
        let answer = async || webhook.post("/admit", &review).await.unwrap().text();
        eventually(&format!("the webhook says {words:?}"), answer, |answer| answer.contains(words)).await
    };
    let mut answers = String::new();
    for (declared, reason, words) in faulty {
        fails(f, declared, reason, words).await;
        answers += &ask(declared, words).await;
    }

    // The CRD keeps these out, and one that somebody else has made may not.
    let mut mistyped = declared(namespace, "mistyped");
    mistyped["spec"]["overrides"][0]["clusterOverrides"] = WORD.into();
    let testing = with_override(namespace, "testing", json!({"op": "test", "path": "/data/key", "value": WORD}));
    for (declared, words) in [(mistyped, "cannot be decoded"), (testing, "is not an operation")] {
        assert_eq!(f.host.try_create(&declared).await.code, 422);
        answers += &ask(&declared, words).await;
    }
    answers + &webhook.post("/admit", &json!({"request": WORD})).await.unwrap().text()
}

pub async fn refusals_of_a_member(f: &Federation, namespace: &str) {
    let mut direct = secret(namespace, "direct");
    direct["type"] = PIN.into();
    assert_mentions(f.a.try_apply(&direct).await.body, &PIN.to_string());
    for (name, operation, words) in [
        ("number", json!({"path": "/type", "value": PIN}), "500"),
        ("list", json!({"path": "/type", "value": [WORD]}), "500"),
        ("flag", json!({"path": "/immutable", "value": WORD}), "500"),
        ("typed", json!({"path": "/type", "value": "kubernetes.io/tls"}), "422 Invalid for data[tls.crt]"),
    ] {
        let declared = f.host.create(&with_override(namespace, name, operation)).await;
        fails(f, &declared, "CreationFailed", words).await;
    }

    let unknown = f.host.create(&with_override(namespace, "unknown", json!({"path": "/pasword", "value": WORD}))).await;
    fails(f, &unknown, "CreationFailed", "does not know /pasword").await;

    let sealed = deliver(f, &with_override(namespace, "sealed", json!({"path": "/immutable", "value": true}))).await;
    f.host.patch(&sealed, new_password()).await;
    fails(f, &sealed, "UpdateFailed", "a field cannot be changed").await;
    let before = uid_in(&f.a, &secret(namespace, "sealed")).await;
    f.host.patch(&sealed, annotate("kubefed.io/on-immutable", Some("Recreate"))).await;
    f.a.wait_for(&secret(namespace, "sealed"), |copy| Some(uid(copy)) != before).await;
}

/// It refuses the operation that a Secret's label names, and quotes the Secret wherever an answer has room.
pub async fn refusals_of_a_members_webhook(f: &Federation, namespace: &str) {
    let webhook = Relay::start(f.a.plane.access()).await;
    webhook.on(|_| true).answer(|review| {
        let request = &review.json()["request"];
        let secret = &request[if request["oldObject"].is_null() { "object" } else { "oldObject" }];
        let causes = json!([{"field": WORD, "message": WORD}, {"field": format!("data[{WORD}]")}]);
        let status = json!({"code": 403, "message": secret.to_string(), "reason": WORD, "details": {"causes": causes}});
        let allowed = secret["metadata"]["labels"]["refuse"] != request["operation"];
        let response = json!({"uid": request["uid"], "allowed": allowed, "status": status, "warnings": [echo()]});
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    });
    let mut hooks = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "policy");
    hooks["webhooks"] = json!([{
        "name": "policy.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": webhook.access().url, "caBundle": encoded(&webhook.access().ca_pem)},
        "objectSelector": {"matchExpressions": [{"key": "refuse", "operator": "Exists"}]},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["*"]}],
    }]);
    f.a.create(&hooks).await;
    let trial = async || {
        let mut trial = secret(namespace, &federation_testkit::unique("trial"));
        trial["metadata"]["labels"] = json!({"refuse": "CREATE"});
        f.a.try_create(&trial).await.body.to_string()
    };
    eventually("the webhook quotes", trial, |answer| answer.contains("denied") && answer.contains(WORD)).await;

    let refusing = |name, operation| {
        let mut declared = declared(namespace, name);
        declared["spec"]["template"]["metadata"] = json!({"labels": {"refuse": operation}});
        declared
    };
    let uncreated = f.host.create(&refusing("uncreated", "CREATE")).await;
    let unchanged = f.host.patch(&deliver(f, &refusing("unchanged", "UPDATE")).await, new_password()).await;
    let undeleted = deliver(f, &refusing("undeleted", "DELETE")).await;
    let unreleased = deliver(f, &refusing("unreleased", "UPDATE")).await;
    f.host.patch(&unreleased, annotate("kubefed.io/orphan", Some("true"))).await;
    f.host.delete(&unreleased).await;
    f.host.delete(&undeleted).await;
    for (declared, reason) in [
        (uncreated, "CreationFailed"),
        (unchanged, "UpdateFailed"),
        (undeleted, "DeletionFailed"),
        (unreleased, "LabelRemovalFailed"),
    ] {
        fails(f, &declared, reason, "answered 403").await;
    }
    f.a.delete(&hooks).await;
}

/// The host's own admission sees the whole FederatedSecret when we write its finalizer or its status.
pub async fn refusals_of_the_host(f: &Federation, namespace: &str) {
    let refuse = |name: &'static str, method: &'static str, part: &'static str| {
        let chosen = move |it: &Request| it.method == method && it.name == name && it.subresource == part;
        f.host.relay.on(chosen).fail_with(500, &echo())
    };
    refuse("unfinalized", "PATCH", "");
    let unfinalized = f.host.create(&declared(namespace, "unfinalized")).await;
    f.host.wait_for(&unfinalized, |object| condition(object, "Ready")["reason"] == "EnsureFinalizerError").await;
    let unreported = refuse("unreported", "PATCH", "status");
    f.host.create(&declared(namespace, "unreported")).await;
    unreported.wait_for_hits(1).await;
    f.manager.wait_for_log("cannot write the status").await;

    let unconfirmed = deliver(f, &declared(namespace, "unconfirmed")).await;
    refuse("unconfirmed", "GET", "");
    f.host.delete(&unconfirmed).await;
    fails(f, &unconfirmed, "DeletionFailed", "until the host confirms").await;
}

pub async fn conflicts_and_drift(f: &Federation, namespace: &str) {
    for (name, marks, reason) in [
        ("opted-out", json!({"labels": {MANAGED: "false"}}), "ManagedLabelFalse"),
        ("theirs", json!({"labels": {MANAGED: "true"}, "annotations": {SOURCE: "other/uid/1"}}), "OwnedElsewhere"),
    ] {
        f.a.patch(&f.a.create(&secret(namespace, name)).await, json!({"metadata": marks})).await;
        fails(f, &f.host.create(&declared(namespace, name)).await, reason, "").await;
    }
    f.a.relay.on(|request| request.is_write() && request.name == "contested").fail_with(409, &echo());
    fails(f, &f.host.create(&declared(namespace, "contested")).await, "CreationFailed", "answered 409").await;

    deliver(f, &declared(namespace, "drifting")).await;
    let (mut copy, drifted) = (object("v1", "Secret", namespace, "drifting"), format!("drifted {WORD}"));
    let is_repaired = |copy: &Value| copy["data"]["password"] == encoded(WORD);
    f.a.patch(&copy, json!({"data": {"password": encoded(&drifted)}})).await;
    f.a.wait_for(&copy, is_repaired).await;
    deliverer(f).wait_for_log("undid a change to a copy").await;
    // Only the values show this one.
    copy["stringData"] = json!({"password": drifted});
    assert!(!is_repaired(&f.a.as_manager("rival").apply(&copy).await));
    f.a.wait_for(&copy, is_repaired).await;
}

pub async fn false_answers(f: &Federation, namespace: &str) {
    let write_of = |name: &'static str| move |request: &Request| request.is_write() && request.name == name;
    f.a.relay.on(write_of("garbled")).answer(|_| json!({"metadata": {"generation": WORD, "labels": PIN}}));
    fails(f, &f.host.create(&declared(namespace, "garbled")).await, "CreationFailed", "not the expected JSON").await;

    // No real Secret has a status to collect.
    let with_status = f.a.relay.on(write_of("telling")).answer(|request| {
        let mut copy = request.json();
        (copy["metadata"]["uid"], copy["status"]) = ("1".into(), json!({"seen": copy["data"]}));
        copy
    });
    let telling = deliver(f, &declared(namespace, "telling")).await;
    assert!(with_status.hits() > 0 && member_status(&telling, "a").is_object());
}
