//! The demo's clusters from kind. Each is one container, and has a node that runs Pods.

use std::{io::ErrorKind, process::Command};

use anyhow::{Context, Result, anyhow, ensure};
use federation_runtime::pki::random_token;
use federation_sandbox::Tether;
use futures::future::try_join_all;
use kube::config::{Context as KubeContext, Kubeconfig, NamedAuthInfo, NamedCluster, NamedContext};

use super::clusters::{HOST, MEMBERS, names};
use crate::terminal::output;

const KIND: &str = "kind";
/// How many of the last lines of kind's output an error shows.
const OUTPUT_LINES: usize = 20;
const RANDOM_LETTERS: usize = 6;

/// Clusters that are deleted when this value is dropped, or when this process dies.
pub struct KindClusters {
    node_image: Option<String>,
    // Fields are dropped in order, so the tether has deleted the clusters before they are looked for.
    tether: Tether,
    prefix: Prefix,
}

/// The start of the clusters' names. It is new for each run, so the demo deletes no cluster that it did not create.
/// When it is dropped, it warns of clusters that still have it.
struct Prefix(String);

impl KindClusters {
    /// Checks that kind and its container engine answer. It creates no cluster yet.
    pub fn prepare(node_image: Option<String>) -> Result<Self> {
        existing_clusters()?;
        let random: String = random_token()?.chars().filter(char::is_ascii_alphanumeric).take(RANDOM_LETTERS).collect();
        let prefix = format!("federation-demo-{}-", random.to_lowercase());
        // Without a kubeconfig of its own, kind would lock and edit the user's.
        let delete = [KIND, "delete", "clusters", "--kubeconfig", "deleted"].map(String::from);
        let tether = Tether::with_cleanup(delete.into_iter().chain(names().map(|name| format!("{prefix}{name}"))))?;
        Ok(Self { node_image, tether, prefix: Prefix(prefix) })
    }

    /// Creates the clusters, and returns a kubeconfig in which they have the demo's short names.
    pub async fn create_all(&self) -> Result<Kubeconfig> {
        output::note(format_args!(
            "Creating four kind clusters, {}*: a host and three members. This takes some minutes if kind has yet to \
             download its image.",
            self.prefix.0
        ));
        // The first cluster also brings the image and the network that all of them share.
        let host = self.create(HOST).await?;
        let members = try_join_all(MEMBERS.map(|member| self.create(member.name))).await?;
        Ok(members.into_iter().try_fold(host, Kubeconfig::merge)?)
    }

    async fn create(&self, name: &str) -> Result<Kubeconfig> {
        let path = self.tether.scratch().join(name);
        let mut command = Command::new(KIND);
        command.args(["create", "cluster", "--name", &format!("{}{name}", self.prefix.0), "--kubeconfig"]).arg(&path);
        command.args(self.node_image.iter().map(|image| format!("--image={image}")));
        self.tether.bind(&mut command);
        let done = tokio::process::Command::from(command).output().await.context("cannot run kind")?;
        ensure!(
            done.status.success(),
            "kind could not create the cluster {name}; its output ends:\n{}\nFour clusters need about 4 GiB in the \
             container engine, and on Linux `sudo sysctl fs.inotify.max_user_instances=512`.",
            last_lines(&done.stderr)
        );
        output::note(format_args!("{name} is up."));
        let written = Kubeconfig::read_from(&path).context("cannot read the kubeconfig that kind wrote")?;
        renamed(written, name).context("the kubeconfig that kind wrote has no cluster, or no user")
    }
}

impl Drop for Prefix {
    fn drop(&mut self) {
        let left = match existing_clusters() {
            Ok(existing) => existing.into_iter().filter(|name| name.starts_with(&self.0)).collect(),
            Err(_) => names().map(|name| format!("{}{name}", self.0)).collect::<Vec<_>>(),
        };
        if !left.is_empty() {
            output::note(format_args!("warning: clusters may be left: run `kind delete clusters {}`", left.join(" ")));
        }
    }
}

fn existing_clusters() -> Result<Vec<String>> {
    let done = Command::new(KIND).args(["get", "clusters"]).output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("--kind needs the program kind on PATH\nInstall it from https://kind.sigs.k8s.io.")
        }
        _ => anyhow!("cannot run kind: {error}"),
    })?;
    ensure!(
        done.status.success(),
        "kind reaches no container engine; its output ends:\n{}\nStart Docker, and run the command again.",
        last_lines(&done.stderr)
    );
    Ok(String::from_utf8_lossy(&done.stdout).lines().map(String::from).collect())
}

/// Gives `name` to the one cluster, user and context of a kubeconfig.
fn renamed(mut written: Kubeconfig, name: &str) -> Option<Kubeconfig> {
    let context = KubeContext { cluster: name.into(), user: Some(name.into()), ..KubeContext::default() };
    Some(Kubeconfig {
        clusters: vec![NamedCluster { name: name.into(), ..written.clusters.pop()? }],
        auth_infos: vec![NamedAuthInfo { name: name.into(), ..written.auth_infos.pop()? }],
        contexts: vec![NamedContext { name: name.into(), context: Some(context), ..written.contexts.pop()? }],
        current_context: Some(name.into()),
        ..written
    })
}

fn last_lines(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).map(|line| format!("    {line}")).collect();
    lines[lines.len().saturating_sub(OUTPUT_LINES)..].join("\n")
}
