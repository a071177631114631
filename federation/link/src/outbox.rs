//! What is yet to be sent. It holds subjects and not messages, so a slow peer costs no more than a fast one.

use std::{
    collections::{HashSet, VecDeque},
    hash::Hash,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::timeout,
};

/// How long either end waits for the other to speak or to read.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// An earlier lane is emptied first. Each is first in, first out.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    Control,
    High,
    Low,
}

/// It takes nothing until it is opened.
pub(crate) struct Outbox<T> {
    lanes: Mutex<Option<[Waiting<T>; 3]>>,
    wake: Notify,
}

struct Waiting<T> {
    in_order: VecDeque<T>,
    all: HashSet<T>,
}

impl<T: Clone + Eq + Hash> Outbox<T> {
    pub fn new() -> Self {
        Self { lanes: Mutex::new(None), wake: Notify::new() }
    }

    pub fn open(&self) {
        *self.lanes.lock() = Some([(); 3].map(|()| Waiting { in_order: VecDeque::new(), all: HashSet::new() }));
    }

    pub fn close(&self) {
        *self.lanes.lock() = None;
    }

    /// A subject that waits in this lane already keeps its place.
    pub fn push(&self, lane: Lane, subject: T) {
        if let Some(waiting) = self.lanes.lock().as_mut().map(|lanes| &mut lanes[lane as usize])
            && waiting.all.insert(subject.clone())
        {
            waiting.in_order.push_back(subject);
            self.wake.notify_one();
        }
    }

    /// Words each subject only when there is room for it. Returns why it had to stop.
    pub async fn send_all<Message>(
        &self,
        outgoing: &mpsc::Sender<Message>,
        mut word: impl FnMut(T) -> Result<Option<Message>, String>,
    ) -> String {
        loop {
            let room = match timeout(IDLE_TIMEOUT, outgoing.reserve()).await {
                Ok(Ok(room)) => room,
                // The reading side learns why the stream has ended.
                Ok(Err(_)) => return std::future::pending().await,
                Err(_) => return format!("the other end has read nothing for {IDLE_TIMEOUT:?}"),
            };
            match self.pop().map(&mut word) {
                Some(Ok(Some(message))) => room.send(message),
                Some(Ok(None)) => {}
                Some(Err(cause)) => return cause,
                None => {
                    // Others may send too, and need the room.
                    drop(room);
                    self.wake.notified().await;
                }
            }
        }
    }

    fn pop(&self) -> Option<T> {
        self.lanes.lock().iter_mut().flatten().find_map(|Waiting { in_order, all }| {
            let subject = in_order.pop_front()?;
            all.remove(&subject);
            if in_order.is_empty() {
                in_order.shrink_to(16);
                all.shrink_to(16);
            }
            Some(subject)
        })
    }
}
