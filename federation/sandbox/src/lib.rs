//! Real Kubernetes control planes as local processes, for the demo and tests.
//!
//! A [`ControlPlane`] is etcd, kube-apiserver and kube-controller-manager, with RBAC on, reachable on loopback only.
//! There are no nodes, so Pods stay `Pending`. Unix only.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use federation_sandbox::{ControlPlane, Programs, write_kubeconfig};
//!
//! let programs = Programs::locate()?;
//! let host = ControlPlane::start(&programs, "host", None).await?;
//! write_kubeconfig("kubeconfig".as_ref(), [host.access()])?;
//! let client = kube::Client::try_from(host.config())?;
//! # Ok(())
//! # }
//! ```

mod access;
mod component;
mod control_plane;
mod credentials;
mod error;
mod files;
mod flags;
mod programs;
mod snapshot;
mod tether;

pub use access::{Access, kubeconfig, write_kubeconfig};
pub use component::Component;
pub use control_plane::ControlPlane;
pub use credentials::IssuedCertificate;
pub use error::Error;
pub use programs::{ETCD_VERSION, KUBERNETES_VERSION, Programs, Version};
pub use tether::Tether;
