//! Follows the members, and the delays that follow a change in their health.

use std::{collections::BTreeMap, sync::Arc};

use federation_plan::replicas::{Availability, Failover, FleetAvailability, Reachability};
use tokio::{sync::Semaphore, time::Instant};

use super::Controller;
use crate::shared::fleet::{Connectivity, Fleet, RegisteredMember};

const QUERIES_PER_MEMBER: usize = 16;

/// The fleet at one moment.
pub(super) struct FleetView {
    pub members: BTreeMap<Arc<str>, ScheduledMember>,
    pub frozen: bool,
}

pub(super) struct ScheduledMember {
    pub registered: Arc<RegisteredMember>,
    pub availability: Availability,
    /// Bounds the questions that all preferences together put to the member.
    pub query_slots: Arc<Semaphore>,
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
                let reachabilities =
                    members.values().map(|each| (each.cluster.name.clone(), reachability(&each.connectivity)));
                let (availability, changes_at) = failover.observe(started.elapsed(), reachabilities);
                self.publish(members.into_values(), &availability);
                pause = changes_at.map(|at| at.saturating_sub(started.elapsed()));
            }
            tokio::select! {
                changed = fleet.changed() => if changed.is_err() { return },
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
        }
    }

    fn publish(&self, members: impl Iterator<Item = Arc<RegisteredMember>>, availability: &FleetAvailability) {
        let before = self.fleet.lock().clone();
        if availability.frozen && before.as_ref().is_none_or(|before| !before.frozen) {
            tracing::warn!("most members are not ready, so no replicas fail over");
        }
        let scheduled = members.filter_map(|registered| {
            let name = registered.cluster.name.clone();
            let query_slots =
                before.as_ref().and_then(|before| before.members.get(&name)).map(|member| member.query_slots.clone());
            let query_slots = query_slots.unwrap_or_else(|| Semaphore::new(QUERIES_PER_MEMBER).into());
            let availability = *availability.by_member.get(&name)?;
            Some((name, ScheduledMember { registered, availability, query_slots }))
        });
        *self.fleet.lock() = Some(Arc::new(FleetView { members: scheduled.collect(), frozen: availability.frozen }));
        self.scheduler.wake_all();
    }
}

fn reachability(link: &Connectivity) -> Reachability {
    match link {
        Connectivity::Probing => Reachability::Unknown,
        Connectivity::Down(_) => Reachability::Down,
        Connectivity::Up { .. } => Reachability::Up,
    }
}
