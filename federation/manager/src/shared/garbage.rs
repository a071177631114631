//! How the garbage watcher hears from the controllers that come across garbage.

use std::collections::BTreeSet;

use tokio::sync::{broadcast, mpsc};

/// The controllers that can be asked for garbage. No answer is kept: each collection asks those that run at that
/// moment, so nothing outlives its controller.
#[derive(Clone)]
pub(crate) struct GarbageSources(broadcast::Sender<Request>);

#[derive(Clone)]
struct Request {
    deleted_before: i64,
    answers: mpsc::UnboundedSender<Garbage>,
}

/// Descriptions of garbage, in the order in which they are shown.
#[derive(Default)]
pub(crate) struct Garbage {
    pub stuck: BTreeSet<String>,
    pub strays: BTreeSet<String>,
}

impl Default for GarbageSources {
    fn default() -> Self {
        Self(broadcast::Sender::new(1))
    }
}

impl GarbageSources {
    /// Answers every collection, for ever. `find` gets the Unix time before which a deletion counts as stuck.
    pub async fn answer(&self, find: impl Fn(i64) -> Garbage) {
        let mut requests = self.0.subscribe();
        loop {
            if let Ok(Request { deleted_before, answers }) = requests.recv().await {
                // The watcher may have stopped since it asked.
                let _ = answers.send(find(deleted_before));
            }
        }
    }

    /// Asks every running controller, and returns once each has answered or stopped.
    pub(crate) async fn collect(&self, deleted_before: i64) -> Garbage {
        let (answers, mut answered) = mpsc::unbounded_channel();
        drop(self.0.send(Request { deleted_before, answers }));
        let mut all = Garbage::default();
        while let Some(Garbage { stuck, strays }) = answered.recv().await {
            all.stuck.extend(stuck);
            all.strays.extend(strays);
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_collection_asks_the_running_controllers_and_waits_for_no_other() {
        let sources = GarbageSources::default();
        assert!(sources.collect(0).await.strays.is_empty());

        let source = |name: &'static str| {
            Box::pin(sources.answer(move |_| Garbage { strays: [name.into()].into(), ..Garbage::default() }))
        };
        let [mut one, mut other, mut stopped] = ["b", "a", "c"].map(source);
        [&mut one, &mut other, &mut stopped].into_iter().for_each(|each| assert!(each.now_or_never().is_none()));
        let mut collect = Box::pin(sources.collect(0));
        assert!((&mut collect).now_or_never().is_none());
        drop(stopped);
        [&mut one, &mut other].into_iter().for_each(|each| assert!(each.now_or_never().is_none()));
        assert!(collect.now_or_never().unwrap().strays.iter().eq(["a", "b"]));
    }
}
