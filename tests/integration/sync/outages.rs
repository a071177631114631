//! A member that fails for a while, and comes back.

use std::time::Duration;

use federation_testkit::{Request, condition, eventually, is_ready};
use http::Method;
use serde_json::{Value, json};

use super::fixtures::*;

fn is_probe(request: &Request) -> bool {
    request.path == "/healthz"
}

#[tokio::test]
async fn thresholds_count_in_a_row_and_a_restart_flips_nothing() {
    // So that a probe waits for an agent that has yet to call the new manager.
    let f = two_members().members(&["a"]).config(json!({"clusterHealthCheck": {"timeout": "1m"}})).start().await;
    let published = || {
        let writes = f.host.relay.requests_where(|it| it.resource == "kubefedclusters" && it.subresource == "status");
        Vec::from_iter(writes.iter().map(Request::json))
    };
    let recovered = async || {
        f.a.relay.forget_requests();
        let good_probes =
            async || f.a.relay.requests_where(|request| is_probe(request) && request.code == Some(200)).len();
        eventually("probes succeed again", good_probes, |count| *count >= 2).await;
    };
    f.forget_requests();
    for restart in [false, false, true] {
        if restart {
            f.manager.stop().await;
        }
        let failures = f.a.relay.on(is_probe).times(2).fail(500);
        if restart {
            f.manager.start();
        }
        failures.wait_for_hits(2).await;
        recovered().await;
    }
    assert_eq!(published(), [Value::Null; 0]);

    f.a.relay.on(is_probe).times(3).fail(500);
    let flips = eventually("it flips and flips back", async || published(), |writes| writes.len() == 2).await;
    assert_eq!(condition(&flips[0], "Offline")["reason"], "ClusterNotReachable");
    assert_eq!(condition(&flips[1], "Ready")["status"], "True");

    let failing = f.a.relay.on(is_probe).fail(500);
    f.host.wait_for(&f.system_object("KubeFedCluster", "a"), |cluster| !is_ready(cluster)).await;
    f.forget_requests();
    f.manager.restart().await;
    failing.wait_for_hits(failing.hits() + 3).await;
    let says_ready = |write: &Value| condition(write, "Ready")["status"] == "True";
    assert!(!published().iter().any(says_ready), "{:?}", published());
    assert!(!is_ready(&f.host.get(&f.system_object("KubeFedCluster", "a")).await.unwrap()));

    // The record would have shown a flip.
    failing.lift();
    eventually("the recovery is published", async || published(), |writes| writes.iter().any(says_ready)).await;
}

#[tokio::test]
async fn a_deletion_that_no_watch_can_replay_is_undone_and_retries_back_off_meanwhile() {
    // The member stays ready, so that its channel lasts and has to find the loss itself.
    let patient = json!({"clusterHealthCheck": {"failureThreshold": 10_000}});
    let (f, namespace) = with_namespace(two_members().members(&["c"]).config(patient)).await;
    let (member, target) = (&f.c, settings(&namespace, "flags"));
    place(&f, &target, &["c"]).await;
    let copy = member.get(&target).await.unwrap();

    let follows = |request: &Request| request.resource == "configmaps" && request.name.is_empty();
    member.relay.on(follows).times(4).fail(503);
    let blind = member.relay.on(follows).stall();
    member.relay.forget_requests();
    member.relay.cut_connections();
    member.relay.wait_for_request(follows).await;
    member.delete(&target).await;
    member.compact_etcd().await;
    member.restart_api_server().await;
    let seen = copy["metadata"]["resourceVersion"].as_str().unwrap();
    let past = format!("/api/v1/configmaps?resourceVersion={seen}&resourceVersionMatch=Exact&limit=1");
    let replay = async || member.request(Method::GET, &past, "application/json", &Value::Null).await.code;
    eventually("the past is gone", replay, |code| *code == 410).await;

    blind.wait_for_hits(1).await;
    let tries = member.relay.requests_where(follows);
    let pauses = Vec::from_iter(tries.windows(2).take(4).map(|pair| pair[1].arrived - pair[0].arrived));
    // A busy machine only makes them longer.
    let least = [375, 750, 1500, 3000].map(Duration::from_millis);
    assert!(pauses.iter().zip(least).all(|(pause, least)| *pause >= least), "{pauses:?}");

    assert_eq!(member.get(&target).await, None);
    blind.lift();
    assert_ne!(uid(&member.wait_for(&target, |_| true).await), uid(&copy));
    assert_no_deletes(&f);
}
