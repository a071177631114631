//! Finds the Kubernetes programs, installing them when the machine has none.

mod cache;
mod conda;
mod download;
mod progress;
#[cfg(test)]
mod tests;
mod tool;
mod version;

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};

pub use self::version::{KUBERNETES_VERSION, Version};
use crate::Error;

/// The version of etcd that is installed with every version of Kubernetes.
pub const ETCD_VERSION: &str = "3.4.16";

const OWN_PROGRAMS: &str = "FEDERATION_K8S_BIN";
const ETCD: &str = "etcd";
const KUBERNETES_PROGRAMS: [&str; 3] = ["kube-apiserver", "kube-controller-manager", "kubectl"];

/// The absolute paths of the programs.
#[derive(Clone, Debug)]
pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub controller_manager: PathBuf,
    pub kubectl: PathBuf,
}

impl Programs {
    /// Looks in `FEDERATION_K8S_BIN`, else on `PATH`, else in the user's cache, installing there if need be. If
    /// `FEDERATION_K8S_VERSIONS` is set, it gives the programs [of its first version](Self::of_version) instead.
    ///
    /// An installation blocks, for minutes on a slow link, and shows its progress on standard error. It is safe to
    /// interrupt, and to run from several processes at once.
    pub fn locate() -> Result<Self, Error> {
        if let Some(version) = Version::chosen()?.first() {
            return Self::of_version(version);
        }
        if let Some(dir) = path_variable(OWN_PROGRAMS) {
            return Self::in_dir(&dir).map_err(|program| Error::MissingProgram { dir, program });
        }
        if let Ok(programs) = Self::find(on_path) {
            return Ok(programs);
        }
        Self::of_version(&Version::default())
    }

    /// Looks in the subfolder of `FEDERATION_K8S_BIN` that is named for the version, else in the user's cache,
    /// installing there if need be.
    pub fn of_version(version: &Version) -> Result<Self, Error> {
        if let Some(dir) =
            path_variable(OWN_PROGRAMS).map(|dir| dir.join(version.to_string())).filter(|dir| dir.is_dir())
        {
            return Self::in_dir(&dir).map_err(|program| Error::MissingProgram { dir, program });
        }
        let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
        cache::provide(&cache_dir()?, version, &cache::Sources { conda, releases: download::Releases::official() })
    }

    fn in_dir(dir: &Path) -> Result<Self, &'static str> {
        Self::find(|program| executable(&dir.join(program)))
    }

    /// Fails with the name of the first program that `search` does not find.
    fn find(search: impl Fn(&str) -> Option<PathBuf>) -> Result<Self, &'static str> {
        let find = |program| search(program).ok_or(program);
        let [api_server, controller_manager, kubectl] = KUBERNETES_PROGRAMS.map(find);
        Ok(Self {
            etcd: find(ETCD)?,
            api_server: api_server?,
            controller_manager: controller_manager?,
            kubectl: kubectl?,
        })
    }
}

fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache_dir() -> Result<PathBuf, Error> {
    let caches = path_variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(caches.ok_or(Error::NoCache)?.join("federation"))
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|dir| executable(&dir.join(program)))
}

fn executable(path: &Path) -> Option<PathBuf> {
    let metadata = path.metadata().ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then(|| path::absolute(path).ok())?
}
