//! One stream to the manager, from its welcome to its end.

use futures::StreamExt;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{client::Client, grant::Grants, outgoing::Outgoing, parts::Parts};
use crate::{
    error::LinkError,
    outbox::SendPriority,
    pipe::Incoming,
    wire::{Down, Question, ToAgent, Up},
};

/// How much may wait for a grant. A leader sends a grant ahead of all else, so only what was already in flight can pile
/// up.
const MAX_BUFFERED_BYTES: usize = 32 << 20;
const MESSAGE_OVERHEAD: usize = size_of::<ToAgent>();
const QUESTIONS_AT_ONCE: usize = 64;
const QUESTIONS_WAITING: usize = 1024;

/// Closes the outbox and has the client act alone when the stream ends, also if its future is dropped.
struct Attached<'a>(&'a Client);

impl Client {
    /// Runs a stream that has been welcomed, and returns why it ended. After that the agent acts alone.
    pub async fn serve(&self, incoming: impl Incoming<Down>, outgoing: &mpsc::Sender<Up>) -> LinkError {
        self.outbox.open();
        let _attached = Attached(self);
        let (questions, mut waiting_questions) = mpsc::channel(QUESTIONS_WAITING);
        let waiting_questions = futures::stream::poll_fn(|context| waiting_questions.poll_recv(context));
        let answer_all = waiting_questions.for_each_concurrent(QUESTIONS_AT_ONCE, async |question| {
            // The stream's end is noticed by those who read and write it.
            let _ = outgoing.send(self.reply(question).await).await;
        });
        tokio::select! {
            biased;
            cause = self.listen(incoming, &questions) => cause,
            cause = self.outbox.send_all(outgoing, |item| Ok(self.state.lock().message_for(item).map(Up::from))) => cause,
            () = answer_all => LinkError::ManagerClosed,
        }
    }

    /// Reads the stream. A message is acted on only under a grant. One that came without a grant waits for the next,
    /// which vouches for it too.
    async fn listen(&self, mut incoming: impl Incoming<Down>, questions: &mpsc::Sender<Question>) -> LinkError {
        let (mut grants, mut buffered, mut buffered_bytes) = (Grants::new(Instant::now()), Vec::new(), 0);
        let mut parts = Parts::default();
        loop {
            if let Some(number) = grants.ping(Instant::now()) {
                self.outbox.push(SendPriority::Control, Outgoing::Ping(number));
            }
            let next = timeout_at(grants.due(), incoming.next()).await;
            let now = Instant::now();
            // A refusal counts at any age, because it may be a revocation.
            if let Ok(Some(Err(refusal @ LinkError::Refused(_)))) = next {
                return refusal;
            }
            // This is checked before any other message, because what waited in the socket while this process was paused
            // is as old as the pause.
            if now >= grants.deadline() || buffered_bytes > MAX_BUFFERED_BYTES {
                return LinkError::NoGrant;
            }
            let next = match next {
                Ok(Some(Ok(Down { message: Some(ToAgent::Part(part)) }))) => {
                    Ok(Some(parts.add(part).map(Option::unwrap_or_default)))
                }
                whole => whole,
            };
            match next {
                Ok(Some(Ok(Down { message: Some(ToAgent::Grant(grant)) }))) => grants.receive(&grant, now),
                Ok(Some(Ok(Down { message: Some(ToAgent::Checkpoint(number)) }))) => {
                    self.outbox.push(SendPriority::Control, Outgoing::Checkpoint(number));
                }
                Ok(Some(Ok(Down { message: Some(message) }))) => {
                    buffered_bytes += MESSAGE_OVERHEAD + message.encoded_len();
                    buffered.push(message);
                }
                Ok(Some(Ok(Down { message: None }))) | Err(_) => {}
                Ok(Some(Err(cause))) => return cause,
                Ok(None) => return LinkError::ManagerClosed,
            }
            if grants.is_valid(now) {
                buffered_bytes = 0;
                if let Err(cause) = buffered.drain(..).try_for_each(|message| self.receive(message, questions)) {
                    return cause;
                }
                buffered.shrink_to(1);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn receive(&self, message: ToAgent, questions: &mpsc::Sender<Question>) -> Result<(), LinkError> {
        let mut state = self.state.lock();
        match message {
            ToAgent::Desired(desired) => return state.set_desired(&desired),
            ToAgent::CaughtUp(subscription) => state.caught_up(subscription),
            ToAgent::Unsubscribe(subscription) => state.unsubscribe(subscription),
            ToAgent::End(()) => state.act_alone(),
            ToAgent::Begin(()) => {
                state.begin();
                self.wake.notify_one();
            }
            ToAgent::Subscribe(subscribe) => {
                state.subscribe(subscribe.subscription, subscribe.spec.unwrap_or_default());
                self.wake.notify_one();
            }
            // If the queue is full, the question is dropped, and the manager's deadline for it passes.
            ToAgent::Question(question) => drop(questions.try_send(question)),
            ToAgent::Welcome(_)
            | ToAgent::Refusal(_)
            | ToAgent::Trust(_)
            | ToAgent::Rekey(())
            | ToAgent::Grant(_)
            | ToAgent::Reply(_)
            | ToAgent::Part(_)
            | ToAgent::Checkpoint(_) => {}
        }
        Ok(())
    }
}

impl Drop for Attached<'_> {
    fn drop(&mut self) {
        self.0.outbox.close();
        self.0.act_alone();
    }
}
