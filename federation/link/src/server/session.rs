//! One stream from an agent, from its welcome to its end.

use std::{collections::HashMap, sync::Arc};

use federation_runtime::simulation::now;
use futures::StreamExt;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Agent, Contact, Peer, State, Subject};
use crate::{
    convert::{orders, questions::read_name, read_key},
    outbox::{IDLE_TIMEOUT, Lane, Outbox},
    pipe::Incoming,
    wire::{self, Down, ToAgent, ToManager, Up},
};

const REPLACED: &str = "a newer stream of this agent has taken its place";

pub(super) struct Session {
    number: u32,
    pub outbox: Arc<Outbox<Subject>>,
    pub questions: HashMap<u32, (wire::Question, oneshot::Sender<wire::Answer>)>,
    last_ping: u64,
    _end_on_drop: DropGuard,
}

struct Attached<'a> {
    peer: &'a Peer,
    number: u32,
}

impl Peer {
    /// Runs a stream that has been welcomed, in place of any other, and returns why it ended.
    pub async fn serve(&self, agent: Agent, incoming: impl Incoming<Up>, outgoing: &mpsc::Sender<Down>) -> String {
        let (outbox, replaced) = (Arc::new(Outbox::new()), CancellationToken::new());
        outbox.open();
        let attached = self.attach(agent, outbox.clone(), replaced.clone());
        let cause = tokio::select! {
            biased;
            () = replaced.cancelled() => REPLACED.into(),
            cause = attached.listen(incoming) => cause,
            cause = outbox.send_all(outgoing, |subject| attached.word(subject)) => cause,
        };
        let _ = attached.with_state(|state| Ok(state.absence.replace(format!("the link to its agent broke: {cause}"))));
        cause
    }

    fn attach(&self, agent: Agent, outbox: Arc<Outbox<Subject>>, replaced: CancellationToken) -> Attached<'_> {
        let mut state = self.state.lock();
        let number = state.next_number();
        let agent = Agent { release: read_name(&agent.release), ..agent };
        state.session = Some(Session {
            number,
            outbox,
            questions: HashMap::new(),
            last_ping: 0,
            _end_on_drop: replaced.drop_guard(),
        });
        (state.contact, state.absence) = (Some(Contact { agent, last_heard: now().into() }), None);
        if let Some(delivery) = state.delivery {
            state.tell(Lane::Control, Subject::Begin(delivery));
            let channels: Vec<u32> = state.caches.keys().copied().collect();
            channels.into_iter().for_each(|channel| state.announce_channel(channel));
        }
        self.connected.send_replace(true);
        Attached { peer: self, number }
    }
}

impl Attached<'_> {
    fn with_state<T>(&self, act: impl FnOnce(&mut State) -> Result<T, String>) -> Result<T, String> {
        let mut state = self.peer.state.lock();
        match state.session.as_ref().is_some_and(|session| session.number == self.number) {
            true => act(&mut state),
            false => Err(REPLACED.into()),
        }
    }

    async fn listen(&self, mut incoming: impl Incoming<Up>) -> String {
        loop {
            let taken = match timeout(IDLE_TIMEOUT, incoming.next()).await {
                Ok(Some(Ok(Up { message }))) => self.with_state(|state| take(state, message)),
                Ok(Some(Err(cause))) => Err(cause),
                Ok(None) => Err("the agent closed it".into()),
                Err(_) => Err(format!("the agent has said nothing for {IDLE_TIMEOUT:?}")),
            };
            if let Err(cause) = taken {
                return cause;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn word(&self, subject: Subject) -> Result<Option<Down>, String> {
        let leading_for = self.peer.fence.open_for(IDLE_TIMEOUT);
        if leading_for.is_zero() {
            return Err("this replica is not the leader".into());
        }
        let millis = u32::try_from(leading_for.as_millis()).unwrap_or(0);
        self.with_state(|state| Ok(word(state, subject, millis).map(Down::from)))
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        let mut state = self.peer.state.lock();
        if state.session.take_if(|session| session.number == self.number).is_some() {
            self.peer.connected.send_replace(false);
        }
    }
}

/// Whatever is about a channel or a question that has ended is skipped: the agent may not know yet.
fn take(state: &mut State, message: Option<ToManager>) -> Result<(), String> {
    state.contact.iter_mut().for_each(|contact| contact.last_heard = now().into());
    match message {
        Some(ToManager::Ping(ping)) => {
            state.session.iter_mut().for_each(|session| session.last_ping = ping);
            state.tell(Lane::Control, Subject::Grant);
        }
        Some(ToManager::Sighting(sighting)) => {
            state.caches.get_mut(&sighting.channel).map(|cache| cache.sighted(sighting)).transpose()?;
        }
        Some(ToManager::Listed(channel)) => state.caches.get_mut(&channel).into_iter().for_each(|cache| cache.listed()),
        Some(ToManager::Want(wire::Want { channel, key })) => {
            let key = read_key(&key)?;
            if state.caches.get_mut(&channel).is_some_and(|cache| cache.resend_with_manifest(&key)) {
                state.tell(Lane::Low, Subject::Order(channel, key));
            }
        }
        Some(ToManager::Reply(wire::Reply { number, answer })) => {
            let asked = u32::try_from(number).ok().and_then(|number| state.session.as_mut()?.questions.remove(&number));
            // The asker may have given up this very moment.
            let _ = asked.zip(answer).map(|((_, asker), answer)| asker.send(answer));
        }
        Some(ToManager::Hello(_) | ToManager::Inquiry(_) | ToManager::PublicKey(_)) | None => {}
    }
    Ok(())
}

fn word(state: &mut State, subject: Subject, leading_millis: u32) -> Option<ToAgent> {
    Some(match subject {
        Subject::Grant => {
            ToAgent::Grant(wire::Grant { ping: state.session.as_ref()?.last_ping, millis: leading_millis })
        }
        Subject::Begin(_) => ToAgent::Begin(()),
        Subject::Adjourn(_) => ToAgent::Adjourn(()),
        Subject::Open(channel) => {
            ToAgent::Open(wire::Open { channel, spec: Some(orders::write_spec(&state.caches.get(&channel)?.spec)) })
        }
        Subject::Order(channel, key) => {
            ToAgent::Order(wire::Order { channel, ..state.caches.get_mut(&channel)?.take_unsent(&key)? })
        }
        Subject::CaughtUp(channel) => ToAgent::CaughtUp(channel),
        Subject::Close(channel) => ToAgent::Close(channel),
        Subject::Question(number) => ToAgent::Question(state.session.as_ref()?.questions.get(&number)?.0.clone()),
    })
}
