//! KubeFed's leader lock.

use std::time::Duration;

use federation_testkit::{Federation, consistently, eventually, federated, is_ready, object};
use serde_json::{Value, json};

use crate::{fixtures::*, membership::text};

const RECORD: &str = "control-plane.alpha.kubernetes.io/leader";
const NAME: &str = "kubefed-controller-manager";
const LEASE: Duration = Duration::from_secs(3);

fn holder(lock: &Value) -> String {
    let record: Value = serde_json::from_str(text(&lock["metadata"]["annotations"][RECORD])).unwrap();
    text(&record["holderIdentity"]).into()
}

/// Stands in for a KubeFed whose clock is years behind.
async fn renew_as_kubefed(f: &Federation, lock: &Value, round: u32) {
    let time = format!("2020-01-01T00:{:02}:{:02}Z", round / 60, round % 60);
    let record = json!({"holderIdentity": "kubefed_1", "leaseDurationSeconds": LEASE.as_secs(), "renewTime": time});
    let mut lock = lock.clone();
    lock["metadata"]["annotations"] = json!({RECORD: record.to_string()});
    f.host.as_manager("controller-manager").apply(&lock).await;
}

/// How often the manager has stopped its controllers. A busy machine can cause a stop too.
fn stops(f: &Federation) -> usize {
    f.manager.log().matches("stopped every controller").count()
}

async fn wait_for_another_stop(f: &Federation, earlier: usize) {
    eventually("the manager stops its controllers", async || stops(f), |stops| *stops > earlier).await;
}

#[tokio::test]
async fn the_manager_writes_only_while_it_safely_holds_the_lock() {
    let timing = json!({"leaderElect": {"leaseDuration": "3s", "renewDeadline": "2s", "retryPeriod": "200ms"}});
    let f = two_members().members(&["a"]).config(timing).without_manager().start().await;
    let [lock, other_form] = ["ConfigMap", "Endpoints"].map(|kind| object("v1", kind, &f.system_namespace, NAME));
    let namespace = f.host.create(&federated(&object("v1", "Namespace", "", &f.namespace().await), &["a"])).await;
    renew_as_kubefed(&f, &lock, 0).await;
    f.manager.start();
    f.manager.wait_for_log("standing by").await;
    f.forget_requests();
    let mut round = 0;
    let renew_and_look = async || {
        round += 1;
        renew_as_kubefed(&f, &lock, round).await;
        f.sites()
            .map(|site| site.relay.requests_where(|request| request.is_write() && request.resource != "leases"))
            .concat()
    };
    consistently(LEASE + Duration::from_secs(1), "a standby writes nothing", renew_and_look, Vec::is_empty).await;

    f.host.wait_for(&namespace, is_ready).await;
    assert_mentions(holder(&f.host.get(&lock).await.unwrap()), "federation/");
    assert_eq!(f.host.get(&other_form).await, None);

    // Renewals hang, while all else would still go through.
    let earlier = stops(&f);
    let hung = f.host.relay.on(|request| request.name == NAME).stall();
    wait_for_another_stop(&f, earlier).await;
    let declared = f.host.create(&federated(&settings(text(&namespace["metadata"]["name"]), "flags"), &["a"])).await;
    f.stays_quiet().await;
    hung.lift();
    f.host.wait_for(&declared, is_ready).await;

    // A KubeFed that starts late finds no lock in the form that it uses, and leads at once.
    let earlier = stops(&f);
    renew_as_kubefed(&f, &other_form, 0).await;
    wait_for_another_stop(&f, earlier).await;
    f.host.wait_for(&other_form, |lock| holder(lock).starts_with("federation/")).await;
    edit(&f, &declared, set_mode("second")).await;

    // The last step of a migration.
    f.host.delete(&lock).await;
    let is_absent = |found: &Option<Value>| found.is_none();
    consistently(LEASE, "the lock is not made again", async || f.host.get(&lock).await, is_absent).await;
    edit(&f, &declared, set_mode("third")).await;

    f.manager.stop().await;
    assert_eq!(holder(&f.host.get(&other_form).await.unwrap()), "");
}
