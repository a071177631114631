//! `federation demo`

use std::{env, fs, net::TcpStream, os::unix::fs::PermissionsExt, path::Path, process::Command, time::Duration};

use federation_testkit::{Federation, Process, Visitor, eventually, eventually_within};
use kube::config::Kubeconfig;

use crate::{BINARY, manual::tutorial};

/// How long kind may take, with the download of its image.
const KIND_LIMIT: Duration = Duration::from_mins(15);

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
    assert_eq!(modes.success(), "Push Push Pull");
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

#[tokio::test]
async fn without_control_planes_the_demo_names_kind_and_without_kind_it_says_where_to_get_it() {
    let empty = tempfile::tempdir().unwrap();
    let run = async |arguments: &[&str]| {
        let mut command = Command::new(BINARY);
        command.args(arguments).env("FEDERATION_K8S_BIN", empty.path()).env("PATH", empty.path());
        Process::spawn(&mut command).wait().await
    };
    run(&["demo"]).await.failure("run `federation demo --kind`");
    run(&["demo", "--kind"]).await.failure("needs the program kind on PATH");
    assert_eq!(run(&["demo", "--node-image", "node:1"]).await.code, Some(2));
}

/// Stands in for kind, with a file for each cluster. A creation never ends, unless the file `broken` makes it fail.
const FAKE_KIND: &str = r#"#!/bin/sh
cd "$(dirname "$0")/clusters" || exit
case $1 in
  get) if [ -e ../stopped ]; then echo "Cannot connect to the Docker daemon" >&2; exit 1; fi; ls ;;
  create) touch "$4"; if [ -e ../broken ]; then echo "ERROR: no space left" >&2; exit 1; fi; exec sleep 600 ;;
  delete) [ "$3" = --kubeconfig ] && [ ! -e ../stuck ] && shift 4 && rm -f "$@" ;;
esac
"#;

#[tokio::test]
async fn the_demo_deletes_its_own_kind_clusters_and_no_others_however_it_ends() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    // A shell writes the script, since a file that this process has open for writing may not be run.
    let mut write = Command::new("sh");
    write.args(["-c", r#"printf %s "$0" >kind && chmod +x kind && mkdir clusters"#, FAKE_KIND]).current_dir(&folder);
    Process::spawn(&mut write).wait().await.success();
    fs::write(file("clusters/federation-demo-other1-host"), "").unwrap();
    let clusters = async || {
        let entries = fs::read_dir(file("clusters")).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect::<Vec<_>>()
    };
    let is_as_before = |names: &Vec<String>| names == &["federation-demo-other1-host"];
    let path = format!("{}:{}", folder.path().display(), env::var("PATH").unwrap());
    let start = || Process::spawn(Command::new(BINARY).args(["demo", "--kind"]).env("PATH", &path));
    let creating = async || {
        let running = start();
        eventually("a cluster is being created", clusters, |names| names.len() == 2).await;
        running
    };

    let interrupted = creating().await.interrupt().await;
    assert!(interrupted.code == Some(0) && !interrupted.stderr.contains("warning"), "{interrupted:?}");
    assert!(is_as_before(&clusters().await));

    creating().await.kill().await;
    eventually("the killed demo's cluster has gone", clusters, is_as_before).await;

    fs::write(file("broken"), "").unwrap();
    start().wait().await.failure("ERROR: no space left");
    assert!(is_as_before(&clusters().await));

    fs::write(file("stuck"), "").unwrap();
    start().wait().await.failure("clusters may be left: run `kind delete clusters federation-demo-");

    fs::write(file("stopped"), "").unwrap();
    start().wait().await.failure("Start Docker");
}

#[tokio::test]
#[ignore = "needs kind, kubectl and Docker; FEDERATION_NODE_IMAGE names another image than kind's own"]
async fn on_kind_the_demo_runs_pods_and_the_tutorial_and_its_suggestions_work() {
    let folder = tempfile::tempdir().unwrap();
    let kind_clusters = async || Process::spawn(Command::new("kind").args(["get", "clusters"])).wait().await.success();
    let before = kind_clusters().await;
    let node_image = env::var("FEDERATION_NODE_IMAGE").ok().map(|image| format!("--node-image={image}"));
    let mut running = Process::spawn(Command::new(BINARY).args(["demo", "--kind"]).args(node_image));
    let observe = async || running.output();
    let shown = eventually_within(KIND_LIMIT, "the demo is ready", observe, |seen| {
        seen.code.is_some() || seen.stdout.contains("Press Ctrl-C")
    })
    .await;
    assert_eq!(shown.code, None, "{shown:?}");
    println!("{}{}", shown.stderr, shown.stdout);

    let suggestions: Vec<_> = shown.stdout.lines().map(str::trim).collect();
    let export = suggestions.iter().find(|line| line.starts_with("export ")).unwrap();
    let run = async |line: &str| {
        let mut shell = Command::new("sh");
        Process::spawn(shell.args(["-c", &format!("{export}; {line}")]).env("HOME", folder.path())).wait().await
    };
    for (member, replicas) in [("member1", "1"), ("member2", "3"), ("member3", "3")] {
        let read =
            format!("kubectl --context {member} -n hello get deploy hello -o jsonpath={{.status.readyReplicas}}");
        eventually_within(KIND_LIMIT, &read, async || run(&read).await, |seen| seen.stdout == replicas).await;
    }
    tutorial::follow(export, folder.path()).await;
    for line in suggestions.iter().filter(|line| line.starts_with("kubectl ")) {
        eventually(line, async || run(line).await, |output| output.code == Some(0)).await;
    }

    running.interrupt().await.success();
    assert_eq!(kind_clusters().await, before);
}
