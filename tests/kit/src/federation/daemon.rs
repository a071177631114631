//! The manager as a child process.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Signal;

use super::cli_command;
use crate::{Output, Process, Visitor, eventually};

/// Few enough that the failure itself, which comes first, survives in the tail of a CI log.
const LINES_SHOWN_ON_FAILURE: usize = 40;

/// Starts and stops `federation manager`. Its log is printed if the test fails.
pub struct Manager {
    binary: PathBuf,
    kubeconfig: PathBuf,
    system_namespace: String,
    process: Mutex<Option<Process>>,
    earlier_logs: Mutex<String>,
}

impl Manager {
    pub(super) fn new(binary: PathBuf, kubeconfig: PathBuf, system_namespace: String) -> Self {
        Self { binary, kubeconfig, system_namespace, process: Mutex::default(), earlier_logs: Mutex::default() }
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
        Self::new(self.binary.clone(), self.kubeconfig.clone(), self.system_namespace.clone())
    }

    fn spawn(&self, flags: &[&str], adjust: impl FnOnce(&mut Command) -> &mut Command) {
        let arguments = ["manager"].iter().chain(flags);
        let mut command = cli_command(&self.binary, &self.kubeconfig, &self.system_namespace, arguments);
        let mut process = self.process.lock();
        assert!(process.is_none(), "the manager was started twice");
        *process = Some(Process::spawn(adjust(&mut command)));
    }

    /// Sends SIGTERM, and asserts that it ends with success.
    pub async fn stop(&self) {
        self.keep_log(self.take().terminate().await).success();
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
        self.process.lock().as_ref().expect("the manager was started").signal(signal);
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().as_mut().is_some_and(Process::is_running)
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().as_ref().expect("the manager was started").pid()
    }

    /// The resident memory, in KiB. Linux only.
    pub fn resident_kib(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("the manager runs");
        let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
        size.expect("a running process has a resident size")
    }

    /// What it has printed, in all its runs.
    pub fn log(&self) -> String {
        let current = self.process.lock().as_mut().map(|process| printed(&process.output()));
        self.earlier_logs.lock().clone() + &current.unwrap_or_default()
    }

    pub async fn wait_for_log(&self, text: &str) {
        eventually(&format!("the manager logs {text:?}"), async || self.log().contains(text), |&found| found).await;
    }

    /// Waits until this run has logged where it serves `health checks`, `metrics` or `HTTPS`, and takes the latest.
    pub async fn port(&self, name: &str) -> Visitor {
        let announcement = format!("serving {name} on ");
        let find = async || {
            let log = printed(&self.process.lock().as_mut().expect("the manager was started").output());
            let (rest_of_line, _) = log.rsplit_once(&announcement)?.1.split_once('\n')?;
            rest_of_line.split('"').next()?.parse().ok()
        };
        Visitor::new(self.while_running(eventually(&announcement, find, Option::is_some)).await.unwrap())
    }

    #[track_caller]
    pub(super) fn assert_running(&self) {
        assert!(self.is_running(), "the manager is not running");
    }

    /// Fails as soon as the manager dies, where `work` would only time out.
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
        self.process.lock().take().expect("the manager was started")
    }

    fn keep_log(&self, output: Output) -> Output {
        *self.earlier_logs.lock() += &format!("{}--- ended with exit code {:?}\n", printed(&output), output.code);
        output
    }
}

fn printed(output: &Output) -> String {
    format!("{}{}", output.stdout, output.stderr)
}

impl Drop for Manager {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let shown = &lines[lines.len().saturating_sub(LINES_SHOWN_ON_FAILURE)..];
            let state = if self.is_running() { "running" } else { "not running" };
            eprintln!("--- the manager is {state}; the last {} of its {} log lines:", shown.len(), lines.len());
            eprintln!("{}", shown.join("\n"));
        }
    }
}
