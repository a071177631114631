//! Brings a federation to the state in which a test begins.

use std::path::PathBuf;

use federation_sandbox::{Access, ControlPlane, Tether, Version, write_kubeconfig};
use futures::future::join_all;
use serde_json::{Value, json};

use super::{Daemon, Federation, Site, leftovers, pull};
use crate::failure::FailureSummary;
use crate::fleet::Fleet;
use crate::{Cluster, Relay, Wire, unique};

/// Choices for a [`Federation`], from [`Federation::setup`].
#[must_use = "nothing happens before `start`"]
pub struct Setup {
    binary: PathBuf,
    members: Vec<String>,
    install_flags: Vec<String>,
    config_patches: Vec<Value>,
    manager_flags: Vec<String>,
    installs: bool,
    joins_by_cli: bool,
    runs_manager: bool,
    bypasses_relays: bool,
    is_pull: bool,
    takes_agents: bool,
    has_own_fleet: bool,
    versions: Option<Vec<Version>>,
}

impl Setup {
    pub(super) fn new(binary: PathBuf) -> Self {
        // The timeout stays long next to the period: a busy machine must not pass for a dead member.
        // A shorter period would spend a good part of the machine on probes.
        let quick_probes = json!({"clusterHealthCheck": {"period": "500ms", "timeout": "2s"}});
        Self {
            binary,
            members: ["a", "b", "c"].map(String::from).into(),
            install_flags: Vec::new(),
            config_patches: vec![quick_probes],
            manager_flags: Vec::new(),
            installs: true,
            joins_by_cli: true,
            runs_manager: true,
            bypasses_relays: false,
            is_pull: false,
            takes_agents: false,
            has_own_fleet: false,
            versions: None,
        }
    }

    /// Joins only these members.
    pub fn members(self, members: &[&str]) -> Self {
        Self { members: members.iter().map(ToString::to_string).collect(), ..self }
    }

    /// Joins with [`Federation::register`] and the admin token, instead of `federation join`.
    pub fn fast_join(self) -> Self {
        Self { joins_by_cli: false, ..self }
    }

    /// Joins members in pull mode, also later ones.
    pub fn pull(self) -> Self {
        Self { is_pull: true, ..self.taking_agents() }
    }

    /// Gives every start of the manager `--agent-listen`.
    pub fn taking_agents(self) -> Self {
        Self { takes_agents: true, ..self }
    }

    /// Adds flags to `federation install`.
    pub fn install_flags(mut self, flags: &[&str]) -> Self {
        self.install_flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Adds flags to the first start of the manager.
    pub fn manager_flags(mut self, flags: &[&str]) -> Self {
        self.manager_flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Merges `spec` into the KubeFedConfig's before the manager starts.
    pub fn config(mut self, spec: Value) -> Self {
        self.config_patches.push(spec);
        self
    }

    /// Leaves starting the manager to the test.
    pub fn without_manager(self) -> Self {
        Self { runs_manager: false, ..self }
    }

    /// Installs, joins and runs nothing. The CRDs of earlier tests may still be there.
    pub fn without_install(self) -> Self {
        Self { installs: false, ..self }
    }

    /// Points the manager and the CLI straight at the API servers, for measuring speed. The relays then see nothing.
    pub fn without_relays(self) -> Self {
        Self { bypasses_relays: true, ..self }
    }

    /// Starts control planes for this test alone, which may then leave them in any state.
    pub fn own_fleet(self) -> Self {
        Self { has_own_fleet: true, ..self }
    }

    /// As [`own_fleet`](Self::own_fleet), with these versions of Kubernetes for the host, a, b and c. The last one also
    /// stands for the members after it.
    pub fn versions(self, versions: &[&str]) -> Self {
        let parse = |version: &&str| version.parse().unwrap_or_else(|cause| panic!("{cause}"));
        Self { versions: Some(versions.iter().map(parse).collect()), ..self.own_fleet() }
    }

    /// Waits for this test's turn, and sets the federation up. The relays' records begin with the manager's start.
    pub async fn start(self) -> Federation {
        let federation = self.assemble().await;
        if !self.has_own_fleet {
            leftovers::clear(&federation).await;
        }
        if !self.installs {
            return federation;
        }
        self.install(&federation).await;
        let join = || join_all(self.members.iter().map(|member| self.join(&federation, federation.site(member))));
        if !self.is_pull {
            join().await;
        }
        federation.forget_requests();
        if self.runs_manager || self.is_pull {
            federation.manager.start_with_flags(&self.manager_flags.iter().map(String::as_str).collect::<Vec<_>>());
            if self.is_pull {
                federation.manager.while_running(federation.wait_until_started()).await;
                join().await;
            }
            let ready = join_all(self.members.iter().map(|member| federation.wait_until_ready(member)));
            federation.manager.while_running(futures::future::join(ready, federation.wait_until_started())).await;
            if !self.runs_manager {
                federation.manager.stop().await;
            }
        }
        federation
    }

    async fn assemble(&self) -> Federation {
        let (fleet, turn) =
            if self.has_own_fleet { Fleet::start_own(self.versions.clone()).await } else { Fleet::take().await };
        let files = Tether::new().unwrap_or_else(|cause| panic!("{cause}"));
        let [kubeconfig, direct_kubeconfig] =
            ["kubeconfig", "direct-kubeconfig"].map(|name| files.scratch().join(name));
        let (system_namespace, agent_address) = (unique("federation-system"), pull::address_of_its_own());
        let site = async |plane: &'static ControlPlane| {
            let (name, program) = (&plane.access().name, pull::agent_program(&self.binary));
            let (role, context) = (format!("the agent of {name}"), format!("--context={name}"));
            Site {
                agent: Daemon::new(&role, program, &[&context], kubeconfig.clone(), &system_namespace),
                wire: Wire::start(agent_address).await,
                relay: Relay::start(plane.access()).await,
                plane,
                admin: Cluster::new(plane.access()),
            }
        };
        let [host, a, b, c] = &fleet.planes;
        let sites = [site(host).await, site(a).await, site(b).await, site(c).await];

        let write =
            |path, servers: [&Access; 4]| write_kubeconfig(path, servers).unwrap_or_else(|cause| panic!("{cause}"));
        write(&kubeconfig, sites.each_ref().map(|site| self.route(site)));
        write(&direct_kubeconfig, fleet.planes.each_ref().map(ControlPlane::access));

        let listen = format!("--agent-listen={agent_address}");
        let arguments = if self.takes_agents { &["manager", &listen][..] } else { &["manager"] };
        let [host, a, b, c] = sites;
        Federation {
            manager: Daemon::new("the manager", self.binary.clone(), arguments, kubeconfig.clone(), &system_namespace),
            host,
            a,
            b,
            c,
            system_namespace,
            kubeconfig,
            agent_address,
            is_pull: self.is_pull,
            direct_kubeconfig,
            bypasses_relays: self.bypasses_relays,
            binary: self.binary.clone(),
            kubectl: fleet.programs.kubectl.clone(),
            files,
            _turn: turn,
            _summary: FailureSummary::new(),
        }
    }

    fn route<'a>(&self, site: &'a Site) -> &'a Access {
        if self.bypasses_relays { site.plane.access() } else { site.relay.access() }
    }

    async fn install(&self, federation: &Federation) {
        let flags = self.install_flags.iter().map(String::as_str);
        federation.cli(["install", "--no-workload"].into_iter().chain(flags)).await.success();
        for spec in &self.config_patches {
            federation.host.patch(&federation.system_object("KubeFedConfig", "kubefed"), json!({"spec": spec})).await;
        }
    }

    async fn join(&self, federation: &Federation, member: &Site) {
        if self.joins_by_cli {
            federation.join(member.name()).await;
        } else {
            federation.register(member, self.route(member)).await;
        }
    }
}
