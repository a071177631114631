//! Renews the members' tokens, and tells how long all their credentials last.

mod renewer;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use federation_crds::{
    core::{KubeFedCluster, KubeFedClusterSpec, KubeFedClusterStatus},
    marks::CLUSTER_ID_ANNOTATION,
};
use federation_deliver::Credentials;
use federation_plan::fleet::credentials::Expiry;
use federation_runtime::{
    Failure, Key, Meta, Resource, Task, Version,
    config::flags::Period,
    controller::{
        conditions::{Aspect, Reporter, some_of},
        reflector::{Object, Store, reflector},
        watch::Query,
    },
    telemetry::metrics::{Family, Gauge},
};
use k8s_openapi::api::core::v1::Secret;
use serde::Serialize;
use serde_json::json;
use tracing::Instrument;

use self::renewer::Renewer;
use crate::{
    framework::{
        controller::{Context, Descriptor},
        options::Flags,
        rights::{READ, Right, RightScope},
        spans,
    },
    shared::{fleet::read_secret, renewals::Renewals},
};

/// How often the conditions and metrics are updated. No watch tells that credentials have aged.
const REPORT_PERIOD: Duration = Duration::from_secs(1);

static REMAINING: Family<Gauge, 1> = Family::new(
    "federation_member_credentials_remaining_seconds",
    "How long a member's stored credentials still last, if they expire.",
    ["cluster"],
);
static EXPIRING: Family<Gauge, 1> = Family::new(
    "federation_member_credentials_expiring",
    "1 if a member's stored credentials should have been renewed by now, or their renewal fails.",
    ["cluster"],
);

#[derive(clap::Args, Clone, Debug, PartialEq, Serialize)]
#[group(id = "credentials")]
#[serde(rename_all = "kebab-case")]
pub(crate) struct Options {
    /// The age at which a member's token is renewed, unless a quarter of its life ends sooner
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = Period::positive)]
    #[arg(help_heading = "Members")]
    member_token_renewal_age: Period,
}

pub(crate) const CONTROLLER: Descriptor = Descriptor {
    flags: Some(Flags::of::<Options>()),
    settings: |configuration| json!(configuration.options.per_controller.get::<Options>().ok()),
    apis: || vec![Resource::of::<KubeFedCluster>()],
    rights: Some(|| {
        vec![
            Right::new(RightScope::System, Resource::of::<KubeFedCluster>(), READ),
            Right::new(RightScope::System, Resource::of::<Secret>(), &["get", "list", "watch", "patch"]),
        ]
    }),
    ..Descriptor::new("credentials", |context| Box::pin(run(context)))
};

/// The part of a KubeFedCluster that a renewal depends on.
#[derive(PartialEq)]
struct Registration {
    spec: KubeFedClusterSpec,
    cluster_id: Option<String>,
}

#[derive(PartialEq)]
struct StoredCredentials {
    key: Key,
    version: Version,
    credentials: Credentials,
    expiry: Expiry,
}

/// A member whose credentials expire.
#[derive(Clone, PartialEq)]
struct ExpiringMember {
    registration: Arc<Registration>,
    stored: Arc<StoredCredentials>,
}

/// What runs, and is exported, for as long as a member has credentials that expire.
struct Supervised {
    _renewer: Task,
    remaining: Arc<Gauge>,
    expiring: Arc<Gauge>,
}

#[derive(Clone)]
struct Inputs {
    clusters: Store<Option<Arc<Registration>>>,
    secrets: Store<Option<Arc<StoredCredentials>>>,
}

impl Inputs {
    fn member(&self, cluster: &Key) -> Option<ExpiringMember> {
        let registration = (**self.clusters.borrow().synced()?.get(cluster)?).clone()?;
        let secret = Key::new(cluster.namespace(), &registration.spec.secret_ref.name);
        let stored = (**self.secrets.borrow().synced()?.get(&secret)?).clone()?;
        Some(ExpiringMember { registration, stored })
    }

    fn members(&self) -> BTreeMap<Key, ExpiringMember> {
        let clusters = self.clusters.borrow().known().unwrap_or_default();
        clusters.into_keys().filter_map(|key| self.member(&key).map(|member| (key, member))).collect()
    }

    async fn changed_within(&mut self, limit: Duration) {
        tokio::select! {
            Ok(()) = self.clusters.changed() => {}
            Ok(()) = self.secrets.changed() => {}
            () = tokio::time::sleep(limit) => {}
        }
    }
}

/// The controller has watches and connections of its own, so that tokens are renewed whatever becomes of the other
/// controllers.
async fn run(Context { host, configuration, shared, conditions, alive, .. }: Context) -> Result<(), Failure> {
    let query = |resource| Query::all(resource, Some(&host.system_namespace));
    let (clusters, watch_clusters) = reflector(host.api.clone(), query(Resource::of::<KubeFedCluster>()), registration);
    let (secrets, watch_secrets) = reflector(host.api.clone(), query(Resource::of::<Secret>()), stored);
    let mut inputs = Inputs { clusters, secrets };
    let renewal_age = *configuration.options.per_controller.get::<Options>()?.member_token_renewal_age;

    let supervise = async {
        let mut renewers = BTreeMap::<Key, Supervised>::new();
        loop {
            let members = inputs.members();
            renewers.retain(|key, _| members.contains_key(key));
            for (key, member) in &members {
                let Supervised { remaining, expiring, .. } = renewers.entry(key.clone()).or_insert_with(|| {
                    let (host, renewals, cluster) = (host.clone(), shared.renewals.clone(), key.clone());
                    let renewer = Renewer { host, renewals, cluster, renewal_age };
                    Supervised {
                        _renewer: Task::spawn(
                            &alive,
                            renewer.run(inputs.clone()).instrument(spans::member(key.name())),
                        ),
                        remaining: REMAINING.with([key.name()]),
                        expiring: EXPIRING.with([key.name()]),
                    }
                });
                remaining.set(member.stored.expiry.validity.left(wall_clock()).as_secs_f64().floor());
                let state = shared.renewals.state(key.name(), member.stored.expiry, wall_clock());
                expiring.set(state.needs_attention().into());
            }
            report(&conditions, &shared.renewals, &members);
            inputs.changed_within(REPORT_PERIOD).await;
        }
    };
    tokio::join!(watch_clusters, watch_secrets, supervise);
    Ok(())
}

fn registration(meta: Meta, json: &[u8]) -> Option<Arc<Registration>> {
    let Object { meta, spec, status } = Object::<KubeFedClusterSpec, KubeFedClusterStatus>::decode(meta, json);
    // The id that `join` saw goes first, because the one in status is that of whichever cluster answers at the address.
    let joined = meta.annotation(CLUSTER_ID_ANNOTATION).filter(|id| !id.is_empty()).map(String::from);
    let cluster_id = joined.or(status.and_then(|status| status.cluster_id));
    Some(Registration { spec: spec.ok().filter(|spec| !meta.is_deleting() && !spec.is_pull())?, cluster_id }.into())
}

fn stored(meta: Meta, json: &[u8]) -> Option<Arc<StoredCredentials>> {
    let (key, version) = (meta.key(), meta.resource_version);
    let credentials = read_secret(meta, json).ok()?;
    Some(StoredCredentials { key, version, expiry: credentials.expiry()?, credentials }.into())
}

fn report(conditions: &Reporter, renewals: &Renewals, members: &BTreeMap<Key, ExpiringMember>) {
    let now = wall_clock();
    let states = members.iter().map(|(key, member)| (key, renewals.state(key.name(), member.stored.expiry, now)));
    let troubled = states.filter(|(_, state)| state.needs_attention());
    let names = some_of(troubled.map(|(key, state)| format!("{} ({state:?})", key.name())));
    let message = (!names.is_empty()).then(|| format!("see the KubeFedCluster of {names}"));
    conditions.set(Aspect::Degraded, "CredentialsExpiring", message);
}

fn wall_clock() -> Duration {
    std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use federation_plan::fleet::credentials::{Lifetime, Validity};

    use super::*;

    #[test]
    fn the_defaults_outlast_a_long_weekend_that_begins_just_before_a_renewal() {
        let Lifetime::Limited(until) = Lifetime::default() else { panic!("the default token never expires") };
        let age =
            *crate::Options::parse([""; 0]).unwrap().per_controller.get::<Options>().unwrap().member_token_renewal_age;
        let validity = Validity { from: Duration::ZERO, until };
        assert_eq!(validity.left(validity.renewal_in(age, Duration::ZERO, None)), Duration::from_hours(6 * 24));
    }
}
