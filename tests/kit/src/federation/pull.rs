//! Members in pull mode.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use futures::future::join_all;

use super::Federation;
use crate::Output;

impl Federation {
    pub fn is_pull(&self) -> bool {
        self.is_pull
    }

    /// Restarts all that delivers: the manager, and each agent that runs.
    pub async fn restart(&self) {
        self.manager.stop().await;
        let agents: Vec<_> = self.sites().map(|site| &site.agent).into_iter().filter(|it| it.is_running()).collect();
        join_all(agents.iter().map(|agent| agent.stop())).await;
        self.manager.start();
        for agent in agents {
            // An agent that called too early would pause for a time that depends on the machine's load.
            self.manager.port("agents").await;
            agent.start();
        }
    }

    /// Runs `join --pull`, which needs the manager, with the member's wire as the address. The relays see none of it.
    pub async fn invite(&self, member: &str, flags: &[&str]) -> Output {
        let address = format!("--manager-address={}", self.site(member).wire.address());
        let kubeconfig = format!("--kubeconfig={}", self.direct_kubeconfig.display());
        self.cli(["join", member, "--pull", &address, &kubeconfig].iter().chain(flags)).await
    }

    /// Joins a member in pull mode, and starts its agent unless that runs.
    pub async fn join_pull(&self, member: &str) {
        self.invite(member, &["--no-workload"]).await.success();
        let agent = &self.site(member).agent;
        if !agent.is_running() {
            agent.start();
        }
    }
}

/// `cargo test` and `cargo build` put it there, unless they are given one package.
pub(super) fn agent_program(federation: &Path) -> PathBuf {
    federation.with_file_name("member-agent")
}

/// It stays free while the manager is stopped, which a port that the system chose would not.
pub(super) fn address_of_its_own() -> SocketAddr {
    static NEXT: AtomicU8 = AtomicU8::new(0);
    let ([.., high, low], count) = (std::process::id().to_be_bytes(), NEXT.fetch_add(1, Ordering::Relaxed));
    (Ipv4Addr::new(127, high | 0x80, low, count % 254 + 1), 8444).into()
}
