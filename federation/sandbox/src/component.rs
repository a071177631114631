//! One process of a control plane.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::{Error, Tether, files};

/// The one variable that the servers take from the user: how many threads of a Go program run at once.
const GO_THREADS: &str = "GOMAXPROCS";

/// etcd, the API server or the controller manager, with the faults that tests inflict on it.
///
/// Each method does nothing while the process is stopped.
pub struct Component {
    pub(crate) program: &'static str,
    path: PathBuf,
    dir: PathBuf,
    child: Mutex<Option<Child>>,
}

impl Component {
    pub(crate) fn new(program: &'static str, path: &Path, dir: &Path) -> Self {
        Self { program, path: path.to_owned(), dir: dir.to_owned(), child: Mutex::default() }
    }

    /// Starts the process with an empty log, unless it runs already.
    pub(crate) fn spawn(&self, tether: &Tether, flags: Vec<String>) -> Result<(), Error> {
        let mut child = self.child.lock();
        if child.as_mut().is_some_and(is_running) {
            return Ok(());
        }
        let log = File::create(self.log()).map_err(Error::io("create", self.log()))?;
        let mut command = Command::new(&self.path);
        command.args(flags).current_dir(&self.dir);
        command.stdout(log.try_clone().map_err(Error::io("open", self.log()))?).stderr(log);
        // The user's ETCD_*, KUBE_* and proxy variables are meant for other clusters.
        command.env_clear().envs(env::var_os(GO_THREADS).map(|threads| (GO_THREADS, threads)));
        // Trades memory for processor time, which is scarcer where several control planes share a machine.
        command.env("GOGC", "300");
        // A server that holds very large objects collects sooner, so that a few of them cannot exhaust the machine.
        command.env("GOMEMLIMIT", "5GiB");
        if cfg!(target_arch = "aarch64") {
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        *child = Some(tether.bind(&mut command).spawn().map_err(Error::io("run", &self.path))?);
        Ok(())
    }

    /// How the process ended, if it did so without being told to.
    pub(crate) fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().as_mut()?.try_wait().ok()?
    }

    pub(crate) fn log_tail(&self) -> String {
        files::tail(&self.log())
    }

    /// The file that holds the output of the latest run.
    pub fn log(&self) -> PathBuf {
        self.dir.join(format!("{}.log", self.program))
    }

    /// The process id, while it runs.
    pub fn pid(&self) -> Option<u32> {
        self.child.lock().as_mut().and_then(|child| is_running(child).then(|| child.id()))
    }

    /// Suspends the process: its sockets stay open and nothing answers.
    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    /// Undoes [`freeze`](Self::freeze).
    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    /// Kills the process and waits until it is gone. A graceful stop would wait a minute for open watches.
    pub fn stop(&self) {
        if let Some(mut child) = self.child.lock().take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    fn signal(&self, signal: Signal) {
        // Under the lock the child cannot be reaped, so its id cannot have passed to another process.
        if let Some(child) = self.child.lock().as_mut()
            && is_running(child)
        {
            let _ = kill_process(Pid::from_child(child), signal);
        }
    }
}

fn is_running(child: &mut Child) -> bool {
    matches!(child.try_wait(), Ok(None))
}

impl Drop for Component {
    fn drop(&mut self) {
        self.stop();
    }
}
