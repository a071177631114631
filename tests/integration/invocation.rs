//! The program's other names, its completions, and the flags that KubeFed's scripts pass.

use std::{os::unix::fs::symlink, process::Command};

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

    let mut kubectl = Command::new(kubectl_program());
    kubectl.args(["federation", "enable", "--help"]).env_clear().env("PATH", folder.path());
    assert_mentions(Process::spawn(&mut kubectl).wait().await.success(), "Usage: kubectl federation enable");
}
