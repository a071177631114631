//! `federation unjoin --purge`

use std::process::Stdio;

use federation_testkit::Process;

use super::*;

#[tokio::test]
async fn a_purge_shows_what_goes_and_spares_what_would_be_held() {
    let (f, emptied) = start().await;
    let spared = f.federated_namespace(&["*"]).await;
    let going = [settings(&emptied, "flags"), settings(&spared, "flags")];
    let mut staying = vec![settings(&spared, "protected"), settings(&spared, "local"), settings(&spared, "stray")];
    join_all(going.iter().map(|target| place(&f, target, &["*"]))).await;
    f.host.patch(&place(&f, &staying[0], &["*"]).await, annotate(PROTECT, Some("true"))).await;
    f.a.create(&staying[1]).await;
    staying[2]["metadata"] = json!({"name": "stray", "namespace": spared, "labels": {MANAGED: "true"}});
    staying[2]["metadata"]["annotations"] = f.a.get(&going[0]).await.unwrap()["metadata"]["annotations"].take();
    f.a.create(&staying[2]).await;
    let before = uids(&f.a, &staying).await;

    f.cli(["unjoin", "a", "--purge", "--force", "--cluster-context", "b"]).await.failure("nothing was changed");
    let cluster = f.system_object("KubeFedCluster", "a");
    f.host.patch(&cluster, annotate("kubefed.io/paused", Some("true"))).await;
    f.cli(["unjoin", "a", "--purge", "--yes"]).await.failure("a is paused");
    f.host.patch(&cluster, annotate("kubefed.io/paused", None)).await;
    let mut unasked = f.cli_command(["unjoin", "a", "--purge", "-o", "json"]);
    let unasked = Process::spawn(unasked.stdin(Stdio::null())).wait().await;
    assert_mentions(&unasked.stderr, &format!("ConfigMap {emptied}/flags will be deleted"));
    unasked.failure("add --yes");
    let preview = f.cli(["unjoin", "a", "--purge", "--dry-run"]).await.stderr;
    assert_mentions(&preview, &format!("Namespace {emptied} will be deleted, with all that is in it"));
    assert_mentions(
        &preview,
        &format!("ConfigMap {spared}/protected stays: the copy would be deleted, but the federated object has"),
    );
    assert_mentions(
        &preview,
        &format!("Namespace {spared} stays: the Namespace would be deleted with all that is in it, but it holds"),
    );
    assert_no_deletes(&f);

    // The test's manager and agent have an administrator's token, which unjoin does not revoke.
    f.manager.stop().await;
    if f.is_pull() {
        f.a.agent.stop().await;
    }
    assert_mentions(f.cli(["unjoin", "a", "--purge", "--yes"]).await.stderr, "deleted 3 of its copies");
    assert_eq!(uids(&f.a, &going).await, [None, None]);
    assert_eq!(uids(&f.a, &staying).await, before);
    assert!(uids(&f.b, &going).await.iter().all(Option::is_some));
}

#[tokio::test]
async fn a_purge_spares_what_has_changed_since_it_was_listed() {
    let (f, namespace) = start().await;
    let claimed = f.federated_namespace(&["*"]).await;
    let targets = ["going", "protected", "opted-out"].map(|name| settings(&namespace, name));
    let declared = join_all(targets.iter().map(|target| place(&f, target, &["*"]))).await;
    f.manager.stop().await;
    if f.is_pull() {
        f.a.agent.stop().await;
    }

    // The KubeFedCluster is the first thing to go once the question is answered.
    let answered =
        f.host.relay.on(|request| request.method == "DELETE" && request.resource == "kubefedclusters").stall();
    let mut purge = Process::spawn(&mut f.cli_command(["unjoin", "a", "--purge", "--yes"]));
    answered.wait_for_hits(1).await;
    assert_mentions(purge.output().stderr, &format!("Namespace {claimed} will be deleted"));
    f.host.patch(&declared[1], annotate(PROTECT, Some("true"))).await;
    f.a.patch(&targets[2], label(MANAGED, Some("false"))).await;
    f.a.create(&claim(&claimed, "data")).await;
    answered.lift();

    let said = purge.wait().await.stderr;
    assert_mentions(&said, "deleted 1 of its copies");
    assert_mentions(&said, "it holds PersistentVolumeClaim data");
    let deleted =
        f.a.relay.requests_where(|it| it.method == "DELETE" && ["configmaps", "namespaces"].contains(&&*it.resource));
    let deleted: Vec<_> =
        deleted.iter().map(|request| &*request.name).filter(|name| *name != f.system_namespace).collect();
    assert_eq!(deleted, ["going"]);
}
