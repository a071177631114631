//! How the garbage watcher hears from the controllers that come across garbage.

use std::collections::BTreeSet;

use tokio::sync::{broadcast, mpsc};

/// It holds no findings: each census asks whoever runs at that moment, so nothing outlives its controller.
#[derive(Clone)]
pub(crate) struct Register(broadcast::Sender<Census>);

#[derive(Clone)]
struct Census {
    deleted_before: i64,
    answers: mpsc::UnboundedSender<Garbage>,
}

/// Descriptions, in the order in which they are shown.
#[derive(Default)]
pub(crate) struct Garbage {
    pub stuck: BTreeSet<String>,
    pub strays: BTreeSet<String>,
}

impl Default for Register {
    fn default() -> Self {
        Self(broadcast::Sender::new(1))
    }
}

impl Register {
    /// Answers every census, for ever. `look` gets the Unix time before which a deletion counts as stuck.
    pub async fn answer(&self, look: impl Fn(i64) -> Garbage) {
        let mut censuses = self.0.subscribe();
        loop {
            if let Ok(Census { deleted_before, answers }) = censuses.recv().await {
                // The watcher may have stopped since it asked.
                let _ = answers.send(look(deleted_before));
            }
        }
    }

    /// Ends when the last of those who were asked has answered or stopped.
    pub(crate) async fn census(&self, deleted_before: i64) -> Garbage {
        let (answers, mut answered) = mpsc::unbounded_channel();
        drop(self.0.send(Census { deleted_before, answers }));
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
    async fn a_census_counts_those_who_run_and_waits_for_nobody_else() {
        let register = Register::default();
        assert!(register.census(0).await.strays.is_empty());

        let witness = |name: &'static str| {
            Box::pin(register.answer(move |_| Garbage { strays: [name.into()].into(), ..Garbage::default() }))
        };
        let [mut one, mut other, mut stopped] = ["b", "a", "c"].map(witness);
        [&mut one, &mut other, &mut stopped].into_iter().for_each(|each| assert!(each.now_or_never().is_none()));
        let mut census = Box::pin(register.census(0));
        assert!((&mut census).now_or_never().is_none());
        drop(stopped);
        [&mut one, &mut other].into_iter().for_each(|each| assert!(each.now_or_never().is_none()));
        assert!(census.now_or_never().unwrap().strays.iter().eq(["a", "b"]));
    }
}
