//! A command's end: it puts questions to pull members, through the manager that their agents are connected to.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use federation_deliver::{Answer, Query};
use federation_runtime::ApiError;
use futures::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    convert::questions::{read_answer, write_query},
    error::LinkError,
    pipe::Pipe,
    wire::{self, Down, Hello, ToAgent, ToManager, Up},
};

/// The common name in a command's certificate. An agent's has a slash.
pub const QUERY_CLIENT_NAME: &str = "inquirer";
/// This is added to a deadline, so that the manager's own report of a timeout can arrive.
const ROUND_TRIP: Duration = Duration::from_secs(3);

/// The askers that await a reply, by the number of their question. It is `None` once the stream has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<wire::Answer>>>>>;

pub struct QueryClient {
    outgoing: mpsc::Sender<Up>,
    waiting: Waiting,
    asked: AtomicU64,
    _listening: AbortOnDropHandle<()>,
}

impl QueryClient {
    /// Greets the manager over `pipe`. It sets no deadline.
    pub async fn connect(Pipe { mut incoming, outgoing }: Pipe<Down, Up>) -> Result<Self, LinkError> {
        // A failure shows in what is read next.
        let _ = outgoing.send(ToManager::Hello(Hello::new(QUERY_CLIENT_NAME, QUERY_CLIENT_NAME, None)).into()).await;
        match incoming.next().await.transpose()?.and_then(|down| down.message) {
            Some(ToAgent::Welcome(_)) => {}
            _ => return Err(LinkError::QueriesUnsupported),
        }
        let waiting = Waiting::new(Mutex::new(Some(HashMap::new())));
        let listened_for = waiting.clone();
        let listen = async move {
            while let Some(Ok(down)) = incoming.next().await {
                if let Some(ToAgent::Reply(wire::Reply { number, answer: Some(answer) })) = down.message
                    && let Some(asker) = listened_for.lock().as_mut().and_then(|waiting| waiting.remove(&number))
                {
                    drop(asker.send(answer));
                }
            }
            listened_for.lock().take();
        };
        Ok(Self {
            outgoing,
            waiting,
            asked: AtomicU64::new(0),
            _listening: AbortOnDropHandle::new(tokio::spawn(listen)),
        })
    }

    pub async fn ask(&self, member: &str, query: Query, deadline: Duration) -> Result<Answer, ApiError> {
        let ((asker, reply), number) = (oneshot::channel(), self.asked.fetch_add(1, Ordering::Relaxed));
        self.waiting.lock().as_mut().map(|waiting| waiting.insert(number, asker));
        let deadline_millis = deadline.as_millis().try_into().unwrap_or(u32::MAX);
        let question = Some(wire::Question { number, deadline_millis, query: Some(write_query(query)) });
        let exchange = async {
            self.outgoing
                .send(ToManager::Inquiry(wire::Inquiry { member: member.into(), question }).into())
                .await
                .ok()?;
            reply.await.ok()
        };
        let answer = timeout(deadline + ROUND_TRIP, exchange).await.map_err(|_| ApiError::Deadline(deadline))?;
        read_answer(answer.ok_or_else(|| ApiError::Transport("the manager has closed the connection".into()))?)
    }
}
