//! The agent's certificate, over several of its lives.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_runtime::pki::{Identity, now};
use federation_testkit::{condition, eventually_within, is_ready};
use serde_json::json;

use super::{fixtures::*, stand_in::StandIn};

#[tokio::test]
async fn the_agent_renews_through_a_new_signer_with_no_outage_and_is_brought_back_after_expiry() {
    let flags = ["--agent-cert-lifetime=10s", "--signer-lifetime=100s", "--use-service-account-credentials"];
    let (f, namespace) = with_namespace(two_members().members(&["a"]).manager_flags(&flags)).await;
    let target = settings(&namespace, "flags");
    let declared = place(&f, &target, &["*"]).await;
    let (first, connections) = (StandIn::of(&f, &f.a).await.identity.unwrap(), f.a.wire.connections());
    let cluster = f.system_object("KubeFedCluster", "a");
    let shown_first = f.host.get(&cluster).await.unwrap()["status"]["agent"]["certificateExpiryTime"].clone();

    // A successor that lasts, so that no deadline in this test is a tight one. It signs after a tenth of the lifetime.
    let successor = Identity::new_signer("successor", now(), 3600).unwrap();
    let [chain, key] = [&successor.chain_pem(), successor.key_pem()].map(|pem| BASE64_STANDARD.encode(pem));
    f.host.patch(&secret(&f, "federation-signer"), json!({"data": {"next.crt": chain, "next.key": key}})).await;
    let held = async || StandIn::of(&f, &f.a).await.identity.unwrap();
    let last = eventually_within(Duration::from_secs(90), "three lives have passed", held, |held| {
        held.certificate.made() >= first.certificate.made() + 30
            && held.is_trusted_by(std::slice::from_ref(&successor.certificate))
    })
    .await;
    assert_ne!(last.key_pem(), first.key_pem());
    assert_eq!(f.a.wire.connections(), connections);
    assert_ne!(f.host.get(&cluster).await.unwrap()["status"]["agent"]["certificateExpiryTime"], shown_first);
    // The join Secret knows nothing of the signer that the manager's certificate is from now.
    f.a.wire.resume();
    edit(&f, &declared, set_mode("second")).await;

    f.a.wire.refuse();
    f.a.agent.wait_for_log("the agent's certificate has expired").await;
    f.a.wire.resume();
    f.host.wait_for(&cluster, |cluster| !is_ready(cluster)).await;
    drift_is_undone(&f.a, &target, "second").await;
    f.host.wait_for(&cluster, |cluster| condition(cluster, "Ready")["reason"] == "AwaitingReadmission").await;
    f.cli(["readmit", "a"]).await.success();
    assert!(is_ready(&f.host.get(&cluster).await.unwrap()));
    edit(&f, &declared, set_mode("third")).await;
}
