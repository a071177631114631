//! Child processes whose output is captured.

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::Duration;

use federation_sandbox::Tether;
use rustix::process::{Pid, Signal, kill_process};

use crate::eventually_within;

/// Longer than any deadline of the programs under test, so that those are what a test sees.
const RUN_LIMIT: Duration = Duration::from_secs(120);

/// A running program. It ends, with its descendants, when this value is dropped or the test process dies.
pub struct Process {
    child: Child,
    command: String,
    tether: Tether,
}

/// What a program has printed, and how it ended.
#[derive(Clone)]
pub struct Output {
    /// `None` while it runs, and after a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let tether = Tether::new().unwrap_or_else(|cause| panic!("{cause}"));
        let capture = |name| File::create(tether.scratch().join(name)).expect("the scratch folder is writable");
        command.stdout(capture("stdout")).stderr(capture("stderr"));
        let words = std::iter::once(command.get_program()).chain(command.get_args());
        let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = tether.bind(command).spawn().unwrap_or_else(|cause| panic!("cannot run `{line}`: {cause}"));
        Self { child, command: line, tether }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// The output so far.
    pub fn output(&mut self) -> Output {
        let code = self.child.try_wait().ok().flatten().and_then(|status| status.code());
        let read = |name| {
            let bytes = fs::read(self.tether.scratch().join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        Output { code, stdout: read("stdout"), stderr: read("stderr"), command: self.command.clone() }
    }

    /// Waits until the program has printed `text` on either stream.
    pub async fn wait_for_output(&mut self, text: &str) -> Output {
        let has_text = |output: &Output| output.stdout.contains(text) || output.stderr.contains(text);
        let observe = async || (self.is_running(), self.output());
        let what = format!("a program prints {text:?}");
        let (_, output) = eventually_within(RUN_LIMIT, &what, observe, |(runs, seen)| !runs || has_text(seen)).await;
        assert!(has_text(&output), "{text:?} was never printed: {output:?}");
        output
    }

    /// Waits until the program ends.
    pub async fn wait(&mut self) -> Output {
        let observe = async || (self.is_running(), self.output());
        eventually_within(RUN_LIMIT, "a program ends", observe, |(runs, _)| !runs).await.1
    }

    /// Sends SIGINT, as Ctrl-C would, and waits for the end.
    pub async fn interrupt(&mut self) -> Output {
        self.end_with(Signal::INT).await
    }

    /// Sends SIGTERM and waits for the end.
    pub async fn terminate(&mut self) -> Output {
        self.end_with(Signal::TERM).await
    }

    /// Sends SIGKILL and waits for the end.
    pub async fn kill(&mut self) -> Output {
        self.end_with(Signal::KILL).await
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a child can be signalled");
    }

    async fn end_with(&mut self, signal: Signal) -> Output {
        if self.is_running() {
            self.signal(signal);
        }
        self.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Output {
    /// Asserts exit code 0, and returns standard output.
    #[track_caller]
    pub fn success(self) -> String {
        assert!(self.code == Some(0), "expected success: {self:?}");
        self.stdout
    }

    /// Asserts exit code 1, with `cause` on standard error.
    #[track_caller]
    pub fn failure(self, cause: &str) {
        assert!(self.code == Some(1) && self.stderr.contains(cause), "expected a failure naming {cause:?}: {self:?}");
    }
}

impl std::fmt::Debug for Output {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { code, stdout, stderr, command } = self;
        write!(formatter, "`{command}`, exit code {code:?}\n--- stdout\n{stdout}--- stderr\n{stderr}")
    }
}
