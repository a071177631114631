//! Bounds the callers that have yet to prove who they are, in number and in time. Authenticated ones do not count.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

/// The most handshakes at once. That is room for a large fleet that calls at once after a failover.
const SLOTS: usize = 512;
const DEADLINE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Handshakes(VecDeque<CancellationToken>);

/// One caller's permission to be in a handshake. Dropping it frees the slot.
pub(super) struct HandshakeSlot {
    lost: CancellationToken,
    deadline: Instant,
}

impl Handshakes {
    /// Accepts connections for ever. Dropping the future ends every connection.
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

    /// Takes a slot. If none is free, the earliest caller loses its own, so that silent callers cannot lock out an
    /// agent.
    fn enter(&mut self) -> HandshakeSlot {
        self.0.retain(|slot| !slot.is_cancelled());
        if self.0.len() >= SLOTS
            && let Some(earliest) = self.0.pop_front()
        {
            earliest.cancel();
        }
        let lost = CancellationToken::new();
        self.0.push_back(lost.clone());
        HandshakeSlot { lost, deadline: Instant::now() + DEADLINE }
    }
}

impl HandshakeSlot {
    /// Runs one step of the handshake. `None` if the slot is lost or its time is up first.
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
