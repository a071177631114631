//! One stream to the manager, from its welcome to its end.

use futures::StreamExt;
use tokio::{
    sync::mpsc,
    time::{Instant, timeout_at},
};

use super::{Client, Subject, grant::Grants};
use crate::{
    outbox::{IDLE_TIMEOUT, Lane},
    pipe::Incoming,
    wire::{Down, Question, ToAgent, Up},
};

/// What may wait for a grant. A leader sends that ahead of all else, so only what was under way can pile up.
const MOST_HELD_BYTES: usize = 32 << 20;
const HELD_OVERHEAD: usize = size_of::<ToAgent>();
const QUESTIONS_AT_ONCE: usize = 64;
const QUESTIONS_WAITING: usize = 1024;

struct Attached<'a>(&'a Client);

impl Client {
    /// Runs a stream that has been welcomed, and returns why it ended. After that the agent acts alone.
    pub async fn serve(&self, incoming: impl Incoming<Down>, outgoing: &mpsc::Sender<Up>) -> String {
        self.outbox.open();
        let _attached = Attached(self);
        let (pose, mut posed) = mpsc::channel(QUESTIONS_WAITING);
        let posed = futures::stream::poll_fn(|context| posed.poll_recv(context));
        let answer_all = posed.for_each_concurrent(QUESTIONS_AT_ONCE, async |question| {
            // The stream's end is noticed by those who read and write it.
            let _ = outgoing.send(self.reply(question).await).await;
        });
        tokio::select! {
            biased;
            cause = self.listen(incoming, &pose) => cause,
            cause = self.outbox.send_all(outgoing, |subject| Ok(self.state.lock().word(subject).map(Up::from))) => cause,
            () = answer_all => String::new(),
        }
    }

    /// A message counts only under a grant. One that came without waits for the next, which vouches for it too.
    async fn listen(&self, mut incoming: impl Incoming<Down>, pose: &mpsc::Sender<Question>) -> String {
        let (mut grants, mut held, mut held_bytes) = (Grants::new(Instant::now()), Vec::new(), 0);
        loop {
            if let Some(number) = grants.ping(Instant::now()) {
                self.outbox.push(Lane::Control, Subject::Ping(number));
            }
            let next = timeout_at(grants.due(), incoming.next()).await;
            let now = Instant::now();
            // First, because what waited in the socket while this process was paused is as old as the pause.
            if now >= grants.patience() || held_bytes > MOST_HELD_BYTES {
                return format!("the manager has not confirmed for {IDLE_TIMEOUT:?} that it leads");
            }
            match next {
                Ok(Some(Ok(Down { message: Some(ToAgent::Grant(grant)) }))) => grants.take(&grant, now),
                Ok(Some(Ok(Down { message: Some(message) }))) => {
                    held_bytes += HELD_OVERHEAD + message.encoded_len();
                    held.push(message);
                }
                Ok(Some(Ok(Down { message: None }))) | Err(_) => {}
                Ok(Some(Err(cause))) => return cause,
                Ok(None) => return "the manager closed the stream".into(),
            }
            if grants.holds(now) {
                held_bytes = 0;
                if let Err(cause) = held.drain(..).try_for_each(|message| self.take(message, pose)) {
                    return cause;
                }
                held.shrink_to(1);
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    fn take(&self, message: ToAgent, pose: &mpsc::Sender<Question>) -> Result<(), String> {
        let mut state = self.state.lock();
        match message {
            ToAgent::Order(order) => return state.order(&order),
            ToAgent::CaughtUp(channel) => state.caught_up(channel),
            ToAgent::Close(channel) => state.close(channel),
            ToAgent::Adjourn(()) => state.act_alone(),
            ToAgent::Begin(()) => {
                state.begin();
                self.wake.notify_one();
            }
            ToAgent::Open(open) => {
                state.open(open.channel, open.spec.unwrap_or_default());
                self.wake.notify_one();
            }
            // Without room, the manager's deadline passes.
            ToAgent::Question(question) => drop(pose.try_send(question)),
            ToAgent::Welcome(_)
            | ToAgent::Refusal(_)
            | ToAgent::Trust(_)
            | ToAgent::Rekey(())
            | ToAgent::Grant(_)
            | ToAgent::Reply(_) => {}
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
