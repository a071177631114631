//! The manager's certificates, as the host's API server and a fresh TLS client see them.

use std::{
    collections::BTreeSet,
    fs,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_runtime::pki::{Certificate, Identity};
use federation_testkit::{Federation, Visitor, condition, eventually, eventually_within, object};
use serde_json::{Value, json};

use crate::{
    fixtures::assert_mentions,
    membership::{bare_host, text},
    webhook::{Port, configuration, is_guarded, wait_until_guarded},
};

fn secret(f: &Federation, name: &str) -> Value {
    object("v1", "Secret", &f.system_namespace, name)
}

async fn bundle(f: &Federation) -> String {
    let stored =
        f.host.wait_for(&object("v1", "ConfigMap", &f.system_namespace, "federation-ca-bundle"), |_| true).await;
    text(&stored["data"]["ca.crt"]).into()
}

/// Whether a new connection succeeds for a client that trusts only this bundle.
async fn is_accepted(port: &Port, bundle: &str) -> bool {
    Visitor::new(port.address()).trusting(bundle, "127.0.0.1").try_get("/livez").await.is_ok()
}

async fn wait_until_accepted(port: &Port, bundle: &str) {
    eventually("the certificate is accepted", async || is_accepted(port, bundle).await, |accepted| *accepted).await;
}

/// An authority and a certificate for loopback, both made `age` seconds ago and valid for an hour.
fn issue(age: i64) -> (Identity, Identity) {
    let made = i64::try_from(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()).unwrap() - age;
    let authority = Identity::new_signer("elsewhere", made, 3600).unwrap();
    let server = authority.issue_for_server(&["127.0.0.1".into()], made, 3600).unwrap();
    (authority, server)
}

#[tokio::test]
async fn three_lifetimes_and_a_change_of_signer_fail_no_request_on_either_replica() {
    let (f, ports) = (bare_host().await, [Port::free(), Port::free()]);
    let (standby, lifetimes) = (f.manager.replica(), ["--cert-lifetime=10s", "--signer-lifetime=30s"]);
    f.manager.start_with(|command| command.args(ports[0].flags(&ports[1])).args(lifetimes));
    let first = bundle(&f).await;
    ports[1].start(&standby, &lifetimes);
    wait_until_guarded(&f, &f.system_namespace).await;

    let (mut served, mut sizes) = (BTreeSet::new(), Vec::new());
    let observe = async || {
        let bundle = bundle(&f).await;
        assert!(is_accepted(&ports[0], &bundle).await && is_accepted(&ports[1], &bundle).await);
        assert!(is_guarded(&f, &f.system_namespace).await, "the API server could not call the standby");
        served.insert(f.host.get(&secret(&f, "federation-serving-cert")).await.unwrap()["data"]["tls.crt"].to_string());
        sizes.push(Certificate::all_in(bundle.as_bytes()).unwrap().len());
        bundle
    };
    let has_left = |bundle: &String| !bundle.contains(&first);
    let last =
        eventually_within(Duration::from_secs(60), "the first signer leaves the bundle", observe, has_left).await;
    sizes.dedup();
    assert_eq!(sizes, [1, 2, 1]);
    assert!(served.len() >= 4, "only {} certificates were issued", served.len());
    assert!(!is_accepted(&ports[1], &first).await);
    let is_current = |found: &Value| found["webhooks"][0]["clientConfig"]["caBundle"] == BASE64_STANDARD.encode(&last);
    f.host.wait_for(&configuration(&f.system_namespace), is_current).await;
    for (certificate, life) in [("serving", 10.0), ("signer", 30.0)] {
        let series = format!("federation_certificate_seconds_left{{certificate=\"{certificate}\"}}");
        let left = standby.port("metrics").await.metric(&series).await.unwrap();
        assert!(left > 0.0 && left <= life, "{series} is {left}");
    }
    assert!(!f.manager.log().contains("PRIVATE KEY") && !standby.log().contains("rotated the certificates"));
}

#[tokio::test]
async fn expired_lost_and_provided_certificates_are_replaced_while_the_manager_runs() {
    let (f, port) = (bare_host().await, Port::free());
    let (old_signer, old_server) = issue(7200);
    for (name, identity) in [("federation-signer", &old_signer), ("federation-serving-cert", &old_server)] {
        let mut stored = secret(&f, name);
        stored["stringData"] =
            json!({"tls.crt": identity.chain_pem(), "tls.key": identity.key_pem(), "ca.crt": old_signer.chain_pem()});
        f.host.create(&stored).await;
    }
    let folder = f.scratch().join("certificates");
    let flags = ["--cert-dir", folder.to_str().unwrap(), "--degraded-inertia=0s"];
    port.start(&f.manager, &flags);
    wait_until_guarded(&f, &f.system_namespace).await;
    let first = bundle(&f).await;
    assert!(!first.contains(&old_signer.chain_pem()));

    f.settle().await;
    f.manager.stop().await;
    f.forget_requests();
    port.start(&f.manager, &flags);
    wait_until_guarded(&f, &f.system_namespace).await;
    f.settle().await;
    let writes = f.writes();
    assert!(writes.iter().all(|(_, write)| write.resource == "kubefedconfigs"), "{writes:?}");

    // Deleting the signer withdraws the trust in it.
    let (signer, config) = (secret(&f, "federation-signer"), f.system_object("KubeFedConfig", "kubefed"));
    let theirs = json!({"matchExpressions": [{"key": "unguarded", "operator": "DoesNotExist"}]});
    let narrow = json!([{"op": "replace", "path": "/webhooks/0/namespaceSelector", "value": theirs}]);
    let narrowed = f.host.patch(&configuration(&f.system_namespace), narrow).await;
    f.host.patch(&signer, json!({"metadata": {"finalizers": ["example.com/backup"]}})).await;
    f.host.delete(&signer).await;
    f.host.wait_for(&config, |found| condition(found, "Degraded")["reason"] == "RotationFailed").await;
    f.host.patch(&signer, json!({"metadata": {"finalizers": null}})).await;
    let own = eventually("the bundle is new", async || bundle(&f).await, |bundle| !bundle.contains(&first)).await;
    wait_until_accepted(&port, &own).await;
    let is_renewed = |found: &Value| found["webhooks"][0]["clientConfig"] != narrowed["webhooks"][0]["clientConfig"];
    assert_eq!(f.host.wait_for(&narrowed, is_renewed).await["webhooks"][0]["namespaceSelector"], theirs);
    f.host.delete(&narrowed).await;
    f.host.wait_for(&narrowed, |found| found["metadata"]["uid"] != narrowed["metadata"]["uid"]).await;
    wait_until_guarded(&f, &f.system_namespace).await;

    fs::create_dir(&folder).unwrap();
    let write = |name: &str, content: &str| fs::write(folder.join(name), content).unwrap();
    let mut provided = String::new();
    for has_authority in [false, true] {
        let (authority, server) = issue(0);
        write("tls.crt", &server.chain_pem());
        write("tls.key", server.key_pem());
        provided = authority.chain_pem();
        if has_authority {
            write("ca.crt", &provided);
        }
        let observe = async || {
            assert!(is_guarded(&f, &f.system_namespace).await, "a call failed during the change");
            is_accepted(&port, &provided).await
        };
        eventually("the provided certificate is served", observe, |accepted| *accepted).await;
        // A changed configuration has the API server connect anew.
        let hooks = configuration(&f.system_namespace);
        let whole = f.host.get(&hooks).await.unwrap();
        f.host.delete(&hooks).await;
        f.host.wait_for(&hooks, |found| found["webhooks"] == whole["webhooks"]).await;
        wait_until_guarded(&f, &f.system_namespace).await;
    }

    write("tls.key", issue(0).1.key_pem());
    let degraded =
        f.host.wait_for(&config, |found| condition(found, "Degraded")["reason"] == "InvalidCertificate").await;
    assert_mentions(
        &condition(&degraded, "Degraded")["message"],
        "tls.key: the key does not belong to the certificate",
    );
    assert!(is_accepted(&port, &provided).await);

    fs::remove_dir_all(&folder).unwrap();
    wait_until_accepted(&port, &own).await;
    f.host.wait_for(&config, |found| condition(found, "Degraded")["status"] == "False").await;
}
