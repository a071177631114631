//! The demo's pull member, if `member-agent` is installed beside this program.

use std::{
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::PathBuf,
    process::{Child, Command},
};

use anyhow::{Context, Result, bail};
use federation_link::joining::AGENT_NAME;
use federation_sandbox::{ControlPlane, Tether, write_kubeconfig};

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
        let beside_us = std::env::current_exe().map(|own| own.with_file_name(AGENT_NAME));
        let Some(program) = beside_us.ok().filter(|program| program.is_file()) else { return Ok(None) };
        // The port is chosen here. One that the manager chose would change whenever it lost the lead, as in a laptop's
        // sleep.
        let free = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        Ok(Some(Self { program, manager_address: free.context("cannot find a free port for the agent to call")? }))
    }

    pub fn start(&self, member: &ControlPlane, global: &Global) -> Result<Running> {
        let tether = Tether::new()?;
        let kubeconfig = tether.scratch().join("kubeconfig");
        write_kubeconfig(&kubeconfig, [member.access()])?;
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
