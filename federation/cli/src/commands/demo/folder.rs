//! The folder in which the demo leaves its kubeconfig. It may hold the user's own files, and nothing else is written.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{self, PathBuf},
};

use anyhow::{Context, Result, bail};
use federation_sandbox::Tether;
use kube::config::{Kubeconfig, NamedExtension};
use serde_json::json;
use tempfile::NamedTempFile;

use super::clusters::MEMBERS;

/// Marks the file as the demo's. Unlike a comment, an extension survives `kubectl config use-context`.
const MARK: &str = "federation-demo";

pub struct Folder {
    path: PathBuf,
    _lock: File,
    _temporary: Option<Tether>,
}

impl Folder {
    pub fn claim(dir: Option<PathBuf>) -> Result<Self> {
        let (path, temporary) = match dir {
            Some(dir) => (path::absolute(dir)?, None),
            None => Tether::new().map(|tether| (tether.scratch().to_owned(), Some(tether)))?,
        };
        let unusable = || format!("cannot use {} as the demo's folder", path.display());
        let lock = fs::create_dir_all(&path).and_then(|()| File::open(&path)).with_context(unusable)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                bail!("another demo is running in {}: stop it, or choose another --dir", path.display())
            }
            Err(TryLockError::Error(cause)) => return Err(cause).with_context(unusable),
        }
        // A trial file finds a read-only folder now, and not after the clusters have started.
        NamedTempFile::new_in(&path).with_context(unusable)?;

        let folder = Self { path, _lock: lock, _temporary: temporary };
        folder.remove_own_kubeconfig();
        if folder.kubeconfig().symlink_metadata().is_ok() {
            bail!("{} is not the demo's to replace: move it, or choose another --dir", folder.kubeconfig().display());
        }
        Ok(folder)
    }

    /// Writes the kubeconfig. It appears whole and readable by its owner only, so a script can take it as the sign of
    /// readiness.
    pub fn write_kubeconfig(&self, kubeconfig: &Kubeconfig) -> Result<PathBuf> {
        let mark = NamedExtension { name: MARK.into(), extension: json!({"removed-when-the-demo-stops": true}) };
        let marked = Kubeconfig { extensions: Some(vec![mark]), ..kubeconfig.clone() };
        let write = || -> Result<()> {
            let mut file = NamedTempFile::new_in(&self.path)?;
            file.write_all(serde_saphyr::to_string(&marked)?.as_bytes())?;
            file.persist_noclobber(self.kubeconfig())?;
            Ok(())
        };
        write().with_context(|| format!("cannot write {}", self.kubeconfig().display()))?;
        Ok(self.kubeconfig())
    }

    fn kubeconfig(&self) -> PathBuf {
        self.path.join("kubeconfig")
    }

    /// Deletes the kubeconfig if it is the demo's. One to which the user has added clusters, users or contexts stays.
    fn remove_own_kubeconfig(&self) {
        let is_ours = Kubeconfig::read_from(self.kubeconfig()).is_ok_and(|file| {
            let entries = [file.clusters.len(), file.auth_infos.len(), file.contexts.len()];
            file.extensions.iter().flatten().any(|extension| extension.name == MARK)
                && entries.iter().all(|&count| count <= 1 + MEMBERS.len())
        });
        if is_ours {
            let _ = fs::remove_file(self.kubeconfig());
        }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.remove_own_kubeconfig();
    }
}
