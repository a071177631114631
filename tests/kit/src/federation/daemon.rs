//! The manager or an agent as a child process.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;

use super::cli_command;
use crate::{Output, Process, Visitor, eventually};

const LINES_SHOWN_ON_FAILURE: usize = 40;

/// Starts and stops `federation manager` or `member-agent`. Its log is printed if the test fails.
pub struct Daemon {
    /// What messages call it.
    role: String,
    binary: PathBuf,
    /// For every start. A flag has the form `--name=value`, and gives way to one of the test's.
    arguments: Vec<String>,
    kubeconfig: PathBuf,
    system_namespace: String,
    process: Mutex<Option<Process>>,
    earlier_logs: Mutex<String>,
}

impl Daemon {
    pub(super) fn new(role: &str, binary: PathBuf, arguments: &[&str], kubeconfig: PathBuf, namespace: &str) -> Self {
        let ports = ["--healthz-addr=127.0.0.1:0", "--metrics-addr=127.0.0.1:0"];
        Self {
            role: role.into(),
            binary,
            arguments: arguments.iter().chain(&ports).map(ToString::to_string).collect(),
            kubeconfig,
            system_namespace: namespace.into(),
            process: Mutex::default(),
            earlier_logs: Mutex::default(),
        }
    }

    /// Starts it, without waiting for anything.
    pub fn start(&self) {
        self.start_with(|command| command);
    }

    /// Starts it with more flags or environment variables.
    pub fn start_with(&self, adjust: impl FnOnce(&mut Command) -> &mut Command) {
        self.spawn(&[], adjust);
    }

    /// Starts it with these flags, which replace any that the harness would give.
    pub fn start_with_flags(&self, flags: &[&str]) {
        self.spawn(flags, |command| command);
    }

    /// Another replica, not yet started.
    pub fn replica(&self) -> Self {
        Self {
            role: format!("a replica of {}", self.role),
            binary: self.binary.clone(),
            arguments: self.arguments.clone(),
            kubeconfig: self.kubeconfig.clone(),
            system_namespace: self.system_namespace.clone(),
            process: Mutex::default(),
            earlier_logs: Mutex::default(),
        }
    }

    fn spawn(&self, flags: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) {
        let is_given = |ours: &&str| {
            ours.split_once('=').is_some_and(|(name, _)| flags.iter().any(|flag| flag.split('=').next() == Some(name)))
        };
        let ours = self.arguments.iter().map(String::as_str).filter(|ours| !is_given(ours));
        let arguments = ours.chain(flags.iter().copied());
        let mut command = cli_command(&self.binary, &self.kubeconfig, &self.system_namespace, arguments);
        command.env(ALLOCATOR_SETTINGS, allocator_settings());
        let mut process = self.process.lock();
        assert!(process.is_none(), "{} was started twice", self.role);
        *process = Some(Process::spawn(adjust(&mut command)));
    }

    /// Sends SIGTERM, and asserts that it ends with success.
    pub async fn stop(&self) {
        let output = self.keep_log(self.take().terminate().await);
        // A process that has only just been spawned has no handler yet, and the signal itself ends it.
        let had_begun = output.code.is_some() || !output.stderr.is_empty();
        if had_begun {
            output.success();
        }
    }

    /// Sends SIGKILL, and waits for the end.
    pub async fn kill(&self) {
        self.assert_running();
        self.keep_log(self.take().kill().await);
    }

    /// [`stop`](Self::stop), then [`start`](Self::start).
    pub async fn restart(&self) {
        self.stop().await;
        self.start();
    }

    /// Waits until it ends of its own accord.
    pub async fn wait_for_exit(&self) -> Output {
        self.keep_log(self.take().wait().await)
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().as_ref().expect("it was started").signal(signal);
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_mut().is_some_and(Process::is_running)
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().as_ref().expect("it was started").pid()
    }

    /// The resident memory, in KiB. Linux only.
    pub fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("it runs");
        let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
        size.expect("a running process has a resident size")
    }

    /// What it has printed, in all its runs.
    pub fn log(&self) -> String {
        let current = self.process.lock().as_mut().map(|process| printed(&process.output()));
        self.earlier_logs.lock().clone() + &current.unwrap_or_default()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("{} logs {text:?}", self.role), async || self.log().contains(text), |&found| found).await;
    }

    /// Waits until this run has logged where it serves `health checks`, `metrics`, `HTTPS` or `agents`, and takes the latest.
    pub async fn port(&self, name: &str) -> Visitor {
        let announcement = format!("serving {name} on ");
        let find = async || {
            let log = printed(&self.process.lock().as_mut().expect("it was started").output());
            let (rest_of_line, _) = log.rsplit_once(&announcement)?.1.split_once('\n')?;
            rest_of_line.split('"').next()?.parse().ok()
        };
        Visitor::new(self.while_running(eventually(&announcement, find, Option::is_some)).await.unwrap())
    }

    #[track_caller]
    pub(super) fn assert_running(&self) {
        assert!(self.is_running(), "{} is not running", self.role);
    }

    /// Fails as soon as it dies, where `work` would only time out.
    pub(super) async fn while_running<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        loop {
            self.assert_running();
            if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(100), &mut work).await {
                return outcome;
            }
        }
    }

    fn take(&self) -> Process {
        self.process.lock().take().expect("it was started")
    }

    fn keep_log(&self, output: Output) -> Output {
        *self.earlier_logs.lock() += &format!("{}--- ended with exit code {:?}\n", printed(&output), output.code);
        output
    }
}

fn printed(output: &Output) -> String {
    format!("{}{}", output.stdout, output.stderr)
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let log = if std::thread::panicking() { self.log() } else { String::new() };
        if !log.is_empty() {
            let lines: Vec<_> = log.lines().collect();
            let shown = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            let state = if self.is_running() { "running" } else { "not running" };
            eprintln!("--- {} is {state}; the last {} of its {} log lines:", self.role, shown.len(), lines.len());
            eprintln!("{}", shown.join("\n"));
        }
    }
}

const ALLOCATOR_SETTINGS: &str = "GLIBC_TUNABLES";

/// The image's settings for the allocator, so that a daemon takes the memory here that it takes in a cluster.
fn allocator_settings() -> &'static str {
    let mut words = include_str!("../../../../config/image/Dockerfile").split_whitespace();
    words.find_map(|word| word.strip_prefix(ALLOCATOR_SETTINGS)?.strip_prefix('=')).expect("the Dockerfile has them")
}
