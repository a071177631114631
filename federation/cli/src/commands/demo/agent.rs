//! The demo's pull member, if `member-agent` is installed beside this program.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command},
};

use anyhow::{Context, Result, bail};
use federation_link::joining::AGENT_NAME;
use federation_sandbox::Tether;
use kube::config::Kubeconfig;

use super::clusters::PULL_MEMBER;
use crate::args::global::Global;

pub struct Agent {
    program: PathBuf,
    /// The address on which the manager listens for this agent.
    pub manager_address: SocketAddr,
}

/// A running agent. It is stopped when this value is dropped, or when this process ends.
pub struct Running {
    child: Child,
    _tether: Tether,
}

impl Agent {
    pub fn find() -> Result<Option<Self>> {
        // On macOS the path is that of the link by which the program was called, such as krew's.
        let beside_us = std::env::current_exe().and_then(fs::canonicalize).map(|own| own.with_file_name(AGENT_NAME));
        let Some(program) = beside_us.ok().filter(|program| program.is_file()) else { return Ok(None) };
        // The port is chosen here. One that the manager chose would change whenever it lost the lead, as in a laptop's
        // sleep.
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        Ok(Some(Self { program, manager_address: free.context("cannot find a free port for the agent to call")? }))
    }

    pub fn start(&self, clusters: &Kubeconfig, global: &Global) -> Result<Running> {
        let tether = Tether::new()?;
        let kubeconfig = tether.scratch().join("kubeconfig");
        let of_member = Kubeconfig { current_context: Some(PULL_MEMBER.into()), ..clusters.clone() };
        fs::write(&kubeconfig, serde_saphyr::to_string(&of_member)?).context("cannot write the agent's kubeconfig")?;
        let mut command = Command::new(&self.program);
        command.arg("--kubeconfig").arg(kubeconfig).args(["--kubefed-namespace", global.system_namespace()]);
        command.args(["--healthz-addr=off", "--metrics-addr=off", &format!("--v={}", global.verbosity.unwrap_or(0))]);
        let child =
            tether.bind(&mut command).spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
        Ok(Running { child, _tether: tether })
    }
}

impl Running {
    pub fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("{AGENT_NAME} has stopped ({status})"),
            None => Ok(()),
        }
    }
}
