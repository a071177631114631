//! What the manager does while its first list of the host is under way.

use federation_testkit::{Request, federated};
use futures::{StreamExt, stream};

use super::fixtures::*;

/// A list's page holds 250.
const FILLERS: usize = 250;

#[tokio::test]
async fn edits_go_ahead_of_it_and_neither_it_nor_its_watch_undoes_them() {
    let (f, namespace) = start().await;
    let [doomed, edited, remade, untouched] =
        ["a-doomed", "z-edited", "z-remade", "z-untouched"].map(|name| settings(&namespace, name));
    let mut declared = Vec::new();
    for target in [&doomed, &edited, &remade, &untouched] {
        declared.push(place(&f, target, &["*"]).await);
    }
    f.manager.stop().await;
    let filler = async |n| drop(f.host.create(&federated(&settings(&namespace, &format!("m-{n}")), &[])).await);
    stream::iter(0..FILLERS).for_each_concurrent(16, filler).await;
    // The Namespaces that earlier tests have left may fill several pages too.
    let is_second_page =
        |request: &Request| request.resource == "federatedconfigmaps" && request.parameter("continue").is_some();
    let second_page = f.host.relay.on(is_second_page).withhold_reply();
    f.host.patch(&declared[1], set_mode("before the start")).await;
    f.forget_requests();

    f.manager.start();
    second_page.wait_for_hits(1).await;
    f.a.wait_for(&edited, |copy| copy["data"]["mode"] == "before the start").await;
    f.host.delete(&declared[0]).await;
    edit(&f, &declared[1], set_mode("during the list")).await;
    f.host.patch(&declared[2], serde_json::json!({"metadata": {"finalizers": null}})).await;
    f.host.delete(&declared[2]).await;
    let remade = place(&f, &remade, &["*"]).await;
    wait_for_reason(&f, &declared[0], "a", "WaitingForRemoval").await;
    assert_no_deletes(&f);

    f.settle().await;
    f.forget_requests();
    second_page.lift();
    f.host.wait_until_gone(&declared[0]).await;
    // The watch brings this after all that came before it.
    edit(&f, &declared[3], set_mode("after the list")).await;
    let written = |requests: Vec<Request>| {
        let mut names: Vec<_> = requests.into_iter().map(|it| it.name).filter(|name| name.starts_with("z-")).collect();
        names.dedup();
        names
    };
    for site in [&f.host, &f.a, &f.b] {
        assert_eq!(written(site.relay.writes()), ["z-untouched"], "on {}", site.name());
    }
    edit(&f, &remade, set_mode("still followed")).await;
    assert!(f.a.get(&doomed).await.is_none());
}
