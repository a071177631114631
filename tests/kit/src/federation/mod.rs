//! One test's federation, on the shared control planes.

mod daemon;
mod leftovers;
mod pull;
mod quiet;
mod servers;
mod setup;

use std::ffi::OsStr;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use federation_crds::marks::CLUSTER_ID_ANNOTATION;
use federation_sandbox::{Access, ControlPlane, Tether};
use serde_json::{Value, json};

pub use self::daemon::Daemon;
pub use self::setup::Setup;
use crate::failure::FailureSummary;
use crate::fleet::Turn;
use crate::{Cluster, Output, Process, Relay, Wire, condition, federated, is_ready, object, unique};

const CORE_API: &str = "core.kubefed.io/v1beta1";

/// One of the four clusters. It dereferences to an admin client that bypasses the relay.
pub struct Site {
    /// It runs only in a pull member, and reaches its cluster through the relay.
    pub agent: Daemon,
    /// What the agent reaches the manager through.
    pub wire: Wire,
    /// What the manager and the CLI reach this cluster through.
    pub relay: Relay,
    /// For faults in the servers themselves. They are undone before the next test.
    pub plane: &'static ControlPlane,
    admin: Cluster,
}

impl Deref for Site {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.admin
    }
}

/// An installation in a system namespace of its own. It has its control planes to itself; others wait their turn.
pub struct Federation {
    // First, so that it has stopped before its relays close and the next test begins.
    pub manager: Daemon,
    pub host: Site,
    pub a: Site,
    pub b: Site,
    pub c: Site,
    pub system_namespace: String,
    /// Has the contexts `host` (current), `a`, `b` and `c`, which lead through the relays.
    pub kubeconfig: PathBuf,
    /// Where the manager takes agents, in a federation that was set up with [`Setup::pull`].
    pub agent_address: SocketAddr,
    is_pull: bool,
    direct_kubeconfig: PathBuf,
    bypasses_relays: bool,
    binary: PathBuf,
    kubectl: PathBuf,
    files: Tether,
    _turn: Turn,
    // Last, so that it follows the logs.
    _summary: FailureSummary,
}

impl Federation {
    /// Installed, with a, b and c joined and ready, and the manager running. `binary` is the `federation` program.
    pub async fn start(binary: impl Into<PathBuf>) -> Self {
        Self::setup(binary).start().await
    }

    /// For a test that needs something other than what [`start`](Self::start) gives.
    pub fn setup(binary: impl Into<PathBuf>) -> Setup {
        Setup::new(binary.into())
    }

    pub fn members(&self) -> [&Site; 3] {
        [&self.a, &self.b, &self.c]
    }

    /// The host, then the members.
    pub fn sites(&self) -> [&Site; 4] {
        [&self.host, &self.a, &self.b, &self.c]
    }

    pub fn site(&self, name: &str) -> &Site {
        self.sites()
            .into_iter()
            .find(|site| site.name() == name)
            .unwrap_or_else(|| panic!("no cluster is named {name}"))
    }

    /// A folder for the test's own files, removed afterwards.
    pub fn scratch(&self) -> &Path {
        self.files.scratch()
    }

    /// Runs the `federation` program to its end.
    pub async fn cli(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        Process::spawn(&mut self.cli_command(arguments)).wait().await
    }

    /// What [`cli`](Self::cli) runs. It adds `--kubeconfig` and `--kubefed-namespace`, unless `arguments` has them.
    pub fn cli_command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        cli_command(&self.binary, &self.kubeconfig, &self.system_namespace, arguments)
    }

    /// Runs kubectl to its end, bypassing the relays. It addresses the host, unless `--context` names a member.
    pub async fn kubectl(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Output {
        Process::spawn(&mut self.kubectl_command(arguments)).wait().await
    }

    pub fn kubectl_command(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
        let mut command = isolated_command(&self.kubectl, &self.direct_kubeconfig);
        command.args(arguments).env("KUBECACHEDIR", self.scratch().join("kubectl-cache"));
        command
    }

    /// The identity of a `core.kubefed.io` object in the system namespace, such as `("KubeFedCluster", "a")`.
    pub fn system_object(&self, kind: &str, name: &str) -> Value {
        object(CORE_API, kind, &self.system_namespace, name)
    }

    /// Joins a member with `federation join`.
    pub async fn join(&self, member: &str) {
        if self.is_pull {
            return self.join_pull(member).await;
        }
        self.cli(["join", member]).await.success();
    }

    /// Joins a member quickly, by writing its Secret and KubeFedCluster directly. Both bear `access.name`.
    /// In pull mode it is the same as [`join`](Self::join).
    pub async fn register(&self, member: &Site, access: &Access) {
        if self.is_pull {
            return self.join_pull(member.name()).await;
        }
        let identity = member.apply(&object("v1", "Namespace", "", &self.system_namespace)).await;
        let mut secret = object("v1", "Secret", &self.system_namespace, &access.name);
        secret["data"] = json!({"token": BASE64_STANDARD.encode(&access.token)});
        self.host.apply(&secret).await;

        let mut cluster = self.system_object("KubeFedCluster", &access.name);
        cluster["metadata"]["annotations"] = json!({CLUSTER_ID_ANNOTATION: identity["metadata"]["uid"]});
        cluster["spec"] = json!({
            "apiEndpoint": access.url,
            "caBundle": BASE64_STANDARD.encode(&access.ca_pem),
            "secretRef": {"name": access.name},
        });
        self.host.apply(&cluster).await;
    }

    /// Waits until the manager calls a member ready, and returns its KubeFedCluster.
    pub async fn wait_until_ready(&self, member: &str) -> Value {
        self.host.wait_for(&self.system_object("KubeFedCluster", member), is_ready).await
    }

    /// Waits for the installation's status, which the last controller to start writes.
    pub async fn wait_until_started(&self) {
        let config = self.system_object("KubeFedConfig", "kubefed");
        self.host.wait_for(&config, |config| condition(config, "Progressing")["status"] == "False").await;
    }

    /// Creates a namespace with a new name on the host.
    pub async fn namespace(&self) -> String {
        let name = unique("test");
        self.host.create(&object("v1", "Namespace", "", &name)).await;
        name
    }

    /// Creates a namespace with a new name, places it as [`federated`] does, and waits until it is ready.
    pub async fn federated_namespace(&self, members: &[&str]) -> String {
        let name = self.namespace().await;
        let placed = self.host.create(&federated(&object("v1", "Namespace", "", &name), members)).await;
        self.host.wait_for(&placed, is_ready).await;
        name
    }
}

fn cli_command(
    binary: &Path,
    kubeconfig: &Path,
    system_namespace: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Command {
    let mut command = isolated_command(binary, kubeconfig);
    command.args(arguments);
    add_unless_given(&mut command, "--kubeconfig", kubeconfig);
    add_unless_given(&mut command, "--kubefed-namespace", system_namespace);
    if command.get_args().any(|argument| argument == "manager") {
        add_unless_given(&mut command, "--healthz-addr", "127.0.0.1:0");
        add_unless_given(&mut command, "--metrics-addr", "127.0.0.1:0");
    }
    command
}

fn add_unless_given(command: &mut Command, flag: &str, value: impl AsRef<OsStr>) {
    if !command.get_args().any(|argument| argument.to_string_lossy().starts_with(flag)) {
        command.arg(flag).arg(value);
    }
}

/// A command that can find neither the user's own clusters nor their proxy.
fn isolated_command(program: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", kubeconfig).env("NO_COLOR", "1");
    for variable in ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "KUBERNETES_SERVICE_HOST"] {
        command.env_remove(variable).env_remove(variable.to_lowercase());
    }
    command
}
