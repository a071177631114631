//! Pull members: the agent's delivery and stored state, and its link to the manager, without TLS or enrolment.

use std::{sync::Arc, time::Duration};

use federation_link::{
    LinkError, Pipe,
    agent::Client,
    server::Agent,
    wire::{Down, Up, VERSIONS},
};
use federation_member_agent::{
    health::AgentHealth,
    secrets::Secrets,
    state::{Loaded, StateStore},
};
use federation_runtime::{Api, client::Dialer};
use futures::{StreamExt, stream};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    faults::{self, Flow, Trouble, cast},
    network::Caller,
    process::{self, Process},
    server::kinds::*,
    setup::SYSTEM,
    world::{CLUSTERS, HOST, Shared, Step, World},
};

pub static STEPS: &[Step] = &[
    Step { name: "cut a link", weight: 4, take: |world| trouble_link(world, Trouble::CutLink) },
    Step { name: "silence a link", weight: 3, take: |world| trouble_link(world, Trouble::SilentLink) },
    Step { name: "crash an agent", weight: 3, take: |world| some_agent(world).map(|agent| agent.kill()) },
    Step { name: "stop an agent", weight: 2, take: |world| some_agent(world).map(|agent| agent.stop.cancel()) },
    Step { name: "freeze an agent", weight: 1, take: freeze_agent },
];

/// How many messages a link holds in each direction before the sender has to wait.
const LINK_CAPACITY: usize = 16;
const LAST_SAVE: Duration = Duration::from_secs(5);
/// How long a manager may take to restate its orders on a new link.
const CATCHING_UP: Duration = Duration::from_secs(1);

/// The agent that runs in a member now.
pub struct RunningAgent {
    pub process: Arc<Process>,
    /// `None` while it has no link.
    linked_since: Option<Instant>,
}

/// Whether the agent hears the manager. If not, it repairs copies by orders of any age.
pub fn is_in_step(world: &mut World, member: usize) -> bool {
    let since = world.agents.get(&member).and_then(|agent| agent.linked_since);
    since.is_some_and(|since| since.elapsed() > CATCHING_UP) && matches!(world.weather.link_flow(member), Flow::Free)
}

fn some_pull_member(world: &mut World) -> Option<usize> {
    world.rng.choice(&world.setup.pull_members).copied()
}

fn some_agent(world: &mut World) -> Option<Arc<Process>> {
    let member = some_pull_member(world)?;
    Some(world.agents.get(&member)?.process.clone())
}

fn trouble_link(world: &mut World, trouble: Trouble) -> Option<()> {
    let member = some_pull_member(world)?;
    cast(world, member, trouble)
}

fn freeze_agent(world: &mut World) -> Option<()> {
    some_agent(world)?.freeze(faults::some_length(world));
    Some(())
}

/// One term of the agent, as its `term` runs it.
pub async fn main(world: Shared, process: Arc<Process>, member: usize) {
    world.lock().agents.insert(member, RunningAgent { process: process.clone(), linked_since: None });
    let api = Api::new(Dialer::load(&process::config(member)).await.unwrap());
    let secrets = Secrets::new(api.clone(), SYSTEM, "the-join-secret");
    let Loaded { mut store, stored } = loop {
        match StateStore::load(&secrets).await {
            Ok(loaded) => break loaded,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    };
    if !stored.is_empty() {
        world.lock().count("agent starts with stored orders");
    }
    let client = Client::new(federation_deliver::Connection::over(api), CLUSTERS[member], SYSTEM, stored);
    let (health, (_none_is_deleted, deleted)) = (AgentHealth::new(process.stop.clone()), mpsc::channel(1));
    let work = async {
        tokio::join!(client.run(), stay_linked(&world, &client, member), store.keep(&client, deleted, &health))
    };
    process.stop.run_until_cancelled(work).await;
    let _ = timeout(LAST_SAVE, store.save(&client)).await;
    process.kill();
}

async fn stay_linked(world: &Shared, client: &Client, member: usize) {
    let note = |since| world.lock().agents.get_mut(&member).unwrap().linked_since = since;
    loop {
        if let Some((Pipe { incoming, outgoing }, _carrier)) = dial(world, member) {
            note(Some(Instant::now()));
            let cause = client.serve(incoming, &outgoing).await;
            note(None);
            world.lock().trace(format_args!("agent  {} has lost its link: {cause}", CLUSTERS[member]));
        }
        client.act_alone();
        let pause = world.lock().millis(100..1500);
        sleep(pause).await;
    }
}

/// Connects to the leader. Gives the agent's end, and the task that carries the messages.
fn dial(shared: &Shared, member: usize) -> Option<(Pipe<Down, Up>, AbortOnDropHandle<()>)> {
    let mut world = shared.lock();
    let (leader, replica) = (faults::leader(&world)?, world.leader.as_ref()?.replica);
    let Flow::Free = world.weather.link_flow(member) else { return None };
    let uid = |cluster: usize, kind, name| {
        Some(world.servers[cluster].get(kind, SYSTEM, name)?.meta("uid").as_str()?.to_owned())
    };
    let mut term = leader.lines.subscribe();
    let line = term.borrow_and_update().upgrade()?.find(&uid(HOST, &CLUSTER, CLUSTERS[member])?)?;
    let agent = Agent {
        release: "simulated".into(),
        protocol: *VERSIONS.end(),
        cluster_id: uid(member, &NAMESPACE, SYSTEM)?,
        certificate_expiry: 1 << 32,
    };
    world.trace(format_args!("agent  {} is linked to mgr-{replica}", CLUSTERS[member]));
    let own_process = world.agents[&member].process.clone();
    drop(world);

    let (to_manager, from_agent, carry_up) = one_way(shared.clone(), member);
    let (to_agent, from_manager, carry_down) = one_way(shared.clone(), member);
    let serve = async move {
        tokio::select! {
            biased;
            _ = term.changed() => {}
            _ = line.serve(agent, from_agent, &to_agent) => {}
        }
    };
    // The manager's end outlives the link, and has to notice its end by itself.
    let serving = process::spawn(shared, &leader, Caller::Manager(replica), serve);
    let carrier = tokio::spawn(async move {
        tokio::select! {
            biased;
            () = leader.died.cancelled() => serving.abort(),
            () = own_process.died.cancelled() => {}
            () = carry_up => {}
            () = carry_down => {}
        }
    });
    Some((Pipe { incoming: from_manager, outgoing: to_manager }, AbortOnDropHandle::new(carrier)))
}

type Incoming<Message> = stream::BoxStream<'static, Result<Message, LinkError>>;

/// The two ends of one direction of a link, and the future that moves messages between them until the link breaks.
fn one_way<Message: Send + 'static>(
    world: Shared,
    member: usize,
) -> (mpsc::Sender<Message>, Incoming<Message>, impl Future<Output = ()>) {
    let ((sender, mut sent), (deliver, mut delivered)) = (mpsc::channel(LINK_CAPACITY), mpsc::channel(LINK_CAPACITY));
    let carry = async move {
        while let Some(message) = sent.recv().await {
            let lag = world.lock().millis(0..5);
            sleep(lag).await;
            loop {
                let flow = world.lock().weather.link_flow(member);
                match flow {
                    Flow::Free => break,
                    Flow::HeldUntil(end) => sleep_until(end).await,
                    Flow::Broken => return,
                }
            }
            if deliver.send(Ok(message)).await.is_err() {
                return;
            }
        }
    };
    (sender, stream::poll_fn(move |context| delivered.poll_recv(context)).boxed(), carry)
}
