//! The program's other names, its completions, and the flags that KubeFed's scripts pass.

use std::{fs, os::unix::fs::symlink, process::Command};

use federation_testkit::{Process, kubectl_program};

use crate::{BINARY, fixtures::assert_mentions};

#[tokio::test]
async fn it_answers_as_kubefedctl_and_as_a_kubectl_plugin() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["kubefedctl", "kubectl-federation"] {
        symlink(BINARY, folder.path().join(name)).unwrap();
    }
    let kubefedctl = async |arguments: &[&str]| {
        Process::spawn(Command::new(folder.path().join("kubefedctl")).args(arguments).env_clear()).wait().await
    };
    let version = kubefedctl(&["--logtostderr", "version", "-v=2", "--log_dir", "logs", "--skip-headers=true"]).await;
    assert_mentions(&version.stderr, "--log-dir is ignored");
    assert!(version.success().starts_with("kubefedctl version: "));
    assert_eq!(kubefedctl(&["disable", "pods", "--version", "v1"]).await.code, Some(2));
    assert_eq!(kubefedctl(&["federate", "ns", "a", "-t", "-o", "yaml"]).await.code, Some(2));

    let script = kubefedctl(&["completion", "bash"]).await.success();
    let complete = r#"COMP_WORDS=(kubefedctl orph) COMP_CWORD=1; _kubefedctl kubefedctl orph; echo "${COMPREPLY[@]}""#;
    let offered = Process::spawn(Command::new("bash").arg("-c").arg(format!("{script}\n{complete}"))).wait().await;
    assert_eq!(offered.success(), "orphaning-deletion\n");

    let plugin = async |arguments: &[&str]| {
        let mut kubectl = Command::new(kubectl_program());
        Process::spawn(kubectl.arg("federation").args(arguments).env_clear().env("PATH", folder.path())).wait().await
    };
    assert_mentions(plugin(&["enable", "--help"]).await.success(), "Usage: kubectl federation enable");
    // Its advice can be pasted where no `federation` is on the path, and it takes kubectl's flag for a context.
    plugin(&["explain", "deployment"]).await.failure("`kubectl federation explain deployment web`");
    let kubeconfig = folder.path().join("kubeconfig");
    fs::write(&kubeconfig, "{apiVersion: v1, kind: Config, contexts: [{name: a, context: {cluster: a}}]}").unwrap();
    plugin(&["holds", "--kubeconfig", kubeconfig.to_str().unwrap(), "--context", "hots"]).await.failure("hots");
}
