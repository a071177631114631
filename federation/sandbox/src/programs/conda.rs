//! Installs from conda-forge.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::{ETCD, ETCD_VERSION, KUBERNETES_PROGRAMS, Version, tool};
use crate::{Error, Tether};

/// Puts the programs into `bin`. They need no library of the environment, so the rest of it is not kept.
pub(super) fn fetch(conda: &Path, version: &Version, tether: &Tether, bin: &Path) -> Result<(), Error> {
    let environment = tether.scratch().join("environment");
    let mut create = Command::new(conda);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]).arg(&environment);
    create.args([
        format!("kubernetes-server={version}"),
        format!("kubernetes-client={version}"),
        format!("etcd={ETCD_VERSION}"),
    ]);
    tool::run(&format!("conda-forge, through {}", conda.display()), &mut create, tether)?;

    for program in KUBERNETES_PROGRAMS.into_iter().chain([ETCD]) {
        let (from, to) = (environment.join("bin").join(program), bin.join(program));
        // Conda may be set to make symbolic links into its own cache, which it can empty at any time.
        let taken = if from.is_symlink() { fs::copy(&from, to).map(drop) } else { fs::rename(&from, to) };
        taken.map_err(Error::io("take", from))?;
    }
    Ok(())
}
