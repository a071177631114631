//! Names what will not go away by itself: stuck finalizers, strays and failing discovery. It deletes nothing.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use federation_deliver::{Answer, Connection, MemberClient, PushMember, Query};
use federation_plan::shorten;
use federation_runtime::{
    Failure,
    config::flags::Period,
    controller::conditions::{Aspect, some_of},
};
use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use crate::{
    framework::{
        controller::{Context, Descriptor},
        options::Flags,
    },
    host::{Host, now},
    shared::{
        fleet::{Connectivity, Fleet},
        garbage::Garbage,
    },
};

/// Discovery is read less often than the rest: its documents are large, while asking the controllers costs no call.
const CHECKS_PER_DISCOVERY: u32 = 4;
const DISCOVERIES_AT_ONCE: usize = 8;
const DISCOVERY_DEADLINE: Duration = Duration::from_secs(10);
/// Names are cut to this length, because ten of each of the three findings have to fit into one condition.
const LONGEST_NAME: usize = 120;

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "garbage")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Options {
    /// How often the garbage watcher looks. Discovery is read every fourth time
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = Period::positive)]
    #[arg(help_heading = "Members")]
    garbage_check_period: Period,
    /// How long the deletion of a federated object may take before it is called stuck
    #[arg(long, value_name = "DURATION", default_value = "5m", help_heading = "Members")]
    stuck_finalizer_age: Period,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    flags: Some(Flags::of::<Options>()),
    settings: |configuration| json!(configuration.options.per_controller.get::<Options>().ok()),
    // Discovery is open to every account.
    rights: Some(Vec::new),
    ..Descriptor::new("garbage", |context| Box::pin(run(context)))
};

async fn run(Context { host, configuration, shared, conditions, .. }: Context) -> Result<(), Failure> {
    let Options { garbage_check_period, stuck_finalizer_age } = *configuration.options.per_controller.get()?;
    let stuck_age = i64::try_from(stuck_finalizer_age.as_secs()).unwrap_or(i64::MAX);
    let fleet = shared.fleet.subscribe();
    let raise = |reason, what: &str, names: &BTreeSet<String>| {
        let names = some_of(names.iter().map(|name| shorten(name, LONGEST_NAME)));
        conditions.set(Aspect::Degraded, reason, (!names.is_empty()).then(|| format!("{what}: {names}")));
    };
    host.leading().await;
    let mut failing = BTreeSet::new();
    for check in (0..CHECKS_PER_DISCOVERY).cycle() {
        // The wait comes first, so that a new leader's controllers have listed the members before they are asked.
        sleep(*garbage_check_period).await;
        if check == 0 {
            failing = failing_discovery(&host, &fleet).await;
        }
        let Garbage { stuck, strays } = shared.garbage.collect(now().0.as_second().saturating_sub(stuck_age)).await;
        raise("StuckFinalizers", "deletions that do not finish", &stuck);
        raise("Strays", "copies that nothing on the host asks for", &strays);
        raise("DiscoveryFailing", "failing discovery, which holds up the deletion of namespaces", &failing);
    }
    Ok(())
}

/// The APIs whose discovery fails, on the host and in the members. A member that is not ready is left out, since its
/// own condition tells of that.
async fn failing_discovery(host: &Host, fleet: &Fleet) -> BTreeSet<String> {
    let itself: Arc<dyn MemberClient> = Arc::new(PushMember::new(&Connection::over(host.api.clone())));
    let mut clusters = vec![("the host".to_owned(), itself)];
    for registered in fleet.borrow().known().unwrap_or_default().values() {
        if let Connectivity::Up { client, is_host: false } = &registered.connectivity {
            clusters.push((registered.cluster.name.to_string(), client.clone()));
        }
    }
    let questions: Vec<_> = clusters.into_iter().map(|(name, cluster)| failing_in(name, cluster)).collect();
    stream::iter(questions).buffer_unordered(DISCOVERIES_AT_ONCE).concat().await.into_iter().collect()
}

async fn failing_in(name: String, cluster: Arc<dyn MemberClient>) -> Vec<String> {
    match cluster.query(Query::FailingApis, DISCOVERY_DEADLINE).await {
        Ok(Answer::FailingApis(apis)) => apis.iter().map(|api| format!("{api} in {name}")).collect(),
        Ok(_) => Vec::new(),
        Err(error) => {
            // The cause stays out of the condition, because its words can differ at every try.
            tracing::warn!(cluster = name, %error, "cannot read discovery");
            vec![format!("/apis in {name}")]
        }
    }
}
