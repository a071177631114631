//! Bounds the callers who have yet to prove who they are. Those who have are out of its reach.

use std::{collections::VecDeque, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::sync::CancellationToken;

/// Room for a large fleet that calls at once after a failover.
const PLACES: usize = 512;
const LONGEST_STAY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Lobby(VecDeque<CancellationToken>);

/// It is given up by dropping it.
pub(super) struct Place {
    lost: CancellationToken,
    deadline: Instant,
}

impl Lobby {
    /// Never returns. Dropping it ends every connection.
    pub async fn serve<Visit>(listener: TcpListener, receive: impl Fn(TcpStream, Place) -> Visit)
    where
        Visit: Future<Output = ()> + Send + 'static,
    {
        let (mut lobby, mut visits) = (Self::default(), JoinSet::new());
        loop {
            tokio::select! {
                Some(_ended) = visits.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((socket, _)) => drop(visits.spawn(receive(socket, lobby.enter()))),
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
    fn enter(&mut self) -> Place {
        self.0.retain(|place| !place.is_cancelled());
        if self.0.len() >= PLACES {
            self.0.pop_front().inspect(CancellationToken::cancel);
        }
        let lost = CancellationToken::new();
        self.0.push_back(lost.clone());
        Place { lost, deadline: Instant::now() + LONGEST_STAY }
    }
}

impl Place {
    /// `None` if the place is lost before the work is done.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.lost.run_until_cancelled(timeout_at(self.deadline, work)).await?.ok()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lost.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_earliest_caller_makes_way_and_nobody_stays_for_long() {
        let mut lobby = Lobby::default();
        let mut places: VecDeque<_> = (0..PLACES).map(|_| lobby.enter()).collect();
        places.pop_back();
        places.push_back(lobby.enter());
        assert!(places[0].wait(sleep(Duration::from_secs(1))).await.is_some(), "a place that was given up is free");
        places.push_back(lobby.enter());
        assert!(places[0].wait(sleep(Duration::from_secs(1))).await.is_none());
        assert!(places[1].wait(sleep(Duration::from_secs(1))).await.is_some());
        assert!(places[1].wait(sleep(LONGEST_STAY)).await.is_none());
    }
}
