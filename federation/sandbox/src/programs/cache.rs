//! The installed copy in the user's cache: complete or absent, never partial.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::download::Releases;
use super::{ETCD_VERSION, Programs, Version, conda, progress};
use crate::{Error, Tether, files};

/// Where an installation can come from, in order of preference.
pub(super) struct Sources {
    /// micromamba, mamba or conda.
    pub conda: Option<PathBuf>,
    pub releases: Releases,
}

/// Returns the programs in `cache`, installing them first unless they are there.
pub(super) fn provide(cache: &Path, version: &Version, sources: &Sources) -> Result<Programs, Error> {
    let installed = cache.join(format!("kubernetes-{version}-etcd-{ETCD_VERSION}"));
    if let Ok(programs) = Programs::in_dir(&installed) {
        return Ok(programs);
    }
    // For macOS, conda-forge has Kubernetes on one architecture only, and this etcd on the other.
    if sources.releases.platform.0 != "linux" {
        return Err(Error::NotLinux);
    }
    let lock = files::lock_file(cache)?;
    if lock.try_lock().is_err() {
        progress::say("Waiting for another process that is installing Kubernetes");
        lock.lock().map_err(Error::io("lock", cache))?;
    }
    if Programs::in_dir(&installed).is_err() {
        install(cache, &installed, version, sources)?;
    }
    Programs::in_dir(&installed)
        .map_err(|program| Error::io("run", installed.join(program))(std::io::ErrorKind::PermissionDenied.into()))
}

fn install(cache: &Path, installed: &Path, version: &Version, sources: &Sources) -> Result<(), Error> {
    progress::say(&format!(
        "Installing Kubernetes {version} and etcd {ETCD_VERSION} into {}, once",
        installed.display()
    ));
    // Whatever is here was left by a power cut, since we hold the lock.
    let staging = cache.join("staging");
    let _ = fs::remove_dir_all(&staging);
    fs::create_dir_all(&staging).map_err(Error::io("create", &staging))?;
    let tether = Tether::new_in(&staging)?;
    let bin = tether.scratch().join("bin");
    fs::create_dir(&bin).map_err(Error::io("create", &bin))?;

    fetch(version, sources, &tether, &bin)?;

    // Unflushed files could come back empty, under their final names, after a power cut.
    let flush = || fs::read_dir(&bin)?.try_for_each(|entry| File::open(entry?.path())?.sync_all());
    flush().map_err(Error::io("write", &bin))?;
    // A cache cleaner may have taken some of an earlier installation.
    let _ = fs::remove_dir_all(installed);
    fs::rename(&bin, installed).map_err(Error::io("create", installed))
}

fn fetch(version: &Version, sources: &Sources, tether: &Tether, bin: &Path) -> Result<(), Error> {
    let mut attempts = Vec::new();
    if let Some(conda) = &sources.conda {
        let Err(failure) = conda::fetch(conda, version, tether, bin) else { return Ok(()) };
        progress::say("  conda-forge did not provide them; trying the official downloads");
        attempts.push(failure);
    }
    sources.releases.fetch(version, tether, bin).map_err(|failure| {
        attempts.push(failure);
        Error::Install { version: version.to_string(), attempts }
    })
}
