//! Starts the three programs in order and waits until they work.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kube::client::Body;
use tokio::time::{Instant, sleep, timeout};

use crate::credentials::{Credentials, IssuedCertificate};
use crate::{Access, Component, Error, Programs, Tether, files, flags, write_kubeconfig};

/// Generous, since several control planes may share two cores with a compiler.
const START_LIMIT: Duration = Duration::from_secs(180);
const PROBE_LIMIT: Duration = Duration::from_secs(5);
const PROBE_PERIOD: Duration = Duration::from_millis(50);
/// Below the range for outgoing connections, so that none takes the port while the API server is stopped.
const PORTS: Range<u16> = 20_000..30_000;
const PORT_RACES: usize = 5;

/// A running cluster without nodes.
///
/// It holds no task and no thread, so it may outlive the runtime that started it. Its processes end when it is
/// dropped or when this process dies.
pub struct ControlPlane {
    access: Access,
    admin_certificate: IssuedCertificate,
    port: u16,
    dir: PathBuf,
    // Fields drop in this order: clients before their servers, and all of them before the folder.
    controller_manager: Component,
    api_server: Component,
    etcd: Component,
    tether: Tether,
    _dir_lock: File,
}

impl ControlPlane {
    /// Starts an empty cluster, and returns once it serves requests and its controllers run.
    ///
    /// Data, keys and logs go into `dir`, which is this control plane's alone and stays afterwards; what an earlier
    /// one stored there is discarded. Without `dir` they go into a temporary folder that never stays.
    pub async fn start(programs: &Programs, name: &str, dir: Option<&Path>) -> Result<Self, Error> {
        Self::start_on(programs, name, dir, free_ports()).await
    }

    async fn start_on(
        programs: &Programs,
        name: &str,
        dir: Option<&Path>,
        ports: impl Iterator<Item = u16>,
    ) -> Result<Self, Error> {
        let mut plane = Self::prepare(programs, name, dir)?;
        // The API server backs off for a second if its first connection fails.
        plane.start_etcd().await?;
        plane.claim_port(ports).await?;
        write_kubeconfig(&plane.kubeconfig_path(), [&plane.access])?;
        plane.start_controller_manager()?;
        // Made by a controller, and needed before any Pod is admitted.
        plane.wait_for_path(&plane.controller_manager, "/api/v1/namespaces/default/serviceaccounts/default").await?;
        Ok(plane)
    }

    fn prepare(programs: &Programs, name: &str, dir: Option<&Path>) -> Result<Self, Error> {
        let tether = Tether::new()?;
        let dir = dir.unwrap_or(tether.scratch()).to_owned();
        let dir_lock = claim_dir(&dir)?;
        let Credentials { ca_pem, admin_token, admin_certificate } = Credentials::create(&dir)?;
        Ok(Self {
            access: Access { name: name.to_owned(), url: String::new(), ca_pem, token: admin_token },
            admin_certificate,
            port: 0,
            controller_manager: Component::new("kube-controller-manager", &programs.controller_manager, &dir),
            api_server: Component::new("kube-apiserver", &programs.api_server, &dir),
            etcd: Component::new("etcd", &programs.etcd, &dir),
            dir,
            tether,
            _dir_lock: dir_lock,
        })
    }

    /// The API server cannot be handed a socket, so another process may take a port between our check and its use.
    async fn claim_port(&mut self, ports: impl Iterator<Item = u16>) -> Result<(), Error> {
        for port in ports.take(PORT_RACES) {
            self.port = port;
            self.access.url = format!("https://127.0.0.1:{port}");
            match self.start_api_server().await {
                Err(Error::Exited { log, .. }) if log.contains("address already in use") => self.api_server.stop(),
                outcome => return outcome,
            }
        }
        Err(Error::NoPort { plane: self.name().to_owned() })
    }

    pub fn name(&self) -> &str {
        &self.access.name
    }

    /// A client certificate with every right.
    pub fn admin_certificate(&self) -> &IssuedCertificate {
        &self.admin_certificate
    }

    /// The URL, the certificate authority and a token with every right.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Settings for a client with every right.
    pub fn config(&self) -> kube::Config {
        self.access.config()
    }

    /// A kubeconfig for this control plane alone.
    pub fn kubeconfig_path(&self) -> PathBuf {
        self.dir.join(flags::KUBECONFIG)
    }

    pub fn etcd(&self) -> &Component {
        &self.etcd
    }

    /// Where etcd takes clients, by gRPC or by its JSON gateway.
    pub fn etcd_socket(&self) -> PathBuf {
        self.dir.join(flags::ETCD_SOCKET)
    }

    pub fn api_server(&self) -> &Component {
        &self.api_server
    }

    pub fn controller_manager(&self) -> &Component {
        &self.controller_manager
    }

    /// Starts etcd if it is stopped, with the same data, and waits until it listens.
    pub async fn start_etcd(&self) -> Result<(), Error> {
        let socket = self.etcd_socket();
        if self.etcd.pid().is_none() {
            // A killed etcd leaves its socket behind.
            let _ = fs::remove_file(&socket);
        }
        self.etcd.spawn(&self.tether, flags::etcd())?;
        self.wait_for(&self.etcd, || async { fs::metadata(&socket).map(drop).map_err(|e| e.to_string()) }).await
    }

    /// Starts the API server if it is stopped, at the same address and with the same data, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<(), Error> {
        self.start_api_server_with(&[]).await
    }

    /// As [`start_api_server`](Self::start_api_server), with further flags for this run of it.
    pub async fn start_api_server_with(&self, further: &[&str]) -> Result<(), Error> {
        let mut flags = flags::api_server(self.port);
        flags.extend(further.iter().map(ToString::to_string));
        self.api_server.spawn(&self.tether, flags)?;
        self.wait_for_path(&self.api_server, "/readyz").await
    }

    /// Starts the controller manager if it is stopped. Its controllers get going about a second later.
    pub fn start_controller_manager(&self) -> Result<(), Error> {
        self.controller_manager.spawn(&self.tether, flags::controller_manager())
    }

    /// Kills all three programs. The data stays.
    pub fn stop(&self) {
        [&self.controller_manager, &self.api_server, &self.etcd].into_iter().for_each(Component::stop);
    }

    /// Fails, with the end of the log, if a program has exited without being told to.
    pub fn check_running(&self) -> Result<(), Error> {
        for component in [&self.etcd, &self.api_server, &self.controller_manager] {
            if let Some(status) = component.exit_status() {
                let (plane, log) = (self.name().to_owned(), component.log_tail());
                return Err(Error::Exited { plane, program: component.program, status, log });
            }
        }
        Ok(())
    }

    async fn wait_for_path(&self, component: &Component, path: &str) -> Result<(), Error> {
        let mut config = self.config();
        config.default_retry = false;
        let client = kube::Client::try_from(config)
            .map_err(|cause| Error::Client { plane: self.name().to_owned(), cause: cause.to_string() })?;
        self.wait_for(component, || probe(&client, path)).await
    }

    async fn wait_for<F>(&self, component: &Component, check: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<(), String>>,
    {
        let deadline = Instant::now() + START_LIMIT;
        loop {
            let Err(last_answer) = check().await else { return Ok(()) };
            self.check_running()?;
            if Instant::now() > deadline {
                let (plane, log) = (self.name().to_owned(), component.log_tail());
                return Err(Error::NotReady {
                    plane,
                    program: component.program,
                    limit: START_LIMIT,
                    last_answer,
                    log,
                });
            }
            sleep(PROBE_PERIOD).await;
        }
    }
}

async fn probe(client: &kube::Client, path: &str) -> Result<(), String> {
    let request = http::Request::get(path).body(Body::empty()).map_err(|cause| cause.to_string())?;
    match timeout(PROBE_LIMIT, client.send(request)).await {
        Ok(Ok(response)) if response.status().is_success() => Ok(()),
        Ok(Ok(response)) => Err(format!("{path} answers {}", response.status())),
        Ok(Err(cause)) => Err(format!("{path}: {cause}")),
        Err(_) => Err(format!("{path} gives no answer")),
    }
}

fn free_ports() -> impl Iterator<Item = u16> {
    PORTS.map(|_| fastrand::u16(PORTS)).filter(|&port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
}

/// Locks `dir`, closes it to other users and clears an earlier control plane's state from it.
fn claim_dir(dir: &Path) -> Result<File, Error> {
    let lock = files::lock_file(dir)?;
    lock.try_lock().map_err(|refusal| match refusal {
        TryLockError::WouldBlock => Error::DirInUse { dir: dir.to_owned() },
        TryLockError::Error(cause) => Error::io("lock", dir)(cause),
    })?;
    fs::set_permissions(dir, PermissionsExt::from_mode(0o700)).map_err(Error::io("restrict", dir))?;
    let data = dir.join(flags::ETCD_DATA);
    match fs::remove_dir_all(&data) {
        Err(cause) if cause.kind() != ErrorKind::NotFound => Err(Error::io("remove", data)(cause)),
        _ => Ok(lock),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_port_lost_to_another_process_is_replaced() {
        let rival = TcpListener::bind("127.0.0.1:0").unwrap();
        let taken = rival.local_addr().unwrap().port();
        let ports = std::iter::once(taken).chain(free_ports());

        let plane = ControlPlane::start_on(&Programs::locate().unwrap(), "raced", None, ports).await.unwrap();

        assert_ne!(plane.port, taken);
    }
}
