//! Versions of Kubernetes: the oldest that is supported, and the refusal of older ones.

mod main_job;

use federation_plan::fleet::KubernetesVersion;
use federation_testkit::{Federation, Request, Site};
use serde_json::{Value, json};

use crate::{BINARY, fixtures::assert_mentions, membership::bare_host};

#[tokio::test]
async fn the_oldest_version_takes_the_installation_and_the_chart_and_does_the_main_job() {
    main_job::run(Federation::setup(BINARY), [KubernetesVersion::OLDEST.to_string().as_str(); 4]).await;
}

fn answer_version(site: &Site, answer: fn(&Request) -> Value) {
    site.relay.resume();
    site.relay.on(|request| request.path == "/version").answer(answer);
}

#[tokio::test]
async fn an_older_host_or_new_member_is_refused_before_any_write_and_a_later_one_is_not() {
    let f = bare_host().await;
    f.join("b").await;
    f.forget_requests();
    for site in [&f.host, &f.a, &f.b] {
        answer_version(site, |_| json!({"gitVersion": "v1.29.15-eks-1"}));
    }

    f.cli(["install"]).await.failure("runs Kubernetes v1.29.15-eks-1, and a host needs 1.30 or later\nUpgrade");
    for mode in [&[][..], &["--pull", "--manager-address=127.0.0.1:1"]] {
        f.cli(["join", "a"].iter().chain(mode)).await.failure("and a member needs 1.30 or later\nUpgrade");
    }
    assert!(f.writes().is_empty(), "{:?}", f.writes());
    assert_mentions(f.cli(["doctor"]).await.stdout, "not supported, in the host (v1.29.15-eks-1)");
    // A member that has joined can still be given new credentials.
    f.join("b").await;

    for site in [&f.host, &f.a] {
        answer_version(site, |_| json!({"gitVersion": "v1.99.0"}));
    }
    f.cli(["install", "--no-workload"]).await.success();
    f.join("a").await;
}
