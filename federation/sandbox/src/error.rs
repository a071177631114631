use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

/// Why programs could not be provided, or a control plane could not be run.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "FEDERATION_K8S_BIN leads to {dir}, which has no executable {program}; add it there, or unset the variable"
    )]
    MissingProgram { dir: PathBuf, program: &'static str },
    #[error("there is no cache folder to install Kubernetes into; set HOME, XDG_CACHE_HOME or FEDERATION_K8S_BIN")]
    NoCache,
    #[error(
        "cannot install Kubernetes: {}\nTo use your own copies, set FEDERATION_K8S_BIN to a folder that holds etcd, \
         kube-apiserver, kube-controller-manager and kubectl. A test that needs this very version looks in its subfolder \
         {version}",
        attempts.iter().map(ToString::to_string).collect::<Vec<_>>().join("\nand then: ")
    )]
    Install { version: String, attempts: Vec<Error> },
    #[error(
        "{asked:?} is no version of Kubernetes; FEDERATION_K8S_VERSIONS takes minor versions from 1.29 to 1.34, or \
         releases such as 1.34.3, with commas between them"
    )]
    UnknownVersion { asked: String },
    #[error("Kubernetes publishes no servers for {os} on {arch}; install micromamba to get them from conda-forge")]
    UnsupportedPlatform { os: &'static str, arch: &'static str },
    #[error("cannot download {url}: {cause}")]
    Download { url: String, cause: String },
    #[error("{url} has SHA-256 {actual}, but {expected} is published; it was discarded, so try again")]
    Checksum { url: String, expected: String, actual: String },
    #[error(
        "Kubernetes's servers can be installed on Linux only\nIf you have built etcd, kube-apiserver, \
         kube-controller-manager and kubectl yourself, put them on PATH."
    )]
    NotLinux,
    #[error("{program} failed ({status}); its output ends:\n{output}")]
    Tool { program: PathBuf, status: ExitStatus, output: String },
    #[error("{dir} is in use by a running control plane; stop that one, or choose another folder")]
    DirInUse { dir: PathBuf },
    #[error("cannot make credentials: {0}")]
    Credentials(#[from] rcgen::Error),
    #[error("cannot make a client for control plane {plane}: {cause}")]
    Client { plane: String, cause: String },
    #[error("control plane {plane} found no free port on 127.0.0.1; check that the loopback interface is up")]
    NoPort { plane: String },
    #[error("{program} of control plane {plane} exited ({status}); its log ends:\n{log}")]
    Exited { plane: String, program: &'static str, status: ExitStatus, log: String },
    #[error(
        "{program} of control plane {plane} was not ready within {limit:?} ({last_answer}); the machine may be \
         overloaded. Its log ends:\n{log}"
    )]
    NotReady { plane: String, program: &'static str, limit: Duration, last_answer: String, log: String },
}

impl Error {
    /// For `map_err`: completes "cannot `action` `path`".
    pub(crate) fn io(action: &'static str, path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.as_ref().to_owned(), cause }
    }
}
