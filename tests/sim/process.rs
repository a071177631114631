//! The real manager as a process that can be stopped, frozen and killed.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, LazyLock},
    task::{Context, Poll, Wake, Waker},
};

use fastrand::Rng;
use federation_manager::{Error, Options, Settings};
use federation_runtime::simulation::{Simulator, within};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    network::{Connection, Link},
    setup::SYSTEM,
    world::{CLUSTERS, HOST, Shared},
};

static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    Options::parse(["--controllers=clusters,types,rollouts", "--serving=false", "--fatal-controller-errors"]).unwrap()
});

#[derive(Default)]
pub struct Process {
    /// Asks it to stop, as a signal would.
    pub stop: CancellationToken,
    schedule: Mutex<Schedule>,
    changed: Notify,
}

#[derive(Default)]
struct Schedule {
    tasks: u64,
    /// The tasks that have been woken, by their number.
    due: BTreeMap<u64, Waker>,
    frozen_until: Option<Instant>,
    is_dead: bool,
}

/// Stands between a task and all that wakes it.
struct Turn {
    process: Arc<Process>,
    number: u64,
    task: Waker,
}

impl Wake for Turn {
    fn wake(self: Arc<Self>) {
        self.process.schedule.lock().due.insert(self.number, self.task.clone());
        self.process.changed.notify_one();
    }
}

impl Process {
    /// None of its code runs again.
    pub fn kill(&self) {
        self.schedule.lock().is_dead = true;
        self.changed.notify_one();
    }

    pub fn is_dead(&self) -> bool {
        self.schedule.lock().is_dead
    }

    pub fn freeze(&self, until: Instant) {
        self.schedule.lock().frozen_until = Some(until);
    }

    /// Lets the tasks that are due run, in an order that only the seed decides. Returns when it is killed.
    async fn run_tasks(&self, mut rng: Rng) {
        loop {
            self.changed.notified().await;
            let frozen_until = self.schedule.lock().frozen_until.take();
            if let Some(thaw) = frozen_until {
                sleep_until(thaw).await;
            }
            let mut schedule = self.schedule.lock();
            if schedule.is_dead {
                return;
            }
            let mut due: Vec<Waker> = std::mem::take(&mut schedule.due).into_values().collect();
            rng.shuffle(&mut due);
            due.into_iter().for_each(Waker::wake);
        }
    }
}

struct Surroundings {
    world: Shared,
    process: Arc<Process>,
    replica: usize,
}

impl Simulator for Surroundings {
    fn now(&self) -> jiff::Timestamp {
        self.world.lock().now()
    }

    fn client(&self, server: &http::Uri) -> kube::Client {
        let cluster = CLUSTERS.iter().position(|name| server.host() == Some(name)).unwrap();
        let link = Link { replica: self.replica, cluster };
        Connection { world: self.world.clone(), process: self.process.clone(), link }.client()
    }

    fn schedule(&self, mut task: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        let (process, mut waker) = (self.process.clone(), None);
        let number = {
            let mut schedule = process.schedule.lock();
            schedule.tasks += 1;
            schedule.tasks
        };
        Box::pin(poll_fn(move |context| {
            let turn = || Arc::new(Turn { process: process.clone(), number, task: context.waker().clone() }).into();
            if process.is_dead() {
                return Poll::Pending;
            }
            task.as_mut().poll(&mut Context::from_waker(waker.get_or_insert_with(turn)))
        }))
    }
}

/// Starts a replica again whenever it ends, as its Deployment would.
pub async fn keep_running(world: Shared, replica: usize) {
    loop {
        let process = Arc::<Process>::default();
        let (rng, pause) = {
            let mut world = world.lock();
            world.trace(format_args!("mgr-{replica}  starts"));
            (world.rng.fork(), world.millis(1..2000))
        };
        let surroundings: Arc<dyn Simulator> =
            Arc::new(Surroundings { world: world.clone(), process: process.clone(), replica });
        let main = AbortOnDropHandle::new(tokio::spawn(within(&surroundings, main(world.clone(), process.clone()))));
        process.run_tasks(rng).await;
        drop(main);
        sleep(pause).await;
    }
}

async fn main(world: Shared, process: Arc<Process>) {
    let config = kube::Config::new(format!("https://{}", CLUSTERS[HOST]).parse().unwrap());
    match federation_manager::run(config, Settings::new(SYSTEM.into(), OPTIONS.clone()), process.stop.clone()).await {
        // It gives up on a host that it cannot reach at the start.
        Ok(()) | Err(Error::Host { .. }) => {}
        Err(error) => world.lock().fail("no failure", error.to_string()),
    }
    process.kill();
}
