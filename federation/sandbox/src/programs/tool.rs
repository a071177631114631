//! Runs a helper program during an installation.

use std::fs::File;
use std::path::PathBuf;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::progress::Progress;
use crate::{Error, Tether, files};

/// Runs `command` to its end, showing the time taken under `label`. Its output is shown only if it fails.
pub(super) fn run(label: &str, command: &mut Command, tether: &Tether) -> Result<(), Error> {
    let program = PathBuf::from(command.get_program());
    let log = tether.scratch().join("tool.log");
    let output = File::create(&log).map_err(Error::io("create", &log))?;
    command.stdout(output.try_clone().map_err(Error::io("open", &log))?).stderr(output);
    let mut child = tether.bind(command).spawn().map_err(Error::io("run", &program))?;

    let (started, mut progress) = (Instant::now(), Progress::new(label));
    loop {
        progress.update(format!("{} s", started.elapsed().as_secs()));
        match child.try_wait().map_err(Error::io("wait for", &program))? {
            None => sleep(Duration::from_millis(50)),
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(Error::Tool { program, status, output: files::tail(&log) }),
        }
    }
}
