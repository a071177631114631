//! Tracks whether the statuses on the host are current. They are only while a manager is at work.

use std::time::Duration;

use anyhow::Result;
use federation_crds::core::KubeFedConfig;
use federation_manager::reading::LOCK_NAME;
use federation_runtime::{
    Key, Resource,
    pki::{Seconds, now},
};
use k8s_openapi::api::coordination::v1::Lease;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::state::{Badge, Indicator};
use crate::{
    client::{Client, if_allowed},
    fleet::{conditions, installation::Installation, leader::kubefed_leads, lease::is_held},
};

const PERIOD: Duration = Duration::from_secs(2);
/// The deadline of one read. A watch does not notice a host that has gone silent, so this bounds how long the page
/// trusts one.
const DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Freshness {
    host: Client,
    /// The system namespace.
    namespace: String,
    /// How far the clock of the host's API server is ahead of this machine's.
    clock_offset: Seconds,
    state: Mutex<Badge>,
}

/// The badge of a page that has lost the host.
pub(super) fn out_of_date(cause: &str) -> Badge {
    let cause = cause.lines().next().unwrap_or_default().trim_end_matches('.');
    Badge::new(Indicator::Problem, "Out of date", format!("The page does not follow the host: {cause}."))
}

impl Freshness {
    pub async fn start(installation: &Installation) -> Self {
        let freshness = Self {
            host: installation.host.clone(),
            namespace: installation.namespace.clone(),
            clock_offset: installation.host.server_time().await.map_or(0, |time| time - now()),
            state: out_of_date("it has not been read yet").into(),
        };
        freshness.update().await;
        freshness
    }

    /// The result of the last read. Its level is `Ok` only while a manager is known to be at work.
    pub fn state(&self) -> Badge {
        self.state.lock().clone()
    }

    /// Keeps the state current. It never returns.
    pub async fn run(&self) {
        loop {
            sleep(PERIOD).await;
            self.update().await;
        }
    }

    async fn update(&self) {
        let state = match timeout(DEADLINE, self.read()).await {
            Ok(Ok(state)) => state,
            Ok(Err(error)) => out_of_date(&error.to_string()),
            Err(_) => out_of_date(&format!("it gave no answer within {DEADLINE:?}")),
        };
        *self.state.lock() = state;
    }

    async fn read(&self) -> Result<Badge> {
        let get = async |resource, name| {
            if_allowed(self.host.get_raw(&resource, &Key::new(Some(&self.namespace), name)).await)
        };
        let asked_at = now() + self.clock_offset;
        let Some(lease) = get(Resource::of::<Lease>(), LOCK_NAME).await? else {
            let message = format!(
                "You may not get the Lease {}/{LOCK_NAME}, so the page cannot tell whether a manager is running.",
                self.namespace
            );
            return Ok(Badge::new(Indicator::Unknown, "Manager unknown", message));
        };
        if kubefed_leads(&self.host, &self.namespace, asked_at).await? {
            let message = "KubeFed delivers the objects, and its statuses say nothing of health.";
            return Ok(Badge::new(Indicator::Unknown, "KubeFed leads", message));
        }
        let lease: Option<Lease> = lease.map(|raw| serde_json::from_slice(&raw.json)).transpose()?;
        if !lease.is_some_and(|lease| is_held(&lease, asked_at)) {
            let message =
                "No manager holds the Lease, so nothing is delivered or checked. `federation doctor` says more.";
            return Ok(Badge::new(Indicator::Problem, "No manager", message));
        }
        let config = get(Resource::of::<KubeFedConfig>(), KubeFedConfig::NAME).await?.flatten();
        let config: Option<KubeFedConfig> = config.map(|raw| serde_json::from_slice(&raw.json)).transpose()?;
        let conditions = config.and_then(|config| config.status).unwrap_or_default().conditions;
        Ok(match conditions::find(&conditions, "Available").filter(|it| it.status == "False") {
            Some(fault) => {
                let message = format!("The manager cannot work: {}. `federation doctor` says more.", fault.message);
                Badge::new(Indicator::Problem, "Manager unavailable", message)
            }
            None => Badge::new(Indicator::Ok, "Live", ""),
        })
    }
}
