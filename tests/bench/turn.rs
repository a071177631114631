//! One side's use of the fleet, from empty to empty.

use std::time::{Duration, Instant};

use federation_crds::marks::MANAGED_LABEL;
use federation_testkit::eventually_within;
use futures::{StreamExt, stream};
use serde_json::Value;

use crate::{
    observers::{MEMBERS, Observers, Place},
    stage::Stage,
    workload::Revision,
    writes::Writes,
};

const WARM_UP: &str = "warm-up";
const WARM_UP_EDITS: usize = 10;
/// For objects whose creation is not what is measured.
const SEEDING_CONCURRENCY: usize = 16;
const SEEDING_LIMIT: Duration = Duration::from_secs(900);
const QUIET: Duration = Duration::from_secs(5);

/// Who carries the owner's writes on to the members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Manager,
    /// The manager, with every member in pull mode. After it, the floor's credentials are void.
    Agents,
    /// Writes each status as soon as the object's copies are there.
    Floor,
    /// Writes the statuses of a burst after all its copies, which gets those there sooner.
    FloorWithStatusesLast,
}

impl Side {
    pub fn is_floor(self) -> bool {
        matches!(self, Self::Floor | Self::FloorWithStatusesLast)
    }
}

/// How long a burst took until every copy, and until every status too, could be seen.
#[derive(Clone, Copy)]
pub struct BurstTimes {
    pub copies: Duration,
    pub statuses: Duration,
}

pub struct Turn<'a> {
    stage: &'a Stage,
    side: Side,
    pub observers: Observers,
}

impl<'a> Turn<'a> {
    /// Returns once the side has delivered an object and some edits, so that all its connections are warm.
    pub async fn begin(stage: &'a Stage, side: Side) -> Self {
        match side {
            Side::Agents => return Self::begin_pulling(stage, false).await,
            Side::Manager => stage.start_manager(None),
            Side::Floor | Side::FloorWithStatusesLast => {}
        }
        Self::warm_up(stage, side).await
    }

    /// The manager's turn, with every member in pull mode and a new agent in each. `wired` ones dial through a wire.
    pub async fn begin_pulling(stage: &'a Stage, wired: bool) -> Self {
        let federation = &stage.federation;
        stage.start_manager(Some(&format!("--agent-listen={}", federation.agent_address)));
        for member in federation.members() {
            let address = if wired { member.wire.address() } else { federation.agent_address };
            let address = format!("--manager-address={address}");
            federation.cli(["join", member.name(), "--pull", "--no-workload", &address]).await.success();
            member.agent.start();
        }
        Self::warm_up(stage, Side::Agents).await
    }

    async fn warm_up(stage: &'a Stage, side: Side) -> Self {
        let mut turn = Self { stage, side, observers: Observers::start(&stage.federation, &stage.workload).await };
        turn.seed(&[WARM_UP.into()]).await;
        for _ in 0..WARM_UP_EDITS {
            turn.edit_and_settle(WARM_UP, &MEMBERS).await;
        }
        turn
    }

    pub async fn end(self) {
        drop(self.observers);
        if !self.side.is_floor() {
            self.stage.federation.manager.stop().await;
        }
        for member in self.stage.federation.members().into_iter().filter(|member| member.agent.is_running()) {
            member.agent.stop().await;
            self.stage.federation.join(member.name()).await;
        }
        self.stage.clear().await;
    }

    /// Has these objects delivered, and returns their content.
    pub async fn seed(&mut self, names: &[String]) -> Revision {
        let revision = Revision::fresh();
        self.burst(names, revision, SEEDING_CONCURRENCY).await;
        revision
    }

    /// Returns once every agent has delivered and stored these objects. It ends the observers, whose watches a server
    /// drops when they fall behind.
    pub async fn seed_through_agents(&mut self, names: &[String]) {
        let (Stage { federation, workload, .. }, revision) = (self.stage, Revision::fresh());
        self.observers.stop();
        let create = async |name: &String| drop(workload.create(name, revision).await);
        stream::iter(names).for_each_concurrent(SEEDING_CONCURRENCY, create).await;
        for member in federation.members() {
            let metrics = member.agent.port("metrics").await;
            let stored = async || metrics.metric("federation_agent_copies").await;
            // The namespace and the warm-up are copies too.
            let all = Some(names.len() as f64 + 2.0);
            eventually_within(SEEDING_LIMIT, "the agent has stored its state", stored, |stored| *stored == all).await;
        }
        Writes::when_quiet(federation, QUIET).await;
        for member in federation.members() {
            let copies = member.list(&format!("{}?labelSelector={MANAGED_LABEL}", workload.copies())).await;
            assert_eq!(copies.len(), names.len() + 1, "every copy must be there");
        }
    }

    /// Creates the objects, `concurrency` at a time.
    pub async fn burst(&mut self, names: &[String], revision: Revision, concurrency: usize) -> BurstTimes {
        let Stage { workload, floor, .. } = self.stage;
        let start = Instant::now();
        let creations = stream::iter(names).map(|name| self.create(name, revision));
        let owners: Vec<_> = creations.buffer_unordered(concurrency).collect().await;
        if self.side == Side::FloorWithStatusesLast {
            stream::iter(&owners).for_each_concurrent(concurrency, |owner| floor.write_status(workload, owner)).await;
        }

        let (mut copies, mut statuses) = (start, start);
        for name in names {
            copies = copies.max(self.observers.shown(&MEMBERS, name, revision).await);
            statuses = statuses.max(self.observers.shown(&[Place::Status], name, revision).await);
        }
        BurstTimes { copies: copies - start, statuses: statuses.max(copies) - start }
    }

    async fn create(&self, name: &str, revision: Revision) -> Value {
        let Stage { workload, floor, .. } = self.stage;
        let owner = workload.create(name, revision).await;
        if self.side.is_floor() {
            floor.add_finalizer(workload, name).await;
            floor.apply_copies(workload, &owner, revision).await;
        }
        if self.side == Side::Floor {
            floor.write_status(workload, &owner).await;
        }
        owner
    }

    /// The time from sending an edit until all of `members` show it.
    pub async fn edit(&mut self, name: &str, revision: Revision, members: &[Place]) -> Duration {
        let Stage { workload, floor, .. } = self.stage;
        let start = Instant::now();
        let owner = workload.edit(name, revision).await;
        if self.side.is_floor() {
            floor.apply_copies(workload, &owner, revision).await;
            floor.write_status(workload, &owner).await;
        }
        self.observers.shown(members, name, revision).await - start
    }

    /// As [`edit`](Self::edit), but returns only when no work is left that could slow the next one.
    pub async fn edit_and_settle(&mut self, name: &str, members: &[Place]) -> Duration {
        let revision = Revision::fresh();
        let latency = self.edit(name, revision, members).await;
        self.settle(name, revision).await;
        latency
    }

    pub async fn settle(&mut self, name: &str, revision: Revision) {
        self.observers.shown(&MEMBERS, name, revision).await;
        self.observers.shown(&[Place::Status], name, revision).await;
    }
}
