//! A member that has been off for longer than its certificate, and several signers, have lasted.

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_link::{transport::Destination, wire::ToAgent};
use federation_runtime::pki::{Certificate, Identity, NewKey, mutual, now};
use federation_testkit::{Federation, Site, condition, eventually, is_ready};
use serde_json::{Value, json};

use super::{fixtures::*, stand_in::StandIn};

const DAY: i64 = 86_400;

async fn signer(f: &Federation) -> Identity {
    let stored = f.host.get(&secret(f, "federation-signer")).await.unwrap();
    Identity::from_pem(entry(&stored, "tls.crt").as_bytes(), entry(&stored, "tls.key").as_bytes()).unwrap()
}

/// Has the manager promote a new signer at once, and forget the one before it, as it does when that has expired.
async fn replace_signer(f: &Federation) {
    let (next, encode) =
        (Identity::new_signer("next", now(), 365 * DAY).unwrap(), |text: &str| BASE64_STANDARD.encode(text));
    let (chain, key) = (encode(&next.chain_pem()), encode(next.key_pem()));
    let data = json!({"next.crt": chain, "next.key": key, "next.announced": encode("1"), "ca.crt": chain});
    f.host.patch(&secret(f, "federation-signer"), json!({"data": data})).await;
    eventually("the next signer signs", async || signer(f).await, |signer| *signer == next).await;
    let serves = async || {
        let tls = mutual::client(None, std::slice::from_ref(&next.certificate)).unwrap();
        Destination::new(&f.agent_address.to_string(), None).unwrap().open(tls).await.is_ok()
    };
    eventually("the port has its certificate", serves, |serves| *serves).await;
}

/// A certificate with the subject of `like`, which expired so many days ago.
fn expired(signer: &Identity, like: &Identity, days: i64) -> Identity {
    let (key, subject) = (NewKey::generate().unwrap(), like.certificate.common_name().unwrap());
    let made = now() - (days + 7) * DAY;
    key.certified(&signer.issue_for_client(&subject, &key.public_key(), made, 7 * DAY).unwrap()).unwrap()
}

/// Stops the member's agent, and leaves in the member and on the host what they would hold after 100 days of that.
async fn switch_off(f: &Federation, member: &Site) -> StandIn {
    member.agent.stop().await;
    let identity = expired(&signer(f).await, &StandIn::of(f, member).await.identity.unwrap(), 93);
    let [chain, key] = [&identity.chain_pem(), identity.key_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    member.patch(&secret(f, "member-agent-identity"), json!({"data": {"tls.crt": chain, "tls.key": key}})).await;
    StandIn::of(f, member).await
}

async fn backdate_last_contact(f: &Federation, member: &str) {
    let time = |days| k8s_openapi::jiff::Timestamp::from_second(now() - days * DAY).unwrap().to_string();
    let agent = json!({"lastContactTime": time(100), "certificateExpiryTime": time(93)});
    f.host
        .patch_subresource(&f.system_object("KubeFedCluster", member), "status", json!({"status": {"agent": agent}}))
        .await;
}

fn asking(caller: &StandIn) -> StandIn {
    caller.saying(|hello| hello.readmission_key = NewKey::generate().unwrap().public_key())
}

async fn is_shut_out(caller: &StandIn) -> bool {
    let tls = mutual::client(caller.identity.as_ref(), &caller.authorities).unwrap();
    Destination::new(&caller.manager.to_string(), None).unwrap().open(tls).await.is_err()
}

fn request(cluster: &Value) -> Option<&str> {
    cluster["status"]["agent"]["readmissionRequests"][0].as_str()
}

#[tokio::test]
async fn one_approval_on_the_host_lets_a_member_in_again_and_nobody_else() {
    let (f, namespace) = start().await;
    let (target, cluster) = (settings(&namespace, "flags"), f.system_object("KubeFedCluster", "a"));
    let declared = place(&f, &target, &["*"]).await;
    let (a, b, first_signer) = (switch_off(&f, &f.a).await, switch_off(&f, &f.b).await, signer(&f).await);
    f.host.wait_for(&cluster, |cluster| !is_ready(cluster)).await;
    f.manager.stop().await;
    for member in ["a", "b"] {
        backdate_last_contact(&f, member).await;
    }
    f.manager.start();
    for _ in 0..3 {
        replace_signer(&f).await;
    }
    let trusted = entry(&f.host.get(&secret(&f, "federation-signer")).await.unwrap(), "ca.crt");
    assert!(!Certificate::all_in(trusted.as_bytes()).unwrap().contains(&first_signer.certificate));
    f.host.patch(&declared, set_mode("second")).await;
    f.cli(["readmit", "a"]).await.failure("no agent has asked");

    // Neither a stranger nor a former signer gets past TLS, and an earlier certificate of the member cannot ask.
    let (own, stranger) = (a.identity.clone().unwrap(), Identity::new_signer("stranger", now(), DAY).unwrap());
    let holding = |identity| asking(&StandIn { identity: Some(identity), ..a.clone() });
    assert!(is_shut_out(&holding(expired(&stranger, &own, 93))).await);
    assert!(is_shut_out(&holding(expired(&first_signer, &own, -1))).await);
    assert_mentions(holding(expired(&first_signer, &own, 101)).refusal().await.message, "with a later certificate");
    assert_mentions(asking(&StandIn { hello: a.hello.clone(), ..b.clone() }).refusal().await.message, "another name");
    assert!(a.refusal().await.has_expired);

    f.a.agent.start();
    let waiting = f.host.wait_for(&cluster, |cluster| request(cluster).is_some()).await;
    let id = request(&waiting).unwrap();
    assert_eq!(condition(&waiting, "Ready")["reason"], "AwaitingReadmission");
    f.a.agent.wait_for_log(&format!("federation readmit a --request {id}")).await;
    assert_mentions(f.cli(["status"]).await.success(), "federation readmit a");
    assert_mentions(f.cli(["doctor"]).await.stdout, "federation readmit a");
    drift_is_undone(&f.a, &target, "first").await;
    f.cli(["readmit", "a", "--request", "another"]).await.failure("nothing was approved");
    f.cli(["readmit", "a", "--dry-run"]).await.success();
    assert_eq!(f.host.get(&cluster).await.unwrap()["metadata"]["annotations"]["kubefed.io/readmit"], Value::Null);

    // The approval waits for its agent, and is of no use with another key.
    f.a.agent.stop().await;
    f.cli(["readmit", "a", "--request", id, "--timeout=0"]).await.success();
    assert_mentions(f.cli(["doctor"]).await.stdout, "has been approved");
    assert!(matches!(asking(&a).call().await.0, ToAgent::Refusal(_)));
    f.host.wait_for(&cluster, |cluster| cluster["status"]["agent"]["readmissionRequests"][1].is_string()).await;
    f.cli(["readmit", "a"]).await.failure("nothing was approved");
    assert_mentions(f.cli(["doctor"]).await.stdout, "several callers");
    f.a.agent.start();
    f.a.wait_for(&target, |copy| copy["data"]["mode"] == "second").await;
    f.host.wait_for(&cluster, |cluster| is_ready(cluster) && request(cluster).is_none()).await;
    assert_mentions(asking(&a).refusal().await.message, "with a later certificate");

    // A member that was unjoined meanwhile learns so, even if its name is in use again.
    f.host.delete(&f.system_object("KubeFedCluster", "b")).await;
    f.host.wait_until_gone(&f.system_object("KubeFedCluster", "b")).await;
    let mut namesake = f.system_object("KubeFedCluster", "b");
    namesake["spec"] = json!({"mode": "Pull"});
    f.host.create(&namesake).await;
    f.b.agent.start();
    f.b.agent.wait_for_log("revoked, and leaving the copies as they are").await;
    f.cli(["readmit", "b"]).await.failure("no agent has asked");

    // Deleting the signer ends the lineage, so neither end knows the other any more.
    f.host.delete(&secret(&f, "federation-signer")).await;
    let anonymous = StandIn { identity: None, ..a.clone() };
    eventually("the server is a stranger", async || is_shut_out(&anonymous).await, |is_out| *is_out).await;
    let authorities = vec![signer(&f).await.certificate];
    assert!(is_shut_out(&StandIn { authorities, ..a }).await);
}
