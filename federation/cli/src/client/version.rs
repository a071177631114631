//! Asks a cluster for its version of Kubernetes, and refuses one that is too old.

use anyhow::{Result, bail};
use federation_plan::fleet::KubernetesVersion;
use federation_runtime::Request;
use serde_json::Value;

use super::connection::Client;
use crate::terminal::output::inert;

impl Client {
    /// The server's `gitVersion`. It is empty if the cluster hides its version.
    pub async fn kubernetes_version(&self) -> Result<String> {
        match self.send::<Value>(Request::get("/version")).await {
            Ok(info) => Ok(inert(&format!("{:.64}", info["gitVersion"].as_str().unwrap_or_default()))),
            Err(error) if error.code() == Some(403) => Ok(String::new()),
            Err(error) => Err(self.error("read the version of Kubernetes", &error)),
        }
    }

    /// Fails if the cluster is too old for its `role`, which is "host" or "member".
    pub async fn require_supported_version(&self, role: &str) -> Result<()> {
        let (found, oldest) = (self.kubernetes_version().await?, KubernetesVersion::OLDEST);
        if KubernetesVersion::is_too_old(&found) {
            bail!(
                "{} runs Kubernetes {found}, and a {role} needs {oldest} or later\nUpgrade that cluster, or choose \
                 another context. Nothing was changed.",
                self.description()
            );
        }
        Ok(())
    }
}
