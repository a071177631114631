//! One stream from an agent, from its welcome to its end.

use std::{collections::HashMap, sync::Arc};

use federation_runtime::simulation::now;
use futures::StreamExt;
use tokio::{sync::mpsc, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    pacing::Pacing,
    peer::Peer,
    state::{Agent, Contact, Outgoing, Session, State},
};
use crate::{
    convert::{questions::read_name, read_key},
    error::{IDLE_TIMEOUT, LinkError},
    outbox::{Outbox, SendPriority},
    pipe::Incoming,
    wire::{self, Down, PACED_VERSION, ToManager, Up},
};

/// One session's access to its peer. It ends the session when it is dropped, unless a newer one has replaced it.
struct Attached<'a> {
    peer: &'a Peer,
    number: u32,
}

impl Peer {
    /// Runs a stream that has been welcomed, in place of any other, and returns why it ended.
    pub async fn serve(&self, agent: Agent, incoming: impl Incoming<Up>, outgoing: &mpsc::Sender<Down>) -> LinkError {
        let (outbox, replaced) = (Arc::new(Outbox::new()), CancellationToken::new());
        outbox.open();
        let attached = self.attach(agent, outbox.clone(), replaced.clone());
        let cause = tokio::select! {
            biased;
            () = replaced.cancelled() => LinkError::Replaced,
            cause = attached.listen(incoming) => cause,
            cause = outbox.send_all(outgoing, |item| attached.message_for(item)) => cause,
        };
        let _ = attached
            .with_state(|state| Ok(state.disconnect_cause.replace(format!("the link to its agent broke: {cause}"))));
        cause
    }

    fn attach(&self, agent: Agent, outbox: Arc<Outbox<Outgoing>>, replaced: CancellationToken) -> Attached<'_> {
        let mut state = self.state.lock();
        let number = state.next_number();
        let agent = Agent { release: read_name(&agent.release), ..agent };
        state.session = Some(Session {
            number,
            outbox,
            questions: HashMap::new(),
            last_ping: 0,
            pacing: (agent.protocol >= PACED_VERSION).then(Pacing::default),
            _end_on_drop: replaced.drop_guard(),
        });
        (state.contact, state.disconnect_cause) = (Some(Contact { agent, last_heard: now().into() }), None);
        state.void_readmission_requests();
        if let Some(delivery) = state.delivery {
            state.enqueue(SendPriority::Control, Outgoing::Begin { delivery });
            let subscriptions: Vec<u32> = state.caches.keys().copied().collect();
            for subscription in subscriptions {
                state.subscribe(subscription);
            }
        }
        self.connected.send_replace(true);
        Attached { peer: self, number }
    }
}

impl Attached<'_> {
    fn with_state<T>(&self, act: impl FnOnce(&mut State) -> Result<T, LinkError>) -> Result<T, LinkError> {
        let mut state = self.peer.state.lock();
        match state.session.as_ref().is_some_and(|session| session.number == self.number) {
            true => act(&mut state),
            false => Err(LinkError::Replaced),
        }
    }

    async fn listen(&self, mut incoming: impl Incoming<Up>) -> LinkError {
        loop {
            let received = match timeout(IDLE_TIMEOUT, incoming.next()).await {
                Ok(Some(Ok(Up { message }))) => self.with_state(|state| receive(state, message)),
                Ok(Some(Err(cause))) => Err(cause),
                Ok(None) => Err(LinkError::AgentClosed),
                Err(_) => Err(LinkError::AgentSilent),
            };
            if let Err(cause) = received {
                return cause;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn message_for(&self, item: Outgoing) -> Result<Option<Down>, LinkError> {
        let leading_for = self.peer.fence.open_for(IDLE_TIMEOUT);
        if leading_for.is_zero() {
            return Err(LinkError::NotLeader);
        }
        let millis = u32::try_from(leading_for.as_millis()).unwrap_or(0);
        self.with_state(|state| Ok(state.message_for(item, millis).map(Down::from)))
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

/// Handles one message. One about a subscription or a question that has ended is skipped, since the agent may not know
/// yet.
fn receive(state: &mut State, message: Option<ToManager>) -> Result<(), LinkError> {
    if let Some(contact) = &mut state.contact {
        contact.last_heard = now().into();
    }
    match message {
        Some(ToManager::Ping(ping)) => {
            if let Some(session) = &mut state.session {
                session.last_ping = ping;
            }
            state.enqueue(SendPriority::Control, Outgoing::Grant);
        }
        Some(ToManager::Checkpoint(checkpoint)) => {
            if let Some(pacing) = state.pacing() {
                pacing.confirm(checkpoint);
            }
            state.follow_window();
        }
        Some(ToManager::Status(status)) => {
            state.caches.get_mut(&status.subscription).map(|cache| cache.receive_status(status)).transpose()?;
        }
        Some(ToManager::Listed(subscription)) => {
            if let Some(cache) = state.caches.get_mut(&subscription) {
                cache.listed();
            }
        }
        Some(ToManager::ManifestRequest(wire::ManifestRequest { subscription, key })) => {
            let key = read_key(&key)?;
            if state.caches.get_mut(&subscription).is_some_and(|cache| cache.resend_with_manifest(&key)) {
                state.enqueue(SendPriority::Low, Outgoing::Desired { subscription, key });
            }
        }
        Some(ToManager::Reply(wire::Reply { number, answer })) => {
            let asked = u32::try_from(number).ok().and_then(|number| state.session.as_mut()?.questions.remove(&number));
            // The asker may have given up this very moment.
            let _ = asked.zip(answer).map(|(asked, answer)| asked.asker.send(answer));
        }
        Some(ToManager::Hello(_) | ToManager::Inquiry(_) | ToManager::PublicKey(_)) | None => {}
    }
    if state.pacing().is_some_and(|pacing| pacing.is_stalled()) { Err(LinkError::NotReading) } else { Ok(()) }
}
