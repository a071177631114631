//! `federation demo`

use std::{fs, net::TcpStream, os::unix::fs::PermissionsExt, path::Path, process::Command};

use federation_testkit::{Federation, Process, Visitor, eventually};
use kube::config::Kubeconfig;

use crate::{BINARY, manual::tutorial};

fn demo(dir: &Path) -> Process {
    Process::spawn(Command::new(BINARY).args(["demo", "--dir"]).arg(dir))
}

#[tokio::test]
async fn the_demo_delivers_its_example_and_the_tutorial_and_its_suggestions_work_and_it_stops_cleanly() {
    // Takes a turn, so that fewer tests run, and may time out, while four more control planes start.
    let _turn = Federation::setup(BINARY).without_install().start().await;
    let folder = tempfile::Builder::new().prefix("my demo's").tempdir().unwrap();
    let (kubeconfig, notes) = (folder.path().join("kubeconfig"), folder.path().join("notes"));
    fs::write(&notes, "mine").unwrap();
    // As a demo that was killed leaves it.
    fs::write(&kubeconfig, "extensions:\n- {name: federation-demo, extension: {}}\n").unwrap();

    let mut running = demo(folder.path());
    let shown = running.wait_for_output("Press Ctrl-C").await.stdout;

    let rows: Vec<_> = shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "member1 region=europe,env=staging 1 Hello from the host",
        "member2 region=europe,env=prod 3 Hello from the host",
        "member3 region=asia,env=prod 3 Hello, member3",
    ] {
        assert!(rows.iter().any(|shown| shown == row), "{shown}");
    }
    assert_eq!(fs::metadata(&kubeconfig).unwrap().permissions().mode() & 0o777, 0o600);
    let file = Kubeconfig::read_from(&kubeconfig).unwrap();
    assert_eq!(file.current_context.as_deref(), Some("host"));
    demo(folder.path()).wait().await.failure("another demo is running");

    let dashboard = Visitor::of_url_in(shown.split_once("The dashboard is at ").unwrap().1);
    let fleet = dashboard.get("/api/fleet").await.json();
    assert_eq!(fleet["members"][2]["mode"], "Pull");

    let suggestions: Vec<_> = shown.lines().map(str::trim).collect();
    let export = suggestions.iter().find(|line| line.starts_with("export ")).unwrap();
    tutorial::follow(export, folder.path()).await;

    let run = async |line: &str| {
        let mut shell = Command::new("sh");
        Process::spawn(shell.args(["-c", &format!("{export}; {line}")]).env("HOME", folder.path())).wait().await
    };
    for line in suggestions.iter().filter(|line| line.starts_with("kubectl ")) {
        eventually(line, async || run(line).await, |output| output.code == Some(0)).await;
    }
    let read = async || run("kubectl --context member2 -n hello get configmap hello -o yaml").await.stdout;
    eventually("the suggested edit arrives", read, |copy| copy.contains("greeting: Hi\n")).await;
    let modes = run("kubectl get kubefedclusters --all-namespaces -o 'jsonpath={.items[*].spec.mode}'").await;
    assert_eq!(modes.success(), "Pull");
    run("kubectl config use-context member1").await.success();

    running.interrupt().await.success();
    for server in file.clusters.into_iter().map(|entry| entry.cluster.unwrap().server.unwrap()) {
        assert!(TcpStream::connect(server.trim_start_matches("https://")).is_err(), "{server} still listens");
    }
    assert!(!kubeconfig.exists());
    assert_eq!(fs::read_to_string(notes).unwrap(), "mine");
}

#[tokio::test]
async fn the_demo_does_not_replace_a_users_kubeconfig() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = folder.path().join("kubeconfig");
    fs::write(&kubeconfig, "current-context: production\n").unwrap();

    demo(folder.path()).wait().await.failure("is not the demo's to replace");
    demo(&kubeconfig).wait().await.failure("as the demo's folder");

    assert_eq!(fs::read_to_string(kubeconfig).unwrap(), "current-context: production\n");
}

#[tokio::test]
async fn the_demo_refuses_a_wrong_flag_for_its_manager() {
    let refused = Process::spawn(Command::new(BINARY).args(["demo", "--", "--workers=many"])).wait().await;
    assert_eq!(refused.code, Some(2));
    assert!(refused.stderr.starts_with("error: invalid value 'many' for '--workers"), "{refused:?}");
}
