//! Bounds the callers who have yet to prove who they are. Those who have are out of its reach.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

/// Room for a large fleet that calls at once after a failover.
const SLOTS: usize = 512;
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Handshakes(VecDeque<CancellationToken>);

/// It is given up by dropping it.
pub(super) struct HandshakeSlot {
    lost: CancellationToken,
    deadline: Instant,
}

impl Handshakes {
    /// Never returns. Dropping it ends every connection.
    pub async fn serve<Work>(listener: TcpListener, receive: impl Fn(TcpStream, HandshakeSlot) -> Work)
    where
        Work: Future<Output = ()> + Send + 'static,
    {
        let (mut handshakes, mut connections) = (Self::default(), JoinSet::new());
        loop {
            tokio::select! {
                Some(_ended) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => drop(connections.spawn(receive(socket, handshakes.enter()))),
                    // Most likely the process has run out of file descriptors, and trying again at once would spin.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept an agent's connection");
                        sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }

    /// When it is full the earliest caller makes way, so that silent ones cannot lock out an agent.
    fn enter(&mut self) -> HandshakeSlot {
        self.0.retain(|slot| !slot.is_cancelled());
        if self.0.len() >= SLOTS {
            self.0.pop_front().inspect(CancellationToken::cancel);
        }
        let lost = CancellationToken::new();
        self.0.push_back(lost.clone());
        HandshakeSlot { lost, deadline: Instant::now() + DEADLINE }
    }
}

impl HandshakeSlot {
    /// `None` if the place is lost before the work is done.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.lost.run_until_cancelled(timeout_at(self.deadline, work)).await?.ok()
    }
}

impl Drop for HandshakeSlot {
    fn drop(&mut self) {
        self.lost.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_earliest_handshake_is_dropped_for_a_new_one_and_none_lasts_long() {
        let mut handshakes = Handshakes::default();
        let mut slots: VecDeque<_> = (0..SLOTS).map(|_| handshakes.enter()).collect();
        slots.pop_back();
        slots.push_back(handshakes.enter());
        assert!(slots[0].wait(sleep(Duration::from_secs(1))).await.is_some(), "a place that was given up is free");
        slots.push_back(handshakes.enter());
        assert!(slots[0].wait(sleep(Duration::from_secs(1))).await.is_none());
        assert!(slots[1].wait(sleep(Duration::from_secs(1))).await.is_some());
        assert!(slots[1].wait(sleep(DEADLINE)).await.is_none());
    }
}
