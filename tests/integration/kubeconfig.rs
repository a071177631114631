//! Kubeconfigs in the forms that kubectl accepts.

mod lasting;
mod programs;
mod stage;
mod stand_ins;
mod table;

use std::{fs, os::unix::fs::PermissionsExt, path::Path, process::Command};

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_testkit::{Federation, Output, Process, Proxy};
use serde_json::json;

use crate::{BINARY, membership::*};

/// Runs in the scratch folder, with `KUBECONFIG` as the only pointer to a kubeconfig.
async fn join_with(federation: &Federation, files: &str, member: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(BINARY);
    command.args(["join", member, "--kubefed-namespace", &federation.system_namespace]);
    command.current_dir(federation.scratch()).env_clear().env("KUBECONFIG", files).envs(variables.iter().copied());
    Process::spawn(&mut command).wait().await
}

fn write_script(path: &Path, body: &str) {
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
}

/// These are one test, since they share a control plane that no other test can use.
#[tokio::test]
async fn we_take_the_kubeconfigs_that_kubectl_takes_and_keep_their_credentials_current() {
    let stage = &stage::Stage::start().await;
    let one_by_one = async {
        table::both_programs_agree(stage).await;
        lasting::a_plugins_certificate_is_replaced_when_it_ends(stage).await;
        lasting::a_token_that_never_works_does_not_run_the_plugin_for_each_request(stage).await;
        lasting::renewed_oidc_tokens_are_left_for_kubectl(stage).await;
        lasting::no_request_fails_over_a_goaway(stage).await;
        programs::every_program_takes_unusual_certificates(stage).await;
    };
    // This one mostly waits.
    tokio::join!(lasting::a_refused_token_is_replaced_without_a_failed_request(stage), one_by_one);
    lasting::a_probe_names_the_check_that_fails(stage).await;
}

#[tokio::test]
async fn a_list_of_files_with_relative_paths_and_windows_line_ends_is_merged() {
    let federation = bare_host().await;
    let access = federation.a.relay.access();
    let folder = federation.scratch().join("team");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("ca.crt"), &access.ca_pem).unwrap();
    fs::write(folder.join("token"), format!("{}\r\n", access.token)).unwrap();
    let file = format!(
        "\u{feff}apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n\
         contexts:\n- name: oslo\n  context: {{cluster: oslo, user: oslo}}\n\
         clusters:\n- name: oslo\n  cluster:\n    server: {}/\n    certificate-authority: ca.crt\n    proxy-url: \"\"\n\
         users:\n- name: oslo\n  user:\n    tokenFile: token\n    client-key: \"\"\n",
        access.url
    );
    fs::write(folder.join("config"), file.replace('\n', "\r\n")).unwrap();

    join_with(&federation, "absent:team/config::kubeconfig", "oslo", &[]).await.success();

    let spec = &registration(&federation, "oslo").await.unwrap()["spec"];
    assert_eq!(spec["apiEndpoint"], access.url);
    assert_eq!(spec["caBundle"], BASE64_STANDARD.encode(&access.ca_pem));
}

#[tokio::test]
async fn a_credential_plugin_is_run_and_what_it_prints_is_never_shown() {
    let federation = Federation::setup(BINARY).members(&[]).start().await;
    let api = "client.authentication.k8s.io/v1";
    let token = &federation.a.relay.access().token;
    let credential = json!({"apiVersion": api, "kind": "ExecCredential", "status": {"token": token}});
    edit_kubeconfig(&federation, "user", "a", |user| {
        *user = json!({"exec": {"apiVersion": api, "command": "./login", "interactiveMode": "Never"}});
    });
    let plugin = federation.scratch().join("login");

    join_with(&federation, "kubeconfig", "a", &[]).await.failure("credential plugin cannot be run");
    for (script, cause) in [
        (format!("echo '{credential}'; echo 'session expired' >&2; exit 3"), "session expired"),
        (format!("echo '[{token}'"), "something other than an ExecCredential"),
    ] {
        write_script(&plugin, &script);
        for command in [["join", "a"], ["manager", "--host-cluster-context=a"]] {
            let output = federation.cli(command).await;
            assert!(!output.stderr.contains(token), "{output:?}");
            output.failure(cause);
        }
    }

    write_script(&plugin, &format!("echo '{credential}'"));
    join_with(&federation, "kubeconfig", "a", &[]).await.success();
    federation.wait_until_ready("a").await;
}

#[tokio::test]
async fn the_environment_neither_adds_a_proxy_for_loopback_nor_removes_a_contexts_own() {
    let federation = bare_host().await;
    let (from_environment, own) = (Proxy::http().await, Proxy::socks5().await);
    join_with(&federation, "kubeconfig", "a", &[("HTTPS_PROXY", from_environment.url())]).await.success();
    assert_eq!(from_environment.tunnels(), 0);

    edit_kubeconfig(&federation, "cluster", "b", |cluster| cluster["proxy-url"] = json!(own.url()));
    let mut dry_run = federation.cli_command(["join", "b", "--dry-run"]);
    Process::spawn(dry_run.env("NO_PROXY", "127.0.0.1")).wait().await.success();
    assert!(own.tunnels() > 0);
}

#[tokio::test]
async fn a_missing_or_broken_file_is_named_without_quoting_it() {
    let folder = tempfile::tempdir().unwrap();
    let run = async |arguments: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(&folder).env_clear().env("HOME", folder.path());
        Process::spawn(&mut command).wait().await
    };
    run(&["join", "a"]).await.failure("there is no kubeconfig");
    run(&["manager"]).await.failure("this is not a pod");
    run(&["join", "a", "--kubeconfig", "absent"]).await.failure("cannot read the kubeconfig absent");

    fs::write(folder.path().join("empty"), "").unwrap();
    run(&["join", "a", "--kubeconfig", "empty"]).await.failure("no current context");

    fs::write(folder.path().join("broken"), "users:\n- name: me\n  user: hunter2\n").unwrap();
    let output = run(&["join", "a", "--kubeconfig", "broken"]).await;
    assert!(!output.stderr.contains("hunter2"), "{output:?}");
    output.failure("the kubeconfig broken, document 1, line 3: users[0].user");
}
