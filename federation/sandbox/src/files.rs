//! Small file operations that several modules share.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::Error;

/// Replaces `path` in one step with a file that only its owner can read.
pub(crate) fn write_private(path: &Path, content: &str) -> Result<(), Error> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
        file.write_all(content.as_bytes())?;
        file.persist(path)?;
        Ok(())
    };
    write().map_err(Error::io("write", path))
}

/// Opens the file whose lock stands for `dir`, creating both if need be.
pub(crate) fn lock_file(dir: &Path) -> Result<File, Error> {
    fs::create_dir_all(dir).map_err(Error::io("create", dir))?;
    let path = dir.join("lock");
    File::options().create(true).append(true).open(&path).map_err(Error::io("open", &path))
}

/// The last lines of a log, indented for an error message.
pub(crate) fn tail(log: &Path) -> String {
    const LINES: usize = 20;
    const WIDTH: usize = 400;
    let bytes = fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut lines: Vec<_> = text.lines().rev().take(LINES).map(|line| format!("    {line:.WIDTH$}")).collect();
    lines.reverse();
    lines.join("\n")
}
