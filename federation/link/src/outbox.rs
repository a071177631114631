//! The queue of what is yet to be sent. Its items name what a message is about, and the message is made only when it
//! can be sent. So a slow peer costs no more than a fast one.

use std::{
    collections::{HashSet, VecDeque},
    hash::Hash,
    sync::atomic::{AtomicBool, Ordering},
};

use federation_runtime::Priority;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::timeout,
};

use crate::error::{IDLE_TIMEOUT, LinkError};

/// The outbox has a first-in, first-out queue for each priority, and empties an earlier one first.
#[derive(Clone, Copy)]
pub(crate) enum SendPriority {
    Control,
    High,
    Low,
    /// The rest of the large message that is being sent.
    Part,
    /// The large messages that have yet to begin.
    Large,
}

impl From<Priority> for SendPriority {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::High => Self::High,
            Priority::Low => Self::Low,
        }
    }
}

/// An outbox drops all items until it is opened.
pub(crate) struct Outbox<T> {
    queues: Mutex<Option<[Waiting<T>; 5]>>,
    is_held: AtomicBool,
    wake: Notify,
}

struct Waiting<T> {
    in_order: VecDeque<T>,
    all: HashSet<T>,
}

impl<T: Clone + Eq + Hash> Outbox<T> {
    pub fn new() -> Self {
        Self { queues: Mutex::new(None), is_held: AtomicBool::new(false), wake: Notify::new() }
    }

    pub fn open(&self) {
        *self.queues.lock() = Some([(); 5].map(|()| Waiting { in_order: VecDeque::new(), all: HashSet::new() }));
    }

    pub fn close(&self) {
        *self.queues.lock() = None;
    }

    /// Sets whether all items but those of [`SendPriority::Control`] have to wait.
    pub fn hold(&self, is_held: bool) {
        if self.is_held.swap(is_held, Ordering::Relaxed) && !is_held {
            self.wake.notify_one();
        }
    }

    /// Queues an item. One that already waits at this priority keeps its place.
    pub fn push(&self, priority: SendPriority, item: T) {
        if let Some(waiting) = self.queues.lock().as_mut().map(|queues| &mut queues[priority as usize])
            && waiting.all.insert(item.clone())
        {
            waiting.in_order.push_back(item);
            self.wake.notify_one();
        }
    }

    /// Sends the message for each item, which it makes only when `outgoing` has room. Returns why it had to stop.
    pub async fn send_all<Message>(
        &self,
        outgoing: &mpsc::Sender<Message>,
        mut message_for: impl FnMut(T) -> Result<Option<Message>, LinkError>,
    ) -> LinkError {
        loop {
            let room = match timeout(IDLE_TIMEOUT, outgoing.reserve()).await {
                Ok(Ok(room)) => room,
                // The reading side learns why the stream has ended.
                Ok(Err(_)) => return std::future::pending().await,
                Err(_) => return LinkError::NotReading,
            };
            match self.pop().map(&mut message_for) {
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
        let open_queues = if self.is_held.load(Ordering::Relaxed) { 1 } else { usize::MAX };
        self.queues.lock().iter_mut().flatten().take(open_queues).find_map(|Waiting { in_order, all }| {
            let item = in_order.pop_front()?;
            all.remove(&item);
            if in_order.is_empty() {
                in_order.shrink_to(16);
                all.shrink_to(16);
            }
            Some(item)
        })
    }
}
