//! The real manager, or an agent, as a process that can be stopped, frozen and killed.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, LazyLock, Weak},
    task::{Context, Poll, Wake, Waker},
};

use fastrand::Rng;
use federation_link::server::Peers;
use federation_manager::{Error, Options, Settings};
use federation_runtime::simulation::{Simulator, within};
use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::JoinHandle,
    time::{Instant, sleep, sleep_until},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    agents,
    network::{Caller, Connection, Link},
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
    pub died: CancellationToken,
    /// Where a manager's agents connect.
    pub lines: watch::Sender<Weak<Peers>>,
    schedule: Mutex<Schedule>,
    changed: Notify,
}

#[derive(Default)]
struct Schedule {
    tasks: u64,
    /// The tasks that have been woken, by their number.
    due: BTreeMap<u64, Waker>,
    frozen_until: Option<Instant>,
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
        self.died.cancel();
        self.changed.notify_one();
    }

    pub fn is_dead(&self) -> bool {
        self.died.is_cancelled()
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
            if self.is_dead() {
                return;
            }
            let mut due: Vec<Waker> = std::mem::take(&mut self.schedule.lock().due).into_values().collect();
            rng.shuffle(&mut due);
            due.into_iter().for_each(Waker::wake);
        }
    }
}

struct Surroundings {
    world: Shared,
    process: Arc<Process>,
    caller: Caller,
}

impl Simulator for Surroundings {
    fn now(&self) -> jiff::Timestamp {
        self.world.lock().now()
    }

    fn client(&self, server: &http::Uri) -> kube::Client {
        let cluster = CLUSTERS.iter().position(|name| server.host() == Some(name)).unwrap();
        let link = Link { caller: self.caller, cluster };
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

/// Starts a task of the process.
pub fn spawn(
    world: &Shared,
    process: &Arc<Process>,
    caller: Caller,
    task: impl Future<Output = ()> + Send + 'static,
) -> JoinHandle<()> {
    let surroundings: Arc<dyn Simulator> =
        Arc::new(Surroundings { world: world.clone(), process: process.clone(), caller });
    tokio::spawn(within(&surroundings, task))
}

/// Starts a manager or an agent again whenever it ends, as its Deployment would.
pub async fn keep_running(world: Shared, caller: Caller) {
    loop {
        let process = Arc::<Process>::default();
        let (rng, pause) = {
            let mut world = world.lock();
            world.trace(format_args!("{caller}  starts"));
            (world.rng.fork(), world.millis(1..2000))
        };
        let main = match caller {
            Caller::Manager(_) => manager(world.clone(), process.clone()).boxed(),
            Caller::Agent(member) => agents::main(world.clone(), process.clone(), member).boxed(),
        };
        let mut main = AbortOnDropHandle::new(spawn(&world, &process, caller, main));
        tokio::select! {
            biased;
            Err(panic) = &mut main => world.lock().fail("no failure", panic.to_string()),
            () = process.run_tasks(rng) => {}
        }
        drop(main);
        sleep(pause).await;
    }
}

pub fn config(cluster: usize) -> kube::Config {
    kube::Config::new(format!("https://{}", CLUSTERS[cluster]).parse().unwrap())
}

async fn manager(world: Shared, process: Arc<Process>) {
    let settings = Settings { peers: process.lines.clone(), ..Settings::new(SYSTEM.into(), OPTIONS.clone()) };
    match federation_manager::run(config(HOST), settings, process.stop.clone()).await {
        // It gives up on a host that it cannot reach at the start.
        Ok(()) | Err(Error::Host { .. }) => {}
        Err(error) => world.lock().fail("no failure", error.to_string()),
    }
    process.kill();
}
