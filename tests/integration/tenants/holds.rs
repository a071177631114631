//! A hold is an administrator's to answer.

use federation_testkit::{Access, config_map, member_status, write_kubeconfig};

use super::*;

#[tokio::test]
async fn an_editor_approves_no_hold_even_where_the_host_is_a_member() {
    let (f, shop) = with_namespace(two_members().members(&["host", "a"])).await;
    let token = token_for(&f, "edit", &shop).await;
    let (editor, target) = (f.host.with_token(&token), settings(&shop, "flags"));
    let declared = editor.wait_for(&editor.create(&federated(&target, &["a"])).await, is_ready).await;
    let mut withdrawn = annotate("kubefed.io/protect", Some("true"));
    withdrawn["spec"] = place_on(&["host"])["spec"].take();
    f.host.patch(&federated(&namespace_object(&shop), &[]), withdrawn).await;
    let held = editor.wait_for(&declared, |found| member_status(found, "a")["hold"].is_object()).await;
    f.forget_requests();

    let kubeconfig = f.scratch().join("editor");
    write_kubeconfig(&kubeconfig, [&Access { token, ..f.host.plane.access().clone() }]).unwrap();
    f.cli(["approve", "--all", "--kubeconfig", kubeconfig.to_str().unwrap()]).await.failure("forbidden");

    let ticket = format!("{}/1/a/{}", uid(&held), text(&member_status(&held, "a")["hold"]["id"]));
    let approval = |namespace: &str, name: &str| {
        let mut approval = config_map(namespace, name, json!({"proceed": ticket}));
        approval["metadata"]["labels"] = json!({"kubefed.io/approval": "v1"});
        approval
    };
    let genuine = approval(&f.system_namespace, "approval");
    assert_cannot_write(&editor, &genuine).await;
    editor.create(&approval(&shop, "at-home")).await;
    let mut smuggled = federated(&approval(&shop, "smuggled"), &["host"]);
    smuggled["spec"]["template"]["metadata"]["namespace"] = f.system_namespace.clone().into();
    editor.wait_for(&editor.create(&smuggled).await, is_ready).await;
    assert_no_deletes_follow(&f).await;

    // Only the place was wrong.
    f.host.create(&genuine).await;
    f.a.wait_until_gone(&target).await;
}
