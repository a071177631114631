//! One run: random steps and faults, then calm, convergence and rest.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{
    actions, faults,
    invariants::{convergence, quiet},
    network::Caller,
    process, rollouts,
    server::kinds::{CONFIG_MAP, NAMESPACE},
    setup::{self, SHOP},
    slips,
    world::{Author, Leader, Record, Shared, World},
};

const SECOND: Duration = Duration::from_secs(1);
/// From the end of the last fault. It allows for a request's deadline, a lease and a full backoff, one after the other.
const CONVERGENCE_DEADLINE: Duration = Duration::from_secs(120);
/// Long enough for the Events and the status writes that are under way when the last copy comes right.
const SETTLING: Duration = Duration::from_secs(2);
/// Two rounds of the election and a probe of each member. Idle time is much of what a run costs.
const SHORT_REST: Duration = Duration::from_secs(10);
/// Outlasts the longest backoff, and a change of leader.
const LONG_REST: Duration = Duration::from_secs(35);
/// An agent forgets the orders that its manager has not given after a minute, and then saves the others.
const FORGETTING: Duration = Duration::from_secs(70);

pub fn run(seed: u64, traced: bool) -> Record {
    // The manager's jitter, identities and hash order.
    fastrand::seed(!seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let world = Arc::new(Mutex::new(World::new(seed, traced)));
        setup::install(&mut world.lock()).expect("the servers take the installation");
        tokio::spawn(empty_deleted_namespaces(world.clone()));
        tokio::spawn(slips::collect_garbage(world.clone()));
        // So that what the managers write is younger than the installation, in the whole seconds that are stored.
        sleep(SECOND).await;
        let replicas = world.lock().setup.replicas;
        let agents = world.lock().setup.pull_members.clone().into_iter().map(Caller::Agent);
        for caller in (0..replicas).map(Caller::Manager).chain(agents) {
            tokio::spawn(process::keep_running(world.clone(), caller));
        }
        storm(&world).await;
        if converge(&world).await {
            rest(&world).await;
        }
        std::mem::take(&mut world.lock().record)
    })
}

async fn storm(shared: &Shared) {
    let (steps, start, manager_wrote) = {
        let mut world = shared.lock();
        (
            world.rng.u8(6..16) * (1 + u8::from(world.setup.is_staged)),
            world.millis(0..1500),
            world.manager_wrote.clone(),
        )
    };
    sleep(start).await;
    for _ in 0..steps {
        take_step(shared).await;
        let respite = std::mem::take(&mut shared.lock().respite);
        if !respite.is_zero() {
            sleep(respite).await;
        }
        let (pause, follows_write) = {
            let world = &mut *shared.lock();
            // While no manager leads, steps would only pile up.
            let is_led = faults::leader(world).is_some();
            match world.rng.u8(..8) {
                0 | 1 if !is_led => (20 * SECOND, true),
                0 => (Duration::ZERO, false),
                1..3 => (SECOND, true),
                3..5 => (world.millis(1..60), false),
                5..7 => (world.millis(60..600), false),
                _ => (world.millis(600..3000), false),
            }
        };
        // Right after a write, the manager has the most that it has yet to record.
        if follows_write { drop(timeout(pause, manager_wrote.notified()).await) } else { sleep(pause).await }
    }
}

async fn take_step(shared: &Shared) {
    {
        let world = &mut *shared.lock();
        if let Some(step) = world.rng.choice(&world.setup.steps).copied()
            && (step.take)(world).is_some()
        {
            world.count(step.name);
        }
    }
    loop {
        let Some(take) = shared.lock().sequel.pop_front() else { return };
        let pause = shared.lock().millis(20..200);
        let respite = std::mem::take(&mut shared.lock().respite);
        sleep(pause + respite).await;
        take(&mut shared.lock());
    }
}

/// Returns whether the fleet has come to rest with every invariant intact.
async fn converge(shared: &Shared) -> bool {
    actions::lift_obstacles(&mut shared.lock());
    rollouts::lift_obstacles(&mut shared.lock());
    loop {
        // A delay that is drawn meanwhile moves the end.
        let clear_at = shared.lock().weather.clear();
        if clear_at <= Instant::now() {
            break;
        }
        sleep_until(clear_at).await;
    }
    let calm = Instant::now();
    shared.lock().trace(format_args!("-- the faults are over"));
    loop {
        sleep(SECOND).await;
        let mut world = shared.lock();
        if world.record.violation.is_some() {
            return false;
        }
        actions::answer_holds(&mut world);
        // An answer or a deletion may since have left an object in a rollout's way.
        rollouts::lift_obstacles(&mut world);
        rollouts::attend(&mut world);
        let is_busy = !world.witness.activity.is_idle_for(SETTLING);
        // A new leader first has to find what its predecessor left undone.
        let is_settled = |leader: &Leader| leader.renewed > calm && leader.since.elapsed() >= SETTLING;
        let is_led = faults::leader(&world).and(world.leader.as_ref()).is_some_and(is_settled);
        let is_late = calm.elapsed() > CONVERGENCE_DEADLINE;
        if !is_late && (is_busy || !is_led) {
            continue;
        }
        match convergence::check(&world) {
            Ok(()) if !is_late => return true,
            Ok(()) if is_busy => world.fail(quiet::NAME, "the writes never end".into()),
            Ok(()) => world.fail(convergence::NAME, "no manager leads".into()),
            Err(amiss) if is_late => world.fail(convergence::NAME, amiss),
            Err(_) => {}
        }
    }
}

async fn rest(shared: &Shared) {
    let is_long = shared.lock().one_in(5);
    let restarts = is_long && shared.lock().rng.bool();
    if restarts && may_have_outdated_orders(&shared.lock()) {
        sleep(FORGETTING).await;
    }
    {
        let mut world = shared.lock();
        world.witness.activity.begin_rest();
        world.trace(format_args!("-- the fleet has converged"));
        if let Some(leader) = faults::leader(&world).filter(|_| restarts) {
            world.count("restart at rest");
            leader.stop.cancel();
        }
    }
    sleep(if is_long { LONG_REST } else { SHORT_REST }).await;
    let mut world = shared.lock();
    if let Err(write) = world.witness.activity.check() {
        world.fail(quiet::NAME, write);
    } else if let Err(amiss) = convergence::check(&world) {
        world.fail(convergence::NAME, amiss);
    }
}

/// After a restore an agent may have orders of which the host knows nothing. It would follow them during a restart.
fn may_have_outdated_orders(world: &World) -> bool {
    world.witness.has_seen_restore() && !world.setup.pull_members.is_empty()
}

/// The members' namespace controllers.
async fn empty_deleted_namespaces(shared: Shared) {
    let deleted = shared.lock().namespace_deleted.clone();
    loop {
        deleted.notified().await;
        let pause = shared.lock().millis(10..2000);
        sleep(pause).await;
        let mut world = shared.lock();
        for member in world.members() {
            let namespace = world.servers[member].get(&NAMESPACE, "", SHOP).cloned();
            let Some(namespace) = namespace.filter(|namespace| namespace.is_deleting()) else { continue };
            for object in world.all(member, &CONFIG_MAP) {
                world.delete(member, &object);
            }
            if world.all(member, &CONFIG_MAP).is_empty() {
                world.change(member, Author::Other, |server, _| server.finalize(namespace));
            } else {
                deleted.notify_one();
            }
        }
    }
}
