//! Objects at each limit and beyond it, with `a` in push mode and `b` in pull mode.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, condition, eventually, federated, member_status, object};
use futures::future::join_all;
use http::Method;
use serde_json::{Value, json};

use crate::{fixtures::*, webhook::Port};

/// What the size of an object counts for a member with a name of one letter.
const STATUS_OF_ONE: usize = 201;

/// Makes a spec for these members that has this figure.
type Build = fn(&[&str], usize) -> Value;

/// The name of an object, the highest figure that is allowed, and the refusal of the next.
const WHOLE_OBJECT: [(&str, Build, usize, &str); 5] = [
    (
        "large",
        large,
        1_536_000,
        "limit of 1536000 bytes for its spec and its members' status (it has 1536001); split it",
    ),
    ("deep", deep, 100, "limit of 100 levels of nesting (it has 101); flatten it"),
    ("widespread", widespread, 5_000, "limit of 5000 members (it has 5001); place it on fewer"),
    ("patched", patched, 10_000, "limit of 10000 override entries (it has 10001); let members share"),
    ("varied", varied, 447, "limit of 134217728 bytes for all its different manifests (it has 1344"),
];

fn spec(members: &[&str], count: usize, overrides: Value) -> Value {
    let names = members.iter().map(ToString::to_string).chain((members.len()..count).map(unjoined));
    let clusters: Value = names.map(|name| json!({"name": name})).collect();
    json!({"template": {"data": {"mode": "first"}}, "placement": {"clusters": clusters}, "overrides": overrides})
}

fn unjoined(number: usize) -> String {
    format!("m{number}")
}

fn entry(member: &str, path: &str, value: impl Into<Value>) -> Value {
    json!({"clusterName": member, "clusterOverrides": [{"path": path, "value": value.into()}]})
}

/// An entry that differs from all others, for each member of the placement up to `count`.
fn entry_each(members: &[&str], count: usize) -> Value {
    let names = members.iter().map(ToString::to_string).chain((members.len()..count).map(unjoined));
    names.map(|name| entry(&name, "/data/member", name.as_str())).collect()
}

/// A member would not take so large a ConfigMap, so the bulk is for nobody.
fn large(members: &[&str], bytes: usize) -> Value {
    let padded = |length| spec(members, 0, json!([entry("nobody", "/data/pad", "x".repeat(length))]));
    padded(bytes - members.len() * STATUS_OF_ONE - padded(0).to_string().len())
}

fn deep(members: &[&str], levels: usize) -> Value {
    let mut spec = spec(members, 0, json!([]));
    // A member would refuse any field that is so deep, and `status` is left out of a copy.
    spec["template"]["status"] = (2..levels).fold(json!(1), |inner, _| json!({"a": inner}));
    spec
}

fn widespread(members: &[&str], count: usize) -> Value {
    spec(members, count, entry_each(members, 1_000))
}

fn patched(members: &[&str], count: usize) -> Value {
    spec(members, 0, (0..count).map(|number| json!({"clusterName": unjoined(number)})).collect())
}

fn varied(members: &[&str], count: usize) -> Value {
    let mut spec = spec(members, count, entry_each(members, count));
    spec["template"]["data"]["pad"] = "x".repeat(300_000).into();
    spec
}

fn declared(namespace: &str, name: &str, spec: Value) -> Value {
    let mut declared = federated(&settings(namespace, name), &[]);
    declared["spec"] = spec;
    declared
}

/// Such objects are too large to show when a wait fails, so this shows their conditions.
async fn wait_for_status(f: &Federation, declared: &Value, holds: impl Fn(&Value) -> bool) -> Value {
    let mut seen = Value::Null;
    let look = async || {
        seen = f.host.get(declared).await.unwrap();
        let is_current = seen["status"]["observedGeneration"] == seen["metadata"]["generation"];
        (is_current && holds(&seen), seen["metadata"]["name"].clone(), seen["status"]["conditions"].to_string())
    };
    eventually("the status is as expected", look, |(holds, ..)| *holds).await;
    seen
}

fn is_on(object: &Value, member: &str) -> bool {
    member_status(object, member).as_object().is_some_and(|entry| !entry.contains_key("status"))
}

async fn set_spec(f: &Federation, declared: &Value, spec: &Value) {
    f.host.metadata_only().patch(declared, json!([{"op": "replace", "path": "/spec", "value": spec}])).await;
}

async fn push_and_pull() -> (Federation, String) {
    let f = two_members().members(&["a"]).taking_agents().start().await;
    f.join_pull("b").await;
    f.wait_until_ready("b").await;
    let namespace = f.federated_namespace(&["a", "b"]).await;
    (f, namespace)
}

#[tokio::test]
async fn an_object_at_a_limit_is_delivered_and_one_beyond_it_is_refused_and_removes_nothing() {
    let (f, namespace) = push_and_pull().await;
    let is_refused = |object: &Value, words: &str| {
        let ready = condition(object, "Ready");
        ready["reason"] == "LimitExceeded" && ready["message"].as_str().unwrap().contains(words)
    };
    for (name, build, most, words) in WHOLE_OBJECT {
        let at_limit = declared(&namespace, name, build(&["a", "b"], most));
        f.host.metadata_only().create(&at_limit).await;
        let delivered = wait_for_status(&f, &at_limit, |object| is_on(object, "a") && is_on(object, "b")).await;
        let count = |list: &Value| list.as_array().unwrap().len();
        assert_eq!(count(&delivered["status"]["clusters"]), count(&at_limit["spec"]["placement"]["clusters"]));

        // The edit that goes too far also takes a member out.
        set_spec(&f, &at_limit, &build(&["a"], most + 1)).await;
        let refused = wait_for_status(&f, &at_limit, |object| is_refused(object, words)).await;
        assert_eq!(condition(&refused, "Stalled")["status"], "True");
        assert!(member_status(&refused, "b").is_object(), "{name} has lost its ledger");
    }
    assert_eq!(f.b.get(&settings(&namespace, "widespread")).await.unwrap()["data"]["member"], "b");

    // A manager that starts among such objects removes nothing either.
    f.manager.stop().await;
    Port::free().start(&f.manager, &[]);
    let rehearsal = format!("{}?dryRun=All", f.host.collection_path(&declared(&namespace, "", json!({}))).await);
    for (name, build, most, words) in WHOLE_OBJECT {
        let beyond = declared(&namespace, &format!("new-{name}"), build(&["a"], most + 1));
        let host = f.host.metadata_only();
        let answer = async || host.request(Method::POST, &rehearsal, "application/json", &beyond).await;
        assert_mentions(&eventually("it is refused", answer, |reply| reply.code == 403).await.body["message"], words);
    }
    // Members count also where a selector chooses them.
    let mut selecting = declared(&namespace, "selecting", large(&["a", "b"], 1_536_100));
    selecting["spec"]["placement"] = json!({"clusterSelector": {}});
    // The webhook admits the object if its read of the members is late.
    let code =
        async || f.host.metadata_only().request(Method::POST, &rehearsal, "application/json", &selecting).await.code;
    eventually("it is refused", code, |code| *code == 403).await;
    place(&f, &settings(&namespace, "flags"), &["a", "b"]).await;
    assert_no_deletes(&f);

    // Within the limit again, the edit counts. A deletion counts in any case.
    let (mended, deleted) = (settings(&namespace, "deep"), settings(&namespace, "patched"));
    set_spec(&f, &federated(&mended, &[]), &spec(&["a"], 0, json!([]))).await;
    f.host.delete(&federated(&deleted, &[])).await;
    join_all([(&f.b, &mended), (&f.b, &deleted), (&f.a, &deleted)].map(|(site, copy)| site.wait_until_gone(copy)))
        .await;
    assert!(f.a.get(&mended).await.is_some());
}

#[tokio::test]
async fn a_copy_beyond_a_limit_fails_only_its_member_and_the_largest_secret_arrives() {
    let (f, namespace) = push_and_pull().await;
    f.host.patch(&f.system_object("KubeFedCluster", "b"), label("k", Some(&"x".repeat(63)))).await;
    let keys = |count| (0..count).map(|key| json!({"path": format!("/data/{key}"), "value": ""})).collect::<Value>();
    let for_b = |operations: Value| spec(&["a", "b"], 0, json!([{"clusterName": "b", "clusterOverrides": operations}]));
    let filled = |path, times| json!([{"path": path, "valueTemplate": "${cluster.labels.k}".repeat(times)}]);
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
    let deeper = json!([{"path": "/a", "value": nested(60)}, {"path": "/a".repeat(60), "value": nested(41)}]);

    let target = settings(&namespace, "flags");
    let flags = deliver(&f, &declared(&namespace, "flags", for_b(keys(1_000)))).await;
    let kept = f.b.get(&target).await.unwrap();
    assert_eq!(kept["data"].as_object().unwrap().len(), 1_001);
    for (round, (operations, reason, words)) in [
        (keys(1_001), "LimitExceeded", "limit of 1000 override operations (it has 1001)"),
        (filled("/data/grown", 50_000), "LimitExceeded", "limit of 3145728 bytes (it has 3150"),
        (deeper, "LimitExceeded", "limit of 100 levels of nesting (it has 101)"),
        // With its version beside it, this manifest would not fit in a message.
        (filled("/apiVersion", 40_000), "ApplyOverridesFailed", "apiVersion must"),
    ]
    .into_iter()
    .enumerate()
    {
        let mut spec = for_b(operations);
        spec["template"]["data"]["mode"] = round.to_string().into();
        set_spec(&f, &flags, &spec).await;
        let fails = |object: &Value| is_on(object, "a") && member_status(object, "b")["status"] == reason;
        assert_mentions(&member_status(&wait_for_status(&f, &flags, fails).await, "b")["message"], words);
        assert_eq!(f.a.get(&target).await.unwrap()["data"], spec["template"]["data"]);
    }
    let bottomless = declared(&namespace, "bottomless", deep(&["a"], 200));
    f.host.metadata_only().create(&bottomless).await;
    let waited = ["wait", "fcm/bottomless", "-n", &namespace, "--for=condition=Stalled"];
    f.kubectl(waited).await.success();
    f.cli(["install", "--no-workload"]).await.success();
    f.host.delete(&bottomless).await;
    f.host.wait_until_gone(&bottomless).await;

    for op in ["copy", "move", "test"] {
        let unknown = declared(&namespace, op, for_b(json!([{"op": op, "path": "/data/twice"}])));
        assert_eq!(f.host.try_create(&unknown).await.code, 422);
    }

    let mut secret = object("v1", "Secret", &namespace, "release");
    secret["data"] = json!({"k": BASE64_STANDARD.encode(vec![7; 1 << 20])});
    let largest = federated(&secret, &["a", "b"]);
    f.host.metadata_only().create(&largest).await;
    wait_for_status(&f, &largest, is_propagated).await;
    for member in [&f.a, &f.b] {
        assert!(member.get(&secret).await.unwrap()["data"] == secret["data"]);
    }
    assert_eq!(f.b.get(&target).await, Some(kept));
}

#[tokio::test]
async fn an_object_whose_annotations_leave_no_room_for_status_gets_an_event() {
    let (f, namespace) = start().await;
    let bulk = json!([entry("nobody", "/data/pad", "x".repeat(1_270_000))]);
    let mut crowded = declared(&namespace, "crowded", spec(&["a"], 1_000, bulk));
    crowded["metadata"]["annotations"] = json!({"notes": "x".repeat(260_000)});
    f.host.metadata_only().create(&crowded).await;

    let events = object("v1", "Event", &namespace, "");
    let says_so = |event: &Value| {
        event["reason"] == "StatusRefused" && event["message"].as_str().unwrap().contains("shorten its annotations")
    };
    eventually("there is a warning", async || f.host.list(&events).await, |events| events.iter().any(says_so)).await;
    f.host.metadata_only().patch(&crowded, annotate("notes", None)).await;
    wait_for_status(&f, &crowded, |object| is_on(object, "a")).await;
}
