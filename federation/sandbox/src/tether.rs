//! Ties child processes and a scratch folder to the life of this process.
//!
//! Destructors do not run after SIGKILL, and the kernel's parent-death signal follows a thread rather than a process.
//! What always happens is that a dead process's pipes close, so two idle shells wait for that:
//!
//! ```text
//! this process --pipe--> janitor --pipe--> anchor, children...
//!  (its group)       (a second group)        (a third group)
//! ```
//!
//! The janitor stands outside the other groups, so that it survives a signal to either, and removes the folder last.
//! The anchor keeps the children's group id from being reused, and kills that group should the janitor die first.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::Error;

const SHELL: &str = "/bin/sh";
const ANCHOR: &str = "trap '' HUP INT TERM; read -r _; kill -s KILL 0";
/// Its arguments are the group, the folder, and the clean-up command if there is one. A dying child can still add a
/// file, hence the repeated removal.
const JANITOR: &str = r#"trap '' HUP INT TERM; read -r _; kill -s KILL -- "-$1"
[ $# = 2 ] || (cd -- "$2"; shift 2; "$@" >/dev/null)
for _ in 1 2 3; do rm -rf -- "$2" && break; sleep 1; done"#;

/// A process group and a private folder that end when this value is dropped or this process dies, however it dies.
///
/// The group is not the terminal's, so Ctrl-C reaches only this process, which can then stop in order.
#[derive(Debug)]
pub struct Tether {
    anchor: Child,
    janitor: Child,
    scratch: PathBuf,
}

impl Tether {
    /// Puts the scratch folder in the system's temporary folder.
    pub fn new() -> Result<Self, Error> {
        Self::new_in(&std::env::temp_dir())
    }

    /// Puts the scratch folder in `parent`.
    pub fn new_in(parent: &Path) -> Result<Self, Error> {
        Self::start(parent, &[])
    }

    /// Also runs a command at the end, once the children have been killed, to remove what they made elsewhere. It runs
    /// in the scratch folder, and its output and exit code are lost.
    pub fn with_cleanup(command: impl IntoIterator<Item = String>) -> Result<Self, Error> {
        Self::start(&std::env::temp_dir(), &Vec::from_iter(command))
    }

    fn start(parent: &Path, cleanup: &[String]) -> Result<Self, Error> {
        let scratch = tempfile::Builder::new()
            .prefix("federation-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir_in(parent)
            .map_err(Error::io("create a folder in", parent))?;
        let (anchor, janitor) = spawn_shells(scratch.path(), cleanup).map_err(Error::io("run", SHELL))?;
        Ok(Self { anchor, janitor, scratch: scratch.keep() })
    }

    /// The folder that is removed at the end.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// Makes the process that `command` starts, and its descendants, end with this tether.
    pub fn bind<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        // Reading the terminal from a background group would stop the whole group.
        command.process_group(self.anchor.id().cast_signed()).stdin(Stdio::null())
    }
}

fn spawn_shells(scratch: &Path, cleanup: &[String]) -> io::Result<(Child, Child)> {
    let shell = |script, name| {
        let mut command = Command::new(SHELL);
        command.args(["-c", script, name]).process_group(0).stdin(Stdio::piped());
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    let mut anchor = shell(ANCHOR, "federation-anchor").spawn()?;
    let to_anchor = anchor.stdin.take().map_or_else(Stdio::null, Stdio::from);
    let janitor = shell(JANITOR, "federation-janitor")
        .arg(anchor.id().to_string())
        .arg(scratch)
        .args(cleanup)
        .stdout(to_anchor)
        .spawn()?;
    Ok((anchor, janitor))
}

impl Drop for Tether {
    fn drop(&mut self) {
        // A line rather than just the end of input: another thread's half-started child may hold the pipe too.
        if let Some(mut pipe) = self.janitor.stdin.take() {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.janitor.wait();
        let _ = self.anchor.wait();
    }
}
