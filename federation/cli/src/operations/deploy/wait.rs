//! Waits for a Deployment's pods, and says why they are not ready.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use federation_runtime::Resource;
use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Pod};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::readiness::{self, UnreadyCause};
use crate::client::{Client, ObjectRef, if_allowed};

const POLL_PERIOD: Duration = Duration::from_millis(500);
pub const LOG_LINES: u32 = 50;

/// Returns when every pod is of the present revision and available. A dry run and a zero `limit` do not wait.
///
/// Most causes can pass, or be corrected meanwhile, so each is printed when it appears and the wait goes on.
pub async fn wait_until_ready(cluster: &Client, deployment: &ObjectRef, limit: Duration) -> Result<()> {
    if cluster.report.is_dry_run() || limit.is_zero() {
        return Ok(());
    }
    let (started, mut told) = (Instant::now(), Vec::new());
    loop {
        let found: Value = cluster.get(deployment).await?.with_context(|| format!("{deployment} has been deleted"))?;
        if readiness::is_rolled_out(&found) {
            return Ok(());
        }
        let mut cause = diagnose(cluster, deployment, &found).await?;
        if started.elapsed() >= limit || matches!(cause, UnreadyCause::InvalidImage(_)) {
            if let UnreadyCause::NotReady { pod, log } = &mut cause {
                *log = cluster
                    .pod_log(deployment.namespace.as_deref().unwrap_or_default(), pod, LOG_LINES)
                    .await
                    .unwrap_or_default();
            }
            bail!(
                "{deployment} in context {:?} is not ready after {}s: {cause}\n{} It stays deployed, and the \
                 command can be run again.",
                cluster.name(),
                started.elapsed().as_secs(),
                cause.remedy()
            );
        }
        let kind = std::mem::discriminant(&cause);
        if told.is_empty() {
            cluster.report.note(format!("{}: waiting up to {limit:?} for {deployment}", cluster.name()));
        }
        if !told.contains(&kind) {
            told.push(kind);
            if cause.is_fault() {
                cluster.report.note(format!("{}: still waiting: {cause}", cluster.name()));
            }
        }
        sleep(POLL_PERIOD).await;
    }
}

async fn diagnose(cluster: &Client, deployment: &ObjectRef, found: &Value) -> Result<UnreadyCause> {
    let list = async |resource| if_allowed(cluster.list::<Value>(&resource, deployment.namespace.as_deref()).await);
    let sets = list(Resource::of::<ReplicaSet>()).await?;
    let pods = list(Resource::of::<Pod>()).await?;
    Ok(sets.zip(pods).map_or(UnreadyCause::Hidden, |(sets, pods)| readiness::find(found, &sets, &pods)))
}
