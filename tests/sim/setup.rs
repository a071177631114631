//! The fleet that a run begins with.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::{
    actions::{self, ACTIONS},
    agents,
    faults::FAULTS,
    plots::PLOTS,
    restores, rollouts,
    server::{Kind, kinds::*},
    slips,
    world::{CLUSTERS, HOST, Step, World},
};

pub const SYSTEM: &str = "kube-federation-system";
/// The namespace of all federated objects.
pub const SHOP: &str = "shop";
pub const FEDERATION_ID: &str = "simulated";
/// Each federated kind, with the kind of its copies.
pub static TYPES: [(&Kind, &Kind); 2] = [(&FEDERATED_NAMESPACE, &NAMESPACE), (&FEDERATED_CONFIG_MAP, &CONFIG_MAP)];

pub struct Setup {
    pub members: usize,
    /// Those of the members that have an agent.
    pub pull_members: Vec<usize>,
    pub replicas: usize,
    /// The names that FederatedConfigMaps may have. There are few, so that steps collide.
    pub names: &'static [&'static str],
    pub adopts: bool,
    pub bulk_limit: usize,
    /// There is a RolloutPolicy.
    pub is_staged: bool,
    /// Each stands here as often as its weight says.
    pub steps: Vec<&'static Step>,
}

pub fn steps() -> impl Iterator<Item = &'static Step> {
    ACTIONS.iter().chain(FAULTS).chain(PLOTS).chain(restores::STEPS).chain(slips::STEPS)
}

impl Setup {
    pub fn draw(rng: &mut Rng, is_staged: bool) -> Self {
        let (members, has_agents) = (2 + usize::from(rng.u8(..4) == 0), rng.u8(..3) == 0);
        let pull_members = (1..=members).filter(|member| has_agents && (*member == 1 || rng.bool())).collect();
        let special = rollouts::STEPS.iter().filter(|_| is_staged).chain(agents::STEPS.iter().filter(|_| has_agents));
        let mut steps = Vec::new();
        for step in self::steps().filter(|_| rng.u8(..3) > 0).chain(special) {
            steps.extend((0..step.weight).map(|_| step));
        }
        Self {
            members,
            pull_members,
            replicas: 1 + usize::from(rng.u8(..4) == 0),
            names: &["flags", "menu", "prices"][..rng.usize(1..=3)],
            adopts: rng.bool(),
            bulk_limit: if rng.u8(..3) == 0 { 1 } else { 25 },
            is_staged,
            steps,
        }
    }
}

/// What `federation install` and `join` would leave, and some objects to deliver.
pub fn install(world: &mut World) -> Option<()> {
    for cluster in 0..world.servers.len() {
        world.create(cluster, &NAMESPACE, ("", SYSTEM), json!({}))?;
        world.servers[cluster].longest_page = if world.one_in(4) { 1 } else { usize::MAX };
    }
    let spec = json!({
        "scope": "Cluster",
        "federationID": FEDERATION_ID,
        "syncController": {"adoptResources": if world.setup.adopts { "Enabled" } else { "Disabled" }},
        "deletionGuard": {"bulkLimit": world.setup.bulk_limit},
        "clusterHealthCheck": {"failureThreshold": world.rng.u8(1..=3)},
    });
    world.create(HOST, &CONFIG, (SYSTEM, "kubefed"), json!({"spec": spec}))?;
    for (federated, target) in TYPES {
        let spec = json!({"federatedType": api(federated), "targetType": api(target), "propagation": "Enabled"});
        world.create(HOST, &TYPE_CONFIG, (SYSTEM, target.plural), json!({"spec": spec}))?;
        world.create(HOST, &DEFINITION, ("", &format!("{}.types.kubefed.io", federated.plural)), json!({}))?;
    }
    world.create(HOST, &SECRET, (SYSTEM, "token"), json!({"data": {"token": "c2ltdWxhdGVk"}}))?;
    for member in world.members() {
        let name = CLUSTERS[member];
        let spec = match world.setup.pull_members.contains(&member) {
            true => json!({"mode": "Pull"}),
            false => json!({"apiEndpoint": name, "secretRef": {"name": "token"}}),
        };
        let labels = json!({"ring": actions::some_ring(world)});
        world.create(HOST, &CLUSTER, (SYSTEM, name), json!({"metadata": {"labels": labels}, "spec": spec}))?;
    }
    world.create(HOST, &NAMESPACE, ("", SHOP), json!({}))?;
    if world.setup.adopts && world.one_in(6) {
        let member = world.some_member();
        world.create(member, &NAMESPACE, ("", SHOP), json!({}))?;
    }
    actions::create_namespace(world)?;
    if world.setup.is_staged {
        rollouts::create_policy(world)?;
    }
    for _ in world.setup.names {
        actions::create_object(world);
    }
    for server in &mut world.servers {
        server.installed_at = server.history.len();
    }
    Some(())
}

fn api(kind: &Kind) -> Value {
    let (group, version) = kind.api_version.split_once('/').unwrap_or(("", kind.api_version));
    let scope = if kind.namespaced { "Namespaced" } else { "Cluster" };
    json!({"group": group, "version": version, "kind": kind.name, "pluralName": kind.plural, "scope": scope})
}
