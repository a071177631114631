//! Signals, and files that end the process.

use federation_testkit::{Request, Signal};
use serde_json::json;

use super::lease;
use crate::fixtures::*;

#[tokio::test]
async fn a_stop_drains_before_it_releases_the_lease_and_a_second_signal_does_not_wait() {
    let f = two_members().members(&["a"]).manager_flags(&["--drain-timeout=10m"]).start().await;
    let flags = settings(&f.federated_namespace(&["*"]).await, "flags");
    let declared = place(&f, &flags, &["*"]).await;
    let holder = async || f.host.get(&lease(&f)).await.unwrap()["spec"]["holderIdentity"].clone();
    let stop_during_write = async |mode| {
        let under_way = f.a.relay.on(Request::is_write).stall();
        f.host.patch(&declared, set_mode(mode)).await;
        under_way.wait_for_hits(1).await;
        f.manager.signal(Signal::TERM);
        f.stays_quiet().await;
        under_way
    };

    let under_way = stop_during_write("second").await;
    assert_ne!(holder().await, json!(null));
    under_way.lift();
    f.manager.wait_for_exit().await.success();
    assert_eq!((holder().await, &f.a.get(&flags).await.unwrap()["data"]["mode"]), (json!(null), &json!("second")));

    let token = f.scratch().join("token");
    std::fs::write(&token, "old").unwrap();
    f.manager.start_with_flags(&["--terminate-on-files", token.to_str().unwrap()]);
    f.host.wait_for(&declared, is_propagated).await;
    std::fs::write(&token, "new").unwrap();
    f.manager.wait_for_exit().await.success();
    assert_eq!(holder().await, json!(null));

    f.manager.start_with_flags(&["--drain-timeout=10m"]);
    stop_during_write("third").await;
    f.manager.signal(Signal::TERM);
    assert_eq!(f.manager.wait_for_exit().await.code, Some(1));
    assert_ne!(holder().await, json!(null));
}
