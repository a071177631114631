//! Follows the members, and the delays that follow a change in their health.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::replicas::{Availability, Failover, FleetAvailability, Reachability};
use tokio::{sync::Semaphore, time::Instant};

use super::Controller;
use crate::shared::fleet::{Fleet, Link, Registered};

const QUERIES_PER_MEMBER: usize = 16;

/// The fleet at one moment.
pub(super) struct Roster {
    pub seats: BTreeMap<Arc<str>, Seat>,
    pub frozen: bool,
}

pub(super) struct Seat {
    pub registered: Arc<Registered>,
    pub standing: Availability,
    /// Bounds the questions that all preferences together put to the member.
    pub turns: Arc<Semaphore>,
}

impl Controller {
    pub(super) async fn follow_fleet(&self, mut fleet: Fleet) {
        let delays = &self.host.config.controller_duration;
        let mut failover = Failover::new(delays.available_delay(), delays.unavailable_delay());
        let started = Instant::now();
        loop {
            let mut pause = None;
            let known = fleet.borrow_and_update().known();
            if let Ok(members) = known {
                let reaches = members.values().map(|each| (each.member.name.clone(), reach(&each.link)));
                let (outlook, changes_at) = failover.observe(started.elapsed(), reaches);
                self.publish(members.into_values(), &outlook);
                pause = changes_at.map(|at| at.saturating_sub(started.elapsed()));
            }
            tokio::select! {
                changed = fleet.changed() => if changed.is_err() { return },
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    fn publish(&self, members: impl Iterator<Item = Arc<Registered>>, outlook: &FleetAvailability) {
        let before = self.roster.lock().clone();
        if outlook.frozen && before.as_ref().is_none_or(|before| !before.frozen) {
            tracing::warn!("most members are not ready, so no replicas fail over");
        }
        let seats = members.filter_map(|registered| {
            let name = registered.member.name.clone();
            let turns = before.as_ref().and_then(|before| before.seats.get(&name)).map(|seat| seat.turns.clone());
            let turns = turns.unwrap_or_else(|| Semaphore::new(QUERIES_PER_MEMBER).into());
            let standing = *outlook.standings.get(&name)?;
            Some((name, Seat { registered, standing, turns }))
        });
        *self.roster.lock() = Some(Arc::new(Roster { seats: seats.collect(), frozen: outlook.frozen }));
        self.scheduler.wake_all();
    }
}

fn reach(link: &Link) -> Reachability {
    match link {
        Link::Probing => Reachability::Unknown,
        Link::Down(_) => Reachability::Down,
        Link::Up { .. } => Reachability::Up,
    }
}
